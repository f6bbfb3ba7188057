"""What a box should hold if there is no anomaly, and whether the data follow that assumption at all.

A copula flattens only the marginals. Under arbitrary dependence a cluster cannot be told from background, so a
significance exists only against a stated null.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, ndtr, ndtri

import sideband as sb
from sideband_anomaly.space import Box, Space
from sideband_anomaly.statistics import li_ma, ranks, significances

Array = NDArray[Any]
POOR = 0.005
"""The p-value below which the data visibly do not follow the null."""
_COMPARED = 50_000  # events


def normal_scores(values: Array, ids: Array) -> Array:
    return ndtri([ranks(each, ids, f"ties {axis}") for axis, each in enumerate(values)])


def _z(p: float, beyond: float) -> float:
    """Of an exact tail probability, or of an approximation where that underflows."""
    return float(np.clip(-ndtri(p), -8, None) if p > 1e-300 else beyond)


@dataclass(frozen=True)
class Copula:
    name = "a Gaussian copula fitted to the data"

    space: Space
    correlations: Array

    def share(self, box: Box) -> float:
        """By Genz's method: each axis in turn is drawn within its cuts, given those before it."""
        ends = self.space.ends(box)
        order = np.argsort(np.diff(ends)[:, 0])
        axes, ends = box.axes[order], ndtri(ends[order])
        factor = np.linalg.cholesky(self.correlations[np.ix_(axes, axes)] + 1e-9 * np.eye(len(axes)))
        draws, chance = np.zeros((len(axes), self._points.shape[1])), np.ones(self._points.shape[1])
        for number, row in enumerate(factor):
            low, high = ndtr((ends[number, :, None] - row @ draws) / row[number])
            draws[number] = np.clip(ndtri(low + self._points[number] * (high - low)), -9, 9)
            chance *= high - low
        return float(chance.mean())

    @cached_property
    def _points(self) -> Array:
        primes = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])
        return np.abs(2 * (np.outer(np.sqrt(primes), np.arange(1, 8193)) % 1) - 1)

    def z(self, box: Box, observed: float, events: float) -> float:
        share = min(max(self.share(box), 1e-300), 1.0)
        p = betainc(observed, events - observed + 1, share) if observed else 1.0
        return _z(p, li_ma(observed, share * events * 1e6, 1e6))

    def mismatch(self, data: sb.Labelled, hole: Box | None, seed: int) -> tuple[float, str]:
        """Against events drawn from a copula that is fitted anew, to the data outside the hole."""
        data = _outside(self.space, data, hole)
        scores, random = normal_scores(self.space.values(data), data.ids), np.random.default_rng(seed)
        noise = random.standard_normal((len(scores), max(4 * len(data), 20_000)))
        if hole is None:
            return _mismatch(self.space, scores, _coloured(noise, scores), np.ones(noise.shape[1]))
        drawn = _coloured(noise, scores)
        ends = ndtri(self.space.ends(hole))
        drawn = drawn[:, ~np.all((drawn[hole.axes] > ends[:, :1]) & (drawn[hole.axes] < ends[:, 1:]), axis=0)]
        drawn = normal_scores(drawn, np.arange(drawn.shape[1], dtype=np.uint64))
        return _mismatch(self.space, scores, _coloured(drawn, scores), np.ones(drawn.shape[1]))


@dataclass(frozen=True)
class Reference:
    name = "the reference sample"

    space: Space
    events: sb.Labelled
    """Those that the search did not see."""

    @cached_property
    def _cells(self) -> Array:
        return self.space.cells(self.events)

    def share(self, box: Box) -> float:
        return float(self.events.weights @ box.holds(self._cells) / self.events.weights.sum())

    def z(self, box: Box, observed: float, events: float) -> float:
        """Given the events of both in the box, those of the data are binomial."""
        weights, inside = self.events.weights, self.events.weights[box.holds(self._cells)]
        usual = weights @ weights / weights.sum()
        unit = max(usual, (inside @ inside + usual**2) / (max(inside.sum(), 0) + usual))  # of one effective event
        off, tau = max(inside.sum(), 0) / unit, weights.sum() / unit / events
        return _z(betainc(observed, off + 1, 1 / (1 + tau)) if observed else 1.0, li_ma(observed, off, tau))

    def mismatch(self, data: sb.Labelled, hole: Box | None, seed: int) -> tuple[float, str]:
        both = sb.Labelled.against(_outside(self.space, self.events, hole), _outside(self.space, data, hole))
        scores, is_data = normal_scores(self.space.values(both), both.ids), both.labels == 1
        return _mismatch(self.space, scores[:, is_data], scores[:, ~is_data], both.weights[~is_data])


def _outside(space: Space, events: sb.Labelled, hole: Box | None) -> sb.Labelled:
    events = events.at_most(_COMPARED, "compared")
    return events if hole is None else events.where(~hole.holds(space.cells(events)))


def _power(matrix: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(np.atleast_2d(matrix))
    return vectors * np.maximum(values, 1e-6) ** power @ vectors.T


def _coloured(values: Array, like: Array) -> Array:
    """The values with exactly the covariance of the others."""
    values = values - values.mean(axis=1, keepdims=True)
    return _power(np.cov(like), 0.5) @ _power(np.cov(values), -0.5) @ values


def _moments(white: Array, along: Array) -> Iterator[tuple[str, tuple[int, ...], Array, Array]]:
    """Pairs of matrices, such that each product of a row of one with a row of the other is a moment to compare."""
    ones, first = np.ones((1, white.shape[1]), np.float32), np.clip(white, -2.5, 2.5).astype(np.float32)
    second = first**2 - 1
    radius, leading = second.sum(axis=0) / np.sqrt(2 * len(white)), np.clip(along @ white, -3, 3)
    overall = np.array([np.clip(radius, -3, 3) ** 2, leading * np.clip(radius, -3, 3), leading**3, leading**4])
    yield "overall", (), overall, ones
    yield "single", (), first, ones
    for left, right in ((first, first), (second, first), (second, second)):
        yield "pair", (), left, right
    for axis in range(len(white) - 2):
        yield "pair", (axis,), first * first[axis], first


def _mismatch(space: Space, data: Array, null: Array, weights: Array) -> tuple[float, str]:
    """The p-value of the moment that differs most, up to the fourth order, and the features in that moment."""
    covariance = np.atleast_2d(np.cov(np.hstack([data, null])))
    whitening, along = _power(covariance, -0.5), np.linalg.eigh(covariance)[1][:, -1]
    sets = [(whitening @ data, np.full(data.shape[1], 1 / data.shape[1])), (whitening @ null, weights / weights.sum())]
    size = sum(shares @ shares for _, shares in sets)
    found, axes = [], len(data)
    trials = {"overall": 4, "single": axes, "pair": 2 * axes**2 + axes * (axes - 1) * (axes - 2) // 6}
    for (kind, third, *first), (_, _, *second) in zip(*(_moments(each, along) for each, _ in sets), strict=True):
        means, variances = [], []
        for (left, right), (_, shares) in zip((first, second), sets, strict=True):
            means.append(left * (shares := shares.astype(np.float32)) @ right.T)
            variances.append(left**2 * np.abs(shares) @ (right**2).T - means[-1] ** 2)
        z = np.abs(means[0] - means[1]) / np.sqrt(np.maximum(np.maximum(*variances), 1e-9) * size)
        place = np.unravel_index(np.argmax(z), z.shape)
        named = {"overall": (), "single": place[:1], "pair": (*third, *place)}[kind]
        p = significances(float(z.max()), 6 * trials[kind])["global_p"] or 0.0
        found.append(
            (
                p,
                -z.max(),
                " and ".join(repr(space.names[axis]) for axis in sorted(set(named))) or "all features together",
            )
        )
    p, _, where = min(found)
    return p, where
