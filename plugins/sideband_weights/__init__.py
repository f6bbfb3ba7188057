"""Reweighters and unfolders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

import sideband as sb

if TYPE_CHECKING:
    from numpy.typing import NDArray

ParticleLists: TypeAlias = sb.Several[str] | dict[str, sb.Several[str]]


def _rising(edges: tuple[float, ...]) -> tuple[float, ...]:
    if len(edges) < 2 or any(a >= b for a, b in pairwise(edges)):
        raise sb.InputError("edges must rise. To give each feature its own bins, write {feature: bins}.")
    return edges


Axis: TypeAlias = Annotated[
    Annotated[int, Field(ge=1, le=10_000)] | Annotated[tuple[float, ...], AfterValidator(_rising)],
    BeforeValidator(lambda bins: bins.tolist() if hasattr(bins, "tolist") else bins),
]
Binning: TypeAlias = Axis | dict[str, Axis] | None


class Learning(sb.Reweighter):
    """What the reweighters that train a classifier share."""

    classifier: sb.Classifier | None = None
    """Any whose score is a log ratio. By default bdt, or deepsets if there are particles."""
    particles: ParticleLists = ()
    """Expressions with one value per particle. They and 'features' may stand here or in the classifier."""
    folds: int = Field(3, ge=1, le=100)
    """Each event's factor is learnt from the other folds. With 1, factors on the training events are biased."""

    @model_validator(mode="after")
    def _gives_ratios(self) -> Self:
        if not self._learner().gives_ratio:
            raise sb.InputError(f"the score of this {self._learner().name!r} only ranks, so it gives no factors")
        return self

    def _inputs(self) -> dict[str, Any]:
        return {key: value for key in ("features", "particles") if (value := getattr(self, key))}

    def _learner(self) -> sb.Classifier:
        stated = self.classifier or sb.classifier("deepsets" if self.particles else "bdt")
        if self.particles and not isinstance(stated, sb.ParticleClassifier):
            raise sb.InputError(f"the classifier {stated.name!r} takes no particles. Use 'deepsets'.")
        return stated.but(**self._inputs())

    @property
    def cross_folds(self) -> int:
        return self.folds

    def wanted(self) -> sb.Wanted:
        return self._learner().wanted()

    def judge(self) -> sb.Classifier:
        plain = self._learner().but(ensemble=1, bootstrap=False, fold_averaging=False, tune=False)
        return plain.suited_to("reweighting")


class ByClassifier(Learning):
    """The likelihood ratio of a cross-fitted classifier, on event features or on all the particles.

    With a 'parameter' it learns the ratio for every value of that, and can fit it to data (arXiv:1907.08209).
    """

    name = "classifier"

    parameter: str | None = None
    """A branch or definition that varies within the target, such as a generator's setting."""

    def _inputs(self) -> dict[str, Any]:
        return super()._inputs() | ({} if self.parameter is None else {"parameter": self.parameter})

    def as_step(self, features: Sequence[str], particles: Any = ()) -> Self:
        if self._learner().expressions():
            raise sb.InputError("an unfolder sets its reweighter's inputs, so leave them out there")
        folds = self.folds if "folds" in self.model_fields_set else 2
        learner = (step := self.but(features=features, particles=particles, folds=folds))._learner()
        preset = learner.presets.get(
            "unfolding", {}
        )  # stated outright, so that the preset for reweighting yields to it
        return step.but(
            classifier=learner.but(**{key: preset[key] for key in preset.keys() - learner.model_fields_set})
        )

    def learn(self, events: sb.Labelled, context: sb.Context) -> sb.Ratio:
        from sideband_weights.ratios import Odds

        return Odds(self._learner().suited_to("reweighting").learn(events, self.folds, context))

    def restore(self, state: Mapping[str, Any]) -> sb.Ratio:
        from sideband_weights.ratios import Odds

        return Odds(sb.Model.restore(state))


class Positive(Learning):
    """Removes negative weights, and keeps the yield and the variance at every value of the features.

    It learns the mean sign a(x), keeps an event with the chance a^2, and gives it the weight |w| / a
    (after arXiv:2007.11586). What is histogrammed afterwards must be a function of the features.
    """

    name = "positive"
    is_one_sample = True

    resample: bool = True
    """If false, every event stays, at the weight |w| a. The sum of their squares then understates the errors."""

    def learn(self, events: sb.Labelled, context: sb.Context) -> sb.Ratio:
        from sideband_weights.ratios import Resampling

        return Resampling.learn(self._learner().suited_to("reweighting"), self.folds, self.resample, events, context)

    def restore(self, state: Mapping[str, Any]) -> sb.Ratio:
        from sideband_weights.ratios import Resampling

        return Resampling(**{**state, "model": state["model"] and sb.Model.restore(state["model"])})


class Bins(sb.Reweighter):
    """The ratio of two histograms: the baseline, for one or two features.

    Values below the edges, above them and missing each have a bin. A bin with no source events has the mean factor.
    """

    name = "bins"

    bins: Binning = None
    """Edges, a number of equally filled bins, or either by feature. By default their number suits the sample."""

    def learn(self, events: sb.Labelled, context: sb.Context) -> sb.Ratio:
        from sideband_weights.binned import Histogram

        return Histogram.learn(self.bins, self.features, events)

    def restore(self, state: Mapping[str, Any]) -> sb.Ratio:
        from sideband_weights.binned import Grid, Histogram

        return Histogram(Grid(state["edges"]), state["ratios"])


class OmniFold(sb.Unfolder):
    """Unbinned unfolding by repeated reweighting, from one observable to all the particles (arXiv:1911.09107).

    Each iteration reweights the simulation to the data in the detector, and then makes those factors a function
    of the truth. Background and fakes are first taken out of the data by reweighting too (arXiv:2105.04448).
    """

    name = "omnifold"

    truth_particles: ParticleLists = ()
    """Expressions with one value per particle at truth level, or such a list for each of several collections."""
    reco_particles: ParticleLists = ()
    """The same in the detector."""
    reweighter: sb.Reweighter = Field(default_factory=lambda: sb.reweighter("classifier"))
    """Of every step, without its features. By default a classifier: bdt, or deepsets if there are particles."""
    bootstraps: int = Field(20, ge=0, le=1000)
    """Reruns on a bootstrap of the data, and as many on one of the simulation. With particles the default is 0."""
    ensemble: int | None = Field(None, ge=1, le=1000)
    """Runs with other seeds, whose mean is the result and whose spread its noise. By default 4 with bootstraps."""

    @model_validator(mode="before")
    @classmethod
    def _networks_are_slow(cls, options: Any) -> Any:
        return {"bootstraps": 0} | options if isinstance(options, dict) and options.get("reco_particles") else options

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if bool(self.truth_particles) != bool(self.reco_particles):
            raise sb.InputError("'truth_particles' and 'reco_particles' do not pair up: give both, or neither")
        if self.steps()[0].is_one_sample:
            raise sb.InputError("its reweighter must be one that takes a target")
        return self

    @property
    def seeds(self) -> int:
        return self.ensemble or (4 if self.bootstraps else 1)

    def steps(self) -> tuple[sb.Reweighter, sb.Reweighter]:
        """The reweighters at truth level and in the detector."""
        step = self.reweighter.as_step
        return step(self.truth, self.truth_particles), step(self.reco, self.reco_particles)

    def levels(self) -> tuple[sb.Wanted, sb.Wanted]:
        truth, reco = self.steps()
        return truth.wanted(), reco.wanted()

    def iterate(self, response: sb.Response, context: sb.Context) -> tuple[NDArray[Any], NDArray[Any]]:
        from sideband_weights.omnifold import iterate

        return iterate(*self.steps(), self.iterations, response, context)


class IBU(sb.Unfolder):
    """Iterative Bayesian unfolding of a histogram in one or a few observables: the binned baseline."""

    name = "ibu"
    is_slow = False

    bins: Binning = None
    """Edges, a number of equally filled bins, or either by expression. By default their number suits the sample."""

    def iterate(self, response: sb.Response, context: sb.Context) -> tuple[NDArray[Any], NDArray[Any]]:
        from sideband_weights.binned import bayesian

        return bayesian(self, response)


@sb.hookimpl
def sideband_reweighters() -> list[type[sb.Reweighter]]:
    return [ByClassifier, Bins, Positive]


@sb.hookimpl
def sideband_unfolders() -> list[type[sb.Unfolder]]:
    return [OmniFold, IBU]
