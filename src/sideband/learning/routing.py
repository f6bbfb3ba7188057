"""Which members of a model score which events."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from pydantic import Field

from sideband.core.arrays import Array, uniform
from sideband.core.errors import ExpressionError, InputError
from sideband.core.options import Options
from sideband.events.chunk import Chunk
from sideband.events.ids import Rule
from sideband.events.sample import Sample


def fold_of(ids: Array, folds: int, salt: str = "fold") -> Array:
    """The fold of each event id."""
    return (uniform(ids, salt) * folds).astype(np.int64)


class Routing(Options):
    """An event falls into a fold by its id, and its score is the mean over that fold's members.

    In k-fold training, fold i has the members that did not train on it.
    """

    members: tuple[tuple[int, ...], ...] = Field(default=((0,),), min_length=1)
    salt: str = "fold"

    @property
    def folds(self) -> int:
        return len(self.members)

    def holding_out(self, member: int) -> Array:
        """For each fold, whether this member scores it, and so did not train on it."""
        return np.array([member in own for own in self.members])


class Known(Options):
    """How the events that a model trained on were identified."""

    rules: dict[str, Rule] = {}
    """How ids were formed, by the identity of each file that the model knows."""

    def knowing(self, samples: Iterable[Sample]) -> Known:
        """The same, with the files of these samples added under their own ids."""
        rules = {}
        for chunk in (Chunk(sample.replace(sources=(source,))) for sample in samples for source in sample.sources):
            anonymous = chunk.rule and chunk.source.in_memory
            rules[f"array:{chunk.rule}" if anonymous else chunk.source.identity] = chunk.rule
        return Known(rules=rules | self.rules)

    def ids(self, chunk: Chunk, unseen: bool) -> Array | None:
        """The chunk's ids as they were formed in training, or None if all folds should be averaged."""
        rule = self._rule(chunk)
        if rule is not None:
            return chunk.ids(rule)
        if unseen or not len(chunk.source):
            return None
        rules = {", ".join(rule) or "the entry numbers of the training files" for rule in self.rules.values()}
        raise InputError(
            f"the model cannot tell whether it trained on these events, since it knows events by "
            f"{' or by '.join(sorted(rules))}. If it has seen none of them, say unseen=True (--unseen). "
            "Otherwise read them from the files that it trained on, or train with 'ids' that they have."
        )

    def _rule(self, chunk: Chunk) -> Rule | None:
        known = set(self.rules.values())
        # An array's identity costs a pass over all its columns, and matters only if some array had no ids.
        matters = not chunk.source.in_memory or any(k.startswith("array:") and not r for k, r in self.rules.items())
        if matters and (rule := self.rules.get(chunk.source.identity)) is not None:
            return rule
        if chunk.rule and chunk.rule in known:
            return chunk.rule
        usable = sorted((rule for rule in known if rule and _has(chunk, rule)), key=len)
        return usable[-1] if usable and all(set(rule) <= set(usable[-1]) for rule in usable) else None


def _has(chunk: Chunk, rule: Rule) -> bool:
    try:
        for text in rule:
            chunk.stored.flat(text)
    except ExpressionError:
        return False
    return True
