"""The two boosted models. Each corrects a prior, so with too little data to learn from it is that prior."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mboe_annotate.batches.columns import Columns, max_over
from mboe_annotate.wifi.boosting import Examples, boosted_apart, softmax, softmax_gradients
from mboe_annotate.wifi.features import OF_LINK, OF_SENSE
from mboe_annotate.wifi.trees import MAX_LEAVES, Trees, as_matrix
from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress

# With fewer of either class, a few leaves would hold them all.
MIN_EXAMPLES = 500
# These and the rates and rounds below are set by hand, so that a fit takes a minute or two.
_BOOSTING = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "max_bin": 63, "feature_fraction": 0.6}
_BOOSTING |= {"num_leaves": MAX_LEAVES, "lambda_l2": 30, "use_missing": False}
# OpenMP's threads spin while they wait for each other. On a busy machine that costs many times the work itself.
_BOOSTING |= {"num_threads": 1}
_SENSES: dict[str, Any] = {"learning_rate": 0.08, "min_data_in_leaf": 50, "rounds": 250}
_LINKS: dict[str, Any] = {"learning_rate": 0.12, "min_data_in_leaf": 100, "rounds": 250}


def _boosted(step: str, rows: Columns, names: Sequence[str], prior: Array, rounds: int, **settings: Any) -> Trees:
    labels = rows["is_right"]
    if min(labels.sum(), (~labels).sum()) < MIN_EXAMPLES:
        return Trees.of(names, [])
    examples = Examples(as_matrix(rows, names).T, labels, rows.get("say"), prior)
    with progress(step, None, "trees"):
        return Trees.of(names, boosted_apart(examples, rounds, _BOOSTING | settings))


def _link_prior(rows: Columns) -> Array:
    chance = np.minimum(np.maximum(rows["case_link_probability"] * rows["certainty"], 1e-4), 0.99)
    return np.asarray(np.log(chance / (1 - chance)))


def fit_disambiguator(rows: Columns, lang: str) -> Trees:
    """From every sense of ambiguous mentions, exactly one of which `is_right`."""
    cross_entropy = partial(softmax_gradients, rows["is_right"], rows["rank"])
    step = f"{lang}: boosting the choice of sense"
    return _boosted(step, rows, OF_SENSE, np.log(rows["commonness"]), objective=cross_entropy, **_SENSES)


def with_certainty(trees: Trees, senses: Columns) -> Columns:
    """Add each sense's probability among those of its mention."""
    scores = np.log(senses["commonness"])
    is_ambiguous = senses["senses"] > 1
    scores[is_ambiguous] += trees.predict(as_matrix(senses, trees.names).compress(is_ambiguous, 1))
    return Columns(senses, certainty=softmax(scores, senses["rank"]))


def likeliest(senses: Columns, is_open: Array | bool = True) -> Columns:
    """The row of each mention's likeliest sense, among those that are open."""
    certainty = senses["certainty"] * is_open
    best = ((certainty == max_over(np.arange(senses.size) - senses["rank"], certainty)) & is_open).nonzero()[0]
    is_first = np.ones(len(best), np.bool_)
    is_first[1:] = senses["mention"][best[1:]] != senses["mention"][best[:-1]]
    return senses.take(best[is_first])


def fit_detector(rows: Columns, lang: str) -> Trees:
    """Each row has a `say`, which is how surely its `is_right` is known."""
    step = f"{lang}: boosting the choice of links"
    return _boosted(step, rows, OF_LINK, _link_prior(rows), objective="binary", **_LINKS)


def with_confidence(trees: Trees, rows: Columns) -> Columns:
    """Add the probability that a link on the mention, to this sense, is right. It is never surer than the sense."""
    odds = np.exp(np.minimum(_link_prior(rows) + trees.predict(as_matrix(rows, trees.names)), 50))
    return Columns(rows, confidence=np.minimum(odds / (1 + odds), rows["certainty"]))
