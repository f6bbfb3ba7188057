"""A workspace as pyhf understands it, with its parameters and constraints as arrays."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import pyhf
from numpy.typing import NDArray
from scipy.special import gammaln, kl_div, xlogy

import sideband as sb

Array: TypeAlias = NDArray[Any]


def deviance(counts: Array, rates: Array) -> Array:
    """Poisson's -ln L, less its minimum. As in pyhf, a rate may be negative where nothing was counted."""
    return np.where(counts > 0, kl_div(counts, rates), rates)


class Model:
    """Data are pyhf's: the bins of the channels sorted by name, then the auxiliary data.

    Here and in the modules that build on this one, the first axis of an array runs over a batch of fits.
    """

    def __init__(self, workspace: Any, measurement: str | None) -> None:
        workspace = sb.load_workspace(workspace)
        measurements = {each["name"]: each["config"] for each in reversed(workspace["measurements"])}
        settings = measurements.get(workspace["measurements"][0]["name"] if measurement is None else measurement)
        if settings is None:
            raise sb.InputError(f"there is no measurement {measurement!r}. Choose from {sorted(measurements)}.")
        self.channels = sorted(workspace["channels"], key=lambda channel: channel["name"])
        self.pyhf = _build(self.channels, settings)
        config = self.pyhf.config
        observed = {each["name"]: each["data"] for each in workspace["observations"]}
        self.data = np.concatenate([*(observed[name] for name in config.channels), config.auxdata])
        self.bins: int = config.nmaindata
        self.poi: int = config.poi_index
        self.names: list[str] = config.par_names
        self.fixed = np.array(config.suggested_fixed(), dtype=bool)
        self.low, self.high = np.array(config.suggested_bounds(), dtype=float).T.copy()
        self.start = np.array(config.suggested_init(), dtype=float)
        if not any(each["name"] == settings["poi"] and "bounds" in each for each in settings["parameters"]):
            self.high[self.poi] = np.inf  # pyhf's default of 10 would cut off a weak signal
        if (wrong := self.low > self.high).any():
            raise sb.InputError(f"the bounds of {self.names[wrong.argmax()]!r} are in the wrong order")
        self.start = np.where(self.fixed, self.start, self.start.clip(self.low, self.high))
        self.fixed |= self.low == self.high
        self._read_constraints()

    def _read_constraints(self) -> None:
        config = self.pyhf.config
        constrained: list[int] = []
        widths: list[float] = []
        factors: list[float] = []
        for name in config.auxdata_order:
            group = config.param_set(name)
            constrained += range(config.npars)[config.par_slice(name)]
            widths += group.width()
            factors += group.factors if group.pdf_type == "poisson" else [0.0] * group.n_parameters
        self.constrained = np.array(constrained, dtype=int)
        """The parameter that each auxiliary datum measures."""
        self.widths = np.array(widths, dtype=float)
        if not np.all(self.widths > 0):
            raise sb.InputError(f"the width of {self.names[constrained[np.argmin(self.widths)]]!r} is not positive")
        self.poisson = np.array(factors) > 0
        self.counted = np.concatenate([np.ones(self.bins, dtype=bool), self.poisson])  # of the main and auxiliary data
        self.factors = np.where(self.poisson, factors, 1.0)
        """An auxiliary datum's expectation over its parameter."""

    def nll(self, data: Array, parameters: Array, rates: Array) -> Array:
        """-ln L less its saturated value, given the rates at these parameters."""
        return self.distance(data, np.hstack([rates, parameters[:, self.constrained] * self.factors]))

    def distance(self, data: Array, expected: Array) -> Array:
        """The same, given the expectation of all the data."""
        auxiliary, centres = data[:, self.bins :], expected[..., self.bins :]
        terms = ((auxiliary - centres) / self.widths) ** 2 / 2
        if self.poisson.any():
            terms = np.where(self.poisson, deviance(auxiliary, centres), terms)
        return deviance(data[:, : self.bins], expected[..., : self.bins]).sum(axis=1) + terms.sum(axis=1)

    def stock_nll(self, data: Array, parameters: Array) -> float:
        """The same for one point, from pyhf's own likelihood."""
        counts = data[self.counted]
        saturated = np.sum(xlogy(counts, counts) - counts - gammaln(counts + 1))
        saturated -= np.log(self.widths[~self.poisson] * np.sqrt(2 * np.pi)).sum()
        return float(saturated - pyhf.tensorlib.tolist(self.pyhf.logpdf(parameters, data))[0])

    def asimov(self, parameters: Array, rates: Array) -> Array:
        """The data that equal their expectation."""
        return np.concatenate([np.maximum(rates, 0), parameters[self.constrained] * self.factors])

    def sample(self, expected: Array, count: int, random: np.random.Generator) -> Array:
        """Pseudo-experiments around Asimov data. The auxiliary data fluctuate too."""
        counted = self.counted
        toys = np.empty((count, len(expected)))
        toys[:, ~counted] = random.normal(expected[~counted], self.widths[~self.poisson], (count, np.sum(~counted)))
        toys[:, counted] = random.poisson(expected[counted], (count, counted.sum()))
        return toys

    def bin_name(self, index: int) -> str:
        name, where = next(item for item in self.pyhf.config.channel_slices.items() if index < item[1].stop)
        return f"bin {index - where.start} of channel {name!r}"


def _build(channels: list[Any], settings: dict[str, Any]) -> Any:
    modifiers = {m["name"]: m["type"] for c in channels for sample in c["samples"] for m in sample["modifiers"]}
    if settings["poi"] not in modifiers:
        raise sb.InputError(
            f"no sample is scaled by the parameter of interest {settings['poi']!r}, "
            "so this is a background-only workspace. It needs a --patch that adds a signal."
        )
    configured = {each["name"]: set(each) for each in settings["parameters"]}
    for name, kind in modifiers.items():
        if kind == "lumi" and not {"auxdata", "sigmas", "inits", "bounds"} <= configured.get(name, set()):
            raise sb.InputError(f"the measurement must give the auxdata, sigmas, inits and bounds of {name!r}")
    try:
        spec = {"channels": channels, "parameters": settings["parameters"]}
        return pyhf.Model(spec, poi_name=settings["poi"], validate=False)
    except Exception as error:  # pyhf's exceptions have no common base
        raise sb.InputError(
            f"pyhf cannot build a model from this workspace: {error or type(error).__name__}"
        ) from error
