"""``sideband.save``: a result's folder, which is replaced whole or not at all."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from sideband import __version__
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.output import PathLike, atomic_folder, refuse_inputs
from sideband.core.result import Result, json_ready

_LIBRARIES = ("numpy", "scipy", "uproot", "awkward", "pyhf", "xgboost", "xgboost-cpu", "torch", "correctionlib")


def save(
    result: Result,
    folder: PathLike,
    *,
    title: str = "sideband",
    record: Mapping[str, Any] | None = None,
    inputs: Iterable[PathLike] = (),
    context: Context | None = None,
) -> Path:
    """Write ``result.json``, ``report.html``, the plots as PDF and the result's other files. Return the report's path.

    ``record`` is added to ``result.json``, and none of the ``inputs`` is overwritten.
    """
    from sideband.report.page import write_page

    folder, inputs = Path(folder), list(inputs)
    record = {**(record or {}), "versions": _versions()}
    earlier = _listed(folder)
    with atomic_folder(folder, inputs, last="result.json") as scratch:
        for name, write in result.files().items():
            write(scratch / name)
        write_page(result.sections(), title, record, scratch, context or Context())
        files = sorted(path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file())
        document = json_ready({**result.summary(), **record, "files": files})
        (scratch / "result.json").write_text(json.dumps(document, indent=1) + "\n")
    for name in earlier - set(files):  # a file of an earlier run could pass for one of this run, or unblind it
        with suppress(OSError, InputError):
            refuse_inputs([folder / name], inputs)
            (folder / name).unlink()
    return folder / "report.html"


def _listed(folder: Path) -> set[str]:
    """The files that the result which is there now has written."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        there = {path.relative_to(folder).as_posix() for path in (*folder.glob("*"), *folder.glob("plots/*.pdf"))}
        return there & set(json.loads((folder / "result.json").read_bytes())["files"])
    return set()


def _versions() -> dict[str, str]:
    versions = {"sideband": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
