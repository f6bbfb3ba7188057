"""Mixtures of signal and background, p = f S + (1 - f) B, in place of labels (arXiv:1708.02949, 1702.00414)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import chdtrc

from sideband.core.arrays import Array
from sideband.core.errors import InputError
from sideband.learning.task import Labelled

_PER_BIN = 50  # effective events of the smallest mixture, for chi-squared to hold


@dataclass(frozen=True)
class Mixtures:
    names: Sequence[str]
    events: Sequence[Any]
    fractions: Sequence[float] | None

    @classmethod
    def of(cls, stated: Any) -> Mixtures:
        """From pairs of events and their signal fraction or None, in a list or by name."""
        named = stated if isinstance(stated, Mapping) else {f"mixture {n + 1}": each for n, each in enumerate(stated)}
        if len(named) < 2 or not all(isinstance(each, tuple | list) and len(each) == 2 for each in named.values()):
            raise InputError("give at least two mixtures, each as (events, signal fraction) or (events, None)")
        names, (events, fractions) = list(map(str, named)), zip(*named.values(), strict=True)
        if None in fractions:
            if len(names) > 2 or any(each is not None for each in fractions):
                raise InputError("give the signal fraction of every mixture, or two mixtures with none")
            return cls(names, events, None)
        for number, (name, fraction) in enumerate(zip(names, fractions, strict=True)):
            if not (isinstance(fraction, Real) and 0 <= float(fraction) <= 1):
                raise InputError(f"the signal fraction of {name!r} must be from 0 to 1, not {fraction!r}")
            if fraction in fractions[:number]:
                raise InputError(
                    f"{names[fractions.index(fraction)]!r} and {name!r} have the same signal fraction, {fraction}, "
                    "so nothing can be learnt from their difference. Make them one mixture."
                )
        return cls(names, events, tuple(map(float, fractions)))

    def labelled(self, parts: Sequence[Labelled], by_distance: bool) -> Labelled:
        """The richer mixtures as signal and the poorer ones as background. Without fractions, the first is richer.

        With ``by_distance``, each weighs by its size and its distance from the mean fraction.
        """
        for name, part in zip(self.names, parts, strict=True):
            if not part.weights.sum() > 0:
                raise InputError(f"the mixture {name!r} has a yield of {part.weights.sum():g}, which must be positive")
        sizes = np.array([_effective(part.weights) for part in parts])
        fractions = np.array(self.fractions or (1, 0))
        distances = fractions - np.average(fractions, weights=sizes)
        totals = sizes * (np.maximum(np.abs(distances), 1e-3 * np.ptp(fractions)) if by_distance else 1)
        return Labelled.concatenate(
            [
                replace(
                    part,
                    labels=np.full(len(part), distance > 0, dtype=np.int8),
                    weights=part.weights * (total / part.weights.sum()),
                    fractions=self.fractions and np.full(len(part), fraction),  # type: ignore[arg-type]
                )
                for part, fraction, distance, total in zip(parts, fractions, distances, totals, strict=True)
            ]
        )


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.sum(weights**2))


def unmixed(events: Labelled) -> tuple[Array, Array, Array]:
    """Rows, labels and signed weights under which the mixtures are pure signal and pure background.

    Every event appears in both. With two mixtures this is S = ((1 - f2) p1 - (1 - f1) p2) / (f1 - f2) and its
    like for B; with more, it is their least-squares solution.
    """
    if events.fractions is None:
        return np.arange(len(events)), events.labels, events.weights
    fractions, mixture = np.unique(events.fractions, return_inverse=True)
    totals, squares = (np.bincount(mixture, events.weights**power) for power in (1, 2))
    precision = totals / np.sqrt(squares)
    shares = np.linalg.pinv(np.column_stack([1 - fractions, fractions]) * precision[:, None]) * precision / totals
    rows = np.arange(len(events))
    return np.tile(rows, 2), np.repeat([0, 1], len(rows)), (shares[:, mixture] * events.weights).ravel()


def consistency(events: Labelled, observables: Sequence[Array]) -> float | None:
    """The p-value that three or more mixtures share one signal and one background, at their stated fractions.

    Each bin's share must then be a straight line in the fraction. That is tested by chi-squared for each observable,
    and the smallest p-value is multiplied by their number. None if there are too few mixtures or events.
    """
    if events.fractions is None:
        return None
    fractions, mixture = np.unique(events.fractions, return_inverse=True)
    smallest = min(_effective(events.weights[mixture == number]) for number in range(len(fractions)))
    if len(fractions) < 3 or (bins := int(min(10, smallest / _PER_BIN))) < 2:
        return None
    found = []
    for values in observables:
        values = np.nan_to_num(values, nan=np.nanmin(values) - 1)
        edges = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1)[1:-1], method="lower"))
        if len(edges := edges[edges < values.max()]):
            found.append(_straight(fractions, mixture, np.searchsorted(edges, values), events.weights))
    return min(1.0, len(found) * min(found)) if found else None


def _straight(fractions: Array, mixture: Array, bins: Array, weights: Array) -> float:
    size, rows, sides = bins.max() + 1, [], []
    for number, fraction in enumerate(fractions):
        own, place = weights[mixture == number] / weights[mixture == number].sum(), bins[mixture == number]
        shares = np.bincount(place, own, size)
        squares = np.maximum(np.bincount(place, own**2, size), 3 * np.mean(own**2))  # an empty bin is not exact
        spread = (np.eye(size) - shares[:, None])[:-1]
        whiten = np.linalg.inv(np.linalg.cholesky(spread * squares @ spread.T))
        rows.append(np.hstack([whiten, fraction * whiten]))
        sides.append(whiten @ shares[:-1])
    design, seen = np.vstack(rows), np.concatenate(sides)
    misfit = seen - design @ np.linalg.lstsq(design, seen)[0]
    return float(chdtrc((len(fractions) - 2) * (size - 1), misfit @ misfit))
