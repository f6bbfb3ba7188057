"""The report's section on systematics: what each does to the prediction, and what the fit does to each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sideband.core.arrays import Array
from sideband.core.histograms import histogram
from sideband.core.sections import Cell, Histograms, Panels, Section, Table

if TYPE_CHECKING:
    from sideband.searching.result import SearchResult

_PANELS = 12  # in one figure


def sections(result: SearchResult) -> list[Section]:
    if not result.systematics:
        return []
    signal, channels = result.templates.signal, result.templates.channels
    backgrounds = [name for name in next(iter(channels.values())).templates if name != signal]
    kinds: dict[str, set[str]] = {}
    for sample in (sample for channel in result.workspace["channels"] for sample in channel["samples"]):
        for modifier in sample["modifiers"]:
            kinds.setdefault(modifier["name"], set()).add(modifier["type"])
    rows: list[Sequence[Cell]] = []
    panels = []
    for name, systematic in result.systematics.items():
        effects = {"background": _yields(result, name, backgrounds), "signal": _yields(result, name, [signal])}
        changes = (100 * (each[1:].sum(axis=1) / each[0].sum() - 1) for each in effects.values())
        kept = [
            word for kind, word in (("normsys", "normalisation"), ("histosys", "shape")) if kind in kinds.get(name, ())
        ]
        varies = any(np.ptp(each, axis=0).any() for each in effects.values())
        treatment = " and ".join(kept) or ("pruned" if varies else "no effect")
        pull = (
            "{:+.2f} ± {:.2f}".format(*np.round(result.fit.pulls[name], 2) + 0.0) if name in result.fit.pulls else None
        )
        sizes = ("{:+.2f} / {:+.2f}".format(*each) for each in changes)
        rows.append((name, treatment, *sizes, pull, result.flagged.get(name, "")))
        if systematic.normalisation is None and varies:
            panels.append(_panel(result, name, effects, backgrounds))
    columns = ("", "In the fit", "Background up / down (%)", "Signal up / down (%)", "Pull", "Flag")
    figures = [Panels("Variations", panels[at : at + _PANELS]) for at in range(0, len(panels), _PANELS)]
    text = (
        f"Each panel shows a variation's effect in percent, over the bins of {', then '.join(channels)}. "
        "Where the background was smoothed, points show it before."
    )
    return [Section("Systematics", text if panels else "", [Table("Systematics", columns, rows), *figures])]


def _yields(result: SearchResult, name: str, processes: Sequence[str]) -> Array:
    """Rows of nominal, up and down yields, over the bins of all regions."""
    return np.hstack(
        [
            np.sum(
                [
                    (t.nominal, *t.variations.get(name, [t.nominal] * 2))
                    for t in map(channel.templates.__getitem__, processes)
                ],
                axis=0,
            )
            for channel in result.templates.channels.values()
        ]
    )


def _panel(result: SearchResult, name: str, effects: dict[str, Array], backgrounds: Sequence[str]) -> Histograms:
    edges = np.arange(effects["signal"].shape[1] + 1) + 0.5

    def percent(change: Array, nominal: Array) -> Array:
        return np.divide(100 * change, nominal, out=np.full(len(nominal), np.nan), where=nominal > 0)

    lines, points = {}, {}
    for role, (nominal, *sides) in effects.items():
        # A bin with next to none of the signal would set the scale, and has no say in the fit.
        nominal = np.where((role == "signal") & (nominal < 0.005 * nominal.sum()), 0, nominal)
        for side, values in zip(("up", "down"), sides, strict=True):
            lines[f"{role} {side}"] = histogram(edges, name, percent(values - nominal, nominal))
    for side in ("up", "down"):
        filled = [[region.processes[process] for process in backgrounds] for region in result.merged.values()]
        if any(name in each.moving and (name, side) in each.changes for each in filled[0]):
            raw = [
                sum(each.changes[name, side].sum(axis=1) for each in own if (name, side) in each.changes)
                for own in filled
            ]
            points[f"background {side}, raw"] = histogram(
                edges, name, percent(np.hstack(raw), effects["background"][0])
            )
    return Histograms(name, lines, points=points, y_label="Change (%)")
