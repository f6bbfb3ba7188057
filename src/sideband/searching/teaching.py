"""What a search's classifier trains on, and how its options or it itself are chosen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sideband.core.arrays import uniform
from sideband.core.context import Context
from sideband.core.errors import FitError, InputError, require, within
from sideband.events.sample import Sample
from sideband.learning.classifier import Classifier
from sideband.learning.model import Model
from sideband.learning.task import Labelled
from sideband.learning.training import Training
from sideband.learning.validation import Validation
from sideband.searching.expecting import Prediction
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift

_VARIED = 2 / 3  # of the training's weight
_COPIES = 5  # a variation with less than one over this of the weight has only some events, which bounds time and memory
_PILOT = 30_000  # events of each sample that measure what a variation does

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

    def _sample(self, member: Member, shift: Shift | None = None) -> Sample:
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
        return [replace(member, sample=self._sample(member)) for member, _ in self._labelled()]

    def _labelled(self) -> list[tuple[Member, int]]:
        return [(member, label) for label, own in ((1, self.signal), (0, self.backgrounds)) for member in own]

    def _judged(self) -> list[tuple[Member, int]]:
        """A classifier with a parameter is judged on this signal, whichever it trained on."""
        signal = self.prediction.signal if self.classifier.parameter else self.signal
        return [(member, label) for label, own in ((1, signal), (0, self.backgrounds)) for member in own]

    def variations(self) -> dict[Side, dict[Member, Shift]]:
        """Those that do more than scale a sample."""
        found: dict[Side, dict[Member, Shift]] = {}
        for member in dict.fromkeys(member for member, _ in (*self._labelled(), *self._judged())):
            for shift in self.shifts[member]:
                if shift.scale is None and shift.side != "vector":
                    found.setdefault((shift.parameter, shift.side), {})[member] = shift
        return found

    def _shares(self, aware: bool | Sequence[str], context: Context) -> dict[Side, float]:
        """Of the training. A variation's grows with how much it changes the loss of a classifier that never saw it.

        With equal shares, harmless variations would drown the few that matter.
        """
        sides = self.variations() if aware else {}
        stated = [name for name, each in self.prediction.shifts.systematics.items() if each.sides and aware]
        with within("aware"):
            if aware and not stated:
                raise InputError("there is no variation to train on. It needs a systematic with 'up' or 'down'.")
            for name in (names := stated if isinstance(aware, bool) else aware):
                require(name, stated, "systematic with 'up' or 'down' called")
                if all(side[0] != name for side in sides):
                    raise InputError(
                        f"{name!r} varies no sample of 'train'. Add one to its 'samples', or list the others here."
                    )
            sides = {side: own for side, own in sides.items() if side[0] in names}
            for member, shift in ((member, shift) for own in sides.values() for member, shift in own.items()):
                self._require_paired(member, shift, context)
        changes = np.ones(len(sides))
        if len(sides) > 1 and self.classifier.parameter is None:
            plain = self.classifier.supervised().but(tune=False, ensemble=1, decorrelate=())
            pilot = plain.learn(events := self.judged(context, most=_PILOT), 2, context)

            def loss(events: Labelled) -> float:
                margins = (1 - 2 * events.labels) * pilot.predict(events.inputs, events.ids, context)
                return float(np.average(np.logaddexp(0, margins), weights=events.balanced().weights))

            changes = (
                np.abs(np.array([loss(self.judged(context, own, _PILOT)) for own in sides.values()]) - loss(events))
                + 1e-12
            )
        return dict(zip(sides, (changes / changes.sum() * _VARIED).tolist(), strict=True))

    def _require_paired(self, member: Member, shift: Shift, context: Context) -> None:
        """An event and its variant in different folds would let the classifier remember what it is tested on."""
        if shift.sample is None:
            return
        with shift.sample.outlines()[0].open() as chunk:
            if chunk.rule:
                return
        wanted, samples = (
            self.classifier.wanted(),
            (self._sample(member, each).parts(5000)[0] for each in (None, shift)),
        )
        nominal, varied = (wanted.gather([(each, 0)], context)[0] for each in samples)
        _, first, second = np.intersect1d(nominal.ids, varied.ids, return_indices=True)
        pairs = zip(
            *(np.nan_to_num(each.inputs.features[rows].T) for each, rows in ((nominal, first), (varied, second))),
            strict=True,
        )
        if len(first) < 20 or not any(np.std(a - b) < 0.7 * np.std(a) for a, b in pairs):
            raise InputError(
                f"the events of {shift.parameter!r} have no event numbers, and do not match the nominal ones "
                "row by row. Set 'ids', or list the other systematics here."
            )

    def collect(self, aware: bool | Sequence[str], context: Context) -> Training:
        """The nominal events, and those of each variation at its share."""
        wanted, variations, shares = self.classifier.wanted(), self.variations(), self._shares(aware, context)
        nominal = {
            member: wanted.gather([(self._sample(member), label)], context)[0] for member, label in self._labelled()
        }
        totals: Counter[str] = Counter()
        for member in self.signal:
            totals[member.process] += nominal[member].weights.sum()
        parts = []
        for member, label in self._labelled():
            scale = (
                1 / abs(totals[member.process] or 1) if label and wanted.parameter else 1.0
            )  # each mass counts equally
            own = {side: share for side, share in shares.items() if member in variations[side]}
            parts.append(nominal[member].times(scale * (1 - sum(own.values()))))
            for side, share in own.items():
                events, _ = wanted.gather([(self._sample(member, variations[side][member]), label)], context)
                kept = min(_COPIES * share, 1)
                parts.append(events.where(uniform(events.ids, " ".join(side)) < kept).times(scale * share / kept))
        samples = [self._sample(member) for member, _ in self._labelled()]
        return Training(self.classifier, samples, wanted.completed(Labelled.concatenate(parts)), [])

    def judged(
        self, context: Context, shifts: Mapping[Member, Shift] | None = None, most: int | None = None
    ) -> Labelled:
        """This signal's events and the backgrounds', under some shifts, with any parameter at the signal's value."""
        wanted = self.classifier.wanted()
        samples = [(self._sample(member, (shifts or {}).get(member)), label) for member, label in self._judged()]
        events, _ = replace(wanted, max_events=most or wanted.max_events).gather(samples, context)
        if (value := self.value) is not None:
            events.inputs.features[:, -1] = value
        return events

    @property
    def value(self) -> float | None:
        """Of the parameter, at which every sample is scored. The data's own is not known."""
        if (name := self.classifier.parameter) is None:
            return None
        values = np.unique(
            np.concatenate([self._sample(each).parts(10_000)[0].numbers(name) for each in self.prediction.signal])
        )
        if len(values) != 1:
            raise InputError(
                f"the parameter {name!r} must have one value in the nominal signal, at which all is scored"
            )
        return float(values[0])

    def fit(self, training: Training, context: Context) -> Model:
        measure = partial(self._measure, self.value) if self.prediction.options.measure == "limit" else None
        return training.fit(self.prediction.options.folds, context, measure=measure).knowing(*self.scored)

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
        return Validation.of(
            self.finished(model, context), training.events if is_plain else self.judged(context), context
        )

    def _measure(
        self, value: float | None, model: Model, events: Labelled, folds: Sequence[bool], context: Context
    ) -> float:
        """A candidate that leaves some region without events has no limit, and loses."""
        try:
            templates = self.prediction.expected(
                model if value is None else model.at(value).flattened(events, context), events, context, folds
            )
            return -self.prediction.limit(templates, context)
        except (InputError, FitError):
            return -np.inf

    def inner_measures(self, training: Training, context: Context) -> Iterator[float]:
        """For each fold, the expected limit or the AUC in inner folds of the events that it trains on."""
        by_limit = self.prediction.options.measure == "limit"
        measure = partial(self._measure, self.value) if by_limit else None
        return map(abs, training.inner_measures(self.prediction.options.folds, context, measure))
