"""Ridge regression with leave-one-out scores, and the stacking of several linear models.

Stacking (Wolpert, 1992) learns how to combine base models from their scores on documents that they were not fitted
on. Ridge regression gives such scores for every training document in closed form, so no data need be held out.
"""

from collections.abc import Iterator, Sequence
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


def _class_shares(targets: Any, sample_weights: Array) -> Array:
    """Return the weighted share of the documents that have each class, with add-one smoothing."""
    return np.asarray((sample_weights @ targets + 1) / (sample_weights.sum() + 2))


def _fit_in_blocks(
    model: RidgeCV, centred: Array, targets: Any, sample_weights: Array
) -> Iterator[tuple[slice, RidgeCV]]:
    """Fit the model to a few classes at a time, so that many classes take little memory. Yield it for each block."""
    targets = sparse.csr_array(targets)
    document_count, class_count = targets.shape
    classes_at_once = TARGETS_AT_ONCE // document_count
    for start in range(0, class_count, classes_at_once):
        block = slice(start, start + classes_at_once)
        yield block, model.fit(centred, targets[:, block].toarray(), sample_weight=sample_weights)


def leave_one_out_errors(centred: Array, targets: Any, sample_weights: Array) -> dict[float, float]:
    """Return ridge regression's squared error with each penalty that is tried. `fit_ridge` explains the arguments."""
    penalties = np.array(PENALTIES) * centred.var(0).sum() + 1e-12
    fits = _fit_in_blocks(RidgeCV(penalties, store_cv_results=True), centred, targets, sample_weights)
    # Without a scorer, `cv_results_` holds the squared errors, as [documents, classes, penalties].
    errors = np.sum([model.cv_results_.sum((0, 1)) for _block, model in fits], axis=0)
    return dict(zip(penalties, errors, strict=True))


def fit_ridge(centred: Array, targets: Any, sample_weights: Array, scored_count: int | None = None) -> BaseModel:
    """Fit a ridge regression to the standardised targets, and return its weights and its leave-one-out scores.

    All the classes share one penalty: the one with the least leave-one-out error. A regression estimates the change in
    a class's probability, and the same change means more in log-odds to a rare class. Without the standardising, one
    stacking weight for all the classes would leave the rare ones almost never chosen.

    Args:
        centred: The features [documents, features], with a mean of 0.
        targets: One-hot or multi-hot labels [documents, classes], which may be sparse.
        sample_weights: Each document's weight, with a mean of 1.
        scored_count: If given, only this many of the first documents get scores, which also saves memory.
    """
    scored_targets = sparse.csr_array(targets)[:scored_count].toarray()
    weights = np.zeros((centred.shape[1], targets.shape[1]))
    predictions = np.zeros_like(scored_targets)
    if not centred.any():  # there are no features, or they are all constant
        return BaseModel(weights, predictions)

    errors = leave_one_out_errors(centred, targets, sample_weights)
    best_penalty = min(errors, key=errors.__getitem__)
    # With a scorer, `cv_results_` holds the leave-one-out predictions.
    regression = RidgeCV([best_penalty], scoring="neg_mean_squared_error", store_cv_results=True)
    for block, model in _fit_in_blocks(regression, centred, targets, sample_weights):
        weights[:, block] = np.atleast_2d(model.coef_).T
        predictions[:, block] = model.cv_results_[:scored_count, :, 0]

    # RidgeCV's predictions include an intercept, but stacking supplies the bias. With centred features, a document's
    # intercept is about the weighted mean target of all the other documents, so that is taken out.
    own_weights = sample_weights[:scored_count, None]
    mean_of_others = (sample_weights @ targets - own_weights * scored_targets) / (len(centred) - own_weights)

    # The regression is linear in its targets, so they can be standardised afterwards.
    shares = _class_shares(targets, sample_weights)
    deviations = np.sqrt(shares * (1 - shares))
    return BaseModel(weights / deviations, (predictions - mean_of_others) / deviations)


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
    class_shares = _class_shares(targets, document_weights)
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
