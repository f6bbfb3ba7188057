"""From what users type, such as ``ttbar_*.root:Events``, to files and trees."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from sideband.core.errors import InputError, suggest
from sideband.core.output import PathLike


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", path) is not None


def expand(files: PathLike | Iterable[PathLike], folder: Path | None = None) -> list[tuple[str, str | None]]:
    """Each file and the tree named with it, in listed order with globs sorted. Paths start from ``folder``."""
    patterns = [files] if isinstance(files, str | os.PathLike) else list(files)
    found = [match for pattern in patterns for match in _matches(os.fspath(pattern), folder or Path())]
    if not found:
        raise InputError("no files are listed")
    return found


def _matches(text: str, folder: Path) -> list[tuple[str, str | None]]:
    if is_url(text):
        url = re.fullmatch(r"(.+\.root[^/:]*):(.+)", text)
        return [(url[1], url[2]) if url else (text, None)]
    # A colon may belong to the path or introduce the tree, so try the longest path first.
    splits = [(text, "")] + [(text[:at], text[at + 1 :]) for at in range(len(text) - 1, 0, -1) if text[at] == ":"]
    for pattern, tree in splits:
        pattern = os.path.expanduser(pattern)  # noqa: PTH111 (unlike Path's, it leaves an unknown ~name alone)
        literal = os.path.isfile(folder / pattern)  # noqa: PTH113 (unlike Path's, it takes any text)
        names = [pattern] if literal else sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
        if files := [str((folder / name).absolute()) for name in names if not (folder / name).is_dir()]:
            return [(file, tree.strip() or None) for file in files]
    wanted = folder / re.sub(r"(\.root):[^:]*$", r"\1", text)
    if os.path.isdir(wanted):  # noqa: PTH112
        raise InputError(f"{wanted} is a folder. For the files in it, write {text.rstrip('/')}/*.root")
    nearby = glob.glob("*.root", root_dir=wanted.parent)  # noqa: PTH207
    raise InputError(f"no file matches {wanted}. {suggest(wanted.name, sorted(nearby)) if nearby else ''}".strip())
