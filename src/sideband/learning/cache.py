"""Finished trainings on disk, found again by everything that they depend on."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from sideband.core.context import Context
from sideband.core.errors import InputError
from sideband.learning import archive
from sideband.learning.classifier import Classifier, Predictor
from sideband.learning.task import Task


def train_or_recall(classifier: Classifier, tasks: Sequence[Task], context: Context) -> list[Predictor]:
    """Train the tasks that the context's cache does not hold, and add them to it."""
    code = _code(classifier) if context.cache else None
    if context.cache is None or code is None:
        return classifier.train_many(tasks, context)
    paths = [context.cache / f"{_key(classifier, code, task)}.zip" for task in tasks]
    found: dict[Path, Predictor] = {}
    for path in paths:
        try:
            found[path] = classifier.restore(archive.read(path))
        except InputError:  # absent or damaged, so it is trained again
            continue
    lacking = {path: task for path, task in zip(paths, tasks, strict=True) if path not in found}
    trained = classifier.train_many(list(lacking.values()), context) if lacking else []
    for path, predictor in zip(lacking, trained, strict=True):
        archive.write(path, predictor.state())
        found[path] = predictor
    return [found[path] for path in paths]


def _code(classifier: Classifier) -> str | None:
    """What changes when the plugin is edited or a package is upgraded. None for a class in a notebook."""
    module = sys.modules.get(type(classifier).__module__.partition(".")[0])
    if not getattr(module, "__file__", None):
        return None
    files = [Path(str(module.__file__))]  # type: ignore[union-attr]
    files += [file for folder in getattr(module, "__path__", []) for file in Path(folder).rglob("*.py")]
    packages = sorted(record.name for folder in sys.path for record in Path(folder).glob("*.dist-info"))
    return json.dumps([packages, sorted((str(file), file.stat().st_mtime_ns) for file in files)])


def _key(classifier: Classifier, code: str, task: Task) -> str:
    digest = xxhash.xxh3_128(json.dumps([code, classifier.describe(), task.seed]).encode())
    pool = task.pool
    counts = (each.counts for each in pool.inputs.particles)
    fractions: tuple[np.ndarray, ...] = () if pool.fractions is None else (pool.fractions,)
    fractions += () if pool.inputs.conditions is None else (pool.inputs.conditions,)
    for array in (task.rows, *fractions, pool.labels, pool.weights, pool.ids, *pool.inputs.matrices(), *counts):
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
