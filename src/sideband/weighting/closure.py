"""``sideband.reweight``: a reweighting, and how well it closes on events that it held out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import model_validator

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.histograms import FEWEST
from sideband.core.options import Options, Several
from sideband.events.sample import as_samples
from sideband.learning.metrics import Roc
from sideband.learning.routing import fold_of
from sideband.learning.task import Labelled
from sideband.learning.wanted import Wanted
from sideband.weighting.reweighted import Comparison, Reweighted, Uncovered
from sideband.weighting.reweighter import Reweighter
from sideband.weighting.reweighting import Pair, Reweighting

_JUDGED = 300_000  # events of each sample
_FOLDS = 3  # for a method that does not cross-fit


class ReweightOptions(Options):
    reweighter: Reweighter
    observables: Several[str] = ()
    """Expressions to compare before and after, besides the features."""
    at: float | None = None
    """The value of the parameter that the source is reweighted to. By default, the one fitted to the data."""

    @model_validator(mode="after")
    def _has_parameter(self) -> ReweightOptions:
        if self.at is not None and self.reweighter.wanted().parameter is None:
            raise InputError("'at' needs a reweighter with a 'parameter'")
        return self


def reweight(
    source: Any, target: Any = None, *, data: Any = None, context: Context | None = None, **options: Any
) -> Reweighted:
    """Fit a reweighter and test its closure. The options are the keys of a job file's ``reweight`` section.

    A parameterised reweighter's parameter is fitted to ``data``.
    """
    chosen, context = ReweightOptions(**options), context or Context()
    recipe, wanted = chosen.reweighter, chosen.reweighter.wanted()
    if data is not None and wanted.parameter is None:
        raise InputError("'data' is for fitting a reweighter's 'parameter'. To reweight to data, make it the 'target'.")
    others = tuple(text for text in chosen.observables if text not in wanted.expressions)
    further = Wanted(others, max_events=wanted.max_events)
    for sample in as_samples([each for each in (source, target, data) if each is not None]):
        wanted.check(sample)
    pair = Pair.collect(recipe, source, target, context)
    extra = further.gather([(each, 0) for each in (*pair.source, *pair.target)], context)[0] if others else None
    model = pair.fit(context)
    estimate = None if data is None else model.fit_parameter(data, unseen=True, context=context)

    factors = _held_out_factors(pair, model, context)
    before, after = pair.events, pair.events.times(factors)
    if recipe.is_one_sample:  # the signed source is the target, and ignoring the signs is where it starts
        before = replace(before, weights=np.abs(before.weights))
        before, after = (Labelled.against(each, pair.events, keep_all=True) for each in (before, after))
        extra = extra and Labelled.against(extra, extra)
    first, last = (_Judgement.of(recipe, each, context) for each in (before, after))
    shown = [(wanted, before.inputs), *([(further, extra.inputs)] if extra else [])]
    comparisons = [each for own, inputs in shown for each in Comparison.all(own, inputs, before, after.weights)]
    value = chosen.at if chosen.at is not None or estimate is None else estimate.value
    return Reweighted(
        model=model if value is None else model.at(value),
        sources=pair.source,
        source=pair.events.where(pair.events.labels == 0),
        factors=factors[pair.events.labels == 0],
        target_yield=float(before.totals[1]),
        aucs=((first.auc, first.error), (last.auc, last.error)),
        comparisons=comparisons,
        uncovered=None if recipe.is_one_sample else first.uncovered(wanted),
        estimate=estimate,
        context=context,
    )


def _folds(recipe: Reweighter, events: Labelled) -> Array:
    return fold_of(events.ids, recipe.cross_folds if recipe.cross_folds > 1 else _FOLDS)


def _held_out_factors(pair: Pair, model: Reweighting, context: Context) -> Array:
    """Of all the events, with 1 for the target. A method that does not cross-fit is cross-fitted here."""
    events, factors = pair.events, np.ones(len(pair.events))
    folds = _folds(model.recipe, events)
    for fold in np.unique(folds):
        held, own = events.where(rows := (folds == fold) & (events.labels == 0)), model
        if model.recipe.cross_folds == 1:
            own = replace(model, ratio=model.recipe.learn(events.where(folds != fold), context))
        factors[rows] = own.predict(held.inputs, held.ids, context, held.weights)
    if model.recipe.cross_folds == 1:  # the yield is that of the model, which has seen all the folds
        source = events.where(rows := events.labels == 0)
        final = model.predict(source.inputs, source.ids, context, source.weights)
        factors[rows] *= final @ source.weights / (factors[rows] @ source.weights)
    return factors


@dataclass(frozen=True)
class _Judgement:
    """A fresh classifier's attempt to tell the two apart.

    It trains and is tested within each of the reweighter's folds. Across them it would see the fluctuations of its
    own test events, inverted in the factors, and give an AUC under 0.5 that hides what is left.
    """

    events: Labelled
    scores: Array
    auc: float
    error: float

    @classmethod
    def of(cls, recipe: Reweighter, events: Labelled, context: Context) -> _Judgement:
        events = events.where(events.weights != 0).at_most(_JUDGED, "judged")
        folds, scores = _folds(recipe, events), np.empty(len(events))
        for fold in np.unique(folds):
            own = events.where(folds == fold).renumbered("judge")
            scores[folds == fold] = recipe.judge().learn(own, 2, context).predict(own.inputs, own.ids, context)
        roc = Roc.of(scores, events.labels, events.weights)
        error = np.linalg.norm(roc.influence(events.labels, events.weights, events.ids))
        return cls(events, scores, roc.auc, float(error))

    def uncovered(self, wanted: Wanted) -> Uncovered:
        """Target events beyond a feature's range in the source, or that outscore all but a few source events."""
        source, target = (self.events.where(self.events.labels == label) for label in (0, 1))
        with np.errstate(invalid="ignore"):
            ends = np.fmin.reduce(source.inputs.features), np.fmax.reduce(source.inputs.features)
        values = target.inputs.features
        beyond = (values < ends[0]) | (values > ends[1])
        beyond |= np.where(np.isnan(values), ~np.isnan(source.inputs.features).any(axis=0), np.isnan(ends[0]))
        highest = np.sort(self.scores[self.events.labels == 0])[-min(FEWEST, len(source))]
        rows = beyond.any(axis=1) | (self.scores[self.events.labels == 1] > highest)
        shares = target.weights / target.weights.sum()
        by_chance = (FEWEST + 2 * len(wanted.features)) / len(source)
        return Uncovered(
            float(np.clip(shares @ rows - by_chance, 0, 1)),
            {
                text: (float(low), float(high), float(shares @ outside), column[rows & ~np.isnan(column)])
                for text, low, high, outside, column in zip(wanted.features, *ends, beyond.T, values.T, strict=True)
            },
        )
