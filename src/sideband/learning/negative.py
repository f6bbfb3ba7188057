"""Training on the signed density with weights that are never negative.

Within one class, let P(x) and N(x) be the densities of the positive and the negative weights. Giving every
event the weight |w| (P - N) / (P + N) leaves the density P - N, with less variance than the signed weights had.
The classifier itself learns ln(P / N), and the factor is the tanh of half of that. Taking |w| alone, or dropping
the negative events, would learn P + N or P.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.learning.classifier import Predictor
from sideband.learning.task import CLASSES, Task

_FEWEST = 10  # with fewer negative events there is no density to learn, and they are left out


def without_negative_weights(
    tasks: Sequence[Task], train: Callable[[Sequence[Task]], list[Predictor]], context: Context
) -> list[Task]:
    """Equivalent tasks with no negative weight. Each learns from its own events only, so no fold leaks."""
    wanted = [
        (number, label)
        for number, task in enumerate(tasks)
        for label in (0, 1)
        if np.count_nonzero(task.rows & (task.pool.labels == label) & (task.pool.weights < 0)) >= _FEWEST
    ]
    signs = [_sign_task(tasks[number], label) for number, label in wanted]
    weights = [task.pool.weights for task in tasks]
    weights = [np.maximum(each, 0) if each.min() < 0 else each for each in weights]
    for (number, label), sign, predictor in zip(wanted, signs, train(signs) if signs else [], strict=True):
        events = sign.pool.where(sign.rows)
        negative, positive = events.totals
        factors = np.tanh((predictor.predict(events.inputs, context) + np.log(positive / negative)) / 2)
        if not factors.max() > 0:
            raise InputError(f"the negative weights of the {CLASSES[label]} cancel the positive ones everywhere")
        weights[number][sign.rows] = events.weights * np.maximum(factors, 0)
    return [replace(task, pool=replace(task.pool, weights=w)) for task, w in zip(tasks, weights, strict=True)]


def _sign_task(task: Task, label: int) -> Task:
    """Positive against negative weights, within one class."""
    pool = task.pool
    signs = replace(pool, labels=(pool.weights > 0).astype(np.int8), weights=np.abs(pool.weights))
    return replace(task, pool=signs, rows=task.rows & (pool.labels == label))
