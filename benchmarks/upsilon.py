"""What the hunt and FlatBox make of the Upsilon in CMS's muon pairs, with same-sign pairs as the control."""

import numpy as np

import sideband as sb
from common import data

DEFINE = {f"pt{n}": f"hypot(px{n}, py{n})" for n in (1, 2)} | {
    "pair_pt": "hypot(px1 + px2, py1 + py2)",
    "rapidity": "abs(0.5 * log((e1 + e2 + pz1 + pz2) / (e1 + e2 - pz1 - pz2)))",
    "balance": "min(pt1, pt2) / max(pt1, pt2)",
    "gap": "abs(asinh(pz1 / pt1) - asinh(pz2 / pt2))",
}
FEATURES = ["pair_pt", "rapidity", "balance", "gap"]
pairs = sb.read(data("public/learning/dimuons_100k_converted.root"), define=DEFINE, cut="M > 5 && M < 20")
samples = {"Opposite sign": pairs.where("q1 != q2"), "Same sign": pairs.where("q1 == q2")}

print("The hunt, in windows 17% wide, which hold all three states")
for test in ("pass-fraction", "spectrum"):
    hunt = sb.detector(
        "cwola-hunt", mass="M", range=[6, 16], bins=18, features=FEATURES, cuts=[0.5, 0.1, 0.01], test=test
    )
    for name, events in samples.items():
        result = hunt.search(events)
        print(f"  {name}, {test}: {result.significances()}, window {result.window}, {len(result.warnings)} warnings")

print("FlatBox, for a signal of 9.46 GeV with 1% resolution and the other features of the data near it")
near = samples["Opposite sign"].where("abs(M - 9.46) < 0.1")
signal = {name: near.numbers(name) for name in FEATURES} | {
    "M": np.random.default_rng(0).normal(9.46, 0.095, len(near))
}
for name, events in samples.items():
    result = sb.detector("flatbox", features=["M", *FEATURES]).search(events, signal=signal)
    (box,) = result.boxes
    print(f"  {name} ({len(events):,}): {box['observed']} in {box['cut']}, where the outer sideband predicts")
    print(f"    {box['sideband']:.1f} ± {box['sideband_error']:.1f}; {result.significances()} {result.warnings}")
