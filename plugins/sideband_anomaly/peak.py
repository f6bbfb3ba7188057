"""A smooth peak in several features, fitted where a box has found an excess. It ranks events better than the box."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Array = NDArray[Any]


def _heights(parameters: Array, places: Array) -> tuple[Array, Array, Array]:
    """The log of the excess over the background. It falls as a Gaussian's near the centre, and then linearly."""
    centres, log_widths = parameters[1:].reshape(2, -1, 1).astype(np.float32)
    pulls = (places - centres) * np.exp(-log_widths)
    roots = np.sqrt(1 + pulls**2)
    return parameters[0] - 2 * (roots - 1).sum(axis=0), pulls, roots


def log_ratios(parameters: Array, places: Array) -> Array:
    return np.logaddexp(0, _heights(parameters, places)[0])


def fit(places: Array, labels: Array, counted: Array, box: Array, ratio: float) -> Array:
    """The height, centres and widths. ``places`` has a row of normal scores for each feature, as ``box`` has ends."""
    offset = -np.diff(np.log(np.bincount(1 - labels, counted)))[0]
    start = np.r_[np.log(np.expm1(max(ratio, 0.02))) + 0.7, box.mean(axis=1), np.log(np.diff(box)[:, 0] / 1.5)]
    near = _heights(start, places)[0] > start[0] - 6
    places, labels, counted = np.ascontiguousarray(places[:, near]), labels[near], counted[near]
    leeway = np.r_[2.0, np.exp(start[1 + len(box) :]), np.ones(len(box))]

    def loss(steps: Array) -> tuple[float, Array]:
        parameters = start + leeway * steps
        heights, pulls, roots = _heights(parameters, places)
        logits = np.logaddexp(0, heights) + offset
        slopes = (counted * (expit(logits) - labels) * expit(heights)).astype(np.float32)
        pushes = 2 * pulls / roots
        gradient = np.r_[slopes.sum(), pushes @ slopes * np.exp(-parameters[1 + len(box) :]), (pushes * pulls) @ slopes]
        return counted @ (np.logaddexp(0, logits) - labels * logits) + steps @ steps / 2, gradient * leeway + steps

    found = minimize(
        loss, np.zeros(len(start)), jac=True, bounds=[(-5, 5)] * len(start), options={"maxiter": 25, "ftol": 1e-6}
    )
    return start + leeway * found.x
