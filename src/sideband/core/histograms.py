"""Sums of weights in bins: filling them, judging them, and making ``Hist`` objects of them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sideband.core.arrays import Array

if TYPE_CHECKING:
    from hist import Hist

FEWEST = 10
"""Effective simulated background events, below which the yield of a bin or a cut is mostly noise."""


def has_enough(total: Array | float, variance: Array | float) -> Array:
    """Whether a sum of weights is positive and stands for ``FEWEST`` effective events, up to rounding."""
    return np.asarray((total > 0) & (total**2 >= FEWEST * variance * (1 - 1e-9)))


def histogram(edges: Array, label: str, values: Array, variances: Array | float = 0.0) -> Hist[Any]:
    import hist

    made = hist.Hist(hist.axis.Variable(edges, label=label, flow=False), storage=hist.storage.Weight())
    made.view().value, made.view().variance = values, np.broadcast_to(variances, len(values))
    return made


def sums(edges: Array, values: Array, weights: Array) -> Array:
    """Two rows: each bin's weights and squared weights. The outer bins take what lies beyond them."""
    known = ~np.isnan(values)
    bins = np.searchsorted(edges[1:-1], values[known], side="right")
    return np.array([np.bincount(bins, weights[known] ** power, len(edges) - 1) for power in (1, 2)])


def even_edges(values: Array, bins: int = 25) -> Array:
    """Equal bins over the bulk of the values, or one for each whole number."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return np.array([0.0, 1.0])
    low, high = np.quantile(values, [0.003, 0.997], method="nearest")
    if np.all(values == np.round(values)) and np.abs(values).max() < 2**31:
        step = np.ceil((high - low + 1) / (2 * bins))
        return low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    if high - low <= 1e-6 * abs(low):
        low, high = low - max(abs(low), 1) / 2, high + max(abs(high), 1) / 2
    return np.linspace(low, high, bins + 1)
