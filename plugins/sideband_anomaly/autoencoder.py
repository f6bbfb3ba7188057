"""An autoencoder on scaled features. torch trains it, and NumPy is enough to score with it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import Autoencoder

Array = NDArray[Any]


def _errors(values: Any, weights: Sequence[Any], biases: Sequence[Any]) -> Any:
    """The mean squared error of each event, for arrays or tensors. The bottleneck and the output are linear."""
    hidden = values
    for number, (weight, bias) in enumerate(zip(weights, biases, strict=True), 1):
        hidden = hidden @ weight + bias
        hidden = hidden.clip(min=0) if number % (len(weights) // 2) else hidden
    return ((hidden - values) ** 2).mean(1)


@dataclass(frozen=True)
class Reconstruction:
    centres: Array
    widths: Array
    weights: Sequence[Array]
    biases: Sequence[Array]

    def scaled(self, inputs: sb.Inputs) -> Array:
        """Linear in the bulk and logarithmic in the tails. A missing value lies below the bulk."""
        return np.nan_to_num(
            3 * np.arcsinh((inputs.features - self.centres) / (3 * self.widths)), nan=-4, posinf=99, neginf=-99
        )

    def predict(self, inputs: sb.Inputs, context: sb.Context) -> Array:
        return np.concatenate([_errors(self.scaled(each), self.weights, self.biases) for each in inputs.blocks(4096)])

    def state(self) -> dict[str, Any]:
        return vars(self)


def train(recipe: Autoencoder, events: sb.Labelled, context: sb.Context) -> Reconstruction:
    import torch

    from sideband_anomaly.descent import descend, one_thread

    random, features = np.random.default_rng(context.seed), events.inputs.features
    low, centres, high = np.nanquantile(features, [0.16, 0.5, 0.84], axis=0).astype(np.float32)
    widths = np.where(high > low, (high - low) / 2, np.nanstd(features, axis=0))
    scales = centres, np.where(widths > 0, widths, 1)
    values = torch.from_numpy(Reconstruction(*scales, (), ()).scaled(events.inputs))
    inwards = (features.shape[1], *recipe.layers)
    shapes = list(pairwise((*inwards, recipe.latent or min(features.shape[1] // 2, 8), *inwards[::-1])))
    weights = [
        torch.tensor(random.normal(0, a**-0.5, (a, b)), dtype=torch.float32, requires_grad=True) for a, b in shapes
    ]
    biases = [torch.zeros(b, requires_grad=True) for _, b in shapes]

    def loss(batch: Array) -> torch.Tensor:
        """Without the worst two, or it would learn the very events that it should find."""
        return _errors(values[batch], weights, biases).sort().values[:-2].mean()

    batches = random.choice(len(events), (recipe.steps, 256), p=events.weights / events.weights.sum())
    with one_thread():
        descend(torch.optim.Adam([*weights, *biases], fused=True), loss, list(batches), 0.005, context)
    return Reconstruction(*scales, *([each.detach().numpy() for each in own] for own in (weights, biases)))
