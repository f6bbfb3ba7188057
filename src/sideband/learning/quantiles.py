"""The conditional-quantile transform, which leaves a value with the same distribution at every mass."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import ndtr

from sideband.core.arrays import Array
from sideband.core.errors import InputError

_BLOCK = 8192


@dataclass(frozen=True)
class Quantiles:
    """A value's quantiles, as splines in one or more conditions that each run from 0 to 1.

    They are smooth, since ranks within bins would turn a fluctuation of some events into its opposite in the others.
    """

    scores: Array
    """The levels of the quantiles, in standard deviations of a normal distribution."""
    coefficients: Array
    pieces: int
    degree: int

    def __post_init__(self) -> None:
        if not (0 <= self.degree <= 5 and 0 < self.pieces <= min(len(self.coefficients), 1000)):
            raise InputError("quantiles need splines of degree 0 to 5, in 1 to 1,000 pieces")

    @classmethod
    def fit(
        cls, values: Array, conditions: Array, weights: Array | None = None, pieces: int = 1, degree: int = 2
    ) -> Quantiles:
        """With one piece the splines are polynomials. ``conditions`` has a row for each event."""
        weights = np.ones(len(values)) if weights is None else weights
        across = max(4 * pieces, 24) if conditions.shape[1] == 1 else 2 * pieces + 2
        cells = np.ravel_multi_index(
            np.minimum(conditions * across, across - 1).astype(int).T, (across,) * conditions.shape[1]
        )
        order = np.argsort(cells.astype(np.uint16), kind="stable")
        scores, sizes, places, measured = np.linspace(-3.2, 3.2, 33), [], [], []
        for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            rows = rows[np.argsort(values[rows])]
            if (total := (own := weights[rows]).sum()) > 0:
                shares = np.maximum.accumulate(np.cumsum(own) - own / 2) / total
                measured.append(np.interp(ndtr(scores), shares, values[rows]))
                places.append(np.average(conditions[rows], axis=0, weights=np.abs(own)))
                sizes.append(total / np.linalg.norm(own))
        design = _basis(np.array(places), pieces, degree) * np.array(sizes)[:, None]
        targets, overall = np.array(measured), np.average(measured, axis=0, weights=np.square(sizes))
        ridge = np.eye(design.shape[1]) * 1e-3  # where there are no events, the overall quantiles
        shifts = np.linalg.solve(design.T @ design + ridge, design.T @ ((targets - overall) * np.array(sizes)[:, None]))
        return cls(scores, overall + shifts, pieces, degree)

    def __call__(self, values: Array, conditions: Array) -> Array:
        """Each value's quantile under its conditions, as a standard normal number."""
        result, step = np.empty(len(values)), self.scores[1] - self.scores[0]
        for rows in (slice(start, start + _BLOCK) for start in range(0, len(values), _BLOCK)):
            table = self.coefficients.T @ _basis(conditions[rows], self.pieces, self.degree).T
            for level in range(1, len(table)):
                np.maximum(table[level], table[level - 1], out=table[level])
            below, events = np.count_nonzero(table[1:-1] < values[rows], axis=0), np.arange(table.shape[1])
            low, high = table[below, events], table[below + 1, events]
            within = (values[rows] - low) / np.maximum(high - low, 1e-3 * (table[-1] - table[0]) + 1e-300)
            inside = np.clip(within, 0, 1)
            result[rows] = self.scores[below] + step * (inside + np.arcsinh(within - inside))
        return result


def _basis(conditions: Array, pieces: int, degree: int) -> Array:
    from scipy.interpolate import BSpline

    knots = np.pad(np.linspace(0, 1, pieces + 1), degree, "edge")
    each = (BSpline(knots, np.eye(pieces + degree), degree)(np.clip(column, 0, 1)) for column in conditions.T)
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), each)
