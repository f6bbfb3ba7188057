"""Mistakes that would otherwise give a wrong result without a word."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from sideband.core.errors import InputError
from sideband.events.sample import Sample
from sideband.inference.templates import Templates
from sideband.learning.classifier import Classifier
from sideband.learning.model import Model
from sideband.searching.filling import Filled, Filler
from sideband.systematics.members import Member
from sideband.systematics.options import Systematic

_SURELY_SOME = 20  # expected events


def require_distinct(members: Sequence[Member]) -> None:
    """Among the backgrounds, or among the data, no events may be selected and weighted twice alike."""
    seen: dict[tuple[object, ...], Member] = {}
    for member in members:
        selection = member.sample.selection
        for source in (source for source in member.sample.sources if not source.in_memory):
            key = source.identity, selection.cut, selection.weight, *selection.define.items(), member.sample.scale > 0
            if (first := seen.setdefault(key, member)) is not member:
                raise InputError(
                    f"{first.sample.name!r} and {member.sample.name!r} both have {source.label}, with the same cuts "
                    "and weights, so its events would count twice"
                )


def require_sound_subtractions(
    backgrounds: Sequence[Member], systematics: Mapping[str, Systematic], filler: Filler, filled: Mapping[str, Filled]
) -> None:
    subtracting = {member.process for member in backgrounds if member.sample.scale < 0}
    for process in sorted(subtracting):
        totals = np.add.reduceat(filled[process].sums["nominal"].sum(axis=1), filler.offsets[:-1])
        for region, total in zip(filler.layout.regions, totals, strict=True):
            if total < 0:
                raise InputError(
                    f"{process!r} is {total:.4g} in the region {region!r}: "
                    "the simulation that is subtracted outweighs the data"
                )
    for name, systematic in systematics.items():
        moved = {p for p, each in filled.items() if any(k[0] == name and v.any() for k, v in each.changes.items())}
        simulated = {member.process for member in backgrounds} - subtracting
        if moved and moved <= subtracting and simulated and not systematic.samples:
            raise InputError(
                f"systematic {name!r} changes only the simulation that {min(moved)!r} subtracts, and not its data. "
                f"If it varies the transfer factor, add samples: [{min(moved)}]."
            )


def require_some_data(templates: Templates) -> None:
    channels = templates.channels.values()
    expected = sum(templates.totals(channel)[1].sum() for channel in channels)
    if expected > _SURELY_SOME and not any(channel.data is None or channel.data.any() for channel in channels):
        raise InputError(
            f"no event of the data is in any region, where {expected:.4g} are expected. "
            "Check the data's files, cuts and 'lumi_mask'."
        )


def require_measured(classifier: Classifier, sample: Sample) -> None:
    """A score that read a nuisance parameter from the simulation would hide its effect, and data have no such value."""
    with sample.outlines()[0].open() as chunk:
        for text in Model.blank(classifier).wanted.conditions:
            (frame := chunk.frame.varied({})).flat(text)
            if not any(frame.names.resolve(name) or name in chunk.prepared for name in frame.used):
                raise InputError(
                    f"the quantile transform needs each event's {text!r}, which the data do not measure. "
                    "Use a network with 'disco'."
                )
