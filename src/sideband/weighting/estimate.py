"""Fitting the parameter of a parameterised reweighter to data (arXiv:1907.08209).

The learnt likelihood says roughly where the parameter lies. Its own maximum and curvature would carry every flaw of
the classifier, so the estimate comes from its slope there: the data's mean slope is matched to that of held-out
target events, as a function of their true parameter. A poor classifier then widens the interval, but does not bias it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.result import Result
from sideband.core.sections import Curves, Line, Section, Table
from sideband.learning.inputs import Inputs

if TYPE_CHECKING:
    from sideband.weighting.reweighting import Reweighting

_POINTS = 25
_REACH = 8  # points on each side, between which the slope is taken
_FINE = np.linspace(-1, 1, 20_001)  # the parameter's span, as the polynomials see it


def scan(model: Reweighting, inputs: Inputs, ids: Array | None, context: Context) -> Array:
    """The log of each event's factor, in a row for each of some evenly spaced values of the parameter."""
    assert model.span is not None
    logs, inputs = np.empty((_POINTS, len(inputs))), replace(inputs, features=inputs.features.copy())
    for row, value in zip(logs, np.linspace(*model.span, _POINTS), strict=True):
        inputs.features[:, -1] = value
        row[:] = np.log(np.maximum(model.predict(inputs, ids, context), 1e-30))
    return logs


def _slopes(logs: Array) -> Array:
    points = np.arange(_POINTS)
    return logs[np.minimum(points + _REACH, _POINTS - 1)] - logs[np.maximum(points - _REACH, 0)]


@dataclass(frozen=True)
class Calibration:
    """For the slope at each point, its mean as a polynomial in the true parameter."""

    coefficients: Array
    covariances: Array

    @classmethod
    def of(cls, logs: Array, values: Array, weights: Array) -> Calibration:
        places = np.interp(values, [values.min(), values.max()], [-1, 1])
        design, slopes = np.vander(places, min(4, len(np.unique(values)))), _slopes(logs)
        solver = np.linalg.solve(design.T * weights @ design, design.T * weights)
        coefficients = slopes @ solver.T
        residuals = slopes - coefficients @ design.T
        return cls(coefficients, np.array([solver * each**2 @ solver.T for each in residuals]))

    @staticmethod
    def moments(logs: Array, weights: Array) -> Array:
        """Sums over one chunk of data."""
        slopes, ones = _slopes(logs), np.ones_like(logs)
        return np.array([each @ weights for each in (logs, ones, slopes)] + [slopes**n @ weights**2 for n in range(3)])

    def estimate(self, name: str, span: tuple[float, float], moments: Array) -> Estimate:
        point = int(np.argmax(moments[0]))
        _, total, first, *squared = moments[:, point]
        if not total > 0:
            raise InputError("the data have no events")
        mean, design = first / total, np.vander(_FINE, self.coefficients.shape[1])
        variance = (squared[2] - 2 * mean * squared[1] + mean**2 * squared[0]) / total**2
        variance = variance + np.sum(design @ self.covariances[point] * design, axis=1)
        if not variance.min() > 1e-24:
            raise InputError(f"the classifier has found nothing in the features that depends on {name!r}")
        curve, values = (design @ self.coefficients[point] - mean) ** 2 / variance, np.interp(_FINE, [-1, 1], span)
        if curve.min() > 9:
            raise InputError(f"the data need a {name!r} outside the trained range, {span[0]:g} to {span[1]:g}")
        inside = values[curve <= curve.min() + 1]
        return Estimate(name, float(values[np.argmin(curve)]), (float(inside[0]), float(inside[-1])), values, curve)


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    name: str
    value: float
    interval: tuple[float, float]
    """At 68%. It has the statistical errors of the data and of the target, and ends where the trained range does."""
    values: Array
    chi_square: Array

    def summary(self) -> dict[str, Any]:
        cut_short = bool({self.values[0], self.values[-1]} & set(self.interval))
        return {"name": self.name, "value": self.value, "interval": self.interval, "reaches_range": cut_short}

    def sections(self) -> list[Section]:
        rows: list[Any] = [(self.name, self.value, *self.interval)]
        shown = np.flatnonzero(self.chi_square < self.chi_square.min() + 16)
        shown = shown[:: 1 + len(shown) // 200]
        x, y = self.values[shown], self.chi_square[shown] - self.chi_square.min()
        lines = [Line("Data", x, y), Line("68%", x[[0, -1]], np.ones(2), "guide")]
        text = "The interval is cut short by the trained range." if self.summary()["reaches_range"] else ""
        table = Table("Fit to the data", ("Parameter", "Value", "68% from", "to"), rows)
        return [Section("The parameter", text, [table, Curves("Fit of the parameter", self.name, "Δχ²", lines)])]
