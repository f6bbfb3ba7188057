"""A parameter as an input (arXiv:1601.07913, 2105.08742). On its own it must say nothing of an event's class."""

from dataclasses import replace

import numpy as np

from sideband.core.arrays import Array, uniform
from sideband.core.errors import InputError
from sideband.learning.task import Labelled

_SLICES = 20


def equalised(events: Labelled, name: str) -> Labelled:
    """The events with one distribution of the last feature in both classes.

    A class in which it does not vary draws it from the other, as does any event that lacks it. If it varies in both,
    the background is weighted to the signal's distribution.
    """
    features = events.inputs.features.copy()
    values, known = features[:, -1], ~np.isnan(features[:, -1])
    varying = [label for label in (0, 1) if len(np.unique(values[known & (events.labels == label)])) > 1]
    if not varying:
        raise InputError(
            f"the parameter {name!r} does not vary. Give each sample its value, as in define: {{{name}: 0.5}}. "
            "If a systematic varies it, add aware: true."
        )
    given = known & (events.labels == varying[-1])
    lacking = ~known | ~np.isin(events.labels, varying)
    order = np.argsort(values[given], kind="stable")
    shares = np.cumsum(np.abs(events.weights[given][order]))
    draws = np.searchsorted(shares, shares[-1] * uniform(events.ids[lacking], "parameter"))
    values[lacking] = values[given][order][draws]
    events = replace(events, inputs=replace(events.inputs, features=features))
    return events.times(_matching(values, events, name)) if len(varying) == 2 else events


def _matching(values: Array, events: Labelled, name: str) -> Array:
    distinct = np.unique(values)
    edges = distinct if len(distinct) <= 5 * _SLICES else np.quantile(values, np.arange(_SLICES) / _SLICES)
    slices = np.searchsorted(np.unique(edges), values, side="right") - 1
    totals = np.bincount(2 * slices + events.labels, events.weights, 2 * slices.max() + 2).reshape(-1, 2)
    if len(lone := np.flatnonzero((totals <= 0).any(axis=1) & totals.any(axis=1))):
        raise InputError(f"only one class has events with the parameter {name!r} near {np.unique(edges)[lone[0]]:g}")
    shares = totals / totals.sum(axis=0)
    return np.where(events.labels, 1, shares[slices, 1] / shares[slices, 0])
