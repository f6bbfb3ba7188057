"""Reading and checking HistFactory workspaces.

pyhf's JSON schema says the same as these types, but takes ten times as long as a limit does.
"""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from sideband.core.errors import InputError, within
from sideband.core.options import explain
from sideband.core.output import PathLike

Workspace: TypeAlias = dict[str, Any]

T = TypeVar("T")
_Some: TypeAlias = Annotated[list[T], Field(min_length=1)]
_Number: TypeAlias = Annotated[float, Field(strict=True)]


class _Named(TypedDict):
    name: str


class _Counts(_Named):
    data: _Some[_Number]


class _Factor(_Named):
    type: Literal["normfactor", "shapefactor", "lumi"]
    data: None


class _Errors(_Counts):
    type: Literal["shapesys", "staterror"]


class _Normsys(_Named):
    type: Literal["normsys"]
    data: Annotated[dict[Literal["hi", "lo"], Annotated[_Number, Field(gt=0)]], Field(min_length=2)]


class _Histosys(_Named):
    type: Literal["histosys"]
    data: Annotated[dict[Literal["hi_data", "lo_data"], _Some[_Number]], Field(min_length=2)]


class _Sample(_Counts):
    modifiers: list[Annotated[_Factor | _Errors | _Normsys | _Histosys, Field(discriminator="type")]]


class _Channel(_Named):
    samples: _Some[_Sample]


class _Parameter(_Named, total=False):
    inits: _Some[_Number]
    auxdata: _Some[_Number]
    factors: _Some[_Number]
    sigmas: _Some[_Number]
    bounds: _Some[Annotated[list[_Number], Field(min_length=2, max_length=2)]]
    fixed: bool


class _Config(TypedDict):
    poi: str
    parameters: list[_Parameter]


class _Measurement(_Named):
    config: _Config


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
class _Workspace(TypedDict):
    channels: _Some[_Channel]
    observations: _Some[_Counts]
    measurements: _Some[_Measurement]
    version: Literal["1.0.0"]


_SCHEMA = TypeAdapter(_Workspace)


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error


def load_workspace(workspace: Workspace | PathLike) -> Workspace:
    """A workspace from a dict, a ``pyhf.Workspace`` or a file, checked against the HistFactory format."""
    is_path = isinstance(workspace, str | os.PathLike)
    document = read_json(workspace) if is_path else workspace  # type: ignore[arg-type]
    with within(str(workspace) if is_path else ""):
        if not isinstance(document, dict) or "channels" not in document:
            is_patch = isinstance(document, list) or (isinstance(document, dict) and "patches" in document)
            hint = " It looks like a patch, which goes after --patch." if is_patch else ""
            raise InputError(f"this is not a HistFactory workspace, since it has no 'channels'.{hint}")
        try:
            checked: Workspace = dict(_SCHEMA.validate_python(dict(document)))
        except ValidationError as error:
            raise InputError(f"this is not a valid HistFactory workspace: {explain(error)}") from None
        _check_bins(checked)
    return checked


def _check_bins(workspace: Workspace) -> None:
    observed = {observation["name"]: observation["data"] for observation in workspace["observations"]}
    _require_distinct(workspace["channels"], "channel")
    for channel in workspace["channels"]:
        with within(f"channel {channel['name']!r}"):
            _require_distinct(channel["samples"], "sample")
            if channel["name"] not in observed:
                raise InputError("it has no observation")
            data = observed[channel["name"]]
            if min(data) < 0:
                raise InputError("an observed count is negative")
            for sample in channel["samples"]:
                if len(sample["data"]) != len(data):
                    raise InputError(
                        f"{sample['name']!r} has {len(sample['data'])} bins, but the data have {len(data)}"
                    )


def _require_distinct(items: list[dict[str, Any]], what: str) -> None:
    name, count = Counter(item["name"] for item in items).most_common(1)[0]
    if count > 1:
        raise InputError(f"the {what} {name!r} appears {count} times")
