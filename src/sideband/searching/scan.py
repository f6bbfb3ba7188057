"""Several signals in one search, and their limit against mass."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sideband.core.output import file_stems
from sideband.core.result import Result
from sideband.core.sections import Curves, Line, Section, Table
from sideband.inference.results import BAND
from sideband.searching.result import SearchResult


@dataclass(frozen=True, repr=False)
class SignalScan(Result):
    signals: Mapping[str, SearchResult]

    def summary(self) -> dict[str, Any]:
        return {"signals": {name: result.summary() for name, result in self.signals.items()}}

    def tables(self) -> list[Table]:
        rows = [
            (name, each.mass, each.limit.observed, *each.limit.expected, each.significance.observed, each.auc)
            for name, each in self.signals.items()
        ]
        title = f"Upper limits on μ at {100 * next(iter(self.signals.values())).limit.cl:g}% CL"
        limits = Table(title, ("Signal", "Mass", "Observed", *BAND, "Local Z", "AUC"), rows)
        warnings = [f"{name}: {text}" for name, each in self.signals.items() for text in each.warnings]
        return [limits, *Table.of_warnings(warnings)]

    def plot(self) -> Curves:
        """On the cross-section and against mass, as far as all the signals give those."""
        results, names = list(self.signals.values()), list(self.signals)
        by_mass = None not in (masses := [each.mass for each in results]) and len(set(masses)) == len(masses)
        x = np.array(masses, dtype=float) if by_mass else np.arange(len(results), dtype=float)
        results, x = [results[at] for at in np.argsort(x)], np.sort(x)
        absolute = all(each.cross_section for each in results)
        theory = np.array([each.cross_section if absolute else 1.0 for each in results])
        band = np.array([each.limit.expected for each in results]).T * theory
        lines = [Line("Expected", x, band[2], "expected")]
        if results[0].observed:
            lines.append(Line("Observed", x, np.array([each.limit.observed for each in results]) * theory, "observed"))
        lines.append(Line("Prediction", x, theory, "guide"))
        y_label = f"{100 * results[0].limit.cl:g}% CL limit on {'σ [pb]' if absolute else 'μ'}"
        return Curves("Limits", "Mass" if by_mass else "Signal", y_label, lines, band, True, () if by_mass else names)

    def sections(self) -> list[Section]:
        text = "Each signal has its own score and bins. Significances are local: none counts the other signals."
        sections = [Section("Result", text, [*self.tables(), self.plot()])]
        for name, result in self.signals.items():
            sections += [
                replace(each, title=f"{name}: {each.title}")
                for each in result.sections()
                if each.title in _KEPT or len(self.signals) <= _FEW
            ]
        return sections

    def files(self) -> dict[str, Callable[[Path], object]]:
        stems = zip(file_stems(self.signals), self.signals.values(), strict=True)
        return {name: write for stem, result in stems for name, write in result.files(f"_{stem}").items()}


_FEW = 2  # with more signals, each gets only its main sections
_KEPT = ("Result", "Yields", "Data at low scores", "Regions", "Uncertainty budget")
