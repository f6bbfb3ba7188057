"""LightGBM as a classifier for sideband. Install it with ``pip install examples/sideband-lightgbm``."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import PositiveFloat, PositiveInt

import sideband as sb


@dataclass(frozen=True)
class Trees:
    booster: Any

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> Any:
        return self.booster.predict(inputs.features, raw_score=True, num_threads=context.threads)

    def state(self) -> dict[str, str]:
        return {"text": self.booster.model_to_string()}


class LightGBM(sb.Classifier):
    """Boosted trees from LightGBM, with early stopping."""

    name = "lightgbm"

    leaves: PositiveInt = 8
    """The most in a tree."""
    learning_rate: PositiveFloat = 0.1
    """The step of each tree."""

    def train(self, task: sb.Task, context: sb.Context) -> Trees:
        import lightgbm  # only now, so that listing the plugins stays quick

        training, validation = (lightgbm.Dataset(e.inputs.features, e.labels, weight=e.weights) for e in task.split())
        options = {"objective": "binary", "num_leaves": self.leaves, "learning_rate": self.learning_rate}
        options |= {"lambda_l2": 10, "early_stopping_round": 10, "verbose": -1}
        options |= {"seed": task.seed % 2**31, "num_threads": context.threads, "force_col_wise": True}
        return Trees(lightgbm.train(options, training, 1000, [validation]))

    def restore(self, state: Mapping[str, Any]) -> Trees:
        import lightgbm

        return Trees(lightgbm.Booster(model_str=state["text"]))


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [LightGBM]
