"""The result of a bump hunt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

import sideband as sb
from sideband_anomaly import CwolaHunt
from sideband_anomaly.excess import Excess
from sideband_anomaly.injection import Study
from sideband_anomaly.statistics import Finding, significances
from sideband_anomaly.window import Scored, Window

Array = NDArray[Any]


@dataclass(frozen=True)
class Tested:
    """One window's counts after each cut, and the tests of those cuts that keep enough events."""

    window: Window
    totals: Array
    kept: Mapping[float, Array]
    excesses: Mapping[float, Excess]

    @classmethod
    def of(cls, recipe: CwolaHunt, scored: Scored) -> Tested:
        kept = {cut: scored.kept(cut) for cut in recipe.cuts}
        tests = {cut: scored.excess(recipe, cut) for cut in kept}
        return cls(scored.window, scored.totals, kept, {cut: each for cut, each in tests.items() if each})

    @property
    def valid(self) -> dict[float, float]:
        return {cut: each.z for cut, each in self.excesses.items() if each.is_valid}

    @property
    def z(self) -> float:
        return max(self.valid.values(), default=-np.inf)


@dataclass(frozen=True, repr=False)
class Hunt(Finding):
    recipe: CwolaHunt
    tests: Sequence[Tested]
    best: Tested
    scored: Scored
    """The events of the best window and its sidebands."""
    skipped: Sequence[tuple[float, float]]
    studies: Mapping[str, Study]
    cross_sections: Mapping[str, float | None]

    @property
    def trials(self) -> int:
        return sum(len(each.valid) for each in self.tests)

    def significances(self) -> dict[str, float | None]:
        return significances(self.best.z if self.trials else None, self.trials)

    @property
    def window(self) -> tuple[float, float] | None:
        return self.best.window.ends if self.trials else None

    @property
    def cut(self) -> float:
        return max(self.best.valid, key=self.best.valid.__getitem__, default=max(self.recipe.cuts))

    @property
    def warnings(self) -> list[str]:
        found = [
            f"From {each.window.ends[0]:.4g} to {each.window.ends[1]:.4g} at the {cut:.2%} cut, the fit does "
            f"not describe its sidebands (p = {excess.fit_p:.1g}), so it gives no significance."
            for each in self.tests
            for cut, excess in each.excesses.items()
            if not excess.is_valid
        ]
        if self.skipped:
            ends = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in self.skipped)
            found.append(f"These windows have too few events in themselves or a sideband, and were skipped: {ends}.")
        return found + ["No cut keeps enough events for a test."] * (not any(each.excesses for each in self.tests))

    def _scan(self) -> Iterator[dict[str, Any]]:
        for tested in self.tests:
            for cut, each in tested.excesses.items():
                z = tested.valid.get(cut)
                yield {
                    "window": tested.window.ends,
                    "cut": cut,
                    **{key: getattr(each, key) for key in ("observed", "expected", "error", "fit_p")},
                    **({"published_z": each.published_z} if z is not None and self.recipe.test == "spectrum" else {}),
                    "local_z": z,
                    "local_p": None if z is None else float(ndtr(-z)),
                }

    def summary(self) -> dict[str, Any]:
        best = {"window": self.window, "cut": self.cut if self.trials else None, "trials": self.trials}
        each = {
            name: own.summary() | {"cross_section": self.cross_sections[name]} for name, own in self.studies.items()
        }
        signals = {"signals": each} if each else {}
        return {**self.significances(), **best, "warnings": self.warnings, "scan": list(self._scan()), **signals}

    def tables(self) -> list[sb.Table]:
        rows: list[Any] = [*self.headline(), ("Windows and cuts that were tested", self.trials)]
        if self.window:
            found = self.best.excesses[self.cut]
            rows += [
                ("Best window", f"{self.window[0]:.4g} to {self.window[1]:.4g}"),
                ("Share of the events that its cut keeps", self.cut),
                ("Events in it", found.observed),
                ("Predicted by the sidebands", f"{found.expected:.1f} ± {found.error:.1f}"),
            ]
        warnings = sb.Table.of_warnings(self.warnings[:20])
        return [sb.Table("Bump hunt", ("", ""), rows), *warnings, *self._limits()]

    def _limits(self) -> list[sb.Table]:
        rows: list[Any] = []
        for name, own in ((name, each.summary()) for name, each in self.studies.items()):
            limits = [*own["limit"].values(), *own["inclusive_limit"].values()]
            rows.append((name, own["events"], *limits, own["weakest_discovery"]))
            if cross_section := self.cross_sections[name]:
                rows.append(("  in pb", None, *(each * cross_section for each in limits), None))
        columns = ("Signal", "In its window", "Observed", "Expected", "Inclusive, observed", "Expected", "5σ from S/√B")
        finite = [[None if cell == np.inf else cell for cell in row] for row in rows]
        return [sb.Table("Limits on the signal strength, at 95%", columns, finite)] * bool(rows)

    def sections(self) -> list[sb.Section]:
        text = "The global significance allows for every window and cut."
        found = [sb.Section("Result", text, [*self.tables(), *self._scan_plot()])]
        text = f"The first {self.recipe.warm_up:.0%} of the events only train, and are not in these plots."
        found.append(sb.Section("The best window", text, [*self._spectra(), *self._selected()]))
        if self.studies:
            text = "A limit is the smallest amount that is excluded by the selection which that amount teaches."
            found.append(sb.Section("Injected signals", text, list(self._study_plots())))
        return found

    def _scan_plot(self) -> list[sb.Curves]:
        centres = np.array([np.mean(each.window.ends) for each in self.tests])
        lines = [
            sb.Line(f"Top {100 * cut:g}%", centres, np.maximum(ndtr(-z), 1e-30), "points")
            for cut in self.recipe.cuts
            if not np.isnan(z := np.array([each.valid.get(cut, np.nan) for each in self.tests])).all()
        ]
        lines += [
            sb.Line(f"{n}σ", centres[[0, -1]], ndtr([-n, -n]), "expected") for n in (3, 5)[: 1 + (self.best.z > 3)][-1:]
        ]
        return [sb.Curves("Scan", f"Centre of the window in {self.recipe.mass}", "Local p-value", lines, log_y=True)]

    def _spectra(self) -> Iterator[sb.Histograms]:
        window, mass = self.best.window, self.recipe.mass
        everything = {"Data": sb.histogram(window.edges, mass, self.best.totals, self.best.totals)}
        yield sb.Histograms("Before any cut", points=everything, log_y=True, marks=window.ends)
        for cut, excess in self.best.excesses.items():
            data = sb.histogram(window.edges, mass, self.best.kept[cut], self.best.kept[cut])
            fit = {"Fit to the sidebands": sb.histogram(window.edges, mass, excess.curve)}
            title = f"Top {100 * cut:g}% of the scores"
            yield sb.Histograms(title, stack=fit, points={"Data": data}, marks=window.ends)

    @cached_property
    def selected(self) -> Array:
        """The ids of the events in the best window that its cut keeps."""
        return self.scored.events.ids[self._rows & (self.scored.shares < self.cut)]

    @cached_property
    def _rows(self) -> Array:
        return self.best.window.inside[self.best.window.bins(self.scored.events)] & ~np.isnan(self.scored.shares)

    def _selected(self) -> list[sb.Panels | sb.Map]:
        features, shares = self.scored.events.inputs.features[self._rows], self.scored.shares[self._rows]
        kept, names = shares < self.cut, self.recipe.wanted().features
        if not kept.any():
            return []
        panels, gaps = [], []
        for text, values in zip(names, features.T, strict=True):
            edges = sb.even_edges(values)
            shapes = [sb.sums(edges, values, rows / rows.sum()) for rows in (np.ones(len(kept)), kept)]
            gaps.append(np.abs(shapes[0][0] - shapes[1][0]).sum())
            whole, selected = (sb.histogram(edges, text, *each) for each in shapes)
            panels.append(sb.Histograms(text, {"In the window": whole}, points={"Selected": selected}, y_label="Share"))
        plots: list[sb.Panels | sb.Map] = [sb.Panels("The selected events", panels[:24])]
        if len(names) > 1:
            x, y = np.argsort(gaps)[::-1][:2]
            grid = [sb.even_edges(features[:, axis], int(np.clip(np.sqrt(len(kept) / 60), 6, 40))) for axis in (x, y)]
            total, count = (
                np.histogram2d(features[:, x], features[:, y], grid, weights=w)[0] for w in (-np.log10(shares), None)
            )
            mean = np.where(count >= 3, total / np.maximum(count, 1), np.nan)
            label = "Mean of −log₁₀ (share that scores higher)"
            plots.append(
                sb.Map("The score over the leading features", names[x], names[y], grid[0], grid[1], mean, label)
            )
        return plots

    def _study_plots(self) -> Iterator[sb.Curves]:
        lines = [sb.Line(name, each.injections, each.medians[0], "points") for name, each in self.studies.items()]
        yield sb.Curves("Injections", "S / √B in the window, before any cut", "Median local significance", lines)
        summaries, places = [each.summary() for each in self.studies.values()], np.arange(len(self.studies))
        lines = [
            sb.Line(
                f"{name}, {kind}", places, np.array([own[key][kind] * own["events"] for own in summaries]), "points"
            )
            for name, key in (("Hunt", "limit"), ("Inclusive", "inclusive_limit"))
            for kind in ("observed", "expected")
        ]
        if lines := [each for each in lines if np.isfinite(each.y).any()]:
            yield sb.Curves("Limits", "", "Signal events in the window", lines, log_y=True, x_names=list(self.studies))
