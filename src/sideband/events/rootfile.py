"""TTrees and RNTuples as sources."""

from __future__ import annotations

import re
import sys
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from sideband.core.errors import InputError, SidebandError, require, within
from sideband.events.names import Names, names_of
from sideband.events.paths import is_url
from sideband.events.source import Befriended, Source

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_BOOKKEEPING = re.compile(
    r"Runs|LuminosityBlocks|ParameterSets|Parentage|MetaData\w*|sumWeights|AnalysisTracking"  # CMS, ATLAS ntuples
    r"|##.*|DataHeader\w*|EventTag|POOL\w+|CollectionTree_\w+|.*LumiTuple"  # ATLAS xAOD, LHCb
)
# A job passes over its files several times. One cache for all of them keeps memory flat.
_ARRAYS = uproot.LRUArrayCache("100 MB")
_LONG = 20_000
_TURN = threading.RLock()


@contextmanager
def reading(what: str) -> Iterator[None]:
    """One thread at a time, since open files are shared. What uproot raises becomes an error that names the file."""
    try:
        with _TURN:
            yield
    except (SidebandError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).strip().split("\n\n")[0].split())[:200]
        raise InputError(f"cannot read {what}: {reason or type(error).__name__}") from error


def _stamp(path: str) -> tuple[int, ...]:
    if is_url(path):
        return ()
    with reading(path):
        status = Path(path).stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass
class _Open:
    """Closes a file once nothing holds this. uproot leaves that to the collector, and so runs out of descriptors."""

    directory: Any

    def __post_init__(self) -> None:
        weakref.finalize(self, self.directory.close)


@lru_cache(maxsize=16)
def _open(path: str, stamp: tuple[int, ...]) -> _Open:
    # The local handler takes a path literally, where fsspec would interpret its colons and brackets.
    options = {} if is_url(path) else {"handler": uproot.MultithreadedFileSource, "use_threads": False}
    with reading(f"{path} as a ROOT file"):
        directory = uproot.open({path: None}, array_cache=None, **options)
    if stamp and directory.file.fEND > stamp[1]:
        raise InputError(f"{path} is cut short: it has {stamp[1]:,} of {directory.file.fEND:,} bytes")
    return _Open(directory)


def open_file(path: str) -> Any:
    """The file's top directory. Recent files stay open until they change."""
    return _open(path, _stamp(path)).directory


def tree_names(path: str) -> list[str]:
    """The paths of a file's TTrees and RNTuples, each once however many cycles it has."""
    with reading(path):
        return [name for name, kind in open_file(path).classnames(cycle=False).items() if kind in _TREE_CLASSES]


@lru_cache(maxsize=16)
def _branches(path: str, tree: str, stamp: tuple[int, ...]) -> tuple[Any, dict[str, Any], _Open]:
    """A tree, its leaves by name and its file. No branch is interpreted, so one that uproot cannot read is harmless."""
    with reading(f"{path}:{tree}"):
        stored = (file := _open(path, stamp)).directory[tree]
        if isinstance(stored, uproot.TTree):
            leaves = {name: branch for name, branch in stored.iteritems() if not branch.branches}
        else:  # RNTuple.keys() takes time quadratic in the number of fields
            fields = {field.path: field for field in stored.all_fields if field.path is not None}
            parents = {name.removesuffix(f".{field.name}") for name, field in fields.items() if not field.top_level}
            leaves = {name: field for name, field in fields.items() if name not in parents}
            leaves = {name: field for name, field in leaves.items() if not re.match(r"_collection\d+\.", name)}
    return stored, leaves, file


@lru_cache(maxsize=2**16)
def _described(path: str, tree: str, stamp: tuple[int, ...]) -> tuple[Names, int, str]:
    """A tree's names, entries and UUID. They outlast its branches, which in NanoAOD take 15 MB and 0.2 s."""
    stored, leaves, _ = _branches(path, tree, stamp)
    with reading(f"{path}:{tree}"):
        return names_of(tuple(map(sys.intern, leaves))), int(stored.num_entries), str(stored.file.uuid)


@lru_cache(maxsize=3)  # a tree and its friends
def _kept(path: str, tree: str, stamp: tuple[int, ...]) -> dict[str, tuple[int, ak.Array]]:
    """The latest long basket of each branch, and its first entry."""
    return {}


def _long_baskets(branch: Any, start: int, stop: int) -> list[tuple[int, int]]:
    """Those at the two ends of a range that have many entries outside it."""
    if start == stop:
        return []
    if isinstance(branch, uproot.TBranch):
        edges = branch.entry_offsets
    else:
        edges = [*(cluster.num_first_entry for cluster in branch.ntuple.cluster_summaries), branch.num_entries]
    ends = dict.fromkeys(bisect_right(edges, entry) for entry in (start, stop - 1))
    return [(edges[at - 1], edges[at]) for at in ends if max(start - edges[at - 1], edges[at] - stop) > _LONG]


@dataclass(frozen=True)
class TreeSource(Source):
    """A range of entries of one tree in one file."""

    path: str
    tree: str
    uuid: str
    start: int
    stop: int
    twin_of: str = ""
    """The identity of a tree that has the same events, entry by entry."""

    @classmethod
    def open(cls, path: str, tree: str | None = None) -> TreeSource:
        """All of a tree. Without a name, the file's one event tree."""
        trees = tree_names(path)
        if tree is None:
            events = [name for name in trees if not _BOOKKEEPING.fullmatch(name)] or trees
            if len(events) != 1:
                choice = f"Name one, as in {Path(path).name}:{events[0]}." if events else ""
                raise InputError(f"{path} has {len(events)} event trees {events[:12] or ''}. {choice}".strip())
            tree = events[0]
        tree = tree.strip("/")
        with within(path):
            require(re.sub(r";\d+$", "", tree), trees, "tree")
        _, entries, uuid = _described(path, tree, _stamp(path))
        return cls(path, tree, uuid, 0, entries)

    @property
    def label(self) -> str:
        return f"{self.path}:{self.tree}"

    @property
    def identity(self) -> str:
        return self.twin_of or f"{self.uuid}:{self.tree.partition(';')[0]}"

    @property
    def names(self) -> Names:
        return _described(self.path, self.tree, _stamp(self.path))[0]

    def branch(self, name: str) -> Any:
        """uproot's branch or field."""
        stored, leaves, _ = _branches(self.path, self.tree, _stamp(self.path))
        if str(stored.file.uuid) != self.uuid:
            raise InputError(f"{self.path} was replaced after it was opened. Read it again.")
        if name not in leaves:
            with within(self.label):
                require(name, leaves, "branch")
        return leaves[name]

    def type_name(self, name: str) -> str:
        """The branch's type, as C++ would write it."""
        try:
            return str(self.branch(name).typename)
        except Exception:  # whatever stops uproot from interpreting this one branch
            return "unreadable"

    def read(self, name: str) -> ak.Array:
        if (array := _ARRAYS.get(key := (self, name, _stamp(self.path)))) is None:
            array = _ARRAYS[key] = self._read(name)
        return array

    def _read(self, name: str) -> ak.Array:
        """A basket or cluster that reaches far beyond these entries is kept, since the next chunk needs it too."""
        with reading(f"the branch {name!r}"):
            branch, start, pieces = self.branch(name), self.start, []
            kept = _kept(self.path, self.tree, _stamp(self.path))
            for first, last in _long_baskets(branch, self.start, self.stop):
                if start < first:
                    pieces.append(branch.array(entry_start=start, entry_stop=first))
                if (basket := kept.get(name)) is None or basket[0] != first:
                    basket = kept[name] = first, branch.array(entry_start=first, entry_stop=last)
                pieces.append(basket[1][max(start - first, 0) : self.stop - first])
                start = last
            if start < self.stop or not pieces:
                pieces.append(branch.array(entry_start=start, entry_stop=self.stop))
        return pieces[0] if len(pieces) == 1 else ak.concatenate(pieces)

    def part(self, start: int, stop: int) -> Source:
        return replace(self, start=self.start + start, stop=self.start + stop)


def trees_of(sources: Iterable[Source], friends: bool = False) -> list[TreeSource]:
    """The trees among some sources."""
    found = []
    for source in sources:
        if isinstance(source, Befriended):
            found += trees_of([source.main, *source.friend * friends], friends)
        elif isinstance(source, TreeSource):
            found.append(source)
    return found
