"""A job's samples: each one's keys laid over those of its era and of the top, and then read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sideband.core.errors import InputError, require, within
from sideband.events.derived import from_data
from sideband.events.reading import Reading
from sideband.events.rootfile import trees_of
from sideband.events.sample import Sample, as_samples
from sideband.jobs.schema import Job, Layer, ModelKeys, SampleKeys
from sideband.loading import load

_FOR_SIMULATION = {"weight", "generator_weight", "sum_of_weights"}


class Samples:
    """Reads each sample once, when a section first names it."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._job, self._folder = job, folder
        self._read: dict[str, Any] = {}
        self._models: dict[str, Any] = {}
        merged: dict[str, list[str]] = {}
        for name, keys in job.samples.items():
            if keys.process is not None:
                if keys.process in job.samples and job.samples[keys.process].process != keys.process:
                    raise InputError(f"{keys.process!r} is both a process and a sample that is not part of it")
                merged.setdefault(keys.process, []).append(name)
        self._processes = {name: [name] for name in job.samples} | merged
        self._data = set(self._names(job.data))

    def _names(self, stated: Iterable[str]) -> list[str]:
        """The samples that are named, alone or as a process."""
        names: list[str] = []
        for name in stated:
            require(name, self._processes, "sample or process")
            names += self._processes[name]
        return names

    def processes(self, *roles: Sequence[str]) -> list[dict[str, dict[str, Any]]]:
        """For each role, the samples of each process that it lists."""
        names = self._names(name for role in roles for name in role)
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"the sample {twice[0]!r} is named twice, so its events would count twice")
        return [
            {stated: {name: self._sample(name) for name in self._processes[stated]} for stated in role}
            for role in roles
        ]

    def paths(self) -> set[str]:
        """Of the files that have been read."""
        return {
            tree.path for sample in as_samples(list(self._read.values())) for tree in trees_of(sample.sources, True)
        } | set(self._models)

    def _sample(self, name: str) -> Sample | list[Sample]:
        if name not in self._read:
            keys = self._job.samples[name]
            with within(f"sample {name!r}"):
                self._read[name] = (
                    self._derive(keys) if keys.from_data else self._reading(name).read(keys.files, self._folder)
                )
        return self._read[name]

    def _derive(self, keys: SampleKeys) -> list[Sample]:
        if nested := [n for n in self._names([*keys.from_data, *keys.subtract]) if self._job.samples[n].from_data]:
            raise InputError(f"{nested[0]!r} is itself taken from data. Name samples that have files.")
        data, subtract = self.processes(keys.from_data, keys.subtract)
        return from_data(data, subtract=subtract, define=keys.define, cut=keys.cut, weight=keys.weight)

    def _reading(self, name: str) -> Reading:
        job, own = self._job, self._job.samples[name]
        if own.era is not None and job.eras:
            require(own.era, job.eras, "era")
        options: dict[str, Any] = {"define": {}, "corrections": {}, "models": {}, "cut": (), "weight": ()}
        for layer in (job, job.eras.get(own.era or "") or Layer(), own):
            skipped = set(_FOR_SIMULATION if name in self._data else {"lumi_mask"})
            skipped |= {"sum_of_weights"} if own.cross_section is None else set()
            for key in Layer.model_fields:
                if (value := getattr(layer, key)) is not None and (layer is own or key not in skipped):
                    if key in ("cut", "weight"):
                        value = options[key] + value
                    options[key] = options[key] | value if isinstance(value, dict) else value
        options["corrections"] = {key: self._path(place) for key, place in options["corrections"].items()}
        models = {
            key: ModelKeys(file=each) if isinstance(each, str) else each for key, each in options["models"].items()
        }
        options["models"] = {key: dict(each) | {"file": self._model(each.file)} for key, each in models.items()}
        if "lumi_mask" in options:
            options["lumi_mask"] = self._path(options["lumi_mask"])
        if ".py:" in options.get("prepare", ""):
            options["prepare"] = self._path(options["prepare"])
        stated = {key: getattr(own, key) for key in ("friends", "cross_section", "mass")}
        return Reading(name=name, era=own.era or "", **stated, **options)

    def _model(self, file: str) -> Any:
        if (path := self._path(file)) not in self._models:
            self._models[path] = load(path)
        return self._models[path]

    def _path(self, text: str) -> str:
        return str((self._folder / Path(text).expanduser()).absolute())
