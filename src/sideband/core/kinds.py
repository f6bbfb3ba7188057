"""The base of anomaly detectors."""

from abc import abstractmethod
from typing import Any

from sideband.core.context import Context
from sideband.core.recipe import Recipe
from sideband.core.result import Result


class Detector(Recipe):
    """Looks for anomalies in data."""

    kind = "detector"

    @abstractmethod
    def search(
        self, data: Any, *, reference: Any = None, signal: Any = None, context: Context | None = None
    ) -> Result: ...
