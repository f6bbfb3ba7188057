"""``sideband.classify``: classifiers in folds, with their validation, best cut and studies."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import PositiveFloat, model_validator

from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.options import Several
from sideband.events.sample import as_samples, named_samples
from sideband.learning import studies
from sideband.learning.adversary import attack
from sideband.learning.candidates import Candidates
from sideband.learning.classification import Classification, Comparison
from sideband.learning.classifier import Classifier, Values
from sideband.learning.cuts import BestCut, Figure, Sculpting
from sideband.learning.mixtures import Mixtures, consistency
from sideband.learning.tradeoff import Tradeoff
from sideband.learning.training import Training
from sideband.learning.validation import Validation


class ClassifyOptions(Candidates):
    figure: Figure = "punzi"
    """The figure of merit of the best cut."""
    sigma: PositiveFloat = 3.0
    """The significance that Punzi's figure aims for."""
    mass: str | None = None
    """An expression whose background spectrum the cut should leave alone."""
    learning_curve: Several[studies.Share] = ()
    """Shares of the training events to train on again, or true for five of them."""
    complexity: dict[str, Values] = {}
    """Options of the classifier, each with the values to train with."""
    purity: studies.Purity | None = None
    """A study of training on mixtures that are made from the labelled events."""

    @model_validator(mode="before")
    @classmethod
    def _lists_and_switches(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        options = dict(options)
        for key, default in (("learning_curve", (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)), ("purity", {})):
            if isinstance(options.get(key), bool):
                options[key] = default if options[key] else None
        return {key: value for key, value in options.items() if value is not None}

    @model_validator(mode="after")
    def _usable(self) -> ClassifyOptions:
        if not self.recipes:
            raise InputError("give either a 'classifier' or several 'classifiers'")
        with within("complexity"):
            for recipe in self.recipes.values():
                for option, values in self.complexity.items():
                    recipe.require_variable(option, values)
        return self


def classify(
    signal: Any = None, background: Any = None, *, mixtures: Any = None, context: Context | None = None, **options: Any
) -> Any:
    """Train in folds and judge on held-out events. The options are the keys of a job file's ``classify`` section.

    Each class is a Sample or an awkward array, or a list or dict of them. In their place, ``mixtures`` holds pairs
    of events and their signal fraction, in a list or by name. One ``classifier`` gives a ``Classification``, and
    several ``classifiers`` a ``Comparison``.
    """
    chosen, context = ClassifyOptions(**options), context or Context()
    if not (signal is None) == (background is None) == (mixtures is not None):
        raise InputError("give either a signal and its backgrounds, or 'mixtures'")
    mixed = None if mixtures is None else Mixtures.of(mixtures)
    if mixed and (
        chosen.mass or chosen.purity or chosen.adversary or any(each.decorrelate for each in chosen.recipes.values())
    ):
        raise InputError(
            "'mass', 'purity', 'adversary' and 'decorrelate' need a labelled signal and background, not mixtures"
        )
    for name, recipe in chosen.recipes.items():
        with within(name and f"classifier {name!r}"):
            recipe.require_ready(has_fractions=bool(chosen.purity or (mixed and mixed.fractions)))
            for sample in as_samples(list(mixed.events) if mixed else [signal, background]):
                recipe.wanted().check(sample, chosen.mass)
            if chosen.adversary:
                chosen.adversary.check(recipe, as_samples([signal, background]))
    results = {}
    for name, recipe in chosen.recipes.items():
        with within(name and f"classifier {name!r}"):
            if mixed:
                results[name] = _on_mixtures(recipe, mixed, chosen, context)
            else:
                results[name] = _on_labels(recipe, signal, background, chosen, context)
    return Comparison(results) if chosen.classifier is None else results[""]


def _on_labels(
    recipe: Classifier, signal: Any, background: Any, chosen: ClassifyOptions, context: Context
) -> Classification:
    training = Training.collect(recipe, signal, background, context, chosen.mass)
    events = training.events
    if recipe.takes_fractions:  # for a purity study, in which labels are the mixtures of purity 1
        training = replace(training, events=replace(events, fractions=events.labels.astype(np.float64)))
    validation = Validation.of(training.fit(chosen.folds, context), events, context)
    cut = BestCut.of(validation.roc, chosen.figure, chosen.sigma)
    if chosen.mass is not None and events.spectator is not None:
        rows = events.labels == 0
        passes = validation.scores[rows] >= cut.threshold
        sculpting = Sculpting.of(chosen.mass, events.spectator[rows], events.weights[rows], passes, context.seed)
        cut = replace(cut, sculpting=sculpting)
    yields: Counter[str] = Counter()
    named = named_samples({"signal": [signal], "background": [background]})
    for (path, _), total in zip(named, training.yields, strict=True):
        yields[path[:2][-1]] += total  # type: ignore[assignment]
    variables = (
        {}
        if events.inputs.conditions is None
        else dict(zip(recipe.decorrelate, events.inputs.conditions.T, strict=True))
    )
    variables |= {} if events.spectator is None else {str(chosen.mass): events.spectator}
    return Classification(
        validation,
        dict(yields),
        cut,
        studies=_studies(training, chosen, context),
        tradeoff=Tradeoff.of(validation, variables) if variables else None,
        adversary=attack(validation.model, signal, background, context=context, **dict(chosen.adversary))
        if chosen.adversary
        else None,
    )


def _on_mixtures(recipe: Classifier, mixed: Mixtures, chosen: ClassifyOptions, context: Context) -> Classification:
    training = Training.collect_mixtures(recipe, mixed, context)
    validation = Validation.of(training.fit(chosen.folds, context), training.events, context)
    if abs(validation.roc.auc - 0.5) > 0.5 + 3 * validation.auc_error:
        raise InputError(
            f"the mixtures differ more than their signal fractions allow: these imply an AUC of "
            f"{validation.roc.auc:.2f} ± {validation.auc_error:.2f}. Either the fractions are wrong, "
            "or the mixtures do not share one signal and one background."
        )
    return Classification(
        validation,
        dict(zip(mixed.names, training.yields, strict=True)),
        mixtures=dict(zip(mixed.names, mixed.fractions or (None, None), strict=True)),
        consistency_p=consistency(training.events, [validation.scores, *training.events.inputs.features.T]),
        studies=_studies(training, chosen, context),
    )


def _studies(training: Training, chosen: ClassifyOptions, context: Context) -> dict[str, studies.Study]:
    found = {}
    if chosen.learning_curve:
        found["learning_curve"] = studies.learning_curve(training, chosen.learning_curve, chosen.folds, context)
    for option, values in chosen.complexity.items():
        found[f"complexity_{option}"] = studies.complexity_curve(training, option, values, chosen.folds, context)
    if chosen.purity:
        found["purity"] = studies.purity_study(training, chosen.purity, chosen.folds, context)
    return found
