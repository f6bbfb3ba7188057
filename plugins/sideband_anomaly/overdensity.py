"""The classifier ``overdensity``: every box on a grid is scored, the best are averaged, and a peak is fitted there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

import sideband as sb
from sideband_anomaly import peak

Array = NDArray[Any]
_AXES = 4
_SCORES = np.linspace(-3.5, 3.5, 29)
_KEPT = 3000  # boxes
_SUBSPACES = 5
_FEATURES = 10  # among which all triples are tried
_UNCUT = 0.25  # the prior chance that a box does not cut on a feature
_SHARP = 16.0  # log evidence beyond which it is tempered, so that the next best boxes still count


@dataclass(frozen=True)
class Boxes:
    edges: Array
    """Of each feature's cells."""
    subspaces: Array
    tables: Array
    """The score of each cell of each subspace."""
    marginals: Array
    """The log ratio in each feature's cells, which ranks the events that the boxes do not."""
    quantiles: Array
    peak: Array
    """The parameters of a smooth peak in the first subspace, where the best box is. It counts most."""

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> Array:
        cells = _cells(self.edges, inputs.features)
        scores = 1e-3 * np.mean([ratios[own] for ratios, own in zip(self.marginals, cells, strict=True)], axis=0)
        for axes, table in zip(self.subspaces, self.tables, strict=True):
            scores += table[tuple(cells[axes])]
        axes = self.subspaces[0]
        scores += 3 * peak.log_ratios(self.peak, _places(self.quantiles[axes], inputs.features.T[axes]))
        return scores

    def state(self) -> dict[str, Any]:
        return vars(self)


def _cells(edges: Array, features: Array) -> Array:
    """A row for each feature. A missing value is in the lowest cell."""
    cells = np.zeros(features.shape[::-1], dtype=np.uint8)
    for row, own, values in zip(cells, edges, np.ascontiguousarray(features.T), strict=True):
        for edge in own:
            row += values >= edge
    return cells


def _places(quantiles: Array, values: Array) -> Array:
    """Values as normal scores. A missing one is the lowest."""
    pairs = zip(quantiles, np.nan_to_num(values, nan=-np.inf), strict=True)
    return np.array([np.interp(each, own, _SCORES) for own, each in pairs], dtype=np.float32)


def train(events: sb.Labelled) -> Boxes:
    labels, columns = events.labels, events.inputs.features.T
    counted = events.weights * (events.totals / np.bincount(labels, events.weights**2))[labels]  # effective events
    count = int(np.clip(4.8 * np.log10(np.bincount(labels, counted).min()) - 3, 6, 22) + 8 * (len(columns) < 3))
    ordered = np.sort(np.nan_to_num(columns[:, :: 1 + len(events) // 50_000], nan=-1e38), axis=1)
    levels = _levels(np.linspace(0, 1, count + 1))
    edges = ordered[:, (levels[1:-1] * ordered.shape[1]).astype(int)]
    cells = _cells(edges, events.inputs.features)

    @cache
    def counts(axes: tuple[int, ...]) -> Array:
        return _filled(cells[list(axes)], labels, counted, count).reshape(2, *[count] * len(axes))

    @cache
    def best(axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
        return _best(counts(axes), _KEPT if len(axes) == min(len(cells), _AXES) else 1)

    features: Sequence[int] = range(len(cells))
    if len(features) > _FEATURES:
        pairs = sorted(combinations(features, 2), key=lambda axes: -best(axes)[0].max())
        features = sorted(list(dict.fromkeys(axis for pair in pairs for axis in pair))[:_FEATURES])
    subspaces = list(combinations(features, min(len(features), _AXES)))
    if len(subspaces) > _SUBSPACES:
        subspaces.sort(key=lambda axes: -sum(best(three)[0].max() for three in combinations(axes, 3)))
    found = [best(axes) for axes in subspaces[:_SUBSPACES]]
    top = max(evidence.max() for evidence, _, _ in found)
    shares = [np.exp((evidence - top) * _SHARP / max(top, _SHARP)) for evidence, _, _ in found]
    total = sum(each.sum() for each in shares)
    tables = [_table(box, share / total * ratio, count) for share, (_, box, ratio) in zip(shares, found, strict=True)]
    marginals = [
        np.diff(np.log(counts((axis,)) + 10 * _shares(counts((axis,)))), axis=0)[0] for axis in range(len(cells))
    ]
    quantiles = ordered[:, (ndtr(_SCORES) * ordered.shape[1]).astype(int)]
    order = np.argsort([-evidence[0] for evidence, _, _ in found], kind="stable")
    axes, (_, boxes, ratios) = list(subspaces[order[0]]), found[order[0]]
    ends = np.clip(ndtri(levels), _SCORES[0], _SCORES[-1])[boxes[0]]
    parameters = peak.fit(_places(quantiles[axes], columns[axes]), labels, counted, ends, ratios[0])
    return Boxes(edges, np.array(subspaces)[order], np.array(tables)[order], np.array(marginals), quantiles, parameters)


def _shares(counts: Array) -> Array:
    return (counts.sum(axis=tuple(range(1, counts.ndim))) / counts.sum())[:, None]


def _levels(steps: Array) -> Array:
    """Cells are narrow in the tails, where the background is small."""
    return steps**2.2 / (steps**2.2 + (1 - steps) ** 2.2) / 2 + (1 - np.cos(np.pi * steps)) / 4


@cache
def _intervals(count: int) -> tuple[Array, Array]:
    """Ranges of cells of every scale, the whole range first, and the log of each one's prior chance."""
    lengths = [length for length in (1, 2, 3, 4, 6, 8, 11, 15, 20) if length < count]
    starts = (
        {*np.linspace(0, count - n, 1 + round((count - n) / max(n / 2.5, 1))).round().astype(int), count - n}
        for n in lengths
    )
    ranges = [
        (0, count),
        *((start, start + n) for n, own in zip(lengths, starts, strict=True) for start in sorted(own)),
    ]
    return np.array(ranges), np.log([_UNCUT, *[(1 - _UNCUT) / (len(ranges) - 1)] * (len(ranges) - 1)], dtype=np.float32)


def _best(counts: Array, most: int) -> tuple[Array, Array, Array]:
    """The log evidence of the best boxes, their ranges of cells, and the log ratio of the classes in them."""
    axes, (ranges, priors) = counts.ndim - 1, _intervals(counts.shape[1])
    tau = counts[0].sum() / counts[1].sum()
    sums = np.pad(counts, [(0, 0), *[(1, 0)] * axes])
    for axis in range(1, sums.ndim):
        sums = sums.cumsum(axis=axis)
    sums[0] /= tau
    for _ in range(_AXES - axes):  # an axis of one cell, which is not cut on
        sums = np.stack([np.zeros_like(sums), sums], axis=1)
    limits = np.array([1] * (_AXES - axes) + [len(ranges)] * axes)
    found = _scan(sums, ranges, priors, limits, 2 / (1 + 1 / tau), most)
    chosen = np.stack(np.unravel_index(found[:, 1].astype(int), limits), axis=1)[:, _AXES - axes :]
    return found[:, 0], ranges[chosen], np.log((found[:, 2] + 1) / (found[:, 3] + 1))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _scan(sums: Array, ranges: Array, priors: Array, limits: Array, scale: float, most: int) -> Array:
    """Rows of evidence, box, count and background. The evidence is Z^2 / 2, with Z from the counts' square roots."""
    found, filled, floor = np.zeros((2 * most + len(ranges), 4)), 0, -1e9
    counts, evidence = np.empty((2, len(ranges)), np.float32), np.empty(len(ranges), np.float32)
    last, half = sums.shape[4] - 1, np.float32(0.5)
    for a in range(limits[0]):
        cube = sums[:, min(ranges[a, 1], sums.shape[1] - 1)] - sums[:, ranges[a, 0]]
        for b in range(limits[1]):
            square = (cube[:, min(ranges[b, 1], sums.shape[2] - 1)] - cube[:, ranges[b, 0]]).astype(np.float32)
            for c in range(limits[2]):
                low, high = ranges[c, 0], min(ranges[c, 1], sums.shape[3] - 1)
                prior = priors[a] + priors[b] + priors[c]
                if scale * (square[1, high, last] - square[1, low, last]) + prior + priors[0] < floor:
                    continue
                for label in range(2):
                    for d in range(len(ranges)):
                        start, stop = np.uint64(ranges[d, 0]), np.uint64(ranges[d, 1])
                        upper, lower = square[label, high], square[label, low]
                        counts[label, d] = max(upper[stop] - upper[start] - lower[stop] + lower[start], 0)
                for d in range(len(ranges)):
                    gap = max(np.sqrt(counts[1, d] + half) - np.sqrt(counts[0, d] + half), np.float32(0))
                    evidence[d] = np.float32(scale) * gap * gap + priors[d] + prior
                for d in range(len(ranges)):
                    if evidence[d] > floor:
                        box = ((a * limits[1] + b) * limits[2] + c) * limits[3] + d
                        found[filled, 0], found[filled, 1] = evidence[d], box
                        found[filled, 2], found[filled, 3] = counts[1, d], counts[0, d]
                        filled += 1
                if filled >= 2 * most:
                    found[:most] = found[np.argsort(-found[:filled, 0])[:most]]
                    filled, floor = most, found[most - 1, 0]
    return found[np.argsort(-found[:filled, 0])[:most]]


@numba.njit(cache=True, nogil=True)
def _filled(cells: Array, labels: Array, weights: Array, count: int) -> Array:
    places = labels.astype(np.int32)
    for row in cells:
        for event in range(len(row)):
            places[event] = places[event] * count + row[event]
    return np.bincount(places, weights, 2 * count ** len(cells))


def _table(boxes: Array, values: Array, count: int) -> Array:
    """The sum of the values of the boxes that hold each cell."""
    axes = boxes.shape[1]
    table = np.zeros((count + 1,) * axes)
    for corner in product((0, 1), repeat=axes):
        np.add.at(table, tuple(boxes[:, range(axes), corner].T), values * (-1) ** sum(corner))
    for axis in range(axes):
        table = table.cumsum(axis=axis)
    return table[(slice(count),) * axes].round(9).astype(np.float32)
