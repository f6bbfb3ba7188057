"""Two ways to a minimum of the same model: Minuit on stock pyhf, and Newton steps that fall back to it."""

from __future__ import annotations

import numpy as np
import pyhf

import sideband as sb
from sideband_pyhf import newton
from sideband_pyhf.likelihood import Likelihood
from sideband_pyhf.model import Array, Model


class Minuit:
    """Uses nothing but pyhf's own likelihood and expected yields."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def yields(self, parameters: Array) -> Array:
        """Axes: batch, sample (in each channel's own order) and bin."""
        config, main = self.model.pyhf.config, self.model.pyhf.main_model
        stock = np.array([pyhf.tensorlib.tolist(main.expected_data(x, return_by_sample=True)) for x in parameters])
        ordered = np.zeros_like(stock)
        for channel in self.model.channels:
            rows = [config.samples.index(sample["name"]) for sample in channel["samples"]]
            bins = config.channel_slices[channel["name"]]
            ordered[:, : len(rows), bins] = stock[:, rows, bins]
        return ordered

    def rates(self, parameters: Array) -> Array:
        return self.yields(parameters).sum(axis=1)

    def asimov(self, parameters: Array) -> Array:
        return self.model.asimov(parameters, self.rates(parameters[None])[0])

    def nll(self, data: Array, parameters: Array) -> Array:
        return np.array([self.model.stock_nll(*pair) for pair in zip(data, parameters, strict=True)])

    def hessian(self, data: Array, parameters: Array) -> Array:
        """By central differences, a hundredth of each parameter's error wide."""
        steps = np.diag(self._errors(parameters) / 100 * ~self.model.fixed)
        centre = parameters.clip(self.model.low + 2 * steps.diagonal(), self.model.high - 2 * steps.diagonal())
        centre = np.where(self.model.fixed, parameters, centre)
        hessian = np.zeros_like(steps)
        for i, j in zip(*np.nonzero(np.triu(np.outer(steps.diagonal(), steps.diagonal()))), strict=True):
            corners = [
                a * b * self.model.stock_nll(data, centre + a * steps[i] + b * steps[j])
                for a in (1, -1)
                for b in (1, -1)
            ]
            hessian[i, j] = hessian[j, i] = sum(corners) / (4 * steps[i, i] * steps[j, j])
        return hessian

    def strength_scale(self, parameters: Array) -> float:
        """Roughly the signal strength that these data can detect, were there no systematics."""
        both = np.tile(parameters, (2, 1))
        both[:, self.model.poi] = 0, 1
        background, total = self.rates(both)
        signal = np.abs(total - background)
        if not signal.sum() > 1e-40:
            raise sb.InputError("the signal has no yield in any bin")
        return float(1 / np.sqrt(np.sum(signal**2 / np.maximum(background, 1e-9))) + 1 / signal.sum())

    def _errors(self, parameters: Array) -> Array:
        errors = np.maximum(np.abs(parameters), 0.1) / 10
        errors[self.model.constrained] = self.model.widths
        errors[self.model.poi] = self.strength_scale(self.model.start)
        return errors

    def minimise(self, data: Array, start: Array, held: Array | None = None) -> tuple[Array, Array]:
        """The minimum of -ln L for each row of data and its place, with ``held`` parameters kept at their start."""
        data, start = np.atleast_2d(data), np.atleast_2d(start)
        count = max(len(data), len(start))
        data, start = (np.broadcast_to(data, (count, data.shape[1])), np.broadcast_to(start, (count, start.shape[1])))
        low, high = self._bounds(start, held)
        return self._minimise(data, start.clip(low, high), low, high)

    def _bounds(self, start: Array, held: Array | None) -> tuple[Array, Array]:
        fixed = self.model.fixed if held is None else self.model.fixed | held
        return np.where(fixed, start, self.model.low), np.where(fixed, start, self.model.high)

    def deepest(self, data: Array, start: Array, held: Array | None = None) -> tuple[Array, Array]:
        """The same for one data set, looking beyond the nearest minimum where that is cheap."""
        return self.minimise(data, start, held)

    def _minimise(self, data: Array, start: Array, low: Array, high: Array) -> tuple[Array, Array]:
        fits = [self._migrad(*fit) for fit in zip(data, start, low, high, strict=True)]
        return np.array([value for value, _ in fits]), np.array([place for _, place in fits])

    def _migrad(self, data: Array, start: Array, low: Array, high: Array) -> tuple[float, Array]:
        import iminuit

        def nll(parameters: Array) -> float:
            value = self.model.stock_nll(data, parameters)
            return value if np.isfinite(value) else 1e15

        if np.all(low == high) and nll(start) < 1e15:
            return nll(start), start
        errors = self._errors(start)
        inside = np.minimum(errors / 20, (high - low) / 4)  # Minuit cannot leave a bound that it starts on
        for attempt, begin in enumerate((start, self.model.start)):
            minuit = iminuit.Minuit(nll, begin.clip(low + inside, high - inside))
            minuit.errordef, minuit.errors, minuit.limits = 0.5, errors, np.column_stack([low, high])
            minuit.strategy, minuit.tol = (0, 1e-4) if attempt == 0 else (2, 1e-2)
            minuit.migrad(ncall=200_000)
            if minuit.valid and minuit.fval < 1e15:
                return float(minuit.fval), np.array(minuit.values).clip(low, high)
        poi = self.model.poi
        where = f"at signal strength {start[poi]:.4g}" if low[poi] == high[poi] else "with a free signal strength"
        raise sb.FitError(f"the fit {where} did not converge, even when Minuit tried again from another start")


class Newton(Minuit):
    """Uses analytic derivatives. A fit that fails is tried from the model's own start, and then by Minuit."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.likelihood = Likelihood(model)

    def agrees_with_pyhf(self) -> bool:
        """Compare the two likelihoods at a point where every parameter is off its nominal value."""
        model = self.model
        shift = np.random.default_rng(0).uniform(-1.5, 1.5, len(model.start)) * self._errors(model.start)
        for fraction in (1, 0.5, 0.1, 0.01):  # until no rate is negative
            point = (model.start + fraction * shift).clip(model.low, model.high)
            if np.isfinite(own := self.nll(model.data[None], point[None])[0]):
                precision = 1e-13 if pyhf.tensorlib.precision == "64b" else 1e-5
                return abs(own - model.stock_nll(model.data, point)) < precision * (
                    1e4 + 100 * (own + np.abs(model.data).sum())
                )
        return False

    def yields(self, parameters: Array) -> Array:
        size = 8 * self.likelihood.batch
        return np.concatenate(
            [self.likelihood.yields(parameters[at : at + size]) for at in range(0, len(parameters), size)]
        )

    def nll(self, data: Array, parameters: Array) -> Array:
        return self.model.nll(data, parameters, self.rates(parameters))

    def hessian(self, data: Array, parameters: Array) -> Array:
        return self.likelihood.derivatives(data[None], parameters[None])[1][0]

    def deepest(self, data: Array, start: Array, held: Array | None = None) -> tuple[Array, Array]:
        """Try the other sign of each two-faced parameter, if that costs less than half of what a parabola would."""
        values, places = self.minimise(data, start, held)
        model, rows = self.model, np.arange(len(values))
        suspects = self.likelihood.two_faced[~model.fixed[self.likelihood.two_faced]]
        for _ in range(len(suspects)):
            at, which = np.nonzero(np.abs(places[rows][:, suspects]) > 0.05)
            if not len(at):
                break
            at, trials = rows[at], places[rows[at]]
            pulls = trials[np.arange(len(at)), suspects[which]]
            trials[np.arange(len(at)), suspects[which]] = -pulls
            promising = self.nll(data[None], trials) - values[at] < pulls**2
            improved = set()
            bounds = self._bounds(trials[promising], held)
            fits = self._newton(np.tile(data, (promising.sum(), 1)), trials[promising].clip(*bounds), *bounds)
            for row, value, place, converged in zip(at[promising], *fits, strict=True):
                if converged and value < values[row] - 1e-7:
                    values[row], places[row] = value, place
                    improved.add(row)
            rows = np.array(sorted(improved), dtype=int)
        return values, places

    def _minimise(self, data: Array, start: Array, low: Array, high: Array) -> tuple[Array, Array]:
        values, places, converged = self._newton(data, start, low, high)
        if len(rows := np.flatnonzero(~converged)):
            begin = self.model.start.clip(low[rows], high[rows])
            values[rows], places[rows], converged[rows] = self._newton(data[rows], begin, low[rows], high[rows])
        if len(rows := np.flatnonzero(~converged)):
            values[rows], places[rows] = super()._minimise(data[rows], places[rows], low[rows], high[rows])
        return values, places

    def _newton(self, data: Array, start: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
        values, places, converged = np.empty(len(data)), start.copy(), np.zeros(len(data), dtype=bool)
        for at in range(0, len(data), self.likelihood.batch):
            rows = slice(at, at + self.likelihood.batch)
            fits = newton.minimise(self.likelihood, data[rows], start[rows], low[rows], high[rows])
            values[rows], places[rows], converged[rows] = fits
        return values, places, converged
