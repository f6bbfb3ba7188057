"""Toy jets at truth level and in a detector, from two showers. One plays the simulation and the other nature."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from sideband.demo.nanoaod import random_for, write_trees


def jets(random: np.random.Generator, count: int, activity: float, spread: float) -> ak.Array:
    """``activity`` sets the number of particles, and ``spread`` their angles."""
    pt = 170 * (1 + random.pareto(4.5, count))
    counts = 2 + random.poisson(activity * np.log(pt / 20) * random.gamma(9, 1 / 9, count))
    owners = np.repeat(np.arange(count), counts)
    shares = random.gamma(0.6, size=len(owners)) + 1e-3
    shares /= np.bincount(owners, shares)[owners]
    eta, phi = random.normal(size=(2, len(owners))) * spread * random.gamma(6, 1 / 6, count)[owners] / (1 + 8 * shares)
    true = ak.unflatten(ak.zip({"pt": pt[owners] * shares, "eta": eta, "phi": phi}), counts)
    smeared = random.normal([[1], [0], [0]], [[0.12], [0.012], [0.012]], (3, len(owners)))
    seen = ak.zip({"pt": pt[owners] * shares * smeared[0], "eta": eta + smeared[1], "phi": phi + smeared[2]})
    seen = ak.unflatten(seen, counts)[ak.unflatten((random.random(len(owners)) < 0.88) | (shares > 0.1), counts)]
    seen = seen[seen.pt > 1]
    columns = {"event": np.arange(count) + random.integers(2**40), **_level("GenJet", "GenPart", true)}
    columns |= _level("Jet", "PFCand", seen)
    return ak.Array(columns | {"trigger": random.random(count) < 0.95})


def _level(jet: str, name: str, particles: ak.Array) -> dict[str, Any]:
    pt, angle = ak.sum(particles.pt, axis=1), np.hypot(particles.eta, particles.phi)
    mass, width = np.sqrt(pt * ak.sum(particles.pt * angle**2, axis=1)), ak.sum(particles.pt * angle, axis=1) / pt
    flat = {f"{jet}_pt": pt, f"{jet}_mass": mass, f"{jet}_width": width, name: particles}
    return {key: ak.values_astype(each, np.float32) for key, each in flat.items()}


def write(folder: Path, strength: float, seed: int) -> None:
    simulation = jets(random := random_for("simulation", seed), 60_000, 7.0, 0.15)
    simulation["genWeight"] = random.gamma(20, 1 / 20, len(simulation))
    write_trees(folder / "simulation.root", {"Events": simulation})
    write_trees(folder / "nature.root", {"Events": jets(random_for("nature", seed), 40_000, 8.0, 0.165)})
