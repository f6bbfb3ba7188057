"""Finds where the observed and the five expected CLs curves cross their level, whatever the signal's scale."""

import numpy as np
from scipy.special import ndtri_exp

import sideband as sb
from sideband_pyhf.asymptotic import Asymptotic
from sideband_pyhf.model import Array


def straightened(log_cls: Array) -> Array:
    """The z for which CLs = 2 Phi(-z). It is nearly proportional to the signal strength."""
    return -ndtri_exp(np.minimum(log_cls, 0) - np.log(2))


def find_limits(test: Asymptotic, level: float, guesses: Array) -> tuple[Array, Array]:
    """The six limits, observed first, and the strengths that were tested on the way."""
    target = float(straightened(np.log(level)))
    tested = np.unique([0.0, *guesses])
    for round_ in range(60):
        curves = straightened(test.log_cls(tested))
        limits, brackets = zip(*(_crossing(tested, curve, target) for curve in curves), strict=True)
        wanted = []
        for limit, (low, high) in zip(limits, brackets, strict=True):
            if np.isinf(high) or min(limit - low, high - limit) > test.tolerance * limit or high > 3 * low:
                wanted += [limit] if round_ < 4 or np.isinf(high) else [limit, (low + high) / 2]
                wanted += [limit * 1.5, limit / 1.5] * bool(high > 3 * low and round_ > 0)
        if not wanted:
            return np.array(limits), tested
        if max(wanted) > 1e9 * guesses.max():
            break
        tested = np.union1d(tested, _apart(wanted, test.tolerance))
    raise sb.FitError(
        f"no limit was found, although signal strengths up to {tested[-1]:.3g} were tested. "
        "Can a free parameter or a systematic imitate the signal, or remove it?"
    )


def _apart(strengths: list[float], tolerance: float) -> list[float]:
    kept: list[float] = []
    for strength in sorted(strengths):
        if not kept or strength > kept[-1] * (1 + tolerance):
            kept.append(strength)
    return kept


def _crossing(strengths: Array, curve: Array, target: float) -> tuple[float, tuple[float, float]]:
    """Where the curve last rises through the target, and the tested strengths on either side."""
    below = int(np.flatnonzero(curve < target)[-1])
    if below == len(curve) - 1:
        growth = np.clip(1.1 * target / max(curve[-1], 1e-9), 1.2, 10)
        return float(strengths[-1] * growth), (strengths[-1], np.inf)
    (low, high), (z_low, z_high) = strengths[below : below + 2], curve[below : below + 2]
    slope = (high - low) / (z_high - z_low)
    line = low + slope * (target - z_low)
    for third in sorted({below - 1, below + 2} & set(range(len(curve))), key=lambda at: abs(curve[at] - target))[:1]:
        if not z_low <= curve[third] <= z_high:  # inverse quadratic interpolation
            bend = ((strengths[third] - high) / (curve[third] - z_high) - slope) / (curve[third] - z_low)
            if abs(bend) * (z_high - z_low) < slope / 2:
                line += bend * (target - z_low) * (target - z_high)
    return float(line), (low, high)
