"""What the detectors' tests share: folds that keep a test valid, ranks, and significances."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtri_exp, xlogy

import sideband as sb
from sideband_anomaly import Staged

Array = NDArray[Any]


def stages(recipe: Staged, ids: Array, seed: int) -> Array:
    """0 for the events that only train, and then the number of each tested fold.

    A fold is scored by a classifier that was trained on the stages before it. Whatever those held, the fold's own
    fluctuation is then fresh, so the folds add up like independent ones. In k-fold training they do not: two folds
    that happen to share a fluctuation each teach the other to select it.
    """
    lots = (sb.uniform(ids, f"stage {seed}") - recipe.warm_up) / (1 - recipe.warm_up)
    return np.maximum(np.floor(lots * recipe.folds) + 1, 0).astype(np.int8)


def ranks(values: Array, ids: Array, salt: str) -> Array:
    """(rank + 1/2) / N, with ties in random order and missing values lowest."""
    shuffled = np.argsort(sb.uniform(ids, salt))
    result = np.empty(len(values))
    result[shuffled[np.argsort(np.nan_to_num(values, nan=-np.inf)[shuffled], kind="stable")]] = np.arange(len(values))
    return (result + 0.5) / len(values)


def commonest(values: Array) -> float:
    """The share of the events that have the most frequent value."""
    return float(np.unique_counts(np.nan_to_num(values, nan=np.inf)).counts.max() / len(values))


def regrouped(events: sb.Labelled) -> sb.Labelled:
    """With one id for neighbouring rows that repeat a continuous value, since those are candidates of one event."""
    repeats = np.zeros(len(events), dtype=bool)
    for values in (*events.inputs.features.T, *(() if events.spectator is None else [events.spectator])):
        same, by_chance = (values == np.roll(values, lag) for lag in (1, len(values) // 3))
        if same.sum() > 10 + 3 * by_chance.sum() and commonest(values) < 0.01:
            repeats[1:] |= same[1:]
    return replace(events, ids=events.ids[np.flatnonzero(~repeats)[np.cumsum(~repeats) - 1]])


def rows_per_event(ids: Array) -> float:
    """By this factor the variance of a count of rows exceeds that count, since an event's rows come together."""
    return max(float(np.sum(np.unique_counts(ids).counts ** 2) / max(len(ids), 1)), 1.0)


def require_counts(events: sb.Labelled, features: Sequence[str]) -> None:
    if np.ptp(events.weights) > 1e-6 * events.weights.max():
        raise sb.InputError("this test counts events, so the data must not be weighted")
    for text, values in zip(features, events.inputs.features.T, strict=True):
        if np.all(values == values[0]):
            raise sb.InputError(f"the feature {text!r} is {values[0]:g} in every event")


def li_ma(n: Any, off: Any, tau: Any) -> Any:
    """The significance of n events where a sideband that is tau times as large has ``off``. A deficit is negative."""
    total = np.maximum(n + off, 1e-300)
    squared = 2 * (xlogy(n, n * (1 + tau) / total) + xlogy(off, off * (1 + tau) / (total * tau)))
    return np.sign(n * tau - off) * np.sqrt(np.maximum(squared, 0))


def significances(local_z: float | None, trials: float) -> dict[str, float | None]:
    """The best of so many tests, by Šidák's rule. Tests that overlap make it conservative."""
    if local_z is None:
        return dict.fromkeys(("local_z", "global_z", "global_p"))
    log_p = log_ndtr(-local_z) + np.log(trials) if local_z > 8 else np.log(-np.expm1(trials * log_ndtr(local_z)))
    return {
        "local_z": max(local_z, 0.0),
        "global_z": max(0.0, float(-ndtri_exp(log_p))),
        "global_p": float(np.exp(log_p)),
    }


class Finding(sb.Result):
    """A result whose significances are attributes, as well as fields of its summary."""

    @abstractmethod
    def significances(self) -> dict[str, float | None]: ...

    @property
    def local_z(self) -> float | None:
        return self.significances()["local_z"]

    @property
    def global_z(self) -> float | None:
        return self.significances()["global_z"]

    @property
    def global_p(self) -> float | None:
        return self.significances()["global_p"]

    def headline(self) -> list[tuple[str, float | None]]:
        names = ("Local significance", "Global significance", "Global p-value")
        return list(zip(names, self.significances().values(), strict=True))
