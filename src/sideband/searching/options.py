"""The options of ``sideband.search``, which are also the keys of a job file's ``search`` section."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from sideband.core.errors import InputError
from sideband.core.options import Expression, Options, Several
from sideband.inference.backend import Backend
from sideband.learning.candidates import Candidates
from sideband.systematics.options import Systematic

MAX_BINS = 1000


class Binned(Options):
    observable: str | None = None
    """The expression that is histogrammed. By default, the score."""
    bins: Annotated[int, Field(ge=1, le=100)] | tuple[float, ...] | None = None
    """The edges, or the most bins that the automatic binning may make."""

    @field_validator("bins", mode="before")
    @classmethod
    def _finite(cls, bins: Any) -> Any:
        if isinstance(bins, list | tuple) and any(str(edge).lower().lstrip("+-.") == "inf" for edge in bins):
            raise InputError("edges must be finite. The outer bins already take what lies beyond them.")
        return bins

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

    @property
    def is_all(self) -> bool:
        return self.signal is None and self.backgrounds is None and not self.cut


class BudgetOptions(Options):
    bootstraps: int = Field(5, ge=2, le=1000)
    """Retrainings on a bootstrap of the training events."""
    seeds: int = Field(5, ge=2, le=1000)
    """Retrainings with another seed."""
    simulations: int = Field(50, ge=2, le=10_000)
    """Resamplings of the simulation, with the model fixed."""


class SearchOptions(Binned, Candidates):
    """The classifier may be left out if nothing uses its score."""

    train: Train = Field(default_factory=Train)
    aware: bool | Several[str] = False
    """Also train on the systematic variations, or on those that are named."""
    measure: Literal["limit", "auc"] = "limit"
    """What tuning and the choice of a classifier go by: the expected limit with all systematics, or the AUC."""
    budget: BudgetOptions | None = None
    """True adds the uncertainty budget."""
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

    @field_validator("budget", mode="before")
    @classmethod
    def _switch(cls, budget: Any) -> Any:
        return {True: {}, False: None}[budget] if isinstance(budget, bool) else budget

    @model_validator(mode="after")
    def _has_classifier(self) -> SearchOptions:
        if not self.recipes and (needing := [key for key in ("aware", "budget", "adversary") if getattr(self, key)]):
            raise InputError(f"{needing[0]!r} needs a 'classifier'")
        return self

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
