"""Backgrounds from data: a control region or a sideband, weighted by a transfer factor, less simulation."""

from collections.abc import Mapping
from typing import Any

from sideband.core.errors import InputError, suggest
from sideband.events.names import canonical
from sideband.events.sample import Sample, as_samples
from sideband.events.selection import Selection


def from_data(
    data: Any, *, subtract: Any = (), define: Mapping[str, str] | None = None, cut: Any = (), weight: Any = ()
) -> list[Sample]:
    """The samples that together are one background: ``data``, and the simulation in ``subtract`` negated.

    Each is selected again with ``define`` in place of its own definitions of those names. Redefining a name
    that the cuts use, such as an isolation requirement or a mass window, therefore moves the whole selection to
    the control region. ``cut`` is added to the cuts, and ``weight`` is the transfer factor.
    """
    added = Selection(define=dict(define or {}), cut=cut, weight=weight)

    def derived(sample: Sample, sign: int) -> Sample:
        own = sample.selection
        changes = {"define": own.define | added.define, "cut": own.cut + added.cut, "weight": own.weight + added.weight}
        selection = own.model_copy(update=changes)
        result = sample.replace(selection=selection, scale=sign * sample.scale, origin=sample, is_data=sign > 0)
        with result.outlines()[0].open() as chunk:
            chunk.weights()
            for name in set(added.define) - set(own.define):
                if canonical(name) not in chunk.uncut.used and not chunk.uncut.names.resolve(name):
                    raise InputError(f"nothing uses its definition {name!r}. {suggest(name, own.define)}")
        return result

    return [derived(sample, sign) for sign, each in ((1, data), (-1, subtract)) for sample in as_samples(each)]
