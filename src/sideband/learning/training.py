"""From samples to a model: collecting the inputs, forming the folds and training their members."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.ids import require_varied
from sideband.events.sample import Sample, as_samples
from sideband.learning.classifier import Classifier
from sideband.learning.inputs import Inputs
from sideband.learning.members import MAX_FOLDS, train_members
from sideband.learning.mixtures import Mixtures
from sideband.learning.model import Model
from sideband.learning.task import Labelled
from sideband.learning.vocabulary import Vocabulary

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
        for text, values in zip(self.classifier.expressions(), self.events.inputs.columns(), strict=True):
            if np.isnan(values).all():
                raise InputError(f"the feature {text!r} is missing in every event")

    @classmethod
    def collect(
        cls, classifier: Classifier, signal: Any, background: Any, context: Context, spectator: str | None = None
    ) -> Training:
        labelled = [(sample, label) for label, of in ((1, signal), (0, background)) for sample in as_samples(of)]
        parts, yields = _gather(classifier, labelled, context, spectator)
        return cls(classifier, [sample for sample, _ in labelled], Labelled.concatenate(parts), yields)

    @classmethod
    def collect_mixtures(cls, classifier: Classifier, mixtures: Mixtures, context: Context) -> Training:
        samples = [as_samples(each) for each in mixtures.events]
        gathered = [_gather(classifier, [(sample, 0) for sample in own], context) for own in samples]
        events = mixtures.labelled(
            [Labelled.concatenate(parts) for parts, _ in gathered], not classifier.takes_fractions
        )
        return cls(classifier, [each for own in samples for each in own], events, [sum(own) for _, own in gathered])

    @staticmethod
    def check(classifier: Classifier, sample: Sample, context: Context, spectator: str | None = None) -> None:
        """Try the inputs on every file, so that a mistake in the last one does not wait for all the others."""
        if not classifier.expressions():
            raise InputError(f"the classifier {classifier.name!r} has no 'features' to train on")
        for outline in sample.outlines():
            _read(classifier, 0, spectator, outline, context)

    def fit(self, folds: int, context: Context, among: Array | bool = True) -> Model:
        """The model with so many folds, trained on the events of a mask."""
        self.classifier.require_ready(has_fractions=self.events.fractions is not None)
        members, routing, tuned = train_members(self.classifier, self.events, folds, context, among)
        model = Model(self.classifier, members, routing, Vocabulary.of(self.classifier, self.samples), tuned)
        return model.knowing(*self.samples) if folds > 1 else model


def _gather(
    classifier: Classifier, labelled: list[tuple[Sample, int]], context: Context, spectator: str | None = None
) -> tuple[list[Labelled], list[float]]:
    if not labelled:
        raise InputError("there are no samples to train on")
    for sample, _ in labelled:
        Training.check(classifier, sample, context, spectator)
    readers = ((partial(_read, classifier, label, spectator), sample) for sample, label in labelled)
    collected = [_collect(*each, classifier.max_events, context) for each in readers]
    return [part for part, _ in collected], [total for _, total in collected]


def _collect(
    read: Callable[[Sample, Context], Labelled], sample: Sample, most: int, context: Context
) -> tuple[Labelled, float]:
    """A sample's inputs and its yield. No order or chunk size changes which events a cap keeps."""
    kept: list[Labelled] = []
    signed = size = 0.0
    for part in context.map(read, sample.parts(context.chunk_size), "Reading"):
        kept.append(part)
        signed, size = signed + float(part.weights.sum()), size + np.abs(part.weights).sum()
        if sum(map(len, kept)) > 2 * most:
            kept = [Labelled.concatenate(kept).at_most(most, "cap")]
    events = Labelled.concatenate(kept).at_most(most, "cap")
    with within("" if sample.sources[0].in_memory else sample.sources[0].label):
        require_varied(events.ids)
    if len(events) >= most:
        events = replace(events, weights=events.weights * (size / np.abs(events.weights).sum()))
    return events, signed


def _read(classifier: Classifier, label: int, spectator: str | None, part: Sample, context: Context) -> Labelled:
    with part.open() as chunk:
        inputs = Inputs.evaluate(chunk.frame, classifier.features, classifier.collections())
        for text, values in zip(classifier.expressions(), inputs.columns(), strict=True):
            if count := np.count_nonzero(np.isinf(values)):
                raise InputError(f"the feature {text!r} is infinite {count:,} times. Bound it, as with clip(x, a, b).")
        labels = np.full(len(inputs), label, dtype=np.int8)
        carried = None if spectator is None else chunk.frame.flat(spectator).floats()
        events = Labelled(inputs, labels, chunk.weights(), chunk.ids(), carried)
        return events.where(events.weights != 0)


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
