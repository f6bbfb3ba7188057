"""``sideband.search``: the steps of a search, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import InputError, require, within
from sideband.core.methods import backend as named_backend
from sideband.events.sample import Sample, named_samples
from sideband.inference.templates import Templates
from sideband.learning.training import Training
from sideband.learning.validation import Validation
from sideband.searching import checks
from sideband.searching.assembling import merged
from sideband.searching.blinding import Blinded, require_apart
from sideband.searching.filling import Filler
from sideband.searching.grids import fine_grids, low_scores
from sideband.searching.options import SearchOptions
from sideband.searching.placing import Layout
from sideband.searching.result import SearchResult
from sideband.searching.scan import SignalScan
from sideband.searching.statistics import Statistics, default_backend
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
        if twice := [name for name in names if names.count(name) > 1]:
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
        options = self.options
        layout = Layout(options.fitted_regions(), options.blind, options.classifier is not None)
        self._check(layout, replace(context, executor=None, progress=None))
        trained, results = {}, {}
        for name in self.signals if options.classifier else ():
            with within(f"signal {name!r}" if len(self.signals) > 1 else ""):
                trained[name] = self._train(name, context)
        for name in self.signals:
            own = trained.get(name)
            others = [each.model for each in trained.values() if each is not own]
            with within(f"signal {name!r}" if len(self.signals) > 1 else ""):
                results[name] = self._one(
                    name, own, replace(layout, model=own.model if own else None, other_models=others), context
                )
        return SignalScan(results) if len(results) > 1 else next(iter(results.values()))

    def _check(self, layout: Layout, context: Context) -> None:
        """Try every expression on every file, before any training."""
        Filler(layout, [np.arange(2.0)] * len(layout.regions)).fill(self.shifts.of, self.data, context, dry=True)
        if (classifier := self.options.classifier) is not None:
            classifier.require_ready(has_fractions=False)
            for sample in self._scored(list(self.shifts.of)):
                classifier.wanted().check(sample)

    def _scored(self, predicted: Sequence[Member]) -> list[Sample]:
        alternatives = (shift.sample for member in predicted for shift in self.shifts.of[member])
        own = [member.sample for member in (*predicted, *self.data)]
        return own + [sample for sample in alternatives if sample is not None]

    def _training(self, signal: str) -> list[list[Member]]:
        train, classes = self.options.train, []
        for stated, fitted in ((train.signal, self.signals[signal]), (train.backgrounds, self.backgrounds)):
            chosen = fitted if stated is None else members(_processes(stated, "training"))
            classes.append([replace(member, sample=member.sample.where(*train.cut)) for member in chosen])
        return classes

    def _train(self, signal: str, context: Context) -> Validation:
        assert self.options.classifier is not None
        first, second = ([member.sample for member in each] for each in self._training(signal))
        training = Training.collect(self.options.classifier, first, second, context)
        model = training.fit(self.options.folds, context).knowing(
            *self._scored([*self.signals[signal], *self.backgrounds])
        )
        return Validation.of(model, training.events, context)

    def _one(self, signal: str, validation: Validation | None, layout: Layout, context: Context) -> SearchResult:
        options, predicted = self.options, [*self.signals[signal], *self.backgrounds]
        trained = [member for each in self._training(signal) for member in each if validation]
        require_apart(layout, predicted, trained, self.data, context)
        grids = fine_grids(layout, (self.signals[signal], self.backgrounds), validation, context)
        filler = Filler(layout, grids, low_scores(validation) if validation and self.data else None)
        filled = filler.fill({member: self.shifts.of[member] for member in predicted}, self.data, context)
        backgrounds = list(dict.fromkeys(member.process for member in self.backgrounds))
        checks.require_sound_subtractions(self.backgrounds, self.shifts.systematics, filler, filled)
        regions = merged(filler, filled, signal, backgrounds)
        data = self.data[0].process if self.data else None
        channels = {n: r.channel([signal, *backgrounds], data, self.shifts.systematics) for n, r in regions.items()}
        templates = Templates(channels, signal, options.floating)

        backend, blinded = options.backend or default_backend(templates), None
        if self.data and options.blind:
            blinded = Blinded.of(templates, regions, options.backend or named_backend(), context)
            templates = blinded.completed
        checks.require_some_data(templates)
        statistics = Statistics.of(templates, bool(self.data) and not blinded, backend, options.cl, context)
        return SearchResult(
            templates=templates,
            workspace=statistics.workspace,
            limit=statistics.limit,
            significance=statistics.significance,
            fit=replace(statistics.fit, goodness_of_fit=blinded.goodness_of_fit) if blinded else statistics.fit,
            backend=backend.name,
            validation=validation,
            data=data,
            blinded=blinded,
            signal_samples=[member.sample for member in self.signals[signal]],
            systematics=self.shifts.systematics,
            merged=regions,
            low_scores=(filler.low, filled) if filler.low else None,
        )
