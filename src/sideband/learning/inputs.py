"""What a classifier sees of an event: a row of features, and lists of particles."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import ExpressionError
from sideband.events.column import Column, aligned, ranges, starts_of
from sideband.events.frame import Frame


@dataclass(frozen=True)
class Particles:
    """One collection without padding: a float32 row for each particle, and the particles in each event."""

    values: Array
    counts: Array

    @cached_property
    def _starts(self) -> Array:
        return starts_of(self.counts)

    @property
    def owners(self) -> Array:
        """The position of each particle's event."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def take(self, rows: Array) -> Particles:
        counts = self.counts[rows]
        return Particles(self.values.take(ranges(self._starts[rows], counts), axis=0), counts)


@dataclass(frozen=True)
class Inputs:
    """A float32 matrix with a row for each event, and any collections. NaN means missing."""

    features: Array
    particles: tuple[Particles, ...] = ()
    conditions: Array | None = None
    """A matrix of what the score should be independent of. These are no inputs of the classifier."""

    @classmethod
    def evaluate(cls, frame: Frame, features: Sequence[str], collections: Sequence[Sequence[str]]) -> Inputs:
        matrix = _matrix([frame.flat(text) for text in features], frame.length)
        return cls(matrix, tuple(_particles(frame, texts) for texts in collections))

    @classmethod
    def concatenate(cls, parts: Sequence[Inputs]) -> Inputs:
        particles = (
            Particles(np.concatenate([p.values for p in same]), np.concatenate([p.counts for p in same]))
            for same in zip(*(part.particles for part in parts), strict=True)
        )
        conditions = [part.conditions for part in parts if part.conditions is not None]
        features = np.concatenate([part.features for part in parts])
        return cls(features, tuple(particles), np.concatenate(conditions) if conditions else None)

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Array) -> Inputs:
        """The events at these positions."""
        conditions = None if self.conditions is None else self.conditions[rows]
        return Inputs(self.features.take(rows, axis=0), tuple(each.take(rows) for each in self.particles), conditions)

    def in_threads(self, function: Callable[[Inputs], Array], size: int, context: Context) -> Array:
        """The values of a function that releases the GIL, from blocks of so many events side by side."""
        results = Context(threads=context.threads).side_by_side(lambda block, _: function(block), [*self.blocks(size)])
        return np.concatenate(list(results))

    def blocks(self, size: int) -> Iterator[Inputs]:
        """The events in order, so many at a time."""
        return (self.take(np.arange(start, min(start + size, len(self)))) for start in range(0, len(self), size))

    def matrices(self) -> Iterator[Array]:
        """The features, then each collection's values."""
        yield self.features
        yield from (each.values for each in self.particles)

    def columns(self) -> list[Array]:
        """A view of each input's values, in the order of ``Classifier.expressions``."""
        return [column for matrix in self.matrices() for column in matrix.T]


def _matrix(columns: Sequence[Column], rows: int) -> Array:
    values = [column.values if column.kind == "f" else column.floats() for column in columns]
    matrix = np.empty((rows, len(columns)), dtype=np.float32)
    with np.errstate(over="ignore"):
        for start in range(0, rows, 4096):  # in blocks that stay in the processor's cache
            for place, column in zip(matrix[start : start + 4096].T, values, strict=True):
                place[:] = column[start : start + 4096]
    return matrix


def _particles(frame: Frame, texts: Sequence[str]) -> Particles:
    columns = [frame.column(text) for text in texts]
    try:
        columns, counts = aligned(columns)
    except ExpressionError:
        raise ExpressionError(
            f"the particle features {list(texts)} have different lengths. Give each collection its own list."
        ) from None
    if len(counts) != 1:
        raise ExpressionError(f"the particle features {list(texts)} must give one list of values per event")
    return Particles(_matrix(columns, int(counts[0].sum())), counts[0])
