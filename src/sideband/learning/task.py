"""Labelled events, and the training task that a plugin receives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sideband.core.arrays import Array, mix, text_hash, uniform
from sideband.core.errors import InputError
from sideband.learning.inputs import Inputs

CLASSES = ("background", "signal")


@dataclass(frozen=True)
class Labelled:
    """Inputs with a label (1 for signal, 0 for background), a weight and an id for each event."""

    inputs: Inputs
    labels: Array
    weights: Array
    ids: Array
    spectator: Array | None = None
    """A value that travels with each event without being an input, such as a mass."""
    fractions: Array | None = None
    """For mixtures, the signal fraction of each event's own. The richer mixtures then have the label 1."""
    twins: Array | None = None
    """Where the same events are in both classes, a number that the two copies of each share."""

    @classmethod
    def concatenate(cls, parts: Sequence[Labelled]) -> Labelled:
        if len(parts) == 1:
            return parts[0]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._columns()}
        return cls(Inputs.concatenate([part.inputs for part in parts]), **columns)

    @classmethod
    def against(cls, background: Labelled, signal: Labelled, keep_all: bool = False) -> Labelled:
        """Two sets of events as the two classes, without those that weigh nothing."""
        both = [replace(each, labels=np.full(len(each), n, np.int8)) for n, each in enumerate((background, signal))]
        if background.inputs is signal.inputs:
            both = [replace(each, twins=np.arange(len(each))) for each in both]
        return cls.concatenate(both if keep_all else [each.where(each.weights != 0) for each in both])

    def times(self, factors: Array | float) -> Labelled:
        """The same events with a further factor in their weights."""
        return replace(self, weights=self.weights * factors)

    def renumbered(self, salt: str) -> Labelled:
        """The same events with other ids, and so in other folds. Events that shared an id still do."""
        return replace(self, ids=mix(self.ids ^ text_hash(salt)))

    def _columns(self) -> dict[str, Array]:
        return {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: Array) -> Labelled:
        """The events that a boolean mask keeps."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def take(self, rows: Array) -> Labelled:
        """The events at these positions."""
        return Labelled(self.inputs.take(rows), **{name: values[rows] for name, values in self._columns().items()})

    def at_most(self, count: int, salt: str) -> Labelled:
        """About ``count`` events of each class at most, chosen by id. Weights are left as they are."""
        return self.where(self.lucky(count, salt))

    def lucky(self, count: int, salt: str) -> Array:
        """The mask of ``at_most``."""
        lots, keep = uniform(self.ids, salt), np.ones(len(self), dtype=bool)
        for label in (0, 1):
            member = self.labels == label
            if np.count_nonzero(member) > count:
                keep &= ~member | (lots <= np.partition(lots[member], count - 1)[count - 1])
        return keep

    @property
    def groups(self) -> Array:
        """Each event's mixture, counted by rising fraction, or else its label."""
        return self.labels if self.fractions is None else np.unique_inverse(self.fractions).inverse_indices

    @property
    def totals(self) -> Array:
        """The summed weights of background and of signal."""
        return np.bincount(self.labels, self.weights, minlength=2)

    def require_total(self, name: str, where: str = "", among: Array | bool = True) -> None:
        """Raise unless the weights have a positive sum."""
        if not (total := (weights := self.weights * among).sum()) > 0:
            count = np.count_nonzero(weights)
            problem = f"{count:,} events whose weights sum to {total:g}" if count else "no events"
            raise InputError(f"{name} has {problem}{where}. Its total must be positive.")

    def require_both_classes(self, where: str = "") -> None:
        for label, name in enumerate(CLASSES):
            self.require_total(f"the {name}", where, self.labels == label)

    def balanced(self) -> Labelled:
        """The same events with equal total weight in both classes, and a mean weight of 1."""
        return replace(self, weights=self.weights * (len(self) / 2 / self.totals)[self.labels])


@dataclass(frozen=True)
class Task:
    """One training. In each of its three sets both classes have equal total weight, and the mean weight is 1.

    Inputs are finite or NaN. No weight is negative, unless the classifier sets ``signed_weights``.
    """

    pool: Labelled
    rows: Array
    """Which events of the pool belong to this task. Tasks share their pool to save memory."""
    seed: int
    validation_fraction: float

    def everything(self) -> Labelled:
        """All the task's events, for a method that needs no validation."""
        return self.pool.where(self.rows).balanced()

    def split(self) -> tuple[Labelled, Labelled]:
        """Training and validation events. If there are too few to split, both are everything."""
        training, validation = (self.pool.where(rows).balanced() for rows in self.split_rows())
        return training, validation

    def split_rows(self) -> tuple[Array, Array]:
        """The same as masks of the pool, for a method that would rather not copy its inputs."""
        pool = self.pool
        aside = uniform(pool.ids, f"validation {self.seed}") < self.validation_fraction
        totals = np.bincount(2 * pool.groups + aside, pool.weights * self.rows, 2 * pool.groups.max() + 2)
        return (self.rows & ~aside, self.rows & aside) if totals.min() > 0 else (self.rows, self.rows)
