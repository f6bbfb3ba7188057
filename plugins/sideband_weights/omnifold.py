"""OmniFold's iterations.

Only events that pass at both levels train. Those that are lost get the factor that was learnt for their truth, which
is E[omega | t]. Each step learns only what is still to be corrected, so what one step misses the next makes up.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb

Array = NDArray[Any]
_FEWEST = 100  # events, from which a density can be learnt in folds


def iterate(
    at_truth: sb.Reweighter, in_detector: sb.Reweighter, iterations: int, response: sb.Response, context: sb.Context
) -> tuple[Array, Array]:
    seeds = count(1000 * context.seed)

    def learn(reweighter: sb.Reweighter, source: sb.Labelled, target: sb.Labelled) -> Callable[[sb.Labelled], Array]:
        context.check()
        ratio = reweighter.learn(sb.Labelled.against(source, target), replace(context, seed=next(seeds), progress=None))
        return lambda events: ratio.factors(events.inputs, events.ids, None, context)

    def share(part: sb.Labelled, whole: sb.Labelled, among: sb.Labelled) -> Array | float:
        """The part's density over the whole's, for each of some events."""
        overall = float(part.weights.sum() / whole.weights.sum())
        if np.count_nonzero(part.weights) < _FEWEST and in_detector.cross_folds > 1:
            return overall
        ratio = learn(in_detector, whole, part)
        factors = ratio(whole)
        return (factors if among is whole else ratio(among)) * part.weights.sum() / (factors @ whole.weights)

    (true, seen), data, fakes = response.pairs, response.data, response.fakes
    if response.background is not None:
        data = data.times(np.maximum(1 - share(response.background, data, data), 0))
        data = data.times(response.signal_yield / data.weights.sum())
    if fakes.weights.sum() > 0:
        data = data.times(np.maximum(1 - share(fakes, response.reco, data), 0))
    total, steps = data.weights.sum(), [np.ones(len(response.truth))]
    for iteration in range(iterations):
        nu = steps[-1][response.is_seen]
        ratio = learn(in_detector, seen.times(nu), data)
        if not iteration:
            of_fakes = ratio(fakes)
        factors = steps[-1] * learn(at_truth, true.times(nu), true.times(nu * ratio(seen)))(response.truth)
        steps.append(factors * total / (factors[response.is_seen] @ true.weights))
    reached = of_fakes @ fakes.weights
    return np.array(steps[1:]), of_fakes * ((response.signal_yield - total) / reached if reached > 0 else 0)
