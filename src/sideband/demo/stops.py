"""The processes of the top squark searches, and the files of the basic demo."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sideband.demo import physics
from sideband.demo.nanoaod import Process, collide, random_for, simulate, write_trees

PROCESSES = {
    "stop": Process(physics.stop(500), 0.012),
    "ttbar": Process(physics.ttbar, 9.0, negative=0.1),
    "wjets": Process(physics.wjets, 4.0, negative=0.18),
    "single_top": Process(physics.single_top, 1.5),
    "multijet": Process(physics.multijet, 6.0, isolated=False),
}


def nature(backgrounds: Iterable[str], strength: float, **factors: float) -> list[Process]:
    """The backgrounds, each times its factor, and the signal at this strength."""
    scales = {name: factors.get(name, 1.0) for name in backgrounds} | {"stop": strength}
    return [replace(PROCESSES[name], cross_section=PROCESSES[name].cross_section * by) for name, by in scales.items()]


def write(folder: Path, strength: float, seed: int) -> None:
    counts = {"ttbar": 200_000, "wjets": 80_000, "single_top": 30_000, "stop": 25_000}
    for name, count in counts.items():
        write_trees(folder / f"{name}.root", simulate(PROCESSES[name], random_for(name, seed), count))
    data = collide(nature(counts, strength), 10, random_for("data", seed), [315252, 315255, 315257])
    write_trees(folder / "data.root", {"Events": data})
