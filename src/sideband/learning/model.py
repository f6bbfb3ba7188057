"""A trained classifier, with everything that it needs to score raw events."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sideband.core import registry
from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError, SidebandError, within
from sideband.core.output import PathLike
from sideband.events.chunk import Chunk
from sideband.events.sample import Sample, as_sample
from sideband.learning import archive
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.inputs import Inputs
from sideband.learning.routing import Routing, fold_of
from sideband.learning.vocabulary import Vocabulary


@dataclass(frozen=True, repr=False)
class Model:
    """One or more trained members, and the routing that says which of them score an event."""

    classifier: Classifier
    members: tuple[Predictor, ...]
    routing: Routing
    vocabulary: Vocabulary
    tuned: tuple[dict[str, Any], ...]
    """For each member, the options that tuning chose in place of the classifier's."""

    def score(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The log-odds of each event of a Sample, an awkward array or NanoEvents, from members that held it out.

        Where the model cannot tell whether it trained on the events it refuses, unless ``unseen`` is true.
        It then averages its folds.
        """
        return np.concatenate(list(self.score_chunks(as_sample(events), unseen, context or Context())))

    def spread(self, events: Any, *, unseen: bool = False, context: Context | None = None) -> Array:
        """The standard deviation of the scores that ``score`` averages: of an ensemble, or of averaged folds."""
        return np.concatenate(list(self.score_chunks(as_sample(events), unseen, context or Context(), spread=True)))

    def score_chunks(self, sample: Sample, unseen: bool, context: Context, spread: bool = False) -> Iterator[Array]:
        """The same, one chunk at a time."""
        return context.map(partial(self._score_part, unseen, spread), sample.parts(context.chunk_size), "Scoring")

    def _score_part(self, unseen: bool, spread: bool, part: Sample, context: Context) -> Array:
        with part.open() as chunk:
            return self.predict(self.inputs(chunk), self.routing.ids(chunk, unseen), context, spread)

    def inputs(self, chunk: Chunk) -> Inputs:
        """The inputs of a chunk's selected events."""
        frame = self.vocabulary.frame(chunk)
        inputs = Inputs.evaluate(frame, self.classifier.features, self.classifier.collections())
        for matrix in inputs.matrices():  # log(ht) in a row that fails the cut on ht still gets a score
            matrix[np.isinf(matrix)] = np.nan
        return inputs

    def predict(self, inputs: Inputs, ids: Array | None, context: Context, spread: bool = False) -> Array:
        """Scores or their spread, from prepared inputs. Without ids, those of all members."""

        def combined(members: Sequence[int], events: Inputs) -> Array:
            if spread and len(members) < 2:
                raise InputError("one member scores each event, so there is no spread. Train with 'ensemble: 10'.")
            scores = self.each(members, events, context)
            return scores.std(axis=0, ddof=1) if spread else scores.mean(axis=0)

        if ids is None:
            return combined(range(len(self.members)), inputs)
        folds, result = fold_of(ids, self.routing.folds, self.routing.salt), np.empty(len(inputs))
        for fold, members in enumerate(self.routing.members):
            rows = np.flatnonzero(folds == fold)
            result[rows] = combined(members, inputs.take(rows))
        return result

    def each(self, members: Sequence[int], inputs: Inputs, context: Context) -> Array:
        """A row of scores for each of some members, whatever they trained on."""
        rows = np.empty((len(members), len(inputs)))
        for row, member in zip(rows, members, strict=True) if len(inputs) else ():
            scores = np.asarray(self.members[member].predict(inputs, context))
            if scores.shape != row.shape or not np.isfinite(scores).all():
                raise PluginError(f"the classifier {self.classifier.name!r} must give each event one finite score")
            row[:] = scores
        return rows

    def knowing(self, *samples: Sample) -> Model:
        """This model, routing the events of these samples by their own ids as it does its training events."""
        return replace(self, routing=self.routing.knowing(samples))

    def save(self, path: PathLike) -> None:
        """Write the model file, which ``sideband.load`` reads."""
        tree = {
            "kind": "classifier",
            "recipe": self.classifier.describe(),
            "vocabulary": self.vocabulary.model_dump(),
            "routing": self.routing.model_dump(),
            "tuned": self.tuned,
            "members": [member.state() for member in self.members],
        }
        archive.write(path, tree)

    def __repr__(self) -> str:
        inputs = self.classifier.expressions()
        return f"<Model: {self.classifier.name} with {self.routing.folds} fold(s) on {', '.join(inputs)}>"


def load(path: PathLike) -> Model:
    """Read a model file. It holds only data, so loading one runs none of its author's code."""
    tree = archive.read(path)
    with within(str(path)):
        try:
            options = dict(tree["recipe"])
            classifier = registry.find("classifier", str(options.pop("method")))(**options)
            pairs = zip(tree["tuned"], tree["members"], strict=True)
            members = tuple(classifier.with_options(own).restore(state) for own, state in pairs)
            routing = Routing(**tree["routing"])
            if not all(fold and set(fold) <= set(range(len(members))) for fold in routing.members):
                raise ValueError("its folds name members that it lacks")
            return Model(classifier, members, routing, Vocabulary(**tree["vocabulary"]), tuple(tree["tuned"]))
        except SidebandError:
            raise
        except Exception as error:
            raise InputError(f"the model file is damaged: {str(error).splitlines()[0][:200]}") from error
