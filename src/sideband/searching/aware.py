"""The events that a search trains on: the nominal ones, and if it is aware those of its variations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from sideband.core.arrays import uniform
from sideband.core.context import Context
from sideband.core.errors import InputError, require, within
from sideband.learning.task import Labelled
from sideband.learning.training import Training
from sideband.searching.teaching import Side, Teacher
from sideband.systematics.members import Member
from sideband.systematics.shifts import Shift

_VARIED = 2 / 3  # of the training's weight
_COPIES = 5  # a variation with less than one over this of the weight has only some events, which bounds time and memory
_PILOT = 30_000  # events of each sample that measure what a variation does


def collect(teacher: Teacher, aware: bool | Sequence[str], context: Context) -> Training:
    wanted = teacher.classifier.wanted()
    with within("aware"):
        variations = _chosen(teacher, aware, context) if aware else {}
    shares = _shares(teacher, variations, context)

    def read(member: Member, label: int, shift: Shift | None = None) -> Labelled:
        return wanted.gather([(teacher.sample(member, shift), label)], context)[0]

    nominal = {member: read(member, label) for member, label in teacher.labelled()}
    totals: Counter[str] = Counter()
    for member in teacher.signal if wanted.parameter else ():  # so that each mass counts equally
        totals[member.process] += nominal[member].weights.sum()
    parts = []
    for member, label in teacher.labelled():
        scale = 1 / abs(totals[member.process] or 1)
        own = {side: share for side, share in shares.items() if member in variations[side]}
        parts.append(nominal[member].times(scale * (1 - sum(own.values()))))
        for side, share in own.items():
            events, kept = read(member, label, variations[side][member]), min(_COPIES * share, 1)
            parts.append(events.where(uniform(events.ids, " ".join(side)) < kept).times(scale * share / kept))
    samples = [member.sample for member in teacher.members()]
    return Training(teacher.classifier, samples, wanted.completed(Labelled.concatenate(parts)), [])


def _chosen(teacher: Teacher, aware: bool | Sequence[str], context: Context) -> dict[Side, dict[Member, Shift]]:
    stated = [name for name, each in teacher.prediction.shifts.systematics.items() if each.sides]
    if not stated:
        raise InputError("there is no variation to train on. It needs a systematic with 'up' or 'down'.")
    names = stated if isinstance(aware, bool) else aware
    variations = {side: own for side, own in teacher.variations().items() if side[0] in names}
    for name in names:
        require(name, stated, "systematic with 'up' or 'down' called")
        if all(side[0] != name for side in variations):
            raise InputError(f"{name!r} varies no sample of 'train'. Add one to its 'samples', or list the others.")
    for own in variations.values():
        for member, shift in own.items():
            _require_paired(teacher, member, shift, context)
    return variations


def _require_paired(teacher: Teacher, member: Member, shift: Shift, context: Context) -> None:
    """An event and its variant in different folds would let the classifier remember what it is tested on."""
    if shift.sample is None:
        return
    with shift.sample.outlines()[0].open() as chunk:
        if chunk.rule:
            return
    samples = (teacher.sample(member, each).parts(5000)[0] for each in (None, shift))
    nominal, varied = (teacher.classifier.wanted().gather([(each, 0)], context)[0] for each in samples)
    _, first, second = np.intersect1d(nominal.ids, varied.ids, return_indices=True)
    before, after = np.nan_to_num(nominal.inputs.features[first]), np.nan_to_num(varied.inputs.features[second])
    if len(first) < 20 or not np.any((after - before).std(axis=0) < 0.7 * before.std(axis=0)):
        raise InputError(
            f"the events of {shift.parameter!r} have no event numbers, and do not match the nominal ones "
            "row by row. Set 'ids', or list the other systematics."
        )


def _shares(teacher: Teacher, variations: Mapping[Side, Mapping[Member, Shift]], context: Context) -> dict[Side, float]:
    """Of the training. A variation's grows with how much it changes the loss of a classifier that never saw it.

    With equal shares, harmless variations would drown the few that matter.
    """
    changes = np.ones(len(variations))
    if len(variations) > 1 and teacher.classifier.parameter is None:
        nominal = teacher.judged(context, most=_PILOT)
        pilot = teacher.classifier.supervised().but(tune=False, ensemble=1, decorrelate=()).learn(nominal, 2, context)

        def loss(events: Labelled) -> float:
            margins = (1 - 2 * events.labels) * pilot.predict(events.inputs, events.ids, context)
            return float(np.average(np.logaddexp(0, margins), weights=events.balanced().weights))

        losses = np.array([loss(teacher.judged(context, own, _PILOT)) for own in variations.values()])
        changes = np.abs(losses - loss(nominal)) + 1e-12
    return dict(zip(variations, (changes / changes.sum() * _VARIED).tolist(), strict=True))
