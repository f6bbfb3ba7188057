"""The best cut on a score, and how much it sculpts a mass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import xlog1py

from sideband.core.arrays import Array
from sideband.core.histograms import FEWEST, even_edges, sums
from sideband.core.sections import Curves, Histograms, Line, Plot, Section, Table
from sideband.learning.metrics import Roc, jensen_shannon
from sideband.learning.validation_pages import unit_area

Figure = Literal["punzi", "asimov"]
_TITLES = {"punzi": "Punzi figure", "asimov": "Asimov significance"}


@dataclass(frozen=True)
class Sculpting:
    """The background's mass spectrum among the events that pass the cut and those that fail it."""

    mass: str
    divergence: float
    """Jensen and Shannon's, in bits."""
    by_chance: float
    """The mean divergence of random cuts that keep as many events."""
    plot: Histograms

    @classmethod
    def of(cls, mass: str, values: Array, weights: Array, passes: Array, seed: int) -> Sculpting:
        bins = int(np.clip(min(passes.sum(), (~passes).sum()) // 20, 3, 20))
        edges, random = even_edges(values, bins), np.random.default_rng(seed)

        def spectra(rows: Array) -> Array:
            return np.array([sums(edges, values[each], weights[each]) for each in (rows, ~rows)])

        passing, failing = spectra(passes)
        chance = np.mean([jensen_shannon(*spectra(random.permutation(passes))[:, 0]) for _ in range(10)])
        lines, points = (
            {"fails the cut": unit_area(edges, mass, failing)},
            {"passes": unit_area(edges, mass, passing)},
        )
        plot = Histograms("Background before and after the cut", lines, points=points, y_label="Share")
        return cls(mass, jensen_shannon(passing[0], failing[0]), float(chance), plot)


@dataclass(frozen=True)
class BestCut:
    """The cut ``score >= threshold`` with the highest figure of merit, and the yields that pass it."""

    figure: Figure
    threshold: float
    value: float
    signal: float
    background: float
    signal_efficiency: float
    background_efficiency: float
    scan: Line
    sculpting: Sculpting | None = None

    @classmethod
    def of(cls, roc: Roc, figure: Figure, sigma: float) -> BestCut:
        """Punzi's figure is efficiency / (sigma / 2 + sqrt(B)), which needs no cross-section (physics/0308063)."""
        allowed = roc.reliable
        s, b, thresholds = (np.maximum(roc.signal[allowed], 0), roc.background[allowed], roc.thresholds[allowed])
        if figure == "punzi":
            values = s / roc.signal[-1] / (sigma / 2 + np.sqrt(b))
        else:
            values = np.sqrt(np.maximum(2 * (xlog1py(s + b, s / b) - s), 0))
        best = int(values.argmax())
        drawn = np.union1d(np.searchsorted(-thresholds, np.linspace(-thresholds[0], -thresholds[-1], 300)), [best])
        found = (thresholds[best], values[best], s[best], b[best], s[best] / s[-1], b[best] / b[-1])
        threshold, value, signal, background, signal_share, background_share = map(float, found)
        scan = Line("", thresholds[drawn], values[drawn])
        return cls(figure, threshold, value, signal, background, signal_share, background_share, scan)

    def summary(self) -> dict[str, Any]:
        fields = {key: value for key, value in vars(self).items() if key not in ("scan", "sculpting")}
        sculpting = self.sculpting and {k: v for k, v in vars(self.sculpting).items() if k != "plot"}
        return {**fields, "sculpting": sculpting}

    def tables(self) -> list[Table]:
        columns = ("Score ≥", _TITLES[self.figure], "Signal", "Background", "εS", "εB")
        yields = (self.signal, self.background, self.signal_efficiency, self.background_efficiency)
        tables = [Table("Best cut", columns, [(self.threshold, self.value, *yields)])]
        if sculpting := self.sculpting:
            row = (sculpting.mass, sculpting.divergence, sculpting.by_chance)
            tables.append(Table("Sculpting", ("", "Jensen-Shannon divergence (bits)", "By chance"), [row]))
        return tables

    def section(self) -> Section:
        marker = Line("Best cut", np.full(2, self.threshold), np.array([0, self.value]), "guide")
        plots: list[Plot] = [Curves("Figure of merit", "Cut on the score", _TITLES[self.figure], [self.scan, marker])]
        plots += [self.sculpting.plot] if self.sculpting else []
        text = f"On held-out scores, among the cuts that leave at least {FEWEST} effective background events."
        return Section("Best cut", text, plots)
