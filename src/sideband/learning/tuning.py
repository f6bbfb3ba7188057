"""Tuning within one task's own events, so that the fold which judges it has had no say."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import FitError
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier, Range
from sideband.learning.metrics import Roc
from sideband.learning.model import Model
from sideband.learning.routing import Routing, fold_of
from sideband.learning.task import Labelled, Task

Measure: TypeAlias = Callable[[Model, Labelled, Sequence[bool], Context], float]
"""How good a model is, the higher the better, on some events. They are those of the outer folds that are marked."""


def _auc(model: Model, events: Labelled, folds: Sequence[bool], context: Context) -> float:
    scores, inner = (
        model.predict(events.inputs, events.ids, context),
        fold_of(events.ids, model.routing.folds, model.routing.salt),
    )
    parts = (inner == number for number in range(model.routing.folds))
    return float(np.mean([Roc.of(scores[rows], events.labels[rows], events.weights[rows]).auc for rows in parts]))


@dataclass(frozen=True)
class Nested:
    """The inner folds of one outer fold's training events."""

    blank: Model
    """The model that is being trained, still without members."""
    task: Task
    folds: Sequence[bool]
    measure: Measure | None

    def judge(self, options: dict[str, Any], context: Context) -> float:
        """The measure of the classifier with these options."""
        classifier, task = self.blank.classifier.with_options(options), self.task
        routing = Routing(members=tuple((number,) for number in range(classifier.inner_folds)), salt="inner fold")
        fold, events = fold_of(task.pool.ids, routing.folds, routing.salt), task.pool.where(task.rows)
        for number in range(routing.folds):
            task.pool.times(task.rows & (fold == number)).require_both_classes(" in an inner fold")
        tasks = [replace(task, rows=task.rows & (fold != number)) for number in range(routing.folds)]
        members = tuple(train_or_recall(classifier, tasks, context))
        model = replace(self.blank, classifier=classifier, members=members, routing=routing).flattened(events, context)
        return (self.measure or _auc)(model, events, self.folds, context)


def tune(nested: Nested, context: Context) -> dict[str, Any]:
    """The options that are best in inner folds. The first trial is the recipe's own, if the space allows it."""
    import optuna

    classifier, task = nested.blank.classifier, nested.task
    space = classifier.tuned_space()
    for name, values in space.items():
        if isinstance(values, Range) and isinstance(
            getattr(classifier.with_options({name: values.low}), name, 0), float
        ):
            space = space | {name: values.model_copy(update={"low": float(values.low)})}

    def judge(trial: optuna.Trial) -> float:
        options = {name: _suggested(trial, name, values) for name, values in space.items()}
        trial.set_user_attr("options", options)
        return nested.judge(options, context)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(seed=task.seed % 2**32, n_startup_trials=max(3, classifier.trials // 3))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(_own_values(classifier))
        study.optimize(judge, classifier.trials, catch=[FitError])
    finally:
        optuna.logging.set_verbosity(verbosity)
    if all(trial.value is None for trial in study.trials):
        raise FitError("the training diverged in every trial of 'tune'")
    return study.best_trial.user_attrs["options"]


def _suggested(trial: Any, name: str, values: Range | tuple[Any, ...]) -> Any:
    if not isinstance(values, Range):
        return values[trial.suggest_categorical(name, range(len(values)))]
    suggest = trial.suggest_int if isinstance(values.low, int) and isinstance(values.high, int) else trial.suggest_float
    return suggest(name, values.low, values.high, log=values.log)


def _own_values(classifier: Classifier) -> dict[str, Any]:
    own, described = {}, classifier.describe()
    for name, values in classifier.tuned_space().items():
        if isinstance(values, Range):
            if isinstance(value := described.get(name), int | float) and values.low <= value <= values.high:
                own[name] = value
        elif described.get(name, ...) in values:
            own[name] = values.index(described[name])
    return own
