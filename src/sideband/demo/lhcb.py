"""Ntuples in the style of LHCb: a row for each candidate of a B decay, and sWeights in a friend tree."""

from pathlib import Path

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.demo.nanoaod import random_for, write_trees
from sideband.demo.physics import Random

TREE = "B2KMuMu/DecayTree"
_MASS, _WIDTH, _LOW, _HIGH, _SLOPE = 5280.0, 20.0, 5100.0, 6000.0, 700.0  # MeV


def write(folder: Path, strength: float, seed: int) -> None:
    random = random_for("lhcb", seed)
    simulation = _candidates(random, true=20_000, combinatorial=8000)
    write_trees(folder / "simulation.root", {TREE: simulation})
    weights = _sweights(np.asarray(simulation.B_M), [20_000, 8000])
    write_trees(folder / "sweights.root", {"sweights": ak.Array({"sw_signal": weights})})
    write_trees(folder / "data.root", {TREE: _candidates(random, round(100 * strength), 120_000)})


def _candidates(random: Random, true: int, combinatorial: int) -> ak.Array:
    count = true + combinatorial
    real = random.permutation(count) < true
    falling = _LOW - _SLOPE * np.log1p(-random.random(count) * -np.expm1((_LOW - _HIGH) / _SLOPE))
    mass = np.where(real, random.normal(_MASS, _WIDTH, count), falling)
    event = np.cumsum(random.random(count) < 0.75)  # a quarter of the candidates share an event with the one before
    pt = random.gamma(np.where(real, 3.2, 2.0), 1700)
    share = random.beta(np.where(real, 3, 2), 3)
    columns = {
        "B_M": mass,
        "B_PT": pt,
        "B_IPCHI2": random.chisquare(2, count) * np.where(real, 1, 3),
        "B_FDCHI2": 50 + random.exponential(np.where(real, 1, 0.35) * pt / 2),
        "B_VTXCHI2": random.chisquare(3, count) * np.where(real, 1, 1.6),
        "K_PT": share * pt / 1.2 + 250,
        "mu_PT": (1 - share) * pt / 2 + 300 * mass / _MASS,
        "nTracks": random.poisson(random.gamma(6, 30, event.max() + 1))[event].astype(np.int32),
        "runNumber": (210_000 + event // 5000).astype(np.uint32),
        "eventNumber": (7919 * event).astype(np.uint64),
    }
    return ak.Array(columns)


def _sweights(mass: Array, yields: list[int]) -> Array:
    """The signal's weights by the sPlot technique (physics/0402083), for the known shapes in mass."""
    peak = np.exp(-(((mass - _MASS) / _WIDTH) ** 2) / 2) / (_WIDTH * np.sqrt(2 * np.pi))
    falling = np.exp((_LOW - mass) / _SLOPE) / (_SLOPE * -np.expm1((_LOW - _HIGH) / _SLOPE))
    shapes = np.array([peak, falling]) / (yields[0] * peak + yields[1] * falling)
    return np.linalg.solve(shapes @ shapes.T, shapes)[0]
