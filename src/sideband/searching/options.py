"""The options of ``sideband.search``, which are also the keys of a job file's ``search`` section."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field, field_validator

from sideband.core.errors import InputError
from sideband.core.options import Expression, Options, Several
from sideband.inference.backend import Backend
from sideband.learning.classifier import Classifier
from sideband.learning.training import Folds
from sideband.systematics.options import Systematic

MAX_BINS = 1000


class Binned(Options):
    observable: str | None = None
    """The expression that is histogrammed. By default, the score."""
    bins: Annotated[int, Field(ge=1, le=100)] | tuple[float, ...] | None = None
    """The edges, or the most bins that the automatic binning may make."""

    @field_validator("bins")
    @classmethod
    def _rising(cls, bins: Any) -> Any:
        if isinstance(bins, tuple) and not (1 < len(bins) <= MAX_BINS + 1 and all(a < b for a, b in pairwise(bins))):
            raise InputError(f"edges must rise, and make from 1 to {MAX_BINS:,} bins")
        return bins


class Region(Binned):
    cut: Several[Expression] = ()
    """Conditions besides the samples' own. They may use ``score``."""


class Train(Options):
    signal: Any = None
    """In place of the fitted signal."""
    backgrounds: Any = None
    """In place of the fitted backgrounds."""
    cut: Several[Expression] = ()
    """Conditions on the training events besides the samples' own."""


class SearchOptions(Binned):
    classifier: Classifier | None = None
    """May be left out if nothing uses its score."""
    train: Train = Field(default_factory=Train)
    regions: dict[str, Region | None] = {}
    """Disjoint selections that are fitted together. By default, one that has every event."""
    systematics: dict[str, Systematic] = {}
    floating: Several[str] = ()
    """Backgrounds whose normalisation the fit leaves free."""
    blind: str | None = None
    """A cut on the data that must not be seen, or a list of such. It may use ``score`` and the names of regions."""
    backend: Backend | None = None
    """By default ``pyhf``, or ``pyhf-toys`` if the sensitive bins have few events."""
    cl: float = Field(0.95, ge=0.5, lt=1)
    folds: Folds = 5

    @field_validator("blind", mode="before")
    @classmethod
    def _as_one_cut(cls, cut: Any) -> Any:
        if isinstance(cut, list | tuple):
            return " || ".join(f"({each})" for each in cut) or None
        return {True: "true", False: None}[cut] if isinstance(cut, bool) else cut

    def fitted_regions(self) -> dict[str, Region]:
        """Each region, with the search's observable and bins where it has none. Edges go with their observable."""
        regions = {}
        for name, stated in (self.regions or {"signal_region": None}).items():
            region = stated or Region()
            fitting = region.observable in (None, self.observable) or not isinstance(self.bins, tuple)
            bins = region.bins or (self.bins if fitting else None)
            observable = region.observable or self.observable or ("0" if bins == 1 else "score")
            regions[name] = region.model_copy(update={"observable": observable, "bins": bins})
        return regions
