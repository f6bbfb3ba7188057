"""Moving each event's columns, within their bounds, to where its score is worst."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sideband.core.arrays import Array, mix, uniform
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.column import Column, aligned, ranges
from sideband.events.frame import Frame
from sideband.events.names import canonical
from sideband.learning.inputs import Inputs
from sideband.learning.model import Model

_STEPS = (1.0, 1.0, 0.5)  # of the bound, in each sweep
_LEADING = 4  # particles that a search moves one at a time
_NUDGE = 0.01  # of the bound, for the inputs' derivatives


@dataclass(frozen=True)
class Movable:
    """A column, and how far each of its values may move."""

    column: Column
    bounds: Array
    owners: Array
    places: Array
    """Each value's event, and its position there."""

    @classmethod
    def of(cls, frame: Frame, name: str, size: str) -> Movable:
        column = frame.column(name)
        known = column.values[~np.isnan(column.values)] if column.kind == "f" else column.values
        if column.kind != "f" or (len(known) > 20 and np.all(known == np.round(known))):
            raise InputError(f"{name!r} is discrete, so it cannot be perturbed a little")
        (_, sizes), counts = aligned([column, frame.column(size)])
        if len(counts) != len(column.counts) or len(counts) > 1:
            raise InputError(f"{name!r} and its size {size!r} must have one value for each event or for each particle")
        each = counts[0] if counts else np.ones(frame.length, dtype=int)
        bounds = np.broadcast_to(np.nan_to_num(np.abs(sizes.floats())), column.values.shape)
        if len(bounds) > 20 and not bounds.any():
            raise InputError(f"the size {size!r} of {name!r} is zero or missing everywhere")
        return cls(column, bounds, np.repeat(np.arange(frame.length), each), ranges(np.zeros_like(each), each))

    def moved(self, shifts: Array) -> Column:
        return Column(self.column.values + shifts * self.bounds, self.column.counts)


Shifts = dict[str, Array]
"""For each column, each value's shift as a share of its bound."""


class Perturber:
    def __init__(
        self, model: Model, frame: Frame, ids: Array | None, sizes: Mapping[str, str], context: Context
    ) -> None:
        self._model, self._frame, self._ids, self._context = model, frame, ids, context
        with within("perturb"):
            self._movables = {frame.key(name): Movable.of(frame, name, size) for name, size in sizes.items()}
            model.inputs_of(fresh := frame.varied({}))
            if idle := [key for key in self._movables if canonical(key) not in fresh.used]:
                raise InputError(f"no input of the classifier depends on {idle[0]!r}")
        self.none = {key: np.zeros(len(each.owners)) for key, each in self._movables.items()}

    def frame(self, shifts: Shifts) -> Frame:
        return self._frame.extended({}, {key: partial(each.moved, shifts[key]) for key, each in self._movables.items()})

    def _inputs(self, shifts: Shifts) -> Inputs:
        return self._model.inputs_of(self.frame(shifts))

    def scores(self, shifts: Shifts) -> Array:
        return self._model.predict(self._inputs(shifts), self._ids, self._context)

    def random(self, ids: Array) -> Shifts:
        """Every value at one end of its bound."""
        return {
            key: np.sign(
                uniform(mix(ids[each.owners]) + each.places.astype(np.uint64), f"{key} {self._context.seed}") - 0.5
            )
            for key, each in self._movables.items()
        }

    def worst(self, direction: int) -> Shifts:
        """The shifts that raise the scores most, or with -1 lower them. An event takes only the moves that help."""
        shifts = dict(self.none)
        best = direction * self.scores(shifts)
        for step in _STEPS:
            for move in self._moves(shifts, direction):
                self._context.check()
                tried = shifts | {key: np.clip(shifts[key] + step * signs, -1, 1) for key, signs in move.items()}
                better = (scores := direction * self.scores(tried)) > best
                shifts |= {key: np.where(better[self._movables[key].owners], tried[key], shifts[key]) for key in move}
                best = np.maximum(best, scores)
        return shifts

    def _moves(self, shifts: Shifts, direction: int) -> Iterator[Shifts]:
        """Along the gradient's signs where the model has one, and else each way along each column."""
        slopes = self._slopes(shifts)
        if slopes:
            yield {key: direction * np.sign(each) for key, each in slopes.items()}
        for key, each in self._movables.items():
            groups = np.minimum(each.places, _LEADING)
            for group, sign in ((group, sign) for group in np.unique(groups) for sign in (2, -2) if key not in slopes):
                yield {key: sign * (groups == group)}

    def _slopes(self, shifts: Shifts) -> Shifts:
        """By the chain rule, for the columns whose values each change only their own event's or particle's inputs."""
        inputs = self._inputs(shifts)
        gradients = self._model.gradients(inputs, self._ids, self._context)
        found = {}
        for key, each in self._movables.items() if gradients is not None else ():
            nudged = self._inputs(shifts | {key: shifts[key] + _NUDGE})
            if gradients is not None and (slopes := _chained(each, inputs, nudged, gradients)) is not None:
                found[key] = slopes
        return found


def _chained(movable: Movable, inputs: Inputs, nudged: Inputs, gradients: Inputs) -> Array | None:
    if any(not np.array_equal(a.counts, b.counts) for a, b in zip(inputs.particles, nudged.particles, strict=True)):
        return None
    matrices = zip(inputs.matrices(), nudged.matrices(), gradients.matrices(), strict=True)
    flat, *changes = (np.nan_to_num((after - before) * slopes).sum(axis=1) for before, after, slopes in matrices)
    pairs: Sequence[tuple[Array, Array, Array]] = [
        (p.counts, p.owners, own) for p, own in zip(inputs.particles, changes, strict=True)
    ]
    if not movable.column.counts:
        return flat + sum(np.bincount(owners, own, len(flat)) for _, owners, own in pairs)
    own = [change for counts, _, change in pairs if change.any() and np.array_equal(counts, movable.column.counts[0])]
    return np.sum(own, axis=0) if own else None
