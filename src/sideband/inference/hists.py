"""``sideband.templates``: from a user's own histograms to a workspace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from sideband.core.arrays import Array
from sideband.core.errors import InputError, require, within
from sideband.core.options import explain
from sideband.inference.shapes import two_sided
from sideband.inference.sizes import Size, factors
from sideband.inference.templates import Channel, Template, Templates
from sideband.inference.workspace import Workspace

_ROLES = {
    "process": ("process", "dataset", "sample"),
    "region": ("region", "channel", "category"),
    "variation": ("systematic", "variation", "syst", "shift"),
}
_SIDE = re.compile(r"(.+?)[_.]*(up|down)", re.IGNORECASE)


def templates(
    histograms: Any,
    *,
    signal: str,
    backgrounds: Sequence[str] | None = None,
    data: str | None = None,
    floating: Sequence[str] = (),
    normalisations: Mapping[str, Any] | None = None,
) -> Workspace:
    """A pyhf workspace from a ``Hist``, or from a dict of them by process.

    A histogram has one numeric axis, and any of the category axes ``process`` (or ``dataset``), ``region`` and
    ``systematic``. The last holds ``nominal`` and names such as ``jesUp`` or ``jes_down``; one side alone is
    mirrored. ``backgrounds`` defaults to every other process. ``normalisations`` adds systematics such as
    ``{"lumi": 0.016, "xsec": {"ttbar": 0.05}}``.
    """
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for process, histogram in histograms.items() if isinstance(histograms, Mapping) else [(None, histograms)]:
        for place, plain in _slices(histogram, {"process": process, "region": "all", "variation": "nominal"}):
            found.setdefault(place["region"], {}).setdefault(place["process"], {})[place["variation"]] = plain
    processes = list(dict.fromkeys(name for region in found.values() for name in region))
    if backgrounds is None and (likely := {"data", "Data", "data_obs"} & set(processes) - {data}):
        raise InputError(f"{min(likely)!r} would be a background. Say data={min(likely)!r}, or list the backgrounds.")
    backgrounds = [name for name in processes if name not in (signal, data)] if backgrounds is None else backgrounds
    backgrounds, floating = ([names] if isinstance(names, str) else list(names) for names in (backgrounds, floating))
    for name in filter(None, [signal, *backgrounds, data]):
        require(name, processes, "process")
    if not backgrounds or len({signal, *backgrounds, data}) < len(backgrounds) + 2:
        raise InputError("the signal, the backgrounds and the data must differ, and one background is needed")
    for name in floating:
        require(name, backgrounds, "background")
    sizes = _sizes(normalisations or {}, [signal, *backgrounds])
    channels = {}
    for region, filled in found.items():
        axis = next(iter(next(iter(filled.values())).values())).axes[0]
        edges, made = np.asarray(axis.edges, dtype=float), {}
        for name in (signal, *backgrounds):
            with within(f"{name!r} in region {region!r}"):
                made[name] = _template(filled.get(name), edges, sizes[name])
        with within(f"{data!r} in region {region!r}"):
            observed = None if data is None else _template(filled.get(data), edges, {}).nominal
        channels[region] = Channel(axis.label, edges, made, observed)
    return Templates(channels, signal, floating).workspace()


def _sizes(normalisations: Mapping[str, Any], processes: list[str]) -> dict[str, dict[str, tuple[float, float]]]:
    sizes: dict[str, dict[str, tuple[float, float]]] = {name: {} for name in processes}
    for systematic, stated in normalisations.items():
        for name, size in (stated if isinstance(stated, Mapping) else dict.fromkeys(processes, stated)).items():
            require(name, processes, "process")
            try:
                sizes[name][systematic] = factors(TypeAdapter(Size).validate_python(size))
            except ValidationError as error:
                raise InputError(f"{systematic}: {explain(error)}") from None
    return sizes


def _slices(histogram: Any, place: dict[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each one-dimensional histogram, with its process, region and variation."""
    if not hasattr(histogram, "axes"):
        raise InputError(f"histograms must be a Hist or a dict of them, not {type(histogram).__name__}")
    for number, axis in enumerate(histogram.axes):
        for role, names in _ROLES.items():
            if getattr(axis, "name", "").lower() in names and histogram.ndim > 1:
                for position, label in enumerate(axis):
                    yield from _slices(histogram[{number: position}], place | {role: str(label)})
                return
    if histogram.ndim != 1 or place["process"] is None:
        raise InputError(
            "a histogram needs one numeric axis, an axis named 'process' or 'dataset' unless it stands in a "
            "dict, and no others but 'region' and 'systematic'"
        )
    yield place, histogram


def _template(filled: dict[str, Any] | None, edges: Array, sizes: Mapping[str, tuple[float, float]]) -> Template:
    if filled is None:
        return Template(np.zeros(len(edges) - 1), np.zeros(len(edges) - 1))
    require("nominal", filled, "variation")
    nominal, variance = _sums(filled["nominal"], edges)
    changes: dict[str, dict[str, Array]] = {}
    for name, histogram in filled.items():
        values, squares = _sums(histogram, edges)
        if name != "nominal" and squares.any():  # an empty slice is a variation that this process does not have
            systematic, side = match.groups() if (match := _SIDE.fullmatch(name)) else (name, "up")
            changes.setdefault(systematic, {})[side.lower()] = (values - nominal)[:, None]
    if twice := set(changes) & set(sizes):
        raise InputError(f"{min(twice)!r} is both a variation and a normalisation")
    variations = {n: two_sided(nominal, variance, c.get("up"), c.get("down"), False) for n, c in changes.items()}
    variations |= {name: (nominal * up, nominal * down) for name, (up, down) in sizes.items()}
    return Template(nominal, variance, variations)


def _sums(histogram: Any, edges: Array) -> Array:
    """Yields and variances, with the flow bins added to the outer ones."""
    axis = histogram.axes[0]
    if not np.array_equal(axis.edges, edges):
        raise InputError("its bins differ from those of the other processes")
    if histogram.variances() is None:
        raise InputError("it was filled with weights but keeps no variances. Use hist.storage.Weight().")
    sums = np.array([histogram.values(flow=True), histogram.variances(flow=True)], dtype=float)
    if not np.isfinite(sums).all():
        raise InputError("it holds NaN or infinite values")
    return np.add.reduceat(sums, np.r_[0, np.arange(1, len(edges) - 1) + axis.traits.underflow], axis=1)
