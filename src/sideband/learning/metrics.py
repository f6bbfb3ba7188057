"""How well scores separate two classes of weighted events. Negative weights keep their sign throughout."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sideband.core.arrays import Array
from sideband.core.histograms import has_enough

_RESPLITS = 499


@dataclass(frozen=True)
class Roc:
    """What passes each cut ``score >= threshold``, from the tightest cut to the loosest."""

    thresholds: Array
    signal: Array
    background: Array
    background_variance: Array
    level: Array
    """For each event, the position of its score among the thresholds."""

    @classmethod
    def of(cls, scores: Array, labels: Array, weights: Array) -> Roc:
        values, level = np.unique(-scores, return_inverse=True)
        sums = (labels * weights, (1 - labels) * weights, (1 - labels) * weights**2)
        signal, background, variance = (np.cumsum(np.bincount(level, each, len(values))) for each in sums)
        return cls(-values, signal, background, variance, level)

    @property
    def efficiencies(self) -> tuple[Array, Array]:
        """Of the signal and of the background."""
        return self.signal / self.signal[-1], self.background / self.background[-1]

    @property
    def auc(self) -> float:
        """The chance that a signal event outscores a background event, a tie counting half."""
        signal, background = self.efficiencies
        return float(np.trapezoid(np.r_[0, signal], np.r_[0, background]))

    @property
    def reliable(self) -> Array:
        """The cuts that leave enough simulated background to be judged, and the loosest."""
        enough = has_enough(self.background, self.background_variance)
        enough[-1] = True
        return np.flatnonzero(enough)

    def rejections(self) -> tuple[Array, Array]:
        """A few hundred of the reliable signal efficiencies, and 1 over the background's at each."""
        signal, background = (each[self.reliable] for each in self.efficiencies)
        drawn = np.unique(np.searchsorted(np.maximum.accumulate(signal), np.linspace(0, 1 - 1e-9, 300)))
        return signal[drawn], 1 / background[drawn]

    def influence(self, labels: Array, weights: Array, ids: Array) -> Array:
        """How far each event moves the AUC, its candidates taken together. The norm of these is DeLong's error."""
        signal, background = ((each + np.r_[0, each[:-1]]) / 2 for each in self.efficiencies)
        placed = np.where(labels, 1 - background[self.level], signal[self.level])
        influence = (placed - self.auc) * weights / np.where(labels, self.signal[-1], self.background[-1])
        return np.bincount(np.unique_inverse(ids).inverse_indices, influence)


def overtraining(
    scores: Array, weights: Array, ids: Array, held_out: Array, share: float, random: np.random.Generator
) -> tuple[float, float]:
    """The Kolmogorov-Smirnov distance between one class's training and held-out scores, and its p-value.

    The p-value comes from holding out each id again with the chance ``share``, so it holds for any weights.
    """
    _, first, event = np.unique(ids, return_index=True, return_inverse=True)
    edges = np.unique(np.quantile(scores, np.linspace(0, 1, 41)[1:-1]))
    cells = event * (len(edges) + 1) + np.searchsorted(edges, scores)
    table = np.bincount(cells, weights / np.abs(weights).mean(), len(first) * (len(edges) + 1))
    table = table.reshape(len(first), -1).cumsum(axis=1).astype(np.float32)
    splits = (random.random((1 + _RESPLITS, len(first)), dtype=np.float32) < share).astype(np.float32)
    splits[0] = held_out[first]
    test = splits @ table
    train = table.sum(axis=0) - test
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(test / test[:, -1:] - train / train[:, -1:]).max(axis=1), posinf=1.0)
    return float(distances[0]), float(np.mean(distances >= distances[0] - 1e-6))


def triangular(first: Array, second: Array) -> float:
    """1,000 times the triangular discriminator between the shapes of two histograms: 0 if equal, 1,000 if disjoint."""
    p, q = (each / (each.sum() or 1) for each in np.maximum([first, second], 0))
    return float(500 * np.sum(np.divide((p - q) ** 2, p + q, out=np.zeros(len(p)), where=p + q > 0)))


def jensen_shannon(first: Array, second: Array) -> float:
    """The divergence between the shapes of two histograms, in bits: 0 if equal, 1 if disjoint."""
    shapes = np.maximum([first, second], 0)
    if not shapes.sum(axis=1).all():
        return 0.0
    shapes = shapes / shapes.sum(axis=1, keepdims=True)
    ratios = np.divide(shapes, shapes.mean(axis=0), out=np.ones_like(shapes), where=shapes > 0)
    return float(np.sum(shapes * np.log2(ratios)) / 2)
