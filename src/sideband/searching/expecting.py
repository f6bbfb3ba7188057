"""The templates that a model gives, and the limit that they lead one to expect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sideband.core.context import Context
from sideband.core.methods import backend as named_backend
from sideband.inference.templates import Template, Templates
from sideband.learning.model import Model
from sideband.learning.task import Labelled
from sideband.learning.validation import Validation
from sideband.searching.assembling import Merged, merged
from sideband.searching.filling import Filled, Filler
from sideband.searching.grids import fine_grids, low_scores
from sideband.searching.options import SearchOptions
from sideband.searching.placing import Layout
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift, Shifts


@dataclass(frozen=True)
class Prediction:
    """One signal, the backgrounds, and what the systematics do to them."""

    options: SearchOptions
    signal: Sequence[Member]
    backgrounds: Sequence[Member]
    shifts: Shifts

    @property
    def own_shifts(self) -> dict[Member, Sequence[Shift]]:
        return {member: self.shifts.of[member] for member in (*self.signal, *self.backgrounds)}

    def filler(self, layout: Layout, validation: Validation | None, has_data: bool, context: Context) -> Filler:
        grids = fine_grids(layout, (self.signal, self.backgrounds), validation, context)
        return Filler(layout, grids, low_scores(validation) if validation and has_data else None)

    def templates(
        self, filler: Filler, filled: Mapping[str, Filled], data: str | None
    ) -> tuple[dict[str, Merged], Templates]:
        signal, backgrounds = self.signal[0].process, list(dict.fromkeys(member.process for member in self.backgrounds))
        regions = merged(filler, filled, signal, backgrounds)
        channels = {n: r.channel([signal, *backgrounds], data, self.shifts.systematics) for n, r in regions.items()}
        return regions, Templates(channels, signal, self.options.floating)

    def expected(self, model: Model, events: Labelled, context: Context, folds: Sequence[bool] = ()) -> Templates:
        """Without any data. If only some ``folds`` are used, they are scaled up to the whole."""
        layout = Layout(self.options.fitted_regions(), None, True, model, folds=folds)
        quiet = replace(context, progress=None)
        filler = self.filler(layout, Validation.of(model, events, context), False, quiet)
        _, templates = self.templates(filler, filler.fill(self.own_shifts, (), quiet), None)
        scale = 1 / float(np.mean(folds or True))
        return templates.mapped(lambda each: scaled(each, scale))

    def limit(self, templates: Templates, context: Context) -> float:
        """The median. The default back-end is asymptotic, since the noise of toys would hide small differences."""
        backend = self.options.backend or named_backend()
        return backend.limit(
            templates.workspace(), cl=self.options.cl, context=replace(context, progress=None)
        ).expected[2]


def scaled(template: Template, factors: np.ndarray | float) -> Template:
    variations = {name: (up * factors, down * factors) for name, (up, down) in template.variations.items()}
    return Template(template.nominal * factors, template.variance * factors**2, variations)
