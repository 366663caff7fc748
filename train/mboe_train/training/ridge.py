"""Ridge regression with leave-one-out scores, and the stacking of several linear models.

Stacking (Wolpert, 1992) learns how to combine base models from their scores on documents that they were not fitted
on. Ridge regression gives such scores for every training document in closed form, so no data need be held out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import RidgeCV

from mboe_core.arrays import Array
from mboe_train.model.labels import LabelSet

# The L2 penalties that are tried, as multiples of the features' total variance.
PENALTIES = (0.1, 0.3, 1, 3, 10, 30)
# The most targets (documents times classes) that are held as a dense array while a regression is fitted.
TARGETS_AT_ONCE = 1 << 22
# Where the optimiser starts every stacking weight.
INITIAL_WEIGHT = 0.3
# The least standard deviation that `floored` leaves to a model's scores in the logits.
MIN_LOGIT_DEVIATION = 0.05


class BaseModel(NamedTuple):
    """A linear model with no bias, as an input to stacking."""

    weights: Array  # [features, classes], to apply to centred features
    scores: Array  # [documents, classes], each document's scores from a model that was not fitted on it


def fit_ridge(
    centred: Array, targets: Any, scored_count: int | None = None, sample_weights: Array | None = None
) -> BaseModel:
    """Fit a ridge regression, and return its weights and its leave-one-out scores.

    All the classes share one penalty: the one with the least leave-one-out error.

    Args:
        centred: The features [documents, features], with a mean of 0.
        targets: One-hot or multi-hot labels [documents, classes], which may be sparse. They are made dense a few
            classes at a time, so that many classes take little memory.
        scored_count: If given, only this many of the first documents get scores, which also saves memory.
        sample_weights: Each document's weight, with a mean of 1.
    """
    targets = sparse.csr_array(targets)
    document_count, class_count = targets.shape
    scored_targets = targets[:scored_count].toarray()
    weights = np.zeros((centred.shape[1], class_count))
    predictions = np.zeros_like(scored_targets)
    if not centred.any():  # there are no features, or they are all constant
        return BaseModel(weights, predictions)
    penalties = np.array(PENALTIES) * centred.var(0).sum() + 1e-12
    classes_at_once = TARGETS_AT_ONCE // document_count
    class_blocks = [slice(start, start + classes_at_once) for start in range(0, class_count, classes_at_once)]

    def fitted(model: RidgeCV, block: slice) -> RidgeCV:
        """Fit the model to one block of the classes."""
        return model.fit(centred, targets[:, block].toarray(), sample_weight=sample_weights)

    # RidgeCV's `cv_results_` is [documents, classes, penalties]. It holds the leave-one-out squared errors or, when a
    # scorer is given, the leave-one-out predictions. So one pass chooses the penalty, and a second predicts.
    errors = sum(
        fitted(RidgeCV(penalties, store_cv_results=True), block).cv_results_.sum((0, 1)) for block in class_blocks
    )
    best_penalty = penalties[np.argmin(errors)]
    for block in class_blocks:
        model = fitted(RidgeCV([best_penalty], scoring="neg_mean_squared_error", store_cv_results=True), block)
        weights[:, block] = np.atleast_2d(model.coef_).T
        predictions[:, block] = model.cv_results_[:scored_count, :, 0]

    # RidgeCV's predictions include an intercept, but stacking supplies the bias. With centred features, a document's
    # intercept is about the weighted mean target of all the other documents, so that is taken out.
    document_weights = np.ones(document_count) if sample_weights is None else sample_weights
    own_weights = document_weights[:scored_count, None]
    mean_of_others = (document_weights @ targets - own_weights * scored_targets) / (document_count - own_weights)
    return BaseModel(weights, predictions - mean_of_others)


def fit_stacking(
    scores: Sequence[Array], targets: Array, labels: LabelSet, sample_weights: Array | None = None, prior: bool = True
) -> tuple[Array, Array]:
    """Return the stacking weights [models] and the bias [classes] that best turn some models' scores into logits.

    This is a logistic regression on the standardised scores, with one non-negative, L2-penalised weight for each model.
    Each model's `scores` are [documents, classes], as `targets` is. The bias is one learned offset. With `prior`, which
    suits centred scores, it also has the classes' smoothed log prior.

    `labels` turns logits into probabilities by a softmax, or by a sigmoid if the task is multi-label. The offset is
    the same for every class, so it matters only with the sigmoid.
    """
    features = np.stack(scores, axis=-1)  # [documents, classes, models]
    deviations = features.std((0, 1))
    # A model whose scores never vary gets a weight of 0.
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-9)
    features = features * scales
    document_weights = np.ones(len(targets)) if sample_weights is None else sample_weights
    class_shares = (document_weights @ targets + 1) / (document_weights.sum() + 2)
    log_prior = np.log(class_shares / (1 - class_shares) if labels.multi_label else class_shares)
    fixed_bias = log_prior if prior else np.zeros_like(log_prior)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        """Return the penalised cross-entropy and its gradient. `parameters` is the weights, and then the offset."""
        weights = parameters[:-1]
        offset = parameters[-1]
        probabilities = labels.probabilities(features @ weights + fixed_bias + offset)
        errors = document_weights[:, None] * (probabilities - targets)
        # The subscripts are d for documents, l for classes and v for models. `+ weights` is the L2 penalty's part.
        gradient = np.append(np.einsum("dl,dlv->v", errors, features) + weights, errors.sum())
        return labels.loss(probabilities, targets, document_weights) + float(weights @ weights) / 2, gradient

    non_negative = (0, None)
    unbounded = (None, None)
    bounds = [*[non_negative] * len(scores), unbounded]
    start = np.array([*[INITIAL_WEIGHT] * len(scores), 0])
    parameters = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return parameters[:-1] * scales, fixed_bias + parameters[-1]


def floored(stacking_weight: float, scores: Array) -> float:
    """Return the stacking weight of a model's scores, raised if need be so that they keep a small say in the logits."""
    deviation = scores.std()
    return float(max(stacking_weight, MIN_LOGIT_DEVIATION / deviation) if deviation > 1e-9 else stacking_weight)


def stacked(models: Sequence[BaseModel], stacking_weights: Array) -> BaseModel:
    """Return the weighted sum of base models that read the same features."""
    return BaseModel(
        weights=np.stack([model.weights for model in models], axis=-1) @ stacking_weights,
        scores=np.stack([model.scores for model in models], axis=-1) @ stacking_weights,
    )
