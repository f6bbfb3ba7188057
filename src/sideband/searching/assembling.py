"""From the fine sums to the templates: merging bins, and giving each variation its two sides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import InputError, within
from sideband.core.histograms import FEWEST, has_enough
from sideband.inference import binning
from sideband.inference.shapes import two_sided
from sideband.inference.templates import Channel, Template
from sideband.searching.filling import Filled, Filler
from sideband.systematics.options import Systematic


@dataclass(frozen=True)
class Merged:
    """The sums of one region, in its final bins."""

    observable: str
    edges: Array
    processes: Mapping[str, Filled]

    def nominal(self, process: str) -> Array:
        return self.processes[process].sums["nominal"].sum(axis=1)

    def channel(self, predicted: Sequence[str], data: str | None, systematics: Mapping[str, Systematic]) -> Channel:
        templates = {name: self._template(name, systematics) for name in predicted}
        return Channel(self.observable, self.edges, templates, None if data is None else self.nominal(data))

    def _template(self, process: str, systematics: Mapping[str, Systematic]) -> Template:
        filled, nominal = self.processes[process], self.nominal(process)
        variations = {}
        for name, systematic in systematics.items():
            up, down, vector = (filled.changes.get((name, side)) for side in ("up", "down", "vector"))
            if vector is not None:
                up, down = _extremes(vector, systematic)
                variations[name] = nominal + up, nominal + down
            elif up is not None or down is not None:
                smooth = name in filled.moving if systematic.smooth is None else systematic.smooth
                variations[name] = two_sided(nominal, filled.sums["variance"], up, down, smooth)
        return Template(nominal, filled.sums["variance"], variations)


def _extremes(changes: Array, systematic: Systematic) -> tuple[Array, Array]:
    if systematic.envelope:
        return changes.max(axis=1, initial=0), changes.min(axis=1, initial=0)
    size = np.linalg.norm(changes, axis=1) if systematic.hessian else changes.std(axis=1, ddof=changes.shape[1] > 1)
    return size, -size


def merged(filler: Filler, filled: Mapping[str, Filled], signal: str, backgrounds: Sequence[str]) -> dict[str, Merged]:
    """Each region in the user's bins, or in the automatic ones."""
    regions = filler.layout.regions
    background = np.sum([filled[name].sums["nominal"].sum(axis=1) for name in backgrounds], axis=0)
    variance = np.sum([filled[name].sums["variance"] for name in backgrounds], axis=0)
    rows = np.array([filled[signal].sums["nominal"].sum(axis=1), background, variance])
    if not rows[0].sum() > 0:
        raise InputError(f"the signal {signal!r} has a yield of {rows[0].sum():g} in the regions")
    totals = np.split(rows, filler.offsets[1:-1], axis=1)
    most = [None if isinstance(region.bins, tuple) else region.bins or binning.MOST_BINS for region in regions.values()]
    for name, own, limit in zip(regions, totals, most, strict=True):
        with within(f"region {name!r}"):
            _require_enough(own, automatic=limit is not None and limit > 1)
    result = {}
    for number, (kept, (name, region)) in enumerate(zip(binning.merge(totals, most), regions.items(), strict=True)):
        start, stop = filler.offsets[number : number + 2]
        edges = filler.edges[number][kept]
        if most[number]:  # the outer bins take everything beyond, but are drawn as far as the prediction goes
            occupied = np.flatnonzero(totals[number].any(axis=0))
            edges[[0, -1]] = filler.edges[number][[occupied[0], occupied[-1] + 1]]
        processes = {process: _rebinned(each, start + kept[:-1], stop) for process, each in filled.items()}
        result[name] = Merged("events" if region.observable == "0" else str(region.observable), edges, processes)
    return result


def _require_enough(totals: Array, automatic: bool) -> None:
    _, background, variance = totals.sum(axis=1)
    if not variance:
        raise InputError("it has no background events")
    if automatic and not has_enough(background, variance):
        raise InputError(
            f"its background is {background:.3g} ± {np.sqrt(variance):.3g}, which is fewer than the "
            f"{FEWEST} effective simulated events that one bin needs. Loosen its cut, or give its 'bins'."
        )


def _rebinned(filled: Filled, starts: Array, stop: int) -> Filled:
    sums = {k: np.add.reduceat(v[:stop], starts) for k, v in filled.sums.items() if not k.startswith("low ")}
    return Filled(sums, {k: np.add.reduceat(v[:stop], starts) for k, v in filled.changes.items()}, filled.moving)
