"""The events of an unfolding, in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sideband.core.arrays import Array, poisson
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.events.ids import require_varied
from sideband.events.sample import Sample
from sideband.learning.task import Labelled
from sideband.learning.wanted import Wanted


@dataclass(frozen=True)
class Level:
    """Truth or reco: the inputs, and the cut that an event must pass to have them."""

    key: str
    cut: str
    wanted: Wanted

    def read(self, samples: Sequence[Sample], role: str, context: Context) -> tuple[Labelled, Array]:
        """The events that pass, and their mask among the samples' events."""
        parts = [part for sample in samples for part in sample.parts(context.chunk_size)]
        pieces, masks = zip(*context.map(partial(_read, self), parts, "Reading"), strict=True)
        events = Labelled.concatenate(pieces)
        if not len(events):
            raise InputError(f"no event of the {role} passes {self.key}, {self.cut!r}")
        events.require_total(f"the {role} that passes {self.key}")
        require_varied(events.ids)
        self.wanted.require_present(events.inputs)
        return events, np.concatenate(masks)


def _read(level: Level, part: Sample, context: Context) -> tuple[Labelled, Array]:
    with part.open() as chunk:
        passes = chunk.frame.flat(level.cut).true()
        inputs = level.wanted.finite(chunk.frame.subset(passes))
        labels = np.zeros(len(inputs), dtype=np.int8)
        return Labelled(inputs, labels, chunk.weights()[passes], chunk.ids()[passes]), passes


@dataclass(frozen=True)
class Response:
    """Each set holds only events that pass its level's cut. Weights may be zero or negative."""

    truth: Labelled
    """The simulation's, with their truth inputs."""
    is_seen: Array
    """Which of those are also reconstructed."""
    reco: Labelled
    """The simulation's, with their detector inputs."""
    is_true: Array
    """Which of those also pass at truth level. They are the events of ``is_seen``, in the same order."""
    data: Labelled
    background: Labelled | None

    @classmethod
    def read(
        cls,
        levels: tuple[Level, Level],
        simulation: Sequence[Sample],
        background: Sequence[Sample],
        data: Labelled,
        context: Context,
    ) -> Response:
        (truth, generated), (reco, seen) = (level.read(simulation, "simulation", context) for level in levels)
        if not (generated & seen).any():
            raise InputError("no event of the simulation passes both pass_truth and pass_reco")
        subtracted = levels[1].read(background, "background", context)[0] if background else None
        response = cls(truth, seen[generated], reco, generated[seen], data, subtracted)
        if response.signal_yield <= 0:
            raise InputError(
                f"the background is {data.weights.sum() - response.signal_yield:.4g} and the data only "
                f"{data.weights.sum():.4g}. Normalise the background to the data's luminosity."
            )
        return response

    @cached_property
    def pairs(self) -> tuple[Labelled, Labelled]:
        """The events that pass at both levels, with their truth inputs and with their detector inputs."""
        return self.truth.where(self.is_seen), self.reco.where(self.is_true)

    @cached_property
    def fakes(self) -> Labelled:
        return self.reco.where(~self.is_true)

    @property
    def signal_yield(self) -> float:
        """Of the data, less the background."""
        return float(self.data.weights.sum() - (0 if self.background is None else self.background.weights.sum()))

    def bootstrapped(self, of_data: bool, salt: str) -> Response:
        """With each event of the data, or else of all simulation, counted a Poisson number of times."""
        names = ["data"] if of_data else ["truth", "reco", "background"]
        chosen = {name: each for name in names if (each := getattr(self, name)) is not None}
        return replace(self, **{name: each.times(poisson(each.ids, salt)) for name, each in chosen.items()})

    def renumbered(self, salt: str) -> Response:
        """With other ids, and so other folds."""
        sets = {name: each for name in ("truth", "reco", "data", "background") if (each := getattr(self, name))}
        return replace(self, **{name: each.renumbered(salt) for name, each in sets.items()})

    def require_covered(self, reco: Sequence[str]) -> None:
        """Raise if some of the data lie where there is no simulation, and so nothing to weight."""
        others = [self.reco] + ([] if self.background is None else [self.background])
        known = np.concatenate([each.inputs.features for each in others])
        for text, low, high, values in zip(
            reco, np.fmin.reduce(known), np.fmax.reduce(known), self.data.inputs.features.T, strict=False
        ):
            if (share := np.average((values < low) | (values > high), weights=self.data.weights)) > 0.01 + 10 / len(
                known
            ):
                raise InputError(
                    f"{share:.1%} of the data have {text!r} outside {low:g} to {high:g}, which is all that the "
                    "simulation covers. Check the units, or narrow pass_reco."
                )

    def require_related(self, truth: Sequence[str], reco: Sequence[str]) -> None:
        """Raise if the columns are in different orders, or belong to different events."""
        columns = np.hstack([each.inputs.features[:20_000] for each in self.pairs])
        columns = columns[~np.isnan(columns).any(axis=1)]
        if len(columns) < 500 or not truth:
            return
        ranks = np.array([np.searchsorted(np.sort(each), each) for each in columns.T])
        with np.errstate(all="ignore"):
            related = np.nan_to_num(np.abs(np.corrcoef(ranks)[: len(truth), len(truth) :]))
        if related.max() < 4 / np.sqrt(len(columns)):
            raise InputError(
                f"'truth' and 'reco' do not pair up: {truth[0]!r} and {reco[0]!r} are unrelated, as are any others. "
                "Each row must hold both levels of one event."
            )
        better = related > np.diag(related)[:, None] + 0.1
        for first, second in zip(*np.nonzero(better & better.T), strict=True):
            raise InputError(
                f"'truth' and 'reco' do not pair up: {truth[first]!r} goes with {reco[second]!r}, and not with "
                f"{reco[first]!r}. List both in the same order."
            )
