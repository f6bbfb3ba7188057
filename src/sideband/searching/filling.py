"""One pass over the events that fills every region's fine bins, under every variation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.histograms import sums
from sideband.events.chunk import Chunk
from sideband.events.sample import Sample
from sideband.learning.routing import fold_of
from sideband.searching.placing import Layout, Placed
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift

GROUPS = 16
"""Each bin is filled apart for so many groups of events, whose spread measures a variation's noise."""


@dataclass(frozen=True)
class LowScores:
    """The bins in which data and prediction are compared below a score at which the signal begins."""

    below: float
    score: Array
    features: Mapping[int, Array]


@dataclass
class Filled:
    """Sums over events. The first axis runs over the fine bins of all regions."""

    sums: dict[str, Array] = field(default_factory=dict)
    """nominal (by group) and variance; what blinding leaves visible or doubtful; the comparisons at low scores."""
    changes: dict[tuple[str, str], Array] = field(default_factory=dict)
    """The varied less the nominal yield by group, or by a vector's entry, for each parameter and side."""
    moving: set[str] = field(default_factory=set)
    """The parameters that move events, and do not merely weight them."""

    def __add__(self, other: Filled) -> Filled:
        for side in self.changes.keys() & other.changes.keys():
            if self.changes[side].shape != other.changes[side].shape:
                raise InputError(f"systematic {side[0]!r}: its list of weights differs in length between files")
        totals = self.sums | {key: self.sums.get(key, 0) + values for key, values in other.sums.items()}
        changes = self.changes | {side: self.changes.get(side, 0) + values for side, values in other.changes.items()}
        return Filled(totals, changes, self.moving | other.moving)


@dataclass(frozen=True)
class Reading:
    """Events to go through once, and the shifts to fill from them."""

    member: Member
    sample: Sample
    shifts: Sequence[Shift]
    is_data: bool = False

    @classmethod
    def all(cls, shifts: Mapping[Member, Sequence[Shift]], data: Sequence[Member]) -> list[Reading]:
        found = []
        for member, own in shifts.items():
            found.append(
                cls(member, member.sample, [each for each in own if each.sample is None and each.scale is None])
            )
            found += [cls(member, each.sample, [each]) for each in own if each.sample is not None]
        return found + [cls(member, member.sample, [], True) for member in data]


@dataclass(frozen=True)
class Filler:
    layout: Layout
    edges: Sequence[Array]
    low: LowScores | None = None

    @property
    def offsets(self) -> Array:
        """Where each region's fine bins begin, and where the last one's end."""
        return np.cumsum([0, *(len(edges) - 1 for edges in self.edges)])

    def fill(
        self, shifts: Mapping[Member, Sequence[Shift]], data: Sequence[Member], context: Context, dry: bool = False
    ) -> dict[str, Filled]:
        """Each process's sums. A dry run checks every expression against every file, and reads next to nothing."""
        tasks = [
            replace(reading, sample=part)
            for reading in Reading.all(shifts, data)
            for part in (reading.sample.outlines() if dry else reading.sample.parts(context.chunk_size))
        ]
        alone = [
            replace(each, member=replace(each.member, sample=each.sample)) for each in tasks
        ]  # a worker needs no more
        return self.combined(
            shifts, data, zip(tasks, context.map(self.fill_part, alone, "" if dry else "Filling"), strict=True)
        )

    def combined(
        self, shifts: Mapping[Member, Sequence[Shift]], data: Sequence[Member], done: Iterable[tuple[Reading, Filled]]
    ) -> dict[str, Filled]:
        """Each process's sums, from those of its parts."""
        shape = (self.offsets[-1], GROUPS)
        processes = {
            each.process: Filled({"nominal": np.zeros(shape), "variance": np.zeros(shape[0])})
            for each in (*shifts, *data)
        }
        nominal: dict[Member, Array] = defaultdict(lambda: np.zeros(shape))
        for reading, filled in done:
            processes[reading.member.process] += filled
            nominal[reading.member] += filled.sums.get("nominal", 0)
        for member, own in shifts.items():
            whole = (shift for shift in own if shift.sample is not None or shift.scale is not None)
            changes = {(s.parameter, s.side): nominal[member] * ((s.scale or 0) - 1) for s in whole}
            processes[member.process] += Filled(changes=changes)
        return processes

    def fill_part(self, reading: Reading, context: Context) -> Filled:
        part, shifts, is_data = reading.sample, reading.shifts, reading.is_data
        with part.open() as chunk:
            if shifts and (shift := shifts[0]).sample is not None:
                with within(f"systematic {shift.parameter!r}"):
                    varied = chunk.varied(shift.columns, shift.label) if shift.columns else chunk
                    changes = {(shift.parameter, shift.side): self._moved(varied, shift, context)}
                return Filled(changes=changes, moving={shift.parameter})
            placed = Placed(self.layout, chunk, context)
            visible = ~placed.blinded
            cells = self._cells(placed, visible if is_data else True)
            deciding = {*chunk.uncut.used, *chunk.frame.used}  # before any weight is evaluated
            weights = chunk.weights()
            nominal, squares = self._sum(cells, weights), self._sum(cells, weights**2)
            filled = Filled({"nominal": nominal, "variance": squares.sum(axis=1)})
            if self.layout.blind:
                shown = {
                    "visible": weights * visible,
                    "visible variance": weights**2 * visible,
                    "doubtful": placed.blinding[1],
                }
                filled.sums |= {name: self._sum(cells, each).sum(axis=1) for name, each in shown.items()}
            if self.low is not None:
                filled.sums |= _low_scores(self.low, placed, weights)
            reweighted = _Reweighting(chunk)
            for shift in shifts:
                with within(f"systematic {shift.parameter!r}"):
                    if shift.side == "vector":
                        change = self._vector(chunk, str(shift.factor), cells, weights)
                    elif (varied := _varied(chunk, shift)).changed & deciding:
                        change = self._moved(varied, shift, context) - nominal
                        filled.moving.add(shift.parameter)
                    else:
                        change = self._sum(cells, reweighted(varied, shift.factor) - weights)
                if change.size:
                    filled.changes[shift.parameter, shift.side] = change
            return filled

    def _cells(self, placed: Placed, among: Array | bool = True) -> Array:
        """Each event's fine bin and group as one number. Events outside the regions have a bin past the end."""
        bins = np.full(placed.frame.length, self.offsets[-1])
        for (rows, values), edges, offset in zip(placed.values(among), self.edges, self.offsets, strict=False):
            bins[rows] = offset + np.searchsorted(edges[1:-1], values, side="right")
        return bins * GROUPS + fold_of(placed.ids, GROUPS, "group")

    def _sum(self, cells: Array, weights: Array, columns: int = GROUPS) -> Array:
        size = self.offsets[-1] * columns
        return np.bincount(cells, weights, size)[:size].astype(float).reshape(-1, columns)

    def _moved(self, chunk: Chunk, shift: Shift, context: Context) -> Array:
        weights = chunk.weights() * (chunk.factor(shift.factor) if shift.factor else 1)
        return self._sum(self._cells(Placed(self.layout, chunk, context)), weights)

    def _vector(self, chunk: Chunk, text: str, cells: Array, weights: Array) -> Array:
        column = chunk.frame.column(text)
        if len(column.counts) != 1:
            raise InputError(f"{text!r} must be a list of weight factors in each event")
        if not len(weights):
            return np.empty(0)
        if not (size := column.counts[0].min()) or size != column.counts[0].max():
            raise InputError(
                f"{text!r} has from {size} to {column.counts[0].max()} entries, but needs as many in each event"
            )
        chunk.require_finite(text, factors := column.floats().reshape(-1, size))
        return np.hstack([self._sum(cells // GROUPS, weights * (factor - 1), 1) for factor in factors.T])


def _varied(chunk: Chunk, shift: Shift) -> Chunk:
    return chunk if shift.factor and not shift.columns else chunk.varied(shift.columns, shift.label)


class _Reweighting:
    """The weights of a chunk's events under variations that move none. Only the factors that change are redone."""

    def __init__(self, chunk: Chunk) -> None:
        self._chunk, self._needs = chunk, cache(partial(_needs, chunk))

    def __call__(self, varied: Chunk, factor: str | None) -> Array:
        chunk = self._chunk
        frame = chunk.frame if varied is chunk else varied.uncut.subset(chunk.passes)
        weights = np.full(frame.length, chunk.part.scale) * (chunk.factor(factor, frame) if factor else 1)
        for text in chunk.selection.weight:
            weights *= chunk.factor(text, frame if varied.changed and varied.changed & self._needs(text) else None)
        return weights


def _needs(chunk: Chunk, text: str) -> set[str]:
    frame = chunk.frame.varied({})
    frame.flat(text)
    return frame.used


def _low_scores(low: LowScores, placed: Placed, weights: Array) -> Iterable[tuple[str, Array]]:
    rows = np.flatnonzero((placed.scores < low.below) & placed.fitted & ~placed.blinded)
    yield "low score", sums(low.score, placed.scores[rows], weights[rows])
    for number, edges in low.features.items():
        yield f"low {number}", sums(edges, placed.inputs.features[rows, number], weights[rows])
