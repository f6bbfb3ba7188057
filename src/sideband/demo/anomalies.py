"""Toy events for the anomaly detectors: dijets whose features drift with their mass, and correlated features."""

from pathlib import Path

import awkward as ak
import numpy as np
from scipy.special import ndtr

from sideband.demo.nanoaod import random_for, write_trees


def dijets(random: np.random.Generator, count: int, resonance: tuple[float, float, float] | None = None) -> ak.Array:
    """Background from 2,000 GeV up, or a resonance of the given mass that decays to two two-prong jets of theirs."""
    normal = random.normal(size=(2, 2, count))
    if resonance is None:
        mjj = 2000 + random.exponential(550, count)
        masses = np.exp(0.55 * normal[0]) * (70 + 0.03 * mjj)
        correlation = 0.3 + mjj / 20_000
        tau21 = 0.9 + mjj / 8000 - correlation * normal[0] + np.sqrt(1 - correlation**2) * normal[1]
    else:
        mjj = resonance[0] * random.normal(1, 0.03, count)
        masses, tau21 = np.array(resonance[1:])[:, None] * (1 + 0.06 * normal[0]), 0.7 * normal[1] - 0.5
    order = np.argsort(-masses, axis=0)
    masses, tau21 = (np.take_along_axis(each, order, 0) for each in (masses, ndtr(tau21 / 2)))
    columns = {"mjj": mjj, "j1_mass": masses[0], "j2_mass": masses[1], "j1_tau21": tau21[0], "j2_tau21": tau21[1]}
    return _events(random, columns)


def correlated(random: np.random.Generator, count: int, correlation: float, cluster: int = 0) -> ak.Array:
    """Eight features of various shapes. In the last events, five of them lie in a cluster."""
    normal = np.sqrt(correlation) * random.normal(size=count) + np.sqrt(1 - correlation) * random.normal(
        size=(8, count)
    )
    normal[:5, count - cluster :] = random.normal([[0.9], [-0.3], [0.6], [0.0], [-0.7]], 0.12, (5, cluster))
    shapes = {
        "met": 60 * np.exp(0.6 * normal[0]),
        "ht": 400 * np.exp(0.4 * normal[1]),
        "lepton_pt": 25 + 30 * np.exp(0.7 * normal[2]),
        "lepton_eta": 2.4 * np.tanh(normal[3] / 2),
        "delta_phi": np.pi * ndtr(normal[4]),
        "sphericity": ndtr(normal[5]) ** 2,
        "jet_pt": 30 + 90 * np.exp(0.5 * normal[6]),
        "jet_eta": 1.3 * normal[7],
    }
    return _events(random, shapes)


def _events(random: np.random.Generator, columns: dict[str, np.ndarray]) -> ak.Array:
    ids = random.integers(2**40) + np.arange(len(next(iter(columns.values()))))
    return ak.Array({"event": ids} | {name: values.astype(np.float32) for name, values in columns.items()})


def write(folder: Path, strength: float, seed: int) -> None:
    """Unlike the searches' data, these always hold an anomaly."""
    random, heavy = random_for("anomalies", seed), (3000.0, 400.0, 100.0)
    data = ak.concatenate([dijets(random, 80_000), dijets(random, 100, heavy)])
    yesterday, today = correlated(random, 20_000, 0.3), correlated(random, 15_000, 0.3)
    today["jet_eta"] = -today.jet_eta  # no histogram of one feature changes
    files = {
        "dijets": data[random.permutation(len(data))],
        "heavy_jets": dijets(random, 5000, heavy),
        "light_jets": dijets(random, 5000, (2500.0, 170.0, 80.0)),
        "events": correlated(random, 10_000, 0.3, 80),
        "yesterday": yesterday,
        "today": today,
    }
    for name, events in files.items():
        write_trees(folder / f"{name}.root", {"Events": events})
