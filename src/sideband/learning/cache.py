"""Finished trainings on disk, found again by everything that they depend on."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.core.recipe import Recipe
from sideband.learning import archive
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.task import Labelled, Task


def train_or_recall(classifier: Classifier, tasks: Sequence[Task], context: Context) -> list[Predictor]:
    """Train the tasks that the context's cache does not hold, and add them to it."""
    code = _code(classifier) if context.cache else None
    if context.cache is None or code is None:
        return list(classifier.train_many(tasks, context))
    paths = [context.cache / f"{_key(code, str(task.seed), [task.pool], task.rows)}.zip" for task in tasks]
    found: dict[Path, Predictor] = {}
    for path in paths:
        with suppress(InputError):  # absent or damaged, so it is trained again
            found[path] = classifier.restore(archive.read(path))
    lacking = {path: task for path, task in zip(paths, tasks, strict=True) if path not in found}
    if lacking:
        for path, predictor in zip(lacking, classifier.train_many(list(lacking.values()), context), strict=True):
            archive.write(path, predictor.state())
            found[path] = predictor
    return [found[path] for path in paths]


@dataclass(frozen=True)
class Resumable:
    """The long steps of a method, such as its bootstraps, of which a rerun repeats none that has finished."""

    key: str | None

    @classmethod
    def of(cls, recipe: Recipe, events: Sequence[Labelled], context: Context, *arrays: Array) -> Resumable:
        """For steps that depend on nothing but these, the seed and their name."""
        code = _code(recipe) if context.cache else None
        return cls(code and _key(code, str(context.seed), events, *arrays))

    def step(self, name: str, compute: Callable[[], Any], context: Context) -> Any:
        """What ``compute`` gives or has given, which must be JSON data and arrays."""
        if self.key is None or context.cache is None:
            return compute()
        path = context.cache / f"{_key(self.key, name, [])}.zip"
        with suppress(InputError):  # absent or damaged
            return archive.read(path)
        archive.write(path, result := compute())
        return result


def _code(recipe: Recipe) -> str | None:
    """What changes with an option, an edit of a plugin or an upgrade. None for a class in a notebook."""
    module = sys.modules.get(type(recipe).__module__.partition(".")[0])
    nested = [_code(each) for _, each in recipe if isinstance(each, Recipe)]
    if not getattr(module, "__file__", None) or None in nested:
        return None
    files = [Path(str(module.__file__))]  # type: ignore[union-attr]
    files += [file for folder in getattr(module, "__path__", []) for file in Path(folder).rglob("*.py")]
    packages = sorted(record.name for folder in sys.path for record in Path(folder).glob("*.dist-info"))
    return json.dumps(
        [recipe.describe(), nested, packages, sorted((str(file), file.stat().st_mtime_ns) for file in files)]
    )


def _key(code: str, name: str, events: Sequence[Labelled], *more: Array) -> str:
    digest, arrays = xxhash.xxh3_128(json.dumps([code, name]).encode()), list[Any](more)
    for each in events:
        arrays += [*vars(each).values(), *each.inputs.matrices(), each.inputs.conditions]
        arrays += [own.counts for own in each.inputs.particles]
    for array in (each for each in arrays if isinstance(each, np.ndarray)):
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
