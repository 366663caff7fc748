"""Fit and apply the wikifier's two gradient-boosted models.

The disambiguator gives each sense of a mention (an entity that the phrase may mean) a probability, its `certainty`. The
detector gives the winning sense a `confidence`, the probability that linking it is right.

Each model learns a correction to a prior, so with too little data it has no trees and equals that prior. The
disambiguator's prior is commonness, the sense's share of the phrase's links. The detector's is the phrase's link
probability times the certainty.
"""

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

# With fewer examples than this of either class, no trees are fitted, since a few leaves would hold them all.
MIN_EXAMPLES = 500
# These and the rates and rounds below are set by hand, so that a fit takes a minute or two.
_BOOSTING = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "max_bin": 63, "feature_fraction": 0.6}
_BOOSTING |= {"num_leaves": MAX_LEAVES, "lambda_l2": 30, "use_missing": False}
# OpenMP's threads spin while they wait for each other. On a busy machine that costs many times the work itself.
_BOOSTING |= {"num_threads": 1}
_SENSES: dict[str, Any] = {"learning_rate": 0.08, "min_data_in_leaf": 50, "rounds": 250}
_LINKS: dict[str, Any] = {"learning_rate": 0.12, "min_data_in_leaf": 100, "rounds": 250}


def _boosted(step: str, rows: Columns, names: Sequence[str], prior: Array, rounds: int, **settings: Any) -> Trees:
    """Train trees to predict the column `is_right` from the features `names`, starting from the scores `prior`.

    The column `say`, if there is one, holds sample weights. `step` labels the progress bar.
    """
    labels = rows["is_right"]
    if min(labels.sum(), (~labels).sum()) < MIN_EXAMPLES:
        return Trees.of(names, [])
    examples = Examples(as_matrix(rows, names).T, labels, rows.get("say"), prior)
    with progress(step, None, "trees"):
        return Trees.of(names, boosted_apart(examples, rounds, _BOOSTING | settings))


def _link_prior(rows: Columns) -> Array:
    """Return the detector's prior for each row, as log-odds."""
    chance = np.minimum(np.maximum(rows["case_link_probability"] * rows["certainty"], 1e-4), 0.99)
    return np.asarray(np.log(chance / (1 - chance)))


def fit_disambiguator(rows: Columns, lang: str) -> Trees:
    """Fit the disambiguator on a row for every sense of ambiguous mentions. One sense of each `is_right`."""
    cross_entropy = partial(softmax_gradients, rows["is_right"], rows["rank"])
    step = f"{lang}: boosting the choice of sense"
    return _boosted(step, rows, OF_SENSE, np.log(rows["commonness"]), objective=cross_entropy, **_SENSES)


def with_certainty(trees: Trees, senses: Columns) -> Columns:
    """Return the senses with the column `certainty`: each one's probability among the senses of its mention."""
    scores = np.log(senses["commonness"])
    is_ambiguous = senses["senses"] > 1
    scores[is_ambiguous] += trees.predict(as_matrix(senses, trees.names).compress(is_ambiguous, 1))
    return Columns(senses, certainty=softmax(scores, senses["rank"]))


def likeliest(senses: Columns, is_open: Array | bool = True) -> Columns:
    """Return the row of each mention's most certain sense, among those that `is_open` allows.

    A tie goes to the first, which is the more common.
    """
    certainty = senses["certainty"] * is_open
    best = ((certainty == max_over(np.arange(senses.size) - senses["rank"], certainty)) & is_open).nonzero()[0]
    is_first = np.ones(len(best), np.bool_)
    is_first[1:] = senses["mention"][best[1:]] != senses["mention"][best[:-1]]
    return senses.take(best[is_first])


def fit_detector(rows: Columns, lang: str) -> Trees:
    """Fit the detector on mentions with their winning senses. `is_right` is the label, and `say` its sample weight."""
    step = f"{lang}: boosting the choice of links"
    return _boosted(step, rows, OF_LINK, _link_prior(rows), objective="binary", **_LINKS)


def with_confidence(trees: Trees, rows: Columns) -> Columns:
    """Return the rows with `confidence`, the probability that each link is right. It is capped at the certainty."""
    odds = np.exp(np.minimum(_link_prior(rows) + trees.predict(as_matrix(rows, trees.names)), 50))
    return Columns(rows, confidence=np.minimum(odds / (1 + odds), rows["certainty"]))
