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
from sideband.searching.assembling import merged
from sideband.searching.blinding import Blinded, require_apart
from sideband.searching.filling import Filler
from sideband.searching.grids import fine_grids, low_scores
from sideband.searching.members import Member, members
from sideband.searching.options import SearchOptions
from sideband.searching.placing import Layout
from sideband.searching.result import SearchResult
from sideband.searching.scan import SignalScan
from sideband.searching.shifts import Shifts
from sideband.searching.statistics import Statistics, default_backend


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
        return cls(
            options,
            {name: [member for member in predicted if member.process == name] for name in signals},
            [member for member in predicted if member.process in backgrounds],
            members(data),
            Shifts.plan(options.systematics, predicted),
        )

    def run(self, context: Context) -> SearchResult | SignalScan:
        options = self.options
        layout = Layout(options.fitted_regions(), options.blind, options.classifier is not None)
        self._check(layout, replace(context, executor=None, progress=None))
        results = {}
        for name in self.signals:
            with within(f"signal {name!r}" if len(self.signals) > 1 else ""):
                results[name] = self._one(name, layout, context)
        return SignalScan(results) if len(results) > 1 else next(iter(results.values()))

    def _check(self, layout: Layout, context: Context) -> None:
        """Try every expression on every file, before any training."""
        Filler(layout, [np.arange(2.0)] * len(layout.regions)).fill(self.shifts.of, self.data, context, dry=True)
        if (classifier := self.options.classifier) is not None:
            classifier.require_ready(has_fractions=False)
            for sample in self._scored(list(self.shifts.of)):
                Training.check(classifier, sample, context)

    def _scored(self, predicted: Sequence[Member]) -> list[Sample]:
        alternatives = (shift.sample for member in predicted for shift in self.shifts.of[member])
        own = [member.sample for member in (*predicted, *self.data)]
        return own + [sample for sample in alternatives if sample is not None]

    def _training(self, stated: Any, fitted: Sequence[Member]) -> list[Member]:
        chosen = fitted if stated is None else members(_processes(stated, "training"))
        return [replace(member, sample=member.sample.where(*self.options.train.cut)) for member in chosen]

    def _one(self, signal: str, layout: Layout, context: Context) -> SearchResult:
        options, predicted = self.options, [*self.signals[signal], *self.backgrounds]
        validation, trained = None, []
        if options.classifier is not None:
            classes = (
                self._training(options.train.signal, self.signals[signal]),
                self._training(options.train.backgrounds, self.backgrounds),
            )
            first, second = ([member.sample for member in each] for each in classes)
            training = Training.collect(options.classifier, first, second, context)
            model = training.fit(options.folds, context).knowing(*self._scored(predicted))
            validation, layout = Validation.of(model, training.events, context), replace(layout, model=model)
            trained = [member for each in classes for member in each]
        require_apart(layout, predicted, trained, self.data, context)

        grids = fine_grids(layout, (self.signals[signal], self.backgrounds), validation, context)
        filler = Filler(layout, grids, low_scores(validation) if validation and self.data else None)
        filled = filler.fill({member: self.shifts.of[member] for member in predicted}, self.data, context)
        backgrounds = list(dict.fromkeys(member.process for member in self.backgrounds))
        self._require_positive(filler, filled)
        regions = merged(filler, filled, signal, backgrounds)
        data = self.data[0].process if self.data else None
        channels = {n: r.channel([signal, *backgrounds], data, self.shifts.systematics) for n, r in regions.items()}
        templates = Templates(channels, signal, options.floating)

        backend, blinded = options.backend or default_backend(templates), None
        if self.data and options.blind:
            blinded = Blinded.of(templates, regions, options.backend or named_backend(), context)
            templates = blinded.completed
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

    def _require_positive(self, filler: Filler, filled: Mapping[str, Any]) -> None:
        for process in {member.process for member in self.backgrounds if member.sample.scale < 0}:
            totals = np.add.reduceat(filled[process].sums["nominal"].sum(axis=1), filler.offsets[:-1])
            for region, total in zip(filler.layout.regions, totals, strict=True):
                if total < 0:
                    raise InputError(
                        f"{process!r} is {total:.4g} in the region {region!r}: "
                        "the simulation that is subtracted outweighs the data"
                    )
