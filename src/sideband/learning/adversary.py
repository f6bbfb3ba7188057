"""``sideband.attack``: how much significance a small, ill-meant perturbation can take (arXiv:1910.08606)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from sideband.core.arrays import Array, uniform
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.histograms import even_edges, sums
from sideband.core.options import Options, Several
from sideband.core.result import Result
from sideband.core.sections import Histograms, Panels, Section, Table
from sideband.events.sample import Sample, as_samples
from sideband.learning.classifier import Classifier
from sideband.learning.metrics import Roc
from sideband.learning.model import Model
from sideband.learning.perturbing import Perturber
from sideband.learning.task import CLASSES
from sideband.learning.validation_pages import unit_area

_CASES = ("nominal", "random", "adversary")
_STABLE = 100  # effective background events that the default cut keeps


class Adversary(Options):
    perturb: dict[str, str] = Field(min_length=1)
    """Branches or definitions, each with the most that a value may move: a number, or an expression."""
    unchanged: Several[str] = ()
    """Expressions whose distribution in the background must stay as it is."""
    distance: float = Field(0.02, ge=0, le=1)
    """The Kolmogorov-Smirnov distance that counts as unchanged."""
    moves: Literal["both", "signal", "background"] = "both"
    cut: float | None = None
    """On the score. By default, the one with the best SIC."""
    events: PositiveInt = 20_000
    """The most of each sample to use."""
    unseen: bool = False

    def check(self, classifier: Classifier, samples: Sequence[Sample]) -> None:
        """Raise before any training if a column cannot be perturbed."""
        blank = Model.blank(classifier, value=0.0)
        for sample in samples:
            with sample.parts(1000)[0].open() as chunk:
                Perturber(blank, chunk.frame, None, self.perturb, Context())
                for text in self.unchanged:
                    chunk.frame.flat(text)


def attack(model: Model, signal: Any, background: Any, *, context: Context | None = None, **options: Any) -> Attack:
    """Perturb the events against a frozen model, and at random by as much. The options are a job's ``adversary``."""
    if not isinstance(model, Model):
        raise InputError("the adversary needs a trained classifier, such as a result's 'model'")
    chosen, context = Adversary(**options), context or Context()
    (scores, weights, _), (others, other_weights, values) = (
        _perturbed(chosen, model, events, label, context) for events, label in ((signal, 1), (background, 0))
    )
    labels = np.repeat([1, 0], [len(weights), len(other_weights)])
    roc = Roc.of(np.r_[scores[0], others[0]], labels, np.r_[weights, other_weights])
    cut = _best_cut(roc) if chosen.cut is None else chosen.cut
    if not other_weights @ (others[0] >= cut) > 0:
        raise InputError(f"no background passes the cut on the score at {cut:g}")

    # Only the background that the adversary lifts over the cut need move. The nearest go first, while the bound holds.
    lifted = np.flatnonzero((others[0] < cut) & (others[2] >= cut))
    lifted = lifted[np.argsort(-others[0, lifted], kind="stable")]

    def moving(count: int, cases: Array) -> Array:
        return np.where(np.isin(np.arange(len(other_weights)), lifted[:count]), cases[2], cases[0])

    low, high = 0, len(lifted)
    while low < high:
        middle = (low + high + 1) // 2
        is_allowed = all(_distance(each[0], moving(middle, each), other_weights) <= chosen.distance for each in values)
        low, high = (middle, high) if is_allowed else (low, middle - 1)
    for cases in (others, *values):
        cases[2] = moving(low, cases)
    return Attack(
        chosen, cut, (scores, weights), (others, other_weights), dict(zip(chosen.unchanged, values, strict=True))
    )


def _best_cut(roc: Roc) -> float:
    stable = (roc.background > 0) & (roc.background**2 >= _STABLE * roc.background_variance)
    rows = np.flatnonzero(stable) if stable.any() else roc.reliable
    return float(roc.thresholds[rows[np.argmax(roc.signal[rows] / np.sqrt(roc.background[rows]))]])


def _perturbed(
    chosen: Adversary, model: Model, events: Any, label: int, context: Context
) -> tuple[Array, Array, Array]:
    """The scores by case, the weights, and the observables by expression and case."""
    tasks = [
        (part, min(chosen.events / max(len(sample), 1), 1.0))
        for sample in as_samples(events)
        for part in sample.parts(context.chunk_size)
    ]
    done = context.map(partial(_perturb_part, chosen, model, label), tasks, "Perturbing")
    scores, weights, values = (np.concatenate(each, axis=-1) for each in zip(*done, strict=True))
    if not weights.sum() > 0:
        raise InputError(f"the {CLASSES[label]} has no events")
    return scores, weights, values


def _perturb_part(
    chosen: Adversary, model: Model, label: int, task: tuple[Sample, float], context: Context
) -> tuple[Array, Array, Array]:
    part, share = task
    with part.open() as chunk:
        rows, routed = uniform(ids := chunk.ids(), "adversary") < share, model.ids(chunk, chosen.unseen)
        frame = model.vocabulary.frame(chunk).subset(rows)
        perturber = Perturber(model, frame, None if routed is None else routed[rows], chosen.perturb, context)
        cases = [perturber.none] * 3
        if chosen.moves in ("both", CLASSES[label]):
            cases[1:] = perturber.random(ids[rows]), perturber.worst(1 - 2 * label)
        values = [[perturber.frame(each).flat(text).floats() for each in cases] for text in chosen.unchanged]
        shape = (len(values), len(cases), frame.length)
        return np.array(list(map(perturber.scores, cases))), chunk.weights()[rows] / share, np.reshape(values, shape)


def _distance(first: Array, second: Array, weights: Array) -> float:
    """Kolmogorov and Smirnov's."""
    places = np.unique_inverse(np.nan_to_num(np.r_[first, second], nan=-np.inf)).inverse_indices
    return float(np.abs(np.cumsum(np.bincount(places, np.r_[weights, -weights]))).max() / weights.sum())


@dataclass(frozen=True, repr=False)
class Attack(Result):
    """The loss that it finds is a lower bound on the worst case."""

    options: Adversary
    cut: float
    signal: tuple[Array, Array]
    background: tuple[Array, Array]
    """Scores by case, and weights."""
    observables: Mapping[str, Array]

    @property
    def efficiencies(self) -> Array:
        """By class and case."""
        return np.array(
            [(scores >= self.cut) @ weights / weights.sum() for scores, weights in (self.signal, self.background)]
        )

    @property
    def sic(self) -> dict[str, float]:
        signal, background = self.efficiencies
        return dict(zip(_CASES, (signal / np.sqrt(np.where(background > 0, background, np.nan))).tolist(), strict=True))

    @property
    def distances(self) -> dict[str, dict[str, float]]:
        weights = self.background[1]
        return {
            text: {case: _distance(values[0], each, weights) for case, each in zip(_CASES[1:], values[1:], strict=True)}
            for text, values in self.observables.items()
        }

    def summary(self) -> dict[str, Any]:
        return {"cut": self.cut, "sic": self.sic, "distances": self.distances}

    def sections(self) -> list[Section]:
        rows: list[Any] = [(name, *each) for name, each in zip(("εS", "εB"), self.efficiencies.tolist(), strict=True)]
        rows += [("SIC", *self.sic.values())]
        rows += [(f"Distance in {text}", 0, *own.values()) for text, own in self.distances.items()]
        table = Table(f"Perturbed, at a score of {self.cut:.3g} or more", ("", *map(str.title, _CASES)), rows)
        bounds = ", ".join(f"{name} by {size}" for name, size in self.options.perturb.items())
        text = (
            f"Each value may move up to its bound: {bounds}. The adversary knows each event's class. "
            "Its loss of significance is a lower bound on the worst case, since a better search could find more."
        )
        panels = [_cases(name, values, self.background[1]) for name, values in self.observables.items()]
        panels += [
            _cases(f"Score of the {name}", *each)
            for name, each in (("signal", self.signal), ("background", self.background))
        ]
        return [Section("Adversarial sensitivity", text, [table, Panels("Perturbed events", panels)])]


def _cases(label: str, values: Array, weights: Array) -> Histograms:
    edges = even_edges(values[0])
    lines = {
        case.title(): unit_area(edges, label, sums(edges, each, weights))
        for case, each in zip(_CASES, values, strict=True)
    }
    return Histograms(label, lines, y_label="Share")
