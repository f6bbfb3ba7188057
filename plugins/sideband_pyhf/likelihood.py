"""HistFactory's likelihood with its exact gradient and Hessian, for a batch of parameters and data at once.

The yield of sample s in bin b is a product, y = A M, of

- A, the nominal yield plus the histosys shifts, and
- M, the factors for the whole sample (normsys, normfactor, lumi) and for its single bins (staterror,
  shapesys, shapefactor).

With rates v = sum_s y, counts n and r = 1 - n / v, the Hessian of -ln L is

    sum_b (n / v^2) dv dv^T + sum_b r d2v + the constraints' diagonal.

Axes are t (batch), s (sample), b (bin), k (parameters of whole samples) and q (the few parameters of one bin).
Keeping q apart from k makes the cost grow in proportion to the number of bins.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from sideband_pyhf.model import Array, Model

_ORDERS = np.arange(7)
_TINY = 1e-60  # stands in for a factor of 0, so that a product can be divided by it


def _powers(x: Array) -> Array:
    """x^0 to x^6 on a new last axis, and their first and second derivatives on a new axis before it."""
    powers = np.zeros((*x.shape, 3, 7))
    powers[..., 0, :] = np.cumprod(np.where(_ORDERS, x[..., None], 1), axis=-1)
    powers[..., 1, 1:] = powers[..., 0, :-1] * _ORDERS[1:]
    powers[..., 2, 1:] = powers[..., 1, :-1] * _ORDERS[1:]
    return powers


# Code 4 is the polynomial that is 1 at 0, and meets hi^x at 1 and lo^-x at -1 up to the second derivative.
_CODE_4 = np.linalg.inv(np.vstack([_ORDERS == 0, *_powers(np.array([1.0, -1.0]))]))
# Code 4p adds x (hi - lo) / 2 + bend(x) (hi + lo - 2 nominal) / 2. This polynomial is bend(x), until it meets |x|.
_BEND = np.array([0, 0, 15, 0, -10, 0, 3]) / 8


class Likelihood:
    def __init__(self, model: Model) -> None:
        self.model = model
        config = model.pyhf.config
        whole = {name for name, kind in config.modifiers if kind in ("normsys", "histosys", "normfactor", "lumi")}
        self.scalars = np.array(sorted(config.par_slice(name).start for name in whole), dtype=int)
        column = {model.names[index]: k for k, index in enumerate(self.scalars)}
        self.channel = np.repeat(np.arange(len(model.channels)), [config.channel_nbins[c] for c in config.channels])
        samples = max(len(channel["samples"]) for channel in model.channels)
        self.nominal = np.zeros((samples, model.bins))
        shifts = np.zeros((2, samples, model.bins, len(column)))
        factors = np.ones((2, len(column), samples, len(model.channels)))
        linear = np.zeros(factors.shape[1:], dtype=bool)
        local: list[tuple[int, int, slice, int]] = []  # slot, sample, bins, first parameter
        taken: Counter[str] = Counter()
        for c, channel in enumerate(model.channels):
            bins = config.channel_slices[channel["name"]]
            slots: dict[str, tuple[int, str]] = {}
            for s, sample in enumerate(channel["samples"]):
                self.nominal[s, bins] = sample["data"]
                for modifier in sample["modifiers"]:
                    name, kind, data = modifier["name"], modifier["type"], modifier["data"]
                    if kind == "histosys":
                        shifts[:, s, bins, column[name]] = [data["hi_data"], data["lo_data"]] - self.nominal[s, bins]
                    elif kind == "normsys":
                        factors[:, column[name], s, c] = data["hi"], data["lo"]
                    elif name in column:
                        linear[column[name], s, c] = True
                    else:
                        slots.setdefault(name, (len(slots), kind))
                        local.append((slots[name][0], s, bins, config.par_slice(name).start + taken[name]))
            # A staterror has new parameters in each channel, whereas a shapefactor shares them.
            taken.update({name: bins.stop - bins.start for name, (_, kind) in slots.items() if kind == "staterror"})
        self.odd, self.even = (shifts[0] - shifts[1]) / 2, (shifts[0] + shifts[1]) / 2
        same_way = [
            (shifts[0] * shifts[1] > 0).any(axis=(0, 1)),
            ((factors[0] - 1) * (factors[1] - 1) > 0).any(axis=(1, 2)),
        ]
        self.two_faced = self.scalars[np.logical_or(*same_way)]
        """The parameters whose two sides move some yield the same way, so that each side may have a minimum."""
        self._prepare_factors(factors.reshape(2, len(column), -1), linear.reshape(len(column), -1))
        self._prepare_local(local)
        self.batch = max(1, 200_000 // (self.odd.size + len(model.names) ** 2))
        """How many fits to treat at once, for their arrays to stay in the processor's cache."""

    def _prepare_factors(self, factors: Array, linear: Array) -> None:
        hi, lo = factors
        self.logs = up, down = np.log(factors)
        ends = np.stack([np.ones_like(hi), hi, hi * up, hi * up**2, lo, -lo * down, lo * down**2], axis=1)
        self.interpolated = ~np.logical_or.reduce(linear, axis=1)
        # A free factor is x or exactly 1: x may be so large that rounding in the higher orders would show.
        self.coefficients = np.where(
            self.interpolated[:, None, None], _CODE_4 @ ends, linear[:, None] == _ORDERS[:, None]
        )

    def _prepare_local(self, local: list[tuple[int, int, slice, int]]) -> None:
        """An unused slot points at parameter 0 and acts on no sample."""
        slots = max((slot + 1 for slot, *_ in local), default=0)
        self.locals = np.zeros((slots, self.model.bins), dtype=int)
        self.acts = np.zeros((slots, *self.nominal.shape))
        for slot, sample, bins, first in local:
            self.locals[slot, bins] = first + np.arange(bins.stop - bins.start)
            self.acts[slot, sample, bins] = 1

    def _terms(self, parameters: Array, orders: int) -> tuple[Array, Array, Array, Array, Array]:
        """A and M; then, with their derivatives, the whole-sample factors and bend(x); then the factors of bins."""
        count, (samples, _) = len(parameters), self.nominal.shape
        x = parameters[:, self.scalars].T
        powers = _powers(x)[:, :, :orders]
        factors = (powers.reshape(len(x), -1, 7) @ self.coefficients).reshape(len(x), count, orders, -1)
        bend = powers @ _BEND
        k, t = np.nonzero((np.abs(x) > 1) & self.interpolated[:, None])
        if len(k):
            beyond = x[k, t, None]
            slope = np.where(beyond > 0, self.logs[0, k], -self.logs[1, k])
            value = np.exp(slope * beyond)
            factors[k, t] = np.stack([value, value * slope, value * slope**2], axis=1)[:, :orders]
            bend[k, t] = np.hstack([np.abs(beyond), np.sign(beyond), 0 * beyond])[:, :orders]
        factors[:, :, 0][factors[:, :, 0] == 0] = _TINY
        shifts = x.T @ self.odd.reshape(-1, len(x)).T + bend[:, :, 0].T @ self.even.reshape(-1, len(x)).T
        product = factors[:, :, 0].prod(axis=0).reshape(count, samples, -1)[:, :, self.channel]
        gammas = parameters[:, self.locals]
        gammas[gammas == 0] = _TINY
        for slot, acts in enumerate(self.acts):
            product *= gammas[:, slot, None] * acts + (1 - acts)
        return self.nominal + shifts.reshape(product.shape), product, factors, bend, gammas

    def yields(self, parameters: Array) -> Array:
        """Axes t, s and b, with samples in each channel's own order."""
        shifted, product, *_ = self._terms(parameters, 1)
        return shifted * product

    def nll(self, data: Array, parameters: Array) -> Array:
        return self.model.nll(data, parameters, self.yields(parameters).sum(axis=1))

    def derivatives(self, data: Array, parameters: Array) -> tuple[Array, Array, Array]:
        """The gradient, the Hessian, and the Fisher information's diagonal, which sets each parameter's scale."""
        model, (count, size), scalars = self.model, parameters.shape, len(self.scalars)
        shifted, product, factors, bend, gammas = self._terms(parameters, 3)
        y = shifted * product
        rates, counts = y.sum(axis=1), data[:, : model.bins]
        inverse = 1 / np.where(np.abs(rates) > 1e-30, rates, np.inf)
        residual, weight = 1 - counts * inverse, counts * inverse**2

        # Parameters of whole samples: dy = M dA + y dM / M, in which the second term is alike across a channel.
        relative = (factors[:, :, 1:] / factors[:, :, :1]).transpose(2, 1, 3, 0)
        slope, curvature = relative.reshape(2, count, len(self.nominal), -1, scalars)
        from_shape = (self.even * bend[:, :, 1].T[:, None, None] + self.odd) * product[..., None]
        dy = slope[:, :, self.channel] * y[..., None] + from_shape
        jacobian = dy.sum(axis=1)
        in_channel = (self.channel == np.arange(slope.shape[2])[:, None]) * residual[:, None]
        pulled = (y @ in_channel.mT).reshape(count, -1, 1)
        pulled_shape = (in_channel[:, None] @ from_shape).reshape(count, -1, scalars)
        slope, curvature = slope.reshape(pulled_shape.shape), curvature.reshape(pulled_shape.shape)
        second = slope.mT @ (pulled_shape + pulled * slope / 2)
        second += second.mT
        bent = (residual[:, None] * product).reshape(count, -1) @ self.even.reshape(-1, scalars) * bend[:, :, 2].T
        np.einsum("tkk->tk", second)[:] = (pulled * curvature + 2 * slope * pulled_shape).sum(axis=1) + bent
        second += jacobian.mT @ (weight[..., None] * jacobian)

        # Parameters of single bins, in each of which the yield is linear.
        local = np.einsum("qsb,tsb->tqb", self.acts, y) / gammas
        mixed = (self.acts.transpose(2, 0, 1) @ dy.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)
        mixed = (
            mixed * (residual[:, None] / gammas)[..., None] + (weight[:, None] * local)[..., None] * jacobian[:, None]
        )
        both = self.acts[:, None] * self.acts * (1 - np.eye(len(self.acts)))[..., None, None]
        paired = np.einsum("qpsb,tsb->tqpb", both, y * residual[:, None]) / (gammas[:, None] * gammas[:, :, None])
        paired += (weight[:, None] * local)[:, None] * local[:, :, None]

        across = _scatter(mixed, self.locals[..., None] * scalars + np.arange(scalars), size * scalars)
        hessian = _scatter(paired, self.locals[:, None] * size + self.locals, size**2).reshape(count, size, size)
        across = across.reshape(count, size, scalars)
        across[:, self.scalars] = second
        hessian[:, :, self.scalars] = across
        hessian[:, self.scalars] = across.mT
        gradient = _scatter(local * residual[:, None], self.locals, size)
        gradient[:, self.scalars] = (residual[:, None] @ jacobian)[:, 0]
        information = _scatter(local**2 * np.abs(inverse)[:, None], self.locals, size)
        information[:, self.scalars] = (np.abs(inverse)[:, None] @ jacobian**2)[:, 0]

        auxiliary, measured = data[:, model.bins :], parameters[:, model.constrained]
        first, stiffness = (measured - auxiliary) / model.widths**2, model.widths**-2
        information[:, model.constrained] += stiffness
        if model.poisson.any():
            measured = np.where(measured == 0, _TINY, measured)
            first = np.where(model.poisson, model.factors - auxiliary / measured, first)
            stiffness = np.where(model.poisson, auxiliary / measured**2, stiffness)
        gradient[:, model.constrained] += first
        hessian[:, model.constrained, model.constrained] += stiffness
        return gradient, hessian, information


def _scatter(values: Array, places: Array, size: int) -> Array:
    """For each item of the batch, sum the values into their places among ``size``."""
    flat = places.reshape(-1) + size * np.arange(len(values))[:, None]
    return (
        np.bincount(flat.reshape(-1), values.reshape(-1), size * len(values))
        .astype(float, copy=False)
        .reshape(-1, size)
    )
