"""A search's classifier: its samples, its training, and the measure by which it is chosen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import FitError, InputError
from sideband.events.sample import Sample
from sideband.learning.classifier import Classifier
from sideband.learning.model import Model
from sideband.learning.task import Labelled
from sideband.learning.training import Training
from sideband.learning.tuning import Measure
from sideband.learning.validation import Validation
from sideband.searching.expecting import Prediction
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift

Side = tuple[str, str]


@dataclass(frozen=True)
class Teacher:
    """One classifier for one signal."""

    classifier: Classifier
    prediction: Prediction
    signal: Sequence[Member]
    backgrounds: Sequence[Member]
    """Of the training. With a parameter, ``signal`` has all the signals."""
    shifts: Mapping[Member, Sequence[Shift]]
    scored: Sequence[Sample]
    """Every sample that the model will be asked about."""

    def sample(self, member: Member, shift: Shift | None = None) -> Sample:
        sample = member.sample if shift is None else shift.applied(member.sample)
        stated = member.sample.reading and member.sample.reading.mass
        if self.classifier.parameter == "mass" and stated is not None and "mass" not in sample.fields:
            sample = sample.replace(
                selection=sample.selection.model_copy(
                    update={"define": sample.selection.define | {"mass": repr(stated)}}
                )
            )
        return sample.where(*self.prediction.options.train.cut)

    def members(self) -> list[Member]:
        """With the events that train."""
        return [replace(member, sample=self.sample(member)) for member, _ in self.labelled()]

    def labelled(self) -> list[tuple[Member, int]]:
        return [(member, label) for label, own in ((1, self.signal), (0, self.backgrounds)) for member in own]

    def _judged(self) -> list[tuple[Member, int]]:
        """A classifier with a parameter is judged on this signal, whichever it trained on."""
        signal = self.prediction.signal if self.classifier.parameter else self.signal
        return [(member, label) for label, own in ((1, signal), (0, self.backgrounds)) for member in own]

    def variations(self) -> dict[Side, dict[Member, Shift]]:
        """Those that do more than scale a sample."""
        found: dict[Side, dict[Member, Shift]] = {}
        for member in dict.fromkeys(member for member, _ in (*self.labelled(), *self._judged())):
            for shift in self.shifts[member]:
                if shift.scale is None and shift.side != "vector":
                    found.setdefault((shift.parameter, shift.side), {})[member] = shift
        return found

    def judged(
        self, context: Context, shifts: Mapping[Member, Shift] | None = None, most: int | None = None
    ) -> Labelled:
        """This signal's events and the backgrounds', under some shifts, with any parameter at the signal's value."""
        wanted = self.classifier.wanted()
        samples = [(self.sample(member, (shifts or {}).get(member)), label) for member, label in self._judged()]
        events, _ = replace(wanted, max_events=most or wanted.max_events).gather(samples, context)
        if (value := self.value) is not None:
            events.inputs.features[:, -1] = value
        return events

    @property
    def value(self) -> float | None:
        """Of the parameter, at which every sample is scored. The data's own is not known."""
        if (name := self.classifier.parameter) is None:
            return None
        firsts = (self.sample(member).parts(10_000)[0] for member in self.prediction.signal)
        values = np.unique(np.concatenate([each.numbers(name) for each in firsts]))
        if len(values) != 1:
            raise InputError(
                f"the parameter {name!r} must have one value in the nominal signal, at which all is scored"
            )
        return float(values[0])

    def fit(self, training: Training, context: Context) -> Model:
        model = training.fit(self.prediction.options.folds, context, measure=self._chosen_measure())
        return model.knowing(*self.scored)

    def finished(self, model: Model, context: Context) -> Model:
        """At this signal's value of any parameter, and decorrelated in the events that are fitted."""
        model = model if (value := self.value) is None else model.at(value)
        if not model.wanted.conditions or (value is None and self.prediction.options.train.is_all):
            return model
        fitted = self.prediction.signal if self.classifier.flat_for == "signal" else self.prediction.backgrounds
        labelled = [(each.sample, int(self.classifier.flat_for == "signal")) for each in fitted]
        return model.flattened(model.wanted.gather(labelled, context)[0], context)

    def validation(self, model: Model, training: Training, context: Context) -> Validation:
        """On nominal events alone."""
        is_plain = not self.prediction.options.aware and self.classifier.parameter is None
        events = training.events if is_plain else self.judged(context)
        return Validation.of(self.finished(model, context), events, context)

    def _chosen_measure(self) -> Measure | None:
        return partial(self._measure, self.value) if self.prediction.options.measure == "limit" else None

    def _measure(
        self, value: float | None, model: Model, events: Labelled, folds: Sequence[bool], context: Context
    ) -> float:
        """A candidate that leaves some region without events has no limit, and loses."""
        model = model if value is None else model.at(value).flattened(events, context)
        try:
            return -self.prediction.limit(self.prediction.expected(model, events, context, folds), context)
        except (InputError, FitError):
            return -np.inf

    def inner_measures(self, training: Training, context: Context) -> Iterator[float]:
        """For each fold, the expected limit or the AUC in inner folds of the events that it trains on."""
        return map(abs, training.inner_measures(self.prediction.options.folds, context, self._chosen_measure()))
