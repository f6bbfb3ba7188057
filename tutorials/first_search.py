# %% [markdown]
# # A first search
#
# We look for top squarks in events with one muon, jets and missing momentum. The signal is a pair of top quarks with
# two invisible particles, so the background is mostly ordinary top pairs.
#
# Run this file with Python, or open it as a notebook in an editor that knows `# %%` cells.

# %%
from pathlib import Path

import sideband as sb
from sideband.demo.making import make

folder = make("search", Path("first-search")).parent / "demo_files"

# %% [markdown]
# ## Select events
#
# A W boson's transverse mass cannot much exceed 80 GeV, whereas the signal's invisible particles carry it further.
# Simulation is scaled to cross-section times luminosity, with the sign of each generator weight kept.

# %%
selection = {
    "define": {
        "muons": "Muon[Muon.pt > 26]",
        "jets": "Jet[Jet.pt > 30 && min_delta_r(Jet, muons) > 0.4]",
        "mt": "sqrt(2 * muons.pt[0] * MET_pt * (1 - cos(muons.phi[0] - MET_phi)))",
    },
    "cut": "count(muons) == 1 && count(jets) >= 3 && MET_pt > 100",
}
cross_sections = {"stop": 0.012, "ttbar": 9.0, "wjets": 4.0, "single_top": 1.5}  # pb
samples = {
    name: sb.read(folder / f"{name}.root", generator_weight="genWeight", cross_section=pb, luminosity=10, **selection)
    for name, pb in cross_sections.items()
}
signal, data = samples.pop("stop"), sb.read(folder / "data.root", **selection)
print(f"{signal.weights.sum():.0f} signal events are expected among {len(data)}")

# %% [markdown]
# ## Count, then fit a spectrum, then classify
#
# We choose the method without data, by the expected limit on the signal strength. Below 1, this signal could be
# excluded. Counting is hopeless: 6% of the background is far more than the whole signal.

# %%
systematics = {"lumi": {"normalisation": 0.025}, "top": {"normalisation": {"ttbar": 0.06}}}
bdt = sb.classifier("bdt", features=["MET_pt", "mt", "sum(jets.pt)", "count(jets)", "muons.pt[0]"])
for name, method in {"counting": {"bins": 1}, "mt": {"observable": "mt"}, "BDT": {"classifier": bdt}}.items():
    print(name, round(sb.search(signal, samples, systematics=systematics, **method).limit.expected[2], 2))

# %% [markdown]
# ## Check, then unblind
#
# The blinded report compares data with the prediction at low scores. Only if those agree do we look at the rest.

# %%
blinded = sb.search(signal, samples, data, classifier=bdt, systematics=systematics, blind="score > 0")
print(sb.save(blinded, "first-search/blinded"))
print(sb.search(signal, samples, data, classifier=bdt, systematics=systematics))
