"""CATHODE's background: events drawn inside the window from a flow p(x | m) that the sidebands teach."""

from __future__ import annotations

import gc
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import zuko
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly.descent import descend, one_thread

Array = NDArray[Any]
_BLOCK = 8192


def _untrained(features: int, random: np.random.Generator) -> Any:
    """It starts as the identity, which already has the right marginals, since the features are normal scores."""
    flow = zuko.flows.NSF(features, 1, bins=8, transforms=2, hidden_features=(48, 48), activation=torch.nn.SiLU)
    with torch.no_grad():
        for transform in flow.transform.transforms:
            *hidden, last = (layer for layer in transform.hyper if hasattr(layer, "weight"))
            for layer in hidden:
                for values in (layer.weight, layer.bias):
                    values.copy_(torch.from_numpy(random.normal(0, layer.in_features**-0.5, values.shape)))
            last.weight.zero_(), last.bias.zero_()
    return flow


def drawn(events: sb.Labelled, stage: Array, oversampling: int, context: sb.Context) -> sb.Labelled:
    """Copies of the window's events with new features. Each stage's are drawn before the flow sees the next stage."""
    assert events.spectator is not None
    random = np.random.default_rng(context.seed)
    values = torch.from_numpy(np.clip(events.inputs.features, -4.9, 4.9))
    masses = torch.from_numpy((4 * events.spectator - 2).astype(np.float32))[:, None]
    flow, parts = _untrained(values.shape[1], random), []
    optimiser = torch.optim.Adam(flow.parameters(), fused=True)

    def loss(batch: Array) -> torch.Tensor:
        return -flow(masses[batch]).log_prob(values[batch]).mean()

    def draw(mass: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        values = flow(mass).transform.inv(noise)
        gc.collect(1)  # zuko's splines and their inverses keep each other, and megabytes of knots, alive
        return values

    with one_thread():
        for last in range(max(stage.max(), 1)):
            known = np.flatnonzero((events.labels == 0) & (stage <= last))
            size = int(np.clip(len(known) / 100, 256, 1024))
            steps = int(np.clip(len(known) / size * (1 if last else 5), 15 if last else 50, 300))
            descend(
                optimiser, loss, [random.choice(known, size) for _ in range(steps)], 0.003 if last else 0.01, context
            )
            rows = np.repeat(np.flatnonzero((events.labels == 1) & (stage == last)), oversampling)
            noise = torch.from_numpy(random.standard_normal((len(rows), values.shape[1]), dtype=np.float32))
            with torch.inference_mode():
                features = torch.cat(list(map(draw, masses[rows].split(_BLOCK), noise.split(_BLOCK)))).numpy()
            parts.append(replace(events.take(rows), inputs=sb.Inputs(features)))
    return sb.Labelled.concatenate(parts)
