"""Ntuples in the style of ATLAS: MeV, a preselection, a ``sumWeights`` tree, and twenty systematic trees."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from sideband.demo.nanoaod import collide, random_for, simulate, write_trees
from sideband.demo.stops import PROCESSES, nature

W_FACTOR = 1.25
"""By how much the data exceed the simulation of W + jets."""
_COUNTS = {"stop": 8000, "ttbar": 70_000, "wjets": 25_000}


def write(folder: Path, strength: float, seed: int) -> None:
    for name, count in _COUNTS.items():
        random = random_for(f"atlas {name}", seed)
        nano = simulate(PROCESSES[name], random, count)
        events = _leptons(nano["Events"])
        weights = {"weight_mc": events.genWeight, "weight_pileup": events.puWeight}
        tagged = np.asarray(ak.sum(events.Jet.btagDeepFlavB > 0.3, axis=1))
        weights["weight_bTagSF"] = np.ones(len(events), dtype=np.float32)
        varied = {
            f"weight_bTagSF_B{number}_{side}": ((1 + sign * size) ** tagged).astype(np.float32)
            for number, size in enumerate([0.02, 0.01, 0.005])
            for side, sign in (("up", 1), ("down", -1))
        }
        trees = {"nominal": _ntuple(events, weights | varied)}
        for number in range(1, 10):  # each acts on its own range of momentum
            size = 0.012 / np.sqrt(number) * np.cos((number - 1) * np.log(events.Jet.pt / 20) / 2)
            for side, sign in (("up", 1), ("down", -1)):
                trees[f"JET_NP{number}__1{side}"] = _ntuple(events, weights, jet_scale=1 + sign * size)
        for term in ("Para", "Perp"):
            trees[f"MET_Reso{term}__1up"] = _ntuple(events, weights, met_shift=random.normal(0, 4, len(events)))
        sums = np.asarray(nano["Runs"].genEventSumw) * [0.25, 0.75]  # one entry for each merged grid job
        write_trees(folder / f"{name}.root", trees | {"sumWeights": ak.Array({"totalEventsWeighted": sums})})
    data = collide(nature(_COUNTS, strength, wjets=W_FACTOR), 3, random_for("atlas data", seed), [348885])
    write_trees(folder / "data.root", {"nominal": _ntuple(_leptons(data), {})})


def _leptons(events: ak.Array) -> ak.Array:
    """Events with an isolated muon, after the overlap removal."""
    events = events[ak.any((events.Muon.pt > 27) & (events.Muon.pfRelIso04_all < 0.15), axis=1)]
    return ak.with_field(events, events.Jet[events.Jet.muonIdx1 < 0], "Jet")


def _ntuple(events: ak.Array, weights: dict[str, Any], jet_scale: Any = 1.0, met_shift: Any = 0.0) -> ak.Array:
    pt = events.Jet.pt * jet_scale
    kept = (pt > 30) & (abs(events.Jet.eta) < 2.5)
    momenta = {"jet_pt": pt[kept], "mu_pt": events.Muon.pt, "met_met": abs(events.MET_pt + met_shift)}
    columns = {
        "runNumber": events.run,
        "eventNumber": events.event,
        **{name: ak.values_astype(1000 * values, np.float32) for name, values in momenta.items()},
        "jet_isbtagged": ak.values_astype(events.Jet.btagDeepFlavB[kept] > 0.3, np.int8),
        "mu_phi": events.Muon.phi,
        "met_phi": events.MET_phi,
    }
    return ak.Array(columns | weights)[(ak.sum(kept, axis=1) >= 3) & (momenta["met_met"] > 40)]
