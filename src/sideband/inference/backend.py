"""The protocol of statistical back-ends."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from sideband.core.context import Context
from sideband.core.recipe import Recipe

if TYPE_CHECKING:
    from sideband.inference.results import Fit, Limit, Significance


class Backend(Recipe):
    """Inference on a HistFactory workspace: pyhf's JSON as a dict, or the path of a file that holds it."""

    kind = "backend"

    @abstractmethod
    def limit(self, workspace: Any, *, cl: float = 0.95, context: Context | None = None) -> Limit:
        """Upper limits on the signal strength, and CLs at strength 1."""

    @abstractmethod
    def significance(self, workspace: Any, *, context: Context | None = None) -> Significance:
        """How strongly the data reject the background alone, and how strongly a signal of strength 1 would."""

    @abstractmethod
    def fit(self, workspace: Any, *, context: Context | None = None) -> Fit:
        """The best fit, with its uncertainties and diagnostics."""
