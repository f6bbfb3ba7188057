"""Training the trees."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost

import sideband as sb
from sideband_xgboost.trees import Trees

if TYPE_CHECKING:
    from sideband_xgboost import BDT

_MOST_TREES = 2000
_SMALL = 50_000  # below this many events, those set aside for validation are worth a second training


def train(recipe: BDT, task: sb.Task, context: sb.Context) -> Trees:
    size = int(task.rows.sum())
    threads = context.threads if size >= _SMALL else 1
    rate = recipe.learning_rate or float(np.clip(size / 700_000, 0.02, 0.2))
    parameters = {
        "objective": "binary:logistic",
        "base_score": 0.5,
        "disable_default_eval_metric": True,
        "eta": rate,
        "max_depth": recipe.max_depth,
        "subsample": recipe.subsample,
        "colsample_bynode": recipe.feature_fraction,
        "min_child_weight": recipe.min_child_weight,
        "lambda": float(np.clip(size / 400, 50, 200)) if recipe.l2 is None else recipe.l2,
        "alpha": recipe.l1,
        "gamma": recipe.min_gain,
        "max_bin": recipe.bins,
        "nthread": threads,
        "seed": task.seed % 2**31,
    }

    def matrix(events: sb.Labelled, like: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        if like is None and len(events) > 200 * recipe.bins:  # a sample finds as good thresholds, in far less time
            few = events.at_most(40 * recipe.bins, "thresholds")
            like = matrix(few.balanced()) if len(few) < len(events) and few.totals.min() > 0 else None
        options: dict[str, Any] = {"max_bin": recipe.bins, "nthread": threads, "ref": like}
        return xgboost.QuantileDMatrix(events.inputs.features, events.labels, weight=events.weights, **options)

    def grow(booster: xgboost.Booster, events: xgboost.DMatrix, tree: int) -> None:
        context.check()
        booster.update(events, tree)

    trees = recipe.trees
    if trees is None:
        training, validation = task.split()
        seen = matrix(training)
        held_out = xgboost.DMatrix(validation.inputs.features, nthread=threads)
        pace = rate if size >= _SMALL else max(rate, 0.1)  # a first pass only has to find how far to go
        booster = xgboost.Booster(parameters | {"eta": pace}, [seen, held_out])
        signs = (1 - 2 * validation.labels).astype(np.float32)
        losses: list[float] = []
        while len(losses) < _MOST_TREES and (not losses or len(losses) - np.argmin(losses) <= 5 + 1 / pace):
            grow(booster, seen, len(losses))
            margins = signs * booster.predict(held_out, output_margin=True, validate_features=False)
            losses.append(float(np.sum(validation.weights * np.log1p(np.exp(margins)))))
        trees = round(int(np.argmin(losses)) * recipe.overshoot) + 1
        if size >= _SMALL:
            for tree in range(len(losses), trees):
                grow(booster, seen, tree)
            return Trees(booster[:trees])
        trees = round(trees * pace / rate / (1 - task.validation_fraction))
    everything = matrix(task.everything())
    booster = xgboost.Booster(parameters, [everything])
    for tree in range(trees):
        grow(booster, everything, tree)
    return Trees(booster[:trees])
