"""Is there an excess in a window? Both tests are generalised linear fits, which gain terms while they need them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, expit, xlogy

Array = NDArray[Any]
POOR = 0.001
"""The sidebands' p-value below which a fit gives no significance."""
_WORTH_A_TERM = 4.0  # of deviance


@dataclass(frozen=True)
class Excess:
    observed: float
    expected: float
    error: float
    """Of what the sidebands predict for the window."""
    z: float
    fit_p: float
    curve: Array
    """The prediction in each bin."""
    published_z: float | None = None
    """Of a spectrum, by the formula of arXiv:1902.02634."""

    @property
    def is_valid(self) -> bool:
        return self.fit_p >= POOR

    def times(self, factor: float) -> Excess:
        """With its counts in other units."""
        return replace(self, **{key: getattr(self, key) * factor for key in ("observed", "expected", "error", "curve")})


@dataclass(frozen=True)
class _Fit:
    curve: Array
    deviance: float
    gradient: Array
    covariance: Array


def _fit(design: Array, counts: Array, totals: Array | None, used: Array) -> _Fit:
    """Binomial with a logit link if there are totals, and else Poisson with a log link."""
    design = np.linalg.qr(design)[0] * np.sqrt(len(design))

    def at(parameters: Array) -> tuple[Array, Array, float]:
        linear = np.clip(design @ parameters, -40, 40)
        curve = np.exp(linear) if totals is None else totals * expit(linear)
        terms = xlogy(counts, counts) - xlogy(counts, curve) + (curve - counts if totals is None else 0)
        if totals is not None:
            terms += xlogy(totals - counts, totals - counts) - xlogy(totals - counts, totals * expit(-linear))
        return curve, curve if totals is None else curve * expit(-linear), 2 * float(terms[used].sum())

    start = np.log(counts + 0.5) - (0 if totals is None else np.log(totals - counts + 0.5))
    size = np.sqrt(counts + 0.5) * used
    parameters = np.linalg.lstsq(design * size[:, None], start * size)[0]
    curve, variance, deviance = at(parameters)
    for _ in range(100):
        covariance = np.linalg.inv(design.T * (variance * used) @ design + 1e-9 * np.eye(design.shape[1]))
        step, before = covariance @ design.T @ ((counts - curve) * used), deviance
        while (reached := at(parameters + step))[2] > before + 1e-9:
            step /= 2
        parameters, (curve, variance, deviance) = parameters + step, reached
        if before - deviance < 1e-8:
            break
    return _Fit(curve, deviance, design * variance[:, None], covariance)


def _chosen(designs: Iterator[Array], counts: Array, totals: Array | None, inside: Array) -> tuple[list[Array], float]:
    """The simplest design and any larger one that the sidebands need, and the p-value of their fit with the last.

    A real signal spills into the bins beside its window. So a lesser excess there is not held against the fit.
    """
    outside, chosen = ~inside & (True if totals is None else totals > 0), [next(designs)]
    beside, judged = outside & (np.convolve(inside, [1, 1, 1], "same") > 0), outside
    if (outside & ~beside).sum() > chosen[0].shape[1]:
        curve = _fit(chosen[0], counts, totals, outside & ~beside).curve
        is_tail = counts - curve < 0.3 * (counts - curve)[inside].max()
        judged = outside & ~(beside & is_tail & (counts - curve > 2.5 * np.sqrt(curve)))
    deviance = _fit(chosen[0], counts, totals, judged).deviance
    for larger in (each for each in designs if judged.sum() > each.shape[1] + 1):
        reached = _fit(larger, counts, totals, judged).deviance
        if reached < deviance - _WORTH_A_TERM * (larger.shape[1] - chosen[-1].shape[1]):
            chosen[1:], deviance = [larger], reached
    freedom = judged.sum() - chosen[-1].shape[1]
    return chosen, float(chdtrc(freedom, deviance)) if freedom > 0 else 0.0


def _tested(designs: Iterator[Array], counts: Array, totals: Array | None, inside: Array) -> Excess:
    """By the likelihood ratio of fits with and without a step in the window.

    Further terms may explain an excess away, but never make one: sidebands also ask for them by chance.
    """
    chosen, fit_p = _chosen(designs, counts, totals, inside)
    everywhere, observed, found = np.full(len(counts), True if totals is None else totals > 0), counts[inside].sum(), []
    for design in chosen:
        smooth, stepped = (_fit(each, counts, totals, everywhere) for each in (design, np.c_[design, inside]))
        found.append(
            np.sign(observed - smooth.curve[inside].sum()) * np.sqrt(max(smooth.deviance - stepped.deviance, 0))
        )
    fit = _fit(chosen[-1], counts, totals, everywhere & ~inside)
    slope = fit.gradient[inside].sum(axis=0)
    expected, error = float(fit.curve[inside].sum()), float(np.sqrt(slope @ fit.covariance @ slope))
    return Excess(float(observed), expected, error, float(min(found)), fit_p, fit.curve)


def pass_fraction(places: Array, kept: Array, totals: Array, inside: Array, further: int = 0) -> Excess:
    """The kept share of each bin as a polynomial in its place. With many events, even a slight curvature matters."""
    first = max(min(2 + max(further, kept.sum() >= 2000), int(np.count_nonzero(totals[~inside])) - 2), 2)
    designs = (np.vander(places - places.mean(), terms, increasing=True) for terms in range(first, first + 3))
    return _tested(designs, kept, totals, inside)


def spectrum(edges: Array, counts: Array, inside: Array, energy: float, further: int = 0) -> Excess:
    """p1 (1 - y)^p2 y^-(p3 + p4 ln y + ...) with y = m / energy, fitted outside the window.

    The published significance takes the prediction's error as Gaussian, which overstates it. So the lower one counts.
    """
    y = (edges[1:] + edges[:-1]) / 2 / energy
    first = max(min(1 + further, int(np.count_nonzero(~inside)) - 3), 2)
    designs = (
        np.c_[np.log1p(-y), np.vander(np.log(y / y.mean()), terms, increasing=True)] for terms in range(first, 6)
    )
    found = _tested(designs, counts, None, inside)
    n, b, v = found.observed, found.expected, max(found.error**2, 1e-12)
    t = (b - v + np.sqrt((b - v) ** 2 + 4 * n * v)) / 2
    z = np.sign(n - b) * np.sqrt(max(2 * (xlogy(n, n / max(t, 1e-300)) + t - n) + (t - b) ** 2 / v, 0))
    return replace(found, z=float(min(z, found.z)), published_z=float(z))
