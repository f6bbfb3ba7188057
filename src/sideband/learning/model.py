"""A trained classifier, with everything that it needs to score raw events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError
from sideband.core.output import PathLike
from sideband.events.chunk import Chunk
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.decorrelation import Flattening
from sideband.learning.exporting import export
from sideband.learning.fitted import Fitted
from sideband.learning.inputs import Inputs
from sideband.learning.routing import Routing, fold_of
from sideband.learning.task import CLASSES, Labelled
from sideband.learning.wanted import Wanted


@dataclass(frozen=True, repr=False, eq=False)
class Model(Fitted):
    """One or more trained members, and the routing that says which of them score an event."""

    kind = "classifier"

    classifier: Classifier
    members: tuple[Predictor, ...]
    routing: Routing
    tuned: tuple[dict[str, Any], ...]
    """For each member, the options that tuning chose in place of the classifier's."""
    flattening: Flattening | None = None

    @classmethod
    def blank(cls, classifier: Classifier, **shared: Any) -> Model:
        """One that has no members yet, but knows its inputs."""
        return cls(classifier, (), Routing(), (), **shared)

    @classmethod
    def of(cls, classifier: Classifier, predictor: Predictor) -> Model:
        """From one predictor that was trained elsewhere."""
        return cls(classifier, (predictor,), Routing(), ({},))

    def export(self, path: PathLike) -> None:
        """Write an ONNX file, once onnxruntime has given the same scores with it."""
        export(self, path)

    @property
    def recipe(self) -> Classifier:
        return self.classifier

    @property
    def holds_out(self) -> bool:
        return self.routing.folds > 1

    @property
    def wanted(self) -> Wanted:
        wanted = self.classifier.wanted()
        return replace(wanted, conditions=()) if self.classifier.decorrelates_itself else wanted

    def flattened(self, events: Labelled, context: Context) -> Model:
        """With the transform that ``decorrelate`` asks for, measured on these events' held-out scores.

        With a parameter, it can be measured only once that has its value.
        """
        if not self.wanted.conditions or (self.grid and self.value is None):
            return self
        events = events.where(events.labels == CLASSES.index(self.classifier.flat_for))
        if self.value is not None:
            events.inputs.features[:, -1] = self.value
        scores = replace(self, flattening=None).predict(events.inputs, events.ids, context)
        return replace(self, flattening=Flattening.fit(scores, events.inputs, events.weights))

    def at(self, value: float) -> Self:
        if self.flattening is not None and value != self.value:
            raise InputError(f"this model is decorrelated at {self.wanted.parameter} = {self.value}, and only there")
        return super().at(value)

    def score(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The log-odds of each event of a Sample, an awkward array or NanoEvents, from members that held it out.

        Where the model cannot tell whether it trained on the events it refuses, unless ``unseen`` is true.
        It then averages its folds.
        """
        return self.values(events, unseen, context)

    def spread(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The standard deviation of the scores that ``score`` averages: of an ensemble, or of averaged folds."""
        return self.values(events, unseen, context, self._spread)

    def _spread(self, chunk: Chunk, unseen: bool, context: Context) -> Array:
        return self.predict(self.inputs(chunk), self.ids(chunk, unseen), context, spread=True)

    def predict(self, inputs: Inputs, ids: Array | None, context: Context, spread: bool = False) -> Array:
        """Scores or their spread, from prepared inputs. Without ids, those of all members."""

        result = np.empty(len(inputs))
        for members, rows, events in self._routed(inputs, ids):
            if spread and len(members) < 2:
                raise InputError("one member scores each event, so there is no spread. Train with 'ensemble: 10'.")
            if spread:
                result[rows] = self.each(members, events, context).std(axis=0, ddof=1)
            else:
                result[rows] = self._flat(self._raw(members, events, context).mean(axis=0), events)
        return result

    def _routed(self, inputs: Inputs, ids: Array | None) -> Iterator[tuple[Sequence[int], Array, Inputs]]:
        if ids is None or not self.holds_out:
            yield range(len(self.members)), np.arange(len(inputs)), inputs
            return
        folds = fold_of(ids, self.routing.folds, self.routing.salt)
        for fold, members in enumerate(self.routing.members):
            yield members, (rows := np.flatnonzero(folds == fold)), inputs.take(rows)

    def _flat(self, scores: Array, inputs: Inputs) -> Array:
        return scores if self.flattening is None else self.flattening(scores, inputs)

    def gradients(self, inputs: Inputs, ids: Array | None, context: Context) -> Inputs | None:
        """The derivatives of the first member that scores each event, if the classifier offers them."""
        if not (hasattr(self.members[0], "gradients") and len(inputs)):
            return None
        members: Any = self.members
        parts = [
            (rows, members[own[0]].gradients(events, context))
            for own, rows, events in self._routed(inputs, ids)
            if len(rows)
        ]
        return Inputs.concatenate([each for _, each in parts]).take(
            np.argsort(np.concatenate([rows for rows, _ in parts]))
        )

    def each(self, members: Sequence[int], inputs: Inputs, context: Context) -> Array:
        """A row of scores for each of some members, whatever they trained on."""
        return np.array([self._flat(each, inputs) for each in self._raw(members, inputs, context)])

    def _raw(self, members: Sequence[int], inputs: Inputs, context: Context) -> Array:
        """Between the values of a parameter that it was trained at, a stepwise score is interpolated."""
        if not self.grid or self.classifier.is_smooth or np.isin(values := inputs.features[:, -1], self.grid).all():
            return self._predicted(members, inputs, context)
        grid = np.array(self.grid, dtype=np.float32)
        above = np.searchsorted(grid, values).clip(1, len(grid) - 1)
        low, high = (
            self._predicted(members, replace(inputs, features=np.c_[inputs.features[:, :-1], grid[each]]), context)
            for each in (above - 1, above)
        )
        return low + (high - low) * (values - grid[above - 1]) / np.diff(grid)[above - 1]

    def _predicted(self, members: Sequence[int], inputs: Inputs, context: Context) -> Array:
        rows = np.empty((len(members), len(inputs)))
        for row, member in zip(rows, members, strict=True) if len(inputs) else ():
            scores = np.asarray(self.members[member].predict(inputs, context))
            if scores.shape != row.shape or not np.isfinite(scores).all():
                raise PluginError(f"the classifier {self.classifier.name!r} must give each event one finite score")
            row[:] = scores
        return rows

    def _state(self) -> dict[str, Any]:
        members = [member.state() for member in self.members]
        flattening = self.flattening and self.flattening.state()
        return {"routing": self.routing.model_dump(), "tuned": self.tuned, "members": members, "flattening": flattening}

    @classmethod
    def _restore(cls, state: Mapping[str, Any], **shared: Any) -> Self:
        classifier = Classifier.from_description(state["recipe"])
        pairs = zip(state["tuned"], state["members"], strict=True)
        members = tuple(classifier.with_options(own).restore(each) for own, each in pairs)
        routing = Routing(**state["routing"])
        if not all(fold and set(fold) <= set(range(len(members))) for fold in routing.members):
            raise ValueError("its folds name members that it lacks")
        flattening = state["flattening"] and Flattening.restore(state["flattening"])
        return cls(classifier, members, routing, tuple(state["tuned"]), flattening, **shared)
