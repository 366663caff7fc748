"""Logistic regression on each group of features, multiplied together, and taught further by its confident answers."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from mboe_annotate.entity_types.features import WIDTH
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, UNKNOWN
from mboe_core.mapped import Array

# Days and years are few and regular, so rules alone find them.
LEARNED_KINDS = CALENDAR
INVERSE_PENALTY, ITERATIONS = 3, 40
ROUNDS, CONFIDENT = 1, 0.9
Groups = Sequence[sparse.csr_matrix]


def _weights(group: sparse.csr_matrix, kinds: Array) -> Array:
    """The kinds count alike and there is no intercept, so a group that has nothing to say says nothing."""
    weights, is_example = np.zeros((WIDTH, LEARNED_KINDS), np.float32), (kinds != UNKNOWN) & (np.diff(group.indptr) > 0)
    examples = group[is_example]
    if len(np.unique(kinds[is_example])) > 1:
        columns = np.unique(examples.indices)
        model = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, class_weight="balanced", max_iter=ITERATIONS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(examples[:, columns], kinds[is_example])
        by_kind = model.coef_ if len(model.classes_) > 2 else np.vstack([-model.coef_, model.coef_]) / 2
        weights[columns[:, None], model.classes_] = by_kind.T
    return weights


class TypeClassifier:
    def __init__(self, groups: Groups, kinds: Array) -> None:
        """`kinds` is UNKNOWN for the rows that are no examples yet."""
        given = kinds = np.where(kinds == CALENDAR, COMMON, kinds)
        # With too little to tell kinds apart, nothing is taken for a name.
        is_possible = np.isin(np.arange(LEARNED_KINDS), [COMMON, *np.unique(kinds)])
        self._bias = np.where(is_possible, 0, -np.inf)
        for _ in range(1 + ROUNDS):
            self._weights = [_weights(group, kinds) for group in groups]
            guesses, confidence = self.predict(groups)
            kinds = np.where((given == UNKNOWN) & (confidence >= CONFIDENT), guesses, given)

    def predict(self, groups: Groups) -> tuple[Array, Array]:
        """The likeliest kind of each row, and its probability."""
        scores = np.sum([group @ weights for group, weights in zip(groups, self._weights, strict=True)], 0)
        kinds = (self._bias + scores).argmax(1)
        return kinds, softmax(scores, 1)[np.arange(len(kinds)), kinds]
