"""The members of a model: which events each trains on, and training them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sideband.core.arrays import Array, poisson
from sideband.core.context import Context
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier
from sideband.learning.model import Model
from sideband.learning.negative import without_negative_weights
from sideband.learning.routing import Routing, fold_of
from sideband.learning.task import Labelled, Task
from sideband.learning.tuning import Measure, Nested, tune

MAX_FOLDS = 100


def nested_folds(
    blank: Model, events: Labelled, folds: int, context: Context, among: Array | bool, measure: Measure | None
) -> list[Nested]:
    """Each fold's training task.

    In k-fold training a fold's members train on all the other folds. With fold averaging each trains on one fold,
    and scores all the others. A single fold trains on everything.
    """
    classifier, fold = blank.classifier, fold_of(events.ids, folds)
    alone = classifier.fold_averaging or folds == 1
    tasks, used = [], np.eye(folds, dtype=bool) == alone
    for number in range(folds):
        rows = used[number][fold] & among
        place = f" {'in' if alone else 'outside'} fold {number}" if folds > 1 else ""
        events.times(rows).require_both_classes(place)
        tasks.append(Task(events, rows, context.seed * MAX_FOLDS + number, classifier.validation_fraction))
    if not classifier.signed_weights:
        tasks = without_negative_weights(classifier, tasks, context)
    return [Nested(blank, task, own.tolist(), measure) for task, own in zip(tasks, used, strict=True)]


def with_members(folds: Sequence[Nested], context: Context) -> Model:
    """The model with its members, the routing to them, and the options that tuning chose for each."""
    classifier, size = folds[0].blank.classifier, folds[0].blank.classifier.ensemble
    teams = [[_member(each.task, number, classifier) for number in range(size)] for each in folds]
    if classifier.tune:
        chosen = list(context.map(tune, folds, "Tuning"))
        pairs = zip(chosen, teams, strict=True)
        members = [each for own, team in pairs for each in train_or_recall(classifier.with_options(own), team, context)]
    else:
        chosen, members = (
            [{}] * len(folds),
            train_or_recall(classifier, [task for team in teams for task in team], context),
        )
    routes = [
        [member for member in range(len(members)) if len(folds) == 1 or not folds[member // size].folds[number]]
        for number in range(len(folds))
    ]
    tuned = tuple(own for own in chosen for _ in range(size))
    return replace(
        folds[0].blank, members=tuple(members), routing=Routing(members=tuple(map(tuple, routes))), tuned=tuned
    )


def _member(task: Task, number: int, classifier: Classifier) -> Task:
    """An ensemble's members differ in their seed, and in a bootstrap each event counts Poisson(1) times."""
    task = replace(task, seed=task.seed + 1_000_003 * number)
    if not classifier.bootstrap:
        return task
    copies = poisson(task.pool.ids, f"bootstrap {task.seed}")
    pool = task.pool.times(copies)
    pool.times(task.rows).require_both_classes(" in a bootstrap")
    return replace(task, pool=pool, rows=task.rows & (copies > 0))
