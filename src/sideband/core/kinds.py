"""The bases of reweighters, unfolders and anomaly detectors: what their hooks announce."""

from abc import abstractmethod
from typing import Any, Protocol

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.recipe import Recipe
from sideband.core.result import Result


class Reweighting(Protocol):
    """A fitted reweighter."""

    def factors(self, events: Any) -> Array:
        """The factor by which each event's weight is multiplied."""


class Reweighter(Recipe):
    """Makes one sample look like another."""

    kind = "reweighter"

    @abstractmethod
    def fit(self, source: Any, target: Any = None, context: Context | None = None) -> Reweighting: ...


class Unfolder(Recipe):
    """Removes the detector's effects from data."""

    kind = "unfolder"

    @abstractmethod
    def unfold(
        self,
        simulation: Any,
        data: Any,
        *,
        pass_truth: str,
        pass_reco: str,
        background: Any = None,
        context: Context | None = None,
    ) -> Result: ...


class Detector(Recipe):
    """Looks for anomalies in data."""

    kind = "detector"

    @abstractmethod
    def search(
        self, data: Any, *, reference: Any = None, signal: Any = None, context: Context | None = None
    ) -> Result: ...
