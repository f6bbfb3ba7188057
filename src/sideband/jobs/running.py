"""``sideband.run``: a job file from start to finish."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from sideband.core.context import Context
from sideband.core.errors import within
from sideband.core.output import PathLike, require_writable
from sideband.core.result import Result
from sideband.jobs.jobfile import read_yaml
from sideband.jobs.samples import Samples
from sideband.jobs.schema import ClassifyKeys, Job, SearchKeys
from sideband.learning.classifying import ClassifyOptions, classify
from sideband.report.saving import save
from sideband.searching.options import Train
from sideband.searching.search import Search


def run(job: PathLike, out: PathLike | None = None, *, context: Context | None = None) -> Any:
    """Run a job file and return its result. With ``out``, also write the report and all files to that folder.

    Finished trainings are then kept there too, so a rerun with other systematics or bins does not repeat them.
    The seed is the job's.
    """
    path = Path(job)
    with within(str(path)):
        stated = read_yaml(path)
        keys = Job(**stated)
        samples = Samples(keys, path.parent)
        context = replace(context or Context(), seed=keys.seed)
        if out is not None:
            require_writable(Path(out))
            context = replace(context, cache=context.cache or Path(out) / ".trainings")
        section: Any = keys.search or keys.classify
        if "folds" not in section.model_fields_set:
            section = section.model_copy(update={"folds": keys.folds})
        result = _search(section, samples, context) if keys.search else _classify(section, samples, context)
    if out is not None:
        record, inputs = {"job": stated, "seed": keys.seed}, [str(path), *samples.paths()]
        save(result, out, title=f"sideband: {path.name}", record=record, inputs=inputs, context=context)
    return result


def _search(keys: SearchKeys, samples: Samples, context: Context) -> Result:
    signals, backgrounds, data = samples.processes(keys.signal, keys.backgrounds, keys.data)
    if len(data) > 1:
        data = {"data": data}
    trained = samples.processes(keys.train.signal or (), keys.train.backgrounds or ())
    train = Train(signal=trained[0] or None, backgrounds=trained[1] or None, cut=keys.train.cut)
    return Search.plan(signals, backgrounds, data, keys.model_copy(update={"train": train})).run(context)


def _classify(keys: ClassifyKeys, samples: Samples, context: Context) -> Result:
    options = {key: getattr(keys, key) for key in ClassifyOptions.model_fields}
    signal, backgrounds, mixed = samples.processes(keys.signal, keys.backgrounds, list(keys.mixtures))
    mixtures = {name: (mixed[name], fraction) for name, fraction in keys.mixtures.items()}
    return classify(signal or None, backgrounds or None, mixtures=mixtures or None, context=context, **options)
