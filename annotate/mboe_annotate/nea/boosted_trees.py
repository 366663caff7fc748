"""AdaBoost with confidence-rated predictions (Schapire and Singer, 1999), over small trees on binary features."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

DEPTH = 4
TESTS = (1 << DEPTH) - 1
# Tests are chosen without the easy examples, which have this share of the weight. They are found anew every few rounds.
SET_ASIDE, ROUNDS_ON_A_SUBSET = 0.02, 10
SHRINKAGE = 0.3


class Ensemble(NamedTuple):
    """A row for each tree. From test `n`, an example goes to `2n + 2` if it has the feature, and else to `2n + 1`."""

    feature: Array
    value: Array  # of the leaves


@kernel
def _score(ensemble: Ensemble, starts: Array, features: Array, has: Array, out: Array) -> None:
    for row in range(len(out)):
        for feature in features[starts[row] : starts[row + 1]]:
            has[feature] = 1
        for tree in range(len(ensemble.value)):
            node = 0
            while node < TESTS:
                node = 2 * node + 1 + has[ensemble.feature[tree, node]]
            out[row] += ensemble.value[tree, node - TESTS]
        for feature in features[starts[row] : starts[row + 1]]:
            has[feature] = 0


def scores(ensemble: Ensemble, examples: sparse.csr_matrix) -> Array:
    """Half the log odds of each example."""
    out, has = np.zeros(examples.shape[0]), np.zeros(examples.shape[1], np.int64)
    starts, features = (readonly(part.astype(np.int64)) for part in (examples.indptr, examples.indices))
    _score(Ensemble(*map(readonly, ensemble)), starts, features, has, out)
    return out


def _best_test(examples: sparse.csr_matrix, weights: Array) -> int:
    """The feature that makes Z, the sum over both sides of the root of the two classes' weights, the smallest."""
    having = examples.T @ weights
    lacking = (weights.sum(0) - having).clip(min=0)
    return int((np.sqrt(having[:, 0] * having[:, 1]) + np.sqrt(lacking[:, 0] * lacking[:, 1])).argmin())


def _tests(examples: sparse.csr_matrix, weights: Array) -> Array:
    """`weights` has a column for the negative examples and one for the positive."""
    tests, waiting = np.zeros(TESTS, np.int32), [(0, examples, weights)]
    while waiting:
        node, here, weights_here = waiting.pop()
        if weights_here.sum(0).min() > 0:
            tests[node] = _best_test(here, weights_here)
            if 2 * node + 2 < TESTS:
                has = here[:, [tests[node]]].toarray().ravel() > 0
                waiting += [(2 * node + 1 + side, here[has == side], weights_here[has == side]) for side in (0, 1)]
    return tests


def _leaves(columns: sparse.csc_matrix, tests: Array) -> Array:
    nodes = np.zeros(columns.shape[0], np.int32)
    for depth in range(DEPTH):
        has = np.zeros(len(nodes), np.int32)
        for node in range((1 << depth) - 1, (2 << depth) - 1):
            rows = columns.indices[columns.indptr[tests[node]] : columns.indptr[tests[node] + 1]]
            has[rows[nodes[rows] == node]] = 1
        nodes = 2 * nodes + 1 + has
    return nodes - TESTS


def boost(examples: sparse.csr_matrix, labels: Array, rounds: int) -> Ensemble:
    ensemble = Ensemble(np.zeros((rounds, TESTS), np.int32), np.zeros((rounds, TESTS + 1)))
    count, columns, signs = len(labels), examples.tocsc(), np.where(labels, 1, -1)
    weights = np.full(count, 1 / max(count, 1))
    for tree in range(rounds if count else 0):
        if tree % ROUNDS_ON_A_SUBSET == 0:
            order = np.argsort(weights, kind="stable")
            hard = np.sort(order[weights[order].cumsum() > SET_ASIDE]) if tree else order
            subset = examples[hard]
            used = np.unique(subset.indices)
            subset = subset[:, used]
        by_class = weights[hard, None] * (labels[hard, None] == [False, True])
        ensemble.feature[tree] = used[_tests(subset, by_class)]
        leaves = _leaves(columns, ensemble.feature[tree])
        negative, positive = np.bincount(2 * leaves + labels, weights, 2 * (TESTS + 1)).reshape(-1, 2).T + 1 / count
        ensemble.value[tree] = SHRINKAGE * np.log(positive / negative) / 2
        weights *= np.exp(-signs * ensemble.value[tree, leaves])
        weights /= weights.sum()
    return ensemble
