"""The unfolder protocol. A plugin finds a factor for each simulated event; the core does the rest."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, model_validator

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.options import Several
from sideband.core.recipe import Recipe

if TYPE_CHECKING:
    from sideband.learning.wanted import Wanted
    from sideband.weighting.response import Response
    from sideband.weighting.unfolded import Unfolded


class Unfolder(Recipe):
    """The base of unfolders. A subclass sets ``name``, and implements ``iterate``."""

    kind = "unfolder"
    is_slow: ClassVar[bool] = True
    """Whether a finished run is worth keeping, for a job to resume from."""

    truth: Several[str] = ()
    """Expressions at truth level, with one value per event."""
    reco: Several[str] = ()
    """The same observables as the detector sees them, in the same order."""
    iterations: int = Field(6, ge=1, le=1000)
    """More leave less of the prior, and more noise."""
    bootstraps: int = Field(50, ge=0, le=1000)
    """Reruns on a bootstrap of the data, and as many on one of the simulation. With 0 the result has no errors."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.truth) != len(self.reco):
            raise InputError(f"{len(self.truth)} in 'truth' and {len(self.reco)} in 'reco' do not pair up")
        if self.bootstraps in (1, 2):
            raise InputError("'bootstraps' must be 0, or at least 3")
        return self

    @property
    def seeds(self) -> int:
        """The runs that are averaged, for a method whose result depends on the seed."""
        return 1

    def levels(self) -> tuple[Wanted, Wanted]:
        """The inputs at truth level and in the detector."""
        from sideband.learning.wanted import Wanted

        return Wanted(self.truth), Wanted(self.reco)

    @abstractmethod
    def iterate(self, response: Response, context: Context) -> tuple[Array, Array]:
        """The factors of ``response.truth``, in a row for each iteration, and those of ``response.fakes``."""

    def unfold(
        self,
        simulation: Any,
        data: Any,
        *,
        pass_truth: str,
        pass_reco: str,
        background: Any = None,
        truth: Any = None,
        context: Context | None = None,
        **options: Any,
    ) -> Unfolded:
        """The simulation's truth, weighted to what the data imply. Each sample may be a list of Samples.

        ``background`` is subtracted from the data. ``truth`` is the data's own, where a test knows it, and is only
        compared with the result. The options are ``observables`` and ``systematics``, as in a job file.
        """
        from sideband.weighting.unfolding import UnfoldOptions, unfold

        chosen = UnfoldOptions(unfolder=self, pass_truth=pass_truth, pass_reco=pass_reco, **options)
        return unfold(simulation, data, background, truth, chosen, context or Context())
