"""AdamW, a running average of the weights over ``memory`` steps, and early stopping, each by member."""

import torch
from torch import Tensor

from sideband_torch import Network

_UNDECIDED = 0.693147  # the cross-entropy of a score of 0


class Optimiser:
    """torch.optim has no step size for each row, and takes a second to import."""

    def __init__(self, initial: Tensor, recipe: Network, memory: float) -> None:
        self.parameters = initial.clone().requires_grad_()
        self.average, self.best = initial.clone(), initial.clone()
        self._first, self._second = torch.zeros_like(initial), torch.zeros_like(initial)
        self._rates = initial.new_full((len(initial), 1), recipe.learning_rate)
        self._lowest, self._stalled = initial.new_full((len(initial),), torch.inf), initial.new_zeros(len(initial))
        self._recipe, self._memory, self._steps = recipe, memory, 0

    def step(self, loss: Tensor) -> None:
        (gradient,) = torch.autograd.grad(loss, self.parameters)
        self._steps += 1
        parameters = self.parameters.detach()
        self._first.lerp_(gradient, 0.1 / (1 - 0.9**self._steps))
        self._second.lerp_(gradient.square_().add_(1e-16), 0.01 / (1 - 0.99**self._steps))
        change = self._second.rsqrt().mul_(self._first).add_(parameters, alpha=self._recipe.weight_decay)
        parameters.addcmul_(change, self._rates, value=-1)
        self.average.lerp_(parameters, 1 / max(1, min(self._memory, self._steps / 4)))

    def check(self, loss: Tensor) -> bool:
        """Keep each member's best average, and slow down those that stall. Return whether any goes on."""
        going = self._stalled < self._recipe.patience
        worthwhile = (0.02 * (_UNDECIDED - loss)).clamp(1e-6, 1e-4)  # less, where there is little to learn
        better, clearly = going & (loss < self._lowest), going & (loss < self._lowest - worthwhile)
        self.best[better], self._lowest[better] = self.average[better], loss[better]
        self._stalled = torch.where(clearly, 0, self._stalled + 1)
        self._rates[(self._stalled > 0) & (self._stalled % 2 == 0)] *= 0.3
        return bool((self._stalled < self._recipe.patience).any())
