"""The fine bins that are filled, chosen from the predictions alone."""

from collections.abc import Sequence

import numpy as np

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.histograms import even_edges
from sideband.inference.binning import fine_edges
from sideband.learning.validation import Validation
from sideband.searching.filling import LowScores
from sideband.searching.placing import Layout, Placed
from sideband.systematics.members import Member

_STEP = 50_000  # entries; fixed, so that the bins do not depend on the chunk size
_ENOUGH = 5000  # events of each sample in each region
_SIGNAL_AT_LOW_SCORES = 0.1


def fine_grids(
    layout: Layout, classes: Sequence[Sequence[Member]], validation: Validation | None, context: Context
) -> list[Array]:
    """Each region's own edges, or candidates from the held-out scores, or from each sample's first events."""
    grids: dict[int, Array] = {}
    for number, region in enumerate(layout.regions.values()):
        if isinstance(region.bins, tuple):
            grids[number] = np.array(region.bins)
        elif region.observable == "0":
            grids[number] = np.array([0.0, 1.0])
        elif region.observable == "score" and validation:
            grids[number] = fine_edges(*(validation.scores[validation.events.labels == label] for label in (1, 0)))
    lacking = [number for number in range(len(layout.regions)) if number not in grids]
    seen = [[_survey(layout, member, lacking, context) for member in members] for members in classes if lacking]
    for number in lacking:
        grids[number] = fine_edges(*(np.concatenate([each[number] for each in members]) for members in seen))
    return [grids[number] for number in range(len(grids))]


def _survey(layout: Layout, member: Member, regions: Sequence[int], context: Context) -> dict[int, Array]:
    seen = {number: np.empty(0) for number in regions}
    for part in member.sample.parts(_STEP):
        with part.open() as chunk:
            values = Placed(layout, chunk, context).values()
        seen = {n: own if len(own) >= _ENOUGH else np.r_[own, values[n][1]] for n, own in seen.items()}
        if min(map(len, seen.values())) >= _ENOUGH:
            break
    return seen


def low_scores(validation: Validation) -> LowScores:
    """Below the score that leaves out nine tenths of the signal."""
    roc, features = validation.roc, validation.model.classifier.features
    below = float(roc.thresholds[np.argmax(roc.efficiencies[0] >= 1 - _SIGNAL_AT_LOW_SCORES)])
    events = validation.events
    rows = np.flatnonzero((validation.scores < below) & events.lucky(20_000, "drawn"))
    shown = (number for number, text in enumerate(features) if text in validation.input_edges)
    edges = {number: even_edges(events.inputs.features[rows, number], 15) for number in shown}
    return LowScores(below, even_edges(validation.scores[rows], 15), edges)
