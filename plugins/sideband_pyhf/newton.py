"""Damped Newton steps within bounds, for a batch of fits at once."""

import numpy as np
from scipy.linalg.lapack import dposv

from sideband_pyhf.likelihood import Likelihood
from sideband_pyhf.model import Array

_TOLERANCE = 1e-8  # on twice the predicted distance to the minimum, in ln L
_MOST_STEPS = 100
_LARGE = 200  # parameters, beyond which eigenvectors are found only near a saddle point
_FLAT = 1e-11  # curvature, in units of the Fisher information, that keeps a degenerate direction solvable


def minimise(likelihood: Likelihood, data: Array, start: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """The minima, their places, and which fits converged. A parameter is fixed where ``low == high``.

    A fit has converged if no step within the bounds is predicted to gain, and no direction curves downwards.
    """
    x = start.copy()
    value = likelihood.nll(data, x)
    converged = np.zeros(len(x), dtype=bool)
    rounding = 1e-15 * np.abs(data).sum(axis=1) + 1e-13
    rows = np.flatnonzero(np.isfinite(value))
    for _ in range(_MOST_STEPS):
        if not len(rows):
            break
        gradient, hessian, information = likelihood.derivatives(data[rows], x[rows])
        step, settled = _step(gradient, hessian, information, low[rows] - x[rows], high[rows] - x[rows])
        gain = -np.einsum("tp,tp->t", gradient, step)
        done = settled & (np.abs(gain) < _TOLERANCE)
        finished = rows[done]
        converged[finished] = True
        x[finished] = (x[finished] + step[done]).clip(low[finished], high[finished])
        value[finished] -= gain[done] / 2
        going = ~done & np.isfinite(gain)
        rows, step, gain = rows[going], step[going], gain[going]

        trying = np.arange(len(rows))  # halve each step until it gains
        for halvings in range(40):
            if not len(trying):
                break
            at = rows[trying]
            trial = (x[at] + step[trying] / 2**halvings).clip(low[at], high[at])
            reached = likelihood.nll(data[at], trial)
            gained = reached <= value[at] - 0.05 * gain[trying] / 2**halvings + rounding[at]
            x[at[gained]], value[at[gained]] = trial[gained], reached[gained]
            trying = trying[~gained]
        rows = np.delete(rows, trying)
    return value, x, converged


def _step(gradient: Array, hessian: Array, information: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """The quadratic model's minimum between ``down`` and ``up``, and whether it is a true one.

    A step that meets a bound stops there, holds that parameter, and goes on with the others.
    """
    scale = np.sqrt(np.maximum(information, np.abs(np.einsum("tpp->tp", hessian))) + 1e-100)
    near = 1e-9 / scale
    free = (up > down) & ~((down > -near) & (gradient >= 0)) & ~((up < near) & (gradient <= 0)) & (information > 0)
    step, settled = np.zeros_like(gradient), np.ones(len(gradient), dtype=bool)
    rows: Array | slice = slice(None)
    slope = gradient
    for _ in range(8):
        direction, convex = _solve(hessian[rows], slope, free[rows] / scale[rows])
        room = np.where(direction > 0, up[rows], down[rows]) - step[rows]
        room = np.divide(room, direction, out=np.full_like(room, np.inf), where=direction != 0)
        length = room.min(axis=1, keepdims=True).clip(0, 1)
        step[rows] += length * direction
        free[rows] &= room > length
        # Where the model is not convex it has no minimum to go on to, unless the step has not yet begun.
        again = (length[:, 0] < 1) & (convex | (length[:, 0] < 1e-6))
        settled[rows] = convex & ~again
        if not again.any():
            break
        rows = np.arange(len(gradient))[rows][again]
        slope = gradient[rows] + (hessian[rows] @ step[rows, :, None])[..., 0]
    return step, settled


def _solve(hessian: Array, gradient: Array, units: Array) -> tuple[Array, Array]:
    """Newton's direction in the parameters whose unit is not 0, and whether the Hessian was positive there."""
    scaled = hessian * units[:, :, None]
    scaled *= units[:, None]
    np.einsum("tpp->tp", scaled)[:] += (units == 0) + _FLAT
    downhill = -gradient * units
    direction, convex = np.empty_like(downhill), np.ones(len(hessian), dtype=bool)
    for fit, (matrix, slope) in enumerate(zip(scaled, downhill, strict=True)):
        _, direction[fit], failed = dposv(matrix.T, slope, lower=True)
        if failed:
            direction[fit], convex[fit] = _over_a_ridge(matrix, slope)
    return direction * units, convex


def _over_a_ridge(matrix: Array, downhill: Array) -> tuple[Array, bool]:
    """Go downhill along directions of negative curvature, even from the very top of a ridge."""
    if not np.isfinite(matrix).all():
        return np.full(len(downhill), np.nan), False
    for stiffening in (0.03, 0.3, 3) if len(downhill) > _LARGE and np.linalg.norm(downhill) > 0.03 else ():
        _, direction, failed = dposv(matrix + stiffening * np.eye(len(downhill)), downhill, lower=True)
        if not failed:
            return direction, False
    curvatures, axes = np.linalg.eigh(matrix)
    amounts = axes.T @ downhill / np.maximum(np.abs(curvatures), 1e-7)
    if convex := curvatures[0] > -1e-7:
        return axes @ amounts, convex
    amounts[0] = np.copysign(max(abs(amounts[0]), 0.1), amounts[0])
    return axes @ amounts, convex
