"""Expressions on a million events in memory, against the same written by hand on awkward and vector."""

import awkward as ak
import numpy as np
import vector

import sideband as sb
from common import timed

vector.register_awkward()
random = np.random.default_rng(0)
counts = random.poisson(5, 1_000_000)
ranges = {"pt": (10, 200), "eta": (-4, 4), "phi": (-np.pi, np.pi), "mass": (0, 20)}
flat = {name: random.uniform(*ends, counts.sum()).astype(np.float32) for name, ends in ranges.items()}
jets = ak.unflatten(ak.zip(flat, with_name="Momentum4D"), counts)
events = sb.Sample({f"Jet_{name}": jets[name] for name in ranges})


def leading():
    padded = ak.pad_none(jets, 2)
    return padded[:, 0], padded[:, 1]


BY_HAND = {
    "Jet_pt[0]": lambda: ak.firsts(jets.pt),
    "sum(Jet_pt[Jet_pt > 30 && abs(Jet_eta) < 2.4])": lambda: ak.sum(
        jets.pt[(jets.pt > 30) & (abs(jets.eta) < 2.4)], 1
    ),
    "Jet_eta[argmax(Jet_mass)]": lambda: ak.firsts(jets.eta[ak.argmax(jets.mass, axis=1, keepdims=True)]),
    "Jet_eta[argsort(-Jet_pt)][0]": lambda: ak.firsts(jets.eta[ak.argsort(-jets.pt, stable=True)]),
    "(Jet[0] + Jet[1]).mass": lambda: np.add(*leading()).mass,
    "max(delta_r(Jet, Jet[0]))": lambda: ak.max(jets.deltaR(ak.firsts(jets)), axis=1),
}
for text, by_hand in BY_HAND.items():
    (own, values), (peer, expected) = timed(lambda: events.numbers(text), 3), timed(by_hand, 3)
    agreeing = np.isclose(values, ak.fill_none(expected, np.nan).to_numpy(), rtol=1e-2, equal_nan=True).mean()
    print(f"{text}: {own:.3f} s, by hand {peer:.3f} s: {peer / own:.1f}x; {agreeing:.2%} agree")
