"""One signal's search, trained and ready to fill, and its way from the filled sums to the result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sideband.core.context import Context
from sideband.core.methods import backend as named_backend
from sideband.inference.templates import Templates
from sideband.inference.workspace import Workspace
from sideband.learning.adversary import attack
from sideband.learning.training import Training
from sideband.learning.validation import Validation
from sideband.searching import checks
from sideband.searching.assembling import Merged
from sideband.searching.blinding import Blinded, require_apart
from sideband.searching.budget import Budget
from sideband.searching.choice import Choice
from sideband.searching.expecting import Prediction
from sideband.searching.filling import Filled, Filler, Reading
from sideband.searching.placing import Layout
from sideband.searching.result import SearchResult
from sideband.searching.statistics import Statistics, default_backend
from sideband.searching.teaching import Teacher
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift


@dataclass(frozen=True)
class Taught:
    teacher: Teacher
    training: Training
    validation: Validation
    choice: Choice | None


@dataclass(frozen=True)
class Prepared:
    prediction: Prediction
    taught: Taught | None
    filler: Filler
    data: Sequence[Member]

    @classmethod
    def of(
        cls, prediction: Prediction, taught: Taught | None, layout: Layout, data: Sequence[Member], context: Context
    ) -> Prepared:
        moved = (
            (m, each)
            for m, own in prediction.own_shifts.items()
            for each in own
            if m.sample.is_data and each.scale is None
        )
        others = [replace(m, sample=each.applied(m.sample)) for m, each in moved if each.columns or not each.factor]
        require_apart(
            layout, list(prediction.own_shifts), others + (taught.teacher.members() if taught else []), data, context
        )
        return cls(
            prediction,
            taught,
            prediction.filler(layout, taught.validation if taught else None, bool(data), context),
            data,
        )

    @property
    def shifts(self) -> dict[Member, Sequence[Shift]]:
        return self.prediction.own_shifts

    @property
    def readings(self) -> list[Reading]:
        return Reading.all(self.shifts, self.data)

    def fill(self, context: Context) -> dict[str, Filled]:
        return self.filler.fill(self.shifts, self.data, context)

    def _templates(
        self, filled: Mapping[str, Filled], context: Context
    ) -> tuple[dict[str, Merged], Templates, Blinded | None]:
        prediction, options, blinded = self.prediction, self.prediction.options, None
        checks.require_sound_subtractions(prediction.backgrounds, prediction.shifts.systematics, self.filler, filled)
        regions, templates = prediction.templates(self.filler, filled, self.data[0].process if self.data else None)
        if self.data and options.blind:
            blinded = Blinded.of(templates, regions, options.backend or named_backend(), context)
            templates = blinded.completed
        checks.require_some_data(templates)
        return regions, templates, blinded

    def workspace(self, filled: Mapping[str, Filled], context: Context) -> Workspace:
        return self._templates(filled, context)[1].workspace()

    def result(self, filled: Mapping[str, Filled], context: Context) -> SearchResult:
        prediction, options, taught = self.prediction, self.prediction.options, self.taught
        regions, templates, blinded = self._templates(filled, context)
        backend, budget, adversary = options.backend or default_backend(templates), None, None
        statistics = Statistics.of(templates, bool(self.data) and not blinded, backend, options.cl, context)
        classes = [[member.sample for member in each] for each in (prediction.signal, prediction.backgrounds)]
        if taught and options.budget:
            budget = Budget.of(options.budget, taught.teacher, taught.training, taught.validation, context)
        if taught and options.adversary:
            adversary = attack(
                taught.validation.model, classes[0], classes[1], context=context, **dict(options.adversary)
            )
        return SearchResult(
            templates=templates,
            workspace=statistics.workspace,
            limit=statistics.limit,
            significance=statistics.significance,
            fit=replace(statistics.fit, goodness_of_fit=blinded.goodness_of_fit) if blinded else statistics.fit,
            backend=backend.name,
            validation=taught.validation if taught else None,
            data=self.data[0].process if self.data else None,
            blinded=blinded,
            signal_samples=classes[0],
            systematics=prediction.shifts.systematics,
            merged=regions,
            low_scores=(self.filler.low, filled) if self.filler.low else None,
            choice=taught.choice if taught else None,
            budget=budget,
            adversary=adversary,
        )
