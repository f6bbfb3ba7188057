"""Hypothesis tests from pseudo-experiments.

As in pyhf, each hypothesis generates its toys with the nuisance parameters that fit the data best under it.
Unlike there, the toys of both hypotheses serve each: a toy counts for hypothesis h with the weight
p_h / (p_0 + p_1), which is unbiased and has less variance (multiple importance sampling). So a tail that the
background alone would reach once in a million toys is measured by the signal's toys, and a p-value is never 0.
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri_exp

import sideband as sb
from sideband_pyhf.asymptotic import SIGMAS, Asymptotic
from sideband_pyhf.fitters import Minuit
from sideband_pyhf.model import Array
from sideband_pyhf.profile import Profile, at_strengths

_TIE = 1e-6  # test statistics this near are equal, as they are for equal counts
_FEWEST = 20  # a deficit beyond so many toys is treated as being at them, which weakens the limit
_RESAMPLES = 40


class _Ensemble:
    """The toys of one hypothesis, and their free fits."""

    def __init__(self, fitter: Minuit, truth: Array, count: int, seed: list[int]) -> None:
        self.fitter, self.truth = fitter, truth
        self.data = fitter.model.sample(fitter.asimov(truth), count, np.random.default_rng(seed))
        self.minima, self.best = fitter.minimise(self.data, truth)

    def q(self, strength: float, reference: Array) -> Array:
        """q-tilde, or q0 at strength 0. ``reference`` is the observed data's fit there."""
        best = self.best[:, self.fitter.model.poi]
        fitted = best < strength if strength else best > 0
        q = np.zeros(len(best))
        if fitted.any():
            start, constrained = np.tile(reference, (fitted.sum(), 1)), self.fitter.model.constrained
            start[:, constrained] += (self.best[fitted] - self.truth)[:, constrained]
            q[fitted] = 2 * (at_strengths(self.fitter, self.data[fitted], start, strength)[0] - self.minima[fitted])
        return np.maximum(q, 0)


def _pooled(first: _Ensemble, second: _Ensemble, strength: float, reference: Array) -> tuple[Array, Array]:
    """The test statistic of both ensembles' toys, and ln of each toy's weight under each hypothesis."""
    fitter, data = first.fitter, np.concatenate([first.data, second.data])
    truths = (first.truth[None], second.truth[None])
    logs = -np.array([fitter.model.nll(data, truth, np.maximum(fitter.rates(truth), 0)) for truth in truths])
    return np.concatenate([first.q(strength, reference), second.q(strength, reference)]), logs - np.logaddexp(*logs)


class Toys(Asymptotic):
    tolerance = 0.06

    def __init__(self, observed: Profile, count: int, context: sb.Context) -> None:
        self.observed, self._count, self._context = observed, count, context
        self._tested: dict[float, Array] = {}
        self._background: _Ensemble | None = None

    def _ensemble(self, truth: Array, stream: int) -> _Ensemble:
        return _Ensemble(self.observed.fitter, truth, self._count, [self._context.seed, stream])

    def _test(self, strength: float) -> Array:
        """ln CLs, observed and expected, in a row for the toys themselves and one for each bootstrap of them."""
        self._background = self._background or self._ensemble(self.observed.parameters(0.0), 0)
        truth = self.observed.parameters(strength)
        signal = self._ensemble(truth, 10 + len(self._tested))  # the same toys, however the signal is scaled
        q, logs = _pooled(self._background, signal, strength, truth)
        order = np.argsort(-q)
        copies = np.random.default_rng(0).poisson(1, (1 + _RESAMPLES, len(q)))
        copies[0] = 1
        tails: Array = np.cumsum(np.exp(logs[:, None, order]) * copies, axis=-1)
        tails = tails / tails[..., -1:]  # by hypothesis, resample and toy: the share with at least this q
        q = q[order]
        seen = min(self.observed.q_tilde(np.array([strength]))[0], q[_FEWEST])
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
        q, logs = _pooled(self._ensemble(null, 1), self._ensemble(profile.best, 2), 0.0, null)
        seen = np.quantile(q[self._count :], 0.5, method="lower") if median else profile.q_zero()
        log_p = logsumexp(logs[0][q >= min(seen, q.max()) - _TIE]) - logsumexp(logs[0])
        return max(0.0, -float(ndtri_exp(min(log_p, 0.0))))
