"""One part of a sample in memory: its selected events, their weights and ids, and their variations."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import InputError
from sideband.events import ids as event_ids
from sideband.events.frame import Frame
from sideband.events.names import canonical
from sideband.events.objects import Value, plain
from sideband.events.preparation import prepare

if TYPE_CHECKING:
    from sideband.events.sample import Sample


class Chunk:
    """``stored`` has the entries as they were read, ``uncut`` as the analysis sees them, ``frame`` those that pass."""

    def __init__(self, part: Sample) -> None:
        (self.source,) = part.sources
        self.part, self.selection = part, part.selection
        self.stored = Frame(self.source.names, self.source.value, len(self.source), self.selection.definitions)
        self.changed: set[str] = set()
        """The columns in which a variation differs from the chunk that it was made from."""

    @cached_property
    def _raw(self) -> Frame:
        identified = {
            each.ids_key(name): partial(each.ids, self._unselected) for name, each in self.selection.models.items()
        }
        return self.stored.marked(self.selection.missing).extended({}, identified)

    @property
    def _unselected(self) -> Chunk:
        """Every entry, for a model's ids: a cut may itself need that model."""
        selection = self.selection.uncut().model_copy(update={"models": {}, "prepare": None})
        chunk = Chunk(self.part.replace(selection=selection))
        chunk.stored = self.stored
        return chunk

    @cached_property
    def _preparing(self) -> Frame:
        return self._raw.varied({})  # keeps its own record of what it is asked for

    @cached_property
    def prepared(self) -> dict[str, Value]:
        """The columns from the user's function."""
        if self.selection.prepare is None:
            return {}
        return prepare(self.selection.prepare, self._preparing, self.part.name, self.part.variation)

    @cached_property
    def uncut(self) -> Frame:
        return _with(self._raw, self.prepared).varied({}) if self.prepared else self._raw

    def varied(self, columns: Mapping[str, str], variation: str) -> Chunk:
        """The same entries with shifted columns. Definitions and cuts are applied anew, and ids stay.

        The user's function runs again. Columns that it reads are shifted before it, and all others after it.
        """
        chunk = Chunk(self.part)
        chunk.stored, chunk.changed = self.stored, {canonical(self.uncut.key(name)) for name in columns}
        frame, later = self.uncut, columns
        if self.selection.prepare is not None:
            first = {name: text for name, text in columns.items() if self._is_read_in_preparing(name)}
            later = {name: text for name, text in columns.items() if name not in first}
            new = {key: value for key, value in self.prepared.items() if not self._raw.has(key)}
            frame = _with(self._raw, new).varied(first)
            chunk.prepared = prepare(self.selection.prepare, frame, self.part.name, variation)
            if lacking := set(self.prepared) - set(chunk.prepared):
                raise InputError(f"'prepare' returns {min(lacking)!r}, but not for the variation {variation!r}")
            chunk.changed |= {k for k, v in self.prepared.items() if not plain(v).same(plain(chunk.prepared[k]))}
            frame = _with(frame, chunk.prepared)
        chunk.uncut = frame.varied(later)
        return chunk

    def _is_read_in_preparing(self, name: str) -> bool:
        return canonical(self.uncut.key(name)) in self._preparing.used

    @cached_property
    def passes(self) -> Array:
        """Which entries pass the cuts."""
        passes = np.ones(len(self.source), dtype=bool)
        if self.selection.lumi_mask is not None:
            run, block, _ = event_ids.usual_columns(self.source.names)
            passes &= self.selection.lumi_mask(
                self.stored.flat(run or "run").values, self.stored.flat(block or "luminosityBlock").values
            )
        for cut in self.selection.cut:
            passes &= self.uncut.flat(cut).true()
        return passes

    @cached_property
    def frame(self) -> Frame:
        return self.uncut.subset(self.passes)

    def factor(self, text: str, frame: Frame | None = None) -> Array:
        """One factor of the selected events' weights."""
        factor = (frame or self.frame).flat(text).floats()
        self.require_finite(text, factor)
        return factor

    def require_finite(self, text: str, factor: Array) -> None:
        if bad := np.count_nonzero(~np.isfinite(factor)):
            raise InputError(
                f"the weight {text!r} is NaN, missing or infinite {bad:,} time(s) "
                f"in entries {self.source.start:,} to {self.source.stop - 1:,}"
            )

    def weights(self) -> Array:
        """The selected events' weights."""
        weights = np.full(self.frame.length, self.part.scale)
        for text in self.selection.weight:
            weights *= self.factor(text)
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
        return event_ids.from_columns(self.stored.varied({}).subset(self.passes), rule)


def _with(frame: Frame, columns: Mapping[str, Value]) -> Frame:
    return frame.extended({}, {key: partial(columns.__getitem__, key) for key in columns})
