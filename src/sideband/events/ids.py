"""Event ids, from which folds and all randomness per event follow."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np

from sideband.core.arrays import Array, mix, text_hash
from sideband.core.errors import InputError
from sideband.events.frame import Frame
from sideband.events.names import Names, canonical, written
from sideband.events.source import Source

Rule: TypeAlias = tuple[str, ...]
"""The expressions that identify an event. With none, the file's UUID, the tree and the entry do."""

_USUAL = (("run", "runnumber"), ("luminosityblock", "lumiblock"), ("event", "eventnumber"))


@lru_cache(maxsize=64)
def usual_columns(stored: Names) -> list[str]:
    """A source's run, luminosity block and event number, with "" for those that it lacks."""
    columns = {canonical(name).lower().removeprefix("eventinfoauxdyn_"): name for name in stored.columns}
    return [next((written(columns[name]) for name in names if name in columns), "") for names in _USUAL]


def default_rule(source: Source) -> Rule:
    """The event number, after the run and the luminosity block where the source has them."""
    run, block, event = usual_columns(source.names)
    return tuple(name for name in (run, block, event) if name and event)


def from_columns(frame: Frame, rule: Rule) -> Array:
    """One column is its own id. Each further one is joined as ``mix(id) ^ column``."""
    ids = None
    for text in rule:
        values = frame.flat(text).values
        if values.dtype.kind == "f":
            values = np.nan_to_num(values)
            if np.any((values != np.floor(values)) | (np.abs(values) >= 2.0**63)):
                raise InputError(f"the id {text!r} must be a whole number")
            if np.any(np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)):
                raise InputError(f"the id {text!r} is too large for its {values.dtype}, and so has lost digits")
        exact = values if values.dtype == np.uint64 else values.astype(np.int64).view(np.uint64)
        ids = exact if ids is None else mix(ids) ^ exact
    assert ids is not None
    return ids


def from_entries(source: Source) -> Array:
    """Ids for events that have none: ``mix(hash of the source's identity) ^ entry``."""
    return mix(np.array([text_hash(source.identity)])) ^ np.arange(source.start, source.stop, dtype=np.uint64)


def require_varied(ids: Array) -> None:
    """Raise if so many events share ids that they could not be split into folds."""
    if len(ids) < 20:
        return
    counts = np.unique_counts(ids).counts
    if len(counts) < min(len(ids) / 10, 200) or counts.max() > len(ids) / 2:
        raise InputError(
            f"the event ids hardly vary: {len(ids):,} events have {len(counts):,} different ones, and "
            f"{counts.max():,} share one. Set 'ids' to the branches that identify an event, "
            "or to [] to use the entry number."
        )
