"""The members of a model: which events each trains on, and training them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from sideband.core.arrays import Array, poisson
from sideband.core.context import Context
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.negative import without_negative_weights
from sideband.learning.routing import Routing, fold_of
from sideband.learning.task import Labelled, Task
from sideband.learning.tuning import tune

MAX_FOLDS = 100


def train_members(
    classifier: Classifier, events: Labelled, folds: int, context: Context, among: Array | bool = True
) -> tuple[tuple[Predictor, ...], Routing, tuple[dict[str, Any], ...]]:
    """The members, the routing to them, and the options that tuning chose for each.

    In k-fold training a fold's members train on all the other folds. With fold averaging each trains on one fold,
    and scores all the others. A single fold trains on everything.
    """
    fold, size = fold_of(events.ids, folds), classifier.ensemble
    alone = classifier.fold_averaging or folds == 1
    tasks = []
    for number in range(folds):
        rows = ((fold == number) == alone) & among
        place = f" {'in' if alone else 'outside'} fold {number}" if folds > 1 else ""
        events.times(rows).require_both_classes(place)
        tasks.append(Task(events, rows, context.seed * MAX_FOLDS + number, classifier.validation_fraction))
    if not classifier.signed_weights:
        tasks = without_negative_weights(classifier, tasks, context)
    teams = [[_member(task, number, classifier) for number in range(size)] for task in tasks]
    if classifier.tune:
        chosen = list(context.map(partial(tune, classifier), tasks, "Tuning"))
        pairs = zip(chosen, teams, strict=True)
        members = [each for own, team in pairs for each in train_or_recall(classifier.with_options(own), team, context)]
    else:
        chosen, members = [{}] * folds, train_or_recall(classifier, [task for team in teams for task in team], context)
    routes = tuple(
        tuple(member for member in range(folds * size) if folds == 1 or (member // size == number) != alone)
        for number in range(folds)
    )
    return tuple(members), Routing(members=routes), tuple(own for own in chosen for _ in range(size))


def _member(task: Task, number: int, classifier: Classifier) -> Task:
    """An ensemble's members differ in their seed, and in a bootstrap each event counts Poisson(1) times."""
    task = replace(task, seed=task.seed + 1_000_003 * number)
    if not classifier.bootstrap:
        return task
    copies = poisson(task.pool.ids, f"bootstrap {task.seed}")
    pool = task.pool.times(copies)
    pool.times(task.rows).require_both_classes(" in a bootstrap")
    return replace(task, pool=pool, rows=task.rows & (copies > 0))
