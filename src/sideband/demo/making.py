"""Writes a demo's files and its job file."""

from importlib import import_module, resources
from pathlib import Path

from sideband.core.errors import InputError, require
from sideband.core.output import PathLike, atomic_file, atomic_folder

KINDS = {
    "search": "stops",
    "cms": "cms",
    "atlas": "atlas",
    "lhcb": "lhcb",
    "aware": "stops",
    "reweight": "jets",
    "unfold": "jets",
}
KINDS |= dict.fromkeys(["hunt", "boxes", "two-sample"], "anomalies")
"""Each demo, and the module that writes its files."""


def make_demo(kind: str, folder: PathLike, strength: float = 0.0, seed: int = 0) -> Path:
    """Write a demo, and return its job file's path. The data hold a signal of the given strength."""
    require(kind, KINDS, "demo")
    texts = {each: (resources.files("sideband.demo") / f"{each}.yaml").read_bytes() for each in KINDS}
    job = (folder := Path(folder)) / "job.yaml"
    if job.exists() and (job.is_dir() or job.read_bytes() not in texts.values()):
        raise InputError(
            f"{job} is not the demo's own. Run it with 'sideband run', or choose another folder with --out."
        )
    with atomic_folder(folder / "demo_files") as scratch:
        import_module(f"sideband.demo.{KINDS[kind]}").write(scratch, strength, seed)
    with atomic_file(job) as temporary:
        temporary.write_bytes(texts[kind])
    return job
