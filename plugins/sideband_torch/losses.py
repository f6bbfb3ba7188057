"""What training minimises, and what decides when it stops. The first axis runs over members."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional


def cross_entropy(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(scores, labels, weights, reduction="none").mean(dim=1)


def label_proportions(scores: Tensor, fractions: Tensor, weights: Tensor, bag: int) -> Tensor:
    """The cross-entropy between each bag's mean probability and its mixture's signal fraction (arXiv:1801.10158).

    A bag is a run of events from one mixture.
    """
    scores, weights, fractions = scores.unflatten(1, (-1, bag)), weights.unflatten(1, (-1, bag)), fractions[:, ::bag]
    shares = (weights / weights.sum(dim=2, keepdim=True)).log()
    signal, background = ((shares + functional.logsigmoid(sign * scores)).logsumexp(dim=2) for sign in (1, -1))
    return -(fractions * signal + (1 - fractions) * background).mean(dim=1)


def disorder(scores: Tensor, fractions: Tensor, weights: Tensor) -> Tensor:
    """Minus the covariance of the score's rank with the fraction, which falls as the true AUC rises.

    The loss of label proportions goes on falling while the probabilities saturate, and so cannot stop training.
    """
    order = scores.argsort(dim=1)
    shares, fractions = (weights / weights.sum(dim=1, keepdim=True)).gather(1, order), fractions.gather(1, order)
    centred = fractions - (shares * fractions).sum(dim=1, keepdim=True)
    return -(shares * centred * (shares.cumsum(dim=1) - shares / 2)).sum(dim=1) / (shares * centred.abs()).sum(dim=1)


def distance_correlation(first: Tensor, second: Tensor, weights: Tensor) -> Tensor:
    """Its square, which is 0 only for independent variables (arXiv:2001.05310)."""
    shares = (weights / weights.sum(dim=1, keepdim=True).clamp(min=1e-30))[:, None]

    def centred(values: Tensor) -> Tensor:
        gaps = (values - values.mT).abs() if values.shape[2] == 1 else torch.cdist(values, values)
        means = shares @ gaps
        return gaps - means - means.mT + means @ shares.mT

    def product(a: Tensor, b: Tensor) -> Tensor:
        return (shares @ (a * b) @ shares.mT)[:, 0, 0]

    a, b = centred(first), centred(second)
    return product(a, b) / (product(a, a) * product(b, b) + 1e-20).sqrt()
