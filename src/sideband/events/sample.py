"""Samples: weighted events that are read chunk by chunk, and only as far as they are used."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.options import Options, Several
from sideband.events import ids as event_ids
from sideband.events.frame import Frame
from sideband.events.objects import Objects
from sideband.events.source import ArraySource, Befriended, Source, between


class Selection(Options):
    """How a sample's events are chosen, weighted and identified."""

    define: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Named expressions and object selections, which every other expression may use."""
    cut: Several[str] = ()
    """Conditions that an event must all meet."""
    weight: Several[str] = ()
    """Factors of an event's weight."""
    ids: Several[str] | None = None
    """The branches that identify an event. By default the event number, with the run and luminosity block."""
    missing: Several[float] = ()
    """Stored values, such as -999, that mean 'missing'."""


class Sample:
    """Events with float64 weights and uint64 ids. ``sideband.read`` makes one from ROOT files.

    In memory, ``events`` is an awkward record array or a dict of columns, and ``weight`` is an expression or
    one number per event. The other options are ``define``, ``cut``, ``ids`` and ``missing``.
    """

    sources: tuple[Source, ...]
    selection: Selection
    scale: float = 1.0

    def __init__(self, events: Any, *, weight: Any = (), **options: Any) -> None:
        source: Source = events if isinstance(events, Source) else ArraySource(events)
        if (
            not isinstance(weight, str | int | float | None)
            and len(weight)
            and not any(isinstance(factor, str) for factor in weight[:9])
        ):
            if len(weight) != len(source):
                raise InputError(f"there are {len(weight):,} weights for {len(source):,} events")
            source, weight = Befriended(source, (ArraySource({"_weight": weight}),), ""), "_weight"
        self.sources, self.selection = (source,), Selection(weight=weight, **options)

    def replace(self, **attributes: Any) -> Sample:
        """A copy with other ``sources``, another ``selection`` or another ``scale``."""
        sample = copy.copy(self)
        vars(sample).pop("_length", None)
        vars(sample).update(attributes)
        return sample

    def where(self, cut: str) -> Sample:
        """The events that also pass this cut."""
        return self.replace(selection=self.selection.model_copy(update={"cut": (*self.selection.cut, cut)}))

    def weighted(self, factor: str | float) -> Sample:
        """The same events with one more factor in their weights."""
        weight = (*self.selection.weight, str(factor))
        return self.replace(selection=self.selection.model_copy(update={"weight": weight}))

    def with_column(self, name: str, values: Any) -> Sample:
        """The same events with a column of your own, which has a row for each selected event."""
        if len(values) != len(self):
            raise InputError(f"the column {name!r} has {len(values):,} rows for {len(self):,} events")
        passes = np.concatenate(self._each(lambda chunk: chunk.passes))
        if not passes.all():
            values = ak.Array(values)[ak.mask(np.cumsum(passes) - 1, passes)]
        return self.with_friend([ArraySource({name: values})], "")

    def with_friend(self, friend: Sequence[Source], alias: str) -> Sample:
        """The same events with the columns of a friend, which has a row for each uncut entry."""
        edges = np.cumsum([0, *map(len, self.sources)]).tolist()
        if (rows := sum(map(len, friend))) != edges[-1]:
            raise InputError(
                f"the friend {friend[0].label} has {rows:,} entries, but the sample has {edges[-1]:,} before cuts"
            )
        parts = (between(friend, start, stop) for start, stop in zip(edges, edges[1:], strict=False))
        return self.replace(sources=tuple(map(Befriended, self.sources, parts, [alias] * len(edges))))

    def parts(self, size: int = Context.chunk_size) -> list[Sample]:
        """Samples of at most ``size`` entries from one source each. They hold no events, so they travel well."""
        return [
            self.replace(sources=(source.part(start, min(start + size, len(source))),))
            for source in self.sources
            for start in range(0, max(len(source), 1), size)
        ]

    def outlines(self) -> list[Sample]:
        """One part of no entries for each source, on which any expression can be checked at little cost."""
        return [self.replace(sources=(source.part(0, 0),)) for source in self.sources]

    @contextmanager
    def open(self) -> Iterator[Chunk]:
        """The events of one of the ``parts``. Errors in the block name its file."""
        (source,) = self.sources
        with within("" if source.in_memory else source.label):
            yield Chunk(source, self.selection, self.scale)

    def _each(self, function: Any) -> list[Any]:
        results = []
        for part in self.parts():
            with part.open() as chunk:
                results.append(function(chunk))
        return results

    @cached_property
    def _length(self) -> int:
        return sum(self._each(lambda chunk: chunk.frame.length))

    def __len__(self) -> int:
        return self._length

    @property
    def fields(self) -> list[str]:
        """The names of the definitions and the stored columns."""
        return [*self.selection.define, *self.sources[0].names.columns]

    @property
    def weights(self) -> Array:
        """The weight of each selected event."""
        return np.concatenate(self._each(lambda chunk: chunk.weights()))

    @property
    def ids(self) -> Array:
        """The id of each selected event."""
        return np.concatenate(self._each(lambda chunk: chunk.ids()))

    def __getitem__(self, expression: str) -> ak.Array:
        """The value of an expression for each selected event."""
        if not isinstance(expression, str):
            raise TypeError("index a Sample with an expression; to select events, use sample.where(cut)")

        def evaluate(chunk: Chunk) -> ak.Array:
            value = chunk.frame.evaluate(expression)
            if not isinstance(value, Objects):
                return chunk.frame.column(expression).to_awkward()
            fields = {field: value.column(field).to_awkward() for field in value.fields}
            return ak.zip(fields, depth_limit=1 + len(value.typical().counts))

        arrays = self._each(evaluate)
        return arrays[0] if len(arrays) == 1 else ak.concatenate(arrays)

    def __repr__(self) -> str:
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        cut = f", cut {' && '.join(self.selection.cut)!r}" if self.selection.cut else ""
        return f"<Sample of {sum(map(len, self.sources)):,} entries from {self.sources[0].label}{more}{cut}>"


class Chunk:
    """One part of a sample in memory, optionally with some of its columns replaced."""

    def __init__(
        self, source: Source, selection: Selection, scale: float, uncut: Frame | None = None
    ) -> None:
        self.source, self.selection, self.scale = source, selection, scale
        self.stored = Frame(source.names, source.value, len(source), selection.define)
        self.uncut = uncut or self.stored.marked(selection.missing)

    def varied(self, columns: Mapping[str, str]) -> Chunk:
        """The same entries with shifted columns, whose cuts are applied anew. Ids stay as they were."""
        chunk = Chunk(self.source, self.selection, self.scale, self.uncut.varied(columns))
        chunk.stored = self.stored
        return chunk

    @cached_property
    def passes(self) -> Array:
        """Which entries pass the cuts."""
        passes = np.ones(len(self.source), dtype=bool)
        for cut in self.selection.cut:
            passes &= self.uncut.flat(cut).true()
        return passes

    @cached_property
    def frame(self) -> Frame:
        """The selected events."""
        return self.uncut.subset(self.passes)

    def weights(self, frame: Frame | None = None, factors: Sequence[str] = ()) -> Array:
        """The selected events' weights, with any further factors, on a variation of ``frame`` if given."""
        frame = frame or self.frame
        weights = np.full(frame.length, self.scale)
        for text in (*self.selection.weight, *factors):
            factor = frame.flat(text).floats()
            if bad := np.count_nonzero(~np.isfinite(factor)):
                raise InputError(
                    f"the weight {text!r} is NaN, missing or infinite in {bad:,} of the events "
                    f"in entries {self.source.start:,} to {self.source.stop - 1:,}"
                )
            weights *= factor
        return weights

    @property
    def rule(self) -> event_ids.Rule:
        """The expressions that identify these events."""
        return event_ids.default_rule(self.source) if self.selection.ids is None else self.selection.ids

    def ids(self, rule: event_ids.Rule | None = None) -> Array:
        """The selected events' ids, by their own rule or by another."""
        rule = self.rule if rule is None else rule
        if not rule:
            return event_ids.from_entries(self.source)[self.passes]
        return event_ids.from_columns(self.stored.subset(self.passes), rule)


def as_sample(events: Any) -> Sample:
    """A Sample as it is, and anything else as a sample with weights of 1."""
    return events if isinstance(events, Sample) else Sample(events)


def as_samples(events: Any) -> list[Sample]:
    """One sample, a list of them, or a dict of them by name."""
    if isinstance(events, Mapping) and any(isinstance(value, Sample) for value in events.values()):
        events = list(events.values())
    return list(map(as_sample, events if isinstance(events, list | tuple) else [events]))
