"""One window of a hunt: decorrelating, training, cutting and testing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

import sideband as sb
from sideband_anomaly import CwolaHunt
from sideband_anomaly.excess import Excess, pass_fraction, spectrum
from sideband_anomaly.statistics import commonest, ranks, rows_per_event, stages

Array = NDArray[Any]
_FEWEST_KEPT = 20
_FEWEST_EXPECTED = 2.0  # in the window. With fewer, the tests' asymptotic formulae fail.
_DRIFTS = (0.003, 0.02)  # each of which costs a term
TIED = 0.002
"""The share of events with one value, beyond which a feature counts as discrete."""


def scaled(masses: Any, edges: Array) -> Any:
    """From 0 at the first edge to 1 at the last, evenly in the log if there is one."""
    scale = np.log if edges[0] > 0 else np.asarray
    return (scale(masses) - scale(edges[0])) / (scale(edges[-1]) - scale(edges[0]))


@dataclass(frozen=True)
class Window:
    edges: Array
    """Of its own bins and its sidebands'."""
    inside: Array

    @property
    def ends(self) -> tuple[float, float]:
        first, *_, last = np.flatnonzero(self.inside)[[0, -1]]
        return float(self.edges[first]), float(self.edges[last + 1])

    def bins(self, events: sb.Labelled) -> Array:
        assert events.spectator is not None
        return np.searchsorted(self.edges, events.spectator, side="right") - 1

    def near(self, events: sb.Labelled) -> Array:
        assert events.spectator is not None
        return (events.spectator >= self.edges[0]) & (events.spectator < self.edges[-1])

    def counts(self, events: sb.Labelled, weights: Array | None = None) -> Array:
        return np.bincount(self.bins(events), weights, len(self.inside)).astype(float)


@dataclass(frozen=True)
class Scored:
    """Events in a window or its sidebands, each with the share of its fold that outscores it."""

    window: Window
    events: sb.Labelled
    shares: Array
    """NaN for the events that only train."""
    further: int
    """Terms that the fits need from the start, because the features still drift with the mass."""

    @cached_property
    def totals(self) -> Array:
        return self.kept(np.inf)

    def kept(self, cut: float) -> Array:
        return self.window.counts(self.events, self.events.weights * (self.shares < cut))

    def excess(self, recipe: CwolaHunt, cut: float, added: Scored | None = None) -> Excess | None:
        """None if the cut keeps too few events for a test. ``added`` is an expected signal."""
        window, passing = self.window, self.events.where((self.shares < cut) & (self.events.weights > 0))
        rows = rows_per_event(2 * passing.ids + window.inside[window.bins(passing)])
        kept, totals = (
            (self.kept(each) + (np.maximum(added.kept(each), 0) if added else 0)) / rows for each in (cut, np.inf)
        )
        if kept.sum() < _FEWEST_KEPT or kept.sum() * totals[window.inside].sum() < _FEWEST_EXPECTED * totals.sum():
            return None
        if recipe.test == "spectrum":
            return spectrum(window.edges, kept, window.inside, recipe.energy, self.further).times(rows)
        places = scaled(window.edges, window.edges)
        return pass_fraction((places[1:] + places[:-1]) / 2, kept, totals, window.inside, self.further).times(rows)


def score(
    recipe: CwolaHunt, window: Window, data: sb.Labelled, probe: sb.Labelled | None, context: sb.Context
) -> list[Scored]:
    """The data, and any further events that are scored as they are but do not train."""
    sets = [each.where(window.near(each)) for each in (data, probe) if each is not None]
    kept = sb.Resumable.of(recipe, sets, context, window.edges, window.inside)
    shares, further = kept.step("window", partial(_shares, recipe, window, sets, context), context)
    return [
        Scored(window, each, own, further) for each, own in zip(sets, np.split(shares, [len(sets[0])]), strict=False)
    ]


def _shares(recipe: CwolaHunt, window: Window, sets: list[sb.Labelled], context: sb.Context) -> tuple[Array, int]:
    events, is_data = sb.Labelled.concatenate(sets), np.repeat([True, False][: len(sets)], list(map(len, sets)))
    events = _decorrelated(replace(events, labels=window.inside[window.bins(events)].astype(np.int8)), is_data, window)
    stage, shares = stages(recipe, events.ids, context.seed), np.full(len(events), np.nan, np.float32)
    training = events.where(is_data)
    if (template := recipe.template(training, stage[is_data], context)) is not None:
        training = sb.Labelled.against(template, training.where(training.labels == 1))
    learner, taught = recipe.learner().suited_to("hunting"), stages(recipe, training.ids, context.seed)
    for fold in range(1, recipe.folds + 1):
        context.check()
        model = learner.learn(training.where(taught < fold), 1, replace(context, cache=None))
        tested = events.where(rows := stage == fold)
        scores = model.predict(tested.inputs, None, context)
        order = np.lexsort((sb.uniform(tested.ids, "ties"), -scores))
        above = np.cumsum(is_data[rows][order])
        shares[np.flatnonzero(rows)[order]] = np.maximum(above - 0.5, 0.1) / max(above[-1], 1) if len(order) else ()
    return shares, int(np.searchsorted(_DRIFTS, _drift(events.where(is_data & (events.labels == 0)))))


def _decorrelated(events: sb.Labelled, is_data: Array, window: Window) -> sb.Labelled:
    """Each feature as its quantile at the event's mass, and the mass scaled from 0 to 1.

    Equal values are first put in random order. Otherwise the quantile of that one value would give the mass away.
    """
    places = scaled(events.spectator, window.edges)[:, None]
    features = np.empty_like(events.inputs.features)
    for number, values in enumerate(events.inputs.features.T):
        if np.isnan(values).any() or commonest(values[:20_000]) > TIED:
            values = ndtri(ranks(values, events.ids, f"ties {number}"))
        quantiles = sb.Quantiles.fit(values[is_data], places[is_data], degree=2 + (is_data.sum() > 100_000))
        features[:, number] = quantiles(values, places)
    return replace(events, inputs=sb.Inputs(features), spectator=places[:, 0])


def _drift(sidebands: sb.Labelled) -> float:
    """How much some pair of features still depends on the mass: its chi-square per event, less what chance gives.

    The transform mends each feature alone. Where the shape of a pair changes too, as for the pT of two jets above
    a threshold, a selection can follow that and make a broad hump in the mass.
    """
    events, found = sidebands.at_most(50_000, "drift"), [0.0]
    assert events.spectator is not None
    cells, slices = (
        np.searchsorted([-1.5, -0.5, 0.5, 1.5], events.inputs.features.T),
        (events.spectator * 7.999).astype(int),
    )
    for first, second in combinations_with_replacement(cells, 2):
        table = np.bincount((5 * first + second) * 8 + slices, minlength=200).reshape(25, 8)
        table = table[table.sum(axis=1) > 30]
        if min((table := table[:, table.any(axis=0)]).shape) > 1:
            expected, freedom = (
                np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum(),
                np.prod(np.subtract(table.shape, 1)),
            )
            found.append(
                (np.sum((table - expected) ** 2 / expected) - freedom - 3 * np.sqrt(2 * freedom)) / table.sum()
            )
    return max(found)
