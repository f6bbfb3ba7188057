"""From samples to a model: collecting the inputs, forming the folds and training their members."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.ids import require_varied
from sideband.events.sample import Sample, as_samples
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier
from sideband.learning.inputs import Inputs
from sideband.learning.model import Model
from sideband.learning.negative import without_negative_weights
from sideband.learning.routing import Routing, fold_of
from sideband.learning.task import Labelled, Task
from sideband.learning.vocabulary import Vocabulary

MAX_FOLDS = 100
Folds = Annotated[int, Field(ge=2, le=MAX_FOLDS)]


@dataclass(frozen=True)
class Training:
    """A classifier, and the events that it will train on, in memory."""

    classifier: Classifier
    samples: list[Sample]
    events: Labelled
    yields: list[float]
    """Of each sample, before any cap."""

    @classmethod
    def collect(
        cls, classifier: Classifier, signal: Any, background: Any, context: Context, spectator: str | None = None
    ) -> Training:
        labelled = [(sample, label) for label, of in ((1, signal), (0, background)) for sample in as_samples(of)]
        if not labelled:
            raise InputError("there are no samples to train on")
        for sample, _ in labelled:
            cls.check(classifier, sample, context, spectator)
        readers = [(partial(_read, classifier, label, spectator), sample) for sample, label in labelled]
        collected = [_collect(*each, classifier.max_events, context) for each in readers]
        events = Labelled.concatenate([part for part, _ in collected])
        events.require_both_classes()
        for text, values in zip(classifier.expressions(), events.inputs.columns(), strict=True):
            if np.isnan(values).all():
                raise InputError(f"the feature {text!r} is missing in every event")
        return cls(classifier, [sample for sample, _ in labelled], events, [total for _, total in collected])

    @staticmethod
    def check(classifier: Classifier, sample: Sample, context: Context, spectator: str | None = None) -> None:
        """Try the inputs on every file, so that a mistake in the last one does not wait for all the others."""
        if not classifier.expressions():
            raise InputError(f"the classifier {classifier.name!r} has no 'features' to train on")
        for outline in sample.outlines():
            _read(classifier, 0, spectator, outline, context)

    def fit(self, folds: int, context: Context) -> Model:
        """One member for each fold, trained on the other folds. A single fold trains on everything."""
        events, classifier = self.events, self.classifier
        fold = fold_of(events.ids, folds)
        tasks = []
        for number in range(folds):
            rows = (fold != number) | (folds == 1)
            replace(events, weights=events.weights * rows).require_both_classes(f" outside fold {number}")
            tasks.append(Task(events, rows, context.seed * MAX_FOLDS + number, classifier.validation_fraction))
        train = partial(train_or_recall, classifier, context=context)
        if not classifier.signed_weights:
            tasks = without_negative_weights(tasks, train, context)
        routing = Routing(members=tuple((number,) for number in range(folds)))
        model = Model(classifier, tuple(train(tasks)), routing, Vocabulary.of(classifier, self.samples))
        return model.knowing(*self.samples) if folds > 1 else model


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
