"""What a hunt makes of a known signal: the significance that an amount of it reaches, and the limit on that amount.

The selection is learnt from the data, so it depends on how much signal they hold. Each amount is therefore injected
and learnt anew. It counts as excluded if the selection that it taught excludes it in the data as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import CwolaHunt
from sideband_anomaly.excess import Excess, spectrum
from sideband_anomaly.window import Window, score

Array = NDArray[Any]
_PROBED = 20_000  # signal events that measure an efficiency


@dataclass(frozen=True)
class Study:
    window: Window
    injections: Array
    """As S / sqrt(B) in the window."""
    strengths: Array
    events: float
    """Of the signal in the window, at strength 1."""
    trials: Array
    """By injection and repeat: the local significance, and the observed and the expected limit on the strength."""
    inclusive: tuple[float, float]
    """The limits from the spectrum without any cut."""

    @property
    def medians(self) -> Array:
        return np.median(self.trials, axis=1).T

    def summary(self) -> dict[str, Any]:
        z, *limits = self.medians
        quoted = [float(np.maximum(each, self.strengths).min()) for each in limits]
        return {
            "window": self.window.ends,
            "events": self.events,
            "limit": dict(zip(("observed", "expected"), quoted, strict=True)),
            "inclusive_limit": dict(zip(("observed", "expected"), self.inclusive, strict=True)),
            "injections": self.injections.tolist(),
            "strengths": self.strengths.tolist(),
            "local_z": z.tolist(),
            "weakest_discovery": min(self.injections[z >= 5].tolist(), default=None),
        }


def study(
    recipe: CwolaHunt, name: str, windows: Sequence[Window], data: sb.Labelled, signal: sb.Labelled, context: sb.Context
) -> Study:
    def sensitivity(window: Window, spill: float = 0.0) -> float:
        """S / sqrt(B), less some multiple of the signal that raises the sidebands' prediction."""
        near = signal.where(window.near(signal))
        counts, beside = (
            window.counts(near, near.weights),
            np.convolve(window.inside, [1, 1, 1], "same") * ~window.inside > 0,
        )
        return float(counts[window.inside].sum() - spill * counts[beside].sum()) / np.sqrt(_inside(window, data))

    window = max(windows, key=partial(sensitivity, spill=1.5))
    if not sensitivity(window) > 0:
        raise sb.InputError(f"the signal {name!r} has no events in any window of the range")
    signal, data = (each.where(window.near(each)) for each in (signal, data))
    injections = np.array(recipe.injections)
    strengths = injections / sensitivity(window)
    if (most := strengths.max() * signal.weights.sum()) > 0.8 * len(signal):
        raise sb.InputError(
            f"the signal {name!r} has {len(signal):,} events near its window, too few to inject {most:,.0f} and "
            "measure an efficiency on the others. Lower the 'injections'."
        )
    tasks = [(strength, repeat) for strength in strengths for repeat in range(recipe.repeats)]
    trials = list(context.side_by_side(partial(_trial, recipe, window, data, signal), tasks, "Injecting"))
    inclusive = np.inf, np.inf
    if 0 < window.edges[0] < window.edges[-1] < recipe.energy:
        counts, added = window.counts(data), window.counts(signal, signal.weights) * strengths.min()
        alone, both = (spectrum(window.edges, each, window.inside, recipe.energy) for each in (counts, counts + added))
        inclusive = _limits(recipe, strengths.min(), alone, both, context)
    return Study(
        window, injections, strengths, _inside(window, signal), np.reshape(trials, (-1, recipe.repeats, 3)), inclusive
    )


def _inside(window: Window, events: sb.Labelled) -> float:
    assert events.spectator is not None
    return float(events.weights[(events.spectator >= window.ends[0]) & (events.spectator < window.ends[1])].sum())


def _trial(
    recipe: CwolaHunt,
    window: Window,
    data: sb.Labelled,
    signal: sb.Labelled,
    task: tuple[float, int],
    context: sb.Context,
) -> tuple[float, float, float]:
    strength, repeat = task
    context, total = replace(context, seed=context.seed + repeat), strength * signal.weights.sum()
    with np.errstate(divide="ignore"):  # a race, which the events win in proportion to their weights
        times = -np.log1p(-sb.uniform(signal.ids, f"injection {context.seed}")) / np.maximum(signal.weights, 0)
    chosen = np.argsort(np.argsort(times)) < round(total)
    added = replace(signal, weights=np.ones(len(signal))).where(chosen)
    probe = signal.where(~chosen).at_most(_PROBED, "probe")
    both, probed = score(
        recipe, window, sb.Labelled.against(data, added), probe.times(total / probe.weights.sum()), context
    )
    real = replace(both, events=both.events.times(both.events.labels == 0))
    z, limits = 0.0, [(np.inf, np.inf)]
    for cut in recipe.cuts:
        if (found := both.excess(recipe, cut)) and found.is_valid:
            z = max(z, found.z)
        alone = real.excess(recipe, cut)
        expected = real.excess(recipe, cut, probed)
        if alone and expected:
            limits.append(_limits(recipe, strength, alone, expected, context))
    return z, *min(limits, key=lambda pair: pair[1])


def _limits(
    recipe: CwolaHunt, strength: float, alone: Excess, with_signal: Excess, context: sb.Context
) -> tuple[float, float]:
    """Observed and expected. Signal in the sidebands raises the prediction, so only what exceeds that counts."""
    signal = (with_signal.observed - with_signal.expected) - (alone.observed - alone.expected)
    if not (alone.is_valid and signal > 0):
        return np.inf, np.inf
    free = {"name": "mu", "type": "normfactor", "data": None}
    uncertain = {"name": "sidebands", "type": "shapesys", "data": [alone.error]}
    samples = [
        {"name": "signal", "data": [signal / strength], "modifiers": [free]},
        {"name": "background", "data": [alone.expected], "modifiers": [uncertain]},
    ]
    workspace = {
        "channels": [{"name": "window", "samples": samples}],
        "observations": [{"name": "window", "data": [alone.observed]}],
        "measurements": [{"name": "hunt", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    limit = recipe.backend.limit(workspace, context=context)
    return float(limit.observed or np.inf), float(limit.expected[2])
