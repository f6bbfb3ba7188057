"""What each systematic does to each sample."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sideband.core.errors import InputError, suggest, within
from sideband.events.paths import expand
from sideband.events.reading import Reading
from sideband.events.rootfile import TreeSource, tree_names, trees_of
from sideband.events.sample import Sample
from sideband.events.source import Befriended, Source
from sideband.inference.sizes import factors
from sideband.systematics.members import Member, chosen
from sideband.systematics.options import Systematic, Variation
from sideband.systematics.patterns import expanded


@dataclass(frozen=True)
class Shift:
    """One side of one nuisance parameter, for one sample. The side is up, down or vector."""

    parameter: str
    side: str
    label: str = ""
    """What the user's function is told."""
    columns: Mapping[str, str] = field(default_factory=dict)
    factor: str | None = None
    scale: float | None = None
    """Set if the whole sample is scaled, and nothing else happens."""
    sample: Sample | None = None
    """Set if other events are read."""

    def applied(self, nominal: Sample) -> Sample:
        """The varied events as a sample of their own."""
        sample = nominal if self.sample is None else self.sample
        if self.scale is not None:
            return sample.replace(scale=sample.scale * self.scale)
        if self.columns or (self.sample is None and not self.factor):
            sample = sample.replace(shifted=(self.columns, self.label))
        return sample.weighted(self.factor) if self.factor else sample


@dataclass(frozen=True)
class Shifts:
    systematics: Mapping[str, Systematic]
    """By nuisance parameter."""
    of: Mapping[Member, Sequence[Shift]]

    @classmethod
    def plan(cls, stated: Mapping[str, Systematic], members: Sequence[Member]) -> Shifts:
        systematics: dict[str, Systematic] = {}
        shifts: dict[Member, list[Shift]] = {member: [] for member in members}
        for pattern, general in stated.items():
            with within(f"systematic {pattern!r}"):
                named = general.normalisation if isinstance(general.normalisation, Mapping) else ()
                affected = chosen(members, general.samples or list(named))
                for name, systematic in expanded(pattern, general, affected).items():
                    for member, shift in _shifts(name, systematic, affected):
                        if not systematic.correlated:
                            shift = replace(shift, parameter=f"{name}_{_era(member)}")
                        if systematics.setdefault(shift.parameter, systematic) is not systematic:
                            raise InputError(f"another systematic is also called {shift.parameter!r}")
                        shifts[member].append(shift)
        return cls(systematics, shifts)


def _era(member: Member) -> str:
    if not member.sample.era:
        raise InputError(f"it is not correlated between eras, but {member.sample.name!r} has no 'era'")
    return member.sample.era


def _shifts(name: str, systematic: Systematic, affected: Sequence[Member]) -> Iterator[tuple[Member, Shift]]:
    if (sizes := systematic.normalisation) is not None:
        pairs: dict[Member, tuple[float, float]] = {}
        for member, size in _by_member(sizes, affected):  # subtracted simulation may be named twice
            (up, down), (higher, lower) = pairs.get(member, (1, 1)), factors(size)
            pairs[member] = up * higher, down * lower
        for member, pair in pairs.items():
            yield from ((member, Shift(name, side, scale=by)) for side, by in zip(("up", "down"), pair, strict=True))
    if systematic.vector:
        yield from ((member, Shift(name, "vector", factor=systematic.vector)) for member in affected)
    for side, variation in systematic.sides.items():
        shift = Shift(name, side, f"{name}_{side}", variation.columns, variation.factor)
        if variation == Variation() and not any(member.sample.selection.prepare for member in affected):
            raise InputError(f"{side!r} needs 'columns', 'factor', 'tree' or 'files', or a 'prepare' that varies")
        for_all = variation.files is not None and not isinstance(variation.files, Mapping)
        if for_all and len({member.sample.sources for member in affected}) > 1:
            raise InputError("alternative files replace one sample. Name it in 'samples', or give files by sample.")
        for member, files in dict(_by_member(variation.files, affected)).items():
            sample = None
            if variation.tree is not None or files is not None:
                sample = _alternative(member.sample, variation, files).replace(variation=shift.label)
            yield member, replace(shift, sample=sample)


def _by_member(value: Any, affected: Sequence[Member]) -> list[tuple[Member, Any]]:
    """One value for all, or a mapping from names to values."""
    if not isinstance(value, Mapping):
        return [(member, value) for member in affected]
    found = [(member, own) for name, own in value.items() for member in chosen(affected, [str(name)])]
    if twice := [m for m, count in Counter(m for m, _ in found).items() if count > 1 + (m.sample.scale < 0)]:
        raise InputError(f"two of its entries name the sample {twice[0].sample.name!r}")
    return found


def _alternative(sample: Sample, variation: Variation, files: Any) -> Sample:
    """The sample with other events. A part of a background from data keeps its selection and its sign."""
    nominal, own = trees_of(sample.sources), sample if sample.origin is None else sample.origin
    if isinstance(files, Sample):
        if sample.origin is None:
            return files.replace(name=sample.name)
        other = files
    elif own.reading is None:
        raise InputError(f"{sample.name!r} was not read from files, so give its alternative as a Sample")
    elif files is None:
        if lacking := [tree.path for tree in nominal if str(variation.tree).strip("/") not in tree_names(tree.path)]:
            raise InputError(
                f"{lacking[0]} has no tree {variation.tree!r}. {suggest(str(variation.tree), tree_names(lacking[0]))} "
                "If only some samples have it, list those under 'samples'."
            )
        other = own.replace(sources=tuple(TreeSource.open(tree.path, variation.tree) for tree in nominal))
        other = Reading(friends=variation.friends).befriend(other, own.folder)
    else:
        if not all(
            isinstance(file, str | os.PathLike) for file in (files if isinstance(files, list | tuple) else [files])
        ):
            raise InputError(f"'files' must be a path or a list of paths, not {repr(files)[:80]}")
        stored = own.reading.sum_of_weights
        total = variation.sum_of_weights or (None if isinstance(stored, float) else stored)
        tree = nominal[0].tree if nominal[0].tree in tree_names(expand(files, own.folder)[0][0]) else None
        changes = {"tree": tree, "sum_of_weights": total, "friends": Reading(friends=variation.friends).friends}
        other = own.reading.model_copy(update=changes).read(files, own.folder)
    varied = sample.replace(sources=other.sources, scale=other.scale * sample.scale / own.scale)
    if own.reading and own.reading.friends and not variation.friends and not isinstance(files, Sample):
        with (
            within("the nominal tree's friends do not follow it, so it may need 'friends'"),
            varied.outlines()[0].open() as chunk,
        ):
            chunk.weights()
    return _paired(varied, nominal, required=files is None)


def _paired(varied: Sample, nominal: Sequence[TreeSource], required: bool) -> Sample:
    """Without ids, a varied event finds the fold of its nominal twin only by having the same entry number."""
    with varied.outlines()[0].open() as chunk:
        if chunk.rule:
            return varied
    trees = trees_of(varied.sources)
    if list(map(len, trees)) == list(map(len, nominal)):
        return varied.replace(sources=tuple(map(_twin, varied.sources, nominal)))
    if required:
        raise InputError(
            f"{trees[0].label} has no event numbers and another length than the nominal tree, so its events cannot "
            "be matched. Set 'ids', or, if they are other events altogether, write files: file.root:tree."
        )
    return varied


def _twin(source: Source, nominal: TreeSource) -> Source:
    if isinstance(source, Befriended):
        return replace(source, main=_twin(source.main, nominal))
    return replace(source, twin_of=nominal.identity) if isinstance(source, TreeSource) else source
