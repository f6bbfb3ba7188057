"""The report's sections on a classifier."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.histograms import histogram, sums
from sideband.core.sections import Cell, Curves, Histograms, Line, Panels, Ranking, Section, Table
from sideband.learning.task import CLASSES
from sideband.learning.validation import SHOWN, Validation

_DRAWN = 50_000


def table(validation: Validation) -> Table:
    aucs, model = validation.fold_aucs, validation.model
    spread = float(np.std(aucs, ddof=1)) if len(aucs) > 1 else None
    row = (model.classifier.name, validation.roc.auc, validation.auc_error, spread, validation.sic[1].max())
    title = f"Classifier, on held-out events in {model.routing.folds} folds"
    return Table(title, ("", "AUC", "Error", "Spread over folds", "Best SIC"), [row])


def sections(validation: Validation, mixed: bool = False) -> list[Section]:
    names = ("poorer mixture", "richer mixture") if mixed else CLASSES
    ranked = list(validation.ranking)[:SHOWN]
    losses = {"": np.array([validation.ranking[text] for text in ranked])}
    return [
        Section("Inputs", "Each has unit area. The outer bins take the tails.", [_inputs(validation, names)]),
        Section("Separation", items=[table(validation), *roc_curves({"": validation})]),
        *_members(validation),
        _overtraining(validation, names),
        Section(
            "Feature ranking",
            "Correlated inputs stand in for each other, and so rank lower than either would alone.",
            [Ranking("Feature ranking", ranked, losses, "AUC lost when the input is shuffled")],
        ),
    ]


def roc_curves(validations: Mapping[str, Validation]) -> list[Curves]:
    rejections, improvements = [], []
    for name, each in validations.items():
        signal, rejection = each.roc.rejections()
        label = f"{name}: {each.roc.auc:.4f}" if name else f"AUC = {each.roc.auc:.4f} ± {each.auc_error:.4f}"
        rejections.append(Line(label, signal, rejection))
        improvements.append(Line(name, signal, signal * np.sqrt(rejection)))
    return [
        Curves("ROC", "Signal efficiency", "1 / background efficiency", rejections, log_y=True),
        Curves("Significance improvement", "Signal efficiency", "SIC = εS / √εB", improvements),
    ]


def _inputs(validation: Validation, names: tuple[str, str]) -> Panels:
    events = validation.events.at_most(_DRAWN, "drawn")
    rows = [np.arange(len(events))] * events.inputs.features.shape[1]
    for each in events.inputs.particles:
        rows += [each.owners] * each.values.shape[1]
    panels = []
    for text, values, row in zip(validation.model.classifier.expressions(), events.inputs.columns(), rows, strict=True):
        if (edges := validation.input_edges.get(text)) is not None:
            lines = {}
            for label in (1, 0):
                own = events.labels[row] == label
                lines[names[label]] = unit_area(edges, text, sums(edges, values[own], events.weights[row][own]))
            panels.append(Histograms(text, lines, y_label=""))
    return Panels("Inputs", panels)


def _members(validation: Validation) -> list[Section]:
    tables = []
    if (spread := validation.score_spread) is not None:
        row = (len(validation.model.routing.members[0]), spread)
        tables.append(Table("Ensemble", ("Members for each event", "Median spread of their scores"), [row]))
    if tuned := validation.tuned:
        rows = [
            (number, *(v if isinstance(v, float) else str(v) for v in own.values())) for number, own in enumerate(tuned)
        ]
        tables.append(Table("Options chosen in inner folds", ("Fold", *tuned[0]), rows))
    return [Section("Members", items=tables)] if tables else []


def _overtraining(validation: Validation, names: tuple[str, str]) -> Section:
    classes, edges = list(zip(names, validation.overtraining, strict=True))[::-1], validation.edges
    lines = {f"{name}, training": unit_area(edges, "score", each.training) for name, each in classes}
    points = {f"{name}, held out": unit_area(edges, "score", each.held_out) for name, each in classes}
    rows: list[tuple[Cell, ...]] = [(name, each.distance, each.p) for name, each in classes]
    text = (
        "One member, on its training events and on held-out ones. Every result uses held-out scores "
        "only, so a difference here biases nothing; a large one means that more events would help."
    )
    tests = Table("Training against held-out scores", ("", "Kolmogorov-Smirnov distance", "p"), rows)
    return Section("Overtraining", text, [tests, Histograms("Overtraining", lines, {}, points, y_label="Share")])


def unit_area(edges: Array, label: str, filled: Array) -> Any:
    total = filled[0].sum() or 1.0
    return histogram(edges, label, filled[0] / total, filled[1] / total**2)
