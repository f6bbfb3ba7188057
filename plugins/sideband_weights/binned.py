"""The histogram baselines: a ratio of bins, and iterative Bayesian unfolding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_weights import IBU, Binning

Array = NDArray[Any]
_MOST = 10**7  # bins


@dataclass(frozen=True)
class Grid:
    """Along each axis there is also a bin below the edges, one above them, and one for missing values."""

    edges: Sequence[Array]

    @classmethod
    def of(cls, bins: Binning, names: Sequence[str], features: Array) -> Grid:
        automatic = max(round(len(features) ** (1 / (2 + len(names)))), 2)
        edges = []
        for name, values in zip(names, features.T, strict=True):
            if isinstance(bins, dict) and name not in bins:
                raise sb.InputError(f"'bins' has no entry for {name!r}")
            own = bins[name] if isinstance(bins, dict) else bins
            if not isinstance(own, tuple):
                own = _filled_equally(values, own or automatic, refined=own is None and len(names) == 1)
            edges.append(np.asarray(own, dtype=np.float32))
        if (grid := cls(edges)).size > _MOST:
            raise sb.InputError(f"these features make more than {_MOST:,} bins. Use fewer, or a classifier.")
        return grid

    @property
    def size(self) -> int:
        return prod(len(each) + 2 for each in self.edges)

    def places(self, inputs: sb.Inputs) -> Array:
        places = np.zeros(len(inputs), dtype=np.int64)
        for edges, values in zip(self.edges, inputs.features.T, strict=True):
            places = places * (len(edges) + 2) + np.searchsorted(edges, values, side="right") + np.isnan(values)
        return places

    def fill(self, events: sb.Labelled) -> Array:
        return np.bincount(self.places(events.inputs), events.weights, self.size)


def _filled_equally(values: Array, bins: int, refined: bool) -> Any:
    """Few distinct values get a bin each. If ``refined``, the outer bins are halved while they have enough events."""
    values = np.sort(values[~np.isnan(values)]) if np.isfinite(values).any() else np.zeros(1, np.float32)
    places = np.arange(bins) * len(values) // bins
    if len(distinct := np.unique(values)) <= max(bins, 10):
        places = np.searchsorted(values, distinct)
    elif refined:
        tails = (tails := len(values) // bins >> np.arange(1, 20))[tails >= 20]
        places = np.r_[places, tails, len(values) - tails]
    return np.unique([*values[places], np.nextafter(values[-1], np.inf)])


def _ratios(target: Array, source: Array) -> Array:
    """Where the source is empty, the mean of the others."""
    filled, target = source > 0, np.maximum(target, 0)
    mean = target[filled].sum() / source[filled].sum()
    return np.divide(target, source, out=np.full(len(source), mean), where=filled)


@dataclass(frozen=True)
class Histogram:
    grid: Grid
    ratios: Array

    @classmethod
    def learn(cls, bins: Binning, names: Sequence[str], events: sb.Labelled) -> Histogram:
        source, target = (events.where(events.labels == label) for label in (0, 1))
        grid = Grid.of(bins, names, source.inputs.features)
        return cls(grid, _ratios(grid.fill(target), grid.fill(source)))

    def factors(self, inputs: sb.Inputs, ids: Array | None, weights: Array | None, context: sb.Context) -> Array:
        return self.ratios[self.grid.places(inputs)]

    def state(self) -> dict[str, Any]:
        return {"edges": list(self.grid.edges), "ratios": self.ratios}


def bayesian(recipe: IBU, response: sb.Response) -> tuple[Array, Array]:
    """t_j <- (t_j / eff_j) sum_i R_ij d_i / sum_k R_ik t_k, on the data less background and fakes."""
    from scipy.sparse import csr_array

    truth, reco, is_seen, is_true = response.truth, response.reco, response.is_seen, response.is_true
    columns = Grid.of(recipe.bins, recipe.truth, truth.inputs.features.compress(is_seen, axis=0))
    rows = Grid.of(recipe.bins, recipe.reco, reco.inputs.features.compress(is_true, axis=0))
    column, row = columns.places(truth.inputs), rows.places(reco.inputs)
    counts = csr_array((truth.weights[is_seen], (row[is_true], column[is_seen])), (rows.size, columns.size))
    fakes, simulated = (np.bincount(row, weights, rows.size) for weights in (reco.weights * ~is_true, reco.weights))
    counts.data = np.maximum(counts.data, 0)  # a cell that negative weights outweigh would make the steps diverge
    data = np.maximum(rows.fill(response.data) - (rows.fill(response.background) if response.background else 0), 0)
    data *= response.signal_yield / data.sum()
    first = _ratios(data, counts.sum(axis=1) + np.maximum(fakes, 0))
    first *= response.signal_yield / (first @ simulated)
    data, factors, steps = first * counts.sum(axis=1), np.ones(columns.size), []
    for _ in range(recipe.iterations):
        pulled = factors * (_ratios(data, counts @ factors) @ counts)
        steps.append(factors := _ratios(pulled, counts.sum(axis=0)))
    # Where such cells were left out, the events' own signed weights would no longer add up to the data.
    found = np.bincount(column[is_seen], truth.weights[is_seen], columns.size)
    scales = first @ np.bincount(row, reco.weights * is_true, rows.size) / (np.array(steps) @ found)
    return (np.array(steps) * scales[:, None])[:, column], first[row[~is_true]]
