"""DisCo: a penalty on the dependence between the score and some conditions, within one class."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import sideband as sb
from sideband_torch import Network
from sideband_torch.losses import distance_correlation

Array = NDArray[Any]


class Dependence:
    def __init__(self, recipe: Network, pool: sb.Labelled, device: torch.device) -> None:
        assert pool.inputs.conditions is not None
        self._strength, self._device, self._weights = recipe.disco, device, pool.weights.astype(np.float32)
        self._is_flat = pool.labels == (recipe.flat_for == "signal")
        flat = pool.inputs.conditions[self._is_flat]
        self._conditions = np.clip(
            (pool.inputs.conditions - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-30), -5, 5
        )
        self._rows: dict[int, Array] = {}

    def some(self, rows: Array, count: int, random: np.random.Generator | None = None) -> Array:
        """So many of the class's events among a member's rows: drawn at random, or else the first."""
        if id(rows) not in self._rows:
            self._rows[id(rows)] = rows[self._is_flat[rows]]
        own = self._rows[id(rows)]
        return np.resize(own, count) if random is None else own[random.integers(len(own), size=count)]

    def __call__(self, scores: torch.Tensor, rows: Array) -> torch.Tensor:
        conditions, weights = (
            torch.from_numpy(each[rows]).to(self._device) for each in (self._conditions, self._weights)
        )
        return self._strength * distance_correlation(scores.sigmoid()[..., None], conditions, weights)
