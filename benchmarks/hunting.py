"""The hunts on the dijet samples: the whole scan on background, and the power against injected signals.

Arguments: any of cwola-hunt, bdt, cathode and others, of which the last moves and reshapes the signal.
"""

import sys

import awkward as ak
import numpy as np

import sideband as sb
from common import data, timed
from sideband_anomaly.injection import study
from sideband_anomaly.window import Window

FEATURES = ["j1_mass", "j2_mass", "j1_tau21", "j2_tau21"]
OPTIONS = {"mass": "mjj", "range": [2900, 5600], "features": FEATURES}
QCD, SIGNAL = (sb.read(data(f"simulated/dijet_{name}.root")) for name in ("qcd", "signal"))
RECIPES = {name: sb.detector(name, **OPTIONS) for name in ("cwola-hunt", "cathode")}
RECIPES["bdt"] = RECIPES["cwola-hunt"].but(classifier="bdt")


def injected(recipe, sigmas, seed, signal):
    """One sigma is 428 events: the square root of the background between 3,300 and 3,700 GeV, in that range."""
    rows = np.random.default_rng(seed).choice(len(signal), round(428 * sigmas), replace=False)
    return recipe.search([QCD, signal[rows]])


def injections(recipe, signal):
    """The search's own study, without its scan."""
    events, injected = (recipe.wanted().collect(each, sb.Context(), "mjj") for each in (QCD, signal))
    edges = np.geomspace(*recipe.range, 18)
    bins = [np.arange(max(first - 7, 0), min(first + 10, 17)) for first in range(2, 13)]
    windows = [Window(edges[own[0] : own[-1] + 2], np.abs(own - n) < 2) for n, own in enumerate(bins, 3)]
    found = study(recipe, "signal", windows, events, injected.times(1 / len(injected)), sb.Context()).summary()
    limits = [f"{found[key]['expected']:.0f}" for key in ("limit", "inclusive_limit")]
    z = np.round(found["local_z"], 1)
    return f"local Z {z} at {found['injections']} sigma; expected limit {limits[0]} events, inclusive {limits[1]}"


signal = ak.Array({name: SIGNAL[name] for name in ["event", "mjj", *FEATURES]})
for name in sys.argv[1:] or [*RECIPES, "others"]:
    if name == "others":
        changes = {
            "j1_mass": ["j1_mass * 0.6", "j1_mass * 1.4"],
            "j2_mass": ["j2_mass * 2", "j2_mass * 4"],
            "mjj": ["mjj * 1.25"],
        }
        for column, text in ((column, text) for column, texts in changes.items() for text in texts):
            other = sb.Sample(ak.with_field(signal, SIGNAL[text], column))
            stepped = RECIPES["cwola-hunt"].but(injections=[0.75, 1, 1.5])
            print(f"{text}: {injections(stepped, other)}", flush=True)
        continue
    seconds, result = timed(lambda: RECIPES[name].search(QCD))
    print(
        f"{name} on background: {seconds:.0f} s, {result.significances()}, {result.trials} tests, {result.warnings}",
        flush=True,
    )
    for sigmas in (1.5, 1.0, 0.75) if name == "cwola-hunt" else ():
        found = [injected(RECIPES[name], sigmas, seed, signal) for seed in range(5)]
        each = ", ".join(f"{own.local_z:.1f} at {np.mean(own.window):.0f}" for own in found)
        print(f"  {sigmas} sigma: median {np.median([own.local_z for own in found]):.1f} of {each}", flush=True)
    stepped = RECIPES[name].but(injections=[0.75, 0.875, 1, 1.25, 1.5], repeats=5 if name == "cwola-hunt" else 3)
    print(f"  in its best window: {injections(stepped, signal)}", flush=True)
