"""The best fit, and what shows whether to trust it: errors, pulls, impacts, a scan and the goodness of fit."""

import numpy as np
from scipy.special import chdtrc

import sideband as sb
from sideband_pyhf.fitters import Minuit, Newton
from sideband_pyhf.model import Array
from sideband_pyhf.profile import Profile

_ENOUGH = 10  # expected events in every bin, for the deviance to follow a chi-squared distribution
_TOYS = 500


def diagnose(profile: Profile, ranked: int, context: sb.Context) -> sb.Fit:
    fitter, model = profile.fitter, profile.fitter.model
    scan = _scan(profile, float(np.sqrt(_covariance(profile)[model.poi, model.poi])))  # may find a lower minimum
    covariance = _covariance(profile)
    errors = np.sqrt(covariance.diagonal())
    unit = np.where(errors > 0, errors, 1)
    widths = np.zeros(len(errors))
    widths[model.constrained] = model.widths
    widths[model.fixed] = 0
    centres = model.data[model.bins :] / model.factors
    pulls = {
        model.names[index]: (
            float((profile.best[index] - centre) / widths[index]),
            float(errors[index] / widths[index]),
        )
        for index, centre in zip(model.constrained, centres, strict=True)
        if widths[index]
    }
    background = np.where(np.arange(len(errors)) == model.poi, 0, model.start)
    ranking, ranked_at = profile, None
    if errors[model.poi] and profile.strength - model.low[model.poi] < errors[model.poi] / 2:
        ranked_at = float(min(model.low[model.poi] + 2 * errors[model.poi], model.high[model.poi]))
        ranking = Profile.asimov(fitter, np.where(np.arange(len(errors)) == model.poi, ranked_at, profile.best))
    return sb.Fit(
        poi=model.names[model.poi],
        values=dict(zip(model.names, profile.best.tolist(), strict=True)),
        errors=dict(zip(model.names, errors.tolist(), strict=True)),
        correlation=covariance / np.outer(unit, unit),
        pulls=pulls,
        ranking=_ranking(ranking, covariance if ranking is profile else _covariance(ranking), widths, ranked),
        ranked_at=ranked_at,
        scan=scan,
        interval=_interval(profile.strength, *scan),
        goodness_of_fit=_goodness_of_fit(profile, context),
        prefit=_prediction(fitter, background, np.diag(widths**2)),
        postfit=_prediction(fitter, profile.best, covariance),
    )


def _covariance(profile: Profile) -> Array:
    """The inverse Hessian. On a bound that need not be positive, and the expected Hessian stands in."""
    fitter = profile.fitter
    free = np.ix_(~fitter.model.fixed, ~fitter.model.fixed)
    for data in (profile.data, fitter.asimov(profile.best)):
        hessian = fitter.hessian(data, profile.best)[free]
        scale = np.sqrt(np.abs(hessian.diagonal()))
        units = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 1e-25)  # 0 if it has no effect
        curvatures, axes = np.linalg.eigh(hessian * np.outer(units, units) + np.diag(units == 0))
        if curvatures[0] > 1e-9 and units.all():
            break
    covariance = np.zeros((len(profile.best),) * 2)
    covariance[free] = (axes / np.maximum(curvatures, 1e-12)) @ axes.T * np.outer(units, units)
    return covariance


def _scan(profile: Profile, error: float) -> tuple[Array, Array]:
    """Out to three sigma on each side, or to a bound."""
    model = profile.fitter.model
    if model.fixed[model.poi]:
        return profile.best[[model.poi]], np.zeros(1)
    ends, is_poi = [], np.arange(len(model.start)) == model.poi
    for sign, bound in ((-1, model.low[model.poi]), (1, model.high[model.poi])):
        reach = 3 * min(error, 1e3 * profile.fitter.strength_scale(profile.best))
        for _ in range(4):
            end = profile.strength + sign * min(reach, abs(bound - profile.strength))
            while end < 0 and profile.fitter.rates(np.where(is_poi, end, profile.best)[None]).min() <= 0:
                bound = end = profile.strength + 0.8 * (end - profile.strength)  # a negative signal outweighs a bin
            height = profile.ratio(np.array([end]))[0]
            if height > 6 or np.isclose(end, bound, rtol=1e-9, atol=1e-9 * error):
                break
            reach *= min(3.2 / np.sqrt(height + 1e-9), 4)
        ends.append(end)
    strengths = np.union1d(np.linspace(ends[0], ends[1], 25), [profile.strength]).clip(
        model.low[model.poi], model.high[model.poi]
    )
    return strengths, profile.ratio(strengths)


def _interval(best: float, strengths: Array, ratio: Array) -> tuple[float, float]:
    sigmas = np.maximum.accumulate(np.sqrt(ratio) * np.sign(strengths - best))
    low, high = np.interp([-1, 1], sigmas, strengths)
    return float(low), float(high)


def _ranking(profile: Profile, covariance: Array, widths: Array, count: int) -> list[sb.Impact]:
    """Refit with each parameter held off its best value. The covariance picks the parameters worth that."""
    model, errors = profile.fitter.model, np.sqrt(covariance.diagonal())
    candidates = np.flatnonzero((errors > 0) & (np.arange(len(errors)) != model.poi))
    linear = np.abs(covariance[model.poi, candidates]) / errors[candidates]
    chosen = candidates[np.argsort(-linear, kind="stable")[: count + count // 2]]
    if not len(chosen) or model.fixed[model.poi]:
        return []
    held = np.repeat(np.eye(len(errors), dtype=bool)[chosen], 4, axis=0)
    shifts = np.column_stack([errors, -errors, widths, -widths])[chosen].reshape(-1, 1)
    # Stay off the bounds, where a free normalisation of 0 would make the data impossible.
    start = (profile.best + held * shifts).clip(
        model.low + 1e-3 * (profile.best - model.low), np.maximum(model.high, profile.best)
    )
    start = np.where(held, start, profile.best)
    moved = np.full(len(start), np.nan)  # where a variation empties a bin that has data
    if (possible := np.isfinite(profile.fitter.nll(np.tile(profile.data, (len(start), 1)), start))).any():
        moved[possible] = (
            profile.fitter.minimise(profile.data, start[possible], held[possible])[1][:, model.poi] - profile.strength
        )
    rows = (moved * (shifts[:, 0] != 0)).reshape(-1, 4).tolist()
    impacts = [sb.Impact(model.names[index], *row) for index, row in zip(chosen, rows, strict=True)]
    return sorted(impacts, key=lambda impact: -np.nan_to_num(np.abs([impact.up, impact.down])).max())[:count]


def _goodness_of_fit(profile: Profile, context: sb.Context) -> float | None:
    fitter, model = profile.fitter, profile.fitter.model
    moving = ~model.fixed & (profile.best > model.low) & (profile.best < model.high)
    if not isinstance(fitter, Newton):  # Minuit approaches a bound without reaching it
        moving[model.poi] &= profile.ratio(model.low[[model.poi]].clip(0))[0] > 1e-4
    freedom = model.bins + len(model.constrained) - np.count_nonzero(moving)
    # The auxiliary datum of a fixed parameter says nothing about the fit.
    idle = model.bins + np.flatnonzero(model.fixed[model.constrained])
    expected = fitter.asimov(profile.best)

    def deviance(data: Array, parameters: Array) -> Array:
        data = data.copy()
        data[:, idle] = expected[idle]
        return 2 * fitter.nll(data, parameters)

    seen = deviance(profile.data[None], profile.best[None])[0]
    if (freedom := freedom - len(idle)) < 1:
        return None
    if expected[: model.bins].min() >= _ENOUGH:
        return float(chdtrc(freedom, max(seen, 0)))
    if not isinstance(fitter, Newton):
        return None
    toys = model.sample(expected, _TOYS, np.random.default_rng([context.seed, 3]))
    return float((1 + np.sum(deviance(toys, fitter.minimise(toys, profile.best)[1]) >= seen - 1e-6)) / (1 + _TOYS))


def _prediction(fitter: Minuit, parameters: Array, covariance: Array) -> dict[str, sb.Prediction]:
    """Yields, with the covariance propagated linearly to their sum."""
    errors = np.sqrt(covariance.diagonal())
    steps = np.diag(errors / 100)
    slopes = (fitter.rates(parameters + steps) - fitter.rates(parameters - steps)) / np.where(errors, errors / 50, 1)[
        :, None
    ]
    error = np.sqrt(np.maximum(np.sum(slopes * (covariance @ slopes), axis=0), 0))
    yields = fitter.yields(parameters[None])[0]
    yields[np.abs(yields) < 1e-40] = 0
    slices = fitter.model.pyhf.config.channel_slices
    return {
        channel["name"]: sb.Prediction(
            {sample["name"]: yields[s, slices[channel["name"]]] for s, sample in enumerate(channel["samples"])},
            error[slices[channel["name"]]],
        )
        for channel in fitter.model.channels
    }
