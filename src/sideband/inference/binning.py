"""Bins that keep a search's sensitivity and have enough simulation in each. No data enter.

Templates are filled on a fine grid, and dynamic programming finds the merging with the largest sum of

    (mu s)^2 / (b + variance of b + 3/4 mu s),

a bin's share of the exclusion statistic. The last term makes the limit 3 events, as it is, where b vanishes. mu is
the limit that this sum predicts, so the signal's normalisation plays no part.

s and b are smoothed for this choice. Otherwise it would put edges around downward fluctuations of the simulated
background, and data with no signal would show an excess of about one sigma.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from sideband.core.arrays import Array
from sideband.core.histograms import has_enough

MOST_BINS = 20
_WORTH = 0.002  # the share of the sensitivity that a further bin must add
_KNOTS = 24
_CRITICAL = 1.96**2


def fine_edges(signal: Array, background: Array) -> Array:
    """Candidate edges: quantiles of both classes, and the background's tails in geometric steps."""
    signal, background = (np.sort(each[np.isfinite(each)]) for each in (signal, background))
    both = np.concatenate([signal, background])
    if not len(both) or both.min() == both.max():
        middle = float(both[0]) if len(both) else 0.0
        return middle + max(abs(middle), 1) * np.array([-0.5, 0.5])
    tail = np.geomspace(1, max(len(background) // 5, 1), 90).astype(int)
    picks = [each[np.linspace(0, len(each) - 1, 61).astype(int)] for each in (signal, background) if len(each)]
    picks += [background[tail[::2] - 1], background[-tail]] if len(background) else []
    distinct = np.unique(both)
    chosen = np.unique(np.concatenate([*picks, np.linspace(both.min(), both.max(), 41)]))
    above = np.unique(np.searchsorted(distinct, chosen).clip(1, len(distinct) - 1))
    inner = (distinct[above - 1] + distinct[above]) / 2  # between values, so that rounding moves no event
    return np.unique([2 * distinct[0] - inner[0], *inner, 2 * distinct[-1] - inner[-1]])


def sensitivity(strength: float, signal: Array, background: Array, variance: Array) -> Array:
    """Each bin's share of the exclusion statistic."""
    signal = strength * np.maximum(signal, 0)
    spread = background + variance + 0.75 * signal
    return np.divide(signal**2, spread, out=np.zeros_like(spread), where=spread > 0)


def rough_limit(signal: Array, background: Array, variance: Array) -> float:
    """The expected limit on the signal strength, were there no systematics."""
    strength = 3 / np.maximum(signal, 0).sum()
    for _ in range(30):
        strength *= (_CRITICAL / sensitivity(strength, signal, background, variance).sum()) ** 0.6
    return float(strength)


def merge(regions: Sequence[Array], most: Sequence[int | None]) -> list[Array]:
    """For each region, the positions of the fine edges to keep.

    A region's rows are its signal, its background and the background's variance. With ``most`` None it keeps all.
    """
    kept = [np.arange(region.shape[1] + 1) for region in regions]
    spans = {at: _spans(regions[at]) for at, limit in enumerate(most) if limit is not None}
    for at in spans:
        kept[at] = kept[at][[0, -1]]
    for _ in range(3):
        merged = [np.add.reduceat(region, edges[:-1], axis=1) for region, edges in zip(regions, kept, strict=True)]
        strength = rough_limit(*np.hstack(merged))
        total = sensitivity(strength, *np.hstack(merged)).sum()
        for at, (sums, valid) in spans.items():
            if options := _partitions(np.where(valid, sensitivity(strength, *sums), -np.inf), most[at] or 1):
                kept[at] = max(options, key=lambda option: option[0] - _WORTH * total * len(option[1]))[1]
    for at, (_, valid) in spans.items():
        kept[at] = _subdivided(kept[at], regions[at][1], valid, most[at] or 1)
    return kept


def _spans(region: Array) -> tuple[Array, Array]:
    """At [i, j], the smoothed sums of a bin from edge i to edge j, and whether that bin is valid."""
    rows, size = np.vstack([region, _smoothed(*region)]), region.shape[1]
    spans = np.zeros((5, size + 1, size + 1))
    spans[:, :-1, 1:] = np.cumsum(np.triu(np.broadcast_to(rows[:, None], (5, size, size))), axis=2)
    signal, background, variance, smooth_signal, smooth_background = spans
    valid = has_enough(background, variance) & (signal >= 0)
    variance = smooth_background * np.divide(variance, background, out=np.zeros_like(variance), where=valid)
    return np.array([smooth_signal, smooth_background, variance]), valid


def _smoothed(signal: Array, background: Array, variance: Array) -> Array:
    """Share out each fine bin by a penalised logistic spline in the rank of the observable among both classes."""
    totals = np.array([[signal.sum()], [background.sum()]])
    if totals.min() <= 0:
        return np.array([signal, background])
    shapes = np.maximum([signal, background], 0) / totals
    both = shapes.sum(axis=0)
    rank = (np.cumsum(both) - both / 2) / both.sum()
    basis = np.maximum(1 - np.abs(rank[:, None] * (_KNOTS - 1) - np.arange(_KNOTS)), 0)
    curvature = np.diff(np.eye(_KNOTS), 2, axis=0)
    penalty = (3 * curvature.T @ curvature + 1e-4 * np.eye(_KNOTS)) * variance.sum() / background.sum() ** 2
    logits = np.zeros(_KNOTS)
    for _ in range(60):
        share = expit(basis @ logits)
        information = basis.T @ (basis * (both * share * (1 - share))[:, None]) + penalty
        step = np.linalg.solve(information, basis.T @ (shapes[0] - both * share) - penalty @ logits)
        logits += step / max(1, np.abs(step).max() / 2)
    return both * totals * [share, 1 - share]


def _partitions(gains: Array, most: int) -> list[tuple[float, Array]]:
    """The best valid partition into 1, 2, ... bins, each with its sensitivity."""
    best = np.where(np.arange(len(gains)) == 0, 0, -np.inf)
    origins, found = [], []
    for _ in range(most):
        totals = best[:, None] + gains
        origins.append(totals.argmax(axis=0))
        best = totals.max(axis=0)
        if np.isfinite(best[-1]):
            edges = [len(gains) - 1]
            for origin in reversed(origins):
                edges.append(origin[edges[-1]])
            found.append((float(best[-1]), np.array(edges[::-1])))
    return found


def _subdivided(edges: Array, background: Array, valid: Array, most: int) -> Array:
    """Halve the bins that hold much of the background, since its shape is what constrains systematics."""
    below = np.r_[0, np.cumsum(background)]
    while len(edges) <= most:
        for at in np.argsort(-np.diff(below[edges]), kind="stable"):
            low, high = edges[at : at + 2]
            places = np.flatnonzero(valid[low] & valid[:, high])
            if len(places) and below[high] - below[low] > below[-1] / 4:
                middle = places[np.abs(below[places] - (below[low] + below[high]) / 2).argmin()]
                edges = np.insert(edges, at + 1, middle)
                break
        else:
            break
    return edges
