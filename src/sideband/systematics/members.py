"""Samples, each with its process and the names by which systematics may pick it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from sideband.core.errors import InputError, require
from sideband.events.sample import Sample, named_samples


@dataclass(frozen=True, eq=False)
class Member:
    process: str
    sample: Sample
    tags: frozenset[str]

    def answers_to(self, pattern: str) -> bool:
        return pattern in self.tags or any(fnmatchcase(tag, pattern) for tag in self.tags)


def members(processes: Mapping[str, Any]) -> list[Member]:
    """Simulation that is subtracted from data also answers to the names of the sample that it was taken from."""
    found = []
    for process, events in processes.items():
        samples = list(named_samples(events))
        if not samples:
            raise InputError(f"{process!r} has no samples")
        for path, sample in samples:
            own = () if sample.is_data else (sample.name, sample.era)
            named = sample if sample.name else sample.replace(name=(process, *path)[-1])
            found.append((sample, Member(process, named, frozenset(filter(None, (process, *path, *own))))))
    tags = {id(sample): member.tags for sample, member in found if not sample.is_data}
    return [replace(member, tags=member.tags | tags.get(id(sample.origin), frozenset())) for sample, member in found]


def chosen(everyone: Sequence[Member], patterns: Sequence[str]) -> list[Member]:
    """The members that any pattern names. With no patterns, all the simulation."""
    for pattern in patterns:
        if not any(member.answers_to(pattern) for member in everyone):
            names = sorted({tag for member in everyone for tag in member.tags})
            require(pattern, names, "fitted sample, process or era")
    if not patterns:
        return [member for member in everyone if not member.sample.is_data]
    return [member for member in everyone if any(map(member.answers_to, patterns))]
