"""Anomaly scores of single events: the model, and the most unusual events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import PluginError
from sideband.core.histograms import even_edges, histogram, sums
from sideband.core.result import Result
from sideband.core.sections import Histograms, Panels, Section, Table
from sideband.events.sample import Sample
from sideband.events.writing import write_friend
from sideband.learning.classifier import Predictor
from sideband.learning.detector import Detector, OutlierDetector
from sideband.learning.fitted import Fitted
from sideband.learning.inputs import Inputs
from sideband.learning.task import Labelled


@dataclass(frozen=True, repr=False, eq=False)
class Scorer(Fitted):
    """Gives each event a score, which is high if the event is unusual."""

    kind = "detector"

    detector: OutlierDetector
    predictor: Predictor

    @property
    def recipe(self) -> OutlierDetector:
        return self.detector

    @property
    def holds_out(self) -> bool:
        return False

    def score(self, events: Any, *, context: Context | None = None) -> Array:
        """Of each event of a Sample, an awkward array or NanoEvents."""
        return self.values(events, True, context)

    def predict(self, inputs: Inputs, ids: Array | None, context: Context) -> Array:
        scores = np.asarray(self.predictor.predict(inputs, context) if len(inputs) else (), dtype=np.float64)
        if scores.shape != (len(inputs),) or not np.isfinite(scores).all():
            raise PluginError(f"the detector {self.detector.name!r} must give each event one finite score")
        return scores

    def _state(self) -> dict[str, Any]:
        return {"predictor": self.predictor.state()}

    @classmethod
    def _restore(cls, state: Mapping[str, Any], **shared: Any) -> Self:
        detector = Detector.from_description(state["recipe"])
        return cls(detector, detector.restore(state["predictor"]), **shared)


def find_outliers(detector: OutlierDetector, data: list[Sample], reference: list[Sample], context: Context) -> Outliers:
    wanted = detector.wanted()
    shown = wanted.collect(data, context)
    normal = wanted.collect(reference, context) if reference else shown
    for name, events in (("the data", shown), ("the reference", normal)):
        events.require_total(name)
    predictor = detector.train(replace(normal, weights=np.abs(normal.weights)), context)
    model = Scorer(detector, predictor, **Fitted.recalling(wanted, [*data, *reference], normal))
    parts = [part for sample in data for part in sample.parts(context.chunk_size)]
    scores, top = zip(*context.map(partial(_score, model), parts, "Scoring"), strict=True)
    unusual = sorted((event for each in top for event in each), key=lambda event: -event["score"])[: detector.top]
    return Outliers(model, np.concatenate(scores), unusual, data, shown, normal if reference else None, context)


def _score(model: Scorer, part: Sample, context: Context) -> tuple[Array, list[dict[str, Any]]]:
    with part.open() as chunk:
        scores = model.predict(inputs := model.inputs(chunk), None, context)
        entries, ids = np.flatnonzero(chunk.passes), {text: chunk.stored.flat(text).values for text in chunk.rule}
        return scores, [
            {
                "score": float(scores[row]),
                "id": {text: values[entries[row]].item() for text, values in ids.items()},
                "file": chunk.source.label,
                "entry": int(chunk.source.start + entries[row]),
                "features": dict(zip(model.detector.features, inputs.features[row].tolist(), strict=True)),
            }
            for row in np.argsort(-scores, kind="stable")[: model.detector.top]
        ]


@dataclass(frozen=True, repr=False)
class Outliers(Result):
    model: Scorer
    scores: Array
    """Of the data's selected events."""
    unusual: Sequence[Mapping[str, Any]]
    """The highest scores, each with its event's id, file, entry and features."""
    data: Sequence[Sample]
    shown: Labelled
    reference: Labelled | None
    context: Context

    local_z = global_z = global_p = None
    warnings = ()

    def summary(self) -> dict[str, Any]:
        return {
            "local_z": None,
            "global_z": None,
            "global_p": None,
            "warnings": [],
            "events": len(self.scores),
            "unusual": self.unusual,
        }

    def files(self) -> dict[str, Callable[[Path], object]]:
        uncut = (each.replace(selection=each.selection.uncut()) for each in self.data)
        chunks = ({"score": scores} for each in uncut for scores in self.model.chunks(each, True, self.context))
        return {"model.sb": self.model.save, "scores.root": lambda path: write_friend(path, "scores", chunks)}

    def tables(self) -> list[Table]:
        features = self.model.detector.features[:6]
        rows = [
            (
                event["score"],
                ":".join(map(str, event["id"].values())) or f"entry {event['entry']} of {Path(event['file']).name}",
                *(event["features"][text] for text in features),
            )
            for event in self.unusual[:50]
        ]
        return [Table("The most unusual events", ("Score", "Event", *features), rows)]

    def sections(self) -> list[Section]:
        sets = {"Data": self.shown} | ({} if self.reference is None else {"Reference": self.reference})
        scores = {name: self.model.predict(each.inputs, None, self.context) for name, each in sets.items()}
        edges = np.linspace(scores["Data"].min(), np.nextafter(scores["Data"].max(), np.inf) + 1e-9, 51)
        lines = {name: _shape(edges, "Score", scores[name], each.weights) for name, each in sets.items()}
        weights = {"All": self.shown.weights}
        weights["Highest 1%"] = self.shown.weights * (scores["Data"] >= np.quantile(scores["Data"], 0.99))
        panels = [
            Histograms(
                text, {n: _shape(even_edges(values), text, values, w) for n, w in weights.items()}, y_label="Share"
            )
            for text, values in zip(self.model.detector.features[:24], self.shown.inputs.features.T, strict=False)
        ]
        text = "A score only ranks events. Every sample has a most unusual event, so there is no p-value."
        plots: list[Any] = [
            Histograms("Scores", lines, y_label="Share", log_y=True),
            Panels("The highest scores", panels),
        ]
        return [Section("Result", text, [*self.tables(), *plots])]


def _shape(edges: Array, label: str, values: Array, weights: Array) -> Any:
    return histogram(edges, label, *sums(edges, values, weights / weights.sum()))
