"""The options that say how a sample's events are chosen, weighted and identified."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import InstanceOf, field_validator

from sideband.core.options import Expression, Options, Several
from sideband.events.corrections import Correction, LumiMask
from sideband.events.frame import Definition
from sideband.events.learnt import Applied
from sideband.events.preparation import NamedFunction


class Selection(Options):
    define: dict[str, Expression] = {}
    """Named expressions and object selections, which every other expression may use."""
    cut: Several[Expression] = ()
    """Conditions that an event must all meet."""
    weight: Several[str] = ()
    """Factors of an event's weight."""
    ids: Several[str] | None = None
    """The branches that identify an event. By default the event number, with the run and luminosity block."""
    missing: Several[float] = ()
    """Stored values, such as -999, that mean 'missing'."""
    corrections: dict[str, InstanceOf[Correction]] = {}
    """Functions for expressions, each a correction of correctionlib's, given as ``file.json:name``."""
    models: dict[str, Applied] = {}
    """Columns for expressions, each the score or the factor of a model or a model file."""
    lumi_mask: InstanceOf[LumiMask] | None = None
    """A JSON file of the luminosity blocks to keep."""
    prepare: Callable[..., Any] | None = None
    """``function(events, sample, variation)``, or ``file.py:function``, which returns a dict of columns."""

    @field_validator("corrections", mode="before")
    @classmethod
    def _read_corrections(cls, places: Any) -> Any:
        if not isinstance(places, Mapping):
            return places
        return {
            name: place if isinstance(place, Correction) else Correction.read(str(place), name)
            for name, place in places.items()
        }

    @field_validator("lumi_mask", mode="before")
    @classmethod
    def _read_mask(cls, path: Any) -> Any:
        return LumiMask.read(os.fspath(path)) if isinstance(path, str | os.PathLike) else path

    @field_validator("prepare", mode="before")
    @classmethod
    def _find_function(cls, function: Any) -> Any:
        if isinstance(function, str):
            (function := NamedFunction(function)).find()
        return function

    def uncut(self) -> "Selection":
        """The same, with every entry selected."""
        return self.model_copy(update={"cut": (), "lumi_mask": None})

    @property
    def definitions(self) -> dict[str, Definition]:
        """What a name in an expression may stand for, besides a branch."""
        return {**self.corrections, **self.models, **self.define}
