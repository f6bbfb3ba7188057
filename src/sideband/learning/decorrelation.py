"""Making a score independent of a mass, and measuring what that gains and costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from sideband.core.arrays import Array, uniform
from sideband.learning.inputs import Inputs
from sideband.learning.quantiles import Quantiles


@dataclass(frozen=True)
class Flattening:
    """Replaces a score by its quantile among one class's events at the same conditions, as a standard normal number.

    Any cut then keeps the same share of that class everywhere.
    """

    ranks: Array
    """The percentiles of each condition."""
    levels: Array
    """The quantiles of the score, at each thousandth."""
    quantiles: Quantiles

    @classmethod
    def fit(cls, scores: Array, inputs: Inputs, weights: Array) -> Flattening:
        assert inputs.conditions is not None
        ranks, axes = np.nanquantile(inputs.conditions, np.linspace(0, 1, 101), axis=0).T, inputs.conditions.shape[1]
        levels = np.quantile(scores, np.linspace(0, 1, 1001), method="nearest")
        pieces = int(np.clip((weights.sum() ** 2 / (weights @ weights) / 1500) ** (1 / axes), 1, 24 // axes**2))
        values, places = _untied(levels, scores, inputs), _places(ranks, inputs)
        return cls(ranks, levels, Quantiles.fit(values, places, weights, pieces, degree=2 + (pieces > 1)))

    def __call__(self, scores: Array, inputs: Inputs) -> Array:
        return self.quantiles(_untied(self.levels, scores, inputs), _places(self.ranks, inputs))

    def state(self) -> dict[str, Any]:
        return vars(self) | {"quantiles": vars(self.quantiles)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Flattening:
        return cls(state["ranks"], state["levels"], Quantiles(**state["quantiles"]))


def _ends(quantiles: Array, values: Array) -> tuple[Array, Array]:
    """The share of the events below each value, and the share not above it."""
    shares = np.linspace(0, 1, len(quantiles))
    return 1 - np.interp(-values, -quantiles[::-1], shares), np.interp(values, quantiles, shares)


def _untied(levels: Array, scores: Array, inputs: Inputs) -> Array:
    """Trees give many events one score, which no cut could divide. A hash of their inputs spreads them out."""
    assert inputs.conditions is not None
    bits = np.nan_to_num(np.c_[inputs.features, inputs.conditions]).view(np.uint32).sum(axis=1, dtype=np.uint64)
    low, high = _ends(levels, scores)
    return ndtri(np.clip(low + (high - low) * uniform(bits, "ties"), 5e-4, 1 - 5e-4)) + scores / (np.ptp(levels) or 1)


def _places(ranks: Array, inputs: Inputs) -> Array:
    """From 0 to 1, with equal values in the middle of their range and missing ones at 0."""
    assert inputs.conditions is not None
    pairs = zip(ranks, np.nan_to_num(inputs.conditions.T, nan=-np.inf), strict=True)
    return np.column_stack([np.mean(_ends(own, values), axis=0) for own, values in pairs])
