"""The toy detector, and files in the style of CMS's NanoAOD."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from sideband.core.arrays import Array
from sideband.demo.physics import Collision, Random


@dataclass(frozen=True)
class Process:
    generate: Callable[[Random, int], Collision]
    cross_section: float
    """In pb, of what the generator makes."""
    negative: float = 0.0
    """The share of events with a negative weight."""
    isolated: bool = True


def reconstruct(process: Process, random: Random, count: int) -> ak.Array:
    """Events as the detector sees them."""
    collision = process.generate(random, count)
    partons = np.stack([*collision.b_quarks, *collision.partons], axis=-1)
    is_b = np.arange(partons.shape[-1]) < len(collision.b_quarks)
    true_pt = np.hypot(partons[1], partons[2])
    response = 1 + random.normal(size=true_pt.shape) * np.sqrt(0.05**2 + 1 / np.maximum(true_pt, 10))
    jets = _directions(partons * response.clip(0.1))
    jets["mass"] = jets["pt"] * random.gamma(6, 0.022, true_pt.shape)
    jets["btagDeepFlavB"] = 1 / (1 + np.exp(-random.normal(np.where(is_b, 2.2, -3.6), 1.9, true_pt.shape)))
    muons = _directions(collision.lepton[..., None] * random.normal(1, 0.015, (count, 1)))
    muons["mass"] = np.full((count, 1), 0.1057)
    muons["pfRelIso04_all"] = random.exponential(0.035 if process.isolated else 0.45, (count, 1))
    muons["charge"] = random.choice(np.array([-1, 1], dtype=np.int32), (count, 1))
    x, y = collision.invisible[1:3] - np.sum(partons[1:3] * (response - 1), axis=-1) + random.normal(0, 16, (2, count))
    jets["muonIdx1"] = np.full(true_pt.shape, -1)
    as_jet = muons | {"btagDeepFlavB": np.zeros((count, 1)), "muonIdx1": np.zeros((count, 1), dtype=int)}
    jets = {name: np.hstack([values, as_jet[name]]) for name, values in jets.items()}  # as NanoAOD lists it
    columns = {
        "Jet": _collection(jets, 20, 4.7),
        "Muon": _collection(muons, 15, 2.4),
        "MET_pt": np.hypot(x, y).astype(np.float32),
        "MET_phi": np.arctan2(y, x).astype(np.float32),
        "PV_npvs": random.poisson(30, count).astype(np.int32),
        "HLT_IsoMu24": (muons["pt"][:, 0] > 24) & (np.abs(muons["eta"][:, 0]) < 2.4) & (random.random(count) < 0.92),
    }
    return ak.Array(columns)


def _directions(vectors: Array) -> dict[str, Array]:
    pt = np.hypot(vectors[1], vectors[2])
    return {"pt": pt, "eta": np.arcsinh(vectors[3] / pt), "phi": np.arctan2(vectors[2], vectors[1])}


def _collection(fields: Mapping[str, Array], least_pt: float, most_eta: float) -> ak.Array:
    """The objects within the acceptance, the hardest first."""
    order = np.argsort(-fields["pt"], axis=1)
    ordered = {name: np.take_along_axis(values, order, axis=1) for name, values in fields.items()}
    seen = (ordered["pt"] > least_pt) & (np.abs(ordered["eta"]) < most_eta)
    flat = {
        name: values[seen].astype(np.float32 if values.dtype.kind == "f" else np.int32)
        for name, values in ordered.items()
    }
    return ak.unflatten(ak.zip(flat), seen.sum(axis=1))


def random_for(name: str, seed: int) -> Random:
    return np.random.default_rng(list(name.encode()) + [1] * seed)


def simulate(process: Process, random: Random, count: int) -> dict[str, ak.Array]:
    """``Events`` that the trigger has skimmed, and ``Runs`` with the sum of weights before that."""
    events = reconstruct(process, random, count)
    weights = np.where(random.random(count) < process.negative, -1, 1) * 72.7
    pileup = (np.asarray(events.PV_npvs) - 30) / 30
    hardness = np.log1p(np.asarray(ak.sum(events.Jet.pt, axis=1)) / 300)[:, None] - 0.7
    floats = {
        "genWeight": weights,
        **{f"puWeight{side}": 1 + slope * pileup for side, slope in (("", 0.0), ("Up", 0.25), ("Down", -0.25))},
        "PSWeight": np.exp(hardness * [0.07, 0.02, -0.07, -0.02]),
        "LHEScaleWeight": np.exp((0.04 + 0.06 * hardness) * np.array([1.5, 1, 0.4, 0.5, 0, -0.4, -0.5, -1, -1.3])),
        "LHEPdfWeight": 1 + (0.01 + 0.02 * hardness) * np.r_[0, np.random.default_rng(1).normal(size=10)],
    }
    for name, values in floats.items():
        events[name] = ak.from_regular(values.astype(np.float32), axis=None)
    runs = {"genEventSumw": np.array([weights.sum()]), "genEventCount": np.array([count])}
    return {"Events": _numbered(events, random, [1])[events.HLT_IsoMu24], "Runs": ak.Array(runs)}


def collide(processes: Sequence[Process], luminosity: float, random: Random, runs: Sequence[int]) -> ak.Array:
    """Pseudo-data: each process in the numbers that its cross-section gives, with no weights."""
    counts = [(each, random.poisson(1000 * luminosity * each.cross_section)) for each in processes]
    events = ak.concatenate([reconstruct(each, random, count) for each, count in counts if count])
    events = events[random.permutation(len(events))]
    return _numbered(events, random, runs)[events.HLT_IsoMu24]


def _numbered(events: ak.Array, random: Random, runs: Sequence[int]) -> ak.Array:
    entry = np.arange(len(events))
    events["run"] = np.array(runs, dtype=np.uint32)[entry * len(runs) // len(events)]
    events["luminosityBlock"] = (1 + entry * 100 * len(runs) // len(events) % 100).astype(np.uint32)
    events["event"] = (random.integers(2**32) + entry).astype(np.uint64)
    return events


def write_trees(path: Path, trees: Mapping[str, Any]) -> None:
    with uproot.recreate(path.open("w+b"), compression=uproot.ZSTD(1)) as file:
        for name, events in trees.items():
            columns = {field: events[field] for field in events.fields}
            file.mktree(name, {field: values.type.content for field, values in columns.items()}).extend(columns)
