"""What all models share: finding their inputs and ids in raw events, chunk by chunk, and being saved."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.output import PathLike
from sideband.events.chunk import Chunk
from sideband.events.delayed import delayed, is_delayed
from sideband.events.frame import Frame
from sideband.events.learnt import Learnt
from sideband.events.sample import Sample, as_sample
from sideband.learning import archive
from sideband.learning.inputs import Inputs, Particles
from sideband.learning.routing import Known
from sideband.learning.task import Labelled
from sideband.learning.vocabulary import Vocabulary
from sideband.learning.wanted import Wanted

_GRID = 50
_TRIED = 64


@dataclass(frozen=True, repr=False, kw_only=True, eq=False)
class Fitted(Learnt):
    kind: ClassVar[str]
    friend: ClassVar[tuple[str, str]] = ("scores", "score")
    """The names of its friend tree and of that tree's branch."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    known: Known = field(default_factory=Known)
    grid: tuple[float, ...] = ()
    """The parameter's values in training, or even steps over their range if there were many."""
    value: float | None = None
    """Of the parameter. By default, each event has its own."""

    @property
    @abstractmethod
    def recipe(self) -> Any: ...

    @property
    @abstractmethod
    def holds_out(self) -> bool:
        """Whether an event's value depends on its id."""

    @abstractmethod
    def predict(self, inputs: Inputs, ids: Array | None, context: Context) -> Array:
        """Its values, from prepared inputs. Without ids, the mean over all folds."""

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _restore(cls, state: Mapping[str, Any], **shared: Any) -> Self: ...

    @property
    def span(self) -> tuple[float, float] | None:
        return (self.grid[0], self.grid[-1]) if self.grid else None

    @property
    def wanted(self) -> Wanted:
        return self.recipe.wanted()

    @staticmethod
    def recalling(wanted: Wanted, samples: Sequence[Sample], events: Labelled) -> dict[str, Any]:
        """The fields that a model takes from the samples that it was trained on."""
        values = np.unique(events.inputs.features[:, -1]).tolist() if wanted.parameter else []
        return {
            "vocabulary": Vocabulary.of(wanted, samples) if samples else Vocabulary(),
            "grid": tuple(values if len(values) <= _GRID else np.linspace(values[0], values[-1], _GRID + 1).tolist()),
        }

    def knowing(self, *samples: Sample) -> Self:
        """This model, routing the events of these samples by their own ids as it does its training events."""
        return replace(self, known=self.known.knowing(samples)) if self.holds_out else self

    def at(self, value: float) -> Self:
        if self.span is None:
            raise InputError("this model has no 'parameter' to set")
        self._require_within(np.array([value], dtype=np.float32))
        return replace(self, value=float(value))

    def _require_within(self, values: Array) -> None:
        assert self.span is not None
        name, (low, high) = self.wanted.parameter, self.span
        margin = 0.005 * (high - low)  # values drawn at random never quite reach the ends of their range
        if np.isnan(values).any():
            raise InputError(f"these events lack the parameter {name!r}, so give its value with 'at'")
        if len(outside := values[(values < low - margin) | (values > high + margin)]):
            raise InputError(f"{name} = {outside[0]:g} is outside the trained range, {low:g} to {high:g}")

    def ids(self, chunk: Chunk, unseen: bool) -> Array | None:
        return self.known.ids(chunk, unseen) if self.holds_out else None

    def inputs(self, chunk: Chunk) -> Inputs:
        """The inputs of a chunk's selected events."""
        return self.inputs_of(self.vocabulary.frame(chunk))

    def inputs_of(self, frame: Frame) -> Inputs:
        inputs = self.wanted.evaluate(frame, self.value)
        if self.span is not None:
            self._require_within(inputs.features[:, -1])
        for matrix in inputs.matrices():  # log(ht) in a row that fails the cut on ht still gets a score
            matrix[np.isinf(matrix)] = np.nan
        return inputs

    def column(self, frame: Frame, ids: Array | None) -> Array:
        return self._column(frame.marked(self.vocabulary.missing).redefined(self.vocabulary.definitions), ids)

    def _column(self, frame: Frame, ids: Array | None) -> Array:
        return self.predict(self.inputs_of(frame), ids, Context())

    def of_chunk(self, chunk: Chunk, unseen: bool, context: Context) -> Array:
        """Its values for a chunk's selected events."""
        return self.predict(self.inputs(chunk), self.ids(chunk, unseen), context)

    def chunks(
        self, events: Any, unseen: bool, context: Context | None, function: Callable[..., Array] | None = None
    ) -> Iterator[Array]:
        """Its values one chunk at a time, or those of another function like ``of_chunk``."""
        context = context or Context()
        work = partial(_on_part, function or self.of_chunk, unseen)
        return context.map(work, as_sample(events).parts(context.chunk_size), "Scoring")

    def values(
        self, events: Any, unseen: bool, context: Context | None, function: Callable[..., Array] | None = None
    ) -> Array:
        """The same in one array, which is delayed if the events are."""
        if is_delayed(events):
            return delayed(partial(self.values, unseen=unseen, context=None, function=function), events)
        return np.concatenate(list(self.chunks(events, unseen, context, function)))

    def state(self) -> dict[str, Any]:
        """JSON data and arrays, from which ``restore`` makes this model again."""
        shared = {"vocabulary": self.vocabulary.model_dump(), "ids": self.known.rules}
        parameter = {"grid": self.grid, "value": self.value}
        return {"kind": self.kind, "recipe": self.recipe.describe(), **shared, **parameter, **self._state()}

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Self:
        vocabulary, known = Vocabulary(**state["vocabulary"]), Known(rules=state["ids"])
        grid = tuple(map(float, state["grid"]))
        return cls._restore(state, vocabulary=vocabulary, known=known, grid=grid, value=state["value"])

    def try_out(self, **more: Any) -> None:
        """Predict for a few made-up events, so that parts which do not fit together show at once."""
        counts, wanted = np.ones(_TRIED, dtype=np.int64), self.wanted
        values = np.linspace(-1, 1, _TRIED, dtype=np.float32)[:, None]
        features, conditions, *particles = (
            values.repeat(len(each), axis=1) for each in (wanted.features, wanted.conditions, *wanted.collections)
        )
        if self.grid:
            features[:, -1] = self.at(self.grid[0] if self.value is None else self.value).value
        inputs = Inputs(features, tuple(Particles(each, counts) for each in particles), conditions)
        self.predict(inputs, np.arange(_TRIED, dtype=np.uint64), Context(threads=1), **more)

    def save(self, path: PathLike) -> None:
        """Write the model file, which ``sideband.load`` reads."""
        archive.write(path, self.state())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.recipe.name} on {', '.join(self.wanted.expressions)}>"


def _on_part(function: Callable[..., Array], unseen: bool, part: Sample, context: Context) -> Array:
    with part.open() as chunk:
        return function(chunk, unseen, context)
