"""Train gradient-boosted trees with LightGBM, in a separate process.

LightGBM and torch each bring their own OpenMP, and on macOS the two crash when they are in one process. The softmax
objective here is for choosing among a mention's senses, the entities that it may mean.
"""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from mboe_core.errors import MboeError
from mboe_core.runtime.parallel import in_another_process

Array = npt.NDArray[Any]


class Examples(NamedTuple):
    """LightGBM's training data: `features` is [rows, features], and `prior` is each row's initial score."""

    features: Array
    labels: Array
    weights: Array | None
    prior: Array


def softmax(scores: Array, rank: Array) -> Array:
    """Return the softmax of the scores within each mention.

    There is a row for each sense. A mention's rows are adjacent, and the first of them has a `rank` of 0.
    """
    weights = np.exp(np.minimum(np.maximum(scores, -50), 50))
    mention = (rank == 0).cumsum() - 1
    return np.asarray(weights / np.bincount(mention, weights)[mention])


def softmax_gradients(labels: Array, rank: Array, scores: Array, _: object) -> tuple[Array, Array]:
    """Return the gradient and the diagonal Hessian of the softmax cross-entropy, as a custom LightGBM objective."""
    probabilities = softmax(scores, rank)
    return probabilities - labels, 2 * probabilities * (1 - probabilities)


def _boosted(examples: Examples, rounds: int, settings: dict[str, Any]) -> Any:
    """Train for `rounds` in this process, and return the trees as LightGBM dumps them."""
    try:
        import lightgbm
    except OSError as error:
        raise MboeError(
            f"LightGBM cannot be loaded, most likely for want of OpenMP: {str(error).splitlines()[0]} "
            "On macOS, run `brew install libomp`. On Debian or Ubuntu, run `apt install libgomp1`."
        ) from error
    data = lightgbm.Dataset(examples.features, examples.labels, weight=examples.weights, init_score=examples.prior)
    return lightgbm.train(settings, data, rounds).dump_model()["tree_info"]


def boosted_apart(examples: Examples, rounds: int, settings: dict[str, Any]) -> Any:
    """Train in a separate process, and return the `tree_info` of LightGBM's `dump_model`."""
    return in_another_process(_boosted, examples, rounds, settings)
