"""Set the network's classifier and entity projection in closed form, for tasks with long documents.

As in the M-BoE paper, h is a document's text vector, z is the attention-weighted mean vector of its bag (the entities
detected in it), and the logits are `classifier(h + z)`. A window is as many tokens as the encoder takes at once.

Gradient descent alone does badly on long documents. Their z differ so little that it would take many epochs to find
what ridge regression gives at once, and a training step sees only one window of the text. `start_from_ridge` therefore
initialises the weights before training, much as the recipe `quick` would set them.

*Stacking* is a logistic regression on the scores of several base models. `fit_stacking` returns a non-negative weight
for each model, and a bias for each class. A `BaseModel` has its `weights` [width, labels] and its `scores` [documents,
labels], which from `fit_ridge` are leave-one-out scores.

Only the weights are set. The network's equations stay as they are.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress
from mboe_train.model.examples import Example
from mboe_train.model.neural import NeuralPredictor
from mboe_train.training.ridge import fit_ridge, fit_stacking, floored

# The closed-form steps use a sample of at most MAX_DOCUMENTS, and are skipped with fewer than MIN_DOCUMENTS.
MAX_DOCUMENTS = 2000
MIN_DOCUMENTS = 30
LONG_BAG_ENTITIES = 100
START_WINDOWS = 8  # a sentence encoder's regression reads this many windows of a document


def sample_indexes(count: int) -> range:
    """Return at most MAX_DOCUMENTS evenly spaced indexes below `count`."""
    return range(0, count, count // MAX_DOCUMENTS + 1)


def suits_closed_form(predictor: NeuralPredictor, examples: Sequence[Example]) -> bool:
    """Return whether this module's steps apply to the model and its training examples.

    They do if the recipe fine-tunes the encoder ("first") and adds z to h, there are enough examples, and most of them
    have several windows or a long bag.
    """
    recipe = predictor.recipe
    sample = [examples[index] for index in sample_indexes(len(examples))]
    long_count = sum(
        len(example.tokens) > predictor.encoder.length or len(example.bag.items) > LONG_BAG_ENTITIES
        for example in sample
    )
    is_mostly_long = 2 * long_count > len(sample)
    return recipe.text == "first" and recipe.combine == "sum" and len(sample) >= MIN_DOCUMENTS and is_mostly_long


def _start_windows(predictor: NeuralPredictor) -> int:
    """Return how many windows of a document the start reads. A plain encoder's h serves only the attention."""
    return START_WINDOWS if predictor.encoder.is_sentence_encoder else 1


def tokens_read(predictor: NeuralPredictor, examples: Sequence[Example]) -> int:
    """Return about how many tokens `start_from_ridge` will encode."""
    limit = _start_windows(predictor) * predictor.encoder.length
    return sum(min(len(examples[index].tokens), limit) for index in sample_indexes(len(examples)))


def _to_array(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.detach().cpu().double().numpy())


def _overwrite(parameter: torch.Tensor, values: Array) -> None:
    parameter.data.copy_(torch.from_numpy(values))


@torch.inference_mode()
def _bag_vectors(predictor: NeuralPredictor, examples: Sequence[Example], text_vectors: Array) -> Array:
    """Return z for each example, [examples, width]. `text_vectors` has their h, on which the attention depends."""
    # `visible` drops the entities that lack a vector or that an ablation removes. `model.bag` returns (z, attention).
    batches = predictor.in_batches([predictor.visible(example) for example in examples], text_vectors)
    return np.concatenate([_to_array(predictor.model.bag(h, bags)[0]) for _slice, h, bags in batches])


def start_from_ridge(predictor: NeuralPredictor, examples: Sequence[Example], sample_weights: Array) -> None:
    """Initialise the network so that its logits are those of two stacked ridge regressions, one on h and one on z.

    Only a sentence encoder's h is regressed on. A plain encoder's [CLS] state says little until it is fine-tuned, so
    with a plain encoder the classifier keeps its random weights, and only z's part of the logits is a regression.
    """
    model = predictor.model
    labels = predictor.labels
    indexes = sample_indexes(len(examples))
    sample = [examples[index] for index in indexes]
    sample_weights = sample_weights[indexes] / sample_weights[indexes].mean()
    targets = labels.targets([example.label for example in sample]).astype(np.float64)
    spread = partial(predictor.encoder.spread_windows, count=_start_windows(predictor))
    windows = [replace(example, tokens=spread(example.tokens)) for example in sample]
    with progress("solving for a start", len(sample), "documents") as advance, predictor.text.for_training():
        text_vectors = predictor.text_vectors(windows, advance)
    h = text_vectors.astype(np.float64)
    z = _bag_vectors(predictor, sample, text_vectors)

    is_sentence_encoder = predictor.encoder.is_sentence_encoder
    # For a plain encoder, a regression on zeros stands in. It scores nothing, so stacking fits the bag's alone.
    text_features = h if is_sentence_encoder else np.zeros_like(h)
    text_model = fit_ridge(text_features - text_features.mean(0), targets, sample_weights)
    bag_model = fit_ridge(z - z.mean(0), targets, sample_weights)
    both_scores = [text_model.scores, bag_model.scores]
    (text_weight, bag_weight), bias = fit_stacking(both_scores, targets, labels, sample_weights)
    if is_sentence_encoder:
        # The text's weight must not be 0. That would zero the classifier, which the bag's scores pass through too.
        _overwrite(model.classifier.weight, floored(text_weight, text_model.scores) * text_model.weights.T)
    classifier = _to_array(model.classifier.weight)  # [labels, width]
    if model.entities is not None and bag_model.weights.any():
        # z shares the text's classifier. So find the map for which `classifier @ bag_map` equals the bag's regression,
        # and compose it with the entities' projection.
        bag_map = np.linalg.pinv(classifier, rcond=1e-4) @ (floored(bag_weight, bag_model.scores) * bag_model.weights.T)
        _overwrite(model.entities.projection.weight, bag_map @ _to_array(model.entities.projection.weight))
        # Before training, an entity's vector is just the projection's output, so its mean z is mapped in the same way.
        # Any change that the new vectors make to the attention is ignored.
        z = z @ bag_map.T
    # The regressions were fitted on centred vectors, and the network's are not centred.
    _overwrite(model.classifier.bias, bias - classifier @ (h + z).mean(0))
