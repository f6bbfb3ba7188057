"""Friend trees: one row for each uncut entry of a sample."""

from collections.abc import Iterable, Mapping

import uproot

from sideband.core.arrays import Array
from sideband.core.output import PathLike, atomic_file


def write_friend(path: PathLike, tree: str, chunks: Iterable[Mapping[str, Array]]) -> int:
    """Write flat columns chunk by chunk as a TTree, which every version of ROOT reads. Return its length."""
    entries = 0
    with atomic_file(path) as temporary, uproot.recreate(temporary.open("w+b")) as file:
        written = None
        for columns in chunks:
            if written is None:
                written = file.mktree(tree, {name: values.dtype for name, values in columns.items()})
            if rows := len(next(iter(columns.values()))):
                written.extend(columns)
                entries += rows
    return entries
