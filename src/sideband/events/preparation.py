"""The user's own function, which adds columns to each chunk where expressions run out."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import awkward as ak

from sideband.core.errors import InputError, SidebandError, require, within
from sideband.events.frame import Frame
from sideband.events.names import canonical
from sideband.events.objects import Value
from sideband.events.source import ArraySource


class Events:
    """What the function receives: ``events.Jet_pt`` or ``events["any expression"]`` is an awkward array."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return self._frame.length

    def __getitem__(self, expression: str) -> ak.Array:
        return self._frame.awkward(expression)

    def __getattr__(self, name: str) -> ak.Array:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    @property
    def fields(self) -> list[str]:
        """The names of the stored branches."""
        return list(self._frame.names.columns)


def prepare(function: Callable[..., Any], frame: Frame, sample: str, variation: str) -> dict[str, Value]:
    """The columns that the function returns for these events."""
    with within(f"'prepare' on {sample!r} ({variation})"):
        with _users_code():
            columns = function(Events(frame), sample, variation)
        if not isinstance(columns, Mapping):
            raise InputError(f"it must return a dict of columns, not {type(columns).__name__}")
        values: dict[str, Value] = {}
        for name, column in columns.items():
            with within(f"the column {name!r}"):
                source = ArraySource({str(name): column})
                if len(source) != frame.length:
                    raise InputError(f"it has {len(source):,} rows for {frame.length:,} events")
                values |= {canonical(member): source.value(member) for member in source.names.columns}
        return values


@contextmanager
def _users_code() -> Iterator[None]:
    try:
        yield
    except SidebandError:
        raise
    except Exception as error:
        ours = (__file__, "<frozen ", importlib.__file__)
        calls = [call for call in traceback.extract_tb(error.__traceback__) if not call.filename.startswith(ours)]
        calls = [call for call in calls if not call.filename.endswith("contextlib.py")]
        place = f"{calls[0].filename}, line {calls[0].lineno}: " if calls else ""
        raise InputError(f"{place}{type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class NamedFunction:
    """``file.py:function`` or ``package.module:function``, which each worker imports for itself."""

    place: str

    def find(self) -> Callable[..., Any]:
        module, _, name = self.place.rpartition(":")
        if not module:
            raise InputError(f"name the file and the function, as in analysis.py:prepare, not {self.place!r}")
        if module.endswith(".py") and not Path(module).is_file():
            raise InputError(f"there is no file {module}")
        with _users_code():
            if module.endswith(".py"):
                found = _run(Path(module).absolute(), Path(module).stat().st_mtime_ns)
            else:
                found = importlib.import_module(module)
        with within(module):
            require(name, (key for key, value in vars(found).items() if callable(value)), "function")
        return getattr(found, name)

    def __call__(self, *arguments: Any) -> Any:
        return self.find()(*arguments)


@lru_cache(maxsize=16)
def _run(path: Path, changed: int) -> Any:
    """Import a file, which may import its neighbours as a script would."""
    spec: Any = importlib.util.spec_from_file_location(f"_sideband_user_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec.loader.exec_module(module)
    return module
