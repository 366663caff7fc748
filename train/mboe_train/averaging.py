"""The mean of the weights over an epoch.

Scores in other languages swing by points from one step to the next, which source-language development data cannot
see. The mean is steadier than the last step, so it is what is scored and kept.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


class WeightAverage:
    def __init__(self, model: nn.Module) -> None:
        self._weights = [parameter.detach() for parameter in model.parameters()]
        self._means = [weight.clone() for weight in self._weights]
        self._steps = 0

    def add_step(self) -> None:
        self._steps += 1
        torch._foreach_lerp_(self._means, self._weights, 1 / self._steps)

    def _swap(self) -> None:
        for weight, mean in zip(self._weights, self._means, strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block the model has the mean. Afterwards it has its own weights again, and a new mean begins."""
        self._swap()
        try:
            yield
        finally:
            self._swap()
            self._steps = 0
