"""RanBox and FlatBox: some events choose boxes, and the others are counted in them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

import sideband as sb
from sideband_anomaly import BoxSearch, RanBox, climbing
from sideband_anomaly.boxes_result import Boxes, Counted
from sideband_anomaly.climbing import CELLS, Problem
from sideband_anomaly.nulls import Copula, Reference, normal_scores
from sideband_anomaly.space import Box, Space
from sideband_anomaly.statistics import commonest, regrouped, require_counts

Array = NDArray[Any]
_FEWEST = 200  # events
_BEAM = 20
_DISCRETE = 0.2  # of the events with one value


def search(
    recipe: BoxSearch,
    data: list[sb.Sample],
    reference: list[sb.Sample],
    signals: dict[str, list[sb.Sample]],
    context: sb.Context,
) -> Boxes:
    if len(signals) > 1:
        raise sb.InputError("a box suits one signal, so give one at a time")
    events = _collected(recipe, "data", data, context)
    require_counts(events, recipe.features)
    space = Space.of(recipe, events)

    def searched(events: sb.Labelled) -> Array:
        return sb.uniform(events.ids, f"search {context.seed}") < recipe.search_share

    null: Copula | Reference
    if reference:
        other = _collected(recipe, "reference", reference, context)
        null, other = Reference(space, other.where(~searched(other))), other.where(searched(other))
    else:
        _require_continuous(space, events)
        null, other = Copula(space, np.atleast_2d(np.corrcoef(normal_scores(space.values(events), events.ids)))), events
    for samples in signals.values():
        other = _collected(recipe, "signal", samples, context).at_most(20_000, "signal")
    cells = space.cells(events)
    problem = _problem(recipe, null, np.ascontiguousarray(cells[:, searched(events)]), other)
    chosen = _distinct(_candidates(recipe, problem, context), problem, recipe.boxes)
    held_out, signal = events.where(~searched(events)), other if signals else None
    counted = sorted((Counted.of(box, null, held_out, signal) for box in chosen), key=lambda each: -each.z)
    best = counted[0].box  # a real signal, tails and all, must not count as a failure of the null
    holes = (best.enlarged(each ** len(best.axes)) for each in (3, 2, 1.5, 1.2, 1))
    hole = next((each for each in holes if null.share(each) < 0.02), None)
    p, where = null.mismatch(events, hole if counted[0].z > 3 else None, context.seed)
    if not reference and (stuck := _on_one_value(space, [each.box for each in counted if each.z > 3], held_out)):
        p, where = 0.0, stuck
    return Boxes(null, counted, held_out, p, where)


def _on_one_value(space: Space, boxes: Sequence[Box], events: sb.Labelled) -> str:
    """A pile of events at one value, such as -999 for an absent jet, is nothing that a copula describes."""
    for box in boxes:
        for axis, values in zip(
            box.axes, space.values(events.where(box.holds(space.cells(events))))[box.axes], strict=True
        ):
            distinct, counts = np.unique_counts(values)
            if counts.max() > max(len(values) / 2, 2):
                return f"the events with {space.names[axis]} = {distinct[counts.argmax()]:g}"
    return ""


def _collected(recipe: BoxSearch, role: str, samples: list[sb.Sample], context: sb.Context) -> sb.Labelled:
    events = regrouped(recipe.wanted().collect(samples, context))
    events.require_total(f"the {role}")
    if len(events) < _FEWEST:
        raise sb.InputError(f"the {role} has {len(events)} events, and a box search needs {_FEWEST}")
    for text, values in zip(recipe.features, events.inputs.features.T, strict=True):
        if count := np.count_nonzero(np.isnan(values)):
            raise sb.InputError(f"the feature {text!r} is missing in {count:,} events of the {role}. Cut those away.")
    return events


def _require_continuous(space: Space, events: sb.Labelled) -> None:
    for text, values in zip(space.names, space.values(events), strict=True):
        if (share := commonest(values)) > _DISCRETE:
            raise sb.InputError(
                f"the feature {text!r} is discrete: {share:.0%} of the events have one value. A Gaussian copula "
                "cannot describe that, so cut on it, leave it out, or give a 'reference'."
            )


def _problem(recipe: BoxSearch, null: Copula | Reference, cells: Array, other: sb.Labelled) -> Problem:
    space, mode, ratio, correlations = null.space, climbing.SIGNAL, False, np.eye(len(cells))
    if isinstance(recipe, RanBox):
        mode, ratio = (
            climbing.SIDEBAND if recipe.expectation == "sideband" else climbing.COPULA,
            recipe.statistic == "ratio",
        )
        if recipe.expectation == "background":
            mode, correlations = (
                (mode, null.correlations) if isinstance(null, Copula) else (climbing.REFERENCE, correlations)
            )
    weights = other.weights * other.weights.sum() / (other.weights @ other.weights)
    scores = np.clip(ndtri(space.shares), -9, 9)
    ones, tau = np.ones(cells.shape[1]), float(weights.sum() / cells.shape[1])
    return Problem(mode, ratio, cells, ones, space.cells(other), weights, tau, space.shares, scores, correlations)


def _candidates(recipe: BoxSearch, problem: Problem, context: sb.Context) -> list[tuple[float, Box]]:
    random, features = np.random.default_rng(context.seed), len(problem.cells)
    dimensions = recipe.dimensions or min(6, features)

    def climbed(starts: Sequence[tuple[Array, Array]]) -> list[tuple[float, Box]]:
        batches = [starts[first : first + 50] for first in range(0, len(starts), 50)]
        done = context.side_by_side(partial(_climb, problem), batches, "Searching")
        return sorted((each for batch in done for each in batch), key=lambda each: -each[0])

    if not recipe.iterative:
        count = min(recipe.subspaces, 50 * comb(features, dimensions))
        return climbed(
            [(random.choice(features, dimensions, replace=False), random.random(dimensions + 1)) for _ in range(count)]
        )
    pairs = [np.array(each) for each in combinations(range(features), min(2, dimensions))]
    found = climbed([(axes, random.random(len(axes) + 1)) for axes in pairs for _ in range(3)])
    for _ in range(dimensions - 2):
        best = list({frozenset(box.axes): box for _, box in found[::-1]}.items())
        order = {key: number for number, key in enumerate(dict.fromkeys(frozenset(box.axes) for _, box in found))}
        beam = [box for key, box in best if order[key] < _BEAM]
        found = climbed(
            [
                (np.r_[box.axes, axis], np.r_[box.edges, [[0, CELLS]]])
                for box in beam
                for axis in range(features)
                if axis not in box.axes
            ]
        )
    return found


def _climb(problem: Problem, starts: Sequence[tuple[Array, Array]], context: sb.Context) -> list[tuple[float, Box]]:
    """Each start has its axes, and either edges or the random numbers from which to seed them."""
    found = []
    for axes, start in starts:
        context.check()
        if start.ndim == 2:
            edges = start.copy()
        elif problem.mode == climbing.SIGNAL:
            tail = 0.02 + 0.2 * start[0]
            low, high = np.quantile(problem.others[axes, :2000], [tail, 1 - tail], axis=1).astype(np.int64)
            edges = np.column_stack([low, high + 1])
        else:
            across = np.clip(len(problem.ones) ** (1 / len(axes)) * (0.4 + 0.7 * start[-1]), 2, 20)
            width = int(CELLS / across)
            offsets = (start[:-1, None] * width).astype(np.int64)
            edges = climbing.seed(problem, axes, (np.arange(CELLS) + offsets) // width * width - offsets, width)
        found.append((climbing.climb(problem, axes, edges), Box(axes, edges)))
    return found


def _distinct(found: Sequence[tuple[float, Box]], problem: Problem, most: int) -> list[Box]:
    """The best boxes, of which none has most of its events in a better one."""
    chosen: list[Box] = []
    taken = np.zeros(problem.cells.shape[1], dtype=bool)
    for _, box in found:
        inside = box.holds(problem.cells)
        if not chosen or (2 * np.count_nonzero(inside & taken) < np.count_nonzero(inside)):
            chosen.append(box.trimmed())
            taken |= inside
        if len(chosen) == most:
            break
    return chosen
