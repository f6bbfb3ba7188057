"""From the weights of an unfolding's runs to any observable's histogram and covariance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import Field, model_validator

from sideband.core.arrays import Array
from sideband.core.errors import InputError
from sideband.core.histograms import even_edges
from sideband.core.options import Options
from sideband.events.sample import Sample

STATISTICAL = ("data", "simulation", "training")


class Observable(Options):
    """How one truth expression is binned. A number or a list of edges may stand alone."""

    bins: Annotated[int, Field(ge=1, le=1000)] | Annotated[tuple[float, ...], Field(min_length=2, max_length=1001)] = 20
    range: tuple[float, float] | None = None
    """For a number of equal bins. By default, the bulk of the simulation."""
    reco: str | None = None
    """The detector's expression for it, which lets the report compare with IBU."""

    @model_validator(mode="before")
    @classmethod
    def _bins_alone(cls, keys: Any) -> Any:
        return keys if isinstance(keys, Mapping | Observable) else {"bins": keys}

    @model_validator(mode="after")
    def _rising(self) -> Observable:
        if isinstance(self.bins, tuple) and self.range:
            raise InputError("give edges, or a number of bins with their 'range'")
        if any(a >= b for a, b in pairwise(self.bins if isinstance(self.bins, tuple) else self.range or ())):
            raise InputError("edges must rise")
        return self

    def edges(self, values: Array) -> Array:
        if isinstance(self.bins, tuple):
            return np.array(self.bins)
        return np.linspace(*self.range, self.bins + 1) if self.range else even_edges(values, self.bins)


@dataclass(frozen=True)
class Weighted:
    """The selected events of some samples, with weights in place of their own."""

    samples: Sequence[Sample]
    weights: Array

    @classmethod
    def of(cls, samples: Sequence[Sample], cut: str) -> Weighted:
        passing = [sample.where(cut) for sample in samples]
        return cls(passing, np.concatenate([sample.weights for sample in passing]))

    def values(self, text: str) -> Array:
        return np.concatenate([sample.numbers(text) for sample in self.samples])

    def fill(self, text: str, edges: Array, factors: Sequence[Array | float] = (1,)) -> Array:
        """A histogram for each of the factors. Values that are missing or beyond the edges are left out."""
        bins = np.searchsorted(edges, values := self.values(text), side="right")
        bins[values == edges[-1]] -= 1
        return np.array([np.bincount(bins, self.weights * each, len(edges) + 1)[1:-1] for each in factors])


@dataclass(frozen=True)
class Runs:
    prior: Weighted
    steps: Array
    """The nominal factors after each iteration, as the mean over the seeds."""
    reruns: Mapping[str, Sequence[Array]]
    """The last factors of each seed, and of each bootstrap of the data and of the simulation."""
    variations: Mapping[tuple[str, str], Weighted]

    def covariances(self, text: str, edges: Array) -> dict[str, Array]:
        """By source. Sources that were not estimated are left out."""
        counts = np.cumsum([len(each) for each in self.reruns.values()])
        filled = self.prior.fill(text, edges, [each for own in self.reruns.values() for each in own])
        seeds, *bootstraps = np.split(filled, counts[:-1])
        noise = np.atleast_2d(np.cov(seeds.T)) if len(seeds) > 1 else np.zeros((len(edges) - 1,) * 2)
        pairs = zip(STATISTICAL, bootstraps, strict=False)
        found = {name: _without(noise, np.atleast_2d(np.cov(each.T))) for name, each in pairs if len(each)}
        found |= {"training": noise / len(seeds)} if len(seeds) > 1 else {}
        sides: dict[str, list[Array]] = {}
        for (name, _), varied in self.variations.items():
            sides.setdefault(name, []).append(varied.fill(text, edges)[0] - seeds[0])
        return found | {name: np.mean([np.outer(each, each) for each in own], axis=0) for name, own in sides.items()}


def _without(noise: Array, spread: Array) -> Array:
    """Each bootstrap is trained anew, so its spread has the training's noise, which must not count twice.

    The noise's share is measured over all bins together, since a few runs say little about one bin.
    """
    both = np.diag(noise) + np.diag(spread)
    if not np.diag(spread).any():
        return spread
    share = np.mean(np.diag(noise)[both > 0] / both[both > 0])
    return spread * max(1 - share / (1 - share), 0.25)
