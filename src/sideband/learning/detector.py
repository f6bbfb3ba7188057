"""The anomaly detector protocol."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field, PositiveInt

from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.options import Several
from sideband.core.recipe import Recipe
from sideband.core.result import Result

if TYPE_CHECKING:
    from sideband.events.sample import Sample
    from sideband.learning.classifier import Predictor
    from sideband.learning.task import Labelled
    from sideband.learning.wanted import Wanted


class Detector(Recipe):
    """The base of anomaly detectors. A subclass sets ``name``, and implements ``detect``."""

    kind = "detector"
    takes: ClassVar[tuple[str, ...]] = ()
    """Which of "reference" and "signal" it can use."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Which of those it cannot do without."""

    features: Several[str] = ()
    """Expressions with one value per event."""

    def wanted(self) -> Wanted:
        from sideband.learning.wanted import Wanted

        return Wanted(self.features)

    @abstractmethod
    def detect(
        self, data: list[Sample], reference: list[Sample], signals: dict[str, list[Sample]], context: Context
    ) -> Result:
        """A result whose summary has ``local_z``, ``global_z`` and ``global_p``, each calibrated or None."""

    def search(self, data: Any, *, reference: Any = None, signal: Any = None, context: Context | None = None) -> Any:
        """Look for anomalies. Each sample may be a list of Samples, and ``signal`` a dict of several signals."""
        from sideband.events.sample import as_samples, named_samples

        for role, events in {"reference": reference, "signal": signal}.items():
            if role not in self.takes if events is not None else role in self.needs:
                raise InputError(f"the detector {self.name!r} {'needs a' if events is None else 'takes no'} {role}")
        if not self.wanted().expressions:
            raise InputError(f"the detector {self.name!r} has no 'features'")
        signals: dict[str, list[Sample]] = {}
        for path, sample in () if signal is None else named_samples(signal):
            signals.setdefault(path[0] if path else "signal", []).append(sample)
        return self.detect(
            as_samples(data), [] if reference is None else as_samples(reference), signals, context or Context()
        )


class OutlierDetector(Detector):
    """The base of detectors that score each event and claim no p-value. They implement ``train`` and ``restore``."""

    takes = ("reference",)

    max_events: PositiveInt = 200_000
    """The most events of each sample to train on. All are still scored."""
    top: int = Field(20, ge=1, le=10_000)
    """How many of the most unusual events to list."""

    def wanted(self) -> Wanted:
        from sideband.learning.wanted import Wanted

        return Wanted(self.features, (), self.max_events)

    @abstractmethod
    def train(self, events: Labelled, context: Context) -> Predictor:
        """Learn what is normal, from events with positive weights. An unusual event gets a high score."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> Predictor:
        """The predictor that gave this state. The state may come from a stranger, so never unpickle it."""

    def detect(
        self, data: list[Sample], reference: list[Sample], signals: dict[str, list[Sample]], context: Context
    ) -> Result:
        from sideband.learning.outliers import find_outliers

        return find_outliers(self, data, reference, context)
