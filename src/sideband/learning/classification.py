"""What ``sideband.classify`` returns: one classifier's validation, or several side by side."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import InputError
from sideband.core.output import file_stems
from sideband.core.result import Result
from sideband.core.sections import Cell, Section, Table
from sideband.learning.adversary import Attack
from sideband.learning.cuts import BestCut
from sideband.learning.metrics import Roc
from sideband.learning.model import Model
from sideband.learning.studies import Study
from sideband.learning.tradeoff import Tradeoff, rejection_against_sculpting
from sideband.learning.validation import Validation
from sideband.learning.validation_pages import roc_curves, sections, table


@dataclass(frozen=True, repr=False)
class Classification(Result):
    """From mixtures with fractions, the AUC is that of signal against background; without, that of the mixtures."""

    validation: Validation
    yields: Mapping[str, float]
    """Of each process or mixture, before any cut on the score."""
    best_cut: BestCut | None = None
    mixtures: Mapping[str, float | None] | None = None
    consistency_p: float | None = None
    """That three or more mixtures share one signal and one background."""
    studies: Mapping[str, Study] = field(default_factory=dict)
    tradeoff: Tradeoff | None = None
    adversary: Attack | None = None

    @property
    def model(self) -> Model:
        return self.validation.model

    @property
    def auc(self) -> float:
        return self.validation.roc.auc

    @property
    def auc_error(self) -> float:
        return self.validation.auc_error

    @property
    def auc_mixed(self) -> float | None:
        """Of the richer mixtures against the poorer ones."""
        events = self.validation.events
        return Roc.of(self.validation.scores, events.labels, events.weights).auc if self.mixtures else None

    @property
    def overtraining_p(self) -> float:
        return self.validation.overtraining_p

    def signal_ratio(self, scores: Array) -> Array:
        """The density ratio of signal to background, from the scores of a model trained on two mixtures."""
        fractions = sorted(each for each in (self.mixtures or {}).values() if each is not None)
        if len(fractions) != 2 or not self.model.classifier.gives_ratio:
            raise InputError("this needs two mixtures with their fractions, and a score that is their log ratio")
        (poor, rich), ratio = fractions, np.exp(scores)
        above, below = np.maximum(ratio * (1 - poor) - (1 - rich), 0), rich - ratio * poor
        return np.divide(above, below, out=np.full(np.shape(ratio), np.inf), where=below > 0)

    def summary(self) -> dict[str, Any]:
        mixed = {"mixtures": self.mixtures, "auc_mixed": self.auc_mixed, "consistency_p": self.consistency_p}
        return {
            **self.validation.summary(),
            "yields": self.yields,
            **({"best_cut": self.best_cut.summary()} if self.best_cut else mixed),
            **{name: study.summary() for name, study in self.studies.items()},
            **({"sculpting": self.tradeoff.summary()} if self.tradeoff else {}),
            **({"adversary": self.adversary.summary()} if self.adversary else {}),
        }

    def tables(self) -> list[Table]:
        if self.best_cut is not None:
            yields = Table("Yields", ("", "Events"), list(self.yields.items()))
            further = [
                *([self.tradeoff.table()] if self.tradeoff else ()),
                *(self.adversary.tables() if self.adversary else ()),
            ]
            return [table(self.validation), *self.best_cut.tables(), yields, *further]
        rows = [(name, self.yields[name], fraction) for name, fraction in (self.mixtures or {}).items()]
        tests = Table("Between the mixtures", ("AUC", "Consistency (p)"), [(self.auc_mixed, self.consistency_p)])
        return [table(self.validation), Table("Mixtures", ("", "Events", "Signal fraction"), rows), tests]

    def sections(self) -> list[Section]:
        text = ""
        if self.mixtures and None in self.mixtures.values():
            text = "Without fractions, all figures are those of one mixture against the other. The true AUC is higher."
        elif self.mixtures:
            text = (
                "The AUC and the ROC are those of signal against background, inferred from the stated fractions. "
                "They hold if all the mixtures share one signal and one background"
            )
            text += ", which these do not." if self.consistency_p is not None and self.consistency_p < 0.01 else "."
        cut = [each.section() for each in (self.best_cut, self.tradeoff) if each]
        cut += self.adversary.sections() if self.adversary else []
        studies = [study.section() for study in self.studies.values()]
        return [Section("Result", text, self.tables()), *cut, *sections(self.validation, bool(self.mixtures)), *studies]

    def files(self) -> dict[str, Callable[[Path], object]]:
        return {"model.sb": self.model.save}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Several classifiers on the same folds. Its own AUC, model and so on are those of the best."""

    classifiers: Mapping[str, Classification]

    @property
    def best(self) -> str:
        return max(self.classifiers, key=lambda name: self.classifiers[name].auc)

    def __getattr__(self, name: str) -> Any:
        if name not in ("auc", "auc_error", "overtraining_p", "model", "yields", "best_cut"):
            raise AttributeError(name)
        return getattr(self.classifiers[self.best], name)

    def gap_error(self, name: str) -> float:
        """The error of the AUC's difference from the best. It is small where both judged the same events."""
        own, best = (self.classifiers[each].validation for each in (name, self.best))
        if not np.array_equal(own.events.ids, best.events.ids):
            return float(np.hypot(own.auc_error, best.auc_error))
        return float(np.linalg.norm(own.influence - best.influence))

    def summary(self) -> dict[str, Any]:
        each = {name: one.summary() | {"auc_gap_error": self.gap_error(name)} for name, one in self.classifiers.items()}
        return {**self.classifiers[self.best].summary(), "best": self.best, "classifiers": each}

    def tables(self) -> list[Table]:
        rows: list[tuple[Cell, ...]] = []
        for name, each in sorted(self.classifiers.items(), key=lambda item: -item[1].auc):
            gap = None if name == self.best else f"{each.auc - self.auc:+.4f} ± {self.gap_error(name):.4f}"
            rows.append((name, each.auc, each.auc_error, gap, each.validation.sic[1].max(), each.overtraining_p))
        columns = ("", "AUC", "Error", "From the best", "Best SIC", "Overtraining (p)")
        return [Table("Classifiers, on the same folds", columns, rows)]

    def sections(self) -> list[Section]:
        curves = roc_curves({name: each.validation for name, each in self.classifiers.items()})
        if tradeoffs := {name: each.tradeoff for name, each in self.classifiers.items() if each.tradeoff}:
            curves.append(rejection_against_sculpting(tradeoffs))
        found = [Section("Result", items=[*self.tables(), *curves])]
        drawn: list[list[str]] = []
        for name, each in self.classifiers.items():
            repeated = ("Separation", "Inputs" * ((inputs := each.model.classifier.expressions()) in drawn))
            found += [replace(s, title=f"{name}: {s.title}") for s in each.sections() if s.title not in repeated]
            drawn.append(inputs)
        return found

    def files(self) -> dict[str, Callable[[Path], object]]:
        stems = zip(file_stems(self.classifiers), self.classifiers.values(), strict=True)
        return {"model.sb": self.model.save, **{f"model_{stem}.sb": each.model.save for stem, each in stems}}
