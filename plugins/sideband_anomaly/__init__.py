"""Anomaly detectors: bump hunts, box searches, the two-sample test, and scores of single events."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

import sideband as sb

if TYPE_CHECKING:
    Samples: TypeAlias = list[sb.Sample]
    Signals: TypeAlias = dict[str, Samples]

Share: TypeAlias = Annotated[float, Field(gt=0, lt=1)]


def _require(package: str, what: str) -> None:
    if not find_spec(package):
        raise sb.InputError(f"{what} needs {package}: pip install {package}")


class Overdensity(sb.Classifier):
    """Finds a small, local excess of one class: an average over all boxes in up to four features, by their evidence.

    Trees choose each cut on its own, and so miss an excess that shows only after several. Its score only ranks.
    """

    name = "overdensity"
    log_ratio = False

    def train(self, task: sb.Task, context: sb.Context) -> sb.Predictor:
        from sideband_anomaly.overdensity import train

        return train(task.everything())

    def train_many(self, tasks: Sequence[sb.Task], context: sb.Context) -> Iterable[sb.Predictor]:
        return context.side_by_side(self.train, tasks, "Training")

    def supervised(self) -> sb.Classifier:
        return sb.classifier("bdt", features=self.features)

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_anomaly.overdensity import Boxes

        return Boxes(**state)


class Staged(sb.Detector):
    """What the detectors that train a classifier share. Each fold is tested by what the folds before it taught."""

    classifier: sb.Classifier
    folds: int = Field(5, ge=1, le=100)
    """The folds that are tested."""
    warm_up: Share = 0.2
    """The share of the events that comes before those folds, and only trains."""

    def learner(self) -> sb.Classifier:
        return self.classifier.but(features=self.features) if self.features else self.classifier

    def wanted(self) -> sb.Wanted:
        return self.learner().wanted()


class CwolaHunt(Staged):
    """A bump hunt in which a classifier learns what sets each mass window apart from its sidebands (arXiv:1902.02634).

    With a signal, it also gives the significance that injected events reach, and a limit on their number.
    """

    name = "cwola-hunt"
    takes = ("signal",)

    classifier: sb.Classifier = Field(default_factory=lambda: sb.classifier("overdensity"))
    """Any. It sees the features with their drift in mass removed."""
    mass: str
    """The expression in which the signal is a bump. It is never a feature."""
    range: tuple[float, float]
    """Of the masses that are used."""
    bins: Annotated[int, Field(ge=8, le=500)] | tuple[float, ...] | None = None
    """Their number or edges. By default each is about 4% wide, and there are at least 12."""
    window: int = Field(3, ge=1, le=50)
    """Bins in the signal region."""
    sidebands: int = Field(7, ge=2, le=100)
    """The most bins on each side that train and are fitted. A window has at least two."""
    cuts: sb.Several[Share] = Field((0.1, 0.01, 0.002), min_length=1)
    """The shares of the highest scores that are kept."""
    test: Literal["pass-fraction", "spectrum"] = "pass-fraction"
    """Fit the share that is kept in each bin, or the spectrum of the kept events."""
    energy: PositiveFloat = 13_000
    """Of the collisions, in the units of the mass, for fits of the spectrum."""
    injections: sb.Several[PositiveFloat] = Field((0.2, 0.35, 0.5, 0.75, 1, 1.5, 2, 3), min_length=1)
    """Amounts of each signal to inject, as S / sqrt(B) in its window."""
    repeats: int = Field(3, ge=1, le=1000)
    """Of each injection, with other signal events."""
    backend: sb.Backend = Field(default_factory=sb.backend)
    """For the limits."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise sb.InputError("'range' must be [low, high]")
        if isinstance(self.bins, tuple) and (
            self.bins[:1] + self.bins[-1:] != self.range or any(a >= b for a, b in pairwise(self.bins))
        ):
            raise sb.InputError("the edges in 'bins' must rise from one end of the 'range' to the other")
        if self.test == "spectrum" and not 0 < self.range[0] < self.range[1] < self.energy:
            raise sb.InputError("to fit a spectrum, the 'range' must lie between 0 and the 'energy'")
        if self.classifier.collections() or self.classifier.parameter or self.classifier.decorrelate:
            raise sb.InputError("its classifier must take event features alone, which the hunt itself decorrelates")
        return self

    def template(self, events: sb.Labelled, stage: Any, context: sb.Context) -> sb.Labelled | None:
        """The background to train against, if that is not the sidebands."""
        return None

    def detect(self, data: Samples, reference: Samples, signals: Signals, context: sb.Context) -> sb.Result:
        from sideband_anomaly.hunt import hunt

        return hunt(self, data, signals, context)


class Cathode(CwolaHunt):
    """The same hunt, against a background drawn from a conditional flow that the sidebands teach (arXiv:2109.00546)."""

    name = "cathode"

    oversampling: int = Field(4, ge=1, le=100)
    """Events drawn from the flow for each one in the window."""

    def model_post_init(self, context: Any) -> None:
        _require("zuko", "it")

    def template(self, events: sb.Labelled, stage: Any, context: sb.Context) -> sb.Labelled:
        from sideband_anomaly.flow import drawn

        return drawn(events, stage, self.oversampling, context)


class TwoSample(Staged):
    """Whether the data and a reference have one distribution, and in which features they differ. Weights may vary."""

    name = "two-sample"
    takes = needs = ("reference",)

    classifier: sb.Classifier = Field(default_factory=lambda: sb.classifier("bdt"))
    """Any, also one on particles."""
    folds: int = Field(3, ge=1, le=100)
    """The folds that are tested."""
    warm_up: Share = 0.3
    """The share of the events that comes before those folds, and only trains."""

    def detect(self, data: Samples, reference: Samples, signals: Signals, context: sb.Context) -> sb.Result:
        from sideband_anomaly.two_sample import compare

        return compare(self, data, reference, context)


class BoxSearch(sb.Detector):
    """What the box searches share. Some events choose the boxes, and the others are counted in them."""

    dimensions: int | None = Field(None, ge=1, le=16)
    """The most features that a box cuts on. By default six."""
    subspaces: int = Field(1000, ge=1, le=1_000_000)
    """Random choices of so many features."""
    iterative: bool = False
    """In their place, start from all pairs, keep the best 20 boxes, and add one feature at a time."""
    components: int | None = Field(None, ge=2)
    """Search among so many leading principal components."""
    drop_correlated: int = Field(0, ge=0)
    """Leave out so many of the most correlated features."""
    search_share: Share = 0.5
    """Of the events, for choosing boxes."""
    boxes: int = Field(3, ge=1, le=100)
    """How many distinct boxes are tested. The global p-value allows for that."""

    @model_validator(mode="after")
    def _enough_features(self) -> Self:
        left = len(self.features) - self.drop_correlated
        if self.features and (self.components or 1) > left:
            raise sb.InputError(
                f"only {left} features are left, which is too few for {self.components or 1} components"
            )
        if self.features and (self.dimensions or 1) > (self.components or left):
            raise sb.InputError(f"a box cannot have {self.dimensions} dimensions in {self.components or left} features")
        return self

    def detect(self, data: Samples, reference: Samples, signals: Signals, context: sb.Context) -> sb.Result:
        from sideband_anomaly.boxes import search

        return search(self, data, reference, signals, context)


class RanBox(BoxSearch):
    """Searches random subspaces of the features' copula for a box with too many events (arXiv:2106.05747).

    The null is a Gaussian copula fitted to the data, or a reference. Data that do not follow it get no significance.
    """

    name = "ranbox"
    takes = ("reference",)

    statistic: Literal["li-ma", "ratio"] = "li-ma"
    """What the search maximises: a significance, or n / (expected + 1)."""
    expectation: Literal["background", "volume", "sideband"] = "background"
    """What the search expects in a box: what the null does, its volume, or the density in a sideband around it."""


class FlatBox(BoxSearch):
    """RanBox for a known signal and an unknown background, which two nested sidebands around the box measure.

    The box maximises eps / (1.5 + sqrt(b + 1)), with b from the inner sideband. The outer one gives the prediction.
    """

    name = "flatbox"
    takes = ("reference", "signal")
    needs = ("signal",)

    subspaces: int = Field(200, ge=1, le=1_000_000)
    """Random choices of so many features."""
    search_share: Share = 0.3
    """Of the events, for choosing boxes."""
    boxes: int = Field(1, ge=1, le=100)
    """How many distinct boxes are tested. The global p-value allows for that."""


class Autoencoder(sb.OutlierDetector):
    """Scores an event by how badly a network reconstructs it through a bottleneck. It gives no p-value."""

    name = "autoencoder"

    layers: sb.Several[Annotated[int, Field(ge=1, le=4096)]] = Field((64, 32), max_length=32)
    """The widths on the way to the bottleneck, and in reverse on the way back."""
    latent: PositiveInt | None = None
    """The width of the bottleneck. By default, half the number of features and at most 8."""
    steps: int = Field(1500, ge=1, le=1_000_000)
    """Of the training."""

    @model_validator(mode="after")
    def _has_bottleneck(self) -> Self:
        _require("torch", "it")
        if self.features and (self.latent or 1) >= len(self.features):
            raise sb.InputError("it needs more features than its bottleneck, 'latent', is wide")
        return self

    def train(self, events: sb.Labelled, context: sb.Context) -> sb.Predictor:
        from sideband_anomaly.autoencoder import train

        return train(self, events, context)

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_anomaly.autoencoder import Reconstruction

        return Reconstruction(**state)


class IsolationForest(sb.OutlierDetector):
    """Scores an event by how few random cuts set it apart, from 0 to 1. It gives no p-value."""

    name = "isolation-forest"

    trees: int = Field(200, ge=1, le=10_000)
    events: int = Field(256, ge=2, le=8192)
    """That each tree is grown on."""

    def train(self, events: sb.Labelled, context: sb.Context) -> sb.Predictor:
        from sideband_anomaly.isolation import grow

        return grow(self, events, context)

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_anomaly.isolation import Forest

        return Forest(**state)


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [Overdensity]


@sb.hookimpl
def sideband_anomaly_detectors() -> list[type[sb.Detector]]:
    return [CwolaHunt, Cathode, TwoSample, RanBox, FlatBox, Autoencoder, IsolationForest]
