"""Fit a model's `Calibrator` on held-out scores: ridge regression's leave-one-out ones, or those of development data.

`model/calibration.py` has the formula. Its stacking is a logistic regression on the scores of the text and of the bag
of entities, and its fallback is the same on the bag's alone.

The held-out texts are all in the language of training, so they cannot show when to fall back. For that, some of them
are *scrambled*: their tokens are replaced by random ones, while their bags and labels stay. To an encoder, such a text
looks much like one in a language that it does not know. The gate is fitted on both kinds of text together.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mboe_core.arrays import Array
from mboe_train.model.calibration import Calibrator, Distance, Fallback, Scores, Stacking, trust_at
from mboe_train.model.examples import Example
from mboe_train.model.labels import LabelSet
from mboe_train.model.predictor import Predictor
from mboe_train.training.ridge import fit_stacking

SCRAMBLED_TEXTS = 100
# The scrambled texts together weigh this much of the held-out ones. It was chosen on the development sets of the news,
# of Vital and of SIB-200 in eleven languages, where accuracy varies by under a point from 0.05 to 0.2.
SCRAMBLED_WEIGHT = 0.1
# Where the optimiser starts the gate: the trust is 0.95 at a distance of 1, and 0.5 at 1.5.
INITIAL_GATE = (9.0, 6.0)
# A weak L2 penalty holds the gate near that start, which matters only if there are few texts.
GATE_PENALTY = 0.001


class HeldOut(NamedTuple):
    """Documents that the model was not fitted on, with its scores for them."""

    examples: Sequence[Example]
    scores: Scores
    sample_weights: Array  # [documents]


def fit_distance(vectors: Array) -> tuple[Distance, Array]:
    """Fit the Mahalanobis distance to `vectors` [documents, d]. Also return each one's leave-one-out distance."""
    count = len(vectors)
    centre = vectors.mean(0, dtype=np.float64)
    centred = vectors - centre

    # Whiten with a shrinkage estimate of the scatter matrix: the mean eigenvalue is added to every eigenvalue.
    eigenvalues, axes = np.linalg.eigh(centred.T @ centred)
    whitening = axes / np.sqrt(np.maximum(eigenvalues, 0) + eigenvalues.mean() + 1e-9)

    # A vector is closer than a new one would be, since it helped to fit the matrix and the mean. Its leave-one-out
    # distance follows from its leverage h, its squared length once whitened: h / (1 - h - 1/n) * n / (n - 1), for n
    # vectors. The mean of those is scaled to 1.
    leverage = ((centred @ whitening) ** 2).sum(1)
    leave_one_out = leverage / np.maximum(1 - leverage - 1 / count, 1e-6) * count / (count - 1)
    scale = max(leave_one_out.mean(), 1e-9)
    distance = Distance(centre.astype(np.float32), (whitening / np.sqrt(scale)).astype(np.float32))
    return distance, leave_one_out / scale


def _stacking_of(scores: Scores, fit: Callable[[list[Array]], tuple[Array, Array]]) -> Stacking:
    """Fit the stacking of the text's and the bag's scores. `fit` takes centred scores, as `fit_stacking` does."""
    means = np.stack([scores.text.mean(0), scores.bag.mean(0)])  # [2, labels]
    weights, bias = fit([scores.text - means[0], scores.bag - means[1]])
    return Stacking(weights, bias - weights @ means)


def _fit_gate(trusted: Array, fallback: Array, distances: Array, loss: Callable[[Array], float]) -> Array:
    """Return the gate whose mix of the logits `trusted` and `fallback` [documents, labels] has the least `loss`."""

    def penalised_loss(gate: Array) -> float:
        trust = trust_at(distances, gate)
        penalty = GATE_PENALTY * float(((gate - INITIAL_GATE) ** 2).sum())
        return loss(trust * trusted + (1 - trust) * fallback) + penalty

    return np.asarray(minimize(penalised_loss, INITIAL_GATE, bounds=[(None, None), (0, None)]).x)


def fit_calibrator(
    predictor: Predictor,
    held_out: HeldOut,
    score_texts: Callable[[Array], Array],
    familiar_vectors: Array,
    usual_logits: Array | None = None,
) -> Calibrator:
    """Fit the calibrator of a model whose other weights are final.

    Args:
        predictor: The model.
        held_out: The documents to fit on, in random order.
        score_texts: The model's function from text vectors [documents, d] to the text's scores [documents, labels].
        familiar_vectors: The text vectors from which distances are measured. They start with those of `held_out`.
        usual_logits: The logits of an average document, [labels]. The default is the classes' log prior.
    """
    labels: LabelSet = predictor.labels
    examples, scores, sample_weights = held_out
    targets = labels.targets([example.label for example in examples])
    stacking = _stacking_of(scores, lambda both: fit_stacking(both, targets, labels, sample_weights, usual_logits))
    scrambled_vectors = predictor.reader.text.scrambled_vectors([one.tokens for one in examples[:SCRAMBLED_TEXTS]])
    if scrambled_vectors is None:
        return Calibrator(stacking)

    bag_alone = scores._replace(text=np.zeros_like(scores.text))
    fallback = _stacking_of(bag_alone, lambda both: fit_stacking(both, targets, labels, sample_weights))
    distance, held_out_distances = fit_distance(familiar_vectors)

    # The gate is fitted on the held-out documents, followed by the scrambled copies of the first ones.
    count = len(examples)
    copied = np.arange(len(scrambled_vectors))
    rows = np.concatenate([np.arange(count), copied])
    both = Scores(
        text=np.concatenate([scores.text, score_texts(scrambled_vectors)]),
        bag=scores.bag[rows],
        text_vectors=np.concatenate([scores.text_vectors, scrambled_vectors]),
    )
    distances = np.concatenate([held_out_distances[:count], distance.of(scrambled_vectors)])
    weights = np.concatenate([sample_weights, sample_weights[copied] * SCRAMBLED_WEIGHT * count / len(copied)])
    gate = _fit_gate(
        trusted=stacking.logits(both),
        fallback=fallback.logits(both),
        distances=distances,
        loss=lambda logits: labels.loss(labels.probabilities(logits), targets[rows], weights),
    )
    return Calibrator(stacking, Fallback(fallback, distance, gate))
