"""What a k-fold model achieves on the events that it held out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.histograms import even_edges, histogram, sums
from sideband.core.sections import Cell, Curves, Histograms, Line, Panels, Ranking, Section, Table
from sideband.learning.metrics import Roc, overtraining
from sideband.learning.model import Model
from sideband.learning.routing import fold_of
from sideband.learning.task import CLASSES, Labelled

_TESTED = 10_000  # events of each class in the overtraining test
_RANKED = 2500  # and in the ranking
_DRAWN = 50_000
SHOWN = 24
"""Inputs in a plot, the highest ranked."""


@dataclass(frozen=True)
class Overtraining:
    """The first member's scores for one class, on its training events and on its held-out fold."""

    distance: float
    p: float
    training: Array
    held_out: Array


@dataclass(frozen=True)
class Validation:
    model: Model
    events: Labelled
    scores: Array
    context: Context

    @classmethod
    def of(cls, model: Model, events: Labelled, context: Context) -> Validation:
        context = replace(context, executor=None, progress=None)
        return cls(model, events, model.predict(events.inputs, events.ids, context), context)

    @cached_property
    def roc(self) -> Roc:
        return Roc.of(self.scores, self.events.labels, self.events.weights)

    @cached_property
    def auc_error(self) -> float:
        return self.roc.auc_error(self.events.labels, self.events.weights, self.events.ids)

    @cached_property
    def fold_aucs(self) -> list[float]:
        """Of the folds that have both classes."""
        events, routing = self.events, self.model.routing
        fold = fold_of(events.ids, routing.folds, routing.salt)
        folds = (fold == number for number in range(routing.folds))
        parts = ((self.scores[rows], events.labels[rows], events.weights[rows]) for rows in folds)
        return [Roc.of(*part).auc for part in parts if np.bincount(*part[1:], minlength=2).min() > 0]

    @cached_property
    def sic(self) -> tuple[Array, Array]:
        """Signal efficiencies, and the factor by which each cut improves S / sqrt(B)."""
        signal, background = (each[self.roc.reliable] for each in self.roc.efficiencies)
        return signal, signal / np.sqrt(background)

    @cached_property
    def edges(self) -> Array:
        """Of the score, for plots."""
        return even_edges(self.scores[self.events.lucky(_TESTED, "drawn")], 30)

    @cached_property
    def overtraining(self) -> list[Overtraining]:
        """Of the background and of the signal."""
        tested, routing = self.events.at_most(_TESTED, "overtraining"), self.model.routing
        results = []
        for label in (0, 1):
            events = tested.where(tested.labels == label)
            scores = self.model.mean(routing.members[0], events.inputs, self.context)
            held_out = fold_of(events.ids, routing.folds, routing.salt) == 0
            random = np.random.default_rng([self.context.seed, label])
            shapes = (sums(self.edges, scores[rows], events.weights[rows]) for rows in (~held_out, held_out))
            test = overtraining(scores, events.weights, events.ids, held_out, 1 / routing.folds, random)
            results.append(Overtraining(*test, *shapes))
        return results

    @property
    def overtraining_p(self) -> float:
        """The smaller of the two classes' p-values, corrected for that choice."""
        return 1 - (1 - min(each.p for each in self.overtraining)) ** 2

    @cached_property
    def ranking(self) -> dict[str, float]:
        """The AUC that is lost when one input is shuffled among the events, the largest loss first."""
        events = self.events.at_most(_RANKED, "ranking")
        events = events if events.totals.min() > 0 else self.events
        random = np.random.default_rng([self.context.seed, 2])
        copies = [events.inputs.take(np.arange(len(events))) for _ in range(1 + len(events.inputs.columns()))]
        for number, inputs in enumerate(copies[1:]):
            random.shuffle(inputs.columns()[number])
        scores = (self.model.predict(inputs, events.ids, self.context) for inputs in copies)
        whole, *aucs = (Roc.of(each, events.labels, events.weights).auc for each in scores)
        losses = zip(self.model.classifier.expressions(), (whole - auc for auc in aucs), strict=True)
        return dict(sorted(losses, key=lambda item: -item[1]))

    @cached_property
    def input_edges(self) -> dict[str, Array]:
        """Bins for the highest ranked inputs, in the classifier's order."""
        inputs, shown = self.events.at_most(_TESTED, "drawn").inputs, list(self.ranking)[:SHOWN]
        columns = zip(self.model.classifier.expressions(), inputs.columns(), strict=True)
        return {text: even_edges(values) for text, values in columns if text in shown}

    def summary(self) -> dict[str, Any]:
        return {
            "auc": self.roc.auc,
            "auc_error": self.auc_error,
            "auc_folds": self.fold_aucs,
            "max_sic": float(self.sic[1].max()),
            "overtraining_p": self.overtraining_p,
            "overtraining_distance": max(each.distance for each in self.overtraining),
            "feature_ranking": self.ranking,
        }

    def table(self) -> Table:
        spread = float(np.std(self.fold_aucs, ddof=1)) if len(self.fold_aucs) > 1 else None
        row = (self.model.classifier.name, self.roc.auc, self.auc_error, spread, self.sic[1].max())
        title = f"Classifier, on held-out events in {self.model.routing.folds} folds"
        return Table(title, ("", "AUC", "Error", "Spread over folds", "Best SIC"), [row])

    def sections(self) -> list[Section]:
        ranked = list(self.ranking)[:SHOWN]
        losses = {"": np.array([self.ranking[text] for text in ranked])}
        return [
            Section("Inputs", "Each class has unit area. The outer bins take the tails.", [self._inputs()]),
            Section("Separation", items=[self.table(), *self._curves()]),
            self._overtraining(),
            Section(
                "Feature ranking",
                "Correlated inputs stand in for each other, and so rank lower than either would alone.",
                [Ranking("Feature ranking", ranked, losses, "AUC lost when the input is shuffled")],
            ),
        ]

    def _inputs(self) -> Panels:
        events = self.events.at_most(_DRAWN, "drawn")
        rows = [np.arange(len(events))] * events.inputs.features.shape[1]
        for each in events.inputs.particles:
            rows += [np.repeat(np.arange(len(events)), each.counts)] * each.values.shape[1]
        panels = []
        for text, values, row in zip(self.model.classifier.expressions(), events.inputs.columns(), rows, strict=True):
            if (edges := self.input_edges.get(text)) is not None:
                lines = {}
                for label in (1, 0):
                    own = events.labels[row] == label
                    lines[CLASSES[label]] = unit_area(edges, text, sums(edges, values[own], events.weights[row][own]))
                panels.append(Histograms(text, lines, y_label=""))
        return Panels("Inputs", panels)

    def _curves(self) -> list[Curves]:
        signal, sic = self.sic
        drawn = np.unique(np.searchsorted(np.maximum.accumulate(signal), np.linspace(0, 1 - 1e-9, 300)))
        signal, sic = signal[drawn], sic[drawn]
        rejection = 1 / self.roc.efficiencies[1][self.roc.reliable][drawn]
        x_label, label = "Signal efficiency", f"AUC = {self.roc.auc:.4f} ± {self.auc_error:.4f}"
        return [
            Curves("ROC", x_label, "1 / background efficiency", [Line(label, signal, rejection)], log_y=True),
            Curves("Significance improvement", x_label, "SIC = εS / √εB", [Line("", signal, sic)]),
        ]

    def _overtraining(self) -> Section:
        classes = list(zip(CLASSES, self.overtraining, strict=True))[::-1]
        lines = {f"{name}, training": unit_area(self.edges, "score", each.training) for name, each in classes}
        points = {f"{name}, held out": unit_area(self.edges, "score", each.held_out) for name, each in classes}
        rows: list[tuple[Cell, ...]] = [(name, each.distance, each.p) for name, each in classes]
        text = (
            "One fold's model, on its training events and on held-out ones. Every result uses held-out scores "
            "only, so a difference here biases nothing; a large one means that more simulation would help."
        )
        table = Table("Training against held-out scores", ("", "Kolmogorov-Smirnov distance", "p"), rows)
        return Section("Overtraining", text, [table, Histograms("Overtraining", lines, {}, points, y_label="Share")])


def unit_area(edges: Array, label: str, filled: Array) -> Any:
    total = filled[0].sum() or 1.0
    return histogram(edges, label, filled[0] / total, filled[1] / total**2)
