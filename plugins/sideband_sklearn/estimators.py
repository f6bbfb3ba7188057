"""Building and training the estimators."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

import sideband as sb
from sideband_sklearn import MODULES

_REGULARISED = {"early_stopping": True, "validation_fraction": 0.15, "n_iter_no_change": 5, "max_iter": 1000}


def checked(name: str | None, parameters: Mapping[str, Any]) -> Any:
    """An estimator that has not been trained. A parameter may itself be ``{estimator, parameters}``."""
    if name is None:
        name, parameters = "HistGradientBoostingClassifier", {**_REGULARISED, **parameters}
    if name not in MODULES:
        raise sb.InputError(f"{name!r} is not among the supported estimators: {', '.join(MODULES)}")
    try:
        json.dumps(parameters)
        nested = {
            key: checked(value["estimator"], value.get("parameters", {}))
            for key, value in parameters.items()
            if isinstance(value, Mapping) and "estimator" in value
        }
        return getattr(import_module(f"sklearn.{MODULES[name]}"), name)().set_params(**{**parameters, **nested})
    except (TypeError, ValueError) as error:
        raise sb.InputError(f"parameters: {error}") from None


@dataclass(frozen=True)
class Fitted:
    pipeline: Any

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> NDArray[np.float64]:
        features = inputs.features.astype(np.float64)
        with threadpool_limits(context.threads):
            if hasattr(self.pipeline, "decision_function"):
                return self.pipeline.decision_function(features)
            return logit(self.pipeline.predict_proba(features)[:, 1].clip(1e-9, 1 - 1e-9))

    def state(self) -> dict[str, Any]:
        from sideband_sklearn.storing import dumps

        return {"skops": np.frombuffer(dumps(self.pipeline), dtype=np.uint8)}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Fitted:
        from sideband_sklearn.storing import loads

        return cls(loads(state["skops"].tobytes()))


def train(name: str | None, parameters: Mapping[str, Any], task: sb.Task, context: sb.Context) -> Fitted:
    estimator, events = checked(name, parameters), task.everything()
    if name is None:  # a leaf needs many events of the rarer class, each of which weighs more
        rarer = np.bincount(events.labels).min()
        own = {"l2_regularization": 10 * len(events) / rarer, "max_leaf_nodes": int(np.clip(rarer // 300, 3, 63))}
        estimator.set_params(**{**own, **parameters})
    if estimator.get_params().get("random_state", 0) is None:
        estimator.set_params(random_state=task.seed % 2**32)
    flags = name != "QuadraticDiscriminantAnalysis"  # which cannot take a column that is constant in one class
    steps = [("impute", SimpleImputer(add_indicator=flags, keep_empty_features=True)), ("scale", StandardScaler())]
    pipeline = Pipeline([*(() if get_tags(estimator).input_tags.allow_nan else steps), ("classify", estimator)])
    rows, weights = np.arange(len(events)), {"classify__sample_weight": events.weights}
    if not has_fit_parameter(estimator, "sample_weight"):
        rows, weights = np.searchsorted(np.cumsum(events.weights), rows + 0.5).clip(max=len(rows) - 1), {}
    try:
        with threadpool_limits(context.threads):
            return Fitted(pipeline.fit(events.inputs.features[rows].astype(np.float64), events.labels[rows], **weights))
    except (ValueError, TypeError) as error:
        raise sb.InputError(f"{type(estimator).__name__}: {error}") from error
