"""The classifier protocol. A plugin trains on prepared inputs and predicts from them; the core does the rest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from pydantic import Field, PositiveInt

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.options import Several
from sideband.core.recipe import Recipe

if TYPE_CHECKING:
    from sideband.learning.inputs import Inputs
    from sideband.learning.model import Model
    from sideband.learning.task import Task


class Predictor(Protocol):
    """A trained classifier. It must pickle, and an event's score must not depend on other events."""

    def predict(self, inputs: Inputs, context: Context) -> Array:
        """The log-odds of signal for each event, using at most ``context.threads`` threads."""

    def state(self) -> Mapping[str, Any]:
        """JSON data and NumPy arrays, from which ``Classifier.restore`` makes this predictor again."""


class Classifier(Recipe):
    """The base of classifiers. A subclass sets ``name``, and implements ``train`` and ``restore``."""

    kind = "classifier"
    log_ratio: ClassVar[bool] = True
    """Whether the score estimates the log density ratio. A method that only ranks sets this to False."""
    signed_weights: ClassVar[bool] = False
    """Whether ``train`` wants negative weights as they are. Otherwise the core removes them without bias."""

    features: Several[str] = ()
    """Expressions with one value per event."""
    max_events: PositiveInt = 1_000_000
    """The most events of each sample to train on. They are chosen by id, and all events are still scored."""
    validation_fraction: float = Field(0.15, gt=0, le=0.5)
    """The share of the training events that decides when to stop."""

    @abstractmethod
    def train(self, task: Task, context: Context) -> Predictor:
        """Learn to tell the task's signal from its background."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> Predictor:
        """The predictor that gave this state. The state may come from a stranger, so never unpickle it."""

    def train_many(self, tasks: Sequence[Task], context: Context) -> list[Predictor]:
        """Train on several tasks, such as folds. Override this to train them in one batched pass."""
        return list(context.map(self.train, tasks, "Training"))

    def collections(self) -> list[tuple[str, ...]]:
        """The expressions of each collection of particles that the classifier takes."""
        return []

    def expressions(self) -> list[str]:
        """The features, then the expressions of each collection."""
        return [*self.features, *(text for texts in self.collections() for text in texts)]

    def fit(self, signal: Any, background: Any, context: Context | None = None) -> Model:
        """One model, trained on all the events. To score those same events without bias, use ``KFold``."""
        from sideband.learning.training import Training

        return Training.collect(self, signal, background, context or Context()).fit(1, context or Context())


class ParticleClassifier(Classifier):
    """The base of classifiers that also take lists of particles."""

    particles: Several[str] | dict[str, Several[str]] = ()
    """Expressions with one value per particle, or such a list for each of several named collections."""

    def collections(self) -> list[tuple[str, ...]]:
        listed = self.particles.values() if isinstance(self.particles, dict) else [self.particles]
        return [texts for texts in listed if texts]
