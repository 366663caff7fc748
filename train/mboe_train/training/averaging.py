"""The mean of the weights over an epoch.

Scores in other languages swing by points from one step to the next, which source-language development data cannot
see. The mean is steadier than the last step, so it is what is scored and kept.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from torch import Tensor


class WeightAverage:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = [weight.detach() for weight in weights.values()]
        self.means = {name: weight.detach().clone() for name, weight in weights.items()}

    def add_step(self, number: int) -> None:
        """Take in the weights after this step of the epoch. Step 1 begins a new mean."""
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            mean.lerp_(weight, 1 / number)

    def _swap(self) -> None:
        for weight, mean in zip(self._weights, self.means.values(), strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside the block the model has the mean. Afterwards it has its own weights again."""
        self._swap()
        try:
            yield
        finally:
            self._swap()
