"""The model file's container: a zip of one JSON tree and the arrays that it points to."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from sideband import __version__
from sideband.core.errors import InputError, PluginError
from sideband.core.output import PathLike, atomic_file

FORMAT_VERSION = 1
MAX_BYTES = 2**31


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
    with atomic_file(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read(path: PathLike) -> Any:
    """The tree that ``write`` stored."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GiB")
            text = archive.read("model.json")
            if (version := json.loads(text)["version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has the newer format {version}, and this sideband reads up to {FORMAT_VERSION}. "
                    "Upgrade sideband."
                )
            arrays = {
                name: np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        return json.loads(text, object_hook=lambda v: arrays[v["$array"]] if "$array" in v else v)["model"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
        MemoryError,
    ) as error:
        raise InputError(f"{path} is cut short, damaged or not a sideband model file ({error})") from error
