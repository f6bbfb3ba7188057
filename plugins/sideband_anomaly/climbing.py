"""The compiled inner loop of the box searches: seeding a box, and moving its edges while that gains anything.

Events are cells of a grid of 100 along each feature, and a box is a low and a high edge for each of some features.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CELLS = 100
COPULA, REFERENCE, SIDEBAND, SIGNAL = range(4)
_EDGE_COST = 0.98  # an edge must gain this much, or else stays at its wall
_ROOT = math.sqrt(2 * math.pi)
_EXACT = 1e5  # the size of a sideband that stands for an expectation without error

compiled = numba.njit(cache=True, nogil=True)


class Problem(NamedTuple):
    """Arrays have a row for each feature."""

    mode: int
    ratio: bool
    """Whether the statistic is n / (expected + 1), and not Li and Ma's."""
    cells: Array
    ones: Array
    others: Array
    weights: Array
    """The cells of the reference or the signal, and their weights in effective events."""
    tau: float
    """The sum of those, over the number of events in the data."""
    shares: Array
    scores: Array
    """The share of the data below each edge, and that as a normal score."""
    correlations: Array


@compiled
def _statistic(n: float, off: float, tau: float, ratio: bool) -> float:
    if tau <= 0 or n * tau <= off:
        return 0.0
    if ratio:
        return n / (off / tau + 1)
    mean = (n + off) / (1 + tau)
    return math.sqrt(max(2 * (n * math.log(n / mean) + (off * math.log(off / (tau * mean)) if off > 0 else 0.0)), 0.0))


@compiled
def enlarged(low: int, high: int, factor: float) -> tuple[int, int]:
    """A wider range around this one, which is shifted where it meets a wall."""
    width = min(math.ceil((high - low) * factor), CELLS)
    start = max(min(low - (width - high + low) // 2, CELLS - width), 0)
    return start, start + width


@compiled
def _cumulated(cells: Array, weights: Array, axes: Array, box: Array, free: int) -> Array:
    """Along one of the axes, the running sum of the events that are inside the box on all the others."""
    outside, sums = np.zeros(cells.shape[1], np.uint8), np.zeros(CELLS + 1)
    for number in range(len(axes)):
        if number != free and box[number, 1] - box[number, 0] < CELLS:
            row, low, high = cells[axes[number]], np.uint8(box[number, 0]), np.uint8(box[number, 1])
            for event in range(len(row)):
                outside[event] |= (row[event] < low) | (row[event] >= high)
    row = cells[axes[free]]
    for event in range(len(row)):
        if not outside[event]:
            sums[row[event] + 1] += weights[event]
    for cell in range(CELLS):
        sums[cell + 1] += sums[cell]
    return sums


@compiled
def _below(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2))


@compiled
def _copula(problem: Problem, axes: Array, box: Array, free: int, places: Array) -> Array:
    """What ``_cumulated`` is expected to give at some edges. Each cut is taken to leave the others normal."""
    size, events = len(axes), float(problem.cells.shape[1])
    covariance, means, loadings = np.zeros((size, size)), np.zeros(size), np.zeros(size)
    for i in range(size):
        for j in range(size):
            covariance[i, j] = problem.correlations[axes[i], axes[j]]
    for number in range(size):
        if number != free:
            width, scores = math.sqrt(max(covariance[number, number], 1e-6)), problem.scores[axes[number]]
            a, b = (scores[box[number, 0]] - means[number]) / width, (scores[box[number, 1]] - means[number]) / width
            chance = max(_below(b) - _below(a), 1e-12)
            at_a, at_b = math.exp(-a * a / 2) / (_ROOT * chance), math.exp(-b * b / 2) / (_ROOT * chance)
            lost, events = min(max((at_a - at_b) ** 2 - a * at_a + b * at_b, 0.0), 1.0), events * chance
            for i in range(size):
                loadings[i] = covariance[number, i] / width
            for i in range(size):
                means[i] += loadings[i] * (at_a - at_b)
                for j in range(size):
                    covariance[i, j] -= lost * loadings[i] * loadings[j]
    expected, width = np.zeros(len(places)), math.sqrt(max(covariance[free, free], 1e-6))
    for number in range(len(places)):
        expected[number] = events * _EXACT * _below((problem.scores[axes[free], places[number]] - means[free]) / width)
    return expected


@compiled
def _move(problem: Problem, axes: Array, box: Array, free: int) -> float:
    """Put the edges on one axis where they are best: each alone, both shifted together, or both at the walls."""
    shares, mode, wider, cut = problem.shares[axes[free]], problem.mode, box.copy(), 0
    for number in range(len(axes)):
        cut += box[number, 1] - box[number, 0] < CELLS
    factor, growth, edges, tau = 2 ** (1 / max(cut, 1)), 1.0, 0, _EXACT
    for number in range(len(axes)):
        if number != free:
            own, low, high = problem.shares[axes[number]], box[number, 0], box[number, 1]
            wider[number, 0], wider[number, 1] = enlarged(low, high, factor)
            growth *= (own[wider[number, 1]] - own[wider[number, 0]]) / max(own[high] - own[low], 1e-9)
            edges += (low > 0) + (high < CELLS)
    counts = signal = _cumulated(problem.cells, problem.ones, axes, box, free)
    if mode == COPULA:
        expected = _copula(problem, axes, box, free, np.arange(CELLS + 1))
    elif mode == REFERENCE:
        expected, tau = _cumulated(problem.others, problem.weights, axes, box, free), problem.tau
    else:
        expected = _cumulated(problem.cells, problem.ones, axes, wider, free)
    if mode == SIGNAL:
        signal = _cumulated(problem.others, problem.weights, axes, box, free)

    best = -1.0
    for trial in range(-2, 3 * CELLS):
        low, high, place = box[free, 0], box[free, 1], trial % CELLS
        if trial == -1:
            low, high = 0, CELLS
        elif trial >= 2 * CELLS:
            low, high = place, place + high - low
        elif trial >= CELLS:
            high = place + 1
        elif trial >= 0:
            low = place
        if low >= high or high > CELLS or shares[high] == shares[low]:
            continue
        n, off = counts[high] - counts[low], max(expected[high] - expected[low], 0.0)
        if mode >= SIDEBAND:
            start, stop = enlarged(low, high, factor)
            off = expected[stop] - expected[start] - n
            tau = growth * (shares[stop] - shares[start]) / (shares[high] - shares[low]) - 1
        if mode == SIGNAL:
            value = (signal[high] - signal[low]) / (1.5 + math.sqrt((off / tau if tau > 0.2 else n) + 1))
        else:
            value = _statistic(n, off, tau, problem.ratio)
        value *= (_EDGE_COST if low > 0 else 1.0) * (_EDGE_COST if high < CELLS else 1.0)
        if value > best:
            best, box[free, 0], box[free, 1] = value, low, high
    return best * _EDGE_COST ** float(edges)


@compiled
def climb(problem: Problem, axes: Array, box: Array) -> float:
    """Improve the box in place, the last axis first, until no axis moves. Return its statistic."""
    value, settled = 0.0, 0
    for step in range(8 * len(axes)):
        free = len(axes) - 1 - step % len(axes)
        low, high = box[free, 0], box[free, 1]
        value = _move(problem, axes, box, free)
        settled = settled + 1 if box[free, 0] == low and box[free, 1] == high else 0
        if settled == len(axes):
            break
    return value


@compiled
def _hashed(cells: Array, weights: Array, axes: Array, coarse: Array, size: int) -> tuple[Array, Array]:
    """Each event's slot in a hash table of the coarse cells, and the sum in each slot."""
    slots, sums = np.zeros(cells.shape[1], np.uint64), np.zeros(size)
    for number in range(len(axes)):
        row, own = cells[axes[number]], coarse[number]
        for event in range(len(row)):
            slots[event] = (slots[event] + np.uint64(own[row[event]])) * np.uint64(0x9E3779B97F4A7C15)
    for event in range(len(slots)):
        slots[event] = (slots[event] >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)
        sums[slots[event]] += weights[event]
    return slots, sums


@compiled
def seed(problem: Problem, axes: Array, coarse: Array, width: int) -> Array:
    """The most overfilled cell of a coarse grid, in one pass. ``coarse`` has the start of each cell's coarse one."""
    events = problem.cells.shape[1]
    slots, counts = _hashed(problem.cells, problem.ones, axes, coarse, 8 * events)
    others, box = counts, np.zeros((len(axes), 2), np.int64)
    if problem.mode == REFERENCE:
        others = _hashed(problem.others, problem.weights, axes, coarse, 8 * events)[1]
    best, chosen = -1.0, box.copy()
    for event in range(events):
        n = counts[slots[event]]
        if n < 3 and event:
            continue
        off, tau, counts[slots[event]] = max(others[slots[event]], 0.0), problem.tau, 0
        for number in range(len(axes)):
            start = coarse[number, problem.cells[axes[number], event]]
            box[number, 0], box[number, 1] = max(start, 0), min(start + width, CELLS)
        if problem.mode != REFERENCE:
            expected = _copula(problem, axes, box, len(axes) - 1, box[-1])
            off, tau = max(expected[1] - expected[0], 0.0), _EXACT
        value = _statistic(n, off, tau, problem.ratio)
        if value > best:
            best, chosen = value, box.copy()
    return chosen
