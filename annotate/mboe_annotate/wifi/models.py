"""The two boosted models. Each corrects a prior, so with too little data to learn from it is that prior."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit

from mboe_annotate.wifi.boosting import boosted_apart, softmax, softmax_gradients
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
    with progress(step, None, "trees"):
        return Trees.of(names, boosted_apart(as_columns(rows, names).T, labels, prior, rounds, _BOOSTING | settings))


def _sense_prior(rows: pl.DataFrame) -> Array:
    return np.asarray(np.log(rows["commonness"].to_numpy()))


def _link_prior(rows: pl.DataFrame) -> Array:
    return np.asarray(logit((rows["case_link_probability"] * rows["certainty"]).to_numpy().clip(1e-4, 0.99)))


def fit_disambiguator(rows: pl.DataFrame, lang: str) -> Trees:
    """From every sense of ambiguous mentions, exactly one of which is `gold`."""
    labels, rank = (rows["entity"] == rows["gold"]).to_numpy(), rows["rank"].to_numpy()
    cross_entropy = partial(softmax_gradients, labels, rank)
    step = f"{lang}: boosting the choice of sense"
    return _boosted(step, rows, OF_SENSE, labels, _sense_prior(rows), objective=cross_entropy, **_SENSES)


def disambiguate(trees: Trees, rows: pl.DataFrame) -> pl.DataFrame:
    """The row of each mention's likeliest sense, with its probability as `certainty`."""
    scores, is_ambiguous = _sense_prior(rows), (rows["senses"] > 1).to_numpy()
    scores[is_ambiguous] += trees.predict(rows.filter(is_ambiguous))
    rows = rows.with_columns(certainty=softmax(scores, rows["rank"].to_numpy()))
    return rows.filter(pl.col("rank") == pl.col("certainty").arg_max().over("mention"))


def fit_detector(rows: pl.DataFrame, lang: str) -> Trees:
    labels = (rows["entity"] == rows["gold"]).fill_null(False).to_numpy()
    step = f"{lang}: boosting the choice of links"
    return _boosted(step, rows, OF_LINK, labels, _link_prior(rows), objective="binary", **_LINKS)


def with_confidence(trees: Trees, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the probability that an editor would link the mention, and to this sense."""
    return rows.with_columns(confidence=expit(_link_prior(rows) + trees.predict(rows)))
