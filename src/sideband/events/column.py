"""The value of an expression: flat NumPy values, the lengths of their lists, and what is missing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError


def starts_of(counts: Array) -> Array:
    """Where each list begins among the flat values."""
    return np.cumsum(counts) - counts


def ranges(starts: Array, counts: Array) -> Array:
    """The positions ``start, start + 1, ...`` of each list, one list after another."""
    return np.repeat(starts - starts_of(counts), counts) + np.arange(counts.sum())


def lists_of(values: Array, counts: Array) -> ak.Array:
    """``ak.unflatten`` without its checks."""
    offsets = ak.index.Index64(np.concatenate([[0], np.cumsum(counts)]))
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(values)))


def fold(operation: np.ufunc, values: Array, counts: Array, empty: float) -> Array:
    """Reduce each list with a binary operation."""
    if operation is np.add:
        return ak.to_numpy(ak.sum(lists_of(values, counts), axis=1))
    result = np.full(len(counts), empty, dtype=values.dtype)
    filled = counts > 0
    result[filled] = operation.reduceat(values, starts_of(counts)[filled])
    return result


@dataclass(frozen=True, slots=True)
class Column:
    """A constant (0-d values), one value per event (no counts), or lists (one counts array per level).

    A missing float is NaN. Integers and booleans keep their exact type, and mark missing ones in ``mask``.
    """

    values: Array
    counts: tuple[Array, ...] = ()
    mask: Array | None = None

    @classmethod
    def of(cls, values: Array, counts: tuple[Array, ...] = (), missing: Array | None = None) -> Column:
        """A column with the given values marked as missing."""
        values = np.asarray(values)
        if missing is None or not missing.any():
            return cls(values, counts)
        if values.dtype.kind == "f":
            return cls(np.where(missing, np.nan, values), counts)
        return cls(values, counts, np.broadcast_to(missing, values.shape))

    @classmethod
    def from_awkward(cls, array: ak.Array) -> Column:
        """Numbers or strings in lists of any depth. A list that is None counts as empty."""
        counts = []
        while array.ndim > 1:
            counts.append(np.ma.filled(ak.to_numpy(ak.num(array, axis=1)), 0).astype(np.int64, copy=False))
            array = ak.flatten(array, axis=1)
        values = ak.to_numpy(array)
        missing = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else None
        return cls.of(np.ma.getdata(values), tuple(counts), missing)

    def to_awkward(self) -> ak.Array:
        """The same values as an awkward array: missing floats stay NaN, and others become None."""
        array = ak.Array(self.values) if self.mask is None else ak.mask(self.values, ~self.mask)
        for counts in reversed(self.counts):
            array = ak.unflatten(array, counts)
        return array

    @property
    def kind(self) -> str:
        """NumPy's letter for the values' type."""
        return self.values.dtype.kind

    @property
    def missing(self) -> Array | None:
        """Which values are missing, or None if none can be."""
        return np.isnan(self.values) if self.kind == "f" else self.mask

    def floats(self) -> Array:
        """The values in double precision, with NaN for the missing ones."""
        if self.kind in "US":
            raise ExpressionError("text can only be compared with == or !=")
        values = self.values.astype(np.float64, copy=False)
        return values if self.mask is None else np.where(self.mask, np.nan, values)

    def true(self) -> Array:
        """Where the value is known and not zero."""
        truth = self.values if self.kind == "b" else np.abs(self.floats()) > 0
        return truth if self.mask is None else truth & ~self.mask

    def same(self, other: Column) -> bool:
        """Whether both have the same lists, values and missing values."""
        pairs = zip((self.values, self.mask, *self.counts), (other.values, other.mask, *other.counts), strict=False)
        return all(np.array_equal(a, b, equal_nan=a is self.values and self.kind == "f") for a, b in pairs)  # type: ignore[arg-type]

    def take(self, rows: Array) -> Column:
        """The events picked by a boolean mask or by positions."""
        if self.values.ndim == 0:
            return self
        counts = []
        for level in self.counts:
            counts.append(level[rows])
            rows = np.repeat(rows, level) if rows.dtype == bool else ranges(starts_of(level)[rows], counts[-1])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows  # NumPy is slow with an irregular mask
        return Column(self.values[rows], tuple(counts), None if self.mask is None else self.mask[rows])

    def inner(self, levels: int = 1) -> Column:
        """The column whose rows are the items of this one's lists."""
        return Column(self.values, self.counts[levels:], self.mask)

    def nested(self, counts: tuple[Array, ...]) -> Column:
        """The reverse of ``inner``."""
        return Column(self.values, counts + self.counts, self.mask)

    def broadcast(self, counts: tuple[Array, ...]) -> Column:
        """Repeat each value for the particles below it."""
        if not all(a is b or np.array_equal(a, b) for a, b in zip(self.counts, counts, strict=False)):
            raise ExpressionError(
                "it combines lists of different lengths, such as two collections. Index or reduce one first."
            )
        values, mask = self.values, self.mask
        for level in counts[len(self.counts) :] if values.ndim else ():
            values, mask = np.repeat(values, level), None if mask is None else np.repeat(mask, level)
        return Column(values, counts, mask) if values.ndim else self

    def sized(self, length: int, counts: tuple[Array, ...] = ()) -> Column:
        """This column, with a constant written out for each of ``length`` events or for their particles."""
        if self.values.ndim:
            return self
        size = int(counts[-1].sum()) if counts else length
        return Column.of(np.full(size, self.values), counts, self.mask)


def aligned(columns: Sequence[Column]) -> tuple[list[Column], tuple[Array, ...]]:
    """The columns broadcast against each other, and their common counts."""
    counts = max((column.counts for column in columns), key=len)
    return [column.broadcast(counts) for column in columns], counts


def any_missing(columns: Sequence[Column]) -> Array | None:
    """Where any of the aligned columns is missing."""
    missing = None
    for column in columns:
        if (absent := column.missing) is not None:
            missing = absent if missing is None else missing | absent
    return missing


def numeric(function: Callable[..., Array]) -> Callable[..., Column]:
    """Lift a function of double-precision arrays to columns."""

    def lifted(*arguments: Column) -> Column:
        columns, counts = aligned(arguments)
        return Column(np.asarray(function(*(column.floats() for column in columns))), counts)

    return lifted
