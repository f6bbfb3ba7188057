"""The inputs that a method wants, and collecting them from samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.events.frame import Frame
from sideband.events.ids import require_varied
from sideband.events.sample import Sample, as_samples
from sideband.learning.inputs import Inputs
from sideband.learning.parameter import equalised
from sideband.learning.task import Labelled


@dataclass(frozen=True)
class Wanted:
    """Expressions with one value per event, and lists of those with one per particle."""

    features: tuple[str, ...]
    collections: tuple[tuple[str, ...], ...] = ()
    max_events: int = 2**62
    """Of each sample. They are chosen by id, and then carry the weight of all."""
    parameter: str | None = None
    """The name of the last feature, if that is a parameter, which not every sample need have."""
    conditions: tuple[str, ...] = ()

    @property
    def expressions(self) -> list[str]:
        return [*self.features, *(text for texts in self.collections for text in texts)]

    def evaluate(self, frame: Frame, value: float | None = None) -> Inputs:
        """The inputs, with the parameter at this value or else at each event's own."""
        if self.parameter is None or (value is None and frame.has(self.parameter)):
            inputs = Inputs.evaluate(frame, self.features, self.collections)
        else:
            inputs = Inputs.evaluate(frame, (*self.features[:-1], "0"), self.collections)
            inputs.features[:, -1] = np.nan if value is None else value
        return (
            replace(inputs, conditions=Inputs.evaluate(frame, self.conditions, ()).features)
            if self.conditions
            else inputs
        )

    def finite(self, frame: Frame) -> Inputs:
        """The inputs to train on, of which none may be infinite."""
        inputs = self.evaluate(frame)
        for text, values in zip(self.expressions, inputs.columns(), strict=True):
            if count := np.count_nonzero(np.isinf(values)):
                raise InputError(f"the feature {text!r} is infinite {count:,} times. Bound it, as with clip(x, a, b).")
        return inputs

    def check(self, sample: Sample, spectator: str | None = None) -> None:
        """Try the inputs on every file, so that a mistake in the last one does not wait for all the others."""
        for outline in sample.outlines():
            self._read(0, spectator, outline, Context())

    def collect(self, events: Any, context: Context, spectator: str | None = None) -> Labelled:
        """The events of one or more samples, with the label 0. ``spectator`` is an expression that travels along."""
        collected, _ = self.gather([(sample, 0) for sample in as_samples(events)], context, spectator)
        self.require_present(collected.inputs)
        return collected

    def gather(
        self, labelled: Sequence[tuple[Sample, int]], context: Context, spectator: str | None = None
    ) -> tuple[Labelled, list[float]]:
        """The events of samples with their labels, and each sample's yield before any cap."""
        if not labelled:
            raise InputError("there are no samples to train on")
        parts = [self._collect(sample, label, spectator, context) for sample, label in labelled]
        return Labelled.concatenate([part for part, _ in parts]), [total for _, total in parts]

    def completed(self, events: Labelled) -> Labelled:
        """Two classes, ready to train on."""
        events.require_both_classes()
        events = events if self.parameter is None else equalised(events, self.parameter)
        self.require_present(events.inputs)
        for text, values in zip(
            self.conditions, () if events.inputs.conditions is None else events.inputs.conditions.T, strict=True
        ):
            if not np.isfinite(values).all() or values.min() == values.max():
                raise InputError(f"to decorrelate from {text!r}, it must vary and be finite in every event")
        return events

    def require_present(self, inputs: Inputs) -> None:
        for text, values in zip(self.expressions, inputs.columns(), strict=True):
            if len(inputs) and np.isnan(values).all():
                raise InputError(f"the feature {text!r} is missing in every event")

    def _collect(self, sample: Sample, label: int, spectator: str | None, context: Context) -> tuple[Labelled, float]:
        """No order or chunk size changes which events a cap keeps."""
        kept: list[Labelled] = []
        most, signed, size = self.max_events, 0.0, 0.0
        for part in context.map(partial(self._read, label, spectator), sample.parts(context.chunk_size), "Reading"):
            kept.append(part)
            signed, size = signed + float(part.weights.sum()), size + np.abs(part.weights).sum()
            if sum(map(len, kept)) > 2 * most:
                kept = [Labelled.concatenate(kept).at_most(most, "cap")]
        events = Labelled.concatenate(kept).at_most(most, "cap")
        with within("" if sample.sources[0].in_memory else sample.sources[0].label):
            require_varied(events.ids)
        return events.times(size / np.abs(events.weights).sum()) if len(events) >= most else events, signed

    def _read(self, label: int, spectator: str | None, part: Sample, context: Context) -> Labelled:
        with part.open() as chunk:
            inputs = self.finite(chunk.frame)
            labels = np.full(len(inputs), label, dtype=np.int8)
            carried = None if spectator is None else chunk.frame.flat(spectator).floats()
            events = Labelled(inputs, labels, chunk.weights(), chunk.ids(), carried)
            return events.where(events.weights != 0)
