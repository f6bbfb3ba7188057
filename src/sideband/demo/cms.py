"""Two eras of NanoAOD, with correctionlib scale factors, certified luminosity blocks and fake muons."""

import json
from importlib import resources
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from sideband.demo.nanoaod import collide, random_for, simulate, write_trees
from sideband.demo.stops import PROCESSES, nature

ERAS = {"2017": (2.0, [297050, 297056]), "2018": (3.0, [315252, 315255])}
ETA_EDGES, PT_EDGES = [0.0, 1.2, 2.4], [15.0, 50.0, 120.0]
SCALE_FACTORS = {"2017": np.array([[0.95, 0.97], [0.90, 0.93]]), "2018": np.array([[0.98, 0.99], [0.94, 0.96]])}
CERTIFIED = [[1, 40], [51, 90]]  # of the 100 blocks in each run
_COUNTS = {"stop": 8000, "ttbar": 60_000, "single_top": 10_000, "wjets": 25_000}


def write(folder: Path, strength: float, seed: int) -> None:
    for era, (luminosity, runs) in ERAS.items():
        for name, count in _COUNTS.items():
            write_trees(folder / f"{name}_{era}.root", simulate(PROCESSES[name], random_for(name + era, seed), count))
        random = random_for(f"data{era}", seed)
        data = collide(nature([*_COUNTS, "multijet"], strength), luminosity / 0.8, random, runs)
        eta, pt = (np.asarray(ak.fill_none(ak.firsts(each), 0)) for each in (abs(data.Muon.eta), data.Muon.pt))
        efficiency = SCALE_FACTORS[era][(eta >= ETA_EDGES[1]).astype(int), (pt >= PT_EDGES[1]).astype(int)]
        certified = np.any([(data.luminosityBlock >= a) & (data.luminosityBlock <= b) for a, b in CERTIFIED], axis=0)
        data["MET_pt"] = data.MET_pt + np.where(certified, 0, random.exponential(200, len(data))).astype(np.float32)
        write_trees(folder / f"data_{era}.root", {"Events": data[random.random(len(data)) < efficiency]})
        (folder / f"muon_{era}.json").write_text(json.dumps(_correction(SCALE_FACTORS[era]), indent=1))
    (folder / "golden.json").write_text(json.dumps({run: CERTIFIED for _, runs in ERAS.values() for run in runs}))
    (folder / "analysis.py").write_bytes((resources.files("sideband.demo") / "analysis.py").read_bytes())


def _correction(factors: Any) -> dict[str, Any]:
    table = {"nodetype": "multibinning", "inputs": ["abseta", "pt"], "edges": [ETA_EDGES, PT_EDGES], "flow": "clamp"}
    shifts = {"nominal": 0, "up": 0.01, "down": -0.01}
    tables = [{"key": key, "value": table | {"content": (factors + by).ravel().tolist()}} for key, by in shifts.items()]
    correction = {
        "name": "tight_id",
        "version": 1,
        "inputs": [{"name": n, "type": t} for n, t in (("abseta", "real"), ("pt", "real"), ("variation", "string"))],
        "output": {"name": "weight", "type": "real"},
        "data": {"nodetype": "category", "input": "variation", "content": tables},
    }
    return {"schema_version": 2, "corrections": [correction]}
