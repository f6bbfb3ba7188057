"""The one training loop, for any network and any number of members."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import sideband as sb
from sideband_torch import CNN, DNN, DeepSets, Network, losses
from sideband_torch.architectures import Architecture, Batch
from sideband_torch.batches import Events, Pace
from sideband_torch.disco import Dependence
from sideband_torch.optimiser import Optimiser
from sideband_torch.scaling import scales
from sideband_torch.trained import Trained, block_of, device_for, threads

Array = NDArray[Any]
_WORTHWHILE = 6e6  # multiplications in a step, beyond which batching more members saves little
_COMPARED = 384  # events in each step's distance correlation, whose cost is their square
_SCALED = 10_000  # events that set the scales


def train_many(recipe: Network, tasks: Sequence[sb.Task], context: sb.Context) -> Iterator[Trained]:
    """A pass's arithmetic does not depend on the threads, unless there are at least two for each pass."""
    device_for(recipe.device)
    alike: dict[tuple[int, Pace], list[int]] = {}
    for number, task in enumerate(tasks):
        alike.setdefault((id(task.pool.inputs), Pace.of(recipe, task)), []).append(number)
    passes = []
    for (_, pace), numbers in alike.items():
        cost = pace.batch * sum(a * b for a, b in pairwise((len(recipe.features), *recipe.layers, 1)))
        together = int(np.clip(_WORTHWHILE / cost, 1, 32)) if isinstance(recipe, DNN) else 1
        passes += [each.tolist() for each in np.array_split(numbers, -(-len(numbers) // together))]
    passes.sort()
    work = partial(_train, recipe, 1 if isinstance(recipe, DNN) else max(1, context.threads // len(passes)))
    teams, members, due = [[tasks[number] for number in each] for each in passes], dict[int, Trained](), 0
    with threads(1):
        for numbers, team in zip(passes, context.side_by_side(work, teams, "Training"), strict=True):
            members.update(zip(numbers, team, strict=True))
            while due in members:
                yield members[due]
                due += 1


def _scaled_columns(recipe: Network, inputs: sb.Inputs) -> Iterator[Array]:
    """The matrices that the network scales. Energies and images are shares already."""
    yield inputs.features
    for number, each in enumerate(inputs.particles):
        is_share = isinstance(recipe, CNN) or (isinstance(recipe, DeepSets) and recipe.weighted()[number])
        if is_share and np.nanmin(each.values[:, 0 if isinstance(recipe, CNN) else -1], initial=0) < 0:
            text = recipe.collections()[number][0 if isinstance(recipe, CNN) else -1]
            raise sb.InputError(f"{text!r} is taken as each particle's pT or energy, but is negative for some")
        yield each.values[:, : 0 if isinstance(recipe, CNN) else each.values.shape[1] - is_share]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _train(recipe: Network, thread_count: int, tasks: Sequence[sb.Task], context: sb.Context) -> list[Trained]:
    pool, pace, device = tasks[0].pool, Pace.of(recipe, tasks[0]), device_for(recipe.device)
    members = [Events(recipe, task) for task in tasks]
    flagged = [np.flatnonzero(np.isnan(each).any(axis=0)).tolist() for each in _scaled_columns(recipe, pool.inputs)]
    network = Architecture(recipe, [each.shape[1] for each in pool.inputs.matrices()], flagged)
    seen = [pool.inputs.take(member.random.permutation(member.training)[:_SCALED]) for member in members]
    own_scales = [list(map(scales, _scaled_columns(recipe, inputs))) for inputs in seen]
    typical = [max(float(each.counts.mean()), 1.0) for each in seen[0].particles]
    scalers = network.scalers([np.stack(each) for each in zip(*own_scales, strict=True)], device)

    def tensor(values: Any) -> Tensor:
        return torch.from_numpy(np.asarray(values, dtype=np.float32)).to(device)

    def batch(rows: Array) -> Batch:
        return Batch.of(pool.inputs.take(rows.ravel()), len(members), device)

    longest = max(len(member.validation) for member in members)
    checked = np.array([np.resize(member.validation, longest) for member in members])
    checked_weights = tensor([np.pad(m.weights[m.validation], (0, longest - len(m.validation))) for m in members])
    checked_targets = tensor([member.targets[rows] for member, rows in zip(members, checked, strict=True)])
    checked_weights /= checked_weights.mean(dim=1, keepdim=True)
    block = max(block_of(recipe) // len(members), 256)
    checked_batches = [batch(checked[:, start : start + block]) for start in range(0, longest, block)]
    rough = _has_bfloat16(device)
    objective = partial(losses.label_proportions, bag=recipe.bag) if recipe.takes_fractions else losses.cross_entropy
    judge = losses.disorder if recipe.takes_fractions else losses.cross_entropy

    dependence = Dependence(recipe, pool, device) if recipe.disco else None
    checked_flat = np.array([dependence.some(each.validation, 2000) for each in members] if dependence else [])

    with threads(min(thread_count, context.threads)):
        optimiser = Optimiser(tensor([network.initial(member.random) for member in members]), recipe, pace.steps / 2)
        for _ in range(pace.checks):
            rows = np.stack([member.batches(pace) for member in members], axis=1)
            weights = tensor(np.stack([member.weights[rows[:, at]] for at, member in enumerate(members)], axis=1))
            targets = tensor(np.stack([member.targets[rows[:, at]] for at, member in enumerate(members)], axis=1))
            worst = torch.zeros((), device=device)
            for own, wanted, weight in zip(rows, targets, weights, strict=True):
                context.check()
                loss = objective(network(optimiser.parameters, scalers, typical, batch(own), rough), wanted, weight)
                penalty: Tensor | float = 0.0
                if dependence:
                    flat = np.array([dependence.some(each.training, _COMPARED, each.random) for each in members])
                    penalty = dependence(network(optimiser.parameters, scalers, typical, batch(flat), rough), flat)
                optimiser.step((loss + penalty).sum())
                worst = torch.maximum(worst, (loss.detach() / weight.mean(dim=1)).max())
            if not worst < 1000:
                raise sb.FitError(
                    f"the loss diverged, to {float(worst):.3g}. Lower 'learning_rate' from {recipe.learning_rate:g}."
                )
            with torch.no_grad():
                scores = [network(optimiser.average, scalers, typical, each, rough) for each in checked_batches]
                judged = judge(torch.cat(scores, dim=1), checked_targets, checked_weights)
                if dependence:
                    judged += dependence(
                        network(optimiser.average, scalers, typical, batch(checked_flat), rough), checked_flat
                    )
            if not optimiser.check(judged):
                break
    best = optimiser.best.cpu().numpy()
    return [Trained(recipe, best[at], own_scales[at], flagged, typical) for at in range(len(members))]
