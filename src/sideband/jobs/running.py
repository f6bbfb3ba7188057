"""``sideband.run``: a job file from start to finish."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch
from pathlib import Path
from typing import Any

from sideband.core.context import Context
from sideband.core.errors import InputError, within
from sideband.core.options import Options
from sideband.core.output import PathLike, require_writable
from sideband.core.recipe import Recipe
from sideband.core.result import Result
from sideband.jobs.jobfile import read_yaml
from sideband.jobs.samples import Samples
from sideband.jobs.schema import AnomaliesKeys, ClassifyKeys, Job, ReweightKeys, SearchKeys, UnfoldKeys
from sideband.learning.classifying import ClassifyOptions, classify
from sideband.report.saving import save
from sideband.searching.options import Train
from sideband.searching.search import Search
from sideband.weighting.closure import ReweightOptions, reweight
from sideband.weighting.unfolding import unfold


def run(job: PathLike, out: PathLike | None = None, *, context: Context | None = None) -> Any:
    """Run a job file and return its result. With ``out``, also write the report and all files to that folder.

    Finished trainings are then kept there too, so a rerun with other systematics or bins does not repeat them.
    The seed is the job's.
    """
    path = Path(job)
    with within(str(path)):
        stated, section, samples, context = open_job(path, context)
        if out is not None:
            require_writable(Path(out))
            context = replace(context, cache=context.cache or Path(out) / ".trainings")
        result = _run(section, samples, context)
    if out is not None:
        record, inputs = {"job": stated, "seed": context.seed}, [str(path), *samples.paths()]
        save(result, out, title=f"sideband: {path.name}", record=record, inputs=inputs, context=context)
    return result


def open_job(path: Path, context: Context | None) -> tuple[Any, Any, Samples, Context]:
    """What the file states, its section, its samples, and the context with its seed."""
    keys = Job(**(stated := read_yaml(path)))
    section = _with_folds(keys.section, keys.folds) if "folds" in keys.model_fields_set else keys.section
    return stated, section, Samples(keys, path.parent), replace(context or Context(), seed=keys.seed)


def _with_folds(options: Any, folds: int) -> Any:
    """The top's number of folds goes to the section, or to the method in it that has folds, unless that has its own."""
    if "folds" in type(options).model_fields:
        return options if "folds" in options.model_fields_set else options.model_copy(update={"folds": folds})
    nested = {key: _with_folds(each, folds) for key, each in options if isinstance(each, Recipe)}
    return options.model_copy(update=nested)


@singledispatch
def _run(keys: Any, samples: Samples, context: Context) -> Result:
    raise NotImplementedError


def _options(keys: Options, kind: type[Options]) -> dict[str, Any]:
    return {key: getattr(keys, key) for key in kind.model_fields}


def plan_search(keys: Any, samples: Samples) -> Search:
    if not isinstance(keys, SearchKeys):
        raise InputError("it has no 'search' section")
    signals, backgrounds, data = samples.processes(keys.signal, keys.backgrounds, keys.data)
    if len(data) > 1:
        data = {"data": data}
    trained = samples.processes(keys.train.signal or (), keys.train.backgrounds or ())
    train = Train(signal=trained[0] or None, backgrounds=trained[1] or None, cut=keys.train.cut)
    return Search.plan(signals, backgrounds, data, keys.model_copy(update={"train": train}))


@_run.register
def _search(keys: SearchKeys, samples: Samples, context: Context) -> Result:
    return plan_search(keys, samples).run(context)


@_run.register
def _classify(keys: ClassifyKeys, samples: Samples, context: Context) -> Result:
    options = _options(keys, ClassifyOptions)
    signal, backgrounds, mixed = samples.processes(keys.signal, keys.backgrounds, list(keys.mixtures))
    mixtures = {name: (mixed[name], fraction) for name, fraction in keys.mixtures.items()}
    return classify(signal or None, backgrounds or None, mixtures=mixtures or None, context=context, **options)


@_run.register
def _reweight(keys: ReweightKeys, samples: Samples, context: Context) -> Result:
    source, target, data = (each or None for each in samples.processes(keys.source, keys.target, keys.data))
    return reweight(source, target, data=data, context=context, **_options(keys, ReweightOptions))


@_run.register
def _unfold(keys: UnfoldKeys, samples: Samples, context: Context) -> Result:
    simulation, background = samples.processes(keys.simulation, keys.background)
    (data,), (truth,) = samples.processes(keys.data), samples.processes(keys.truth)
    return unfold(simulation, data, background or None, truth or None, keys, context)


@_run.register
def _anomalies(keys: AnomaliesKeys, samples: Samples, context: Context) -> Result:
    data, reference, signal = samples.processes(keys.data, keys.reference, keys.signal)
    return keys.detector.search(data, reference=reference or None, signal=signal or None, context=context)
