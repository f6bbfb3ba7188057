"""The result of ``sideband.reweight``."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.histograms import even_edges, histogram, sums
from sideband.core.result import Result
from sideband.core.sections import Histograms, Panels, Section, Table
from sideband.events.chunk import Chunk
from sideband.events.sample import Sample
from sideband.events.writing import write_friend
from sideband.learning.inputs import Inputs
from sideband.learning.metrics import triangular
from sideband.learning.task import Labelled
from sideband.learning.wanted import Wanted
from sideband.weighting.estimate import Estimate
from sideband.weighting.reweighting import Reweighting

_NOTABLE = 0.01  # of the target
_SHOWN = 24


@dataclass(frozen=True)
class Comparison:
    """One expression's sums of weights and of their squares, each at unit yield."""

    text: str
    edges: Array
    target: Array
    before: Array
    after: Array

    @classmethod
    def all(cls, wanted: Wanted, inputs: Inputs, events: Labelled, reweighted: Array) -> Iterator[Comparison]:
        owners = [np.arange(len(inputs)), *(each.owners for each in inputs.particles)]
        columns = ((own, column) for own, matrix in zip(owners, inputs.matrices(), strict=True) for column in matrix.T)
        is_target = events.labels == 1
        weights = (events.weights * is_target, events.weights * ~is_target, reweighted * ~is_target)
        for text, (rows, values) in zip(wanted.expressions, columns, strict=True):
            edges = even_edges(values[:: 1 + len(values) // 100_000])
            yield cls(text, edges, *(sums(edges, values, (each / each.sum())[rows]) for each in weights))

    @property
    def distances(self) -> dict[str, float]:
        return {
            "before": triangular(self.before[0], self.target[0]),
            "after": triangular(self.after[0], self.target[0]),
        }

    def plot(self, names: Sequence[str]) -> Histograms:
        target, *lines = (histogram(self.edges, self.text, *each) for each in (self.target, self.before, self.after))
        shown = dict(zip(names[1:], lines, strict=True))
        return Histograms(self.text, shown, points={names[0]: target}, y_label="Share", reference=names[0])


@dataclass(frozen=True)
class Uncovered:
    """The part of the target where the source has next to no events."""

    share: float
    features: Mapping[str, tuple[float, float, float, Array]]
    """The source's range, the share of the target outside it, and the values of the uncovered events."""

    def table(self) -> Table:
        rows: list[Any] = [
            (text, low, high, outside, *(np.quantile(values, [0.05, 0.95]) if len(values) else (None, None)))
            for text, (low, high, outside, values) in self.features.items()
        ]
        columns = ("Feature", "Source from", "to", "Share of target outside", "90% of uncovered events from", "to")
        return Table("Where the source does not cover the target", columns, rows)


@dataclass(frozen=True, repr=False)
class Reweighted(Result):
    model: Reweighting
    sources: Sequence[Sample]
    source: Labelled
    factors: Array
    """Of the source's events that were used, each from a fit that held it out."""
    target_yield: float
    aucs: tuple[tuple[float, float], tuple[float, float]]
    comparisons: Sequence[Comparison]
    uncovered: Uncovered | None
    estimate: Estimate | None
    context: Context

    @property
    def uncovered_fraction(self) -> float:
        return 0.0 if self.uncovered is None else self.uncovered.share

    @property
    def auc_before(self) -> float:
        return self.aucs[0][0]

    @property
    def auc_after(self) -> float:
        return self.aucs[1][0]

    @cached_property
    def _weights(self) -> tuple[Array, Array]:
        return self.source.weights, self.source.weights * self.factors

    @property
    def effective_events(self) -> tuple[float, float]:
        """Before and after."""
        before, after = (float(each.sum() ** 2 / (each @ each)) for each in self._weights)
        return before, after

    @property
    def effective_fraction(self) -> float:
        return self.effective_events[1] / len(self.source)

    @cached_property
    def _largest(self) -> Array:
        return np.argsort(-np.abs(self.factors), kind="stable")[:5]

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.uncovered_fraction > _NOTABLE:
            found.append(
                f"The source does not cover {self.uncovered_fraction:.1%} of the target. No factor can mend that."
            )
        if self.auc_after - 0.5 > max(3 * self.aucs[1][1], 0.01):
            found.append(f"A fresh classifier still tells them apart, with an AUC of {self.auc_after:.3f}.")
        return found

    def summary(self) -> dict[str, Any]:
        before, after = self._weights
        return {
            "uncovered_fraction": self.uncovered_fraction,
            "auc_before": self.auc_before,
            "auc_after": self.auc_after,
            "auc_error": self.aucs[1][1],
            "effective_fraction": self.effective_fraction,
            "effective_events": dict(zip(("before", "after"), self.effective_events, strict=True)),
            "kept_fraction": float(np.mean(self.factors != 0)),
            "largest_factors": self.factors[self._largest].tolist(),
            "yields": {"source": float(before.sum()), "reweighted": float(after.sum()), "target": self.target_yield},
            "closure": {each.text: each.distances for each in self.comparisons},
            "warnings": self.warnings,
            **({} if self.estimate is None else {"parameter": self.estimate.summary()}),
        }

    def files(self) -> dict[str, Callable[[Path], object]]:
        is_fixed = self.model.span is None or self.model.value is not None
        return {"model.sb": self.model.save} | ({"weights.root": self._write_friend} if is_fixed else {})

    def _write_friend(self, path: Path) -> None:
        uncut = partial(_uncut_factors, self.model)
        chunks = (each for sample in self.sources for each in self.model.chunks(sample, False, self.context, uncut))
        write_friend(path, "weights", ({"factor": each} for each in chunks))

    def tables(self) -> list[Table]:
        return super().tables() + (self.estimate.tables() if self.estimate else [])

    def sections(self) -> list[Section]:
        alone = self.model.reweighter.is_one_sample
        rows: list[Any] = [] if alone else [("Share of the target that is not covered", *[self.uncovered_fraction] * 2)]
        rows += [
            ("AUC of a fresh classifier", *(f"{auc:.4f} ± {error:.4f}" for auc, error in self.aucs)),
            ("Yield", *(each.sum() for each in self._weights)),
            ("Its statistical error", *(np.linalg.norm(each) for each in self._weights)),
            ("Events with a weight", *map(np.count_nonzero, self._weights)),
            ("Effective events", *self.effective_events),
            ("Effective fraction", *(each / len(self.source) for each in self.effective_events)),
        ]
        if alone:
            rows.append(("Events of negative weight", *(np.count_nonzero(each < 0) for each in self._weights)))
        tables = Table.of_warnings(self.warnings)
        tables.append(Table("Reweighting", ("", "Before", "After"), rows))
        if self.uncovered and self.uncovered_fraction > _NOTABLE:
            tables.append(self.uncovered.table())
        text = "Every figure is from events that the reweighter held out. An AUC of 0.5 means that nothing is left."
        text += " The classifier's 'before' is the sample with its signs ignored." * alone
        return [
            Section("Result", text, tables),
            *(self.estimate.sections() if self.estimate else ()),
            self._closure(("Signed", "Signs ignored", "Resampled") if alone else ("Target", "Source", "Reweighted")),
            self._factors(),
        ]

    def _closure(self, names: Sequence[str]) -> Section:
        rows: list[Any] = [(each.text, *each.distances.values()) for each in self.comparisons]
        table = Table("Distance from the target", ("Expression", "Before", "After"), rows)
        panels = Panels("Before and after", [each.plot(names) for each in self.comparisons[:_SHOWN]])
        return Section("Closure", "The distance is the triangular discriminator, times 1,000.", [table, panels])

    def _factors(self) -> Section:
        features = self.model.wanted.features[:8]
        rows = [
            (self.factors[row], str(self.source.ids[row]), *self.source.inputs.features[row, : len(features)].tolist())
            for row in self._largest
        ]
        edges = np.linspace(min(self.factors.min(), 0), 1.02 * self.factors.max(), 51)
        counts = histogram(edges, "Factor", *sums(edges, self.factors, np.ones(len(self.factors))))
        table = Table("The largest factors", ("Factor", "Event id", *features), rows)
        return Section("Factors", "", [Histograms("Factors", {"Source": counts}, log_y=True), table])


def _uncut_factors(model: Reweighting, chunk: Chunk, unseen: bool, context: Context) -> Array:
    factors = np.ones(len(chunk.passes))
    factors[chunk.passes] = model.of_chunk(chunk, unseen, context)
    return factors
