"""Limits, significances and fits, for any calculator and any minimiser."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

import sideband as sb
from sideband_pyhf.asymptotic import Asymptotic
from sideband_pyhf.diagnostics import diagnose
from sideband_pyhf.fitters import Minuit, Newton
from sideband_pyhf.model import Array, Model
from sideband_pyhf.profile import Profile
from sideband_pyhf.roots import find_limits, straightened
from sideband_pyhf.toys import Toys

if TYPE_CHECKING:
    from sideband_pyhf import Pyhf

_BEYOND_TOYS = 1e-30  # a CLs that no toys resolve, and where their fits are slow to converge
_libraries = cache(ThreadpoolController)


@contextmanager
def _observed(recipe: Pyhf, workspace: Any, *, testing: bool) -> Iterator[Profile]:
    """The profile of the workspace's data. Tests bound the signal strength at 0 and nowhere else."""
    model = Model(workspace, recipe.measurement)
    if testing and model.fixed[model.poi]:
        raise sb.InputError(f"the measurement fixes its parameter of interest, {model.names[model.poi]!r}")
    if testing:
        model.low[model.poi], model.high[model.poi] = 0, np.inf
    # NumPy and SciPy each bring a BLAS, whose threads would fight over matrices this small.
    with np.errstate(all="ignore"), _libraries().limit(limits=1, user_api="blas"):
        fitter = Newton(model) if recipe.minimiser == "newton" else Minuit(model)
        _require_background(fitter)
        if isinstance(fitter, Newton) and not fitter.agrees_with_pyhf():
            fitter = Minuit(model)
        yield Profile(fitter, model.data)


def _require_background(fitter: Minuit) -> None:
    model = fitter.model
    both = np.tile(model.start, (2, 1))
    both[:, model.poi] = 0, 1
    background, total = fitter.rates(both)
    needed = (total - background > 1e-40) | (model.data[: model.bins] > 0)
    if (empty := (background < -1e-40) | (needed & (background < 1e-40))).any():
        raise sb.InputError(
            f"the background in {model.bin_name(int(empty.argmax()))} is {round(background[empty][0], 30):g}, "
            "but must be positive wherever there is signal or data. Merge that bin with a neighbour."
        )


def _test(recipe: Pyhf, observed: Profile, context: sb.Context) -> Asymptotic:
    return Toys(observed, recipe.toys, context) if recipe.calculator == "toys" else Asymptotic(observed)


def limit(recipe: Pyhf, workspace: Any, cl: float, context: sb.Context) -> sb.Limit:
    if not 0.5 <= cl < 1:
        raise sb.InputError(f"the confidence level must be at least 0.5 and under 1, such as 0.95, not {cl:g}")
    with _observed(recipe, workspace, testing=True) as observed:
        scale = observed.fitter.strength_scale(observed.parameters(0.0))
        test = asymptotic = Asymptotic(observed)
        limits, tested = find_limits(test, 1 - cl, scale * np.array([1.0, 2.0, 4.0]))
        if recipe.calculator == "toys":
            test, (low, high) = _test(recipe, observed, context), _span(limits, scale)
            limits, tested = find_limits(test, 1 - cl, np.geomspace(low * 1.1, high * 1.05, 4))
        curves = straightened(test.log_cls(tested))
        at_one = asymptotic if asymptotic.log_cls(np.ones(1)).max() < np.log(_BEYOND_TOYS) else test
        cls, errors = np.exp(at_one.log_cls(np.ones(1))[:, 0]), at_one.errors(np.ones(1))
        strengths = np.linspace(0, min(1.15 * _span(limits, scale)[1], tested[-1]), 80)
        return sb.Limit(
            observed=float(limits[0]),
            expected=tuple(np.sort(limits[1:]).tolist()),
            cls_observed=float(cls[0]),
            cls_expected=tuple(cls[1:].tolist()),
            cl=cl,
            strengths=strengths,
            curve=2 * ndtr(-np.array([np.interp(strengths, tested, curve) for curve in curves])),
            errors=None if test is asymptotic else _limit_errors(test, limits, tested),
            cls_errors=None if errors is None else tuple((cls * errors[:, 0]).tolist()),
        )


def _span(limits: Array, scale: float) -> tuple[float, float]:
    finite = limits[np.isfinite(limits)]
    return (finite.min(), finite.max()) if len(finite) else (scale, 10 * scale)


def _limit_errors(test: Asymptotic, limits: Array, tested: Array) -> tuple[float, ...]:
    """The error of ln CLs at each limit, over its slope. CLs falls as about exp(-c mu^p), with p from 1 to 2."""
    errors, logs = test.errors(tested), test.log_cls(tested)
    assert errors is not None
    result = []
    for limit, error, log in zip(limits, errors, logs, strict=True):
        if np.isinf(limit):
            result.append(np.inf)
            continue
        around = np.clip([limit / 1.25, limit * 1.25], tested[0], tested[-1])
        fall = -np.diff(np.interp(around, tested, log))[0] / np.diff(around)[0]
        result.append(float(np.interp(limit, tested, error) / max(fall, -np.interp(limit, tested, log) / limit)))
    return tuple(result)


def significance(recipe: Pyhf, workspace: Any, context: sb.Context) -> sb.Significance:
    with _observed(recipe, workspace, testing=True) as observed:
        test, expected = (_test(recipe, observed, context), Profile.asimov(observed.fitter, observed.parameters(1.0)))
        return sb.Significance(test.significance(observed, median=False), test.significance(expected, median=True))


def fit(recipe: Pyhf, workspace: Any, context: sb.Context) -> sb.Fit:
    with _observed(recipe, workspace, testing=False) as observed:
        return diagnose(observed, recipe.ranked, context)
