"""Quark against gluon jets: the networks beside a BDT, and training on mixtures beside training on labels.

python benchmarks/jets.py [labels] [dnn] [deepsets] [cnn]
"""

import sys

import numpy as np

import sideband as sb
from common import data, timed
from sideband.learning.metrics import Roc

FEATURES = [f"Jet_{name}" for name in ("pt", "mass", "width", "tau21", "tau32", "sdmass", "zg", "mult")]
PARTICLES = ["log(PFCand_pt / Jet_pt)", "PFCand_eta - Jet_eta", "delta_phi(PFCand_phi, Jet_phi)", "PFCand_charge"]
NETWORKS = {
    "dnn": {"features": FEATURES},
    "deepsets": {"features": ["Jet_pt", "Jet_eta"], "particles": PARTICLES},
    "cnn": {"particles": ["PFCand_pt", "PFCand_eta", "PFCand_phi"]},
}
TRAININGS = {
    "CWoLa 0.8, 0.2": ("cross-entropy", (0.8, 0.2)),
    "CWoLa 0.88, 0.37": ("cross-entropy", (0.88, 0.37)),
    "LLP 0.8, 0.2": ("llp", (0.8, 0.2)),
    "LLP, five from 0.8 to 0.2": ("llp", (0.8, 0.65, 0.5, 0.35, 0.2)),
}


def jets():
    quarks = sb.read(data("simulated/zjet_simulation.root"), cut="passReco && isQuark")
    return quarks, sb.read(data("simulated/zjet_gluon.root"), cut="passReco")


def on_labels():
    recipes = {name: sb.classifier(name, **options) for name, options in NETWORKS.items()}
    recipes["bdt"] = sb.classifier("bdt", features=FEATURES)
    recipes["bdt on mass and width"] = sb.classifier("bdt", features=["Jet_mass", "Jet_width"])
    for name, recipe in recipes.items():
        seconds, result = timed(lambda recipe=recipe: sb.classify(*jets(), classifier=recipe))
        print(f"{name}: AUC {result.auc:.4f} ± {result.auc_error:.4f} in five folds, {seconds:.0f} s", flush=True)


def mixtures(fractions, seed):
    """Equally large mixtures that use up the gluon jets outside the test set."""
    random, samples = np.random.default_rng(seed), [each.where("event % 5 != 0") for each in jets()]
    size = len(samples[1]) / sum(1 - fraction for fraction in fractions)
    edges = [np.cumsum([0, *(round(size * abs(which - f) - 0.5) for f in fractions)]) for which in (0, 1)]
    lots = [each.with_column("lot", random.permutation(len(each))) for each in samples]
    return [
        ([each.where(f"{own[at]} <= lot < {own[at + 1]}") for each, own in zip(lots, edges, strict=True)], fraction)
        for at, fraction in enumerate(fractions)
    ]


def auc(*scores):
    labels = np.repeat([1, 0], list(map(len, scores)))
    return Roc.of(np.concatenate(scores), labels, np.ones(len(labels))).auc


def true_auc(model):
    return auc(*(model.score(each.where("event % 5 == 0")) for each in jets()))


def on_mixtures(name, seeds=(0, 1, 2)):
    def labelled(seed):
        quarks, gluons = zip(*(samples for samples, _ in mixtures((0.8, 0.2), seed)), strict=True)
        return true_auc(sb.classifier(name, **NETWORKS[name]).fit(quarks, gluons, sb.Context(seed)))

    reference = np.mean(list(map(labelled, seeds)))
    print(f"{name} on the labels of the same jets: AUC {reference:.4f}", flush=True)
    for label, (loss, fractions) in TRAININGS.items():
        recipe = sb.classifier(name, loss=loss, **NETWORKS[name])
        mean = np.mean([true_auc(recipe.fit_mixtures(mixtures(fractions, seed), sb.Context(seed))) for seed in seeds])
        print(f"  {label}: {mean:.4f} ({mean - reference:+.4f})", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["labels", *NETWORKS]:
        on_labels() if part == "labels" else on_mixtures(part)
