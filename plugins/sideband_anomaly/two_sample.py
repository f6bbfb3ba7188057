"""The two-sample test: a classifier's score on held-out events, and each feature alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import TwoSample
from sideband_anomaly.statistics import Finding, regrouped, significances, stages

Array = NDArray[Any]
_FEWEST = 100  # effective events of each sample
_MOMENTS = 4
_NOTABLE = 0.01


def difference(values: Array, events: sb.Labelled) -> Array:
    """The data's weighted mean less the reference's, and its variance if both have one distribution.

    The variance is the larger of two: each sample's own, with an event's candidates taken together, and that from
    both pooled, which a small sample needs for values that are rare.
    """
    labels, shares = events.labels, events.weights / events.totals[events.labels]
    means, squares = np.bincount(labels, shares * values), np.bincount(labels, shares**2)
    influence = shares * (values - means[labels])
    own = np.sum(np.bincount(np.unique_inverse(events.ids).inverse_indices, influence * (2 * labels - 1)) ** 2)
    pooled = np.average(np.bincount(labels, influence**2) / squares, weights=1 / squares) * squares.sum()
    return np.array([means[1] - means[0], max(own, pooled)])


def _z(sums: Array) -> float:
    return float(sums[0] / np.sqrt(sums[1])) if sums[1] > 1e-25 else 1e3 * float(np.sign(round(sums[0], 9)))


def _alone(values: Array, events: sb.Labelled) -> float:
    """The largest deviation in the first Legendre moments of a feature's rank, or in the share that is missing."""
    missing, ordered = np.isnan(values), np.sort(values[~np.isnan(values)])
    places = sum(np.searchsorted(ordered, values, side) for side in ("left", "right")) / len(ordered) - 1
    moments = np.polynomial.legendre.legvander(np.where(missing, 0, places), _MOMENTS).T[1:]
    return max(abs(_z(difference(each, events))) for each in (*moments, missing * 1.0))


def compare(recipe: TwoSample, data: list[sb.Sample], reference: list[sb.Sample], context: sb.Context) -> Comparison:
    learner, wanted = recipe.learner().suited_to("reweighting"), recipe.wanted()
    if len(set(wanted.expressions)) < len(wanted.expressions):
        raise sb.InputError("a feature is listed twice")
    sets = {name: regrouped(wanted.collect(own, context)) for name, own in (("reference", reference), ("data", data))}
    for name, each in sets.items():
        each.require_total(f"the {name}")
        if (size := each.weights.sum() ** 2 / (each.weights @ each.weights)) < _FEWEST:
            raise sb.InputError(f"the {name} has {size:.0f} effective events, and the test needs {_FEWEST}")
    events = sb.Labelled.against(sets["reference"], sets["data"])
    stage, sums, scores = stages(recipe, events.ids, context.seed), np.zeros(2), np.full(len(events), np.nan)

    def train(fold: int, inner: sb.Context) -> sb.Model:
        return learner.learn(events.where(stage < fold), 1, inner)

    models = list(replace(context, executor=None).side_by_side(train, range(1, recipe.folds + 1)))
    for fold, model in enumerate(models, 1):
        (tested := events.where(stage == fold)).require_both_classes(f" in fold {fold}")
        raw = model.predict(tested.inputs, None, context)
        scores[stage == fold] = np.tanh(raw / 2 if learner.gives_ratio else (raw - raw.mean()) / (2 * raw.std() or 1))
        sums += difference(scores[stage == fold], tested)
    alone = {
        text: _alone(values, events) for text, values in zip(wanted.features, events.inputs.features.T, strict=True)
    }
    importance = dict(zip(wanted.expressions, _importance(model, tested, context), strict=True))
    return Comparison(events, scores, _z(sums), alone, importance)


def _importance(model: sb.Model, events: sb.Labelled, context: sb.Context) -> list[float]:
    """The share of the separation that is lost when an input is shuffled among the events."""
    events, random = events.at_most(20_000, "importance"), np.random.default_rng(context.seed)

    def separation(shuffled: int | None) -> float:
        inputs = events.inputs.take(np.arange(len(events)))
        if shuffled is not None:
            random.shuffle(inputs.columns()[shuffled])
        return float(difference(np.tanh(model.predict(inputs, None, context) / 2), events)[0])

    whole = separation(None)
    return [1 - separation(number) / whole if whole > 0 else 0.0 for number in range(len(events.inputs.columns()))]


@dataclass(frozen=True, repr=False)
class Comparison(Finding):
    events: sb.Labelled
    scores: Array
    classifier_z: float
    alone: Mapping[str, float]
    importance: Mapping[str, float]

    @property
    def _feature_trials(self) -> int:
        return 2 * (_MOMENTS + 1) * len(self.alone)

    def significances(self) -> dict[str, float | None]:
        """Half of the chance of a false alarm goes to the classifier, and half to the features alone."""
        tests = [significances(self.classifier_z, 2 if self.alone else 1)]
        tests += [significances(z, 2 * self._feature_trials) for z in self.alone.values()]
        return min(tests, key=lambda each: (each["global_p"], -(each["global_z"] or 0)))

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """The most important first. The classifier's reliance on them is shown only if it has found something."""
        found: dict[str, dict[str, Any]] = {}
        for text, share in self.importance.items():
            p = significances(self.alone.get(text), self._feature_trials)["global_p"]
            matters = share if self.classifier_z > 3 else None
            is_needed = share > 0.25 and share * self.classifier_z > 6  # the share comes from one fold, and is noisy
            found[text] = {
                "p": p,
                "importance": matters,
                "differs": (p is not None and p < _NOTABLE) or is_needed,
            }
        return dict(sorted(found.items(), key=lambda item: (-(item[1]["importance"] or 0), item[1]["p"] or 0)))

    @property
    def differing(self) -> list[str]:
        return [text for text, each in self.features.items() if each["differs"]]

    @property
    def warnings(self) -> list[str]:
        reference, data = (np.ptp(self.events.weights[self.events.labels == label]) > 0 for label in (0, 1))
        text = "The reference is weighted and the data are not. In a job, the data skip the top-level weights."
        return [text] * bool(reference and not data and self.differing)

    def summary(self) -> dict[str, Any]:
        own = {"classifier_z": self.classifier_z, "differing": self.differing, "features": self.features}
        return {**self.significances(), "warnings": self.warnings, **own}

    def sections(self) -> list[sb.Section]:
        rows: list[Any] = [*self.headline(), ("Significance of the classifier alone", self.classifier_z)]
        rows.append(("Features that differ", ", ".join(self.differing) or "none"))
        each = [(text, own["p"], own["importance"]) for text, own in self.features.items()]
        columns = ("Feature", "p-value on its own, allowing for all", "Share of the separation that needs it")
        values = dict(zip(self.alone, self.events.inputs.features.T, strict=True))
        panels = [self._plot(text, values[text]) for text in self.features if text in values][:24]
        plots: list[Any] = [self._plot("Held-out score", self.scores), *[sb.Panels("Features", panels)] * bool(panels)]
        text = "Shapes are compared, and not yields. A feature that only the classifier needs differs in a correlation."
        tables = [sb.Table("Two samples", ("", ""), rows), sb.Table("Features", columns, each)]
        tables += sb.Table.of_warnings(self.warnings)
        return [sb.Section("Result", text, [*tables, *plots])]

    def _plot(self, text: str, values: Array) -> sb.Histograms:
        edges, shares = sb.even_edges(values), self.events.weights / self.events.totals[self.events.labels]
        reference, data = (
            sb.histogram(edges, text, *sb.sums(edges, values, shares * (self.events.labels == n))) for n in (0, 1)
        )
        return sb.Histograms(
            text, {"Reference": reference}, points={"Data": data}, y_label="Share", reference="Reference"
        )
