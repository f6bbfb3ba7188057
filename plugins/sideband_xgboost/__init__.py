"""Boosted decision trees on XGBoost."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import Field, NonNegativeFloat

import sideband as sb

MAX_DEPTH = 20
_SHALLOW = {"max_depth": 4, "subsample": 1.0, "min_gain": 0.0, "l1": 0.0}


class BDT(sb.Classifier):
    """Boosted decision trees (XGBoost), with early stopping and defaults that need no tuning.

    A missing value takes the branch of each split that training found best for it.
    """

    name = "bdt"
    space = {
        "max_depth": {"low": 2, "high": 10},
        "min_child_weight": {"low": 0.1, "high": 100.0, "log": True},
        "l2": {"low": 0.1, "high": 300.0, "log": True},
        "subsample": {"low": 0.4, "high": 1.0},
        "feature_fraction": {"low": 0.3, "high": 1.0},
    }
    presets = {
        "reweighting": _SHALLOW | {"l2": 30.0, "learning_rate": 0.3, "overshoot": 2.0},
        "unfolding": _SHALLOW | {"l2": None, "learning_rate": 0.4, "trees": 30},
        "hunting": {"max_depth": 5, "trees": 40, "learning_rate": 0.1, "subsample": 0.7, "feature_fraction": 0.5},
    }

    trees: int | None = Field(None, ge=1, le=100_000)
    """A fixed number of trees. By default, training stops when the validation loss does."""
    overshoot: float = Field(1.0, ge=1, le=10)
    """Keep so many times the trees at which the validation loss was least. More give less bias, and more noise."""
    max_depth: int = Field(7, ge=1, le=MAX_DEPTH)
    """The most splits between a tree's root and a leaf."""
    learning_rate: float | None = Field(None, gt=0, le=1)
    """The step of each tree. By default it grows with the sample, from 0.02 to 0.2."""
    subsample: float = Field(0.8, gt=0, le=1)
    """The share of the events that each tree sees."""
    feature_fraction: float = Field(0.7, gt=0, le=1)
    """The share of the features that each split chooses from."""
    min_child_weight: NonNegativeFloat = 1.0
    """The least summed curvature in a leaf; an undecided event of mean weight has 1/4."""
    l1: NonNegativeFloat = 1.0
    """The penalty on the size of a leaf's value."""
    l2: NonNegativeFloat | None = 10.0
    """The penalty on the square of a leaf's value. With null it grows with the sample, from 50 to 200."""
    min_gain: NonNegativeFloat = 2.0
    """The least gain for which a leaf is split."""
    bins: int = Field(128, ge=2, le=65536)
    """The most thresholds tried for each feature."""

    def train(self, task: sb.Task, context: sb.Context) -> sb.Predictor:
        from sideband_xgboost.boosting import train

        return train(self, task, context)

    def train_many(self, tasks: Sequence[sb.Task], context: sb.Context) -> Iterable[sb.Predictor]:
        return context.side_by_side(self.train, tasks, "Training")

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_xgboost.trees import Trees

        return Trees.restore(state)


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [BDT]
