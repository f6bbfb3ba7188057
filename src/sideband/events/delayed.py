"""dask-awkward arrays, on whose partitions a function runs once they are computed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from sideband.core.arrays import Array
from sideband.events.source import ArraySource


def is_delayed(events: Any) -> bool:
    return type(events).__module__.startswith("dask_awkward")


class _Recording(ArraySource):
    def __init__(self, events: Any) -> None:
        super().__init__(events)
        self.asked: dict[str, tuple[str, ...]] = {}

    def read(self, name: str) -> ak.Array:
        self.asked[name] = self._paths[name]
        return super().read(name)


def delayed(function: Callable[[Any], Array], events: Any) -> Any:
    """The function's values as a delayed array. A trial on no events finds the few columns that must be read."""
    import dask_awkward

    function(trial := _Recording(events.form.length_zero_array()))
    columns = [events[path] for path in trial.asked.values()]
    return dask_awkward.map_partitions(partial(_on_partition, function, list(trial.asked)), *columns, label="sideband")


def _on_partition(function: Callable[[Any], Array], names: list[str], *columns: ak.Array) -> ak.Array:
    if ak.backend(*columns) != "typetracer":
        return ak.Array(function(dict(zip(names, columns, strict=True))))
    for column in columns:
        ak.typetracer.touch_data(column)
    return ak.Array(ak.Array(np.empty(0)).layout.to_typetracer(forget_length=True))
