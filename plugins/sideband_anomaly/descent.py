"""The gradient descent that the flow and the autoencoder share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

import sideband as sb


@contextmanager
def one_thread() -> Iterator[None]:
    """These networks are too small to gain from more, and their result then depends on none."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def descend(
    optimiser: Any, loss: Callable[[Any], torch.Tensor], batches: Sequence[Any], rate: float, context: sb.Context
) -> None:
    """One step for each batch. The steps shrink from this rate to nothing."""
    for step, batch in enumerate(batches):
        context.check()
        optimiser.param_groups[0]["lr"] = rate * (1 - step / len(batches))
        optimiser.zero_grad()
        loss(batch).backward()
        optimiser.step()
