"""How a classifier's AUC depends on the amount of training, on one of its options, and on the purity of labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from sideband.core.arrays import Array, uniform
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.options import Options, Several
from sideband.core.sections import Cell, Curves, Line, Section, Table
from sideband.learning.metrics import Roc
from sideband.learning.mixtures import Mixtures, unmixed
from sideband.learning.routing import fold_of
from sideband.learning.task import Labelled
from sideband.learning.training import Training

Share = Annotated[float, Field(gt=0, le=1)]
_FEWEST = 20  # events of a class, below which a point is left out
_JUDGED = 50_000  # events of each class


class Purity(Options):
    values: Several[Annotated[float, Field(gt=0.5, le=1)]] = (0.6, 0.7, 0.8, 0.9, 1.0)
    """Each is the signal fraction of one mixture, and the background fraction of the other."""
    sizes: Several[PositiveInt] = ()
    """Events in both mixtures together. By default all that the smaller class allows, a quarter and a sixteenth."""


@dataclass(frozen=True)
class Study:
    """AUCs against ``x``, a row of them for each label."""

    title: str
    text: str
    x_label: str
    x: Sequence[Any]
    aucs: Mapping[str, Sequence[float]]

    def summary(self) -> dict[str, Any]:
        return {"x": list(self.x), "auc": dict(self.aucs)}

    def section(self) -> Section:
        names = [f"{each:g}" if isinstance(each, float) else str(each) for each in self.x]
        x = np.arange(len(names), dtype=float)
        if all(isinstance(each, int | float) for each in self.x):
            x = np.log(self.x) if 0 < 10 * min(self.x) < max(self.x) else np.array(self.x, dtype=float)
        lines = [Line(label, x, np.array(aucs), "points") for label, aucs in self.aucs.items()]
        rows: list[Sequence[Cell]] = [(label, *aucs) for label, aucs in self.aucs.items()]
        table = Table(f"AUC by {self.x_label}", ("", *names), rows)
        return Section(self.title, self.text, [table, Curves(self.title, self.x_label, "AUC", lines, x_names=names)])


def _auc(events: Labelled, scores: Array) -> float:
    rows, labels, weights = unmixed(events)
    return Roc.of(scores[rows], labels, weights).auc


def _both(training: Training, folds: int, context: Context, share: float = 1) -> tuple[float, float]:
    """The AUC on held-out events, and that of the first member on its own training events."""
    model = training.fit(folds, context, uniform(training.events.ids, "learning curve") < share)
    events = training.events.at_most(_JUDGED, "judged")
    unseen = model.routing.holding_out(0)[fold_of(events.ids, folds)]
    seen = events.where(~unseen & (uniform(events.ids, "learning curve") < share))
    held_out = _auc(events, model.predict(events.inputs, events.ids, context))
    return held_out, _auc(seen, model.each([0], seen.inputs, context)[0])


def _rows(pairs: Sequence[tuple[float, float]]) -> dict[str, Sequence[float]]:
    return dict(zip(("held out", "training"), zip(*pairs, strict=True), strict=True))


def learning_curve(training: Training, shares: Sequence[float], folds: int, context: Context) -> Study:
    smaller = np.bincount(training.events.labels).min()
    shares = sorted(share for share in set(shares) if share * smaller >= _FEWEST or share == max(shares))
    with within("learning_curve"):
        pairs = [_both(training, folds, context, share) for share in shares]
    text = "If the held-out AUC still rises at the right, more simulation would help."
    return Study("Learning curve", text, "share of the training events", shares, _rows(pairs))


def complexity_curve(training: Training, option: str, values: Sequence[Any], folds: int, context: Context) -> Study:
    recipes = [training.classifier.with_options({option: value}) for value in values]
    pairs = [_both(replace(training, classifier=recipe), folds, context) for recipe in recipes]
    text = "Choosing the best point here would flatter its AUC a little. 'tune' chooses without that bias."
    return Study(f"Complexity in {option}", text, option, values, _rows(pairs))


def purity_study(training: Training, study: Purity, folds: int, context: Context) -> Study:
    """Mix the labelled events, train on the mixtures alone, and judge by the true labels of held-out events."""
    events = replace(training.events, fractions=None)
    judged, most = events.at_most(_JUDGED, "judged"), 2 * int(np.bincount(events.labels).min())
    purities, aucs = sorted(study.values), dict[str, list[float]]()
    for size in sorted(study.sizes or {most, *(n for n in (most // 16, most // 4) if n >= 5 * _FEWEST)}):
        if size > most:
            raise InputError(f"purity: the smaller class allows mixtures of {most:,} events together, not {size:,}")
        chosen = events.at_most(max(size // 2, 1), "purity").balanced()
        for purity in purities:
            richer = (uniform(chosen.ids, "mixture") < purity) == (chosen.labels == 1)
            with within(f"purity {purity:g} with {size:,} events"):
                mixtures = Mixtures(("richer", "poorer"), (), (purity, 1 - purity))
                mixed = mixtures.labelled([chosen.where(richer), chosen.where(~richer)], by_distance=False)
                model = replace(training, events=mixed).fit(folds, context)
            scores = model.predict(judged.inputs, judged.ids, context)
            aucs.setdefault(f"{size:,} events", []).append(_auc(judged, scores))
    text = "Trained on two mixtures of the given purity, and judged by the true labels of held-out events."
    return Study("Purity and sample size", text, "purity of the mixtures", purities, aucs)
