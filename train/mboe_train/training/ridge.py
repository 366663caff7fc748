"""Ridge regression with its leave-one-out scores, and the weighing of several such views of the documents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from mboe_core.mapped import Array
from mboe_train.model.labels import LabelSet

# As multiples of the features' total variance.
PENALTIES = (0.1, 0.3, 1, 3, 10, 30)
DOCUMENTS_AT_ONCE = 1024


class View(NamedTuple):
    """Weights for centred features, and the scores that each training document gets without its own help."""

    weights: Array
    scores: Array


def ridge(centred: Array, targets: Any, scored: int | None = None) -> View:
    """The penalty is the one with the least leave-one-out error, which has a closed form.

    `targets` may be sparse. Only the first `scored` documents get scores, so many classes take little memory.
    """
    count = len(centred)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    rotated, targets = centred @ axes, sparse.csr_array(targets)
    mean = targets.sum(0) / count
    moments = (targets.T @ rotated).T - np.outer(rotated.sum(0), mean)

    def shrinking(penalty: float) -> Array:
        return np.asarray(1 / (variances + penalty * variances.sum() / count + 1e-12))

    def errors(penalty: float, rows: slice) -> Array:
        shrunk = rotated[rows] * shrinking(penalty)
        leverage = (shrunk * rotated[rows]).sum(1, keepdims=True) + 1 / count
        return np.asarray((targets[rows].toarray() - mean - shrunk @ moments) / np.maximum(1 - leverage, 1e-6))

    parts = [slice(start, start + DOCUMENTS_AT_ONCE) for start in range(0, count, DOCUMENTS_AT_ONCE)]
    best = min(PENALTIES, key=lambda penalty: sum(float((errors(penalty, rows) ** 2).sum()) for rows in parts))
    own = targets[:scored].toarray()
    mean_of_others = (count * mean - own) / (count - 1)
    return View(axes * shrinking(best) @ moments, own - errors(best, slice(scored)) - mean_of_others)


def weigh(views: Sequence[View], targets: Array, labels: LabelSet) -> tuple[Array, Array]:
    """How much each view counts in the logits, and the bias. They are the likeliest, with no view counted negative."""
    scores = np.stack([view.scores for view in views], axis=-1)  # [documents, labels, views]
    spreads = np.maximum(scores.std((0, 1)), 1e-9)
    scores, shares = scores / spreads, (targets.sum(0) + 1) / (len(targets) + 2)
    prior = np.log(shares / (1 - shares) if labels.multi_label else shares)

    def loss(values: Array) -> tuple[float, Array]:
        trust, offset = values[:-1], values[-1]
        probabilities = labels.probabilities(scores @ trust + prior + offset)
        likelihood = np.where(targets, probabilities, 1 - probabilities if labels.multi_label else 1)
        errors = probabilities - targets
        gradient = np.append(np.einsum("dl,dlv->v", errors, scores) + trust, errors.sum())
        return float(-np.log(likelihood.clip(1e-12)).sum() + trust @ trust / 2), gradient

    bounds = [*[(0, None)] * len(views), (None, None)]
    values = minimize(loss, np.full(len(views) + 1, 0.3), jac=True, bounds=bounds).x
    return values[:-1] / spreads, prior + values[-1]


def whitening(centred: Array) -> Array:
    """A matrix after which a row that was left out has, on average, a squared length of 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred)
    matrix = axes / np.sqrt(np.maximum(variances, 0) + variances.sum() / max(len(variances), 1) + 1e-9)
    leverage = ((centred @ matrix) ** 2).sum(1)
    # A row is also further from the mean of the others than from the mean of all.
    count = len(centred)
    left_out = leverage / np.maximum(1 - leverage - 1 / count, 1e-6) * count / (count - 1)
    return np.asarray(matrix / np.sqrt(max(left_out.mean(), 1e-9)))


def combined(views: Sequence[View], trust: Array) -> View:
    return View._make(np.stack(parts, axis=-1) @ trust for parts in zip(*views, strict=True))
