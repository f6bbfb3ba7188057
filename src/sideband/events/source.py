"""Where columns come from: the base of all sources, arrays in memory, and friends."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import awkward as ak
import numpy as np
import xxhash

from sideband.core.errors import ExpressionError, InputError
from sideband.events.column import Column
from sideband.events.names import Names, canonical, names_of
from sideband.events.objects import Objects, Value


class Source(ABC):
    """A range of entries with named columns. A source is cheap to slice and can be sent to a worker."""

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def in_memory(self) -> bool:
        return self.label == ArraySource.label

    @property
    @abstractmethod
    def label(self) -> str:
        """What error messages call it."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """The same text for the same stored events, wherever they lie."""

    @property
    @abstractmethod
    def names(self) -> Names: ...

    @abstractmethod
    def read(self, name: str) -> ak.Array: ...

    @abstractmethod
    def part(self, start: int, stop: int) -> Source:
        """Some of the entries, counted from this source's first."""

    def value(self, name: str) -> Value:
        """A stored column, or the members of an object that was stored whole."""
        array = self.read(name)
        paths = {canonical(".".join(path)): path for path in _leaves(array.layout.form)}

        def column(member: str) -> Column:
            try:
                return Column.from_awkward(array[paths[member]] if member else array)
            except (ValueError, TypeError) as error:
                raise ExpressionError(f"the branch {name!r} holds no plain numbers") from error

        if not paths:
            raise ExpressionError(f"the branch {name!r} holds no plain numbers")
        return column("") if "" in paths else Objects(paths, column)


def _leaves(form: ak.forms.Form, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The path of fields to each column, found without touching the data."""
    while hasattr(form, "content") and not form.is_record:
        form = form.content
    if not form.is_record:
        yield path
        return
    for field, content in zip(form.fields, form.contents, strict=True):
        yield from _leaves(content, (*path, field))


class ArraySource(Source):
    """An awkward record array, such as NanoEvents, or a mapping of columns."""

    def __init__(self, events: Any) -> None:
        try:
            if isinstance(events, Mapping):  # coffea's accumulated columns keep their array in `value`
                events = ak.Array(
                    {k: v.value if type(v).__name__ == "column_accumulator" else v for k, v in events.items()}
                )
            self._array = ak.to_layout(events)
            self._array = events if isinstance(events, ak.Array) else ak.Array(self._array)
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot use these events: {str(error).splitlines()[0]}") from error
        if not self._array.fields or self._array.layout.purelist_depth != 1:
            raise InputError("events must be a Sample, an awkward array of records or a dict of columns")
        self._paths = {".".join(path): path for path in _leaves(self._array.layout.form)}
        self._whole: ArraySource | None = None
        self.start, self.stop = 0, len(self._array)

    label = "the array"

    @cached_property
    def identity(self) -> str:
        """An array has no UUID, so a digest of its flat numbers stands in."""
        if self._whole is not None:
            return self._whole.identity
        digest = xxhash.xxh3_128(str(len(self)).encode())
        for name in sorted(self._paths):
            numbers = ak.to_numpy(ak.ravel(ak.drop_none(self.read(name))))
            digest.update(np.ascontiguousarray(numbers).tobytes())
        return f"array:{digest.hexdigest()}"

    @property
    def names(self) -> Names:
        return names_of(tuple(self._paths))

    def read(self, name: str) -> ak.Array:
        array = self._array
        for field in self._paths[name]:
            array = array[field]
        return array

    def part(self, start: int, stop: int) -> Source:
        if (start, stop) == (0, len(self)):
            return self
        part = object.__new__(ArraySource)
        part._array, part._paths = self._array[start:stop], self._paths
        part._whole = self if self._whole is None else self._whole
        part.start, part.stop = self.start + start, self.start + stop
        return part

    def __getstate__(self) -> dict[str, Any]:
        """A part travels without the whole array."""
        return vars(self) | {"identity": self.identity, "_whole": None}


class Borrowed(ArraySource):
    """Entries of a file that another program has read, and may have changed."""

    def __init__(self, events: Any, stored: Source) -> None:
        super().__init__(events)
        self.start, self.stop, self.label, self.identity = stored.start, stored.stop, stored.label, stored.identity


def divided(sources: Sequence[Source], edges: Sequence[int]) -> Iterator[tuple[Source, ...]]:
    """The parts that hold each range of entries, counted through all the sources. Never none."""
    offsets = [0, *accumulate(map(len, sources))]
    for start, stop in pairwise(edges):
        spans = (
            (sources[at], max(start - offsets[at], 0), min(stop, offsets[at + 1]) - offsets[at])
            for at in range(bisect_right(offsets, start) - 1, bisect_left(offsets, stop))
        )
        parts = tuple(source.part(first, last) for source, first, last in spans if first < last)
        yield parts or (sources[0].part(0, 0),)


@dataclass(frozen=True)
class Befriended(Source):
    """A source with further columns, row by row. They also go by ``alias.name``, and only so on a clash."""

    main: Source
    friend: tuple[Source, ...]
    alias: str

    @property
    def start(self) -> int:  # type: ignore[override]
        return self.main.start

    @property
    def stop(self) -> int:  # type: ignore[override]
        return self.main.stop

    @property
    def label(self) -> str:
        return self.main.label

    @property
    def identity(self) -> str:
        return self.main.identity

    @cached_property
    def _added(self) -> dict[str, str]:
        columns = self.friend[0].names.columns
        bare = {name: name for name in columns if not self.alias or self.main.names.resolve(name) is None}
        return bare | {f"{self.alias}.{name}": name for name in columns if self.alias}

    @property
    def names(self) -> Names:
        return names_of((*self.main.names.columns, *self._added))

    def read(self, name: str) -> ak.Array:
        if name not in self._added:
            return self.main.read(name)
        parts = [part.read(self._added[name]) for part in self.friend]
        return parts[0] if len(parts) == 1 else ak.concatenate(parts)

    def part(self, start: int, stop: int) -> Source:
        return replace(self, main=self.main.part(start, stop), friend=next(divided(self.friend, (start, stop))))
