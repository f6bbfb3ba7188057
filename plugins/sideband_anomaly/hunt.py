"""The steps of a bump hunt: checking the events, and sliding the window."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sideband as sb
from sideband_anomaly import CwolaHunt
from sideband_anomaly.hunt_result import Hunt, Tested
from sideband_anomaly.injection import study
from sideband_anomaly.statistics import regrouped, require_counts
from sideband_anomaly.window import Scored, Window, score

Array = NDArray[Any]
_FEWEST = 100  # events in a window, and in each of its sidebands


def hunt(recipe: CwolaHunt, data: list[sb.Sample], signals: dict[str, list[sb.Sample]], context: sb.Context) -> Hunt:
    wanted = recipe.wanted()
    _require_other_names(recipe, data[0])
    events = regrouped(wanted.collect(data, context, recipe.mass))
    injected = {name: wanted.collect(samples, context, recipe.mass) for name, samples in signals.items()}
    whole = _whole_range(recipe, events)
    events = events.where(whole.near(events))
    require_counts(events, wanted.features)
    _require_other_values(recipe, events)
    events = replace(events, weights=np.ones(len(events)))
    windows, skipped = _windows(recipe, whole, whole.counts(events))
    studies = {name: study(recipe, name, windows, events, each, context) for name, each in injected.items()}
    shares = list(context.side_by_side(partial(_shares, recipe, events), windows, "Hunting"))
    scored = (
        Scored(window, events.where(window.near(events)), *own) for window, own in zip(windows, shares, strict=True)
    )
    tests = [Tested.of(recipe, each) for each in scored]
    best = max(range(len(tests)), key=lambda number: tests[number].z)
    shown = Scored(windows[best], events.where(windows[best].near(events)), *shares[best])
    return Hunt(
        recipe,
        tests,
        tests[best],
        shown,
        skipped,
        studies,
        {name: sb.cross_section_of(own) for name, own in signals.items()},
    )


def _shares(recipe: CwolaHunt, events: sb.Labelled, window: Window, context: sb.Context) -> tuple[Array, int]:
    (scored,) = score(recipe, window, events, None, context)
    return scored.shares, scored.further


def _whole_range(recipe: CwolaHunt, events: sb.Labelled) -> Window:
    (low, high), bins = recipe.range, recipe.bins
    bins = bins or int(np.clip(round(np.log(high / low) / np.log(1.04)) if low > 0 else 20, 12, 500))
    edges = (np.geomspace if low > 0 else np.linspace)(low, high, bins + 1) if isinstance(bins, int) else np.array(bins)
    whole = Window(edges, np.ones(len(edges) - 1, dtype=bool))
    counts = whole.counts(events.where(whole.near(events)))
    ends_abruptly = any(not own[0] and np.trim_zeros(own)[:2].sum() > _FEWEST for own in (counts, counts[::-1]))
    if ends_abruptly or np.mean(counts == 0) > 0.3:
        masses = events.spectator if events.spectator is not None else np.empty(0)
        masses = masses[~np.isnan(masses)]
        found = f"runs from {masses.min():g} to {masses.max():g}" if len(masses) else "has no values"
        raise sb.InputError(f"the range {low:g} to {high:g} reaches outside the data, in which {recipe.mass!r} {found}")
    return whole


def _windows(recipe: CwolaHunt, whole: Window, counts: Array) -> tuple[list[Window], list[tuple[float, float]]]:
    """Those that have enough events, and the ends of those that do not."""
    windows: list[Window] = []
    skipped: list[tuple[float, float]] = []
    problem = f"{len(counts)} bins leave no room for a window and two bins on each side"
    for first in range(2, len(counts) - recipe.window - 1):
        start, stop = max(first - recipe.sidebands, 0), min(first + recipe.window + recipe.sidebands, len(counts))
        numbers = np.arange(start, stop)
        window = Window(whole.edges[start : stop + 1], (numbers >= first) & (numbers < first + recipe.window))
        parts = np.add.reduceat(counts[:stop], [start, first, first + recipe.window])
        if parts.min() >= _FEWEST:
            windows.append(window)
            continue
        if not skipped:
            place = ("lower sideband", "middle", "upper sideband")[np.argmin(parts)]
            problem = f"no window has the {_FEWEST} events that it needs in itself and in each sideband. "
            problem += f"That from {window.ends[0]:.4g} to {window.ends[1]:.4g} has {parts.min():.0f} in its {place}"
        skipped.append(window.ends)
    if not windows:
        raise sb.InputError(f"{problem}.")
    return windows, skipped


def _gives_it_away(text: str, mass: str) -> sb.InputError:
    return sb.InputError(
        f"the feature {text!r} is made from the mass {mass!r}, so the classifier would learn the window. Leave it out."
    )


def _require_other_names(recipe: CwolaHunt, sample: sb.Sample) -> None:
    for text in recipe.wanted().features:
        if recipe.mass.replace(" ", "") == text.replace(" ", "") or sample.depends(text, recipe.mass):
            raise _gives_it_away(text, recipe.mass)


def _require_other_values(recipe: CwolaHunt, events: sb.Labelled) -> None:
    """Under any name, a function of the mass hardly changes between events of nearly the same mass."""
    assert events.spectator is not None
    order = np.argsort(events.spectator[:50_000])
    for text, values in zip(recipe.wanted().features, events.inputs.features[order].T, strict=True):
        places = np.searchsorted(np.sort(values), values)
        if np.abs(np.diff(places)).mean() < 0.05 * np.abs(places - np.roll(places, len(places) // 3)).mean():
            raise _gives_it_away(text, recipe.mass)
