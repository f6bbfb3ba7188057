"""The reweighter protocol. A plugin learns a ratio from prepared inputs; the core does the rest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.methods import classifier
from sideband.core.options import Several
from sideband.core.recipe import Recipe

if TYPE_CHECKING:
    from sideband.learning.classifier import Classifier
    from sideband.learning.inputs import Inputs
    from sideband.learning.task import Labelled
    from sideband.learning.wanted import Wanted
    from sideband.weighting.reweighting import Reweighting


class Ratio(Protocol):
    """What a reweighter has learnt. It must pickle, and an event's factor must not depend on other events."""

    def factors(self, inputs: Inputs, ids: Array | None, weights: Array | None, context: Context) -> Array:
        """The target's density over the source's, up to a constant.

        ``ids`` are given if the reweighter cross-fits and they are known, and both if it ``is_one_sample``.
        """

    def state(self) -> Mapping[str, Any]:
        """JSON data and NumPy arrays, from which ``Reweighter.restore`` makes this ratio again."""


class Reweighter(Recipe):
    """The base of reweighters. A subclass sets ``name``, and implements ``learn`` and ``restore``."""

    kind = "reweighter"
    is_one_sample: ClassVar[bool] = False
    """Whether it takes no target, and changes the source's weights by looking at them."""

    features: Several[str] = ()
    """Expressions with one value per event."""
    normalise_to: Literal["source", "target"] = "source"
    """Whose yield the reweighted source has."""

    @property
    def cross_folds(self) -> int:
        """If ``learn`` cross-fits through ``Classifier.learn``, the number of its folds."""
        return 1

    @abstractmethod
    def learn(self, events: Labelled, context: Context) -> Ratio:
        """Learn from the source (label 0) and the target (label 1). Weights may be negative, and inputs NaN."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> Ratio:
        """The ratio that gave this state. The state may come from a stranger, so never unpickle it."""

    def wanted(self) -> Wanted:
        from sideband.learning.wanted import Wanted

        return Wanted(self.features)

    def as_step(self, features: Sequence[str], particles: Any = ()) -> Self:
        """This recipe as one step of an unfolding, on these inputs."""
        if particles:
            raise InputError(f"the reweighter {self.name!r} takes no particles")
        return self.but(features=features)

    def judge(self) -> Classifier:
        """The classifier that looks for what a reweighting has left."""
        return classifier("bdt", features=self.features).suited_to("reweighting")

    def fit(self, source: Any, target: Any = None, context: Context | None = None) -> Reweighting:
        """The model that makes the source look like the target. Each is a Sample, an array, or a list of them."""
        from sideband.weighting.reweighting import Pair

        context = context or Context()
        return Pair.collect(self, source, target, context).fit(context)
