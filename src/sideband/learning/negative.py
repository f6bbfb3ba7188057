"""Training on the signed density with weights that are never negative.

Within one class, let P(x) and N(x) be the densities of the positive and the negative weights. Giving every
event the weight |w| (P - N) / (P + N) leaves the density P - N, with less variance than the signed weights had.
The classifier itself learns ln(P / N), and the factor is the tanh of half of that. Taking |w| alone, or dropping
the negative events, would learn P + N or P.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sideband.core.arrays import Array, uniform
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier
from sideband.learning.task import CLASSES, Labelled, Task

_FEWEST = 30  # negative events, from which a density can be learnt


def without_negative_weights(classifier: Classifier, tasks: Sequence[Task], context: Context) -> list[Task]:
    """Equivalent tasks with no negative weight. Each learns from its own events only, so no fold leaks."""
    weights = [task.pool.weights for task in tasks]
    weights = [np.maximum(each, 0) if each.min() < 0 else each for each in weights]
    wanted = []
    for number, task in enumerate(tasks):
        groups = task.pool.groups
        for rows in task.rows & (groups == np.unique(groups[task.pool.weights < 0])[:, None]):
            if np.count_nonzero(task.pool.weights[rows] < 0) >= _FEWEST:
                wanted.append((number, rows))
            else:
                weights[number][rows] = _cancelled(task.pool.where(rows))
    learner = classifier.supervised()
    signs = [_sign_task(tasks[number], rows, hold_out=not learner.log_ratio) for number, rows in wanted]
    predictors = train_or_recall(learner, signs, context) if signs else []
    for (number, rows), sign, predictor in zip(wanted, signs, predictors, strict=True):
        events = sign.pool.where(rows)
        (negative, positive), scores = events.totals, predictor.predict(events.inputs, context)
        if learner.log_ratio:
            factors = np.tanh((scores + np.log(positive / negative)) / 2)
        else:
            factors = _mean_signs(scores, events, ~sign.rows[rows])
        if not factors.max() > 0:
            name = CLASSES[tasks[number].pool.labels[rows][0]]
            raise InputError(f"the negative weights of the {name} cancel the positive ones everywhere")
        weights[number][rows] = events.weights * np.maximum(factors, 0)
    return [replace(task, pool=replace(task.pool, weights=w)) for task, w in zip(tasks, weights, strict=True)]


def _cancelled(events: Labelled) -> Array:
    """Each of a few negative events uses up the weight of its nearest positive neighbours."""
    sums = (
        np.bincount(each.owners, np.nan_to_num(column), len(events))
        for each in events.inputs.particles
        for column in each.values.T
    )
    places = np.nan_to_num(np.column_stack([events.inputs.features, *sums]).astype(np.float64))
    places /= np.maximum(places.std(axis=0), 1e-30)
    weights = np.maximum(events.weights, 0)
    for row in np.flatnonzero(events.weights < 0):
        nearest = np.argsort(np.square(places - places[row]).sum(axis=1), kind="stable")
        weights[nearest] = np.clip(np.cumsum(weights[nearest]) + events.weights[row], 0, weights[nearest])
    return weights


def _sign_task(task: Task, rows: Array, hold_out: bool) -> Task:
    """Positive against negative weights, within one class or mixture."""
    pool = task.pool
    signs = replace(pool, labels=(pool.weights > 0).astype(np.int8), weights=np.abs(pool.weights), fractions=None)
    return replace(task, pool=signs, rows=rows & (uniform(pool.ids, "signs") < 0.7) if hold_out else rows)


def _mean_signs(scores: Array, events: Labelled, held_out: Array) -> Array:
    """For a score that only ranks, the factor is measured in ten bins of it, on events that it did not train on."""
    bins = np.searchsorted(np.quantile(scores, np.linspace(0, 1, 11)[1:-1]), scores)
    signed, size = (np.bincount(bins, events.weights * held_out * each, 10) for each in (2 * events.labels - 1, 1))
    return np.divide(signed, size, out=np.ones(10), where=size > 0)[bins]
