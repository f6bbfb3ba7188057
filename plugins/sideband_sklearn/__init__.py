"""scikit-learn's classifiers as sideband classifiers."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Self

from pydantic import model_validator

import sideband as sb

CLASSIFIERS = {
    "discriminant_analysis": ("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
    "ensemble": (
        *("AdaBoostClassifier", "BaggingClassifier", "ExtraTreesClassifier", "GradientBoostingClassifier"),
        *("HistGradientBoostingClassifier", "RandomForestClassifier"),
    ),
    "linear_model": ("LogisticRegression",),
    "naive_bayes": ("GaussianNB",),
    "neighbors": ("KNeighborsClassifier",),
    "neural_network": ("MLPClassifier",),
    "svm": ("LinearSVC", "SVC"),
    "tree": ("DecisionTreeClassifier",),
}
"""By module. Nothing else is ever imported on the word of a job file or a model file."""
MODULES = {name: module for module, names in CLASSIFIERS.items() for name in names}
_LOG_RATIOS = ("GradientBoostingClassifier", "HistGradientBoostingClassifier", "LogisticRegression", "MLPClassifier")


def _described(value: Any) -> Any:
    """An estimator as its name and the parameters that differ from its defaults."""
    if isinstance(value, type):
        return value.__name__
    if not hasattr(value, "get_params"):
        return list(value) if isinstance(value, tuple) else value.tolist() if hasattr(value, "tolist") else value
    name = type(value).__name__
    if name not in MODULES or not type(value).__module__.startswith("sklearn."):
        raise sb.InputError(f"{name} is not among the supported estimators: {', '.join(MODULES)}")
    defaults = type(value)().get_params(deep=False)
    changed = {
        key: _described(own) for key, own in value.get_params(deep=False).items() if repr(own) != repr(defaults[key])
    }
    return {"estimator": name, "parameters": changed}


class Sklearn(sb.Classifier):
    """A scikit-learn classifier, saved without pickle.

    Missing values are imputed and flagged, and inputs are standardised, unless the estimator is made of trees that
    need neither. One that takes no weights trains on events drawn in proportion to theirs.
    """

    name = "sklearn"

    estimator: str | None = None
    """The name of its class, or in Python an instance. By default, boosted trees that are kept from overtraining."""
    parameters: dict[str, Any] = {}
    """Of the estimator. 'tune' and 'complexity' take their names as they do options."""

    @model_validator(mode="before")
    @classmethod
    def _from_instance(cls, options: Any) -> Any:
        if not isinstance(options, dict) or not isinstance(stated := options.get("parameters") or {}, dict):
            return options
        own = _described(options.get("estimator"))
        own = own if isinstance(own, dict) else {"estimator": own, "parameters": {}}
        return options | own | {"parameters": own["parameters"] | {k: _described(v) for k, v in stated.items()}}

    def model_post_init(self, context: Any) -> None:
        if not (find_spec("sklearn") and find_spec("skops")):
            raise sb.InputError("it needs two more packages: pip install scikit-learn skops")
        from sideband_sklearn.estimators import checked

        checked(self.estimator, self.parameters)

    @property
    def log_ratio(self) -> bool:  # type: ignore[override]
        return self.estimator in (None, *_LOG_RATIOS) and not {"class_weight", "loss"} & set(self.parameters)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        own = {key: value for key, value in options.items() if key in type(self).model_fields}
        others = {key: value for key, value in options.items() if key not in own}
        return super().with_options({**own, "parameters": self.parameters | others} if others else own)

    def supervised(self) -> sb.Classifier:
        return self.with_options({"estimator": None, "parameters": {}})

    def train(self, task: sb.Task, context: sb.Context) -> sb.Predictor:
        from sideband_sklearn.estimators import train

        return train(self.estimator, self.parameters, task, context)

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_sklearn.estimators import Fitted

        return Fitted.restore(state)


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [Sklearn]
