"""Square brackets: masks, positions and slices within each event's list.

Each function does the work that depends on the index once, and returns a function of the indexed column, so
that all the fields of a collection share it.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError
from sideband.events.column import Column, fold, ranges, starts_of

Picker: TypeAlias = Callable[[Column], Column]


def _lengths(column: Column, depth: int = 1) -> Array:
    if len(column.counts) < depth:
        raise ExpressionError("it indexes something that has one value per event, not a list")
    return column.counts[depth - 1]


def by_mask(mask: Column) -> Picker:
    """``Jet_pt[Jet_pt > 30]``. A particle whose condition is missing is left out."""
    depth, keep = len(mask.counts), mask.true()
    if depth == 0:
        raise ExpressionError("a condition in [...] must be per particle. For events, use a cut or where().")
    counts = (*mask.counts[:-1], fold(np.add, keep, mask.counts[-1], 0))

    def pick(column: Column) -> Column:
        _lengths(column, depth)
        mask.broadcast(column.counts[:depth])
        return column.inner(depth).take(keep).nested(counts)

    return pick


def by_position(index: Column) -> Picker:
    """``Jet_pt[0]`` or ``Jet_pt[Muon_jetIdx]``. A position outside the list gives a missing value.

    Only a literal counts from the end: a stored -1 means that there is no match.
    """
    if index.kind not in "iu":
        raise ExpressionError("an index must be a whole number or a condition")

    def pick(column: Column) -> Column:
        lengths = _lengths(column)
        length, start = (Column(x).broadcast(index.counts).values for x in (lengths, starts_of(lengths)))
        position = index.values.astype(np.int64)
        if position.ndim == 0 and position < 0:
            position = position + length
        found = (position >= 0) & (position < length)
        if index.mask is not None:
            found &= ~index.mask
        return _spread(column.inner().take((start + position)[found]), found).nested(index.counts)

    return pick


def _spread(column: Column, found: Array) -> Column:
    """Put the rows where ``found`` is true, and a missing value or an empty list elsewhere."""

    def placed(values: Array, filler: bool) -> Array:
        result = np.full(len(found), filler, dtype=values.dtype)
        result[found] = values
        return result

    if column.counts:
        return Column(column.values, (placed(column.counts[0], False), *column.counts[1:]), column.mask)
    missing = ~found if column.mask is None else placed(column.mask, True)
    return Column.of(placed(column.values, False), (), missing)


def by_slice(start: int | None, stop: int | None) -> Picker:
    """``Jet_pt[:2]``, with Python's rules."""

    def pick(column: Column) -> Column:
        lengths = _lengths(column)
        first, last = (
            default if bound is None else np.clip(bound + (lengths if bound < 0 else 0), 0, lengths)
            for bound, default in ((start, np.zeros_like(lengths)), (stop, lengths))
        )
        counts = np.maximum(last - first, 0)
        return column.inner().take(ranges(starts_of(lengths) + first, counts)).nested((counts,))

    return pick


def below(pick: Picker, levels: int) -> Picker:
    """``x[:, :, 0]``: the same index on lists within lists."""
    return lambda column: pick(column.inner(levels)).nested(column.counts[:levels])
