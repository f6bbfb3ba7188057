"""correctionlib's lookups as functions in expressions, and luminosity masks."""

from __future__ import annotations

import gzip
import json
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import ExpressionError, InputError, require, within
from sideband.events.column import Column, aligned, any_missing


def _json(path: Path) -> Any:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return json.load(file)
    except (OSError, EOFError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {getattr(error, 'strerror', None) or error}") from error


@dataclass(frozen=True)
class Correction:
    """One correction with its own tables, so that workers and model files need no other file."""

    name: str
    document: str = field(repr=False)

    @classmethod
    def read(cls, place: str, called: str) -> Correction:
        """``file.json:name``. The name may be left out if it is ``called``, or the file's only one."""
        path, colon, name = place.partition(".json.gz:" if ".json.gz:" in place else ".json:")
        path += colon[:-1]
        stored = _json(Path(path))
        with within(path):
            try:
                simple = {each["name"]: each for each in stored["corrections"]}
                compound = {each["name"]: each for each in stored.get("compound_corrections") or ()}
                names = [*simple, *compound]
                name = name or (names[0] if len(names) == 1 else called)
                require(name, names, "correction")
                parts = [simple[part] for part in (compound[name]["stack"] if name in compound else [name])]
                needed = {"schema_version": stored["schema_version"], "corrections": parts}
            except (KeyError, TypeError):
                raise InputError("this is not a correctionlib file") from None
            needed["compound_corrections"] = [compound[name]] if name in compound else None
            _evaluator(name, document := json.dumps(needed))
        return cls(name, document)

    def __call__(self, *arguments: Column) -> Column:
        """The correction of each event or particle. It is missing where an argument is."""
        evaluator = _evaluator(self.name, self.document)
        inputs = evaluator.inputs
        signature = f"{self.name}({', '.join(f'{each.name}: {each.type}' for each in inputs)})"
        if len(arguments) != len(inputs) or not all(
            column.kind == "U" and not column.values.ndim
            if each.type == "string"
            else column.kind in ("biu" if each.type == "int" else "biuf")
            for each, column in zip(inputs, arguments, strict=True)
        ):
            raise ExpressionError(f"the arguments do not fit the correction {signature}")
        columns, counts = aligned(arguments)
        shape = np.broadcast_shapes(*(column.values.shape for column in columns))
        missing = any_missing(columns)
        known = np.ones(shape, dtype=bool) if missing is None else ~np.broadcast_to(missing, shape)
        types = {"real": np.float64, "int": np.int64, "string": str}
        typed: list[Array] = [c.values.astype(types[each.type]) for each, c in zip(inputs, columns, strict=True)]
        values = [each[known] if each.ndim else each.item() for each in typed]
        result = np.full(shape, np.nan)
        try:
            if known.any():
                result[known] = evaluator.evaluate(*values)
        except (RuntimeError, IndexError, ValueError) as error:
            raise ExpressionError(
                f"the correction {signature} is called outside its range: {error}. "
                "Cut those events, or bound the argument with clip(x, low, high)."
            ) from error
        return Column(result, counts)


@lru_cache(maxsize=256)
def _evaluator(name: str, document: str) -> Any:
    try:
        import correctionlib
    except ImportError:
        raise InputError("corrections need correctionlib: pip install correctionlib") from None
    try:
        corrections = correctionlib.CorrectionSet.from_string(document)
        return corrections.compound[name] if name in list(corrections.compound) else corrections[name]
    except (RuntimeError, ValueError, LookupError) as error:
        raise InputError(f"correctionlib cannot use {name!r}: {error}") from error


@dataclass(frozen=True, eq=False)
class LumiMask:
    """The certified luminosity blocks. Each range runs from ``run << 32 | first`` to ``run << 32 | last``."""

    starts: Array
    ends: Array

    @classmethod
    def read(cls, path: str) -> LumiMask:
        """CMS's format: ``{"run": [[first block, last block], ...]}``."""
        stored = _json(Path(path))
        try:
            ranges = [(int(run) << 32 | a, int(run) << 32 | b) for run in stored for a, b in stored[run]]
            starts, ends = np.array(sorted(ranges), dtype=np.int64).T
        except (TypeError, ValueError, LookupError, OverflowError):
            raise InputError(f'{path} is no luminosity mask, such as {{"273158": [[1, 1279]]}}') from None
        return cls(starts, np.maximum.accumulate(ends))

    def __call__(self, runs: Array, blocks: Array) -> Array:
        keys = runs.astype(np.int64) << 32 | blocks.astype(np.int64)
        before = np.searchsorted(self.starts, keys, side="right") - 1
        return (before >= 0) & (keys <= self.ends[before])
