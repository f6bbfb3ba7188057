"""Writes a demo's files and its job file."""

from importlib import resources
from pathlib import Path

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import InputError, require
from sideband.core.output import atomic_file
from sideband.demo import physics
from sideband.demo.nanoaod import Process, write_data, write_simulation

KINDS = ("search", "classify")
LUMINOSITY = 10.0
BACKGROUNDS = {
    "ttbar": Process(physics.ttbar, 9.0, negative=0.1),
    "wjets": Process(physics.wjets, 4.0, negative=0.18),
    "single_top": Process(physics.single_top, 1.5),
}
STOP = Process(physics.stop(500), 0.012)
_EVENTS = {"stop": 25_000, "ttbar": 200_000, "wjets": 80_000, "single_top": 30_000}


def make(kind: str, folder: Path, context: Context) -> Path:
    """Return the job file's path. The data hold no signal."""
    require(kind, KINDS, "demo")
    files = resources.files("sideband.demo")
    texts = {
        each: (files / "samples.yaml").read_bytes() + (files / f"{each}.yaml").read_bytes() for each in KINDS
    }
    job = folder / "job.yaml"
    if job.exists() and (job.is_dir() or job.read_bytes() not in texts.values()):
        raise InputError(
            f"{job} is not the demo's own. Run it with 'sideband run', or choose another folder with --out."
        )
    list(
        context.map(
            _write, [folder / "demo_files" / f"{name}.root" for name in (*_EVENTS, "data")], "Generating"
        )
    )
    with atomic_file(job) as temporary:
        temporary.write_bytes(texts[kind])
    return job


def _write(path: Path, context: Context) -> None:
    random = np.random.default_rng(list(path.stem.encode()))
    if path.stem == "data":
        write_data(path, list(BACKGROUNDS.values()), LUMINOSITY, random, [315252, 315255, 315257])
    else:
        write_simulation(path, BACKGROUNDS.get(path.stem, STOP), random, _EVENTS[path.stem])
