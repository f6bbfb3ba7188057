"""A search's templates, filled under ``coffea.processor.Runner``."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from coffea.processor import ProcessorABC

from sideband.core.context import Context
from sideband.core.errors import InputError, require, within
from sideband.core.output import PathLike
from sideband.events.rootfile import TreeSource, trees_of
from sideband.events.source import Befriended, Borrowed, Source
from sideband.jobs.running import open_job, plan_search
from sideband.searching.filling import Filled, Filler, Reading
from sideband.searching.prepared import Prepared
from sideband.searching.search import Search


class SearchProcessor(ProcessorABC):  # type: ignore[misc]
    """Trains a job file's classifier when it is made, and then fills every region under every systematic.

    Run it on its ``fileset``. The output has the ``workspace`` (for several signals, ``workspaces`` by name), and
    ``result`` makes of it what ``sideband.run`` returns. A subclass may change the events before it passes them on.
    """

    def __init__(self, job: PathLike, *, context: Context | None = None) -> None:
        with within(str(job)):
            _, section, samples, context = open_job(Path(job), context)
            self._search: Search = plan_search(section, samples)
            self._prepared: dict[str, Prepared] = self._search.prepare(context)
        self._context = context
        self._datasets: dict[str, tuple[str, int, Filler, Reading]] = {}
        for signal, each in self._prepared.items():
            for number, reading in enumerate(each.readings):
                words = [signal] * (len(self._prepared) > 1) + [reading.sample.name, reading.sample.variation]
                name = " ".join(word for word in words if word != "nominal")
                self._datasets[name if name not in self._datasets else f"{name} {number}"] = (
                    signal,
                    number,
                    each.filler,
                    reading,
                )

    @property
    def fileset(self) -> dict[str, Any]:
        """A dataset for each sample, and for each variation that has trees of its own."""
        fileset: dict[str, Any] = {}
        for name, (*_, reading) in self._datasets.items():
            trees = [tree for tree in trees_of(reading.sample.sources) if len(tree)]
            if len(files := {tree.path: tree.tree for tree in trees}) < len(trees):
                raise InputError(f"{name!r} has two trees of one file, which coffea cannot take. Make two samples.")
            fileset |= {name: {"files": files}} if files else {}
        return fileset

    def process(self, events: Any) -> dict[str, Any]:
        facts = events.metadata
        require(facts["dataset"], self._datasets, "dataset in the search's fileset called")
        signal, number, filler, reading = self._datasets[facts["dataset"]]
        same = {
            tree.path: place
            for place, tree in enumerate(trees_of(reading.sample.sources))
            if (tree.uuid, tree.tree) == (facts["fileuuid"], facts["treename"])
        }
        if not same:
            raise InputError(f"{facts['filename']}:{facts['treename']} is no tree of {facts['dataset']!r} in the job")
        place = same.get(facts["filename"], next(iter(same.values())))  # another path may lead to a replica
        whole = reading.sample.sources[place]
        if len(events) != facts["entrystop"] - facts["entrystart"]:
            raise InputError("pass on all the events of a chunk, and put the selection in the job's 'cut'")
        part = reading.sample.replace(
            sources=(_borrowing(whole.part(facts["entrystart"], facts["entrystop"]), events),)
        )
        filled = filler.fill_part(replace(reading, sample=part), Context())
        return {"filled": {(signal, number): filled}, "entries": {(facts["dataset"], place): len(events)}}

    def postprocess(self, accumulator: dict[str, Any]) -> dict[str, Any]:
        workspaces = {
            name: each.workspace(self._sums(name, accumulator), self._context) for name, each in self._prepared.items()
        }
        return accumulator | (
            {"workspaces": workspaces} if len(workspaces) > 1 else {"workspace": workspaces.popitem()[1]}
        )

    def result(self, output: Any) -> Any:
        """The ``SearchResult`` or ``SignalScan``, with its limit and its report."""
        output = output[0] if isinstance(output, tuple) else output  # a Runner may add its metrics
        return self._search.conclude(self._prepared, lambda name: self._sums(name, output), self._context)

    def _sums(self, signal: str, output: Mapping[str, Any]) -> dict[str, Filled]:
        for name, (*_, reading) in self._datasets.items():
            for place, source in enumerate(reading.sample.sources):
                if (seen := output["entries"].get((name, place), 0)) != len(source):
                    raise InputError(
                        f"{source.label} has {len(source):,} entries, but {seen:,} were processed, "
                        f"so the yield of {name!r} would be wrong"
                    )
        own = self._prepared[signal]
        done = ((own.readings[number], filled) for (name, number), filled in output["filled"].items() if name == signal)
        return own.filler.combined(own.shifts, own.data, done)

    def __getstate__(self) -> dict[str, Any]:
        """Workers need the models and the samples, but not the training events."""
        return {key: value for key, value in vars(self).items() if key not in ("_search", "_prepared", "_context")}


def _borrowing(source: Source, events: Any) -> Source:
    if isinstance(source, Befriended):
        return replace(source, main=_borrowing(source.main, events))
    assert isinstance(source, TreeSource)
    return Borrowed(events, source)
