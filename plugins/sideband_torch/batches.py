"""Which events a member sees at each step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_torch import Network

Array = NDArray[Any]
_VALIDATED = 50_000  # events at most


@dataclass(frozen=True)
class Pace:
    batch: int
    steps: int
    """Between checks of the validation loss."""
    checks: int

    @classmethod
    def of(cls, recipe: Network, task: sb.Task) -> Pace:
        """Sizes are rounded, so that the folds of one sample keep step."""
        size = 2 ** (round(2 * np.log2(task.rows.sum() * (1 - task.validation_fraction))) / 2)
        batch = recipe.batch_size or int(np.clip(2 ** round(np.log2(size) / 2 + 0.5), 64, 1024))
        if recipe.takes_fractions:
            bags = recipe.bag * (int(task.pool.groups.max()) + 1)
            batch = bags * -(-batch // bags)
        in_all = max(round(recipe.epochs * size / batch), 1)
        steps = min(int(np.clip(size / batch, 30, 300)), in_all)
        return cls(batch, steps, round(in_all / steps))


class Events:
    """One member's training and validation events, as rows of the pool with their weights."""

    def __init__(self, recipe: Network, task: sb.Task) -> None:
        pool, self.random = task.pool, np.random.default_rng(task.seed)
        training, validation = (np.flatnonzero(rows & (pool.weights > 0)) for rows in task.split_rows())
        self.weights, self.targets = np.zeros((2, len(pool)), np.float32)
        self.targets[:] = pool.fractions if recipe.takes_fractions else pool.labels
        validation = self.random.permutation(validation)[: _VALIDATED if pool.twins is None else None]
        self.validation, self.training = self._weigh(pool, validation), self._weigh(pool, training)
        training = self.training
        groups = pool.groups[training] if recipe.takes_fractions else np.zeros(len(training), dtype=int)
        self._queues = [(training[groups == group], np.empty(0, dtype=int)) for group in np.unique(groups)]

    def _weigh(self, pool: sb.Labelled, rows: Array) -> Array:
        """Balance the classes. An event in both becomes one row with a target between 0 and 1, which has less noise."""
        labels, weights = pool.labels[rows], pool.weights[rows]
        weights = weights / np.bincount(labels, weights)[labels]
        if pool.twins is not None:
            _, first, pair = np.unique(pool.twins[rows], return_index=True, return_inverse=True)
            rows, weights, signal = rows[first], np.bincount(pair, weights), np.bincount(pair, weights * labels)
            self.targets[rows] = signal / weights
        self.weights[rows] = weights / weights.mean()
        return rows

    def batches(self, pace: Pace) -> Array:
        """The rows of the next steps. Each mixture fills an equal part of a batch."""
        parts, wanted = [], pace.steps * pace.batch // len(self._queues)
        for number, (rows, waiting) in enumerate(self._queues):
            rounds = -(-(wanted - len(waiting)) // len(rows))
            waiting = np.concatenate([waiting, *(self.random.permutation(rows) for _ in range(rounds))])
            parts.append(waiting[:wanted].reshape(pace.steps, -1))
            self._queues[number] = rows, waiting[wanted:]
        return np.hstack(parts)
