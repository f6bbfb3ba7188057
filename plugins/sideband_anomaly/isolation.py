"""The isolation forest of Liu, Ting and Zhou, as complete binary trees in arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import IsolationForest

Array = NDArray[Any]


@dataclass(frozen=True)
class Forest:
    """The children of node n are 2n and 2n + 1. A missing value is lower than any other."""

    axes: Array
    thresholds: Array
    depths: Array
    """For each leaf, the cuts that isolate an event there, over the usual number."""

    def __post_init__(self) -> None:
        (trees, size), kinds = self.axes.shape, [(each.shape, each.dtype) for each in vars(self).values()]
        if kinds != [((trees, size), kind) for kind in ("i4", "f4", "f8")] or size & (size - 1) or self.axes.min() < 0:
            raise ValueError("its trees are not complete")

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> Array:
        if self.axes.max() >= inputs.features.shape[1]:
            raise sb.InputError("the model's trees cut on a feature that it does not list")

        def walk(part: sb.Inputs) -> Array:
            return _mean_depths(np.ascontiguousarray(part.features.T), self.axes, self.thresholds, self.depths)

        return 2 ** -inputs.in_threads(walk, 4096, context)

    def state(self) -> dict[str, Any]:
        return vars(self)


@numba.njit(cache=True, nogil=True)
def _mean_depths(columns: Array, axes: Array, thresholds: Array, depths: Array) -> Array:
    total, nodes = np.zeros(columns.shape[1]), np.empty(columns.shape[1], np.uint32)
    for tree in range(len(axes)):
        nodes[:] = 1
        for _ in range(round(np.log2(axes.shape[1]))):
            for event in range(len(nodes)):
                node = nodes[event]
                nodes[event] = 2 * node + (columns[np.uint32(axes[tree, node]), event] > thresholds[tree, node])
        for event in range(len(nodes)):
            total[event] += depths[tree, nodes[event] - axes.shape[1]]
    return total / len(axes)


def _usual_depth(count: Any) -> Array:
    """Of a failed search in a binary tree of so many events."""
    others = np.maximum(count - 1, 1)
    return np.where(count > 2, 2 * (np.log(others) + np.euler_gamma - others / (others + 1)), np.maximum(count - 1, 0))


def grow(recipe: IsolationForest, events: sb.Labelled, context: sb.Context) -> Forest:
    """All trees at once, one level at a time. A node that cannot be cut passes all its events to the left."""
    random, size = np.random.default_rng(context.seed), min(recipe.events, len(events))
    leaves, shares = 2 ** max(int(np.ceil(np.log2(size))), 1), np.cumsum(events.weights)
    rows = np.searchsorted(shares, shares[-1] * (np.arange(size) + random.random((recipe.trees, size))) / size)
    values = events.inputs.features[rows.ravel()]
    values = np.where(np.isnan(values), np.nan_to_num(np.fmin.reduce(values) - np.nanstd(values, axis=0)), values)
    shape, trees = (recipe.trees, leaves), np.repeat(np.arange(recipe.trees), size)
    axes, thresholds = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    nodes, cuts = np.ones(len(trees), dtype=np.int64), np.zeros((recipe.trees, 1))
    while (width := cuts.shape[1]) < leaves:
        low, high = (np.full((recipe.trees, width, values.shape[1]), end, np.float32) for end in (np.inf, -np.inf))
        np.minimum.at(low, (trees, nodes - width), values)
        np.maximum.at(high, (trees, nodes - width), values)
        chosen = np.argmax((high > low) * random.random(low.shape), axis=2)
        low, high = (np.take_along_axis(each, chosen[..., None], 2)[..., 0] for each in (low, high))
        can = high > low
        axes[:, width : 2 * width] = chosen
        thresholds[:, width : 2 * width][can] = random.uniform(low[can], high[can])
        nodes = 2 * nodes + (values[np.arange(len(values)), axes[trees, nodes]] > thresholds[trees, nodes])
        cuts = np.repeat(cuts + can, 2, axis=1)
    counts = np.bincount(trees * leaves + nodes - leaves, minlength=recipe.trees * leaves).reshape(shape)
    return Forest(axes, thresholds, (cuts + _usual_depth(counts)) / np.maximum(_usual_depth(size), 1))
