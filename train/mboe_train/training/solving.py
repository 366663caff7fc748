"""Setting the network's head and projection in closed form, for long documents.

Their bags' means differ so little that gradients would take many epochs to find what ridge regression gives at once.
And a step reads one window where prediction reads all, so training alone misjudges what the text is worth.
The equations stay as they are: only their weights are set.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress
from mboe_train.model.examples import Example
from mboe_train.model.neural import NeuralPredictor
from mboe_train.training.ridge import View, ridge, weigh

MAX_DOCUMENTS = 2000
MIN_DOCUMENTS = 30
LONG_BAG = 100
# The classifier must not be 0, since the bag's scores pass through it too.
LEAST_SHARE = 0.05


def sampled(count: int) -> range:
    return range(0, count, count // MAX_DOCUMENTS + 1)


def is_long(predictor: NeuralPredictor, examples: Sequence[Example]) -> bool:
    """Whether most documents have several windows, or a long bag."""
    recipe = predictor.recipe
    sample = [examples[at] for at in sampled(len(examples))]
    long = sum(len(one.tokens) > predictor.encoder.length or len(one.bag.items) > LONG_BAG for one in sample)
    return (
        recipe.text == "first" and recipe.combine == "sum" and len(sample) >= MIN_DOCUMENTS and 2 * long > len(sample)
    )


def _array(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.detach().cpu().double().numpy())


def _set(parameter: torch.Tensor, values: Array) -> None:
    parameter.data.copy_(torch.from_numpy(values))


@torch.inference_mode()
def _bags(predictor: NeuralPredictor, examples: Sequence[Example], texts: Array) -> Array:
    """The paper's z."""
    batches = predictor.in_batches([predictor.visible(example) for example in examples], texts)
    return np.concatenate([_array(predictor.model.bag(h, bags)[0]) for _, h, bags in batches])


def _floored(trust: float, view: View) -> float:
    return float(max(trust, LEAST_SHARE / max(view.scores.std(), 1e-9)))


def start_from_ridge(predictor: NeuralPredictor, examples: Sequence[Example], importance: Array) -> None:
    """Make the logits those of ridge regressions on h and on z, weighed by how well they predict.

    A plain encoder's first state says little until it is fine-tuned, so its classifier stays as it was drawn.
    """
    model = predictor.model
    labels = predictor.labels
    positions = sampled(len(examples))
    random = np.random.default_rng(predictor.settings.seed)
    sample = [examples[at] for at in positions]
    importance = importance[positions] / importance[positions].mean()
    targets = labels.targets([example.label for example in sample]).astype(np.float64)
    windows = [replace(example, tokens=predictor.random_window(example, random)) for example in sample]
    with progress("solving for a start", len(sample), "documents") as advance:
        texts = predictor.text_vectors(windows, advance)
    h = texts.astype(np.float64)
    z = _bags(predictor, sample, texts)
    is_pooled = bool(predictor.encoder.config.modes)
    of_text, of_bag = (ridge(part - part.mean(0), targets, None, importance) for part in (h * is_pooled, z))
    (text_trust, bag_trust), bias = weigh([of_text, of_bag], targets, labels, importance)
    if is_pooled:
        _set(model.classifier.weight, _floored(text_trust, of_text) * of_text.weights.T)
    classifier = _array(model.classifier.weight)
    if model.entities is not None and of_bag.weights.any():
        # This map leaves z with only what the classifier turns into the bag's scores.
        onto_scores = np.linalg.pinv(classifier, 1e-4) @ (_floored(bag_trust, of_bag) * of_bag.weights.T)
        _set(model.entities.projection.weight, onto_scores @ _array(model.entities.projection.weight))
        z = z @ onto_scores.T
    _set(model.classifier.bias, bias - classifier @ (h + z).mean(0))


def reweigh(predictor: NeuralPredictor, dev: Sequence[Example], texts: Array, importance: Array) -> None:
    """Scale the classifier and z by how well each predicts whole development documents, whose h are `texts`."""
    model = predictor.model
    labels = predictor.labels
    classifier = _array(model.classifier.weight)
    targets = labels.targets([example.label for example in dev])
    scores = [part @ classifier.T for part in (texts, _bags(predictor, dev, texts))]
    views = [View(classifier, part - part.mean(0)) for part in scores]
    (text_trust, bag_trust), bias = weigh(views, targets, labels, importance)
    text_trust = _floored(text_trust, views[0])
    _set(model.classifier.weight, text_trust * classifier)
    _set(model.classifier.bias, bias - text_trust * scores[0].mean(0) - bag_trust * scores[1].mean(0))
    if model.entities is not None:
        for layer in (model.entities.projection, model.entities.offsets):
            layer.weight.data.mul_(bag_trust / text_trust)
