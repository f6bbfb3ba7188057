"""From samples to a model: collecting the inputs, forming the folds and training their members."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.events.sample import Sample, as_samples
from sideband.learning.classifier import Classifier
from sideband.learning.members import MAX_FOLDS, nested_folds, with_members
from sideband.learning.mixtures import Mixtures
from sideband.learning.model import Model
from sideband.learning.task import Labelled
from sideband.learning.tuning import Measure, Nested

Folds = Annotated[int, Field(ge=2, le=MAX_FOLDS)]


@dataclass(frozen=True)
class Training:
    """A classifier, and the events that it will train on, in memory."""

    classifier: Classifier
    samples: list[Sample]
    events: Labelled
    yields: list[float]
    """Of each sample or mixture, before any cap."""

    def __post_init__(self) -> None:
        self.events.require_both_classes()

    @classmethod
    def collect(
        cls, classifier: Classifier, signal: Any, background: Any, context: Context, spectator: str | None = None
    ) -> Training:
        classifier.require_ready(has_fractions=True)
        if classifier.parameter and Model.blank(classifier).wanted.conditions:
            raise InputError(
                "only a search, which fixes its value, can combine a 'parameter' with the quantile transform"
            )
        labelled = [(sample, label) for label, of in ((1, signal), (0, background)) for sample in as_samples(of)]
        events, yields = classifier.wanted().gather(labelled, context, spectator)
        return cls(classifier, [sample for sample, _ in labelled], classifier.wanted().completed(events), yields)

    @classmethod
    def collect_mixtures(cls, classifier: Classifier, mixtures: Mixtures, context: Context) -> Training:
        classifier.require_ready(has_fractions=True)
        samples, wanted = [as_samples(each) for each in mixtures.events], classifier.wanted()
        gathered = [wanted.gather([(sample, 0) for sample in own], context) for own in samples]
        events = wanted.completed(mixtures.labelled([each for each, _ in gathered], not classifier.takes_fractions))
        return cls(classifier, [each for own in samples for each in own], events, [sum(own) for _, own in gathered])

    def _nested(self, folds: int, context: Context, among: Array | bool, measure: Measure | None) -> list[Nested]:
        self.classifier.require_ready(has_fractions=self.events.fractions is not None)
        shared = Model.recalling(self.classifier.wanted(), self.samples, self.events)
        blank = Model.blank(self.classifier, **shared)
        return nested_folds(blank, self.events, folds, context, among, measure)

    def fit(self, folds: int, context: Context, among: Array | bool = True, measure: Measure | None = None) -> Model:
        """The model with so many folds, trained on the events of a mask. Tuning goes by the measure, or the AUC."""
        model = with_members(self._nested(folds, context, among, measure), context)
        return model.flattened(self.events, context).knowing(*self.samples)

    def inner_measures(self, folds: int, context: Context, measure: Measure | None) -> Iterator[float]:
        """For each fold, the untuned classifier's measure in inner folds of the events that it trains on."""
        return context.map(_judged, self._nested(folds, context, True, measure), "Comparing")


def _judged(nested: Nested, context: Context) -> float:
    return nested.judge({}, context)


@dataclass(frozen=True)
class KFold:
    """k-fold training: every event is scored by a member that never saw it, chosen by the event's id."""

    classifier: Classifier
    k: int = 5

    def __post_init__(self) -> None:
        if not isinstance(self.classifier, Classifier):
            raise InputError("KFold takes a classifier, such as sideband.classifier('bdt', features=[...])")
        if not isinstance(self.k, int) or not 2 <= self.k <= MAX_FOLDS:
            raise InputError(f"the number of folds must be from 2 to {MAX_FOLDS}, not {self.k!r}")

    def fit(self, signal: Any, background: Any, context: Context | None = None) -> Model:
        """Train the members. Each class is a Sample or an awkward array, or a list or dict of Samples."""
        context = context or Context()
        return Training.collect(self.classifier, signal, background, context).fit(self.k, context)

    def fit_mixtures(self, mixtures: Any, context: Context | None = None) -> Model:
        """Train without labels, on pairs of events and their signal fraction. Two mixtures may have None."""
        context = context or Context()
        return Training.collect_mixtures(self.classifier, Mixtures.of(mixtures), context).fit(self.k, context)
