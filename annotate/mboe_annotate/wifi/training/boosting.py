"""Train the wikifier's trees with LightGBM, in a separate process that imports nothing else of the linker.

LightGBM and torch each bring their own OpenMP, and on macOS the two crash when they are in one process.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mboe_annotate.batches.columns import within_spans
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.runtime.parallel import in_another_process

# OpenMP's threads spin while they wait for each other. On a busy machine that costs many times the work itself.
_LIGHTGBM: dict[str, Any] = {
    "num_threads": 1,
    "verbosity": -1,
    "deterministic": True,
    "force_col_wise": True,
    "use_missing": False,
    # Linking slows with each tree, so they are few and learn fast. The other settings keep them from learning noise.
    "learning_rate": 0.25,
    "max_bin": 63,
    "feature_fraction": 0.35,
    "lambda_l2": 400,
    "min_data_in_leaf": 200,
    "max_delta_step": 3,
}
# These replace some of the above for the few hundred links of a user.
FOR_FEW_EXAMPLES = {
    "learning_rate": 0.2,
    "feature_fraction": 0.15,
    "lambda_l2": 10,
    "min_data_in_leaf": 30,
    "num_leaves": 8,
}


class Examples(NamedTuple):
    """Candidates to learn from, with an entry in each array for each. Those of one span are adjacent."""

    features: Array  # [candidates, features]
    prior: Array
    opens_span: Array  # whether it is the first candidate of its span
    is_right: Array  # if that is true of several candidates of a span, then one of them is right
    link_rate: Array  # the probability that editors would have labelled it if it were right; 1 on a labelled span
    weight: Array  # the same for all the candidates of a span

    @classmethod
    def joined(cls, parts: "list[Examples]") -> "Examples":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def gradients(examples: Examples, span: Array, scores: Array, _: object) -> tuple[Array, Array]:
    """Return the gradient and a diagonal Hessian of the negative log-likelihood, as an objective for LightGBM.

    This is positive-unlabelled learning with known propensities (Bekker et al., 2019). A span without a label either
    is no link, or is one that editors left unmade. Its target is the posterior of each of these, as in the EM
    algorithm. `span` numbers each candidate's span.
    """
    odds = np.exp(scores)
    probabilities = within_spans(odds, span)
    of_labelled = odds * examples.is_right / np.bincount(span, odds * examples.is_right).clip(min=1e-300)[span]
    targets = of_labelled + within_spans(odds * (1 - examples.link_rate), span)
    return examples.weight * (probabilities - targets), examples.weight * probabilities * (1 - probabilities)


def _train(examples: Examples, scores: Array, rounds: int, settings: dict[str, Any]) -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise MboeError(
            f"LightGBM cannot be loaded, most likely for want of OpenMP: {str(error).splitlines()[0]} "
            "On macOS, run `brew install libomp`. On Debian or Ubuntu, run `apt install libgomp1`."
        ) from error
    data = lightgbm.Dataset(examples.features, examples.is_right, init_score=scores)
    objective = partial(gradients, examples, examples.opens_span.cumsum() - 1)
    return lightgbm.train(settings | {"objective": objective}, data, rounds).dump_model()["tree_info"]


def boosted_trees(examples: Examples, scores: Array, rounds: int, settings: dict[str, Any]) -> Any:
    """Train trees that correct the `scores`, and return the `tree_info` of LightGBM's `dump_model`.

    `settings` are LightGBM's, and replace the usual ones.
    """
    return in_another_process(_train, examples, scores, rounds, _LIGHTGBM | settings)
