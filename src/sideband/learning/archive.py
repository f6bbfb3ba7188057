"""The model file's container: a zip of one JSON tree and the arrays that it points to."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from sideband import __version__
from sideband.core.errors import InputError, PluginError
from sideband.core.output import PathLike, atomic_file

FORMAT_VERSION = 1
MAX_BYTES = 2**31
MAX_JSON = 2**26


def write(path: PathLike, tree: Any) -> None:
    """Store JSON data in which any value may be a NumPy array. The same tree gives the same bytes."""
    entries: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise PluginError(f"a model's state must be JSON data and arrays of numbers, not {type(value).__name__}")
        name, buffer = f"arrays/{len(entries)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        entries[name] = buffer.getvalue()
        return {"$array": name}

    document = {"format": "sideband-model", "version": FORMAT_VERSION, "written_by": __version__, "model": tree}
    entries["model.json"] = json.dumps(document, default=encode, indent=1).encode()
    _require_small(path, {name: len(content) for name, content in entries.items()})
    with atomic_file(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: PathLike) -> Any:
    """The tree that ``write`` stored."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename: entry for entry in archive.infolist()}
            _require_small(path, {name: entry.file_size for name, entry in entries.items()})

            def content(name: str) -> bytes:
                """Of each entry once, and no more than it claims to have."""
                if (entry := entries.pop(name)).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("its compression is unknown")
                return archive.open(entry).read(entry.file_size)

            def decode(value: dict[str, Any]) -> Any:
                return np.load(io.BytesIO(content(value["$array"])), allow_pickle=False) if "$array" in value else value

            if (version := json.loads(text := content("model.json"))["version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has the newer format {version}, and this sideband reads up to {FORMAT_VERSION}. "
                    "Upgrade sideband."
                )
            return json.loads(text, object_hook=decode)["model"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # zipfile, zlib, json and NumPy's header parser raise a dozen kinds
        raise InputError(f"{path} is cut short, damaged or not a sideband model file ({error})") from error


def _require_small(path: PathLike, sizes: Mapping[str, int]) -> None:
    if sum(sizes.values()) > MAX_BYTES or sizes.get("model.json", 0) > MAX_JSON:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GiB, or {MAX_JSON // 2**20} MiB of JSON"
        )
