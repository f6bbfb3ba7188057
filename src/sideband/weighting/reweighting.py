"""A fitted reweighter, and fitting one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError
from sideband.events.chunk import Chunk
from sideband.events.frame import Frame
from sideband.events.sample import Sample, as_samples
from sideband.learning.fitted import Fitted
from sideband.learning.inputs import Inputs
from sideband.learning.task import Labelled
from sideband.learning.vocabulary import Vocabulary
from sideband.weighting.estimate import Calibration, Estimate, scan
from sideband.weighting.reweighter import Ratio, Reweighter

_CALIBRATED = 100_000  # events of each sample that set the constants of a parameter's values


@dataclass(frozen=True, repr=False, eq=False)
class Reweighting(Fitted):
    """Gives each event the factor by which its weight is multiplied."""

    kind = "reweighter"
    friend = ("weights", "factor")

    reweighter: Reweighter
    ratio: Ratio
    constants: Array
    """What the ratio is multiplied by. With a parameter, at evenly spaced values over its span."""
    weight: tuple[str, ...] = ()
    """The factors of the source's weight, for a method that looks at it."""
    calibration: Calibration | None = None

    @property
    def recipe(self) -> Reweighter:
        return self.reweighter

    @property
    def holds_out(self) -> bool:
        return self.reweighter.cross_folds > 1 or self.reweighter.is_one_sample

    def factors(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The factor of each event of a Sample, an awkward array or NanoEvents, from members that held it out.

        Where the model cannot tell whether it trained on the events it refuses, unless ``unseen`` is true.
        """
        return self.values(events, unseen, context)

    def fit_parameter(self, data: Any, *, unseen: bool = False, context: Context | None = None) -> Estimate:
        """The value of the parameter that describes the data, with its interval."""
        if self.calibration is None or self.span is None:
            raise InputError("this reweighter has no 'parameter' to fit")
        context, model = context or Context(), self.at(self.span[0])
        moments = []
        for part in (part for sample in as_samples(data) for part in sample.parts(context.chunk_size)):
            with part.open() as chunk:
                logs = scan(self, model.inputs(chunk), self.ids(chunk, unseen), context)
                moments.append(self.calibration.moments(logs, chunk.weights()))
        return self.calibration.estimate(str(self.wanted.parameter), self.span, np.sum(moments, axis=0))

    def predict(self, inputs: Inputs, ids: Array | None, context: Context, weights: Array | None = None) -> Array:
        if not len(inputs):
            return np.empty(0)
        factors = np.asarray(self.ratio.factors(inputs, ids, weights, context), dtype=np.float64)
        if factors.shape != (len(inputs),) or not np.isfinite(factors).all():
            raise PluginError(f"the reweighter {self.reweighter.name!r} must give each event one finite factor")
        if self.span is None:
            return factors * self.constants[0]
        return factors * np.interp(inputs.features[:, -1], np.linspace(*self.span, len(self.constants)), self.constants)

    def ids(self, chunk: Chunk, unseen: bool) -> Array | None:
        ids = super().ids(chunk, unseen)
        return chunk.ids() if ids is None and self.reweighter.is_one_sample else ids

    def of_chunk(self, chunk: Chunk, unseen: bool, context: Context) -> Array:
        if not self.reweighter.is_one_sample:
            return super().of_chunk(chunk, unseen, context)
        weights = chunk.weights() if chunk.selection.weight else self._weights(self.vocabulary.frame(chunk))
        return self.predict(self.inputs(chunk), self.ids(chunk, unseen), context, weights)

    def _column(self, frame: Frame, ids: Array | None) -> Array:
        weights = self._weights(frame) if self.reweighter.is_one_sample else None
        return self.predict(self.inputs_of(frame), ids, Context(), weights)

    def _weights(self, frame: Frame) -> Array:
        if not self.weight or not all(map(frame.has, set(self.weight) & {"_weight"})):
            raise InputError(f"{self.reweighter.name!r} needs the events' weights, so give a Sample with its 'weight'")
        return np.prod([frame.flat(text).floats() for text in self.weight], axis=0)

    def try_out(self, **more: Any) -> None:
        super().try_out(weights=np.ones(1))

    def _state(self) -> dict[str, Any]:
        own = {"constants": self.constants, "weight": self.weight, "ratio": self.ratio.state()}
        return own | {"calibration": self.calibration and vars(self.calibration)}

    @classmethod
    def _restore(cls, state: Mapping[str, Any], **shared: Any) -> Self:
        recipe = Reweighter.from_description(state["recipe"])
        ratio, calibration = (
            recipe.restore(state["ratio"]),
            state["calibration"] and Calibration(**state["calibration"]),
        )
        return cls(recipe, ratio, state["constants"], tuple(map(str, state["weight"])), calibration, **shared)


@dataclass(frozen=True)
class Pair:
    """A reweighter, and the events that it will learn from, in memory. The target has the label 1."""

    reweighter: Reweighter
    source: list[Sample]
    target: list[Sample]
    events: Labelled

    @classmethod
    def collect(cls, reweighter: Reweighter, source: Any, target: Any, context: Context) -> Pair:
        if (target is None) != reweighter.is_one_sample:
            raise InputError(f"the reweighter {reweighter.name!r} {'needs a' if target is None else 'takes no'} target")
        wanted, sources, targets = reweighter.wanted(), as_samples(source), [] if target is None else as_samples(target)
        if not wanted.expressions:
            raise InputError(f"the reweighter {reweighter.name!r} has no 'features'")
        events, _ = wanted.gather([(each, 0) for each in sources] + [(each, 1) for each in targets], context)
        for label, name in enumerate(("source", "target")[: 1 + bool(targets)]):
            events.require_total(f"the {name}", among=events.labels == label)
        events = wanted.completed(events) if targets else events
        wanted.require_present(events.inputs)
        return cls(reweighter, sources, targets, events)

    def fit(self, context: Context) -> Reweighting:
        recipe, wanted, events = self.reweighter, self.reweighter.wanted(), self.events
        shared = Fitted.recalling(wanted, [*self.source, *self.target], events)
        stated = {sample.selection.weight for sample in self.source}
        weight = stated.pop() if recipe.is_one_sample and len(stated) == 1 else ()
        if weight:
            shared["vocabulary"] = Vocabulary.of(wanted, self.source, weight)
        model = Reweighting(recipe, recipe.learn(events, context), np.ones(1), weight, **shared)
        model = model.knowing(*self.source, *self.target)
        source = events.where(events.labels == 0)
        total = events.totals[int(recipe.normalise_to == "target" and bool(self.target))]
        if model.span is not None:
            source, target = (events.where(events.labels == n).at_most(_CALIBRATED, "scan") for n in (0, 1))
            means = np.exp(scan(model, source.inputs, source.ids, context)) @ source.weights / source.weights.sum()
            model = replace(model, constants=total / events.totals[0] / means)
            logs = scan(model, target.inputs, target.ids, context)
            return replace(model, calibration=Calibration.of(logs, target.inputs.features[:, -1], target.weights))
        if len(source) < wanted.max_events:
            reached = model.predict(source.inputs, source.ids, context, source.weights) @ source.weights
        else:
            reached = np.sum([model.factors(each, context=context) @ each.weights for each in self.source])
        if not reached > 0:
            raise InputError("the source has no events where the target has any, so no factors can match them")
        return replace(model, constants=np.array([total / reached]))
