"""Limits for many signal points, each a JSON patch of one workspace."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jsonpatch
import jsonpointer

from sideband.core.context import Context
from sideband.core.errors import InputError, SidebandError
from sideband.inference.backend import Backend
from sideband.inference.results import Limit
from sideband.inference.workspace import Workspace, read_json


@dataclass(frozen=True)
class Point:
    """A named patch, and then either its limit or the reason why it has none."""

    name: str
    patch: Sequence[Any] = ()
    limit: Limit | None = None
    error: str = ""

    def summary(self) -> dict[str, Any]:
        limit = self.limit.summary() if self.limit else {}
        names = {"cls_observed": "cls_observed", "cls_expected": "cls_expected"}
        names |= {"limit_observed": "observed", "limit_expected": "expected"}
        names |= {"limit_errors": "errors", "cls_errors": "cls_errors"} if limit.get("errors") else {}
        failure = {"error": self.error} if self.error else {}
        return {"name": self.name, **{key: limit.get(field) for key, field in names.items()}, **failure}


def read_points(path: Path, workspace: Workspace) -> list[Point]:
    """The one point of a patch file, or all those of a patchset. An unusable file is one failed point."""
    try:
        document = read_json(path)
        if isinstance(document, list):
            return [Point(path.stem, document)]
        try:
            points = [Point(str(each["metadata"]["name"]), list(each["patch"])) for each in document["patches"]]
            digest = document["metadata"].get("digests", {}).get("sha256")
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{path} is neither a JSON patch nor a patchset") from None
        own = hashlib.sha256(json.dumps(workspace, sort_keys=True, ensure_ascii=False).encode()).hexdigest()
        if digest not in (None, own):
            raise InputError(f"the patchset {path} does not apply: its digest is that of another workspace")
        if not points:
            raise InputError(f"the patchset {path} has no patches")
    except InputError as error:
        return [Point(path.stem, error=str(error))]
    return points


def limits(
    workspace: Workspace, points: Sequence[Point], backend: Backend, cl: float, context: Context
) -> Iterator[Point]:
    """Each point with its limit. A point that fails loses none of the others."""
    return context.map(partial(_limit, json.dumps(workspace), backend, cl), points, "Limits")


def _limit(workspace: str, backend: Backend, cl: float, point: Point, context: Context) -> Point:
    if point.error:
        return point
    try:
        patched = jsonpatch.apply_patch(json.loads(workspace), point.patch, in_place=True)
    except (
        jsonpatch.JsonPatchException,
        jsonpointer.JsonPointerException,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        reason = str(error).partition(" in {")[0][:160]
        return Point(point.name, error=f"the patch does not apply to this workspace: {reason}")
    try:
        return replace(point, patch=(), limit=backend.limit(patched, cl=cl, context=context))
    except SidebandError as error:
        return Point(point.name, error=str(error))
