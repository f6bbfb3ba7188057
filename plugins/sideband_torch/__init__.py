"""Neural networks on torch: on event features, on lists of particles, and on jet images."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

import sideband as sb

Widths = Annotated[sb.Several[Annotated[int, Field(ge=1, le=4096)]], Field(max_length=32)]


class Network(sb.Classifier):
    """What the networks share. Inputs are scaled and may be missing; training stops when validation does."""

    is_smooth = True
    space = {
        "learning_rate": {"low": 3e-4, "high": 3e-2, "log": True},
        "weight_decay": {"low": 1e-3, "high": 1.0, "log": True},
        "layers": [[32, 32], [64, 64], [64, 64, 64], [128, 128, 128]],
    }
    presets = {"unfolding": {"activation": "elu", "learning_rate": 0.004, "weight_decay": 0.0, "layers": (32, 32)}}

    layers: Widths = (64, 64, 64)
    """The widths of the layers that lead to the score."""
    activation: Literal["relu", "elu", "silu"] = "relu"
    """Between the layers."""
    loss: Literal["cross-entropy", "llp"] = "cross-entropy"
    """llp learns from the signal fractions of mixtures. Its score only ranks."""
    bag: int = Field(8, ge=1, le=100_000)
    """For llp, the events of one mixture whose mean probability is compared with its fraction."""
    disco: NonNegativeFloat = 0.0
    """If positive, 'decorrelate' is met by adding this times the squared distance correlation to the loss."""
    epochs: PositiveInt = 200
    """The most passes over the training events."""
    patience: int = Field(5, ge=1, le=1_000_000)
    """Checks of the validation loss without a gain before training stops. There is about one in each epoch."""
    batch_size: int | None = Field(None, ge=1, le=1_000_000)
    """By default it grows with the sample, from 64 to 1,024."""
    learning_rate: PositiveFloat = 0.01
    """Adam's first step size, which falls when the validation loss stalls."""
    weight_decay: NonNegativeFloat = 0.1
    """As in AdamW."""
    device: str = "auto"
    """Where to train: cpu, cuda, cuda:1 and so on. By default CUDA, if it is there."""

    @property
    def takes_fractions(self) -> bool:
        return self.loss == "llp"

    @property
    def log_ratio(self) -> bool:  # type: ignore[override]
        return self.loss != "llp"

    @property
    def decorrelates_itself(self) -> bool:
        return self.disco > 0

    def supervised(self) -> sb.Classifier:
        return self.with_options({"loss": "cross-entropy", "disco": 0})

    def model_post_init(self, context: Any) -> None:
        if not find_spec("torch"):
            raise sb.InputError("this network needs torch: pip install torch")
        if self.disco and not self.decorrelate:
            raise sb.InputError("'disco' needs the expressions to 'decorrelate' from")

    def train(self, task: sb.Task, context: sb.Context) -> sb.Predictor:
        (member,) = self.train_many([task], context)
        return member

    def train_many(self, tasks: Sequence[sb.Task], context: sb.Context) -> Iterable[sb.Predictor]:
        from sideband_torch.training import train_many

        return train_many(self, tasks, context)

    def restore(self, state: Mapping[str, Any]) -> sb.Predictor:
        from sideband_torch.trained import Trained

        return Trained.restore(self, state)


class DNN(Network):
    """A dense network on event features. Its folds, seeds and bootstraps train together, in one batched pass."""

    name = "dnn"

    weight_decay: NonNegativeFloat = 0.3
    """As in AdamW."""


class DeepSets(Network, sb.ParticleClassifier):
    """A network on each particle, a sum over the event, and a network on that sum and the event features.

    This is the particle flow network of arXiv:1810.05165. With 'energy' it is the energy flow network, which
    is infrared and collinear safe if the particles' inputs are angles alone.
    """

    name = "deepsets"
    presets = {"unfolding": {**Network.presets["unfolding"], "particle_layers": (32, 32, 32)}}

    activation: Literal["relu", "elu", "silu"] = "silu"
    """Between the layers."""
    particle_layers: Widths = Field((64, 64, 64), min_length=1)
    """The widths of the layers on each particle."""
    energy: str | dict[str, str] = {}
    """Each particle's pT or energy, whose share of the event's weighs it in the sum; or one by collection."""

    @model_validator(mode="after")
    def _energies_fit(self) -> DeepSets:
        if unknown := set(self.energies()) - set(self._named()):
            raise sb.InputError(f"'energy' names {min(unknown)!r}, which is no collection of 'particles'")
        return self

    def require_ready(self, has_fractions: bool) -> None:
        if not self._named():
            raise sb.InputError("'deepsets' needs 'particles'. For event features alone, use 'dnn'.")
        super().require_ready(has_fractions)

    def _named(self) -> dict[str, tuple[str, ...]]:
        named = self.particles if isinstance(self.particles, dict) else {"": self.particles}
        return {name: texts for name, texts in named.items() if texts}

    def energies(self) -> dict[str, str]:
        return dict.fromkeys(self._named(), self.energy) if isinstance(self.energy, str) else self.energy

    def weighted(self) -> list[bool]:
        """For each collection, whether its last column is the energy."""
        return [name in self.energies() for name in self._named()]

    def collections(self) -> list[tuple[str, ...]]:
        energies = self.energies()
        return [(*texts, energies[name]) if name in energies else texts for name, texts in self._named().items()]


class CNN(Network, sb.ParticleClassifier):
    """A convolutional network on jet images (arXiv:1612.01551), which are made batch by batch.

    The particles are [pT, eta, phi]. The image is centred on their pT-weighted mean, and holds each pixel's share
    of the pT. Any further expression, such as abs(charge), is one more colour, in which it multiplies the pT.
    """

    name = "cnn"

    layers: Widths = (64,)
    """The widths of the layers that lead to the score."""
    learning_rate: PositiveFloat = 0.003
    """Adam's first step size, which falls when the validation loss stalls."""
    channels: Widths = Field((16, 16, 32), min_length=1)
    """Of the convolutions, each of which halves the image."""
    pixels: int = Field(33, ge=4, le=256)
    """Along each side."""
    width: PositiveFloat = 0.8
    """Of the image, in eta and in phi."""

    @model_validator(mode="after")
    def _has_directions(self) -> CNN:
        if any(len(texts) < 3 for texts in self.collections()):
            raise sb.InputError("its 'particles' must be [pT, eta, phi], and then any further colours")
        return self

    def require_ready(self, has_fractions: bool) -> None:
        if not self.collections():
            raise sb.InputError("'cnn' needs 'particles', as [pT, eta, phi]")
        super().require_ready(has_fractions)


@sb.hookimpl
def sideband_classifiers() -> list[type[sb.Classifier]]:
    return [DNN, DeepSets, CNN]
