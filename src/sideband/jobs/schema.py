"""The keys of a job file."""

from __future__ import annotations

from typing import Any

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from sideband.core.errors import InputError
from sideband.core.options import Expression, Options, Several
from sideband.events.normalisation import StoredSum
from sideband.learning.classifying import ClassifyOptions
from sideband.learning.detector import Detector
from sideband.learning.training import Folds
from sideband.searching.options import SearchOptions, Train
from sideband.weighting.closure import ReweightOptions
from sideband.weighting.unfolding import UnfoldOptions

SECTIONS = ("search", "classify", "reweight", "unfold", "anomalies")


class ModelKeys(Options):
    file: str
    unseen: bool = False
    at: float | None = None


class Layer(Options):
    """The keys that may stand at the top, in an era and in a sample. ``sideband.read`` explains them."""

    tree: str | None = None
    ids: Several[str] | None = None
    define: dict[str, Expression] = {}
    cut: Several[Expression] = ()
    weight: Several[str] = ()
    generator_weight: str | None = None
    missing: Several[float] | None = None
    corrections: dict[str, str] = {}
    models: dict[str, str | ModelKeys] = {}
    lumi_mask: str | None = None
    prepare: str | None = None
    luminosity: PositiveFloat | None = None
    sum_of_weights: StoredSum | PositiveFloat | None = None


class SampleKeys(Layer):
    files: Several[str] = ()
    friends: Several[str] | dict[str, Several[str]] = ()
    cross_section: PositiveFloat | None = None
    mass: float | None = None
    era: str | None = None
    process: str | None = None
    """Samples with the same process are merged, and go by that name."""
    from_data: Several[str] = ()
    """The data that a background is taken from, in place of files."""
    subtract: Several[str] = ()
    """The simulation that is subtracted from those data."""

    @model_validator(mode="before")
    @classmethod
    def _files_alone(cls, keys: Any) -> Any:
        return {"files": keys} if isinstance(keys, str | list) else keys

    @model_validator(mode="after")
    def _files_or_data(self) -> SampleKeys:
        if bool(self.files) == bool(self.from_data) or (self.subtract and self.files):
            raise InputError("give either 'files', or 'from_data' with an optional 'subtract'")
        allowed = {"from_data", "subtract", "define", "cut", "weight", "process"}
        if self.from_data and (other := self.model_fields_set - allowed):
            raise InputError(f"a sample with 'from_data' takes {min(other)!r} from the samples that it names")
        return self


class TrainKeys(Train):
    signal: Several[str] | None = None
    backgrounds: Several[str] | None = None


class SearchKeys(SearchOptions):
    signal: Several[str]
    backgrounds: Several[str]
    data: Several[str] = ()
    train: TrainKeys = TrainKeys.model_construct()


class ClassifyKeys(ClassifyOptions):
    signal: Several[str] = ()
    backgrounds: Several[str] = ()
    mixtures: dict[str, float | None] = {}
    """In place of those two: samples, each with its signal fraction or null."""


class ReweightKeys(ReweightOptions):
    source: Several[str]
    target: Several[str] = ()
    data: Several[str] = ()


class UnfoldKeys(UnfoldOptions):
    simulation: Several[str] = Field(min_length=1)
    data: Several[str] = Field(min_length=1)
    background: Several[str] = ()
    truth: Several[str] = ()


class AnomaliesKeys(Options):
    data: Several[str] = Field(min_length=1)
    reference: Several[str] = ()
    signal: Several[str] = ()
    detector: Detector


class Job(Layer):
    samples: dict[str, SampleKeys]
    eras: dict[str, Layer | None] = {}
    seed: NonNegativeInt = 0
    folds: Folds = 5
    search: SearchKeys | None = None
    classify: ClassifyKeys | None = None
    reweight: ReweightKeys | None = None
    unfold: UnfoldKeys | None = None
    anomalies: AnomaliesKeys | None = None

    @property
    def section(self) -> Any:
        return next(each for name in SECTIONS if (each := getattr(self, name)) is not None)

    @property
    def data(self) -> list[str]:
        """The samples and processes that are collisions."""
        stated = [
            *getattr(self.section, "data", ()),
            *(name for keys in self.samples.values() for name in keys.from_data),
        ]
        return stated + ["data"] * ("data" in getattr(self.section, "target", ()))

    @model_validator(mode="after")
    def _one_section(self) -> Job:
        if any(isinstance(layer.sum_of_weights, float) for layer in (self, *filter(None, self.eras.values()))):
            raise InputError("a number for 'sum_of_weights' belongs to one sample, and not to the top or an era")
        if self.classify and self.classify.mixtures and self.lumi_mask:
            raise InputError("a mixture may be data or simulation, so give 'lumi_mask' in each sample that is data")
        if sum(getattr(self, name) is not None for name in SECTIONS) != 1:
            raise InputError(f"a job needs exactly one of the sections {', '.join(map(repr, SECTIONS))}")
        if self.reweight and self.lumi_mask and not self.data:
            raise InputError("a target may be data or simulation, so give 'lumi_mask' in each sample that is data")
        return self
