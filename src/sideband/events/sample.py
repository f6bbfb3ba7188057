"""Samples: weighted events that are read chunk by chunk, and only as far as they are used."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.chunk import Chunk
from sideband.events.learnt import Learnt
from sideband.events.names import Names, canonical
from sideband.events.selection import Selection
from sideband.events.source import ArraySource, Befriended, Source, divided

if TYPE_CHECKING:
    from sideband.events.reading import Reading


class Sample:
    """Events with float64 weights and uint64 ids. ``sideband.read`` makes one from ROOT files.

    In memory, ``events`` is an awkward record array or a dict of columns, and ``weight`` is an expression or
    one number per event. The other options are those of ``sideband.read`` that do not concern files.
    """

    sources: tuple[Source, ...]
    selection: Selection
    scale: float = 1.0
    name: str
    era: str
    variation: str = "nominal"
    reading: Reading | None = None
    folder: Path | None = None
    """The options with which it was read, and where its paths start. Alternative files are read alike."""
    origin: Sample | None = None
    """For a part of a background from data, the sample that it was selected from."""
    is_data: bool = False
    shifted: tuple[Mapping[str, str], str] | None = None
    """The columns that a systematic variation replaces, and that variation's name."""

    def __init__(self, events: Any, *, weight: Any = (), name: str = "", era: str = "", **options: Any) -> None:
        source: Source = events if isinstance(events, Source) else ArraySource(events)
        if np.ndim(weight) and len(weight) and not any(isinstance(factor, str) for factor in weight[:9]):
            if len(weight) != len(source):
                raise InputError(f"there are {len(weight):,} weights for {len(source):,} events")
            source, weight = Befriended(source, (ArraySource({"_weight": weight}),), ""), "_weight"
        self.sources, self.selection = (source,), Selection(weight=weight, **options)
        self.name, self.era = name, str(era)

    def replace(self, **attributes: Any) -> Sample:
        """A copy with other attributes, such as ``sources``, ``selection`` or ``scale``."""
        sample = copy.copy(self)
        vars(sample).pop("_length", None)
        vars(sample).update(attributes)
        return sample

    def where(self, *cuts: str) -> Sample:
        """The events that also pass these cuts."""
        return self.replace(selection=self.selection.model_copy(update={"cut": (*self.selection.cut, *cuts)}))

    def with_models(self, **models: Any) -> Sample:
        """The same events with a column for each model or model file: its score, or a reweighter's factor."""
        merged = self.selection.models | Selection(models=models).models
        return self.replace(selection=self.selection.model_copy(update={"models": merged}))

    def weighted(self, factor: str | float | Learnt) -> Sample:
        """The same events with one more factor in their weights: a number, an expression or a fitted reweighter."""
        if isinstance(factor, Learnt):
            name = f"_factor{len(self.selection.models)}"
            return self.with_models(**{name: factor}).weighted(name)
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
        parts = divided(friend, edges)
        return self.replace(sources=tuple(map(Befriended, self.sources, parts, [alias] * len(edges))))

    def parts(self, size: int = Context.chunk_size) -> list[Sample]:
        """Samples of at most ``size`` entries from one source each. They hold no events, so they travel well."""
        return [
            self.replace(sources=(source.part(start, min(start + size, len(source))),))
            for source in self.sources
            for start in range(0, max(len(source), 1), size)
        ]

    def outlines(self) -> list[Sample]:
        """One tiny part for each set of columns among the sources, on which expressions are checked at little cost."""
        entries = 100 if self.selection.prepare else 0  # a user's function need not cope with no events
        firsts: dict[Names, Source] = {}
        for source in self.sources:
            firsts.setdefault(source.names, source)
        return [self.replace(sources=(source.part(0, min(entries, len(source))),)) for source in firsts.values()]

    @contextmanager
    def open(self) -> Iterator[Chunk]:
        """The events of one of the ``parts``. Errors in the block name its file."""
        (source,) = self.sources
        with within("" if source.in_memory else source.label):
            yield Chunk(self) if self.shifted is None else Chunk(self).varied(*self.shifted)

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
        return [*self.selection.define, *self.selection.models, *self.sources[0].names.columns]

    @property
    def weights(self) -> Array:
        """The weight of each selected event."""
        return np.concatenate(self._each(lambda chunk: chunk.weights()))

    @property
    def ids(self) -> Array:
        """The id of each selected event."""
        return np.concatenate(self._each(lambda chunk: chunk.ids()))

    def depends(self, expression: str, name: str) -> bool:
        """Whether an expression uses a branch or a definition, directly or through other definitions."""
        with self.outlines()[0].open() as chunk:
            (frame := chunk.frame.varied({})).evaluate(expression)
            return frame.has(name) and canonical(frame.key(name)) in frame.used

    def numbers(self, expression: str) -> Array:
        """An expression with one value for each selected event, as float64 with NaN where it is missing."""
        return np.concatenate(self._each(lambda chunk: chunk.frame.flat(expression).floats()))

    def __getitem__(self, expression: str) -> ak.Array:
        """The value of an expression for each selected event."""
        if not isinstance(expression, str):
            raise TypeError("index a Sample with an expression; to select events, use sample.where(cut)")
        arrays = self._each(lambda chunk: chunk.frame.awkward(expression))
        return arrays[0] if len(arrays) == 1 else ak.concatenate(arrays)

    def __repr__(self) -> str:
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        cut = f", cut {' && '.join(self.selection.cut)!r}" if self.selection.cut else ""
        return f"<Sample of {sum(map(len, self.sources)):,} entries from {self.sources[0].label}{more}{cut}>"


def cross_section_of(samples: Sequence[Sample]) -> float | None:
    """Of one process in pb, if all its samples give one and all eras agree."""
    eras: dict[str, float] = {}
    for sample in samples:
        if sample.reading is None or sample.reading.cross_section is None:
            return None
        eras[sample.era] = eras.get(sample.era, 0) + sample.reading.cross_section
    luminosities = {(sample.era, sample.reading and sample.reading.luminosity) for sample in samples}
    values = list(eras.values())
    return values[0] if np.allclose(values, values[0], atol=0) and len(luminosities) == len(eras) else None


def as_sample(events: Any) -> Sample:
    """A Sample as it is, and anything else as a sample with weights of 1."""
    return events if isinstance(events, Sample) else Sample(events)


def as_samples(events: Any) -> list[Sample]:
    """The samples in any nesting of lists and dicts. A dict of columns is one sample."""
    return [sample for _, sample in named_samples(events)]


def named_samples(events: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Sample]]:
    """The same, each with the keys that lead to it."""
    if isinstance(events, list | tuple):
        for each in events:
            yield from named_samples(each, path)
    elif isinstance(events, Mapping) and all(map(_holds_events, events.values())):
        for name, each in events.items():
            yield from named_samples(each, (*path, str(name)))
    else:
        yield path, as_sample(events)


def _holds_events(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _holds_events(value[0])
    if isinstance(value, ak.Array):
        return value.ndim == 1 and bool(value.fields)
    return isinstance(value, Sample | Mapping)
