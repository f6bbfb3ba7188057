"""The features that boxes cut on, their grid of quantiles, and a box as cuts in the user's own units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import BoxSearch
from sideband_anomaly.climbing import CELLS, enlarged

Array = NDArray[Any]


@dataclass(frozen=True)
class Box:
    axes: Array
    edges: Array
    """A low and a high edge of the grid for each axis."""

    def holds(self, cells: Array) -> Array:
        own = cells[self.axes]
        return np.all((own >= self.edges[:, :1]) & (own < self.edges[:, 1:]), axis=0)

    def trimmed(self) -> Box:
        """Without the axes that it does not cut on."""
        cut = np.diff(self.edges)[:, 0] < CELLS
        order = np.argsort(self.axes[cut])
        return Box(self.axes[cut][order], self.edges[cut][order])

    def enlarged(self, volume: float = 2.0) -> Box:
        factor = volume ** (1 / max(len(self.trimmed().axes), 1))
        return Box(self.axes, np.array([enlarged(low, high, factor) for low, high in self.edges], int).reshape(-1, 2))


@dataclass(frozen=True)
class Space:
    names: Sequence[str]
    """Expressions: features, or their principal components."""
    projection: Array
    thresholds: Array
    """In the user's units, between the cells of each axis. Equal values share a cell."""
    shares: Array
    """Of the data, below each edge."""

    @classmethod
    def of(cls, recipe: BoxSearch, events: sb.Labelled) -> Space:
        names, projection = _axes(recipe, events.inputs.features.astype(np.float64))
        ordered = np.sort(events.inputs.features @ projection, axis=0).T
        places = np.array([np.searchsorted(each, each[np.arange(1, CELLS) * len(each) // CELLS]) for each in ordered])
        above = np.take_along_axis(ordered, places, 1)
        below = np.where(places > 0, np.take_along_axis(ordered, places - 1, 1), above - 1 - np.abs(above))
        shares = np.pad(places / len(events), [(0, 0), (1, 1)], constant_values=(0, 1))
        return cls(names, projection, np.vectorize(_shortest)(below, above), shares)

    def values(self, events: sb.Labelled) -> Array:
        return (events.inputs.features @ self.projection).T

    def cells(self, events: sb.Labelled) -> Array:
        pairs = zip(self.thresholds, self.values(events), strict=True)
        return np.array([np.searchsorted(own, values, side="right") for own, values in pairs], dtype=np.uint8)

    def ends(self, box: Box) -> Array:
        """The share of the data below each of its edges."""
        return np.take_along_axis(self.shares[box.axes], box.edges, 1)

    def volume(self, box: Box) -> float:
        return float(np.diff(self.ends(box)).prod())

    def cuts(self, box: Box) -> dict[str, tuple[float | None, float | None]]:
        """From the low value, and up to the high one. None is no limit."""
        return {
            self.names[axis]: (
                float(self.thresholds[axis, low - 1]) if low else None,
                float(self.thresholds[axis, high - 1]) if high < CELLS else None,
            )
            for axis, (low, high) in zip(box.axes, box.edges, strict=True)
        }

    def expression(self, box: Box) -> str:
        sides = (
            (_wrapped(name), pair)
            for name, ends in self.cuts(box).items()
            for pair in zip((">=", "<"), ends, strict=True)
        )
        return " && ".join(f"{name} {sign} {end!r}" for name, (sign, end) in sides if end is not None) or "true"


def _wrapped(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


def _shortest(below: float, above: float) -> float:
    """The number with the fewest digits that lies well between two."""
    middle, margin = (below + above) / 2, 0.4 * (above - below)
    return next(each for digits in range(1, 18) if abs((each := float(f"{middle:.{digits}g}")) - middle) <= margin)


def _axes(recipe: BoxSearch, features: Array) -> tuple[list[str], Array]:
    kept, correlations = list(range(features.shape[1])), np.atleast_2d(np.corrcoef(features.T))
    for _ in range(recipe.drop_correlated):
        among = np.abs(correlations[np.ix_(kept, kept)]) - np.eye(len(kept))
        del kept[max(np.unravel_index(np.argmax(among), among.shape), key=lambda axis: among[axis].sum())]
    projection = np.eye(features.shape[1])[:, kept]
    if recipe.components is None:
        return [recipe.features[axis] for axis in kept], projection
    leading = np.linalg.eigh(correlations[np.ix_(kept, kept)])[1][:, : -recipe.components - 1 : -1]
    projection = np.vectorize(lambda each: float(f"{each:.4g}"))(projection @ leading / features.std(axis=0)[:, None])
    terms = (zip(column.tolist(), recipe.features, strict=True) for column in projection.T)
    names = [" + ".join(f"{factor!r} * {_wrapped(text)}" for factor, text in own if factor) for own in terms]
    return [name.replace("+ -", "- ") for name in names], projection
