"""The runs of an unfolding: the nominal ones, the bootstraps, and one for each systematic variation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import field_validator

from sideband.core.arrays import Array
from sideband.core.context import Context
from sideband.core.errors import InputError, PluginError, within
from sideband.core.options import Expression, Options
from sideband.events.sample import Sample, as_samples
from sideband.learning.cache import Resumable
from sideband.learning.wanted import Wanted
from sideband.systematics.members import Member, members
from sideband.systematics.options import Systematic
from sideband.systematics.shifts import Shifts
from sideband.weighting.response import Level, Response
from sideband.weighting.spectra import STATISTICAL, Observable, Runs, Weighted
from sideband.weighting.unfolded import Unfolded
from sideband.weighting.unfolder import Unfolder


class UnfoldOptions(Options):
    unfolder: Unfolder
    pass_truth: Expression
    """The cut that defines the result's phase space."""
    pass_reco: Expression
    """The cut that the data and the simulation pass in the detector."""
    observables: dict[str, Observable | None] = {}
    """The truth expressions that the report shows. By default, those of the unfolder."""
    systematics: dict[str, Systematic] = {}
    """Variations of the simulation and the background. Each side is one more unfolding."""

    @field_validator("observables", mode="before")
    @classmethod
    def _listed(cls, stated: Any) -> Any:
        stated = [stated] if isinstance(stated, str) else stated
        is_list = isinstance(stated, list | tuple) and all(isinstance(text, str) for text in stated)
        return dict.fromkeys(stated) if is_list else stated

    @field_validator("systematics")
    @classmethod
    def _two_sided(cls, stated: dict[str, Systematic]) -> dict[str, Systematic]:
        if taken := set(stated) & {*STATISTICAL, "total"}:
            raise InputError(f"{min(taken)!r} names a statistical uncertainty, so call it something else")
        if lists := [name for name, each in stated.items() if each.vector]:
            raise InputError(f"{lists[0]!r} is a list of weights. State those that matter as 'up' and 'down'.")
        return stated

    def levels(self) -> tuple[Level, Level]:
        truth, reco = self.unfolder.levels()
        if not truth.expressions or not reco.expressions:
            raise InputError(f"the unfolder {self.unfolder.name!r} needs 'truth' and 'reco' to unfold")
        return Level("pass_truth", self.pass_truth, truth), Level("pass_reco", self.pass_reco, reco)

    def shown(self) -> dict[str, Observable]:
        """Each observable, with the detector's expression for it where the unfolder has one."""
        partners = dict(zip(self.unfolder.truth, self.unfolder.reco, strict=True))
        stated = {text: each or Observable() for text, each in (self.observables or dict.fromkeys(partners)).items()}
        return {
            text: each.model_copy(update={"reco": each.reco or partners.get(text)}) for text, each in stated.items()
        }


def unfold(
    simulation: Any, data: Any, background: Any, truth: Any, options: UnfoldOptions, context: Context
) -> Unfolded:
    unfolder, levels = options.unfolder, options.levels()
    roles = {"simulation": simulation} | ({} if background is None else {"background": background})
    everyone, observed, known = members(roles), as_samples(data), [] if truth is None else as_samples(truth)
    nominal = _by_role(everyone, [member.sample for member in everyone])
    variations = _variations(options.systematics, everyone)
    _check(options, [nominal, *variations.values()], observed, known)

    measured, _ = levels[1].read(observed, "data", context)
    response = Response.read(levels, *nominal, measured, context)
    for text in (each for each in options.observables if each not in unfolder.truth):  # the others were just read
        if all(np.isnan(each.where(options.pass_truth).numbers(text)).all() for each in nominal[0]):
            raise InputError(f"the observable {text!r} is missing in every event")
    response.require_covered(unfolder.reco)
    response.require_related(unfolder.truth, unfolder.reco)
    tasks = [("seed", number) for number in range(unfolder.seeds)]
    tasks += [(kind, number) for kind in ("data", "simulation") for number in range(unfolder.bootstraps)]
    run = partial(_run, unfolder, response, _resumable(unfolder, response, context))
    done = list(context.side_by_side(run, tasks, "Unfolding"))
    steps, fakes = (np.mean([each[part] for each in done[: unfolder.seeds]], axis=0, dtype=float) for part in (0, 1))
    reruns: dict[str, list[Array]] = {"seed": [], "data": [], "simulation": []}
    for (kind, _), (factors, _) in zip(tasks, done, strict=True):
        reruns[kind].append(factors[-1])
    varied = context.map(partial(_vary, options, response), list(variations.items()), "Varying")
    runs = Runs(
        Weighted([each.where(options.pass_truth) for each in nominal[0]], response.truth.weights),
        steps,
        reruns,
        dict(zip(variations, varied, strict=True)),
    )
    return Unfolded(options, runs, fakes, response, *nominal, observed, known, context)


Roles = tuple[list[Sample], list[Sample]]
"""The simulation and the background."""


def _by_role(everyone: Sequence[Member], samples: Sequence[Sample]) -> Roles:
    pairs = list(zip(everyone, samples, strict=True))
    return [s for m, s in pairs if m.process == "simulation"], [s for m, s in pairs if m.process != "simulation"]


def _variations(stated: Mapping[str, Systematic], everyone: Sequence[Member]) -> dict[tuple[str, str], Roles]:
    shifts = Shifts.plan(stated, everyone).of
    found: dict[tuple[str, str], dict[Member, Sample]] = {}
    for member in everyone:
        for shift in shifts[member]:
            found.setdefault((shift.parameter, shift.side), {})[member] = shift.applied(member.sample)
    return {key: _by_role(everyone, [own.get(each, each.sample) for each in everyone]) for key, own in found.items()}


def _check(options: UnfoldOptions, simulated: Sequence[Roles], data: list[Sample], known: list[Sample]) -> None:
    """Try every expression on every file, before any training."""
    (truth, reco), shown = options.levels(), options.shown()
    observables, partners = Wanted(tuple(shown)), Wanted(tuple(each.reco for each in shown.values() if each.reco))
    for sample in known:
        observables.check(sample.where(truth.cut))
    for sample in (each for simulation, _ in simulated for each in simulation):
        for wanted in (truth.wanted, observables):
            wanted.check(sample.where(truth.cut))
    for sample in (*data, *(each for roles in simulated for role in roles for each in role)):
        for wanted in (reco.wanted, partners):
            wanted.check(sample.where(reco.cut))


def _resumable(unfolder: Unfolder, response: Response, context: Context) -> Resumable:
    sets = [each for each in (response.truth, response.reco, response.data, response.background) if each is not None]
    return Resumable.of(unfolder, sets, context, response.is_seen, response.is_true)


def _run(
    unfolder: Unfolder, response: Response, kept: Resumable, task: tuple[str, int], context: Context
) -> tuple[Array, Array]:
    """The factors of one run. A bootstrap's are those of the nominal weights, and it keeps only the last."""
    kind, number = task
    salt = f"{kind} {number} {context.seed}"

    def compute() -> tuple[Array, Array]:
        own = response if kind == "seed" else response.bootstrapped(kind == "data", salt)
        steps, fakes = _iterate(unfolder, own, salt, context)
        if kind == "seed":
            return steps.astype(np.float32), fakes
        weights = response.truth.weights
        copies = np.divide(own.truth.weights, weights, out=np.ones(len(weights)), where=weights != 0)
        return (steps[-1:] * copies).astype(np.float32), fakes[:0]

    return kept.step(salt, compute, context) if unfolder.is_slow else compute()


def _iterate(unfolder: Unfolder, response: Response, salt: str, context: Context) -> tuple[Array, Array]:
    steps, fakes = unfolder.iterate(response.renumbered(salt), replace(context, cache=None))
    fits = np.shape(steps)[1:] == (len(response.truth),) and len(fakes) == len(response.fakes)
    if not (fits and np.isfinite(steps).all()):
        raise PluginError(f"the unfolder {unfolder.name!r} must give each event one finite factor in each iteration")
    return np.asarray(steps), np.asarray(fakes)


def _vary(options: UnfoldOptions, nominal: Response, task: tuple[tuple[str, str], Roles], context: Context) -> Weighted:
    """With the folds of the first nominal run, so that most of the training's noise cancels against that run."""
    (name, _), roles = task
    with within(f"systematic {name!r}"):
        response = Response.read(options.levels(), *roles, nominal.data, context)
        steps, _ = _run(
            options.unfolder, response, _resumable(options.unfolder, response, context), ("seed", 0), context
        )
    return Weighted([each.where(options.pass_truth) for each in roles[0]], response.truth.weights * steps[-1])
