"""OmniFold's iterations.

Only events that pass at both levels train. Those that are lost get the factor that was learnt for their truth, which
is E[omega | t]. Each step learns only what is still to be corrected, so what one step misses the next makes up.

The first step goes by way of a copy of the simulation that is reweighted to the data. What is left to learn after
one iteration is then a ratio of the same events at two weights. Against the data it would drown in their noise.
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
_SETTLED = 0.03  # factors that vary less than this show that the copy is as near to the data as it will come
_FEWEST = 100  # events, from which a density can be learnt in folds


def iterate(
    at_truth: sb.Reweighter, in_detector: sb.Reweighter, iterations: int, response: sb.Response, context: sb.Context
) -> tuple[Array, Array]:
    seeds = count(1000 * context.seed)

    def learn(reweighter: sb.Reweighter, source: sb.Labelled, target: sb.Labelled) -> Callable[[sb.Labelled], Array]:
        context.check()
        seed = next(seeds)  # with the same folds in every step, the differences between them would keep doubling
        events = sb.Labelled.against(source, target).renumbered(str(seed))
        ratio = reweighter.learn(events, replace(context, seed=seed, progress=None))

        def factors(own: sb.Labelled) -> Array:
            return ratio.factors(own.inputs, own.renumbered(str(seed)).ids, None, context) if own else np.empty(0)

        return factors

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
    as_data, of_fakes, change = seen, np.ones(len(fakes)), np.inf
    for _ in range(iterations):
        if change > _SETTLED:
            first = (ratio := learn(in_detector, as_data, data))(seen)
            as_data, of_fakes, change = as_data.times(first), of_fakes * ratio(fakes), first.std() / first.mean()
        nu = steps[-1][response.is_seen]
        omega = nu * (first if len(steps) == 1 else learn(in_detector, seen.times(nu), as_data)(seen))
        factors = steps[-1] * learn(at_truth, true.times(nu), true.times(omega))(response.truth)
        steps.append(factors * total / (factors[response.is_seen] @ true.weights))
    reached = of_fakes @ fakes.weights
    return np.array(steps[1:]), of_fakes * ((response.signal_yield - total) / reached if reached > 0 else 0)
