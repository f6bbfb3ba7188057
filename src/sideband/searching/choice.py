"""Choosing one of several classifiers, in inner folds and without any data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.sections import Section, Table


@dataclass(frozen=True)
class Choice:
    measure: str
    measured: Mapping[str, Array]
    """For each classifier, its expected limit or its AUC in the inner folds of each outer one."""

    @property
    def _losses(self) -> Array:
        return np.array(list(self.measured.values())) * (1 if self.measure == "limit" else -1)

    @property
    def best(self) -> str:
        return list(self.measured)[int(np.argmin(self._losses.mean(axis=1)))]

    def summary(self) -> dict[str, Any]:
        wins = np.bincount(self._losses.argmin(axis=0), minlength=len(self.measured)).tolist()
        pairs = zip(self.measured.items(), wins, strict=True)
        each = {
            name: {self.measure: float(own.mean()), "folds": own.tolist(), "wins": won} for (name, own), won in pairs
        }
        return {"best": self.best, "classifiers": each}

    def table(self) -> Table:
        rows = [
            (name + " (chosen)" * (name == self.best), own[self.measure], own["wins"])
            for name, own in self.summary()["classifiers"].items()
        ]
        columns = ("", "Expected limit" if self.measure == "limit" else "AUC", "Outer folds in which it is best")
        return Table("Classifiers, in inner folds", columns, rows)

    def section(self) -> Section:
        text = "Only the chosen one meets the data. Inner folds have fewer events, so their figures are a little worse."
        return Section("Choice of classifier", text, [self.table()])
