"""The networks as functions of a matrix of parameters, which has a row for each member of a batched pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from math import prod
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

import sideband as sb
from sideband_torch import CNN, DeepSets, Network
from sideband_torch.scaling import Scaler

Layers = Iterator[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Batch:
    features: Tensor
    """Axes: member, event and feature."""
    particles: Sequence[tuple[Tensor, Tensor]]
    """For each collection, its values and the event of each. Networks on particles have one member."""

    @classmethod
    def of(cls, inputs: sb.Inputs, members: int, device: torch.device) -> Batch:
        """Each member takes an equal part of the events."""
        features = torch.from_numpy(inputs.features).to(device).unflatten(0, (members, -1))
        pairs = ((each.values, each.owners) for each in inputs.particles)
        return cls(features, [(torch.from_numpy(v).to(device), torch.from_numpy(o).to(device)) for v, o in pairs])


class Architecture:
    """``widths`` are those of the features and of each collection, and ``flagged`` their columns with gaps."""

    def __init__(self, recipe: Network, widths: Sequence[int], flagged: Sequence[Sequence[int]]) -> None:
        self.recipe, self.flagged = recipe, flagged
        self._activate = partial(getattr(functional, recipe.activation), inplace=recipe.activation == "relu")
        self.shapes: list[tuple[int, ...]] = []
        """Of each layer's weights: inputs first and outputs last."""
        joined = widths[0] + len(flagged[0])
        for number, width in enumerate(widths[1:]):
            if isinstance(recipe, DeepSets):
                first = width - recipe.weighted()[number] + len(flagged[1 + number])
                self.shapes += pairwise((first, *recipe.particle_layers))
                joined += recipe.particle_layers[-1]
            elif isinstance(recipe, CNN):
                side = recipe.pixels
                for depth, (before, after) in enumerate(pairwise((2 * (width - 2), *recipe.channels))):
                    self.shapes.append((before, *[3 if depth else 5] * 2, after))
                    side = (side + 1) // 2
                joined += side**2 * recipe.channels[-1]
        self.shapes += pairwise((joined, *recipe.layers, 1))
        self._sizes = [size for shape in self.shapes for size in (prod(shape), shape[-1])]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    def initial(self, random: np.random.Generator) -> NDArray[np.float32]:
        """He's initialisation, with a last layer that starts nearly undecided."""
        parts = []
        for number, shape in enumerate(self.shapes, 1):
            spread = np.sqrt(2 / prod(shape[:-1])) * (0.1 if number == len(self.shapes) else 1)
            parts += [random.normal(0, spread, prod(shape)), random.normal(0, 0.1 * spread, shape[-1])]
        return np.concatenate(parts, dtype=np.float32)

    def scalers(self, scales: Sequence[NDArray[Any]], device: torch.device) -> list[Scaler]:
        pairs = zip(scales, self.flagged, strict=True)
        return [
            Scaler(torch.tensor(each, device=device), torch.tensor(own, device=device).long()) for each, own in pairs
        ]

    def layers(self, parameters: Tensor) -> Layers:
        """Each one's weights and biases."""
        parts = parameters.split(self._sizes, dim=1)
        return ((w.unflatten(1, shape), b) for w, b, shape in zip(parts[::2], parts[1::2], self.shapes, strict=True))

    def __call__(
        self, parameters: Tensor, scalers: Sequence[Scaler], typical: Sequence[float], batch: Batch, rough: bool = False
    ) -> Tensor:
        """The scores, by member and event. ``typical`` is each collection's usual number of particles.

        If ``rough``, the layers on particles and pixels run in bfloat16, which is enough for a gradient.
        """
        layers = self.layers(parameters)
        events, joined = batch.features.shape[1], [scalers[0](batch.features)]
        precision = torch.bfloat16 if rough else torch.float32
        for number, (values, owners) in enumerate(batch.particles):
            if isinstance(self.recipe, CNN):
                pixels = image(self.recipe, values, owners, events, precision)
                joined.append(self._convolved(layers, pixels, len(self.recipe.channels)).float())
            elif isinstance(self.recipe, DeepSets):
                weighted = self.recipe.weighted()[number]
                seen = scalers[1 + number](values[None, :, : values.shape[1] - weighted])[0].to(precision)
                each = self._on_particles(layers, seen, len(self.recipe.particle_layers))
                shares = _shares(values[:, -1], owners, events) if weighted else None
                joined.append(_Pooled.apply(each, owners, events, shares)[None] / (1 if weighted else typical[number]))
        hidden = torch.cat(joined, dim=-1) if batch.particles else joined[0]
        for weights, biases in islice(layers, len(self.recipe.layers)):
            hidden = self._activate(torch.baddbmm(biases[:, None], hidden, weights))
        weights, biases = next(layers)
        return (hidden * weights.mT).sum(dim=-1) + biases

    def _on_particles(self, layers: Layers, values: Tensor, count: int) -> Tensor:
        values = functional.pad(values, (0, 0, 0, -len(values) % 256))  # each new shape would compile a new kernel
        for weights, biases in islice(layers, count):
            values = self._activate(torch.addmm(biases[0].to(values.dtype), values, weights[0].to(values.dtype)))
        return values

    def _convolved(self, layers: Layers, images: Tensor, count: int) -> Tensor:
        for weights, biases in islice(layers, count):
            kernels = weights[0].permute(3, 0, 1, 2).to(images.dtype, memory_format=torch.channels_last)
            images = functional.conv2d(images, kernels, biases[0].to(images.dtype), 2, kernels.shape[2] // 2)
            images = self._activate(images)
        return images.permute(0, 2, 3, 1).flatten(1)[None]


class _Pooled(torch.autograd.Function):
    """The sum over each event's particles, in float32. Rows beyond the owners are left out."""

    @staticmethod
    def forward(context: Any, values: Tensor, owners: Tensor, events: int, shares: Tensor | None) -> Tensor:
        context.kept = owners, shares, len(values), values.dtype
        rows, numbers = (torch.arange(count, device=values.device) for count in (len(owners), events))
        shares = None if shares is None else shares.to(values.dtype)
        starts = torch.searchsorted(owners, numbers)
        return functional.embedding_bag(rows, values.detach(), starts, mode="sum", per_sample_weights=shares).float()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        owners, shares, rows, dtype = context.kept
        padded = functional.pad(owners, (0, rows - len(owners)), value=len(gradient))
        each = functional.pad(gradient.to(dtype), (0, 0, 0, 1)).index_select(0, padded)
        if shares is not None:
            each[: len(owners)] *= shares[:, None]
        return each, None, None, None


def _sum(values: Tensor, owners: Tensor, events: int) -> Tensor:
    return values.new_zeros(events, *values.shape[1:]).index_add_(0, owners, values)


def _shares(energies: Tensor, owners: Tensor, events: int) -> Tensor:
    energies = energies.nan_to_num().clamp(min=0)
    return energies / _sum(energies, owners, events).clamp(min=1e-30)[owners]


def image(recipe: CNN, values: Tensor, owners: Tensor, events: int, precision: torch.dtype = torch.float32) -> Tensor:
    """Axes: event, colour, eta and phi. Each colour comes twice: as it is, and compressed so that soft pixels show."""
    known = ~values[:, 1:3].isnan().any(dim=1)
    values = values.nan_to_num()
    shares, eta, phi = _shares(values[:, 0] * known, owners, events), values[:, 1], values[:, 2]
    mean_eta, sine, cosine = _sum(shares[:, None] * torch.stack([eta, phi.sin(), phi.cos()], dim=1), owners, events).T
    offsets = eta - mean_eta[owners], (phi - torch.atan2(sine, cosine)[owners] + torch.pi) % (2 * torch.pi) - torch.pi
    row, column = (
        (offset / recipe.width + 0.5).mul(recipe.pixels).floor().clamp(-1, recipe.pixels).long() for offset in offsets
    )
    inside = (row >= 0) & (row < recipe.pixels) & (column >= 0) & (column < recipe.pixels)
    colours = shares[:, None] * torch.cat([torch.ones_like(shares)[:, None], values[:, 3:]], dim=1)
    lit, place = (((owners * recipe.pixels + row) * recipe.pixels + column)[inside]).unique(return_inverse=True)
    sums = _sum(colours[inside], place, len(lit))
    pixels = sums.new_zeros(events * recipe.pixels**2, 2 * sums.shape[1], dtype=precision)
    pixels[lit] = torch.cat([10 * sums, sums.sign() * (1000 * sums.abs()).log1p()], dim=1).to(precision)
    return pixels.view(events, recipe.pixels, recipe.pixels, -1).permute(0, 3, 1, 2)
