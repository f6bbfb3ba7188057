"""Arithmetic, comparisons and logic. Logic has three values: true, false and missing."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError
from sideband.events.column import Column, aligned, any_missing, numeric
from sideband.events.objects import Objects, Value, combine, plain


def _is_whole(*columns: Column) -> bool:
    return all(column.kind in "biu" for column in columns)


def arithmetic(function: np.ufunc, left: Column, right: Column) -> Column:
    """Integers stay exact, and signed so that ``nJet - 2`` cannot wrap. The rest is in double precision."""
    if not _is_whole(left, right):
        return numeric(function)(left, right)
    (left, right), counts = aligned([left, right])
    missing = any_missing([left, right])
    dtype: type = np.int64
    if function not in (np.add, np.subtract, np.multiply) and np.uint64 in (left.values.dtype, right.values.dtype):
        dtype = np.uint64  # event numbers beyond 2^63
    if function in (np.remainder, np.floor_divide):
        missing = (right.values == 0) | (False if missing is None else missing)
    return Column.of(function(left.values.astype(dtype), right.values.astype(dtype)), counts, missing)


def _compare(function: Callable[[Array, Array], Array], left: Column, right: Column) -> Column:
    if (left.kind in "US") != (right.kind in "US") and left.values.size and right.values.size:
        raise ExpressionError("it compares text with a number")
    columns, counts = aligned([left, right])
    if not all(column.values.size for column in columns):
        return Column(np.zeros(0, dtype=bool), counts)
    # As Python scalars, literals take the column's precision, so that `x == 0.1` holds for a float32 0.1.
    values: list[Any] = [each.values.astype(np.uint8) if each.kind == "b" else each.values for each in columns]
    a, b = (each if each.ndim else each.item() for each in values)
    return Column.of(function(a, b), counts, any_missing(columns))


def _logical(decisive: bool, left: Column, right: Column) -> Column:
    """'and' or 'or'. One side with the ``decisive`` value settles it, even if the other is missing."""
    (left, right), counts = aligned([left, right])
    missing = any_missing([left, right])
    truth = left.true() | right.true() if decisive else left.true() & right.true()
    if missing is not None:
        missing = missing & ~(truth if decisive else negate(left).true() | negate(right).true())
    return Column.of(truth, counts, missing)


def negate(column: Column) -> Column:
    """'not', under which a missing value stays missing."""
    return Column.of(~column.true(), column.counts, column.missing)


def invert(column: Column) -> Column:
    """``~``, which Python users write for 'not' and C users for the complement of a bit mask."""
    if column.kind != "b":
        raise ExpressionError("'~' is for conditions. Write !x or x == 0 for a number, and (x & 4) == 0 for a bit.")
    return negate(column)


def _bitwise(symbol: str, left: Column, right: Column) -> Column:
    if left.kind == right.kind == "b":
        return _logical(symbol == "|", left, right)
    if left.kind in "iu" and right.kind in "iu":
        return arithmetic(np.bitwise_or if symbol == "|" else np.bitwise_and, left, right)
    raise ExpressionError(
        f"'{symbol}' needs two conditions or two integers. "
        f"Write {symbol * 2} for logic, and (flags {symbol} 4) == 4 with its brackets for bits."
    )


def _shift(function: np.ufunc, left: Column, right: Column) -> Column:
    if not _is_whole(left, right):
        raise ExpressionError("only integers can be shifted")
    return arithmetic(function, left, right)


def _power(base: Array, exponent: Array) -> Array:
    return base**2 if exponent.ndim == 0 and exponent == 2 else base**exponent + 0 * np.sign(base * exponent)


_OPERATORS: dict[str, Callable[[Column, Column], Column]] = {
    "+": partial(arithmetic, np.add),
    "-": partial(arithmetic, np.subtract),
    "*": partial(arithmetic, np.multiply),
    "%": partial(arithmetic, np.remainder),
    "//": partial(arithmetic, np.floor_divide),
    "/": numeric(np.divide),
    "**": numeric(_power),
    "^": numeric(_power),
    "<": partial(_compare, operator.lt),
    "<=": partial(_compare, operator.le),
    ">": partial(_compare, operator.gt),
    ">=": partial(_compare, operator.ge),
    "==": partial(_compare, operator.eq),
    "!=": partial(_compare, operator.ne),
    "&&": partial(_logical, False),
    "||": partial(_logical, True),
    "&": partial(_bitwise, "&"),
    "|": partial(_bitwise, "|"),
    "<<": partial(_shift, np.left_shift),
    ">>": partial(_shift, np.right_shift),
}


def apply(symbol: str, left: Value, right: Value) -> Value:
    """A binary operator. Objects add and subtract as four-vectors."""
    if symbol in ("+", "-") and isinstance(left, Objects) and isinstance(right, Objects):
        return combine(_OPERATORS[symbol], left, right)
    left, right = plain(left), plain(right)
    if symbol == "^" and left.kind == right.kind == "b":
        raise ExpressionError("'^' is a power. For the exclusive or of two conditions, write a != b.")
    return _OPERATORS[symbol](left, right)
