"""Collections such as ``Jet``, whose fields are read on demand, and their four-vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from sideband.core.errors import ExpressionError, suggest
from sideband.events.column import Column, aligned

# vector's name for each quantity, and what NanoAOD, Delphes, ATLAS and ROOT's own classes call it.
_SPELLINGS = {
    "pt": ("pt", "perp", "fcoordinates_fpt"),
    "eta": ("eta", "fcoordinates_feta"),
    "phi": ("phi", "fcoordinates_fphi"),
    "mass": ("mass", "m", "fcoordinates_fm"),
    "px": ("px", "fp_fx", "fx", "fcoordinates_fx"),
    "py": ("py", "fp_fy", "fy", "fcoordinates_fy"),
    "pz": ("pz", "fp_fz", "fz", "fcoordinates_fz"),
    "energy": ("energy", "e", "pe", "fe", "fcoordinates_fe", "fcoordinates_ft"),
    **{name: (name,) for name in ("p", "theta", "rapidity", "et", "mt", "beta", "gamma")},
}
_QUANTITY = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
CARTESIAN = ("px", "py", "pz", "energy")


class Objects:
    """One object or a list of objects per event. A field is computed when it is first used."""

    def __init__(self, fields: Iterable[str], column: Callable[[str], Column]) -> None:
        self.fields = tuple(fields)
        self.column = cache(column)

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> Objects:
        return cls(columns, columns.__getitem__)

    def map(self, function: Callable[[Column], Column]) -> Objects:
        """The collection with a function applied to every field."""
        return Objects(self.fields, lambda field: function(self.column(field)))

    @cached_property
    def _stored(self) -> dict[str, str]:
        """The field that holds each kinematic quantity."""
        lower = {field.lower(): field for field in self.fields}
        return {name: lower[s] for name, spellings in _SPELLINGS.items() for s in spellings[::-1] if s in lower}

    def typical(self) -> Column:
        """A field that tells how many objects each event has."""
        return self.column(next(iter(self._stored.values()), self.fields[0]))

    def get(self, name: str) -> Value:
        """A field, a group of fields, or a quantity that follows from the four-vector."""
        if name in self.fields:
            return self.column(name)
        quantity = _QUANTITY.get(name.lower())
        if quantity in self._stored:
            return self.column(self._stored[quantity])
        if members := [field.removeprefix(f"{name}_") for field in self.fields if field.startswith(f"{name}_")]:
            return Objects(members, lambda field: self.column(f"{name}_{field}"))
        if quantity is None:
            raise ExpressionError(f"there is no field {name!r}. {suggest(name, self.fields)}")
        vectors, counts = self._vectors
        if not hasattr(vectors, quantity):
            raise ExpressionError(
                f"{name!r} needs more than the fields {', '.join(self._coordinates)}. "
                "Add the missing one as a definition, such as PFCand_mass: 0."
            )
        return Column(np.asarray(getattr(vectors, quantity)), counts)

    def quantity(self, name: str) -> Column:
        """A kinematic quantity, which is never a group of fields."""
        value = self.get(name)
        if isinstance(value, Objects):
            raise ExpressionError(f"there is no field {name!r}")
        return value

    @cached_property
    def _coordinates(self) -> list[str]:
        chosen: list[str] = []
        for choices in ((("pt", "phi"), ("px", "py")), (("eta",), ("pz",)), (("mass",), ("energy",))):
            stored = [names for names in choices if set(names) <= set(self._stored)]
            if not stored:
                break
            chosen += stored[0]
        if not chosen:
            raise ExpressionError("a four-vector needs the fields pt and phi, or px and py")
        return chosen

    @cached_property
    def _vectors(self) -> tuple[Any, tuple[Any, ...]]:
        import vector

        columns, counts = aligned([self.column(self._stored[name]) for name in self._coordinates])
        values = np.broadcast_arrays(*(column.floats() for column in columns))
        return vector.array(dict(zip(self._coordinates, values, strict=True))), counts


Value: TypeAlias = Column | Objects


def combine(function: Callable[..., Column], *vectors: Objects) -> Objects:
    """The vector whose Cartesian components are a function of those of others. Charges combine alike."""
    fields = list(CARTESIAN[: min(len(objects._coordinates) for objects in vectors)])
    fields += ["charge"] * all("charge" in objects.fields for objects in vectors)
    return Objects(fields, lambda field: function(*(objects.quantity(field) for objects in vectors)))


def mapped(value: Value, function: Callable[[Column], Column]) -> Value:
    """A function applied to a column, or to every field of a collection."""
    return value.map(function) if isinstance(value, Objects) else function(value)


def plain(value: Value) -> Column:
    """The value, if it is numbers and not objects."""
    if isinstance(value, Objects):
        raise ExpressionError(f"it uses a collection where numbers are needed. Name a field, as in .{value.fields[0]}")
    return value
