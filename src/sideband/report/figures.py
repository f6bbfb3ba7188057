"""Each kind of plot as a figure. Margins are fixed, since finding them would double the time to draw."""

from __future__ import annotations

import io
import warnings
from dataclasses import replace
from functools import singledispatch
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sideband.core.context import Context
from sideband.core.sections import Curves, Histograms, Map, Matrix, Panels, Plot, Ranking
from sideband.report.histograms import draw_histograms, has_ratio
from sideband.report.style import GREEN, STYLE, YELLOW, colour, log_y, short

_WIDTH = 5.6  # inches
_LINES: dict[str, dict[str, Any]] = {
    "observed": {"color": "black"},
    "expected": {"color": "black", "linestyle": "--"},
    "guide": {"color": colour(1), "linewidth": 1.2},
}


def render(plot: Plot, context: Context) -> tuple[bytes, bytes]:
    """The plot as SVG and as PDF. The same plot gives the same bytes."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = _figure(plot)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Placed in inches."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def _legend(owner: Axes | Figure, entries: dict[str, Any], **options: Any) -> None:
    if entries:
        owner.legend(entries.values(), [short(name, 30) for name in entries], **options)


@singledispatch
def _figure(plot: Plot) -> Figure:
    raise TypeError(f"a section can show tables and sideband's kinds of plot, not {type(plot).__name__}")


@_figure.register
def _(plot: Histograms) -> Figure:
    ratio = has_ratio(plot)
    figure = Figure((_WIDTH, 4.4 + 0.6 * ratio))
    axes = _axes(figure, 0.9, 0.7 + ratio, 4.5, 3.35 - 0.4 * ratio)
    entries = draw_histograms(plot, axes, _axes(figure, 0.9, 0.7, 4.5, 0.93) if ratio else None)
    axes.set_title(short(plot.title, 56))
    _legend(
        axes,
        entries,
        loc="upper right",
        ncols=2 + (len(entries) > 6),
        columnspacing=1,
        handlelength=1.3,
        labelspacing=0.25,
    )
    return figure


@_figure.register
def _(plot: Panels) -> Figure:
    columns, ratio = min(4, len(plot.panels)), any(map(has_ratio, plot.panels))
    rows, height = -(-len(plot.panels) // columns), 2.0 + 0.5 * ratio
    figure = Figure((max(2.7 * columns, _WIDTH) + 0.2, height * rows + 0.6))
    entries: dict[str, Any] = {}
    for number, panel in enumerate(plot.panels):
        left, bottom = 0.75 + 2.7 * (number % columns), 0.55 + height * (rows - 1 - number // columns)
        axes = _axes(figure, left, bottom + 0.5 * ratio, 2.1, 1.42)
        below = _axes(figure, left, bottom, 2.1, 0.46) if has_ratio(panel) else None
        for each in filter(None, (axes, below)):
            each.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(3, steps=[1, 2, 5, 10]))
        entries |= draw_histograms(replace(panel, y_label="") if number % columns else panel, axes, below, small=True)
    _legend(figure, entries, loc="upper center", ncols=max(3, 2 * columns - 2), columnspacing=1, handlelength=1.3)
    return figure


@_figure.register
def _(plot: Curves) -> Figure:
    figure = Figure((_WIDTH, 4.4))
    axes = _axes(figure, 0.9, 0.7, 4.5, 3.35)
    entries: dict[str, Any] = {}
    for number, line in enumerate(plot.lines):
        style = _LINES.get(line.style, {"color": colour(number)})
        (entries[line.label],) = axes.plot(
            line.x, line.y, marker="o" if line.style in ("observed", "points") and len(line.x) < 20 else "", **style
        )
    if plot.band is not None:
        for sigmas, shade in ((1, GREEN), (2, YELLOW)):
            low, high = plot.band[[2 - sigmas, 2 + sigmas]]
            entries[f"±{sigmas}σ"] = axes.fill_between(
                plot.lines[0].x, low, high, color=shade, linewidth=0, zorder=-sigmas
            )
    axes.margins(x=0.03 if plot.x_names or any(line.style == "points" for line in plot.lines) else 0)
    if plot.log_y:
        axes.set_yscale("log")
        if plot.band is not None:  # room for the legend
            low, high = axes.get_ylim()
            axes.set_ylim(low / 1.2, high * max(high / low, 3) ** 0.6)
        log_y(axes)
    elif min(np.nanmin(line.y, initial=np.inf) for line in plot.lines) >= 0 and not plot.x_names:
        axes.set_ylim(bottom=0)
    if plot.x_names:
        axes.set_xticks(plot.lines[0].x, [short(name, 60 // len(plot.x_names) + 3) for name in plot.x_names])
    axes.set(title=short(plot.title, 56), xlabel=plot.x_label, ylabel=plot.y_label)
    _legend(
        axes,
        {name: each for name, each in entries.items() if name},
        ncols=1 + (len(entries) > 4),
        loc="best" if plot.band is None else "upper right",
    )
    return figure


@_figure.register
def _(plot: Ranking) -> Figure:
    names = [short(name, 34) for name in plot.names]
    left, height, both = (0.3 + 0.085 * max(map(len, names)), 0.24 * len(names) + 0.2, bool(plot.bars and plot.pulls))
    figure = Figure((_WIDTH, height + 1.0 + 0.5 * both))
    axes = _axes(figure, left, 0.65 + 0.3 * both, _WIDTH - left - 0.25, height)
    rows = np.arange(len(names))
    entries: dict[str, Any] = {}
    for number, (label, values) in enumerate(plot.bars.items()):
        entries[label] = axes.barh(rows, values, 0.7, color=colour(2 * number), alpha=0.85)
    axes.set_yticks(rows, names)
    axes.tick_params(axis="y", length=0)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=plot.bar_label)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, symmetric=both))
    if both:
        reach = 1.15 * np.nan_to_num(np.abs(list(plot.bars.values()))).max() or 1.0
        axes.set_xlim(-reach, reach)
        axes = axes.twiny()
    else:
        axes.set_title(short(plot.title, 40))
    if plot.pulls is not None:
        values, errors = plot.pulls
        entries["Pull"] = axes.errorbar(values, rows, xerr=errors, fmt="o", color="black", markersize=4, elinewidth=1.2)
        reach = np.nanmax([2.2, *(np.abs(values) + errors + 0.2)])
        axes.vlines([-1, 0, 1], -1, len(names), colors="grey", linestyles="--", linewidth=0.7)
        axes.set(xlim=(-reach, reach), xlabel="Pull, in standard deviations before the fit")
    _legend(figure, entries if len(entries) > 1 else {}, loc="lower center", ncols=3)
    return figure


@_figure.register
def _(plot: Matrix) -> Figure:
    names = [short(name, 26) for name in plot.names]
    margin = 0.3 + 0.075 * max(map(len, names))
    side = _WIDTH - margin - 0.2
    figure = Figure((_WIDTH, side + 0.75 * margin + 0.5))
    axes = _axes(figure, margin, 0.75 * margin + 0.15, side, side)
    axes.pcolormesh(plot.values, cmap="RdBu_r", vmin=-1.5, vmax=1.5)
    for (row, column), value in np.ndenumerate(plot.values):
        if row != column and abs(value) >= 0.1:
            axes.text(column + 0.5, row + 0.5, f"{100 * value:.0f}", ha="center", va="center", fontsize=8)
    ticks = np.arange(len(names)) + 0.5
    axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", fontsize=8.5)
    axes.set_yticks(ticks, names, fontsize=8.5)
    axes.tick_params(length=0)
    axes.set(title=f"{plot.title} (%)", ylim=(len(names), 0))
    return figure


@_figure.register
def _(plot: Map) -> Figure:
    figure = Figure((_WIDTH, 4.4))
    axes = _axes(figure, 0.9, 0.7, 3.65, 3.35)
    colours: Any = {"cmap": "RdBu_r", "vmin": -plot.reach, "vmax": plot.reach} if plot.reach else {}
    mesh = axes.pcolorfast(plot.x_edges, plot.y_edges, np.ma.masked_invalid(plot.values.T), **colours)
    figure.colorbar(mesh, _axes(figure, 4.62, 0.7, 0.14, 3.35)).set_label(plot.label)
    axes.set(title=short(plot.title, 46), xlabel=short(plot.x_label), ylabel=short(plot.y_label))
    return figure
