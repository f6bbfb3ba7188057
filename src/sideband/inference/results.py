"""What a back-end returns. Bands are five numbers, from -2 to +2 sigma."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.result import Result, json_ready
from sideband.core.sections import Curves, Line, Matrix, Plot, Ranking, Section, Table

BAND = ("Expected −2σ", "−1σ", "Median", "+1σ", "+2σ")
STRENGTH = "Signal strength μ"
_SHOWN = 40  # parameters in a plot; the tables and result.json have them all


@dataclass(frozen=True, repr=False)
class Limit(Result):
    """Upper limits on the signal strength, and CLs at strength 1.

    Observed values are None without data. A limit is infinite if no strength at all is excluded.
    """

    observed: float | None
    expected: tuple[float, ...]
    cls_observed: float | None
    cls_expected: tuple[float, ...]
    cl: float
    strengths: Array
    curve: Array
    """CLs at each of ``strengths``: a row for the observed value, then five for the band."""
    errors: tuple[float | None, ...] | None = None
    """With toys, the statistical error of the observed limit and of the five expected ones."""
    cls_errors: tuple[float | None, ...] | None = None
    """With toys, the same for CLs at strength 1."""

    def summary(self) -> dict[str, Any]:
        fields = ("observed", "expected", "cls_observed", "cls_expected", "cl", "errors", "cls_errors")
        return json_ready({name: getattr(self, name) for name in fields})

    def table(self, cross_section: float | None = None) -> Table:
        limits = (self.observed, *self.expected)
        rows = [
            ("Limit on μ", *limits),
            *([("  ± from toys", *self.errors)] if self.errors else []),
            *([("Limit on σ (pb)", *(mu and mu * cross_section for mu in limits))] if cross_section else []),
            ("CLs at μ = 1", self.cls_observed, *self.cls_expected),
            *([("  ± from toys", *self.cls_errors)] if self.cls_errors else []),
        ]
        return Table(f"Upper limits at {100 * self.cl:g}% CL", ("", "Observed", *BAND), rows)

    def plot(self) -> Curves:
        x = self.strengths
        lines = [Line("Expected", x, self.curve[3], "expected")]
        lines += [Line("Observed", x, self.curve[0], "observed")] * (self.observed is not None)
        lines += [Line(f"{100 * self.cl:g}% CL", x, np.full(len(x), 1 - self.cl), "guide")]
        return Curves("CLs", STRENGTH, "CLs", lines, band=self.curve[1:])

    def sections(self) -> list[Section]:
        return [Section("Limit", items=[self.table(), self.plot()])]


@dataclass(frozen=True, repr=False)
class Significance(Result):
    """One-sided significances in standard deviations. A deficit counts as 0."""

    observed: float | None
    expected: float

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def sections(self) -> list[Section]:
        return [Section("Significance", items=[self.table()])]

    def table(self) -> Table:
        return Table(
            "Discovery significance", ("", "Observed", "Expected at μ = 1"), [("Z", self.observed, self.expected)]
        )


@dataclass(frozen=True)
class Impact:
    """How far the best signal strength moves when one parameter is held one error above or below its best value."""

    name: str
    up: float
    down: float
    prefit_up: float
    """The same with the parameter's error before the fit, which is 0 for a free parameter."""
    prefit_down: float


@dataclass(frozen=True)
class Prediction:
    """One channel's yields by sample, and the uncertainty of their sum, in each bin."""

    samples: Mapping[str, Array]
    error: Array


@dataclass(frozen=True, repr=False)
class Fit(Result):
    """The best fit of a workspace. Fixed parameters have an error of 0."""

    poi: str
    values: Mapping[str, float]
    errors: Mapping[str, float]
    correlation: Array
    """In the order of ``values``."""
    pulls: Mapping[str, tuple[float, float]]
    """Each constrained parameter's shift and error, in units of its error before the fit."""
    ranking: Sequence[Impact]
    """The parameters with the largest impact, the largest first."""
    ranked_at: float | None
    """The strength whose Asimov data were ranked, if the best one is too near its bound to move."""
    scan: tuple[Array, Array]
    """Signal strengths, and -2 ln of the profile likelihood ratio at each."""
    interval: tuple[float, float]
    """Where that ratio is below 1."""
    goodness_of_fit: float | None
    """The p-value against the saturated model, or None where none can be calibrated."""
    prefit: Mapping[str, Prediction]
    """The background before the fit, by channel."""
    postfit: Mapping[str, Prediction]

    def summary(self) -> dict[str, Any]:
        return {
            "strength": self.values[self.poi],
            "strength_error": self.errors[self.poi],
            "interval": list(self.interval),
            "goodness_of_fit": self.goodness_of_fit,
            "parameters": {name: {"value": v, "error": self.errors[name]} for name, v in self.values.items()},
            "ranking": list(map(asdict, self.ranking)),
            "ranked_at": self.ranked_at,
        }

    def table(self) -> Table:
        row = (self.poi, self.values[self.poi], self.errors[self.poi], *self.interval, self.goodness_of_fit)
        return Table("Best fit", ("", "Value", "Error", "From", "To (−2Δln L = 1)", "Goodness of fit (p)"), [row])

    def sections(self) -> list[Section]:
        items: list[Table | Plot] = [self.table()]
        free = [name for name, error in self.errors.items() if error and name != self.poi and name not in self.pulls]
        if free:
            rows = [(name, self.values[name], self.errors[name]) for name in free]
            items.append(Table("Free parameters", ("", "Value", "Error"), rows))
        if len(self.scan[0]) > 1:
            items.append(Curves("Likelihood scan", STRENGTH, "−2Δln L", [Line("", *self.scan, "observed")]))
        if self.ranking:
            items.append(self._ranking())
        # The parameters of single bins are many, and of interest only where they have moved.
        notable = [name for name, (pull, _) in self.pulls.items() if abs(pull) > 0.5 or not name.endswith("]")]
        if notable:
            largest = set(sorted(notable, key=lambda name: -abs(self.pulls[name][0]))[:_SHOWN])
            names = sorted(largest, key=lambda name: (name.endswith("]"), name))
            items.append(Ranking("Pulls", names, pulls=self._pulls(names)))
        strength = np.abs(self.correlation - np.eye(len(self.values))).max(axis=0)
        if len(shown := np.sort(np.argsort(-strength)[: min(12, np.count_nonzero(strength > 0.1))])) > 1:
            names = [list(self.values)[index] for index in shown]
            items.append(Matrix("Largest correlations", names, self.correlation[np.ix_(shown, shown)]))
        text = (
            f"The best signal strength is too near its bound to move freely, so impacts are those expected at "
            f"μ = {self.ranked_at:.3g}."
            if self.ranked_at is not None
            else ""
        )
        return [Section("Fit", text, items)]

    def _pulls(self, names: Sequence[str]) -> tuple[Array, Array]:
        values, errors = np.array([self.pulls.get(name, (np.nan, np.nan)) for name in names]).T
        return values, errors

    def _ranking(self) -> Ranking:
        shown = self.ranking[:15]
        bars = {"θ + Δθ": np.array([i.up for i in shown]), "θ − Δθ": np.array([i.down for i in shown])}
        names = [impact.name for impact in shown]
        return Ranking("Impacts", names, bars, "Change of μ", self._pulls(names))
