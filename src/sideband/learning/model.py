"""A trained classifier, with everything that it needs to score raw events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError
from sideband.events.chunk import Chunk
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.fitted import Fitted
from sideband.learning.inputs import Inputs
from sideband.learning.routing import Routing, fold_of


@dataclass(frozen=True, repr=False, eq=False)
class Model(Fitted):
    """One or more trained members, and the routing that says which of them score an event."""

    kind = "classifier"

    classifier: Classifier
    members: tuple[Predictor, ...]
    routing: Routing
    tuned: tuple[dict[str, Any], ...]
    """For each member, the options that tuning chose in place of the classifier's."""

    @property
    def recipe(self) -> Classifier:
        return self.classifier

    @property
    def holds_out(self) -> bool:
        return self.routing.folds > 1

    def score(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The log-odds of each event of a Sample, an awkward array or NanoEvents, from members that held it out.

        Where the model cannot tell whether it trained on the events it refuses, unless ``unseen`` is true.
        It then averages its folds.
        """
        return np.concatenate(list(self.chunks(events, unseen, context)))

    def spread(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The standard deviation of the scores that ``score`` averages: of an ensemble, or of averaged folds."""
        return np.concatenate(list(self.chunks(events, unseen, context, self._spread)))

    def _spread(self, chunk: Chunk, unseen: bool, context: Context) -> Array:
        return self.predict(self.inputs(chunk), self.ids(chunk, unseen), context, spread=True)

    def predict(self, inputs: Inputs, ids: Array | None, context: Context, spread: bool = False) -> Array:
        """Scores or their spread, from prepared inputs. Without ids, those of all members."""

        def combined(members: Sequence[int], events: Inputs) -> Array:
            if spread and len(members) < 2:
                raise InputError("one member scores each event, so there is no spread. Train with 'ensemble: 10'.")
            scores = self.each(members, events, context)
            return scores.std(axis=0, ddof=1) if spread else scores.mean(axis=0)

        if ids is None or not self.holds_out:
            return combined(range(len(self.members)), inputs)
        folds, result = fold_of(ids, self.routing.folds, self.routing.salt), np.empty(len(inputs))
        for fold, members in enumerate(self.routing.members):
            rows = np.flatnonzero(folds == fold)
            result[rows] = combined(members, inputs.take(rows))
        return result

    def each(self, members: Sequence[int], inputs: Inputs, context: Context) -> Array:
        """A row of scores for each of some members, whatever they trained on."""
        rows = np.empty((len(members), len(inputs)))
        for row, member in zip(rows, members, strict=True) if len(inputs) else ():
            scores = np.asarray(self.members[member].predict(inputs, context))
            if scores.shape != row.shape or not np.isfinite(scores).all():
                raise PluginError(f"the classifier {self.classifier.name!r} must give each event one finite score")
            row[:] = scores
        return rows

    def _state(self) -> dict[str, Any]:
        members = [member.state() for member in self.members]
        return {"routing": self.routing.model_dump(), "tuned": self.tuned, "members": members}

    @classmethod
    def _restore(cls, state: Mapping[str, Any], **shared: Any) -> Self:
        classifier = Classifier.from_description(state["recipe"])
        pairs = zip(state["tuned"], state["members"], strict=True)
        members = tuple(classifier.with_options(own).restore(each) for own, each in pairs)
        routing = Routing(**state["routing"])
        if not all(fold and set(fold) <= set(range(len(members))) for fold in routing.members):
            raise ValueError("its folds name members that it lacks")
        return cls(classifier, members, routing, tuple(state["tuned"]), **shared)
