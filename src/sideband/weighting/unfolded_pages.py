"""An unfolding's spectra, and their tables and plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.histograms import histogram
from sideband.core.sections import Curves, Histograms, Line, Map, Panels, Section, Table
from sideband.learning.metrics import triangular

_NAMES = {"prior": "Prior", "ibu": "IBU", "truth": "Truth", "unfolded": "Unfolded"}
_FIGURES = {
    "yield": "Unfolded yield",
    "efficiency": "Share of it that is reconstructed",
    "fake_fraction": "Share of the data that is fakes",
    "effective_fraction": "Effective fraction of the simulation",
    "largest_factor": "Largest factor, over the mean",
    "iterations": "Iterations",
    "bootstraps": "Bootstraps",
}


def total(parts: Mapping[str, Array], bins: int) -> Array:
    """Without the data's part there is no total."""
    return np.sum(list(parts.values()), axis=0) if "data" in parts else np.full((bins, bins), np.nan)


@dataclass(frozen=True)
class Spectrum:
    text: str
    edges: Array
    steps: Array
    covariances: Mapping[str, Array]
    beside: Mapping[str, Array]
    """The prior at the unfolded yield, and IBU's result and the truth where they are known."""
    whole: float
    """The unfolded yield, with the events that are missing the observable or lie beyond its edges."""

    @property
    def covariance(self) -> Array:
        return total(self.covariances, len(self.edges) - 1)

    @property
    def closure(self) -> dict[str, float]:
        others = {name: each for name, each in self.beside.items() if name != "truth"} | {"unfolded": self.steps[-1]}
        return {name: triangular(each, self.beside["truth"]) for name, each in others.items()}

    def summary(self) -> dict[str, Any]:
        arrays = {"edges": self.edges, "values": self.steps[-1], "covariance": self.covariance, **self.beside}
        fields: dict[str, Any] = {name: each.tolist() for name, each in arrays.items()}
        fields["covariances"] = {name: each.tolist() for name, each in self.covariances.items()}
        return (
            fields
            | {"by_iteration": self.steps.tolist(), "left_out": float(1 - self.steps[-1].sum() / self.whole)}
            | ({"closure": self.closure} if "truth" in self.beside else {})
        )

    def plot(self) -> Histograms:
        lines = {_NAMES[name]: histogram(self.edges, self.text, each) for name, each in self.beside.items()}
        points = {"Unfolded": histogram(self.edges, self.text, self.steps[-1], np.nan_to_num(np.diag(self.covariance)))}
        return Histograms(self.text, lines, points=points, reference="Truth" if "Truth" in lines else "Unfolded")

    def uncertainties(self) -> list[Curves | Map]:
        parts = dict(self.covariances) | ({"total": self.covariance} if "data" in self.covariances else {})
        unit = np.where(self.steps[-1] > 0, self.steps[-1] / 100, np.nan)
        x = np.repeat(self.edges, 2)[1:-1]
        lines = [
            Line(name, x, np.repeat(np.sqrt(np.diag(each)) / unit, 2), "observed" if name == "total" else "colour")
            for name, each in parts.items()
            if each.any()
        ]
        plots: list[Curves | Map] = [Curves(f"Uncertainties of {self.text}", self.text, "Per cent", lines, log_y=True)]
        if "total" in parts:
            errors = np.sqrt(np.diag(self.covariance))
            with np.errstate(invalid="ignore"):
                correlations = self.covariance / np.outer(errors, errors)
            plots.append(
                Map(
                    f"Correlations of {self.text}",
                    self.text,
                    self.text,
                    self.edges,
                    self.edges,
                    correlations,
                    "Correlation",
                    1.0,
                )
            )
        return plots if lines else []


@dataclass(frozen=True)
class Refolded:
    text: str
    edges: Array
    data: Array
    """Less the background: values, and variances."""
    prior: Array
    unfolded: Array

    def plot(self) -> Histograms:
        lines = {"Prior": self.prior, "Unfolded": self.unfolded}
        shown = {name: histogram(self.edges, self.text, each) for name, each in lines.items()}
        return Histograms(
            self.text, shown, points={"Data": histogram(self.edges, self.text, *self.data)}, reference="Data"
        )


def closure(spectra: Sequence[Spectrum]) -> dict[str, float]:
    """Summed over the observables, for each result that all of them have."""
    each = [spectrum.closure for spectrum in spectra]
    return {name: sum(own[name] for own in each) for name in _NAMES if each and all(name in own for own in each)}


def tables(figures: Mapping[str, Any], spectra: Sequence[Spectrum]) -> list[Table]:
    found = [Table("Unfolding", ("", ""), [(_FIGURES[key], value) for key, value in figures.items()])]
    if spectra and "truth" in spectra[0].beside:
        sums = [(each.text, each.closure) for each in spectra] + [("Sum", closure(spectra))]
        names = [name for name in _NAMES if any(name in own for _, own in sums)]
        rows = [(text, *map(own.get, names)) for text, own in sums]
        found.append(Table("Distance from the truth", ("Observable", *(_NAMES[name] for name in names)), rows))
    return found


def sections(figures: Mapping[str, Any], spectra: Sequence[Spectrum], refolded: Sequence[Refolded]) -> list[Section]:
    text = "A distance is the triangular discriminator, times 1,000."
    text += "" if figures["bootstraps"] else " There were no bootstraps, so the result has no statistical errors."
    found = [Section("Result", text, [*tables(figures, spectra), *(each.plot() for each in spectra)])]
    if spectra:
        text = "Further iterations are worth having while the change still falls steeply."
        found.append(Section("Convergence", text, [_convergence(spectra)]))
    if refolded:
        text = "The simulation at its unfolded weights should match the data, from which the background is subtracted."
        found.append(
            Section("In the detector", text, [Panels("In the detector", [each.plot() for each in refolded[:24]])])
        )
    if plots := [plot for each in spectra for plot in each.uncertainties()]:
        found.append(Section("Uncertainties", "They do not include what is left of the prior.", plots))
    return found


def _convergence(spectra: Sequence[Spectrum]) -> Curves:
    histories = [np.vstack([each.beside["prior"], each.steps]) for each in spectra]
    numbers = np.arange(len(histories[0]))
    changes = np.sum([list(map(triangular, each[:-1], each[1:])) for each in histories], axis=0)
    lines = [Line("From the iteration before", numbers[1:], np.maximum(changes, 1e-6), "points")]
    if "truth" in spectra[0].beside:
        pairs = zip(spectra, histories, strict=True)
        distances = np.sum([[triangular(step, each.beside["truth"]) for step in own] for each, own in pairs], axis=0)
        lines.append(Line("From the truth", numbers, np.maximum(distances, 1e-6), "points"))
    return Curves("Convergence", "Iteration", "Distance, summed over the observables", lines, log_y=True)
