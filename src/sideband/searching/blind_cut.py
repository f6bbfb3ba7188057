"""The blinding cut on one chunk."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import InputError, within
from sideband.events.chunk import Chunk
from sideband.events.column import Column
from sideband.events.frame import Frame
from sideband.events.ids import usual_columns
from sideband.events.names import canonical, written
from sideband.events.objects import Value, mapped


def evaluate(cut: str, chunk: Chunk, frame: Frame, regions: Mapping[str, Array]) -> tuple[Array, Array]:
    """Which events are blinded, and for which of those that is only a precaution.

    A background from data stands for events that differ from it in some branches, such as an isolation or a mass.
    Where the cut's outcome depends on those, nobody knows how much of that background is blinded.
    """
    with within("blind"):
        frame = frame.extended({}, {name: partial(_region, frame, name, rows) for name, rows in regions.items()})
        probe = frame.varied({})
        outcome = probe.flat(cut)
        if periods := probe.used & set(map(canonical, usual_columns(chunk.source.names)[:2])):
            raise InputError(
                f"simulation cannot tell how much of the prediction a cut on {min(periods)!r} hides. "
                "To look at some runs only, cut the data sample to those, and give their luminosity."
            )
        if chunk.part.origin is None or not (unknown := _transferred(chunk, frame)):
            return outcome.true(), np.zeros(frame.length, dtype=bool)
        doubtful = np.isnan(frame.extended({}, unknown).flat(cut).floats()) & ~np.isnan(outcome.floats())
        return outcome.true() | doubtful, doubtful


def _region(frame: Frame, name: str, rows: Array) -> Column:
    if frame.has(name) and not np.array_equal(frame.flat(written(name)).true(), rows):
        raise InputError(f"{name!r} is a region, and also a definition or branch that differs from it. Rename one.")
    return Column(rows)


def _transferred(chunk: Chunk, frame: Frame) -> dict[str, Callable[[], Value]]:
    """The branches that select a background from data, as missing values; the names that it redefines, as they are."""
    assert chunk.part.origin is not None
    own, original = chunk.selection, chunk.part.origin.selection
    redefined = [name for name, text in original.define.items() if own.define[name] != text]
    probe = chunk.frame.varied({})
    for text in (*map(written, redefined), *own.cut[len(original.cut) :]):
        probe.evaluate(text)

    def blank(name: str) -> Value:
        return mapped(
            frame.evaluate(written(name)), lambda each: Column(np.full(each.values.shape, np.nan), each.counts)
        )

    branches = probe.used - set(map(canonical, own.definitions))
    kept = {name: partial(frame.evaluate, written(name)) for name in redefined}
    return {**{name: partial(blank, name) for name in branches}, **kept}
