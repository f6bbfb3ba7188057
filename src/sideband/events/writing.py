"""Friend trees: one row for each uncut entry of a sample."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import uproot

from sideband.core.arrays import Array
from sideband.core.errors import InputError
from sideband.core.output import PathLike, atomic_file
from sideband.events.rootfile import open_file

_QUICK = uproot.LZ4(1)  # five times faster than the default, for a fifth more space


def require_friend_or_nothing(path: Path, tree: str) -> None:
    """Raise if writing a friend tree there would replace anything but an earlier one."""
    if path.is_file() and path.stat().st_size:
        with suppress(InputError):
            if open_file(str(path.absolute())).keys(cycle=False) == [tree]:
                return
        raise InputError(
            f"{path} holds something other than {tree}, which would be lost. Remove it, or write elsewhere."
        )


def write_friend(path: PathLike, tree: str, chunks: Iterable[Mapping[str, Array]]) -> int:
    """Write flat columns chunk by chunk as a TTree, which older versions of ROOT read too. Return its length."""
    entries = 0
    with atomic_file(path) as temporary, uproot.recreate(temporary.open("w+b"), compression=_QUICK) as file:
        written = None
        for columns in chunks:
            if written is None:
                written = file.mktree(tree, {name: values.dtype for name, values in columns.items()})
            if rows := len(next(iter(columns.values()))):
                written.extend(columns)
                entries += rows
    return entries
