"""Rejection against sculpting, at a cut that keeps half of the signal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.sections import Curves, Line, Section, Table
from sideband.learning.cuts import Sculpting
from sideband.learning.metrics import Roc
from sideband.learning.quantiles import Quantiles
from sideband.learning.task import CLASSES
from sideband.learning.validation import Validation

_DEGREES = (0, 0.3, 0.6, 0.8, 0.9, 1)


@dataclass(frozen=True)
class Point:
    rejection: float
    sculpted: Sequence[Sculpting]

    @property
    def divergence(self) -> float:
        return max(each.divergence for each in self.sculpted)


@dataclass(frozen=True)
class Tradeoff:
    flat_for: str
    points: Sequence[Point]
    """The last is the model's own. With the quantile transform, they start from the score without it."""

    @classmethod
    def of(cls, validation: Validation, variables: Mapping[str, Array]) -> Tradeoff:
        model, events, scores = validation.model, validation.events, [validation.scores]
        rows = events.labels == CLASSES.index(model.classifier.flat_for)
        if model.flattening is not None:
            raw = replace(model, flattening=None).predict(events.inputs, events.ids, validation.context)
            nowhere = np.zeros((len(raw), 1))
            raw = Quantiles.fit(raw[rows], nowhere[rows], events.weights[rows], degree=0)(raw, nowhere)
            scores = [(1 - degree) * raw + degree * validation.scores for degree in _DEGREES]

        def point(scores: Array) -> Point:
            roc = Roc.of(scores, events.labels, events.weights)
            cut = int(np.argmax(roc.efficiencies[0] >= 0.5))
            passes, background = (scores >= roc.thresholds[cut])[rows], roc.efficiencies[1][cut]
            sculpted = [Sculpting.of(text, x[rows], events.weights[rows], passes, 0) for text, x in variables.items()]
            return Point(float(1 / background) if background > 0 else np.inf, sculpted)

        return cls(model.classifier.flat_for, list(map(point, scores)))

    def summary(self) -> dict[str, Any]:
        def fields(point: Point) -> dict[str, Any]:
            divergences = {each.mass: each.divergence for each in point.sculpted}
            return {"rejection": point.rejection, "divergence": point.divergence, "divergences": divergences}

        before = {"before": fields(self.points[0])} if len(self.points) > 1 else {}
        return fields(self.points[-1]) | {"by_chance": self.points[-1].sculpted[0].by_chance} | before

    def table(self) -> Table:
        shown = {"Without decorrelation": self.points[0]} if len(self.points) > 1 else {}
        rows = [
            (name, point.rejection, each.mass, each.divergence, each.by_chance)
            for name, point in (shown | {"The score": self.points[-1]}).items()
            for each in point.sculpted
        ]
        columns = ("", "Rejection", "Variable", "Jensen-Shannon divergence (bits)", "By chance")
        return Table(f"At 50% signal efficiency: the {self.flat_for} that passes against what fails", columns, rows)

    def section(self) -> Section:
        title = f"The {self.flat_for} at 50% signal efficiency"
        spectra = [replace(each.plot, title=f"{title}: {each.mass}") for each in self.points[-1].sculpted]
        return Section("Sculpting", items=[self.table(), rejection_against_sculpting({"": self}), *spectra])


def rejection_against_sculpting(tradeoffs: Mapping[str, Tradeoff]) -> Curves:
    points = {n: np.array([(each.rejection, each.divergence) for each in own.points]).T for n, own in tradeoffs.items()}
    lines = [Line(name, x, 1 / np.maximum(y, 1e-9), "points") for name, (x, y) in points.items()]
    labels = "Background rejection at 50% signal efficiency", "1 / Jensen-Shannon divergence"
    return Curves("Rejection against sculpting", *labels, lines, log_y=True)
