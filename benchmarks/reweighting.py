"""Reweights the Z + jet simulation to nature in the detector, against hep_ml if that is installed."""

from importlib.util import find_spec

import numpy as np
import xgboost  # noqa: F401 (both sides are timed without their imports)

import sideband as sb
from common import timed
from zjets import RECO, closure, matrix, samples

source, target = samples(cut="passReco")
x, y = matrix(source, RECO), matrix(target, RECO)


def judged(factors):
    """By closure, and by a classifier that is the same for all."""
    events = [sb.Sample(dict(zip(RECO, each.T, strict=True)), weight=w) for each, w in ((y, 1), (x, factors))]
    auc = sb.classify(*events, classifier=sb.classifier("bdt", features=RECO), folds=2).summary()["auc"]
    effective = factors.sum() ** 2 / (factors @ factors) / len(x)
    return f"closure {closure(x, factors, y):.2f}, AUC {auc:.4f}, effective fraction {effective:.3f}"


print(f"Before: {judged(np.ones(len(x)))}")
recipe, times = sb.reweighter("classifier", features=RECO), {}
for threads in (2, 1):
    for seed in range(3):
        context = sb.Context(threads=threads, seed=seed)
        fit = lambda: recipe.fit(source, target, context).factors(source, context=context)  # noqa: E731
        times[threads], factors = timed(fit)
        print(f"sideband from the files, {threads} thread(s), seed {seed}: {times[threads]:.2f} s, {judged(factors)}")
if find_spec("hep_ml"):
    from hep_ml.reweight import FoldingReweighter, GBReweighter

    for seed in range(3):
        peer = FoldingReweighter(GBReweighter(), random_state=seed, verbose=False)
        seconds, factors = timed(lambda: peer.fit(x, y).predict_weights(x))
        ratios = " and ".join(f"{seconds / each:.1f}x" for each in times.values())
        print(f"hep_ml from arrays, seed {seed}: {seconds:.2f} s, {judged(factors)}: {ratios}")
