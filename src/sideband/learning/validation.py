"""What a k-fold model achieves on the events that it held out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.histograms import even_edges, sums
from sideband.learning.metrics import Roc, overtraining
from sideband.learning.mixtures import unmixed
from sideband.learning.model import Model
from sideband.learning.routing import fold_of
from sideband.learning.task import Labelled

_TESTED = 10_000  # events of each class in the overtraining test
_RANKED = 2500  # and in the ranking
SHOWN = 24
"""Inputs in a plot, the highest ranked."""


@dataclass(frozen=True)
class Overtraining:
    """The first member's scores for one class, on its training events and on those that it held out."""

    distance: float
    p: float
    training: Array
    held_out: Array


@dataclass(frozen=True)
class Validation:
    model: Model
    events: Labelled
    scores: Array
    context: Context

    @classmethod
    def of(cls, model: Model, events: Labelled, context: Context) -> Validation:
        context = replace(context, executor=None, progress=None)
        return cls(model, events, model.predict(events.inputs, events.ids, context), context)

    @cached_property
    def _judged(self) -> tuple[Array, Array, Array, Array]:
        """Scores, labels, weights and ids of signal and background, which mixtures are first unmixed into."""
        rows, labels, weights = unmixed(self.events)
        return self.scores[rows], labels, weights, self.events.ids[rows]

    @cached_property
    def roc(self) -> Roc:
        return Roc.of(*self._judged[:3])

    @cached_property
    def influence(self) -> Array:
        return self.roc.influence(*self._judged[1:])

    @property
    def auc_error(self) -> float:
        return float(np.linalg.norm(self.influence))

    @cached_property
    def fold_aucs(self) -> list[float]:
        """Of the folds that have both classes."""
        (scores, labels, weights, ids), routing = self._judged, self.model.routing
        fold = fold_of(ids, routing.folds, routing.salt)
        parts = ((scores[rows], labels[rows], weights[rows]) for rows in (fold == n for n in range(routing.folds)))
        return [Roc.of(*part).auc for part in parts if np.bincount(*part[1:], minlength=2).min() > 0]

    @cached_property
    def score_spread(self) -> float | None:
        """The median spread of the scores of the members that held an event out, if there are several."""
        if len(self.model.routing.members[0]) < 2:
            return None
        events = self.events.at_most(_RANKED, "ranking")
        return float(np.median(self.model.predict(events.inputs, events.ids, self.context, spread=True)))

    @property
    def tuned(self) -> list[dict[str, Any]]:
        """The options that tuning chose in each fold."""
        return [own for own in self.model.tuned[:: self.model.classifier.ensemble] if own]

    @cached_property
    def sic(self) -> tuple[Array, Array]:
        """Signal efficiencies, and the factor by which each cut improves S / sqrt(B)."""
        signal, background = (each[self.roc.reliable] for each in self.roc.efficiencies)
        return signal, signal / np.sqrt(background)

    @cached_property
    def edges(self) -> Array:
        """Of the score, for plots."""
        return even_edges(self.scores[self.events.lucky(_TESTED, "drawn")], 30)

    @cached_property
    def overtraining(self) -> list[Overtraining]:
        """Of the background and of the signal."""
        tested, routing = self.events.at_most(_TESTED, "overtraining"), self.model.routing
        results, unseen = [], routing.holding_out(0)
        for label in (0, 1):
            events = tested.where(tested.labels == label)
            scores = self.model.each([0], events.inputs, self.context)[0]
            held_out = unseen[fold_of(events.ids, routing.folds, routing.salt)]
            random = np.random.default_rng([self.context.seed, label])
            shapes = (sums(self.edges, scores[rows], events.weights[rows]) for rows in (~held_out, held_out))
            test = overtraining(scores, events.weights, events.ids, held_out, unseen.mean(), random)
            results.append(Overtraining(*test, *shapes))
        return results

    @property
    def overtraining_p(self) -> float:
        """The smaller of the two classes' p-values, corrected for that choice."""
        return 1 - (1 - min(each.p for each in self.overtraining)) ** 2

    @cached_property
    def ranking(self) -> dict[str, float]:
        """The AUC that is lost when one input is shuffled among the events, the largest loss first."""
        events = self.events.at_most(_RANKED, "ranking")
        events = events if events.totals.min() > 0 else self.events
        random = np.random.default_rng([self.context.seed, 2])
        rows, labels, weights = unmixed(events)

        def auc(shuffled: int | None) -> float:
            inputs = events.inputs.take(np.arange(len(events)))
            if shuffled is not None:
                random.shuffle(inputs.columns()[shuffled])
            return Roc.of(self.model.predict(inputs, events.ids, self.context)[rows], labels, weights).auc

        whole, aucs = auc(None), map(auc, range(len(events.inputs.columns())))
        losses = zip(self.model.classifier.expressions(), (whole - auc for auc in aucs), strict=True)
        return dict(sorted(losses, key=lambda item: -item[1]))

    @cached_property
    def input_edges(self) -> dict[str, Array]:
        """Bins for the highest ranked inputs, in the classifier's order."""
        inputs, shown = self.events.at_most(_TESTED, "drawn").inputs, list(self.ranking)[:SHOWN]
        columns = zip(self.model.classifier.expressions(), inputs.columns(), strict=True)
        return {text: even_edges(values) for text, values in columns if text in shown}

    def summary(self) -> dict[str, Any]:
        return {
            "auc": self.roc.auc,
            "auc_error": self.auc_error,
            "auc_folds": self.fold_aucs,
            "max_sic": float(self.sic[1].max()),
            "overtraining_p": self.overtraining_p,
            "overtraining_distance": max(each.distance for each in self.overtraining),
            "feature_ranking": self.ranking,
            **({} if self.score_spread is None else {"score_spread": self.score_spread}),
            **({"tuned": self.tuned} if self.tuned else {}),
        }
