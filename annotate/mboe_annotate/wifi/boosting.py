"""LightGBM, in a process of its own. It and torch each bring an OpenMP, and on macOS the two crash in one process."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from mboe_core.errors import MboeError
from mboe_core.runtime.parallel import in_another_process

Array = npt.NDArray[Any]


class Examples(NamedTuple):
    features: Array
    labels: Array
    weights: Array | None
    prior: Array


def softmax(scores: Array, rank: Array) -> Array:
    """Over the senses of each mention, whose rows begin at rank 0."""
    weights = np.exp(np.minimum(np.maximum(scores, -50), 50))
    mention = (rank == 0).cumsum() - 1
    return np.asarray(weights / np.bincount(mention, weights)[mention])


def softmax_gradients(labels: Array, rank: Array, scores: Array, _: object) -> tuple[Array, Array]:
    """The first and second derivatives of the cross-entropy."""
    probabilities = softmax(scores, rank)
    return probabilities - labels, 2 * probabilities * (1 - probabilities)


def _boosted(examples: Examples, rounds: int, settings: dict[str, Any]) -> Any:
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
    """The trees, as LightGBM dumps them."""
    return in_another_process(_boosted, examples, rounds, settings)
