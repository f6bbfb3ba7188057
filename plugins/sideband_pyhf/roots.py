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
    """The six limits, observed first, and the strengths that were tested on the way.

    A limit is infinite if its curve levels off above the level, as it does when a nuisance parameter can remove
    any signal at a bounded cost.
    """
    target = float(straightened(np.log(level)))
    tested = np.unique([0.0, *guesses])
    for round_ in range(80):
        curves = straightened(test.log_cls(tested))
        limits, wanted = np.full(len(curves), np.inf), []
        for row, curve in enumerate(curves):
            if curve.max() >= target:
                limits[row], (low, high) = _crossing(tested, curve, target)
                if min(limits[row] - low, high - limits[row]) > test.tolerance * limits[row] or high > 3 * low:
                    wanted += [limits[row]] if round_ < 4 else [limits[row], (low + high) / 2]
                    wanted += [limits[row] * 1.5, limits[row] / 1.5] * bool(high > 3 * low and round_ > 0)
            elif tested[-1] < 1e9 * guesses.max() and not _has_levelled_off(tested, curves[3], test.tolerance):
                wanted.append(tested[-1] * np.clip(1.1 * target / max(curve[-1], 1e-9), 1.2 if round_ < 2 else 3, 10))
        if not wanted:
            return limits, tested
        tested = np.union1d(tested, _apart(wanted, test.tolerance))
    raise sb.FitError("the search for the limits did not converge, since CLs jumps between nearby signal strengths")


def _has_levelled_off(strengths: Array, median: Array, tolerance: float) -> bool:
    """Whether the last factor of ten in the strength has gained next to nothing."""
    return bool(0.01 < median[-1] < (1.01 + tolerance) * np.interp(strengths[-1] / 10, strengths, median))


def _apart(strengths: list[float], tolerance: float) -> list[float]:
    kept: list[float] = []
    for strength in sorted(strengths):
        if not kept or strength > kept[-1] * (1 + tolerance):
            kept.append(strength)
    return kept


def _crossing(strengths: Array, curve: Array, target: float) -> tuple[float, tuple[float, float]]:
    """Where the curve first rises through the target, and the tested strengths on either side."""
    below = int(np.argmax(curve >= target)) - 1
    (low, high), (z_low, z_high) = strengths[below : below + 2], curve[below : below + 2]
    slope = (high - low) / (z_high - z_low)
    line = low + slope * (target - z_low)
    for third in sorted({below - 1, below + 2} & set(range(len(curve))), key=lambda at: abs(curve[at] - target))[:1]:
        if not z_low <= curve[third] <= z_high:  # inverse quadratic interpolation
            bend = ((strengths[third] - high) / (curve[third] - z_high) - slope) / (curve[third] - z_low)
            if abs(bend) * (z_high - z_low) < slope / 2:
                line += bend * (target - z_low) * (target - z_high)
    return float(line), (low, high)
