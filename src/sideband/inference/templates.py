"""Binned predictions with their variations, and the HistFactory workspace that they make."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sideband.core.arrays import Array
from sideband.core.errors import InputError, within
from sideband.core.output import file_stems
from sideband.inference.binning import rough_limit
from sideband.inference.workspace import Workspace

POI = "mu"
_NEGLIGIBLE = 1e-3  # of a process's yield
_UNSEEN = 0.05  # of the data's statistical error


@dataclass(frozen=True)
class Template:
    """One process in one region: its yields, their variances from finite simulation, and each systematic's."""

    nominal: Array
    variance: Array
    variations: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """The up and the down yields."""


@dataclass(frozen=True)
class Channel:
    """One region. Its outer bins include what lies beyond them."""

    observable: str
    edges: Array
    templates: Mapping[str, Template]
    data: Array | None = None


@dataclass(frozen=True)
class Templates:
    channels: Mapping[str, Channel]
    signal: str
    floating: Sequence[str] = ()

    def totals(self, channel: Channel) -> Array:
        """Three rows: the signal, the background, and the background's variance."""
        backgrounds = [each for name, each in channel.templates.items() if name != self.signal]
        sums = np.sum([(each.nominal, each.variance) for each in backgrounds], axis=0)
        return np.vstack([channel.templates[self.signal].nominal, sums])

    def mapped(self, change: Callable[[Template], Template]) -> Templates:
        """With each process's template in each region changed."""
        channels = {
            name: replace(channel, templates={process: change(each) for process, each in channel.templates.items()})
            for name, channel in self.channels.items()
        }
        return replace(self, channels=channels)

    def workspace(self) -> Workspace:
        """Standard pyhf JSON. A channel without data observes its background."""
        totals = {name: self.totals(channel) for name, channel in self.channels.items()}
        for name, channel in self.channels.items():
            with within(f"region {name!r}"):
                _require_background(channel, *totals[name][:2])
        everything = np.hstack(list(totals.values()))
        if not everything[0].sum() > 0:
            raise InputError(f"the signal {self.signal!r} has a yield of {everything[0].sum():g} in the regions")
        scale = rough_limit(*everything)
        parameters = [{"name": POI, "inits": [scale / 2], "bounds": [[0.0, max(100 * scale, 10.0)]]}]
        parameters += [
            {"name": floating_name(name), "inits": [1.0], "bounds": [[0.0, 100.0]]} for name in self.floating
        ]
        stems = file_stems(self.channels)  # pyhf cannot take a slash in the name of a staterror
        channels: list[dict[str, Any]] = [
            {"name": name, "samples": self._samples(stem, channel, totals[name][1])}
            for stem, (name, channel) in zip(stems, self.channels.items(), strict=True)
        ]
        kinds: dict[str, set[str]] = {}
        for modifier in (m for channel in channels for sample in channel["samples"] for m in sample["modifiers"]):
            kinds.setdefault(modifier["name"], set()).add(modifier["type"].replace("histosys", "normsys"))
        if clashes := [name for name, types in kinds.items() if len(types) > 1]:
            raise InputError(f"the name {clashes[0]!r} belongs to a parameter of the fit. Rename that systematic.")
        if idle := [name for name in self.floating if floating_name(name) not in kinds]:
            raise InputError(f"the floating background {idle[0]!r} has no events in any region")
        return {
            "channels": channels,
            "observations": [
                {"name": name, "data": (totals[name][1] if channel.data is None else channel.data).tolist()}
                for name, channel in self.channels.items()
            ],
            "measurements": [{"name": "search", "config": {"poi": POI, "parameters": parameters}}],
            "version": "1.0.0",
        }

    def _samples(self, region: str, channel: Channel, background: Array) -> list[dict[str, Any]]:
        samples = []
        for name, template in channel.templates.items():
            if not template.nominal.any():
                continue
            is_signal = name == self.signal
            modifiers: list[tuple[str, str, Any]] = []
            if is_signal or name in self.floating:
                modifiers.append((POI if is_signal else floating_name(name), "normfactor", None))
            if template.variance.any():
                # Shared with the backgrounds, the signal's error would make the limit depend on its cross-section.
                owner = "signal" if is_signal else "background"
                modifiers.append((f"stat_{owner}_{region}", "staterror", np.sqrt(template.variance).tolist()))
            for systematic, sides in template.variations.items():
                parts = _split(template.nominal, np.array(sides), None if is_signal else background)
                modifiers += [(systematic, kind, data) for kind, data in parts.items()]
            listed = [dict(zip(("name", "type", "data"), modifier, strict=True)) for modifier in modifiers]
            samples.append({"name": name, "data": template.nominal.tolist(), "modifiers": listed})
        return samples


def floating_name(process: str) -> str:
    return f"norm_{process}"


def _split(nominal: Array, sides: Array, background: Array | None) -> dict[str, Any]:
    """A variation's normalisation and its shape, each left out if it is too small for the data to notice."""

    def matters(changes: Array) -> bool:
        if np.any(np.abs(changes) > _NEGLIGIBLE * (1 - 1e-9) * np.abs(nominal)):
            return True
        return background is not None and np.sum(changes**2 / np.where(background, background, 1)) > _UNSEEN**2

    ratios = sides.sum(axis=1) / nominal.sum() if nominal.sum() > 0 else np.ones(2)
    if (len(nominal) > 1 and not np.all((ratios > 0.05) & (ratios < 20))) or ratios.min() <= 0:
        ratios = np.ones(2)  # no factor describes a process that all but vanishes, so its shape takes it all
    shapes, parts = sides / ratios[:, None], {}
    if matters(np.outer(ratios - 1, nominal)):
        parts["normsys"] = dict(zip(("hi", "lo"), ratios.tolist(), strict=True))
    if matters(shapes - nominal):
        parts["histosys"] = dict(zip(("hi_data", "lo_data"), shapes.tolist(), strict=True))
    return parts


def _require_background(channel: Channel, signal: Array, background: Array) -> None:
    needed = (signal != 0) | (False if channel.data is None else channel.data > 0)
    if not background.any():
        raise InputError("it has no background events")
    if (empty := (background < 0) | (needed & (background == 0))).any():
        at = int(empty.argmax())
        raise InputError(
            f"the background is {background[at]:g} in bin {at} ({channel.edges[at]:g} to {channel.edges[at + 1]:g} "
            f"in {channel.observable}), but must be positive wherever there is signal or data. "
            "Merge that bin with a neighbour."
        )
