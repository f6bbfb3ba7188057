"""The options that name one classifier, or several to compare."""

from __future__ import annotations

from typing import Any

from pydantic import field_validator, model_validator

from sideband.core.errors import InputError
from sideband.core.options import Options
from sideband.learning.adversary import Adversary
from sideband.learning.classifier import Classifier
from sideband.learning.training import Folds


class Candidates(Options):
    classifier: Classifier | None = None
    classifiers: dict[str, Classifier] = {}
    """Several to compare, by name or in a list."""
    adversary: Adversary | None = None
    """A perturbation to try against the trained model."""
    folds: Folds = 5

    @model_validator(mode="before")
    @classmethod
    def _listed(cls, options: Any) -> Any:
        if isinstance(options, dict) and isinstance(options.get("classifier"), list | tuple):
            return options | {"classifier": None, "classifiers": options["classifier"]}
        return options

    @field_validator("classifiers", mode="before")
    @classmethod
    def _named_by_method(cls, listed: Any) -> Any:
        if not isinstance(listed, list | tuple):
            return listed
        methods = [
            str(each.get("method") if isinstance(each, dict) else getattr(each, "name", each)) for each in listed
        ]
        names = (
            f"{name} {methods[: at + 1].count(name)}" if methods.count(name) > 1 else name
            for at, name in enumerate(methods)
        )
        return dict(zip(names, listed, strict=True))

    @model_validator(mode="after")
    def _not_both(self) -> Candidates:
        if self.classifier and self.classifiers:
            raise InputError("give either a 'classifier' or several 'classifiers'")
        return self

    @property
    def recipes(self) -> dict[str, Classifier]:
        return self.classifiers if self.classifier is None else {"": self.classifier}
