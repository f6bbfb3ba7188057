"""``sideband.read``: ROOT files as a Sample."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from sideband.core.errors import InputError
from sideband.core.options import Several
from sideband.core.output import PathLike
from sideband.events.normalisation import PICOBARN, StoredSum, sum_of_weights
from sideband.events.parser import parse
from sideband.events.paths import expand
from sideband.events.rootfile import TreeSource
from sideband.events.sample import Sample
from sideband.events.selection import Selection


class Reading(Selection):
    """The options of ``read``, which are also the keys of a job file's samples."""

    name: str = ""
    """What ``prepare`` and the systematics call this sample."""
    era: str = ""
    """The period of data taking, for systematics that are not correlated between eras."""
    mass: float | None = None
    """Of a signal, for the plot of limits against mass."""
    tree: str | None = None
    """The tree of files that name none. It may be left out where a file has one event tree."""
    friends: Several[str] | dict[str, Several[str]] = ()
    """Friend trees, each with one row per uncut entry. A dict gives each an alias."""
    generator_weight: str | None = None
    """The factor of the weight whose sum a cross-section is normalised by."""
    cross_section: PositiveFloat | None = None
    """In pb."""
    luminosity: PositiveFloat | None = None
    """In 1/fb."""
    sum_of_weights: PositiveFloat | StoredSum | None = None
    """The sum of the generator's weights before any skim, or where the files keep it."""

    def read(self, files: PathLike | Iterable[PathLike], folder: Path | None = None) -> Sample:
        """Open every file, and check the cuts and weights against each."""
        if (
            any(self.generator_weight in re.split(r"\s*\*\s*", text.strip()) for text in self.weight)
            and parse(str(self.generator_weight)).kind != "constant"
        ):
            raise InputError(
                f"{self.generator_weight!r} is the 'generator_weight' and in 'weight', so it would count twice"
            )
        sources = _trees(files, self.tree, folder)
        selection = {key: getattr(self, key) for key in Selection.model_fields}
        selection["weight"] = (*filter(None, [self.generator_weight]), *self.weight)
        own = Sample(sources[0], name=self.name, era=self.era, **selection).replace(sources=sources)
        sample = self.befriend(own, folder)
        for outline in sample.outlines():
            with outline.open() as chunk:
                chunk.weights()
        return sample.replace(scale=self._scale(own), reading=self, folder=folder)

    def befriend(self, sample: Sample, folder: Path | None) -> Sample:
        friends = self.friends.items() if isinstance(self.friends, dict) else (("", (f,)) for f in self.friends)
        for alias, files in friends:
            friend = _trees(files, None, folder)
            sample = sample.with_friend(friend, alias or friend[0].tree.replace("/", "_"))
        return sample

    def _scale(self, sample: Sample) -> float:
        if self.cross_section is None:
            if self.sum_of_weights is not None:
                raise InputError("'sum_of_weights' has no effect without a 'cross_section'")
            return 1.0
        if self.luminosity is None:
            raise InputError("a 'cross_section' needs a 'luminosity', in 1/fb")
        if self.generator_weight is None:
            raise InputError("a 'cross_section' needs a 'generator_weight'. Write 1 for unweighted events.")
        total = self.sum_of_weights
        if not isinstance(total, float):
            total = sum_of_weights(sample, self.generator_weight, total)
        return self.cross_section * PICOBARN * self.luminosity / total


def _trees(files: PathLike | Iterable[PathLike], tree: str | None, folder: Path | None) -> tuple[TreeSource, ...]:
    sources: dict[tuple[str, str], TreeSource] = {}
    for path, named in expand(files, folder):
        source = TreeSource.open(path, named or tree)
        if sources.setdefault((os.path.realpath(path), source.identity), source) is not source:
            raise InputError(f"{source.label} is listed twice, so its events would count twice")
    return tuple(sources.values())


def read(files: PathLike | Iterable[PathLike], **options: Any) -> Sample:
    """Open TTrees or RNTuples as one Sample. A column is read only when something uses it.

    ``files`` is a path, a glob or a URL, optionally followed by ``:tree``, or a list of those. The options are
    ``cut``, ``weight``, ``define``, ``ids``, ``missing``, ``tree``, ``friends``, ``generator_weight``,
    ``cross_section`` (pb), ``luminosity`` (1/fb), ``sum_of_weights``, ``corrections``, ``models``,
    ``lumi_mask``, ``prepare``, ``name``, ``era`` and ``mass``.
    """
    return Reading(**options).read(files)
