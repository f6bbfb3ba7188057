"""The keys of one systematic."""

from __future__ import annotations

from typing import Any

from pydantic import PositiveFloat, model_validator

from sideband.core.errors import InputError
from sideband.core.options import Expression, Options, Several
from sideband.events.normalisation import StoredSum
from sideband.inference.sizes import Size


class Variation(Options):
    columns: dict[str, Expression] = {}
    """Branches or definitions to replace, each with its new expression."""
    factor: str | None = None
    """A further factor of the weight."""
    tree: str | None = None
    """Another tree of the same files, with the same sum of weights."""
    files: Any = None
    """Alternative files or a Sample, with their own sum of weights. For several samples, a mapping by name."""
    sum_of_weights: PositiveFloat | StoredSum | None = None
    """Of the alternative files."""
    friends: Any = ()
    """Of the other tree or files, written as a sample's are. Those of the nominal tree do not carry over."""

    @model_validator(mode="after")
    def _one_source(self) -> Variation:
        if self.tree is not None and self.files is not None:
            raise InputError("give 'tree' or 'files'. A tree of other files is written file.root:tree.")
        if self.sum_of_weights is not None and self.files is None:
            raise InputError("'sum_of_weights' is for alternative 'files'")
        return self


class Systematic(Options):
    samples: Several[str] = ()
    """The samples, processes or eras that it affects, or patterns of them. By default, all simulation."""
    normalisation: Size | dict[str, Size] | None = None
    """A share such as 0.05, or factors [down, up], or one of those for each of some samples, processes or eras."""
    up: Variation | None = None
    down: Variation | None = None
    envelope: str | None = None
    """A list of weight factors in each event. Each bin takes its highest and its lowest yield."""
    spread: str | None = None
    """The same for replicas: each bin moves by their standard deviation."""
    hessian: str | None = None
    """The same for eigenvectors: each bin moves by the quadrature sum of their effects."""
    correlated: bool = True
    """If false, each era has its own nuisance parameter."""
    smooth: bool | None = None
    """By default, a variation is smoothed if it moves events between bins."""

    @model_validator(mode="after")
    def _one_kind(self) -> Systematic:
        kinds = (self.normalisation, self.up or self.down, self.envelope, self.spread, self.hessian)
        if sum(kind is not None for kind in kinds) != 1:
            raise InputError("give one of 'normalisation', 'up' and 'down', 'envelope', 'spread' or 'hessian'")
        return self

    @property
    def vector(self) -> str | None:
        return self.envelope or self.spread or self.hessian

    @property
    def sides(self) -> dict[str, Variation]:
        return {side: each for side, each in (("up", self.up), ("down", self.down)) if each is not None}
