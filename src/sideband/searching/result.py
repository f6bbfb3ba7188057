"""What a search returns."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sideband.core.result import Result
from sideband.core.sections import Section, Table
from sideband.events.sample import Sample, cross_section_of
from sideband.inference.combine import Datacard
from sideband.inference.results import Fit, Limit, Significance
from sideband.inference.templates import Templates
from sideband.inference.workspace import Workspace
from sideband.learning import validation_pages
from sideband.learning.adversary import Attack
from sideband.learning.model import Model
from sideband.learning.validation import Validation
from sideband.searching import pages
from sideband.searching.assembling import Merged
from sideband.searching.blinding import Blinded
from sideband.searching.budget import Budget
from sideband.searching.choice import Choice
from sideband.searching.filling import Filled, LowScores
from sideband.systematics.options import Systematic

PULLED, CONSTRAINED = 1.5, 0.5
"""A systematic is flagged if the fit moves it further than the first, or shrinks its error below the second."""


@dataclass(frozen=True, repr=False)
class SearchResult(Result):
    """Observed values are None without data, and while any data are blinded."""

    limit: Limit
    significance: Significance
    fit: Fit
    backend: str
    workspace: Workspace
    templates: Templates
    validation: Validation | None
    data: str | None
    blinded: Blinded | None
    signal_samples: Sequence[Sample]
    systematics: Mapping[str, Systematic]
    merged: Mapping[str, Merged]
    low_scores: tuple[LowScores, Mapping[str, Filled]] | None
    choice: Choice | None
    budget: Budget | None
    adversary: Attack | None

    @property
    def model(self) -> Model | None:
        return self.validation.model if self.validation else None

    @property
    def auc(self) -> float | None:
        return self.validation.roc.auc if self.validation else None

    @property
    def observed(self) -> bool:
        return self.data is not None and self.blinded is None

    @cached_property
    def regions(self) -> dict[str, dict[str, Any]]:
        """Each region's observable, its edges, and each process's yields by bin. Blinded data are left out."""
        regions = {}
        for name, channel in self.templates.channels.items():
            bins: dict[str, Any] = {process: each.nominal.tolist() for process, each in channel.templates.items()}
            if self.data is not None:
                shown = self.blinded.shares[name] > 0 if self.blinded else True
                bins[self.data] = np.where(shown, self.merged[name].nominal(self.data), None).tolist()  # type: ignore[call-overload]
            yields = {process: None if None in values else sum(values) for process, values in bins.items()}
            regions[name] = {
                "observable": channel.observable,
                "edges": channel.edges.tolist(),
                "yields": yields,
                "bins": bins,
            }
        return regions

    @property
    def yields(self) -> dict[str, float | None]:
        """Of each process before the fit, in all regions together."""
        regions = [region["yields"] for region in self.regions.values()]
        totals = {
            name: None if any(r[name] is None for r in regions) else sum(r[name] for r in regions)
            for name in regions[0]
        }
        return totals | ({str(self.data): None} if self.blinded else {})

    @property
    def cross_section(self) -> float | None:
        """The signal's, in pb, if all its samples give one and all eras agree."""
        return cross_section_of(self.signal_samples)

    @property
    def mass(self) -> float | None:
        return next((s.reading.mass for s in self.signal_samples if s.reading and s.reading.mass is not None), None)

    @property
    def flagged(self) -> dict[str, str]:
        """The systematics that the fit pulls or constrains hard."""
        flags = {}
        for name in filter(self.fit.pulls.__contains__, self.systematics):
            pull, error = self.fit.pulls[name]
            if words := ["pulled"] * (abs(pull) > PULLED) + ["constrained"] * (error < CONSTRAINED):
                flags[name] = " and ".join(words)
        return flags

    @property
    def warnings(self) -> list[str]:
        """What to look into before quoting the result."""
        found = [f"The fit has {words} the systematic {name}." for name, words in self.flagged.items()]
        templates = [each for channel in self.templates.channels.values() for each in channel.templates.values()]
        for name in self.systematics:
            if not any(np.any(each.variations[name] != each.nominal) for each in templates if name in each.variations):
                raw = (each.changes.items() for region in self.merged.values() for each in region.processes.values())
                noisy = any(key[0] == name and change.sum(axis=1).any() for changes in raw for key, change in changes)
                verdict = "was smoothed away, being within the simulation's noise" if noisy else "has no effect"
                found.append(f"The systematic {name} {verdict}.")
        if (p := self.fit.goodness_of_fit) is not None and p < 0.003:
            found.insert(0, f"The model does not describe the data: the goodness of fit is {p:.2g}.")
        return found

    def summary(self) -> dict[str, Any]:
        unmeasured = {} if self.observed else {"strength": None, "interval": None}
        return {
            **(self.validation.summary() if self.validation else {"auc": None}),
            "yields": self.yields,
            "limit": self.limit.summary(),
            "significance": self.significance.summary(),
            "backend": self.backend,
            "warnings": self.warnings,
            "blinded": self.blinded is not None,
            "cross_section": self.cross_section,
            "mass": self.mass,
            "regions": self.regions,
            "fit": self.fit.summary() | unmeasured | {"flagged": self.flagged},
            **(self.choice.summary() if self.choice else {}),
            **{key: each.summary() for key, each in (("budget", self.budget), ("adversary", self.adversary)) if each},
        }

    def tables(self) -> list[Table]:
        tables = [self.limit.table(self.cross_section), self.significance.table()]
        tables += [self.fit.table()] * self.observed
        tables += [validation_pages.table(self.validation)] if self.validation else []
        tables += [each.table() for each in (self.choice, self.budget) if each]
        tables += self.adversary.tables() if self.adversary else []
        return tables + Table.of_warnings(self.warnings)

    def sections(self) -> list[Section]:
        further = [each.section() for each in (self.choice, self.budget) if each]
        return [*pages.sections(self), *further, *(self.adversary.sections() if self.adversary else ())]

    def files(self, suffix: str = "") -> dict[str, Callable[[Path], object]]:
        card = Datacard(self.templates, self.workspace, f"templates{suffix}.root")
        return {
            f"workspace{suffix}.json": lambda path: path.write_text(json.dumps(self.workspace, indent=1)),
            f"templates{suffix}.root": card.write_histograms,
            f"datacard{suffix}.txt": card.write_card,
            **({f"model{suffix}.sb": self.model.save} if self.model else {}),
        }
