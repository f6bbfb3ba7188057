"""The sections of a search's report."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sideband.core.arrays import Array
from sideband.core.histograms import histogram
from sideband.core.sections import Cell, Histograms, Panels, Section, Table, show
from sideband.inference.templates import floating_name
from sideband.learning import validation_pages
from sideband.searching import variation_pages
from sideband.searching.statistics import FEW_EVENTS

if TYPE_CHECKING:
    from sideband.searching.result import SearchResult


def sections(result: SearchResult) -> list[Section]:
    (fit,) = result.fit.sections()
    if not result.observed:
        what = "the visible data, completed by their prediction," if result.blinded else "the predicted background,"
        fit = replace(fit, text=f"This is a fit to {what} and measures no signal. {fit.text}")
    return [
        Section("Result", _headline(result), result.tables()),
        _yields(result),
        *(validation_pages.sections(result.validation) if result.validation else []),
        *_low_scores(result),
        _regions(result),
        Section("CLs", items=[result.limit.plot()]),
        *variation_pages.sections(result),
        fit,
    ]


def _headline(result: SearchResult) -> str:
    limit, name = result.limit, result.templates.signal
    level = f"at {100 * limit.cl:g}% CL"
    if limit.observed is None:
        why = "The data are blinded" if result.blinded else "There are no data"
        text = f"{why}. Signal strengths of {name} above {limit.expected[2]:.3g} are expected to be excluded {level}."
    else:
        text = f"Signal strengths of {name} above {limit.observed:.3g} are excluded {level}"
        text += f" ({limit.expected[2]:.3g} expected)."
    text += f" The back-end is {result.backend}."
    if result.backend == "pyhf-toys":
        text += f" Toys are the default where the sensitive bins expect fewer than {FEW_EVENTS} events."
    return text


def _yields(result: SearchResult) -> Section:
    templates = result.templates
    channels = list(templates.channels.values())

    def cell(values: Array, variances: Array) -> str:
        return f"{show(values.sum())} ± {show(float(f'{np.sqrt(variances.sum()):.2g}'))}"

    def row(name: str) -> list[Cell]:
        return [name, *(cell(each.templates[name].nominal, each.templates[name].variance) for each in channels)]

    rows = [row(name) for name in channels[0].templates if name != templates.signal]
    rows.append(["Total background", *(cell(*templates.totals(channel)[1:]) for channel in channels)])
    rows.append(row(templates.signal))
    if result.data is not None:
        counts: list[Cell] = [result.data]
        for name, region in result.regions.items():
            whole = not result.blinded or np.all(result.blinded.shares[name] == 1)
            counts.append(region["yields"][result.data] if whole else "blinded")
        rows.append(counts)
    table = Table("Events before the fit, with the simulation's statistical error", ("", *templates.channels), rows)
    return Section("Yields", items=[table])


def _low_scores(result: SearchResult) -> list[Section]:
    if result.low_scores is None or result.model is None or result.data is None:
        return []
    low, filled = result.low_scores
    plots = []
    features = result.model.classifier.features
    for key, label, edges in [("score", "score", low.score), *((n, features[n], e) for n, e in low.features.items())]:
        sums = {name: each.sums[f"low {key}"] for name, each in filled.items() if name != result.templates.signal}
        points = {result.data: histogram(edges, label, *sums.pop(result.data))}
        for name in result.templates.floating:
            sums[name] = sums[name] * result.fit.values[floating_name(name)] ** np.array([[1], [2]])
        stack = {name: histogram(edges, label, *each) for name, each in sums.items()}
        band = np.sqrt(np.sum([each[1] for each in sums.values()], axis=0))
        plots.append(Histograms("Low scores" if key == "score" else label, {}, stack, points, band))
    if not any(each.values().any() for each in plots[0].stack.values()):
        return []
    text = (
        f"Events in any region with a score below {low.below:.3g}, where a tenth of the signal lies"
        f"{', and that are not blinded' if result.blinded else ''}. Floating backgrounds have their fitted "
        "normalisation. The band is the simulation's statistical error alone."
    )
    inputs = [Panels("Inputs at low scores", plots[1:])] if plots[1:] else []
    return [Section("Data at low scores", text, [plots[0], *inputs])]


def _regions(result: SearchResult) -> Section:
    plots = []
    signal, reach = result.templates.signal, result.limit.expected[2]
    boost = 1.0 if 0.05 < reach < 5 else float(f"{reach:.1g}")
    for name, channel in result.templates.channels.items():
        edges, label = channel.edges, channel.observable
        share, points = np.ones(len(edges) - 1), {}
        if result.data is not None:
            seen = result.blinded.shares[name] if result.blinded else share
            share, counts = (
                np.where(seen > 0.5, seen, 1),
                np.where(seen > 0.5, result.merged[name].nominal(result.data), np.nan),
            )
            points = {result.data: histogram(edges, label, counts, counts)} if (seen > 0.5).any() else {}
        line = {
            f"{signal} × {boost:g}".removesuffix(" × 1"): histogram(
                edges, label, boost * channel.templates[signal].nominal * share
            )
        }
        stages = [("before the fit", result.fit.prefit[name]), ("after the fit", result.fit.postfit[name])]
        for stage, prediction in stages[: 1 + (result.data is not None)]:
            fitted_signal = result.observed and stage == "after the fit"
            stack = {
                process: histogram(edges, label, values * share)
                for process, values in sorted(prediction.samples.items(), key=lambda item: item[0] == signal)
                if process != signal or (fitted_signal and values.sum() > 1e-9)
            }
            lines = {} if signal in stack else line
            uneven = np.ptp(np.diff(edges)) > 1e-6 * np.ptp(edges)
            title = f"{name}, {stage}"
            plots.append(
                Histograms(title, lines, stack, points, prediction.error * share, log_y=True, equal_widths=bool(uneven))
            )
    text = "The band is the prediction's whole uncertainty. The outer bins include what lies beyond them."
    if result.blinded:
        text += " Bins that are mostly blinded show no data, and the others show their visible part."
    return Section("Regions", text, plots)
