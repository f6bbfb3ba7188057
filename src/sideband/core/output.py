"""Output that appears whole or not at all."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from sideband.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
_UNFINISHED = ".sideband-results-"


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    """Raise if writing one of the outputs would replace one of the inputs."""
    existing = [output for output in outputs if output.exists()]
    for path in inputs:
        for output in existing:
            if Path(path).exists() and output.samefile(path):
                raise InputError(f"the output {output} is also an input. Choose another place for it.")


@contextmanager
def _scratch(folder: Path, target: Path, prefix: str = ".sideband-") -> Iterator[Path]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=prefix) as scratch:
            yield Path(scratch)
    except OSError as error:
        shown = re.sub(rf"{re.escape(_UNFINISHED)}\w+.", "", str(target))
        raise InputError(f"cannot write {shown}: {error.strerror or error}") from error


def require_writable(folder: Path) -> None:
    """Raise now, before any work is done, if results could not be written to this folder."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"cannot write to {folder}: {nearest} is not a folder that may be written to")


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces ``path`` once the block has succeeded."""
    target = Path(path)
    with _scratch(target.parent, target) as scratch:
        yield scratch / "output"
        (scratch / "output").replace(target)


@contextmanager
def atomic_folder(path: PathLike, inputs: Iterable[PathLike] = (), last: str = "") -> Iterator[Path]:
    """Yield a temporary folder. Its files move into ``path`` once the block has succeeded, ``last`` last."""
    target = Path(path)
    for left in target.glob(f"{_UNFINISHED}*"):  # by a run that was killed
        shutil.rmtree(left, ignore_errors=True)
    with _scratch(target, target, _UNFINISHED) as scratch:
        yield scratch
        names = [file.relative_to(scratch) for file in scratch.rglob("*") if file.is_file()]
        refuse_inputs((target / name for name in names), inputs)
        for name in names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        names.sort(key=lambda name: str(name) == last)
        with ThreadPoolExecutor(1) as thread:  # which Ctrl-C does not stop halfway
            thread.submit(lambda: [(scratch / name).replace(target / name) for name in names]).result()


def file_stems(names: Iterable[str]) -> list[str]:
    """A distinct, harmless file name for each of the user's names."""
    stems: dict[str, str] = {}
    for name in names:
        base = stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:80] or "unnamed"
        while stem.lower() in stems:
            stem = f"{base}_{len(stems)}" if stem == base else f"{stem}_"
        stems[stem.lower()] = stem
    return list(stems.values())
