"""Unfolds the Z + jet samples: six observables and the pT, then (with the argument "particles") all the particles.

Set OMNIFOLD_PYTHON to a Python with omnifold, TensorFlow and tf-keras to include that peer.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sideband as sb
from zjets import BINS, RECO, TRUTH, closure, matrix, samples

simulation, nature = samples()
prior, truth = (matrix(each.where("passGen"), TRUTH) for each in (simulation, nature))


def run(name, unfolder, seed=0):
    start = time.perf_counter(), time.process_time()
    result = unfolder.unfold(simulation, nature, pass_truth="passGen", pass_reco="passReco", context=sb.Context(seed))
    wall, cpu = time.perf_counter() - start[0], time.process_time() - start[1]
    steps = ", ".join(f"{closure(prior, each, truth):.2f}" for each in result.runs.steps)
    print(f"{name}: {wall:.1f} s, {cpu:.1f} CPU s, closure by iteration {steps}", flush=True)
    return cpu


def ibu(number, bins, *ends):
    recipe = sb.unfolder("ibu", truth=TRUTH[number], reco=RECO[number], bins=np.linspace(*ends, bins + 1), bootstraps=0)
    steps = recipe.unfold(simulation, nature, pass_truth="passGen", pass_reco="passReco").runs.steps
    alone = [np.where(np.arange(len(TRUTH)) == number, each, 0.2) for each in (prior, truth)]
    return [closure(alone[0], weights, alone[1]) for weights in steps]


def particles(name, jet):
    eta, phi = f"{name}_eta - {jet}_eta", f"delta_phi({name}_phi, {jet}_phi)"
    return [f"log({name}_pt / {jet}_pt)", eta, phi, f"log(0.003 + hypot({eta}, {phi}))", f"{name}_charge"]


print(f"Without unfolding: {closure(prior, None, truth):.1f}")
print(
    f"IBU by iteration: {np.sum([ibu(n, *each) for n, each in enumerate(BINS.values())], axis=0).round(2)}", flush=True
)
if "particles" in sys.argv:
    levels = {"truth_particles": particles("GenPart", "GenJet"), "reco_particles": particles("PFCand", "Jet")}
    run("All particles", sb.unfolder("omnifold", truth="GenJet_pt", reco="Jet_pt", **levels))
    sys.exit()
cpu = [run(f"Seed {n}", sb.unfolder("omnifold", truth=TRUTH, reco=RECO, bootstraps=0), n) for n in range(3)]
run("With the default bootstraps", sb.unfolder("omnifold", truth=TRUTH, reco=RECO))
if "OMNIFOLD_PYTHON" in os.environ:
    with tempfile.TemporaryDirectory() as folder:
        passes = {
            key: simulation.numbers(cut) > 0 for key, cut in (("pass_reco", "passReco"), ("pass_truth", "passGen"))
        }
        levels = {"reco": matrix(simulation, RECO), "truth": matrix(simulation, TRUTH)}
        np.savez(Path(folder) / "events.npz", data=matrix(nature.where("passReco"), RECO), **levels, **passes)
        script = Path(__file__).absolute().with_name("omnifold_peer.py")
        arguments = [os.environ["OMNIFOLD_PYTHON"], script, "events.npz", "weights.npy"]
        seconds = float(subprocess.check_output(arguments, cwd=folder).split()[-1])
        reached = closure(prior, np.load(Path(folder) / "weights.npy"), truth)
    print(f"omnifold: {seconds:.0f} CPU s, closure {reached:.2f}: {seconds / max(cpu):.0f}x")
