"""The sum of generator weights, by which a cross-section is shared out among events."""

from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from sideband.core.errors import InputError, require, within
from sideband.core.options import Options
from sideband.events.parser import parse
from sideband.events.rootfile import TreeSource, open_file, reading, tree_names, trees_of
from sideband.events.sample import Sample

PICOBARN = 1000.0  # in femtobarns


class StoredSum(Options):
    """Where each file keeps its sum of weights: a ``tree`` and its ``branch``, or a ``histogram`` and its ``bin``."""

    tree: str | None = None
    branch: str | None = None
    histogram: str | None = None
    bin: Annotated[int, Field(ge=1)] | str | None = None
    """ROOT's bin number, from 1, or the bin's label."""

    @model_validator(mode="after")
    def _one_place(self) -> "StoredSum":
        if {key for key, value in self if value is not None} not in ({"tree", "branch"}, {"histogram", "bin"}):
            raise InputError("give either 'tree' and 'branch', or 'histogram' and 'bin'")
        return self

    def of(self, path: str) -> float:
        if self.histogram is None:
            return float(Sample(TreeSource.open(path, self.tree), weight=self.branch).weights.sum())
        with within(path), reading(f"the histogram {self.histogram!r}"):
            stored = open_file(path)
            require(self.histogram, stored.keys(cycle=False, filter_classname="TH1*"), "histogram")
            values, labels = stored[self.histogram].values(), stored[self.histogram].axis().labels() or []
            bins = {str(n + 1): n for n in range(len(values))} | {label: n for n, label in enumerate(labels)}
            require(str(self.bin), bins, "bin")
            return float(values[bins[str(self.bin)]])


def sum_of_weights(sample: Sample, generator_weight: str, stored: StoredSum | None) -> float:
    """The signed sum over all generated events: from each file's own record, or else from its uncut events."""
    files: dict[str, list[TreeSource]] = {}
    for tree in trees_of(sample.sources):
        files.setdefault(tree.path, []).append(tree)
    total, uncut = 0.0, sample.selection.uncut().model_copy(update={"weight": (generator_weight,)})
    for path, trees in files.items():
        own = sample.replace(sources=tuple(trees), selection=uncut)
        recorded = stored.of(path) if stored else _from_runs(path, generator_weight, own)
        if recorded is None:
            recorded = sum(float(part.weights.sum()) for part in own.parts())
        total += recorded
    if not (np.isfinite(total) and total > 0):
        raise InputError(f"the generator weights sum to {total:g}, so no cross-section can be shared among them")
    return total


def _from_runs(path: str, generator_weight: str, uncut: Sample) -> float | None:
    """NanoAOD's record, which also counts the events that a skim has dropped."""
    if "Runs" not in tree_names(path):
        return None
    runs = TreeSource.open(path, "Runs")
    branches = {name.removesuffix("_"): name for name in runs.names.columns}
    if "genEventSumw" not in branches:
        return None
    weight, branch = parse(generator_weight), branches["genEventSumw"]
    if weight.kind == "constant":
        branch = f"{generator_weight} * {branches.get('genEventCount', branch)}"
    elif not _is_the_summed_weight(generator_weight, uncut):
        raise InputError(
            f"the Runs tree of {path} sums genWeight, not {generator_weight!r}. "
            "Give 'sum_of_weights', or move the other factors to 'weight'."
        )
    return float(Sample(runs, weight=branch).weights.sum())


def _is_the_summed_weight(text: str, uncut: Sample) -> bool:
    """It must equal ``genWeight``, or be a plain branch where the file has none of that name."""
    names = uncut.sources[0].names
    if text == "genWeight" or not names.resolve("genWeight"):
        return text not in uncut.selection.define and names.resolve(text) is not None
    first = uncut.replace(sources=(uncut.sources[0].part(0, min(len(uncut.sources[0]), 1000)),))
    return np.allclose(first.weights, first["genWeight"], rtol=1e-3, atol=0)
