"""Histograms: lines, stacks with their band, points, and the ratio of data to a stack."""

from __future__ import annotations

from typing import Any

import mplhep
import numpy as np
from matplotlib.axes import Axes
from scipy.special import gammaincinv, ndtr

from sideband.core.arrays import Array
from sideband.core.sections import Histograms
from sideband.report.style import colour, log_y, short

_BAND: dict[str, Any] = {"fill": True, "facecolor": "black", "alpha": 0.22, "linewidth": 0}


def has_ratio(plot: Histograms) -> bool:
    return bool(plot.reference or (plot.stack and plot.points))


def draw_histograms(plot: Histograms, axes: Axes, below: Axes | None, small: bool = False) -> dict[str, Any]:
    """Draw, and return the legend's entries."""
    axis = next(iter({**plot.lines, **plot.stack, **plot.points}.values())).axes[0]
    edges = np.arange(len(axis) + 1.0) if plot.equal_widths else np.asarray(axis.edges)
    centres = (edges[1:] + edges[:-1]) / 2
    legend: dict[str, Any] = {}
    heights = [np.zeros(len(centres))]
    for number, (name, each) in enumerate(sorted(plot.stack.items(), key=lambda item: item[1].values().sum())):
        heights.append(heights[-1] + each.values())
        shade = colour((0, 2, 4, 3, 5, 9, 7, 6, 8)[list(plot.stack).index(name) % 9])
        legend[name] = axes.stairs(heights[-1], edges, baseline=heights[-2], fill=True, color=shade, zorder=-number)
    total, legend = heights[-1], dict(reversed(legend.items()))
    unit = {**plot.lines, **plot.points}[plot.reference].values() if plot.reference else total
    unit = np.where(unit > 0, unit, np.nan)
    if plot.band is not None:
        legend["Uncertainty"] = axes.stairs(total + plot.band, edges, baseline=total - plot.band, **_BAND)
    for number, (name, each) in enumerate(plot.lines.items()):
        heights.append(each.values())
        style = {"color": colour(1 if plot.stack else number), "linewidth": 1.2 if small else 1.6, "edges": False}
        legend[name] = mplhep.histplot(each.values(), edges, yerr=False, flow="none", ax=axes, **style)[0].stairs
        if below is not None and plot.reference:
            below.stairs(each.values() / unit, edges, baseline=None, color=style["color"], linewidth=style["linewidth"])
    for number, (name, each) in enumerate(plot.points.items()):
        values, errors = each.values(), _errors(each.values(), each.variances(), counts=bool(plot.stack))
        heights.append(values + errors[1])
        marks: dict[str, Any] = {"fmt": "o", "markersize": 2.5 if small else 4, "elinewidth": 1}
        marks["color"] = colour(number + (len(plot.lines) == 1)) if not has_ratio(plot) else "black"
        legend[name] = axes.errorbar(centres, values, errors if errors.any() else None, **marks)
        if below is not None:
            below.errorbar(centres, values / unit, errors / unit, **marks)
    main = (
        np.r_[total, [np.max(each.values()) * 2 for each in plot.lines.values()]]
        if plot.stack
        else np.array(heights[1:])
    )
    _scale(axes, np.array(heights), main, plot.log_y, 1.1 if small else 1.35)
    axes.set_xlim(edges[0], edges[-1])
    axes.set_ylabel(plot.y_label)
    for mark in plot.marks:
        axes.axvline(mark, ymax=0.97 if small else 0.78, color="grey", linestyle="--", linewidth=1)
    lowest = axes
    if below is not None:
        _ratio(lowest := below, edges, plot, unit)
        axes.tick_params(labelbottom=False)
    lowest.set_xlabel(short(axis.label, 30 if small else 60))
    if plot.equal_widths:
        step = 1 + len(edges) // 14
        digits = next((n for n in range(3, 12) if len({f"{e:.{n}g}" for e in axis.edges}) == len(edges)), 12)
        labels = [f"{float(f'{edge:.{digits}g}'):.12g}" for edge in axis.edges[::step]]
        lowest.set_xticks(edges[::step], labels, rotation=45 * (sum(map(len, labels)) > 48))
        axes.set_xticks(edges[::step])
    return legend


def _errors(values: Array, variances: Any, counts: bool) -> Array:
    """Garwood's interval for counts, and the standard deviation for anything else."""
    if not counts or not np.array_equal(values, variances, equal_nan=True):
        return np.sqrt([variances, variances])
    low = np.where(values > 0, gammaincinv(np.maximum(values, 1e-9), ndtr(-1)), 0)
    return np.abs([values - low, gammaincinv(values + 1, ndtr(1)) - values])


def _scale(axes: Axes, heights: Array, main: Array, logarithmic: bool, room: float) -> None:
    top, bottom = np.nanmax(heights), np.nanmin(heights)
    if logarithmic and (main > 0).any():
        bottom = main[main > 0].min() / 8
        axes.set_ylim(bottom, top * (top / bottom) ** (room - 1))
        log_y(axes)
    else:
        span = (top - bottom) or 1.0
        axes.set_ylim(bottom - 0.1 * span * (bottom < 0), top + (room - 1) * span)


def _ratio(axes: Axes, edges: Array, plot: Histograms, unit: Array) -> None:
    band = np.zeros(len(unit)) if plot.band is None else np.nan_to_num(plot.band / unit)
    axes.stairs(1 + band, edges, baseline=1 - band, **_BAND)
    axes.axhline(1, color="black", linewidth=0.7)
    compared = [*plot.points.values(), *(plot.lines.values() if plot.reference else ())]
    gaps = np.abs([each.values() / unit - 1 for each in compared])
    reach = float(np.clip(1.25 * np.nanmax([*gaps.ravel(), *band]), 0.1, 0.65 if plot.reference else 1))
    axes.set(xlim=(edges[0], edges[-1]), ylim=(1 - reach, 1 + reach))
    tick = next(step for step in (0.5, 0.2, 0.1, 0.05) if step < 0.8 * reach)
    axes.set_yticks([1 - tick, 1, 1 + tick])
    axes.set_ylabel(("Ratio" if plot.reference else "Data / pred.") if plot.y_label else "", loc="center", fontsize=9)
