"""Hypothesis tests from pseudo-experiments.

As in pyhf, each hypothesis generates its toys with the nuisance parameters that fit the data best under it.
Unlike there, the toys of both hypotheses serve each: a toy counts for hypothesis h with the weight
p_h / (p_0 + p_1), which is unbiased and has less variance (multiple importance sampling). So a tail that the
background alone would reach once in a million toys is measured by the signal's toys, and a p-value is never 0.
A deficit lies in the tail of both, so it gets a third set of toys, drawn from beyond the background.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri_exp

import sideband as sb
from sideband_pyhf.asymptotic import SIGMAS, Asymptotic
from sideband_pyhf.fitters import Minuit
from sideband_pyhf.model import Array, Model
from sideband_pyhf.profile import Profile, at_strengths

_TIE = 1e-6  # test statistics this near are equal, as they are for equal counts
_DEFICIT = 0.1  # the share of the background's toys beyond the data
_FEWEST = 20  # toys that a tail must have; data beyond those count as being at them, which weakens the limit
_RESAMPLES = 40
_BLOCK = 1000  # toys in a worker's task


class _Ensemble:
    """The toys of one hypothesis, and their free fits."""

    def __init__(
        self, fitter: Minuit, truth: Array, expected: Array, count: int, stream: int, context: sb.Context
    ) -> None:
        self.fitter, self.truth, self.expected, self._context = fitter, truth, expected, context
        self.data = fitter.model.sample(expected, count, np.random.default_rng([context.seed, stream]))
        self.minima, self.best = self._fits(self.data, np.tile(truth, (count, 1)), None)

    def _fits(self, data: Array, start: Array, strength: float | None) -> tuple[Array, Array]:
        blocks = [
            (data[first : first + _BLOCK], start[first : first + _BLOCK]) for first in range(0, len(data), _BLOCK)
        ]
        minima, best = zip(*self._context.map(partial(_fit_block, self.fitter, strength), blocks), strict=True)
        return np.concatenate(minima), np.concatenate(best)

    def q(self, strength: float, reference: Array) -> Array:
        """q-tilde, or q0 at strength 0. ``reference`` is the observed data's fit there."""
        best = self.best[:, self.fitter.model.poi]
        fitted = best < strength if strength else best > 0
        q = np.zeros(len(best))
        if fitted.any():
            start, constrained = np.tile(reference, (fitted.sum(), 1)), self.fitter.model.constrained
            start[:, constrained] += (self.best[fitted] - self.truth)[:, constrained]
            q[fitted] = 2 * (self._fits(self.data[fitted], start, strength)[0] - self.minima[fitted])
        return np.maximum(q, 0)


def _fit_block(
    fitter: Minuit, strength: float | None, block: tuple[Array, Array], context: sb.Context
) -> tuple[Array, Array]:
    return fitter.minimise(*block) if strength is None else at_strengths(fitter, *block, strength)


def _weights(*ensembles: _Ensemble) -> Array:
    """ln of the weight of all their toys, under each of the first two."""
    model, data = ensembles[0].fitter.model, np.concatenate([each.data for each in ensembles])
    logs = -np.array([model.distance(data, each.expected) for each in ensembles])
    return logs[:2] - logsumexp(logs, axis=0)


def _beyond(model: Model, background: Array, signal: Array, seen: Array) -> Array:
    """The expectation on the line from the signal through the background, at which the data would be typical."""
    counted = model.counted
    ratio = np.divide(background, signal, out=np.ones_like(signal), where=counted & (background > 0) & (signal > 0))
    steps = np.geomspace(0.01, 100, 100)[:, None]
    lines = np.where(counted, background * ratio**steps, background + steps * (background - signal))
    candidates = np.vstack([seen, lines])
    preference = model.distance(candidates, signal) - model.distance(candidates, background)
    own = model.distance(background[None], signal)[0]
    return lines[np.argmax(np.r_[preference[1:-1] - own >= 0.97 * (preference[0] - own), True])]


class Toys(Asymptotic):
    tolerance = 0.06

    def __init__(self, observed: Profile, count: int, context: sb.Context) -> None:
        self.observed, self._count, self._context = observed, count, context
        self._tested: dict[float, Array] = {}
        self._background: _Ensemble | None = None

    def _ensemble(self, truth: Array, stream: int, expected: Array | None = None) -> _Ensemble:
        fitter = self.observed.fitter
        expected = fitter.asimov(truth) if expected is None else expected
        return _Ensemble(fitter, truth, expected, self._count, stream, self._context)

    def _test(self, strength: float) -> Array:
        """ln CLs, observed and expected, in a row for the toys themselves and one for each bootstrap of them."""
        self._background = self._background or self._ensemble(self.observed.parameters(0.0), 0)
        truth = self.observed.parameters(strength)
        signal = self._ensemble(truth, 10 + len(self._tested))  # the same toys, however the signal is scaled
        ensembles, seen = [self._background, signal], self.observed.q_tilde(np.array([strength]))[0]
        q = np.concatenate([each.q(strength, truth) for each in ensembles])
        if np.mean(q[: self._count] >= seen - _TIE) < _DEFICIT:
            expected = _beyond(signal.fitter.model, self._background.expected, signal.expected, self.observed.data)
            ensembles.append(self._ensemble(self._background.truth, 1000 + len(self._tested), expected))
            q = np.concatenate([q, ensembles[-1].q(strength, truth)])
        logs, order = _weights(*ensembles), np.argsort(-q)
        copies = np.random.default_rng(0).poisson(1, (1 + _RESAMPLES, len(q)))
        copies[0] = 1
        tails: Array = np.cumsum(np.exp(logs[:, None, order]) * copies, axis=-1)
        tails = tails / tails[..., -1:]  # by hypothesis, resample and toy: the share with at least this q
        q = q[order]
        seen = min(seen, q[_FEWEST])
        results = []
        for background, with_signal in zip(*tails, strict=True):
            thresholds = np.array([seen, *q[np.searchsorted(background, ndtr(SIGMAS))]])
            last = np.searchsorted(-q, -(thresholds - _TIE), side="right").clip(1) - 1
            results.append(np.log(np.clip(with_signal[last] / np.maximum(background[last], 1e-300), 1e-300, 1)))
        return np.array(results)

    def _tests(self, strengths: Array) -> Array:
        for strength in strengths.tolist():
            if strength not in self._tested:
                self._tested[strength] = self._test(strength) if strength else np.zeros((1 + _RESAMPLES, 6))
        return np.stack([self._tested[strength] for strength in strengths.tolist()], axis=-1)

    def log_cls(self, strengths: Array) -> Array:
        return self._tests(strengths)[0]

    def errors(self, strengths: Array) -> Array:
        return self._tests(strengths)[1:].std(axis=0, ddof=1)

    def significance(self, profile: Profile, *, median: bool) -> float:
        if profile.q_zero() < _TIE:
            return 0.0
        null = profile.parameters(0.0)
        ensembles = self._ensemble(null, 1), self._ensemble(profile.best, 2)
        q, logs = np.concatenate([each.q(0.0, null) for each in ensembles]), _weights(*ensembles)
        seen = np.quantile(q[self._count :], 0.5, method="lower") if median else profile.q_zero()
        log_p = logsumexp(logs[0][q >= min(seen, q.max()) - _TIE]) - logsumexp(logs[0])
        return max(0.0, -float(ndtri_exp(min(log_p, 0.0))))
