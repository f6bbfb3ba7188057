"""The uncertainty budget: what costs sensitivity, and what would make the answer wrong if it were left out."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sideband.core.arrays import Array, poisson
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.sections import Curves, Line, Section, Table
from sideband.inference.templates import Template, Templates
from sideband.learning.metrics import Roc
from sideband.learning.training import Training
from sideband.learning.validation import Validation
from sideband.searching.aware import collect
from sideband.searching.expecting import scaled
from sideband.searching.options import BudgetOptions
from sideband.searching.teaching import Teacher

_JUDGED = 50_000  # events of each sample in a varied ROC
_CURVES = 8


@dataclass(frozen=True)
class Budget:
    """Each figure is a median expected limit, from the simulation alone."""

    limit: float
    bootstraps: Array
    seeds: Array
    is_aware: bool
    otherwise: float | None
    """With 'aware' switched the other way."""
    simulations: Array
    without: Mapping[str, float]
    """Each systematic."""
    without_systematics: float
    without_simulation: float
    rocs: Mapping[str, Roc]

    @classmethod
    def of(
        cls, options: BudgetOptions, teacher: Teacher, training: Training, validation: Validation, context: Context
    ) -> Budget:
        prediction, aware = teacher.prediction, teacher.prediction.options.aware
        templates = prediction.expected(validation.model, validation.events, context)
        tasks = [(training, "bootstrap", n) for n in range(options.bootstraps)]
        tasks += [(training, "seed", n) for n in range(options.seeds)]
        with suppress(InputError):  # there may be no variation that it could train on
            tasks += [] if teacher.classifier.parameter else [(collect(teacher, not aware, context), "", 0)]
        retrained = list(context.map(partial(_retrained, teacher, validation), tasks, "Retraining"))
        bootstraps, seeds, otherwise = np.split(retrained, np.cumsum([options.bootstraps, options.seeds]))

        def limit(change: Any) -> float:
            return prediction.limit(templates.mapped(change), context)

        random, names = np.random.default_rng(context.seed), list(prediction.shifts.systematics)
        rocs = {}
        for side, shifts in {("nominal", ""): {}, **teacher.variations()}.items():
            events = teacher.judged(context, shifts, _JUDGED)
            scores = validation.model.predict(events.inputs, events.ids, context)
            rocs[" ".join(side).strip()] = Roc.of(scores, events.labels, events.weights)
        return cls(
            limit=prediction.limit(templates, context),
            bootstraps=bootstraps,
            seeds=seeds,
            is_aware=bool(aware),
            otherwise=float(otherwise[0]) if len(otherwise) else None,
            simulations=np.array(
                [prediction.limit(_resampled(templates, random), context) for _ in range(options.simulations)]
            ),
            without={name: limit(partial(_without, [name])) for name in names},
            without_systematics=limit(partial(_without, names)),
            without_simulation=limit(lambda each: replace(each, variance=0 * each.variance)),
            rocs=rocs,
        )

    def _spread(self, limits: Array) -> float:
        return float(np.std(limits, ddof=1) / self.limit)

    def summary(self) -> dict[str, Any]:
        """Spreads and changes are shares of the limit."""
        otherwise = None if self.otherwise is None else self.otherwise / self.limit - 1
        return {
            "limit": self.limit,
            "bootstrap_spread": self._spread(self.bootstraps),
            "seed_spread": self._spread(self.seeds),
            "without_aware" if self.is_aware else "with_aware": otherwise,
            "simulation_spread": self._spread(self.simulations),
            "without_simulation_error": self.without_simulation / self.limit - 1,
            "without_systematics": self.without_systematics / self.limit - 1,
            "without": {
                name: each / self.limit - 1 for name, each in sorted(self.without.items(), key=lambda item: item[1])
            },
            "aucs": {name: roc.auc for name, roc in self.rocs.items()},
        }

    def table(self) -> Table:
        def spread(limits: Array) -> tuple[str, str]:
            return f"{np.mean(limits):.4g} ± {np.std(limits, ddof=1):.2g}", f"±{self._spread(limits):.1%}"

        def change(limit: float) -> tuple[str, str]:
            return f"{limit:.4g}", f"{limit / self.limit - 1:+.1%}"

        rows = [
            ("", "The search as it is", f"{self.limit:.4g}", ""),
            ("Optimality, statistical", f"Trained on {len(self.bootstraps)} bootstraps", *spread(self.bootstraps)),
            ("Optimality, systematic", f"Trained with {len(self.seeds)} other seeds", *spread(self.seeds)),
        ]
        if self.otherwise is not None:
            rows.append(
                ("", f"Trained {'without' if self.is_aware else 'with'} the variations", *change(self.otherwise))
            )
        rows += [
            ("Accuracy, statistical", "The same model on resampled simulation", *spread(self.simulations)),
            ("", "Without the simulation's statistical error", *change(self.without_simulation)),
            ("Accuracy, systematic", "Without any systematic", *change(self.without_systematics)),
            *(
                ("", f"Without {name}", *change(each))
                for name, each in sorted(self.without.items(), key=lambda item: item[1])
            ),
        ]
        return Table("Uncertainty budget", ("", "", "Expected limit", "Change"), rows)

    def section(self) -> Section:
        nominal = self.rocs["nominal"].auc
        shown = [
            "nominal",
            *sorted(list(self.rocs)[1:], key=lambda name: -abs(self.rocs[name].auc - nominal))[:_CURVES],
        ]
        lines = [
            Line(
                f"{name}: {self.rocs[name].auc:.4f}",
                *self.rocs[name].rejections(),
                style="colour" if number else "expected",
            )
            for number, name in enumerate(shown)
        ]
        text = (
            "A loss of optimality costs sensitivity, and leaves the answer right. Accuracy is already in the limit, "
            "which would be too strong without it. These limits use the simulation alone, and by default no toys."
        )
        plot = Curves("ROC under each variation", "Signal efficiency", "1 / background efficiency", lines, log_y=True)
        return Section("Uncertainty budget", text, [self.table(), plot])


def _retrained(teacher: Teacher, nominal: Validation, task: tuple[Training, str, int], context: Context) -> float:
    training, kind, number = task
    if kind == "bootstrap":
        copies = poisson(training.events.ids, f"budget {number} {context.seed}")
        training = replace(training, events=training.events.times(copies).where(copies > 0))
    model = teacher.fit(training, replace(context, seed=context.seed + (kind == "seed") * (number + 1)))
    model = teacher.finished(model, context)
    return teacher.prediction.limit(teacher.prediction.expected(model, nominal.events, context), context)


def _without(names: list[str], template: Template) -> Template:
    return replace(template, variations={name: each for name, each in template.variations.items() if name not in names})


def _resampled(templates: Templates, random: np.random.Generator) -> Templates:
    """Each bin's effective number of events is drawn anew, which is what a bootstrap of the events does to it."""

    def drawn(template: Template) -> Template:
        events = np.divide(
            template.nominal**2,
            template.variance,
            out=np.full(len(template.nominal), 1e12),
            where=template.variance > 0,
        )
        return scaled(template, np.where(template.nominal > 0, random.gamma(events + 1e-9) / (events + 1e-9), 1))

    return templates.mapped(drawn)
