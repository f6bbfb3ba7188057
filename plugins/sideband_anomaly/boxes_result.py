"""The result of a box search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import sideband as sb
from sideband_anomaly.climbing import CELLS
from sideband_anomaly.nulls import POOR, Copula, Reference
from sideband_anomaly.space import Box
from sideband_anomaly.statistics import Finding, rows_per_event, significances


@dataclass(frozen=True)
class Counted:
    """A box's events, among those that did not choose it."""

    box: Box
    observed: int
    expected: float
    z: float
    sideband: float | None
    sideband_error: float | None
    """The prediction from the outer of two nested sidebands, each of which doubles the volume."""
    signal_efficiency: float | None

    @classmethod
    def of(cls, box: Box, null: Copula | Reference, events: sb.Labelled, signal: sb.Labelled | None) -> Counted:
        space, cells, inner = null.space, null.space.cells(events), box.enlarged()
        observed, outer = int(box.holds(cells).sum()), inner.enlarged()
        off, tau = (
            np.sum(outer.holds(cells) & ~inner.holds(cells)),
            (space.volume(outer) - space.volume(inner)) / space.volume(box),
        )
        sideband = (float(off / tau), float(np.maximum(off, 1) ** 0.5 / tau)) if tau > 0 else (None, None)
        rows = rows_per_event(events.ids[box.holds(cells)])
        efficiency = (
            None if signal is None else float(np.average(box.holds(space.cells(signal)), weights=signal.weights))
        )
        return cls(
            box,
            observed,
            null.share(box) * len(events),
            null.z(box, observed / rows, len(events) / rows),
            sideband[0],
            sideband[1],
            efficiency,
        )


@dataclass(frozen=True, repr=False)
class Boxes(Finding):
    null: Copula | Reference
    counted: Sequence[Counted]
    """The most significant first."""
    events: sb.Labelled
    null_p: float
    """Of the data outside the best box, under the null."""
    differs_in: str

    @property
    def follows_null(self) -> bool:
        return self.null_p >= POOR

    def significances(self) -> dict[str, float | None]:
        return significances(self.counted[0].z if self.follows_null else None, len(self.counted))

    @property
    def boxes(self) -> list[dict[str, Any]]:
        space = self.null.space
        return [
            {
                "cut": space.expression(each.box),
                "ranges": space.cuts(each.box),
                "local_z": max(each.z, 0) if self.follows_null else None,
            }
            | {key: value for key, value in vars(each).items() if key not in ("box", "z")}
            for each in self.counted
        ]

    @property
    def warnings(self) -> list[str]:
        advice = "Give a reference that they do follow, or use other features."
        chance = f"p = {self.null_p:.1g}, " if self.null_p else ""
        problem = f"The data do not follow {self.null.name} ({chance}most plainly in {self.differs_in})"
        return [] if self.follows_null else [f"{problem}, so there is no significance. {advice}"]

    def summary(self) -> dict[str, Any]:
        null = {"null": "copula" if isinstance(self.null, Copula) else "reference", "null_p": self.null_p}
        return {
            **self.significances(),
            **null,
            "counted_events": len(self.events),
            "warnings": self.warnings,
            "boxes": self.boxes,
        }

    def sections(self) -> list[sb.Section]:
        rows: list[Any] = [
            *self.headline(),
            ("The null", self.null.name),
            ("p-value of the data under it, outside the box", self.null_p),
        ]
        rows.append(("Events that were held out and counted", len(self.events)))
        keys = ["observed", "expected", "sideband", "local_z"] + ["signal_efficiency"] * (
            self.counted[0].signal_efficiency is not None
        )
        columns = ("Box", "Events", "Expected", "From its sideband", "Local significance", "Signal efficiency")[
            : 1 + len(keys)
        ]
        counts = [(str(number), *(each[key] for key in keys)) for number, each in enumerate(self.boxes, 1)]
        cuts = [
            (str(number), name, *map(_text, ends))
            for number, each in enumerate(self.boxes, 1)
            for name, ends in each["ranges"].items()
        ]
        tables = sb.Table.of_warnings(self.warnings)
        tables += [sb.Table("Box search", ("", ""), rows), sb.Table("Boxes", columns, counts)]
        tables.append(sb.Table("Their cuts", ("Box", "Feature", "From", "Up to"), cuts))
        found = [
            sb.Section("Result", "The boxes were chosen on other events than those that are counted here.", tables)
        ]
        if len((box := self.counted[0].box).axes):
            text = "Each feature, for the events that pass the box's other cuts. Dashed lines mark its own."
            found.append(
                sb.Section(
                    "The best box",
                    text,
                    [sb.Panels("The best box", [self._plot(box, n) for n in range(len(box.axes))])],
                )
            )
        return found

    def _plot(self, box: Box, free: int) -> sb.Histograms:
        space, axis = self.null.space, box.axes[free]
        cells = space.cells(self.events)
        limits = np.pad(space.thresholds[axis], 1, "edge")  # the outer bins are drawn without their last hundredth
        limits[[0, -1]] += np.array([-1e-3, 1e-3]) * (np.ptp(limits) or 1)
        places = np.unique([0, *range(10, CELLS, 10), CELLS])
        edges, first = np.unique(limits[places], return_index=True)
        slices = [
            Box(box.axes, np.where(np.arange(len(box.axes))[:, None] == free, ends, box.edges))
            for ends in pairwise([*places[first[:-1]], CELLS])
        ]
        counts, name = np.array([each.holds(cells).sum() for each in slices], dtype=float), space.names[axis]
        expected = sb.histogram(edges, name, np.array([self.null.share(each) * len(self.events) for each in slices]))
        marks = [end for end in space.cuts(box)[name] if end is not None]
        data = sb.histogram(edges, name, counts, counts)
        return sb.Histograms(
            name, {"Expected": expected}, points={"Data": data}, y_label="Events in a tenth", marks=marks
        )


def _text(end: float | None) -> str | None:
    return None if end is None else repr(end)
