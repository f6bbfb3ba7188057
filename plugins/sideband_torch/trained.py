"""A trained network. Its state is NumPy arrays, so it scores on any device, whichever trained it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import sideband as sb
from sideband_torch import DNN, Network
from sideband_torch.architectures import Architecture, Batch
from sideband_torch.exporting import nodes


def block_of(recipe: Network) -> int:
    """Events to evaluate at once, for the layers to stay in the processor's cache."""
    return 4096 if isinstance(recipe, DNN) else 256


def device_for(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise sb.InputError(f"torch cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Trained:
    recipe: Network
    parameters: NDArray[np.float32]
    scales: Sequence[NDArray[np.float32]]
    flagged: Sequence[Sequence[int]]
    typical: Sequence[float]

    def _architecture(self) -> Architecture:
        return Architecture(
            self.recipe, [len(self.recipe.features), *map(len, self.recipe.collections())], self.flagged
        )

    def _network(self) -> tuple[Callable[[Batch], torch.Tensor], torch.device]:
        device, network = device_for("cpu" if self.recipe.device == "cpu" else "auto"), self._architecture()
        parameters = torch.tensor(self.parameters, device=device)[None]
        scalers = network.scalers([each[None] for each in self.scales], device)
        return partial(network, parameters, scalers, self.typical), device

    def gradients(self, inputs: sb.Inputs, context: sb.Context) -> sb.Inputs:
        (network, device), parts = self._network(), []
        with threads(1):
            for block in inputs.blocks(block_of(self.recipe)):
                batch = Batch.of(block, 1, device)
                leaves = [
                    each.requires_grad_() for each in (batch.features, *(values for values, _ in batch.particles))
                ]
                found = torch.autograd.grad(network(batch).sum(), leaves, materialize_grads=True)
                features, *values = (each.cpu().numpy() for each in found)
                particles = (sb.Particles(own, each.counts) for own, each in zip(values, block.particles, strict=True))
                parts.append(sb.Inputs(features[0], tuple(particles)))
        return sb.Inputs.concatenate(parts)

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> NDArray[np.float32]:
        network, device = self._network()

        def score(part: sb.Inputs) -> NDArray[np.float32]:
            with torch.inference_mode(), threads(1):
                blocks = (
                    Batch.of(each, 1, device)
                    for each in part.blocks(block_of(self.recipe) * (1 + 15 * (device.type != "cpu")))
                )
                return torch.cat([network(each)[0] for each in blocks]).cpu().numpy()

        with threads(1):
            return inputs.in_threads(score, 8192, context)

    def onnx(self, graph: sb.Graph) -> str:
        layers = self._architecture().layers(torch.tensor(self.parameters)[None])
        return nodes(self, ((weights[0].numpy(), biases[0].numpy()) for weights, biases in layers), graph)

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "recipe"}

    @classmethod
    def restore(cls, recipe: Network, state: Mapping[str, Any]) -> Trained:
        trained = cls(recipe, **state)
        if trained.parameters.shape != (trained._architecture().size,):
            raise ValueError("its weights do not fit its layers")
        return trained
