"""A linear classifier over features that come from outside, which is how CLESA is trained. It needs no torch."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from mboe_core.readers.documents import Label
from mboe_train.model.labels import LabelSet, score

INVERSE_PENALTIES = (1, 10, 100, 1000)


class Features(NamedTuple):
    matrix: Any  # sparse, with a row for each document
    labels: Sequence[Label]


def linear_score(labels: LabelSet, train: Features, dev: Features, test: Features) -> float:
    """The test score of logistic regression, in percent, with the penalty that does best on the development data."""

    def fitted(inverse_penalty: float) -> Any:
        with warnings.catch_warnings():
            # A label that no training document has is never predicted, which is right.
            warnings.filterwarnings("ignore", "Label .* is present in all training examples")
            model = OneVsRestClassifier(LogisticRegression(C=inverse_penalty, solver="liblinear", random_state=0))
            return model.fit(train.matrix, labels.targets(train.labels).astype(np.int8))

    def on(split: Features, model: Any) -> float:
        return score(split.labels, labels.decide(model.predict_proba(split.matrix)))

    return 100 * on(test, max(map(fitted, INVERSE_PENALTIES), key=lambda model: on(dev, model)))
