"""Keeping blinded data out, while the rest of the data still constrain the background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.histograms import FEWEST
from sideband.events.chunk import Chunk
from sideband.events.sample import Sample
from sideband.inference.backend import Backend
from sideband.inference.templates import Channel, Template, Templates
from sideband.searching.assembling import Merged
from sideband.searching.placing import Layout, Placed
from sideband.systematics.members import Member

_HIDDEN = 1e-8  # a bin scaled by this has no say in a fit, but the fit still predicts it


def require_apart(
    layout: Layout, fitted: Sequence[Member], others: Sequence[Member], data: Sequence[Member], context: Context
) -> None:
    """Data that predict a background or train the classifier must not be blinded, nor the former be fitted too.

    The ``others`` are what trains, and the variations of what is fitted.
    """
    observed = {source.identity: member.sample for member in data for source in member.sample.sources}
    tasks = []
    for member in (*fitted, *others):
        sample = member.sample
        for part in sample.parts(context.chunk_size):
            as_data = observed.get(part.sources[0].identity) if observed else None
            twice = as_data is not None and sample.is_data and member in fitted
            as_data = sample.origin if as_data is None and sample.is_data else as_data
            if as_data is not None and (twice or layout.blind):
                tasks.append((member.process, part, as_data, twice))
    list(context.map(partial(_require_apart, layout), tasks))


def _require_apart(layout: Layout, task: tuple[str, Sample, Sample, bool], context: Context) -> None:
    name, part, data, twice = task
    with part.open() as chunk:
        as_data = Chunk(data.replace(sources=part.sources))
        if not (shared := chunk.passes & as_data.passes).any():
            return
        placed = Placed(layout, as_data, context)
        if placed.blinded[shared[as_data.passes]].any():
            raise InputError(
                f"{name!r} would use blinded data, to predict, in a variation or to train. "
                "Cut those events from it, leave it out of 'train', or narrow 'blind' to the signal region."
            )
        predicting = Placed(layout, chunk, context).fitted[shared[chunk.passes]]
        if twice and (predicting & placed.fitted[shared[as_data.passes]]).any():
            raise InputError(
                f"{name!r} is predicted from events that are also fitted as data. "
                "In its 'define', invert a definition that the cuts use."
            )


@dataclass(frozen=True)
class Blinded:
    """What the visible data say about the background."""

    shares: Mapping[str, Array]
    """The visible share of the total background in each bin, by region."""
    completed: Templates
    """The whole bins. Their data are the visible data, plus what the fit to those predicts for the rest."""
    goodness_of_fit: float | None

    @classmethod
    def of(cls, templates: Templates, regions: Mapping[str, Merged], backend: Backend, context: Context) -> Blinded:
        shares = {
            name: _shares(templates.signal, channel, regions[name]) for name, channel in templates.channels.items()
        }
        if all(np.all(share == 1) for own in shares.values() for share in own.values()):
            raise InputError("'blind' selects no simulated event in any region, so nothing could stand in for the data")
        channels = {
            name: _scaled(templates, channel, regions[name], shares[name])
            for name, channel in templates.channels.items()
        }
        visible = replace(templates, channels=channels)
        seen = {}
        for name, channel in channels.items():
            whole = templates.totals(templates.channels[name])[1]
            share = np.divide(visible.totals(channel)[1], whole, out=np.ones_like(whole), where=whole != 0)
            seen[name] = np.where(share < 2 * _HIDDEN, 0, share)
        if not any(share.any() for share in seen.values()):
            channels = {name: replace(channel, data=None) for name, channel in templates.channels.items()}
            return cls(seen, replace(templates, channels=channels), None)
        workspace = visible.workspace()
        workspace["measurements"][0]["config"]["parameters"][0] |= {"inits": [0.0], "fixed": True}
        fit = backend.fit(workspace, context=context)
        completed = {}
        for name, channel in templates.channels.items():
            rest = sum(values * (1 / shares[name][p] - 1) for p, values in fit.postfit[name].samples.items())
            completed[name] = replace(channel, data=np.maximum(channels[name].data + rest, 0))  # type: ignore[operator]
        return cls(seen, replace(templates, channels=completed), fit.goodness_of_fit)


def _shares(signal: str, channel: Channel, region: Merged) -> dict[str, Array]:
    """Of each process in each bin. Where little is left visible, or it is unknown how much, the whole bin is hidden."""
    sums = {name: region.processes[name].sums for name in channel.templates}
    shares = {}
    for name, own in sums.items():
        nominal, touched = (
            channel.templates[name].nominal,
            ~np.isclose(own["visible variance"], own["variance"], 1e-12, 0),
        )
        shares[name] = np.divide(own["visible"], nominal, out=np.ones_like(nominal), where=touched & (nominal != 0))
        shares[name] = shares[name].clip(_HIDDEN, 1)
    backgrounds = [name for name in sums if name != signal]
    left = np.sum([channel.templates[name].nominal * shares[name] for name in backgrounds], axis=0)
    variance = np.sum([sums[name]["visible variance"] for name in backgrounds], axis=0)
    touched = np.any([shares[name] < 1 for name in backgrounds], axis=0)
    hidden = touched & ((variance == 0) | (left < np.sqrt(FEWEST * variance)))
    hidden |= np.any([sums[name]["doubtful"] > 0 for name in backgrounds], axis=0)
    return {name: np.where(hidden, _HIDDEN, share) for name, share in shares.items()}


def _scaled(templates: Templates, channel: Channel, region: Merged, shares: Mapping[str, Array]) -> Channel:
    hidden = np.all([share == _HIDDEN for share in shares.values()], axis=0)
    scaled = {
        name: Template(
            each.nominal * shares[name],
            np.where(hidden, each.variance * _HIDDEN**2, region.processes[name].sums["visible variance"]),
            {
                systematic: (up * shares[name], down * shares[name])
                for systematic, (up, down) in each.variations.items()
            },
        )
        for name, each in channel.templates.items()
    }
    channel = replace(channel, templates=scaled)
    background = templates.totals(channel)[1]
    return replace(channel, data=background if channel.data is None else np.where(hidden, background, channel.data))
