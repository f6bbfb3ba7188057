"""One pass over the events that fills every region's fine bins, under every variation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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

    def add(self, other: Filled) -> None:
        for key, values in other.sums.items():
            self.sums[key] = self.sums.get(key, 0) + values
        for side, values in other.changes.items():
            if side in self.changes and self.changes[side].shape != values.shape:
                raise InputError(f"systematic {side[0]!r}: its list of weights differs in length between files")
            self.changes[side] = self.changes.get(side, 0) + values
        self.moving |= other.moving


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

        def parts(sample: Sample) -> list[Sample]:
            return sample.outlines() if dry else sample.parts(context.chunk_size)

        tasks: list[tuple[Member, tuple[Sample, Sequence[Shift], bool]]] = []
        for member, own in shifts.items():
            in_place = [shift for shift in own if shift.sample is None and shift.scale is None]
            tasks += [(member, (part, in_place, False)) for part in parts(member.sample)]
            tasks += [(member, (part, [s], False)) for s in own if s.sample is not None for part in parts(s.sample)]
        tasks += [(member, (part, [], True)) for member in data for part in parts(member.sample)]
        processes = {member.process: Filled() for member, _ in tasks}
        nominal: dict[Member, Array] = defaultdict(lambda: np.zeros((self.offsets[-1], GROUPS)))
        results = context.map(self._fill_part, [task for _, task in tasks], "" if dry else "Filling")
        for (member, _), filled in zip(tasks, results, strict=True):
            processes[member.process].add(filled)
            nominal[member] += filled.sums.get("nominal", 0)
        for member, own in shifts.items():
            whole = (shift for shift in own if shift.sample is not None or shift.scale is not None)
            changes = {(s.parameter, s.side): nominal[member] * ((s.scale or 0) - 1) for s in whole}
            processes[member.process].add(Filled(changes=changes))
        return processes

    def _fill_part(self, task: tuple[Sample, Sequence[Shift], bool], context: Context) -> Filled:
        part, shifts, is_data = task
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
