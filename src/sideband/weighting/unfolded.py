"""The result of an unfolding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, require
from sideband.core.histograms import histogram
from sideband.core.methods import unfolder as named_unfolder
from sideband.core.result import Result
from sideband.core.sections import Section, Table
from sideband.events.sample import Sample
from sideband.events.writing import write_friend
from sideband.weighting import unfolded_pages as pages
from sideband.weighting.response import Response
from sideband.weighting.spectra import Observable, Runs, Weighted

if TYPE_CHECKING:
    from hist import Hist

    from sideband.weighting.unfolding import UnfoldOptions


@dataclass(frozen=True, repr=False)
class Unfolded(Result):
    """The simulated events that pass at truth level, each with a factor. Any observable of theirs can be binned."""

    options: UnfoldOptions
    runs: Runs
    fake_factors: Array
    response: Response
    simulation: Sequence[Sample]
    background: Sequence[Sample]
    data: Sequence[Sample]
    known_truth: Sequence[Sample]
    context: Context

    @property
    def factors(self) -> Array:
        """Of the simulated events that pass at truth level."""
        return self.runs.steps[-1]

    @property
    def weights(self) -> Array:
        """Their unfolded weights. The sum of their squares understates the errors; use ``covariance``."""
        return self.runs.prior.weights * self.factors

    def values(self, observable: str) -> Array:
        """Their values of a truth expression."""
        return self.runs.prior.values(observable)

    def histogram(self, observable: str, bins: Any = 20, range: Any = None, iteration: int | None = None) -> Hist[Any]:
        """An expression's unfolded spectrum. Its variances are the covariance's diagonal, or NaN without one.

        An earlier ``iteration``, counted from 1, has no variances. Iteration 0 is the simulation as it was given.
        """
        edges, last = self._edges(observable, bins, range), len(self.runs.steps)
        require(str(iteration := last if iteration is None else iteration), map(str, np.arange(last + 1)), "iteration")
        values = self.runs.prior.fill(observable, edges, [self.runs.steps[iteration - 1] if iteration else 1])[0]
        variances = np.diag(self.covariance(observable, edges)) if iteration == last else np.nan
        return histogram(edges, observable, values, variances)

    def covariance(self, observable: str, bins: Any = 20, range: Any = None) -> Array:
        """The total covariance of those bins. It is NaN if there were no bootstraps."""
        edges = self._edges(observable, bins, range)
        return pages.total(self.runs.covariances(observable, edges), len(edges) - 1)

    def covariances(self, observable: str, bins: Any = 20, range: Any = None) -> dict[str, Array]:
        """Its parts: ``data``, ``simulation``, ``training``, and each systematic by name."""
        return self.runs.covariances(observable, self._edges(observable, bins, range))

    def _edges(self, observable: str, bins: Any, range: Any) -> Array:
        return Observable(bins=np.asarray(bins).tolist(), range=range).edges(self.values(observable))

    @cached_property
    def spectra(self) -> list[pages.Spectrum]:
        """Of the observables that the report shows."""
        return [self._spectrum(text, observable) for text, observable in self.options.shown().items()]

    def _spectrum(self, text: str, observable: Observable) -> pages.Spectrum:
        options, prior = self.options, self.runs.prior
        edges = observable.edges(prior.values(text))
        scale = self.weights.sum() / prior.weights.sum()
        beside = {"prior": prior.fill(text, edges)[0] * scale}
        if observable.reco and options.unfolder.name != "ibu":
            with suppress(InputError):  # a comparison that IBU cannot make takes nothing from the result
                beside["ibu"] = self._baseline(text, observable.reco, edges)
        if self.known_truth:
            beside["truth"] = Weighted.of(self.known_truth, options.pass_truth).fill(text, edges)[0]
        steps = prior.fill(text, edges, list(self.runs.steps))
        return pages.Spectrum(text, edges, steps, self.runs.covariances(text, edges), beside, float(self.weights.sum()))

    def _baseline(self, truth: str, reco: str, edges: Array) -> Array:
        options = self.options
        stated = {"bins": edges.tolist(), "iterations": len(self.runs.steps), "bootstraps": 0}
        result = named_unfolder("ibu", truth=truth, reco=reco, **stated).unfold(
            self.simulation,
            self.data,
            pass_truth=options.pass_truth,
            pass_reco=options.pass_reco,
            background=self.background or None,
        )
        return result.runs.prior.fill(truth, edges, [result.factors])[0]

    @cached_property
    def _reco_factors(self) -> Array:
        factors = np.empty(len(self.response.reco))
        factors[self.response.is_true], factors[~self.response.is_true] = (
            self.factors[self.response.is_seen],
            self.fake_factors,
        )
        return factors

    def _refolded(self) -> Iterator[pages.Refolded]:
        cut = self.options.pass_reco
        simulation, data = Weighted.of(self.simulation, cut), Weighted.of(self.data, cut)
        scale = self.response.signal_yield / simulation.weights.sum()
        for text in dict.fromkeys(each.reco for each in self.options.shown().values() if each.reco):
            edges = Observable().edges(data.values(text))
            measured = data.fill(text, edges, [1, data.weights])
            if self.background:
                background = Weighted.of(self.background, cut)
                measured += background.fill(text, edges, [-1, background.weights])
            yield pages.Refolded(text, edges, measured, *simulation.fill(text, edges, [scale, self._reco_factors]))

    def summary(self) -> dict[str, Any]:
        closure = {"closure": pages.closure(self.spectra)} if self.known_truth else {}
        return {**self._figures(), **closure, "observables": {each.text: each.summary() for each in self.spectra}}

    def _figures(self) -> dict[str, Any]:
        weights, response = self.weights, self.response
        return {
            "yield": float(weights.sum()),
            "efficiency": float(weights @ response.is_seen / weights.sum()),
            "fake_fraction": float(response.fakes.weights @ self.fake_factors / response.signal_yield),
            "effective_fraction": float(weights.sum() ** 2 / (weights @ weights) / len(weights)),
            "largest_factor": float(self.factors.max() * self.runs.prior.weights.sum() / weights.sum()),
            "iterations": len(self.runs.steps),
            "bootstraps": self.options.unfolder.bootstraps,
        }

    def tables(self) -> list[Table]:
        return pages.tables(self._figures(), self.spectra)

    def sections(self) -> list[Section]:
        return pages.sections(self._figures(), self.spectra, list(self._refolded()))

    def files(self) -> dict[str, Callable[[Path], object]]:
        return {"weights.root": lambda path: write_friend(path, "weights", self._friend())}

    def _friend(self) -> Iterator[dict[str, Array]]:
        """A fake's factor is the one that matches it to the data. A row that passes at neither level has 1."""
        waiting = [self.factors, self.fake_factors]
        for part in (part for sample in self.simulation for part in sample.parts(self.context.chunk_size)):
            with part.open() as chunk:
                true, seen = (chunk.frame.flat(cut).true() for cut in (self.options.pass_truth, self.options.pass_reco))
                factors, selected = np.ones(len(chunk.passes)), np.flatnonzero(chunk.passes)
            for number, rows in enumerate((selected[true], selected[seen & ~true])):
                factors[rows], waiting[number] = np.split(waiting[number], [len(rows)])
            yield {"factor": factors}
