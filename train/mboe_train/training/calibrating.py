"""Fit a model's `Calibrator` on held-out scores: ridge regression's leave-one-out ones, or those of development data.

`model/calibration.py` has the formula. Its stacking is a logistic regression on the scores of the text and of the bag
of entities, and its fallback is the same on the bag's alone.

The held-out texts are all in the language of training, so they cannot show when to fall back. For that, some of them
are *scrambled*: their tokens are replaced by random ones, while their bags and labels stay. To a sentence encoder, such
a text looks much like one in a language that it does not know. The gate is fitted on both kinds of text together.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mboe_core.arrays import Array
from mboe_train.model.calibration import Distance, Fallback, Scores, Stacking, compressed, trust_at
from mboe_train.model.labels import LabelSet
from mboe_train.training.ridge import fit_stacking, floored

COMPRESSIONS = (0.0, 0.25, 0.5)  # the values that are tried
# The scrambled texts together weigh this much of the held-out ones. It was chosen on the development sets of the news,
# of Vital and of SIB-200 in eleven languages.
SCRAMBLED_WEIGHT = 0.1
# The optimiser starts from a gate of this slope, whose trust is 0.5 at this margin beyond some usual distance.
INITIAL_SLOPE = 6.0
INITIAL_MARGIN = 0.5
# A weak L2 penalty holds the gate near its start, which matters only if there are few texts.
GATE_PENALTY = 0.001
# A bound on the squared error that bfloat16 causes in a text's vector, as a share of its squared length.
ROUNDING = 1e-3


class HeldOut(NamedTuple):
    """Documents that the model was not fitted on, with its scores for them."""

    labels: LabelSet
    scores: Scores
    targets: Array  # [documents, labels]
    sample_weights: Array  # [documents]


def fit_distance(vectors: Array) -> tuple[Distance, Array]:
    """Fit the Mahalanobis distance to `vectors` [documents, d]. Also return each one's leave-one-out distance."""
    count = len(vectors)
    centre = vectors.mean(0, dtype=np.float64)
    centred = vectors - centre

    # Whiten with a shrinkage estimate of the scatter matrix: the mean eigenvalue is added to every eigenvalue.
    eigenvalues, axes = np.linalg.eigh(centred.T @ centred)
    shrinkage = eigenvalues.mean() + 1e-9
    whitening = axes / np.sqrt(np.maximum(eigenvalues, 0) + shrinkage)

    # A vector is closer than a new one would be, since it helped to fit the matrix and the mean. Its leave-one-out
    # distance follows from its leverage h, its squared length once whitened: h / (1 - h - 1/n) * n / (n - 1), for n
    # vectors. The mean of those is scaled to 1.
    leverage = ((centred @ whitening) ** 2).sum(1)
    leave_one_out = leverage / np.maximum(1 - leverage - 1 / count, 1e-6) * count / (count - 1)
    # If the texts are nearly identical, a vector must not seem far away only because it was rounded differently.
    scale = max(leave_one_out.mean(), ROUNDING * (centre @ centre) / shrinkage, 1e-9)
    distance = Distance(centre.astype(np.float32), (whitening / np.sqrt(scale)).astype(np.float32))
    return distance, leave_one_out / scale


def calibrated_stacking(held_out: HeldOut, refits_bias: bool = True) -> Stacking:
    """Fit the weights of the text's and the bag's scores, the compression and the bias.

    With `refits_bias`, each class's mean score is replaced by its log prior. Without it, the scores are only rescaled,
    which for the text alone is temperature scaling.
    """
    labels, scores, targets, sample_weights = held_out
    both = np.stack([scores.text, scores.bag])  # [2, documents, labels]
    means = np.average(both, axis=1, weights=sample_weights) * refits_bias  # [2, labels]
    centred = both - means[:, None]
    weights, _bias = fit_stacking(list(centred), targets, labels, sample_weights, prior=refits_bias)
    # Even if the bag explains all the held-out labels, the text must decide for a document that has no entities.
    weights[0] = floored(weights[0], centred[0])
    total = np.tensordot(weights, centred, 1)  # [documents, labels]

    def with_compression(compression: float) -> Stacking:
        """Fit the overall scale, and the bias, for this compression."""
        (scale,), bias = fit_stacking([compressed(total, compression)], targets, labels, sample_weights, refits_bias)
        # The scale is applied before the compression, which leaves only the power 1 - compression of it.
        scaled = weights * scale ** (1 / (1 - compression))
        return Stacking(scaled, scaled @ means, np.array(compression), bias)

    def loss(stacking: Stacking) -> float:
        return labels.loss(labels.probabilities(stacking.logits(scores)), targets, sample_weights)

    return min(map(with_compression, COMPRESSIONS), key=loss)


def _fit_gate(
    trusted: Array, fallback: Array, distances: Array, furthest: float, loss: Callable[[Array], float]
) -> Array:
    """Return the gate whose mix of the logits `trusted` and `fallback` [documents, labels] has the least `loss`.

    `furthest` is the greatest of the `distances` that belongs to a real text.
    """

    def penalised_loss(gate: Array, start: Array) -> float:
        trust = trust_at(distances, gate)
        return loss(trust * trusted + (1 - trust) * fallback) + GATE_PENALTY * float(((gate - start) ** 2).sum())

    # A rare class may lie so far out that the usual start has no gradient there. So another start lies beyond it.
    starts = [INITIAL_SLOPE * np.array([usual + INITIAL_MARGIN, 1]) for usual in (1, furthest)]
    fits = [minimize(penalised_loss, start, args=(start,), bounds=[(None, None), (0, None)]) for start in starts]
    return np.asarray(min(fits, key=lambda fit: fit.fun).x)


def fit_fallback(held_out: HeldOut, trusted: Stacking, scrambled: Scores, training_vectors: Array) -> Fallback:
    """Fit the stacking for texts that the encoder cannot read, and the gate that finds such texts.

    Args:
        held_out: The documents to fit on.
        trusted: The stacking for all other texts.
        scrambled: The scores of scrambled copies of the first held-out documents.
        training_vectors: The text vectors from which distances are measured. They start with those of `held_out`.
    """
    labels, scores, targets, sample_weights = held_out
    bag_alone = calibrated_stacking(held_out._replace(scores=scores._replace(text=np.zeros_like(scores.text))))
    distance, leave_one_out_distances = fit_distance(training_vectors)

    # The gate is fitted on the held-out documents, followed by the scrambled ones.
    count = len(targets)
    copied = slice(len(scrambled.text))
    both = Scores._make(map(np.concatenate, zip(scores, scrambled, strict=True)))
    both_targets = np.concatenate([targets, targets[copied]])
    scrambled_weights = sample_weights[copied] * SCRAMBLED_WEIGHT * count / len(scrambled.text)
    weights = np.concatenate([sample_weights, scrambled_weights])
    gate = _fit_gate(
        trusted=trusted.logits(both),
        fallback=bag_alone.logits(both),
        distances=np.concatenate([leave_one_out_distances[:count], distance.of(scrambled.text_vectors)]),
        furthest=leave_one_out_distances[:count].max(),
        loss=lambda logits: labels.loss(labels.probabilities(logits), both_targets, weights),
    )
    return Fallback(bag_alone, distance, gate)
