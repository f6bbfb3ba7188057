"""The functions that expressions may call. There are no others, since model files get shared."""

import inspect
from collections.abc import Callable
from functools import partial, reduce

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError, suggest
from sideband.events import operators
from sideband.events.column import Column, aligned, fold, lists_of, numeric, ranges, starts_of
from sideband.events.objects import Objects, Value, combine, plain


def _lists(column: Column) -> tuple[Array, tuple[Array, ...]]:
    """The lengths of the innermost lists, and the counts that remain once those are reduced."""
    if not column.counts:
        raise ExpressionError("it reduces something that already has one value per event")
    return column.counts[-1], column.counts[:-1]


def _total(operation: np.ufunc, neutral: int, column: Column) -> Column:
    lengths, outer = _lists(column)
    values = column.values.astype(np.int64) if column.kind in "biu" else column.floats()
    if (missing := column.missing) is not None:
        values = np.where(missing, neutral, values)
    return Column(fold(operation, values, lengths, neutral), outer)


def _sum(value: Value) -> Value:
    return combine(partial(_total, np.add, 0), value) if isinstance(value, Objects) else _total(np.add, 0, value)


def _length(value: Value) -> Column:
    column = value.typical() if isinstance(value, Objects) else value
    _lists(column)
    return Column(column.counts[0])


def _present(value: Value) -> Column:
    return operators.negate(_is_missing(value))


def count(value: Value) -> Column:
    """The objects in a collection, the particles that meet a condition, or the values that are known."""
    if isinstance(value, Objects):
        return _length(value)
    return _total(np.add, 0, value if value.kind == "b" else _present(value))


def _any(value: Value) -> Column:
    column = plain(value)
    lengths, outer = _lists(column)
    return Column(fold(np.logical_or, column.true(), lengths, False), outer)


def _all(value: Value) -> Column:
    column = plain(value)
    lengths, outer = _lists(column)
    return Column(fold(np.logical_and, column.true(), lengths, True), outer)


def _extreme(within: np.ufunc, between: np.ufunc, first: Value, *others: Value) -> Column:
    column = plain(first)
    if others:
        return reduce(numeric(between), map(plain, others), column)
    lengths, outer = _lists(column)
    return Column(fold(within, column.floats(), lengths, np.nan), outer)


def _argsort(value: Value) -> Column:
    """The positions that sort each list upwards, with missing values last."""
    column = plain(value)
    return Column(ak.to_numpy(ak.flatten(ak.argsort(_ranked(column, 1), stable=True))), column.counts)


def _position(sign: int, value: Value) -> Column:
    keys = _ranked(column := plain(value), sign)
    first = ak.to_numpy(ak.argmin(keys, axis=1, mask_identity=False))
    return Column.of(first, column.counts[:-1], ak.to_numpy(ak.min(keys, axis=1, mask_identity=False)) == np.inf)


def _ranked(column: Column, sign: int) -> ak.Array:
    """The innermost lists times a sign, with the missing values above all others."""
    (lengths, _), keys = _lists(column), sign * column.floats()
    if not np.isfinite(keys).all():
        np.nan_to_num(keys, copy=False, nan=np.inf)
    return lists_of(keys, lengths)


def _is_missing(value: Value) -> Column:
    column = value.typical() if isinstance(value, Objects) else value
    missing = column.missing
    return Column(np.zeros(column.values.shape, dtype=bool) if missing is None else np.asarray(missing), column.counts)


def _where(condition: Value, chosen: Value, otherwise: Value) -> Column:
    (test, a, b), counts = aligned([plain(condition), plain(chosen), plain(otherwise)])
    truth, undecided = test.true(), _is_missing(test).values
    missing = undecided | np.where(truth, _is_missing(a).values, _is_missing(b).values)
    if a.kind in "US" or b.kind in "US" or "f" in (a.kind, b.kind):
        return Column.of(np.where(truth, a.floats(), b.floats()), counts, missing)
    dtype = bool if a.kind == b.kind == "b" else np.int64
    return Column.of(np.where(truth, a.values.astype(dtype), b.values.astype(dtype)), counts, missing)


def _fill_missing(value: Value, default: Value) -> Column:
    return _where(_is_missing(value), default, value)


def _abs(value: Value) -> Column:
    column = plain(value)
    if column.kind == "i":
        return Column(np.abs(column.values.astype(np.int64)), column.counts, column.mask)
    return Column(np.abs(column.values), column.counts) if column.kind == "f" else numeric(np.abs)(column)


def _negative(value: Value) -> Column:
    return operators.arithmetic(np.multiply, Column(np.asarray(-1)), plain(value))


def _wrapped(phi: Array) -> Array:
    return phi - 2 * np.pi * np.floor(phi / (2 * np.pi) + 0.5)


def _delta_phi(a: Value, b: Value) -> Column:
    angles = (value.quantity("phi") if isinstance(value, Objects) else value for value in (a, b))
    return numeric(lambda x, y: _wrapped(x - y))(*angles)


def _directions(*values: Value) -> list[Column]:
    objects = [value for value in values if isinstance(value, Objects)]
    if len(objects) < len(values):
        raise ExpressionError("angular distances take two objects, as in delta_r(Jet, Muon[0])")
    return [each.quantity(name) for each in objects for name in ("eta", "phi")]


def _distance(eta1: Array, phi1: Array, eta2: Array, phi2: Array) -> Array:
    return np.sqrt((eta1 - eta2) ** 2 + _wrapped(phi1 - phi2) ** 2)


def _min_delta_r(objects: Value, others: Value) -> Column:
    """Each object's distance to the nearest of the others, which is infinite if there are none."""
    eta, phi, other_eta, other_phi = _directions(objects, others)
    if len(eta.counts) > 1 or len(other_eta.counts) != 1:
        raise ExpressionError("min_delta_r takes objects and a collection, as in min_delta_r(Jet, Muon)")
    lengths = other_eta.counts[0]
    pairs, first = (Column(x).broadcast(eta.counts).values for x in (lengths, starts_of(lengths)))
    partner = ranges(first, pairs)
    own = (np.repeat(column.floats(), pairs) for column in (eta, phi))
    distances = _distance(*own, other_eta.floats()[partner], other_phi.floats()[partner])  # type: ignore[call-arg]
    return Column.of(fold(np.fmin, distances, pairs, np.inf), eta.counts, eta.missing)


def listed(columns: list[Column]) -> Column:
    """``[a, b, c]``: a list in each event, of numbers or of positions."""
    if any(column.counts for column in columns):
        raise ExpressionError("each item of a list in [...] must have one value per event")
    exact = all(column.kind in "iu" and column.mask is None for column in columns)
    values = np.column_stack([column.values.astype(np.int64) if exact else column.floats() for column in columns])
    return Column(values.ravel(), (np.full(len(values), len(columns)),))


def _elementwise(function: np.ufunc) -> Callable[..., Value]:
    lifted = numeric(function)
    if function.nin == 1:
        return lambda x: lifted(plain(x))
    return lambda x, y: lifted(plain(x), plain(y))


_UFUNCS = "sqrt cbrt square exp expm1 log log10 log2 log1p sin cos tan sinh cosh tanh floor ceil sign hypot"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"
_ZERO = Column(np.asarray(0))

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _elementwise(getattr(np, name)) for name in _UFUNCS.split()},
    **{f"a{name}": _elementwise(getattr(np, f"arc{name}")) for name in _INVERSES.split()},
    "round": _elementwise(np.rint),
    "abs": _abs,
    "pow": lambda x, y: operators.apply("**", x, y),
    "clip": lambda x, low, high: numeric(np.clip)(plain(x), plain(low), plain(high)),
    "pi": lambda: Column(np.asarray(np.pi)),
    "where": _where,
    "is_missing": _is_missing,
    "fill_missing": _fill_missing,
    "sum": _sum,
    "prod": lambda x: _total(np.multiply, 1, plain(x)),
    "mean": lambda x: operators.apply("/", _sum(plain(x)), count(_present(x))),
    "count": count,
    "len": _length,
    "any": _any,
    "all": _all,
    "min": lambda x, *others: _extreme(np.fmin, np.minimum, x, *others),
    "max": lambda x, *others: _extreme(np.fmax, np.maximum, x, *others),
    "min$": lambda x: _fill_missing(FUNCTIONS["min"](x), _ZERO),  # ROOT gives 0 for an empty list
    "max$": lambda x: _fill_missing(FUNCTIONS["max"](x), _ZERO),
    "argmin": lambda x: _position(1, x),
    "argmax": lambda x: _position(-1, x),
    "argsort": _argsort,
    "delta_phi": _delta_phi,
    "delta_r": lambda a, b: numeric(_distance)(*_directions(a, b)),
    "min_delta_r": _min_delta_r,
    "negative": _negative,
    "positive": plain,
    "!": lambda x: operators.negate(plain(x)),
    "~": lambda x: operators.invert(plain(x)),
}
_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in _INVERSES.split()},
    **dict.fromkeys(["length$", "num", "size"], "len"),
    **dict.fromkeys(["alt$", "fill_none"], "fill_missing"),
    **dict.fromkeys(["isnan", "is_none"], "is_missing"),
    "sum$": "sum",
    "fabs": "abs",
    "power": "pow",
    "minimum": "min",
    "maximum": "max",
    "deltaphi": "delta_phi",
    "deltar": "delta_r",
}


def lookup(name: str) -> Callable[..., Value] | None:
    """The function of this name, in any case."""
    return FUNCTIONS.get(_SYNONYMS.get(name.lower(), name.lower()))


def call(name: str, arguments: list[Value]) -> Value:
    """Call a function by name."""
    if (function := lookup(name)) is None:
        raise ExpressionError(f"there is no function {name!r}. {suggest(name, FUNCTIONS)}")
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise ExpressionError(f"{name}() cannot take {len(arguments)} argument(s)") from None
    return function(*arguments)
