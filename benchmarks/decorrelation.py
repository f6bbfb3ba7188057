"""Decorrelating a dijet tagger from the jet's mass, flattening in the Dalitz plot, and the adversary on jets.

Arguments: any of dijet, dalitz and adversary. The second includes hep_ml's uniform boosting if that is installed.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np

import sideband as sb
from common import data, timed
from sideband.learning.metrics import Roc


def dijet():
    signal, qcd = (sb.read(data(f"simulated/dijet_{name}.root")) for name in ("signal", "qcd"))
    features = [f"j{n}_{name}" for n in (1, 2) for name in ("pt", "tau21", "tau32", "mult")]
    bdt, dnn = (sb.classifier(name, features=features, max_events=200_000) for name in ("bdt", "dnn"))
    recipes = {"bdt": bdt, "bdt, quantiles": bdt.but(decorrelate="j1_mass")}
    recipes |= {f"dnn, disco {n}": dnn.but(decorrelate="j1_mass" if n else (), disco=n) for n in (0, 10, 30, 100)}
    for name, recipe in recipes.items():
        seconds, result = timed(lambda: sb.classify(signal, qcd, classifier=recipe, mass="j1_mass", folds=2))
        found = result.tradeoff.summary()
        print(
            f"{name}: rejection {found['rejection']:.0f}, divergence {found['divergence']:.4f}, {seconds:.0f} s",
            flush=True,
        )


def dalitz():
    events = sb.read(data("public/learning/dalitzdata.root"))
    table = {name: events.numbers(name) for name in ("Y1", "Y2", "Y3", "M2AB", "M2AC", "labels")}
    training, test = ({name: values[start::2] for name, values in table.items()} for start in (0, 1))
    features, uniform = ["Y1", "Y2", "Y3"], ["M2AB", "M2AC"]

    def judged(name, seconds, scores):
        """Flatness is the spread of the signal's efficiency over a 10 by 10 grid, averaged over five cuts."""
        signal = test["labels"] == 1

        def counts(weights=None):
            return np.histogram2d(*(test[each][signal] for each in uniform), 10, weights=weights)[0]

        cells, squares = counts() > 0, []
        for share in (0.5, 0.6, 0.7, 0.8, 0.9):
            efficiencies = counts(scores[signal] > np.quantile(scores[signal], 1 - share))[cells] / counts()[cells]
            squares.append(np.average((efficiencies - share) ** 2, weights=counts()[cells]))
        auc = Roc.of(scores, signal * 1, np.ones(len(scores))).auc
        print(f"{name}: spread {np.sqrt(np.mean(squares)):.4f}, AUC {auc:.4f}, {seconds:.2f} CPU s", flush=True)

    classes = [sb.Sample(training, cut=f"labels == {label}") for label in (1, 0)]
    flat = {"decorrelate": uniform, "flat_for": "signal"}
    sb.classifier("bdt", features=features, trees=1).fit(*classes)  # imports
    for name, options in {"bdt": {}, "bdt, quantiles": flat}.items():
        judged(
            name,
            *timed(
                lambda: sb.classifier("bdt", features=features, **options).fit(*classes).score(test),
                clock=time.process_time,
            ),
        )
    judged("random numbers", 0, np.random.default_rng(0).random(len(test["labels"])))
    if find_spec("hep_ml"):
        import pandas as pd
        from hep_ml import gradientboosting, losses, uboost
        from sklearn.tree import DecisionTreeClassifier

        loss = losses.KnnFlatnessLossFunction(uniform, fl_coefficient=3, power=1.3, uniform_label=1)
        tree = DecisionTreeClassifier(max_depth=4)
        peers = {
            "uGB with flatness loss": gradientboosting.UGradientBoostingClassifier(
                loss, 100, max_depth=4, train_features=features
            ),
            "uBoost": uboost.uBoostClassifier(
                uniform, 1, features, base_estimator=tree, n_estimators=40, efficiency_steps=12
            ),
        }
        x, y = pd.DataFrame(training), pd.DataFrame(test)
        for name, peer in peers.items():
            judged(
                name, *timed(lambda: peer.fit(x, x.labels.astype(int)).predict_proba(y)[:, 1], clock=time.process_time)
            )


def adversary():
    define = {"pt": "sum(PFCand_pt)", "eta": "PFCand_eta - Jet_eta", "phi": "delta_phi(PFCand_phi, Jet_phi)"}
    define |= {"width": "sum(PFCand_pt * hypot(eta, phi)) / pt", "mass": "sqrt(pt * sum(PFCand_pt * (eta^2 + phi^2)))"}
    quarks, gluons = (
        sb.read(data(f"simulated/zjet_{name}.root"), cut=f"passReco && {cut}", define=define)
        for name, cut in (("simulation", "isQuark"), ("gluon", "!isQuark"))
    )
    recipe = sb.classifier(
        "deepsets", particles=["log(PFCand_pt / pt)", "eta", "phi", "PFCand_charge"], max_events=40_000
    )
    model = sb.KFold(recipe, 2).fit(quarks, gluons)
    perturb = {"PFCand_pt": "0.02 * PFCand_pt", "PFCand_eta": 0.005, "PFCand_phi": 0.005}
    seconds, result = timed(
        lambda: sb.attack(model, quarks, gluons, perturb=perturb, unchanged=["pt", "mass", "width"])
    )
    print(f"{result}\n{seconds:.0f} s")


for name in sys.argv[1:] or ["dijet", "dalitz", "adversary"]:
    globals()[name]()
