"""``sideband.classify``: a cross-validated classifier, its validation and its best cut."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from sideband.core.context import Context
from sideband.core.options import Options
from sideband.core.result import Result
from sideband.core.sections import Section, Table
from sideband.events.sample import named_samples
from sideband.learning.classifier import Classifier
from sideband.learning.cuts import BestCut, Figure, Sculpting
from sideband.learning.model import Model
from sideband.learning.training import Folds, Training
from sideband.learning.validation import Validation


class ClassifyOptions(Options):
    classifier: Classifier
    figure: Figure = "punzi"
    """The figure of merit of the best cut."""
    sigma: PositiveFloat = 3.0
    """The significance that Punzi's figure aims for."""
    mass: str | None = None
    """An expression whose background spectrum the cut should leave alone."""
    folds: Folds = 5


@dataclass(frozen=True, repr=False)
class Classification(Result):
    model: Model
    auc: float
    auc_error: float
    overtraining_p: float
    yields: Mapping[str, float]
    """Of each process, before the cut on the score."""
    best_cut: BestCut
    validation: Validation

    def summary(self) -> dict[str, Any]:
        return {**self.validation.summary(), "yields": self.yields, "best_cut": self.best_cut.summary()}

    def tables(self) -> list[Table]:
        yields = Table("Yields", ("", "Events"), list(self.yields.items()))
        return [self.validation.table(), *self.best_cut.tables(), yields]

    def sections(self) -> list[Section]:
        return [Section("Result", items=self.tables()), self.best_cut.section(), *self.validation.sections()]

    def files(self) -> dict[str, Callable[[Path], object]]:
        return {"model.sb": self.model.save}


def classify(signal: Any, background: Any, *, context: Context | None = None, **options: Any) -> Classification:
    """Train ``classifier`` in ``folds`` folds, and judge it on held-out events.

    Each class is a Sample or an awkward array, or a list or dict of them. The further options are ``figure``
    ("punzi" or "asimov") and ``sigma`` for the best cut, and ``mass`` for the sculpting of that cut.
    """
    chosen, context = ClassifyOptions(**options), context or Context()
    training = Training.collect(chosen.classifier, signal, background, context, chosen.mass)
    model, events = training.fit(chosen.folds, context), training.events
    validation = Validation.of(model, events, context)
    cut = BestCut.of(validation.roc, chosen.figure, chosen.sigma)
    if chosen.mass is not None and events.spectator is not None:
        rows = events.labels == 0
        passes = validation.scores[rows] >= cut.threshold
        sculpting = Sculpting.of(chosen.mass, events.spectator[rows], events.weights[rows], passes, context.seed)
        cut = replace(cut, sculpting=sculpting)
    named = named_samples({"signal": [signal], "background": [background]})
    yields: dict[str, float] = {}
    for (path, _), total in zip(named, training.yields, strict=True):
        yields[path[:2][-1]] = yields.get(path[:2][-1], 0.0) + total
    metrics = validation.roc.auc, validation.auc_error, validation.overtraining_p
    return Classification(model, *metrics, yields, cut, validation)
