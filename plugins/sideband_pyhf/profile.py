"""The likelihood of one data set, profiled in the signal strength. No fit is done twice."""

import numpy as np

from sideband_pyhf.fitters import Minuit
from sideband_pyhf.model import Array


def at_strengths(fitter: Minuit, data: Array, start: Array, strengths: Array | float) -> tuple[Array, Array]:
    """Fits with the signal strength held."""
    start = np.array(start, ndmin=2)
    start[:, fitter.model.poi] = strengths
    minimise = fitter.deepest if data.ndim == 1 else fitter.minimise  # toys take the nearest minimum
    return minimise(data, start, np.arange(start.shape[1]) == fitter.model.poi)


class Profile:
    """Keeps each fit, and starts the next from its neighbours."""

    def __init__(self, fitter: Minuit, data: Array, best: tuple[float, Array] | None = None) -> None:
        """``best`` is the minimum and its place, if they are known."""
        self.fitter, self.data = fitter, data
        self._fits: dict[float, tuple[float, Array]] = {}
        poi = fitter.model.poi
        if best is None:
            start = fitter.model.start.copy()
            if not fitter.model.fixed[poi]:
                start[poi] = np.clip(0, fitter.model.low[poi], fitter.model.high[poi])
            self._keep(*at_strengths(fitter, data, start, start[poi]))
            best = self._free(self._fits[start[poi]][1])
        self.minimum, self.best = best
        self._fits.setdefault(self.strength, best)

    @classmethod
    def asimov(cls, fitter: Minuit, parameters: Array) -> "Profile":
        """The profile of the data expected at these parameters, which are therefore its best fit."""
        data = fitter.asimov(parameters)
        exact = fitter.nll(data[None], parameters[None])[0] > -1e-6  # unless a negative rate was left out
        return cls(fitter, data, (0.0, parameters) if exact else None)

    @property
    def strength(self) -> float:
        """The best signal strength."""
        return float(self.best[self.fitter.model.poi])

    def _free(self, start: Array) -> tuple[float, Array]:
        values, places = self.fitter.deepest(self.data, start)
        return float(values[0]), places[0]

    def _keep(self, values: Array, places: Array) -> None:
        self._fits.update(
            zip(places[:, self.fitter.model.poi].tolist(), zip(values.tolist(), places, strict=True), strict=True)
        )

    def parameters(self, strength: float) -> Array:
        """The best parameters at one signal strength."""
        self.ratio(np.array([strength]))
        return self._fits[strength][1]

    def ratio(self, strengths: Array) -> Array:
        """-2 ln of the profile likelihood ratio."""
        if new := sorted(set(strengths.tolist()) - set(self._fits)):
            known = sorted(self._fits)
            places = np.array([self._fits[strength][1] for strength in known])
            position = np.interp(new, known, range(len(known)))
            below, share = position.astype(int), position[:, None] % 1
            start = places[below] * (1 - share) + places[np.minimum(below + 1, len(known) - 1)] * share
            values, places = at_strengths(self.fitter, self.data, start, np.array(new))
            self._keep(values, places)
            if values.min() < self.minimum - 1e-6:  # the free fit had found a local minimum
                self.minimum, self.best = self._free(places[values.argmin()])
        return np.maximum(
            2 * (np.array([self._fits[strength][0] for strength in strengths.tolist()]) - self.minimum), 0
        )

    def q_tilde(self, strengths: Array) -> Array:
        """The test statistic of upper limits, to which an excess is no objection."""
        above = strengths > self.strength
        q = np.zeros(len(strengths))
        q[above] = self.ratio(strengths[above])
        return q * (strengths > self.strength)

    def q_zero(self) -> float:
        """The test statistic of discovery."""
        return float(self.ratio(np.zeros(1))[0]) if self.strength > 0 else 0.0
