"""From the raw effect of a variation to a template that a fit can trust: smoothing and symmetrising."""

import numpy as np

from sideband.core.arrays import Array


def mirrored(nominal: Array, varied: Array) -> Array:
    """The other side of a one-sided variation. Rises of over 62% are answered by 1 / r^2, which stays positive."""
    ratio = np.divide(varied, nominal, out=np.zeros_like(nominal), where=nominal > 0)
    return np.where(ratio > 1, nominal * np.maximum(2 - ratio, np.maximum(ratio, 1) ** -2), 2 * nominal - varied)


def smoothed(nominal: Array, variance: Array, changes: Array) -> Array:
    """A variation's change in each bin, without the noise of events that happen to cross an edge.

    ``changes`` has a column for each of several groups of events, split by id. Their spread measures the noise
    of the change, however strongly the varied events are correlated with the nominal ones. The relative change is
    then fitted with a penalty on its curvature, and Mallows's Cp picks the penalty, from a constant and a straight
    line to no smoothing at all. A significant feature therefore survives, however sharp. So does the total.
    """
    change = changes.sum(axis=1)
    usable = (nominal > 0) & (variance > 0)
    noise = changes.shape[1] * changes.var(axis=1, ddof=1)
    if usable.sum() < 2 or not noise[usable].any():
        return change
    # Where few events or none crossed an edge, the spread says little, and the other bins set the scale.
    noise = (noise + variance * np.mean(noise[usable] / variance[usable]))[usable] / 2
    ratio, precision = (change / np.where(usable, nominal, 1))[usable], nominal[usable] ** 2 / noise
    curvature = np.diff(np.eye(len(ratio)), 2, axis=0) / np.sqrt(precision)
    stiffness, modes = np.linalg.eigh(curvature.T @ curvature)
    stiffness[:2] = 0  # a straight line has no curvature
    amplitudes = modes.T @ (ratio * np.sqrt(precision))
    fits = [(np.full(len(ratio), np.average(ratio, weights=precision)), 1.0)]
    for penalty in np.geomspace(1e4 * precision.max(), 1e-3 * precision.min(), 60):
        kept = 1 / (1 + penalty * np.maximum(stiffness, 0))
        fits.append((modes @ (kept * amplitudes) / np.sqrt(precision), kept.sum()))
    best, _ = min(fits, key=lambda fit: np.sum(precision * (fit[0] - ratio) ** 2) + 2 * fit[1])
    result = change.copy()
    result[usable] = nominal[usable] * (best + np.average(ratio - best, weights=nominal[usable]))
    return result


def two_sided(
    nominal: Array, variance: Array, up: Array | None, down: Array | None, smooth: bool
) -> tuple[Array, Array]:
    """The up and the down template, from each side's changes by bin and group. A missing side is mirrored.

    The halves in which the two sides agree and differ are smoothed apart, so that noise leaves no asymmetry.
    """

    def summed(changes: Array) -> Array:
        return smoothed(nominal, variance, changes) if smooth else changes.sum(axis=1)

    def bounded(change: Array) -> Array:
        """A fitted line may undershoot where nearly all events leave."""
        return np.where(smooth & (nominal > 0), np.maximum(nominal + change, 0), nominal + change)

    if up is not None and down is not None:
        odd, even = summed((up - down) / 2), summed((up + down) / 2)
        return bounded(even + odd), bounded(even - odd)
    known = bounded(summed(up if down is None else down))  # type: ignore[arg-type]
    return (known, mirrored(nominal, known)) if down is None else (mirrored(nominal, known), known)
