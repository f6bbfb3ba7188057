"""The classifier protocol. A plugin trains on prepared inputs and predicts from them; the core does the rest."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Protocol, Self, TypeAlias

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.options import Options, Several
from sideband.core.recipe import Recipe

if TYPE_CHECKING:
    from sideband.learning.inputs import Inputs
    from sideband.learning.model import Model
    from sideband.learning.task import Labelled, Task
    from sideband.learning.wanted import Wanted


class Predictor(Protocol):
    """A trained classifier. It must pickle, and an event's score must not depend on other events.

    It may also have ``gradients(inputs, context)``, which gives the score's derivatives in the shape of the inputs.
    """

    def predict(self, inputs: Inputs, context: Context) -> Array:
        """The log-odds of signal for each event, using at most ``context.threads`` threads."""

    def state(self) -> Mapping[str, Any]:
        """JSON data and NumPy arrays, from which ``Classifier.restore`` makes this predictor again."""


Values: TypeAlias = Annotated[
    tuple[Any, ...], AfterValidator(lambda values: tuple(v.tolist() if hasattr(v, "tolist") else v for v in values))
]
"""Of an option, with NumPy's numbers made plain so that they can be stored."""


class Range(Options):
    """The values that tuning may try. They are whole numbers if both ends are, and the option is no float."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _rising(self) -> Range:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError("'low' must be under 'high', and positive on a 'log' scale")
        return self


class Classifier(Recipe):
    """The base of classifiers. A subclass sets ``name``, and implements ``train`` and ``restore``."""

    kind = "classifier"
    log_ratio: ClassVar[bool] = True
    """Whether the score estimates the log density ratio. A method that only ranks sets this to False."""
    signed_weights: ClassVar[bool] = False
    """Whether ``train`` wants negative weights as they are. Otherwise the core removes them without bias."""
    is_smooth: ClassVar[bool] = False
    """Whether the score changes smoothly with its inputs, and so needs no interpolation in a ``parameter``."""
    space: ClassVar[Mapping[str, Any]] = {}
    """What ``tune: true`` varies, written as a user would write ``tune``."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Other defaults for the purposes "reweighting", "unfolding" and "hunting". A user's own options win."""

    features: Several[str] = ()
    """Expressions with one value per event."""
    parameter: str | None = None
    """A branch or definition, such as a signal's mass or a nuisance parameter, that the score is a function of."""
    decorrelate: Several[str] = Field((), max_length=3)
    """Expressions, such as a mass, that the score is made independent of. It then only ranks."""
    flat_for: Literal["background", "signal"] = "background"
    """The class in which it is independent of them."""
    max_events: PositiveInt = 1_000_000
    """The most events of each sample to train on. They are chosen by id, and all events are still scored."""
    validation_fraction: float = Field(0.15, gt=0, le=0.5)
    """The share of the training events that decides when to stop."""
    ensemble: int = Field(1, ge=1, le=1000)
    """Members with different seeds, whose scores are averaged."""
    bootstrap: bool = False
    """Whether each member also trains on its own bootstrap of the events."""
    fold_averaging: bool = False
    """Train on single folds, and score each fold by the mean of the others."""
    tune: bool | dict[str, Range | Values] = False
    """Options to choose in inner folds, each with a list of values or {low, high, log}. True takes the usual ones."""
    trials: int = Field(20, ge=1, le=10_000)
    """Of the tuning, in each fold."""
    inner_folds: int = Field(3, ge=2, le=100)
    """Of the tuning."""

    @model_validator(mode="after")
    def _parameter_is_last(self) -> Classifier:
        if self.parameter is not None:
            vars(self)["features"] = (*(text for text in self.features if text != self.parameter), self.parameter)
        return self

    @model_validator(mode="after")
    def _tunable(self) -> Classifier:
        with within("tune"):
            if self.tune is True and not self.space:
                raise InputError(f"{self.name!r} has no usual options to tune, so list them")
            for name, values in self.tuned_space().items():
                self.require_variable(name, (values.low, values.high) if isinstance(values, Range) else values)
        return self

    def tuned_space(self) -> dict[str, Range | tuple[Any, ...]]:
        if self.tune is True:
            return {name: Range(**each) if isinstance(each, dict) else tuple(each) for name, each in self.space.items()}
        return self.tune or {}

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """This recipe with some options replaced, and nothing left to tune."""
        return self.but(**{"tune": False, **options}) if options else self

    def suited_to(self, purpose: str) -> Self:
        """This recipe with the defaults of one of its ``presets``."""
        preset = {
            key: value for key, value in self.presets.get(purpose, {}).items() if key not in self.model_fields_set
        }
        suited = self.model_copy()
        vars(suited).update(preset)
        return suited

    def require_variable(self, option: str, values: Sequence[Any]) -> None:
        """Raise unless an option can take each of these values on the same inputs and folds."""
        if not values or option in Classifier.model_fields:
            raise InputError(f"{option!r} cannot be varied" if values else f"{option!r} has no values")
        for value in values:
            if self.with_options({option: value}).expressions() != self.expressions():
                raise InputError(f"{option!r} cannot be varied, since it changes the inputs")

    @property
    def takes_fractions(self) -> bool:
        """Whether it learns from the signal fractions of mixtures, and not from labels."""
        return False

    @property
    def decorrelates_itself(self) -> bool:
        """Whether ``train`` sees to ``decorrelate``, from the inputs' ``conditions``. Otherwise the core does."""
        return False

    @property
    def gives_ratio(self) -> bool:
        """Whether the score of its models is a log ratio."""
        return self.log_ratio and not self.decorrelate

    def supervised(self) -> Classifier:
        """The recipe that learns where weights are negative: this one, unless that cannot learn from labels."""
        return self

    def require_ready(self, has_fractions: bool) -> None:
        """Raise before any work is done if training could not start, as for lack of a library."""
        if not self.expressions():
            raise InputError(f"the classifier {self.name!r} has no 'features' to train on")
        if self.takes_fractions and not has_fractions:
            raise InputError("learning from label proportions needs 'mixtures', each with its signal fraction")
        if self.tune and not find_spec("optuna"):
            raise InputError("'tune' needs optuna: pip install optuna")

    @abstractmethod
    def train(self, task: Task, context: Context) -> Predictor:
        """Learn to tell the task's signal from its background."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> Predictor:
        """The predictor that gave this state. The state may come from a stranger, so never unpickle it."""

    def train_many(self, tasks: Sequence[Task], context: Context) -> Iterable[Predictor]:
        """Train on several tasks, such as folds. Override this to train them in one batched pass.

        A job keeps each predictor as it comes, so one that is interrupted does not train it again.
        """
        return context.map(self.train, tasks, "Training")

    def collections(self) -> list[tuple[str, ...]]:
        """The expressions of each collection of particles that the classifier takes."""
        return []

    def expressions(self) -> list[str]:
        """The features, then the expressions of each collection."""
        return [*self.features, *(text for texts in self.collections() for text in texts)]

    def wanted(self) -> Wanted:
        from sideband.learning.wanted import Wanted

        return Wanted(self.features, tuple(self.collections()), self.max_events, self.parameter, self.decorrelate)

    def learn(self, events: Labelled, folds: int, context: Context) -> Model:
        """A model from prepared inputs, for methods that are built on classifiers. Use its ``predict``."""
        from sideband.learning.training import Training

        capped = events.at_most(self.max_events, "cap") if len(events) > self.max_events else events
        return Training(self, [], capped, []).fit(folds, context)

    def fit(self, signal: Any, background: Any, context: Context | None = None) -> Model:
        """One model, trained on all the events. To score those same events without bias, use ``KFold``."""
        from sideband.learning.training import Training

        return Training.collect(self, signal, background, context or Context()).fit(1, context or Context())

    def fit_mixtures(self, mixtures: Any, context: Context | None = None) -> Model:
        """The same without labels, on pairs of events and their signal fraction. Two mixtures may have None."""
        from sideband.learning.mixtures import Mixtures
        from sideband.learning.training import Training

        context = context or Context()
        return Training.collect_mixtures(self, Mixtures.of(mixtures), context).fit(1, context)


class ParticleClassifier(Classifier):
    """The base of classifiers that also take lists of particles."""

    particles: Several[str] | dict[str, Several[str]] = ()
    """Expressions with one value per particle, or such a list for each of several named collections."""

    def collections(self) -> list[tuple[str, ...]]:
        listed = self.particles.values() if isinstance(self.particles, dict) else [self.particles]
        return [texts for texts in listed if texts]
