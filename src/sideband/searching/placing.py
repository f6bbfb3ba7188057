"""Where each selected event goes: its score, its region, its observable, and whether it is blinded."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.chunk import Chunk
from sideband.events.column import Column
from sideband.events.ids import require_varied
from sideband.learning.inputs import Inputs
from sideband.learning.model import Model
from sideband.learning.routing import fold_of
from sideband.searching import blind_cut
from sideband.searching.options import Region


@dataclass(frozen=True)
class Layout:
    regions: Mapping[str, Region]
    blind: str | None
    scored: bool
    """Whether the search has a classifier. Until that is trained, every score is 0."""
    model: Model | None = None
    other_models: Sequence[Model] = ()
    """Of the other signals. What is blinded for one signal is blinded for all."""
    folds: Sequence[bool] = ()
    """If given, only the events of the marked folds are in any region."""


class Placed:
    """One chunk in a layout. Nothing is computed before it is asked for, the score least of all."""

    def __init__(self, layout: Layout, chunk: Chunk, context: Context) -> None:
        self.layout, self.chunk, self._context = layout, chunk, context
        placed = weakref.proxy(self)  # a cycle would keep the chunk in memory
        self.frame = chunk.frame.extended({}, {"score": lambda: Column(placed.scores)} if layout.scored else {})

    @cached_property
    def inputs(self) -> Inputs:
        assert self.layout.model is not None
        return self.layout.model.inputs(self.chunk)

    @cached_property
    def scores(self) -> Array:
        if (model := self.layout.model) is None:
            return np.zeros(self.frame.length)
        return model.predict(self.inputs, self.ids, self._context)

    @cached_property
    def ids(self) -> Array:
        ids = self.chunk.ids()
        if len(ids) >= 1000:
            require_varied(ids[:5000])
        return ids

    @cached_property
    def _inside(self) -> Array:
        """A row for each region."""
        inside = np.ones((len(self.layout.regions), self.frame.length), dtype=bool)
        if folds := self.layout.folds:
            inside &= np.array(folds)[fold_of(self.ids, len(folds))]
        for row, (name, region) in zip(inside, self.layout.regions.items(), strict=True):
            with within(f"region {name!r}"):
                for cut in region.cut:
                    row &= self.frame.flat(cut).true()
        return inside

    @cached_property
    def blinding(self) -> tuple[Array, Array]:
        """Which events are blinded, and for which of those that is only a precaution."""
        layout = self.layout
        if layout.blind is None:
            return (np.zeros(self.frame.length, dtype=bool),) * 2
        regions = dict(zip(layout.regions, self._inside, strict=True))
        found = [blind_cut.evaluate(layout.blind, self.chunk, self.frame, regions)]
        for model in layout.other_models:
            found.append(Placed(replace(layout, model=model, other_models=()), self.chunk, self._context).blinding)
        blinded, doubtful = np.logical_or.reduce(found)
        return blinded, doubtful

    @property
    def blinded(self) -> Array:
        return self.blinding[0]

    @cached_property
    def fitted(self) -> Array:
        return np.logical_or.reduce(self._inside)

    def values(self, among: Array | bool = True) -> list[tuple[Array, Array]]:
        """For each region, the rows of its events and their observable."""
        inside, names = self._inside & among, list(self.layout.regions)
        if (shared := inside.sum(axis=0) > 1).any():
            first, second = np.flatnonzero(inside[:, shared.argmax()])[:2]
            raise InputError(
                f"the regions {names[first]!r} and {names[second]!r} share events, which would count twice. "
                "Make their cuts exclusive."
            )
        found = []
        for row, (name, region) in zip(inside, self.layout.regions.items(), strict=True):
            with within(f"region {name!r}"):
                if region.observable == "score" and not self.frame.has("score"):
                    raise InputError("it needs an 'observable', or the search needs a 'classifier'")
                rows = np.flatnonzero(row)
                values = self.frame.flat(str(region.observable)).floats()[rows]
                if np.isnan(values).any():
                    raise InputError(
                        f"the observable {region.observable!r} is NaN or missing in some events. "
                        "Cut them, or use fill_missing(x, value)."
                    )
            found.append((rows, values))
        return found
