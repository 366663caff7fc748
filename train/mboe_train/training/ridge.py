"""Ridge regression with its leave-one-out scores, and the weighing of several such views of the documents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import RidgeCV

from mboe_core.arrays import Array
from mboe_train.model.labels import LabelSet

# As multiples of the features' total variance.
PENALTIES = (0.1, 0.3, 1, 3, 10, 30)
TARGETS_AT_ONCE = 1 << 22


class View(NamedTuple):
    """Weights for centred features, and the scores that each training document gets without its own help."""

    weights: Array
    scores: Array


def ridge(centred: Array, targets: Any, scored: int | None = None, importance: Array | None = None) -> View:
    """All the classes share one penalty, the one with the least leave-one-out error.

    `targets` may be sparse. They are made dense a few classes at a time, and only the first `scored` documents get
    scores, so many classes take little memory. `importance` is each document's weight, with a mean of 1.
    """
    targets = sparse.csr_array(targets)
    (count, classes) = targets.shape
    truth = targets[:scored].toarray()
    weights = np.zeros((centred.shape[1], classes))
    predictions = np.zeros_like(truth)
    if not centred.any():
        return View(weights, predictions)
    penalties = np.array(PENALTIES) * centred.var(0).sum() + 1e-12
    step = TARGETS_AT_ONCE // count
    parts = [slice(start, start + step) for start in range(0, classes, step)]

    def fitted(model: RidgeCV, part: slice) -> RidgeCV:
        return model.fit(centred, targets[:, part].toarray(), importance)

    # RidgeCV keeps each left-out document's squared errors or, when it is given a scorer, its predictions.
    errors = sum(fitted(RidgeCV(penalties, store_cv_results=True), part).cv_results_.sum((0, 1)) for part in parts)
    best = penalties[np.argmin(errors)]
    for part in parts:
        model = fitted(RidgeCV([best], scoring="neg_mean_squared_error", store_cv_results=True), part)
        weights[:, part] = np.atleast_2d(model.coef_).T
        predictions[:, part] = model.cv_results_[:scored, :, 0]
    shares = np.ones(count) if importance is None else importance
    mean_of_others = (shares @ targets - shares[:scored, None] * truth) / (count - shares[:scored, None])
    return View(weights, predictions - mean_of_others)


def weigh(
    views: Sequence[View], targets: Array, labels: LabelSet, importance: Array | None = None
) -> tuple[Array, Array]:
    """How much each view counts in the logits, and the bias. They are the likeliest, with no view counted negative."""
    scores = np.stack([view.scores for view in views], axis=-1)  # [documents, labels, views]
    spreads = np.maximum(scores.std((0, 1)), 1e-9)
    counted = np.ones(len(targets)) if importance is None else importance
    scores = scores / spreads
    shares = (counted @ targets + 1) / (counted.sum() + 2)
    prior = np.log(shares / (1 - shares) if labels.multi_label else shares)

    def loss(values: Array) -> tuple[float, Array]:
        trust = values[:-1]
        offset = values[-1]
        probabilities = labels.probabilities(scores @ trust + prior + offset)
        errors = counted[:, None] * (probabilities - targets)
        gradient = np.append(np.einsum("dl,dlv->v", errors, scores) + trust, errors.sum())
        return labels.loss(probabilities, targets, counted) + float(trust @ trust) / 2, gradient

    bounds = [*[(0, None)] * len(views), (None, None)]
    values = minimize(loss, np.full(len(views) + 1, 0.3), jac=True, bounds=bounds).x
    return values[:-1] / spreads, prior + values[-1]


def combined(views: Sequence[View], trust: Array) -> View:
    return View._make(np.stack(parts, axis=-1) @ trust for parts in zip(*views, strict=True))
