"""Each method through the API and the command line, and the search through coffea, on a small and a large input.

The API's time leaves out start-up and the report. Arguments: the names of the cases to run, or none for all.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import command
from sideband.demo import anomalies, jets, stops
from sideband.demo.nanoaod import simulate, write_trees

SIZES = (20_000, 500_000)
API = """
import sys, time, uproot, xgboost, sideband as sb
sb.run
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
COFFEA = """from coffea import processor, nanoevents
from sideband.processor import SearchProcessor
search, start = SearchProcessor(sys.argv[1]), time.perf_counter()
processor.Runner(processor.IterativeExecutor(status=False), schema=nanoevents.BaseSchema)(search.fileset, search)"""

BDT = {"method": "bdt", "features": ["MET_pt", "sum(Jet_pt)", "nJet", "Muon_pt[0]", "Jet_pt[0]"]}
SEARCH = {"signal": "stop", "backgrounds": "ttbar", "classifier": BDT}
MANY = {f"w{n}": {"up": {"factor": f"1 + MET_pt / {1000 + 100 * n}"}} for n in range(45)}
MANY |= {f"j{n}": {"up": {"columns": {"Jet_pt": f"Jet_pt * 1.0{n}"}}} for n in range(1, 6)}
RECO, TRUTH = (["Jet_pt", "Jet_mass", "nPFCand"], ["GenJet_pt", "GenJet_mass", "nGenPart"])
UNFOLD = {"simulation": "simulation", "data": "nature", "pass_truth": "GenJet_pt > 200", "pass_reco": "Jet_pt > 200"}
HUNT = {"mass": "mjj", "range": [2000, 4000], "features": ["j1_mass", "j2_mass", "j1_tau21", "j2_tau21"]}
EIGHT = {"features": anomalies.correlated(np.random.default_rng(0), 10, 0).fields[1:]}


def detect(method, data="events", options=EIGHT, **samples):
    return {"anomalies": {"data": data, **samples, "detector": {"method": method, **options}}}


def reweight(method, features, **samples):
    return {"reweight": {**samples, "reweighter": {"method": method, "features": features}}}


CASES = {
    "search": {"search": SEARCH},
    "search, 50 systematics": {"search": SEARCH | {"systematics": MANY}},
    "classify with dnn": {"classify": SEARCH | {"classifier": BDT | {"method": "dnn"}}},
    "reweight by classifier": reweight("classifier", RECO, source="simulation", target="nature"),
    "reweight by bins": reweight("bins", RECO[:2], source="simulation", target="nature"),
    "positive": reweight("positive", BDT["features"], source="ttbar"),
    "omnifold, no bootstraps": {
        "unfold": UNFOLD | {"unfolder": {"method": "omnifold", "truth": TRUTH, "reco": RECO, "bootstraps": 0}}
    },
    "ibu": {"unfold": UNFOLD | {"unfolder": {"method": "ibu", "truth": TRUTH[1], "reco": RECO[1]}}},
    "cwola-hunt": detect("cwola-hunt", "dijets", HUNT),
    "ranbox": detect("ranbox"),
    "flatbox": detect("flatbox", signal="cluster"),
    "two-sample": detect("two-sample", reference="others"),
    "isolation-forest": detect("isolation-forest"),
    "autoencoder": detect("autoencoder"),
    "cathode": detect("cathode", "dijets", HUNT),
}


def write(folder, count):
    random = np.random.default_rng(count)
    for name in ("stop", "ttbar"):
        write_trees(
            folder / f"{name}.root", simulate(stops.PROCESSES[name], random, count // (1 + 4 * (name == "stop")))
        )
    files = {
        "simulation": jets.jets(random, count, 4.0, 0.15),
        "nature": jets.jets(random, count, 4.5, 0.16),
        "dijets": anomalies.dijets(random, count),
        **{name: anomalies.correlated(random, count, 0.3) for name in ("events", "others")},
        "cluster": anomalies.correlated(random, 2000, 0.3, 2000),
    }
    for name, events in files.items():
        write_trees(folder / f"{name}.root", {"Events": events})
    simulated = {"generator_weight": "genWeight", "luminosity": 10}
    samples = {n: {"files": f"{n}.root", "cross_section": pb, **simulated} for n, pb in (("stop", 0.012), ("ttbar", 9))}
    return samples | {name: f"{name}.root" for name in files}


with tempfile.TemporaryDirectory() as scratch:
    job = (folder := Path(scratch)) / "job.yaml"
    for count in SIZES:
        samples = write(folder, count)
        for name in sys.argv[1:] or CASES:
            job.write_text(json.dumps({"samples": samples, **CASES[name]}))
            api = float(command("-c", API.format("sb.run(sys.argv[1])"), job)[2].split()[-1])
            whole, memory, _ = command("-m", "sideband", "run", job, "--out", folder / f"{name} {count}")
            text = f"{name}, {count:,} events: API {api:.1f} s, command line {whole:.1f} s in {memory:.0f} MB"
            if "search" in CASES[name]:
                text += f", filling under coffea {float(command('-c', API.format(COFFEA), job)[2].split()[-1]):.1f} s"
            print(text, flush=True)
