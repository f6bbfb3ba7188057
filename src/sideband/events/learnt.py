"""Trained models as columns, which any expression may use and every variation computes anew."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import InstanceOf, field_validator, model_validator

import sideband
from sideband.core.arrays import Array
from sideband.core.options import Options
from sideband.events.column import Column

if TYPE_CHECKING:
    from sideband.events.chunk import Chunk
    from sideband.events.frame import Frame


class Learnt(ABC):
    """What the events need to know of a model."""

    @abstractmethod
    def at(self, value: float) -> Self:
        """The model at one value of its parameter."""

    @abstractmethod
    def ids(self, chunk: Chunk, unseen: bool) -> Array | None:
        """The ids by which the model routes the chunk's selected events, if it does."""

    @abstractmethod
    def column(self, frame: Frame, ids: Array | None) -> Array:
        """Its value for each event, under the definitions that it was trained with."""


class Applied(Options):
    """One entry of a sample's ``models``. A path or a model may stand alone."""

    file: InstanceOf[Learnt]
    unseen: bool = False
    """Says that the model has trained on none of these events, where it cannot tell."""
    at: float | None = None
    """The value of its parameter."""

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, keys: Any) -> Any:
        return keys if isinstance(keys, Mapping | Applied) else {"file": keys}

    @field_validator("file", mode="before")
    @classmethod
    def _load(cls, file: Any) -> Any:
        return sideband.load(file) if isinstance(file, str | os.PathLike) else file

    @staticmethod
    def ids_key(name: str) -> str:
        """The column in which a chunk supplies the ids, since a frame does not know its file."""
        return f"_ids_for_{name}"

    def ids(self, chunk: Chunk) -> Column:
        ids = self.file.ids(chunk, self.unseen)
        return Column(np.asarray(False) if ids is None else ids)

    def column(self, frame: Frame, name: str) -> Column:
        ids = frame.flat(self.ids_key(name))
        model = self.file if self.at is None else self.file.at(self.at)
        return Column(model.column(frame, None if ids.kind == "b" else ids.values))
