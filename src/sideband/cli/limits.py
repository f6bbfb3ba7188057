"""``sideband limit``."""

import glob
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import sideband as sb
from sideband.cli.terminal import working
from sideband.core.context import available_threads
from sideband.core.errors import within
from sideband.core.result import as_text
from sideband.inference.patches import Point, limits, read_points
from sideband.inference.results import BAND
from sideband.inference.workspace import read_json

_POINTS_PER_WORKER = 12  # fewer are done before a process has started


def print_limits(
    path: Path,
    patches: Sequence[str],
    cl: float,
    method: str,
    measurement: str | None,
    as_json: bool,
    workers: int | None,
    scheduler: str | None,
) -> None:
    backend = sb.backend(method, **({} if measurement is None else {"measurement": measurement}))
    sb.load_workspace(path)
    workspace = read_json(path)  # as it was written, since a patchset holds its digest
    if not patches:
        with within(str(path)), working(workers or 1, scheduler) as context:
            limit = backend.limit(workspace, cl=cl, context=context)
        print(json.dumps([Point(path.stem, limit=limit).summary()], indent=1) if as_json else limit)
        return
    files = (file for text in patches for file in sorted(glob.glob(text)) or [text])  # noqa: PTH207
    points = [point for file in files for point in read_points(Path(file), workspace)]
    quick = backend.name == "pyhf"
    local = 1 if scheduler else max(1, min(available_threads(), len(points) // (_POINTS_PER_WORKER if quick else 1)))
    with working(workers or local, scheduler) as context:
        points = list(limits(workspace, points, backend, cl, context))
    if as_json:
        print(json.dumps([point.summary() for point in points], indent=1))
    elif rows := [
        (point.name, each.cls_observed, each.cls_expected[2], each.observed, *each.expected)
        for point in points
        if (each := point.limit)
    ]:
        columns = ("", "CLs", "Expected CLs", "Observed limit", *BAND)
        print(as_text(sb.Table(f"CLs at μ = 1, and upper limits on μ at {100 * cl:g}% CL", columns, rows)))
    if failed := [point for point in points if point.error]:
        print(*(f"Error: {point.name}: {point.error}" for point in failed), sep="\n", file=sys.stderr)
        sys.exit(2)
