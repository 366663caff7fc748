"""The two boosted models. Each corrects a prior, so with too little data to learn from it is that prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from mboe_annotate.wifi.features import OF_LINK, OF_SENSE
from mboe_annotate.wifi.trees import MAX_LEAVES, Trees, as_columns
from mboe_core.mapped import Array
from mboe_core.progress import progress

MIN_EXAMPLES = 500
_BOOSTING = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "max_bin": 63, "feature_fraction": 0.6}
_BOOSTING |= {"num_leaves": MAX_LEAVES, "lambda_l2": 30, "use_missing": False}
# OpenMP's threads spin while they wait for each other. On a busy machine that costs many times the work itself.
_BOOSTING |= {"num_threads": 1}
_SENSES: dict[str, Any] = {"learning_rate": 0.08, "min_data_in_leaf": 50, "rounds": 250}
_LINKS: dict[str, Any] = {"learning_rate": 0.12, "min_data_in_leaf": 100, "rounds": 250}


def _boosted(
    step: str, rows: pl.DataFrame, names: Sequence[str], labels: Array, prior: Array, rounds: int, **settings: Any
) -> Trees:
    if min(labels.sum(), (~labels).sum()) < MIN_EXAMPLES:
        return Trees.of(names, [])
    import lightgbm

    with progress(step, rounds, "trees") as advance:
        data = lightgbm.Dataset(as_columns(rows, names).T, labels, init_score=prior)
        booster = lightgbm.train(_BOOSTING | settings, data, rounds, callbacks=[lambda _: advance(1)])
    return Trees.of(names, booster.dump_model()["tree_info"])


def _sense_prior(rows: pl.DataFrame) -> Array:
    return np.asarray(np.log(rows["commonness"].to_numpy()))


def _link_prior(rows: pl.DataFrame) -> Array:
    return np.asarray(logit((rows["case_link_probability"] * rows["certainty"]).to_numpy().clip(1e-4, 0.99)))


def _softmax(scores: Array, rank: Array) -> Array:
    """Over the senses of each mention, whose rows begin at rank 0."""
    weights, mention = np.exp(scores.clip(-50, 50)), np.cumsum(rank == 0) - 1
    return np.asarray(weights / np.bincount(mention, weights)[mention])


def fit_disambiguator(rows: pl.DataFrame, lang: str) -> Trees:
    """From every sense of ambiguous mentions, exactly one of which is `gold`."""
    labels, rank = (rows["entity"] == rows["gold"]).to_numpy(), rows["rank"].to_numpy()

    def cross_entropy(scores: Array, _: object) -> tuple[Array, Array]:
        probabilities = _softmax(scores, rank)
        return probabilities - labels, 2 * probabilities * (1 - probabilities)

    step = f"{lang}: boosting the choice of sense"
    return _boosted(step, rows, OF_SENSE, labels, _sense_prior(rows), objective=cross_entropy, **_SENSES)


def disambiguate(trees: Trees, rows: pl.DataFrame) -> pl.DataFrame:
    """The row of each mention's likeliest sense, with its probability as `certainty`."""
    scores, is_ambiguous = _sense_prior(rows), (rows["senses"] > 1).to_numpy()
    scores[is_ambiguous] += trees.predict(rows.filter(is_ambiguous))
    rows = rows.with_columns(certainty=_softmax(scores, rows["rank"].to_numpy()))
    return rows.filter(pl.col("rank") == pl.col("certainty").arg_max().over("mention"))


def fit_detector(rows: pl.DataFrame, lang: str) -> Trees:
    labels = (rows["entity"] == rows["gold"]).fill_null(False).to_numpy()
    step = f"{lang}: boosting the choice of links"
    return _boosted(step, rows, OF_LINK, labels, _link_prior(rows), objective="binary", **_LINKS)


def with_confidence(trees: Trees, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the probability that an editor would link the mention, and to this sense."""
    return rows.with_columns(confidence=expit(_link_prior(rows) + trees.predict(rows)))
