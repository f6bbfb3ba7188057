"""Factors from a classifier's scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb

Array = NDArray[Any]
_FEWEST = 15  # negative events, from which a density can be learnt in folds


@dataclass(frozen=True)
class Odds:
    model: sb.Model

    def factors(self, inputs: sb.Inputs, ids: Array | None, weights: Array | None, context: sb.Context) -> Array:
        return np.exp(np.clip(self.model.predict(inputs, ids, context), -30, 30))

    def state(self) -> dict[str, Any]:
        return self.model.state()


@dataclass(frozen=True)
class Resampling:
    """With P and N the densities of positive and negative weights, the mean sign is tanh(ln(P / N) / 2)."""

    model: sb.Model | None
    share: float
    """Of the negative weights, in the sum of all weights' sizes."""
    resample: bool
    seed: int

    @classmethod
    def learn(
        cls, classifier: sb.Classifier, folds: int, resample: bool, events: sb.Labelled, context: sb.Context
    ) -> Resampling:
        signs = replace(events, labels=(events.weights > 0).astype(np.int8), weights=np.abs(events.weights))
        model = classifier.learn(signs, folds, context) if np.count_nonzero(events.weights < 0) >= _FEWEST else None
        return cls(model, float(signs.totals[0] / signs.totals.sum()), resample, context.seed)

    def factors(self, inputs: sb.Inputs, ids: Array | None, weights: Array | None, context: sb.Context) -> Array:
        assert ids is not None and weights is not None
        mean = np.full(len(inputs), 1 - 2 * self.share)
        if self.model is not None:
            mean = np.tanh((self.model.predict(inputs, ids, context) + np.log(1 / self.share - 1)) / 2)
        mean = np.maximum(mean, 0)
        if self.resample:
            kept = sb.uniform(ids, f"resample {self.seed}") < mean**2
            mean = np.divide(1, mean, out=np.zeros(len(mean)), where=kept)
        return np.sign(weights) * mean

    def state(self) -> dict[str, Any]:
        return vars(self) | {"model": self.model and self.model.state()}
