"""``sideband.search``: the steps of a search, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import InputError, require, within
from sideband.events.sample import Sample, named_samples
from sideband.learning.classifier import Classifier
from sideband.learning.model import Model
from sideband.learning.training import Training
from sideband.searching import checks
from sideband.searching.aware import collect
from sideband.searching.choice import Choice
from sideband.searching.expecting import Prediction
from sideband.searching.filling import Filled, Filler
from sideband.searching.options import SearchOptions
from sideband.searching.placing import Layout
from sideband.searching.prepared import Prepared, Taught
from sideband.searching.result import SearchResult
from sideband.searching.scan import SignalScan
from sideband.searching.teaching import Teacher
from sideband.systematics.members import Member, members
from sideband.systematics.shifts import Shifts


def search(signal: Any, backgrounds: Any, data: Any = None, *, context: Context | None = None, **options: Any) -> Any:
    """Train a classifier in folds, fill templates with their systematics, and set a limit on the signal strength.

    ``signal``, ``data`` and each value of ``backgrounds`` is a Sample, an awkward array, or a list of them. A dict of
    several signals gives a ``SignalScan``, with a classifier for each; otherwise the result is a ``SearchResult``.
    The options are the keys of a job file's ``search`` section, such as ``classifier`` and ``systematics``.
    """
    processes = (_processes(signal, "signal"), _processes(backgrounds, "background"))
    return Search.plan(*processes, _processes(data, "data"), SearchOptions(**options)).run(context or Context())


def _processes(events: Any, role: str) -> dict[str, Any]:
    if events is None:
        return {}
    by_name = isinstance(events, Mapping) and all(path for path, _ in named_samples(events))
    return {str(name): each for name, each in events.items()} if by_name and role != "data" else {role: events}


@dataclass(frozen=True)
class Search:
    options: SearchOptions
    signals: Mapping[str, Sequence[Member]]
    backgrounds: Sequence[Member]
    data: Sequence[Member]
    shifts: Shifts

    @classmethod
    def plan(
        cls, signals: Mapping[str, Any], backgrounds: Mapping[str, Any], data: Mapping[str, Any], options: SearchOptions
    ) -> Search:
        names = [*signals, *backgrounds, *data]
        if not signals or not backgrounds:
            raise InputError("a search needs a signal and at least one background")
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{twice[0]!r} has two roles among the signal, the backgrounds and the data")
        with within("floating"):
            for name in options.floating:
                require(name, backgrounds, "background")
        predicted = members({**signals, **backgrounds})
        simulated, observed = [member for member in predicted if member.process in backgrounds], members(data)
        for each in (simulated, observed):
            checks.require_distinct(each)
        return cls(
            options,
            {name: [member for member in predicted if member.process == name] for name in signals},
            simulated,
            observed,
            Shifts.plan(options.systematics, predicted),
        )

    def run(self, context: Context) -> SearchResult | SignalScan:
        prepared = self.prepare(context)
        return self.conclude(prepared, lambda name: prepared[name].fill(context), context)

    def prepare(self, context: Context) -> dict[str, Prepared]:
        """All that comes before the filling, for each signal."""
        options = self.options
        layout = Layout(options.fitted_regions(), options.blind, bool(options.recipes))
        self._check(layout, replace(context, executor=None, progress=None))
        taught, prepared = {}, {}
        shared: dict[str, tuple[Training, Model]] = {}
        for name in self.signals if options.recipes else ():
            with self._within(name):
                taught[name] = self._teach(name, shared, context)
        for name in self.signals:
            own = taught.get(name)
            others = [each.validation.model for each in taught.values() if each is not own]
            with self._within(name):
                placed = replace(layout, model=own.validation.model if own else None, other_models=others)
                prepared[name] = Prepared.of(self._prediction(name), own, placed, self.data, context)
        return prepared

    def conclude(
        self, prepared: Mapping[str, Prepared], sums: Callable[[str], Mapping[str, Filled]], context: Context
    ) -> SearchResult | SignalScan:
        """The result, from each signal's sums, wherever those were filled."""
        results = {}
        for name, each in prepared.items():
            with self._within(name):
                results[name] = each.result(sums(name), context)
        return SignalScan(results) if len(results) > 1 else next(iter(results.values()))

    def _within(self, signal: str) -> AbstractContextManager[None]:
        return within(f"signal {signal!r}" if len(self.signals) > 1 else "")

    def _check(self, layout: Layout, context: Context) -> None:
        """Try every expression on every file, before any training."""
        Filler(layout, [np.arange(2.0)] * len(layout.regions)).fill(self.shifts.of, self.data, context, dry=True)
        for name, classifier in self.options.recipes.items():
            with within(name and f"classifier {name!r}"):
                classifier.require_ready(has_fractions=False)
                for sample in self._scored(list(self.shifts.of)):
                    Model.blank(classifier).wanted.check(sample)
                checks.require_measured(classifier, self.backgrounds[0].sample)
                if self.options.adversary:
                    self.options.adversary.check(classifier, [member.sample for member in self.shifts.of])

    def _scored(self, predicted: Sequence[Member]) -> list[Sample]:
        alternatives = (shift.sample for member in predicted for shift in self.shifts.of[member])
        own = [member.sample for member in (*predicted, *self.data)]
        return own + [sample for sample in alternatives if sample is not None]

    def _prediction(self, signal: str) -> Prediction:
        return Prediction(self.options, self.signals[signal], self.backgrounds, self.shifts)

    def _teacher(self, signal: str, classifier: Classifier) -> Teacher:
        """A classifier with a parameter learns from all the signals."""
        options, everyone = self.options, [member for own in self.signals.values() for member in own]
        fitted = everyone if classifier.parameter else self.signals[signal], self.backgrounds
        stated = zip((options.train.signal, options.train.backgrounds), fitted, strict=True)
        first, second = (own if events is None else members(_processes(events, "training")) for events, own in stated)
        shifts = self.shifts.of
        if others := [member for member in (*first, *second) if member not in shifts]:
            systematics = options.systematics if options.aware or options.budget else {}
            shifts = Shifts.plan(systematics, [*shifts, *others]).of
        return Teacher(
            classifier, self._prediction(signal), first, second, shifts, self._scored([*fitted[0], *fitted[1]])
        )

    def _teach(self, signal: str, shared: dict[str, tuple[Training, Model]], context: Context) -> Taught:
        """``shared`` keeps the trainings that serve every signal."""
        teachers = {name: self._teacher(signal, each) for name, each in self.options.recipes.items()}
        choice, aware = None, self.options.aware
        if len(teachers) > 1:
            measured = {
                n: np.fromiter(t.inner_measures(collect(t, aware, context), context), float)
                for n, t in teachers.items()
            }
            choice = Choice(self.options.measure, measured)
        teacher = teachers[best := choice.best if choice else next(iter(teachers))]
        if best not in shared or not teacher.classifier.parameter:
            shared[best] = (training := collect(teacher, aware, context)), teacher.fit(training, context)
        training, model = shared[best]
        return Taught(teacher, training, teacher.validation(model, training, context), choice)
