"""Input scaling that is linear in the bulk and logarithmic in the tails, and says which values are missing."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

LINEAR = 3.0  # standard deviations


def scales(values: NDArray[Any]) -> NDArray[np.float32]:
    """Two rows: each column's median, and 1 over its width. A constant column is scaled to nothing."""
    if not values.size:
        return np.zeros((2, values.shape[1]), dtype=np.float32)
    with warnings.catch_warnings(action="ignore"):  # of a column that is all missing
        lowest, low, median, high, highest = np.nanquantile(values.astype(np.float64), [0, 0.16, 0.5, 0.84, 1], axis=0)
        width = np.where(high > low, (high - low) / 2, np.nanstd(values.astype(np.float64), axis=0))
    inverse = np.divide(1, width, out=np.zeros_like(width), where=(highest > lowest) & (width > 1e-30))
    return np.nan_to_num(np.array([median, inverse], dtype=np.float32))


@dataclass(frozen=True)
class Scaler:
    """For the members of a batched pass, on the first axis."""

    scales: torch.Tensor
    flagged: torch.Tensor
    """The columns that were ever missing in training. Each gets a second input that says so."""

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        scaled = (values - self.scales[:, :1]).mul_(self.scales[:, 1:] / LINEAR).nan_to_num_(0, 1e18, -1e18)
        if scaled.requires_grad:
            scaled = scaled.asinh() * LINEAR
        else:  # the same, since torch does not vectorise asinh
            size = scaled.abs()
            scaled = size.square().add_(1).clamp_(max=1e36).sqrt_().add_(size).log_().copysign_(scaled).mul_(LINEAR)
        if not len(self.flagged):
            return scaled
        return torch.cat([scaled, values[..., self.flagged].isnan().to(scaled.dtype)], dim=-1)
