"""Boosted decision trees that TMVA trained."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sideband as sb


class TMVA(sb.Classifier):
    """A BDT from TMVA's weights XML, which sideband.load reads. It scores as TMVA's Reader does, and does not train."""

    name = "tmva"
    log_ratio = False

    @classmethod
    def read(cls, path: Path) -> sb.Model:
        from sideband_tmva.forest import read

        features, forest = read(path)
        return sb.Model.of(sb.classifier(cls.name, features=features), forest)

    def train(self, task: sb.Task, context: sb.Context) -> sb.Predictor:
        raise sb.InputError(
            "'tmva' only scores what TMVA has trained: give its weights XML as a model. To train, use 'bdt'."
        )

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_tmva.forest import Forest

        return Forest(**state)


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [TMVA]
