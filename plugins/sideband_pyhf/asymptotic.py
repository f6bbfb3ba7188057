"""Hypothesis tests by the asymptotic formulae of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727)."""

import numpy as np
from scipy.special import log_ndtr

from sideband_pyhf.model import Array
from sideband_pyhf.profile import Profile

SIGMAS = np.arange(-2.0, 3.0)


class Asymptotic:
    tolerance = 1e-3
    """A limit is interpolated once a tested strength lies this near it, relatively."""

    def __init__(self, observed: Profile) -> None:
        self.observed = observed
        self._asimov = Profile.asimov(observed.fitter, observed.parameters(0.0))

    def log_cls(self, strengths: Array) -> Array:
        """ln CLs, with a column for each strength: observed, then the five expected."""
        q_asimov = self._asimov.q_tilde(strengths)
        q = self.observed.q_tilde(strengths)
        root = np.sqrt(q_asimov)
        excess = np.where(q <= q_asimov, root - np.sqrt(q), (q_asimov - q) / (2 * np.maximum(root, 1e-9)))
        sigmas = np.vstack([excess, *np.broadcast_to(SIGMAS[:, None], (5, len(root)))])
        return log_ndtr(sigmas - root) - log_ndtr(sigmas)

    def errors(self, strengths: Array) -> Array | None:
        """The statistical errors of ``log_cls``, if it has any."""
        return None

    def significance(self, profile: Profile, *, median: bool) -> float:
        """The significance of a data set, or the median significance of the data whose Asimov set it is."""
        return float(np.sqrt(round(profile.q_zero(), 9)))
