"""Tuning within one task's own events, so that the fold which judges it has had no say."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sideband.core.context import Context
from sideband.core.errors import FitError
from sideband.learning.cache import train_or_recall
from sideband.learning.classifier import Classifier, Range
from sideband.learning.metrics import Roc
from sideband.learning.routing import fold_of
from sideband.learning.task import Task


def tune(classifier: Classifier, task: Task, context: Context) -> dict[str, Any]:
    """The options with the best AUC in inner folds. The first trial is the recipe's own, if the space allows it."""
    import optuna

    pool, space = task.pool, classifier.tuned_space()
    for name, values in space.items():
        if isinstance(values, Range) and isinstance(
            getattr(classifier.with_options({name: values.low}), name, 0), float
        ):
            space = space | {name: values.model_copy(update={"low": float(values.low)})}
    fold = fold_of(pool.ids, classifier.inner_folds, "inner fold")
    tasks = [replace(task, rows=task.rows & (fold != number)) for number in range(classifier.inner_folds)]
    judges = [pool.where(task.rows & (fold == number)) for number in range(classifier.inner_folds)]
    for events in judges:
        events.require_both_classes(" in an inner fold")

    def auc(trial: optuna.Trial) -> float:
        options = {name: _suggested(trial, name, values) for name, values in space.items()}
        trial.set_user_attr("options", options)
        predictors = train_or_recall(classifier.with_options(options), tasks, context)
        pairs = zip(predictors, judges, strict=True)
        return float(np.mean([Roc.of(p.predict(e.inputs, context), e.labels, e.weights).auc for p, e in pairs]))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(seed=task.seed % 2**32, n_startup_trials=max(3, classifier.trials // 3))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.enqueue_trial(_own_values(classifier))
        study.optimize(auc, classifier.trials, catch=[FitError])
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
