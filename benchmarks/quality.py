"""The default classifier and binning against the best that tuning finds, on three real inputs.

python benchmarks/quality.py [trials of the random search, default 40]
"""

import sys

import numpy as np
import pyhf
import xgboost

import sideband as sb
from common import data
from sideband.core.histograms import sums
from sideband.inference import binning
from sideband.inference.templates import Channel, Template, Templates
from sideband.learning.metrics import Roc
from sideband.learning.routing import fold_of


def searches():
    cabinetry, higgs = data("public/formats/cabinetry_prediction.root"), data("public/learning/Higgs_data.root")
    yield "cabinetry", *(sb.read(f"{cabinetry}:{tree}", weight="weight") for tree in ("signal", "background"))
    yield "Higgs", sb.read(f"{higgs}:sig_tree", weight=0.01), sb.read(f"{higgs}:bkg_tree")
    signal = sb.read(data("simulated/dijet_signal.root"), weight="428 / 23839")
    yield "dijet", signal, sb.read(data("simulated/dijet_qcd.root"))


def tuned_auc(events, trials):
    """The best held-out AUC of plain xgboost in a random search. It even stops early on the held-out fold."""
    random, folds, events = np.random.default_rng(0), fold_of(events.ids, 5), events.balanced()
    large, best = len(events) > 100_000, 0
    splits = [
        [
            xgboost.DMatrix(each.inputs.features, each.labels, weight=each.weights)
            for each in map(events.where, (~rows, rows))
        ]
        for rows in (folds == fold for fold in range(5))
    ]
    for _ in range(trials // 8 if large else trials):
        parameters = {
            "objective": "binary:logistic",
            "eta": random.choice([0.1, 0.2] if large else [0.02, 0.05, 0.1]),
            "max_depth": random.integers(4 if large else 2, 9),
            "subsample": random.choice([0.5, 0.8, 1]),
            "colsample_bytree": random.choice([0.5, 0.8, 1]),
            "min_child_weight": random.choice([1, 5, 20]),
            "lambda": random.choice([1, 10, 50]),
            "gamma": random.choice([0, 1, 5]),
        }
        scores = np.empty(len(events))
        for fold, (train, test) in enumerate(splits):
            booster = xgboost.train(
                parameters, train, 2000, evals=[(test, "")], early_stopping_rounds=20, verbose_eval=False
            )
            scores[folds == fold] = booster[: booster.best_iteration + 1].predict(test)
        best = max(best, Roc.of(scores, events.labels, events.weights).auc)
    return best


def binnings(signal, background, weights):
    """Inner edges: geometric, quantile and uniform families, and an optimum that also exploits the noise."""
    falling = np.sort(background)[::-1]
    for bins in (5, 8, 10, 15, 20, 30):
        for top in (10, 11, 12, 15, 20, 30, 100):
            yield falling[np.geomspace(top, len(falling), bins).astype(int)[:-1] - 1][::-1]
        yield np.quantile(signal, np.linspace(0, 1, bins + 1)[1:-1])
        yield np.quantile(background, np.linspace(0, 1, bins + 1)[1:-1])
        yield np.linspace(falling[-50], falling[10], bins - 1)
    edges = binning.fine_edges(signal, background)
    region = np.vstack([sums(edges, signal, weights[0])[0], sums(edges, background, weights[1])])
    raw = np.cumsum(np.pad(region, ((0, 0), (1, 0))), axis=1)
    gains = binning.sensitivity(binning.rough_limit(*region) * 1.2, *(raw[:, None] - raw[:, :, None]))
    for _, kept in binning._partitions(np.where(binning._spans(region)[1], gains, -np.inf), 30)[4::5]:
        yield edges[kept[1:-1]]


def best_limit(validation):
    rows = [validation.events.labels == label for label in (1, 0)]
    scores, weights = ([values[each] for each in rows] for values in (validation.scores, validation.events.weights))
    limits = []
    for inner in binnings(*scores, weights):
        edges = np.unique([-99, *inner, 99])
        signal, background = (sums(edges, *each) for each in zip(scores, weights, strict=True))
        if np.all((background[0] > 0) & (background[0] ** 2 >= 9.999 * background[1])):
            channel = Channel("score", edges, {"s": Template(*signal), "b": Template(*background)})
            limits.append(sb.backend().limit(Templates({"all": channel}, "s").workspace()).expected[2])
    return min(limits), len(limits)


def main(trials=40):
    for name, signal, background in searches():
        features = [field for field in signal.fields if field not in ("event", "weight")]
        result = sb.search(signal, background, classifier=sb.classifier("bdt", features=features))
        limit, (best, tried) = result.limit.expected[2], best_limit(result.validation)
        workspace = pyhf.Workspace(result.workspace)
        cls = pyhf.infer.hypotest(limit, workspace.data(workspace.model()), workspace.model(), return_expected=True)[1]
        print(f"{name}: expected limit {limit:.4f}, {limit / best - 1:+.1%} from the best of {tried} valid binnings")
        print(f"{name}: pyhf's own expected CLs there is {float(cls):.5f}")
        tuned = tuned_auc(result.validation.events, trials)
        print(f"{name}: AUC {result.auc:.4f}, {result.auc - tuned:+.4f} from tuned xgboost's {tuned:.4f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
