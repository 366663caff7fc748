"""Class weights and sample weights: how much each example counts in training."""

from collections.abc import Sequence

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import as_text
from mboe_train.model.examples import Example
from mboe_train.model.labels import LabelSet, names_in
from mboe_train.model.settings import BALANCED, Settings

MAX_SHARE = 0.99  # the largest share of the total weight that one example may have


def class_weights(examples: Sequence[Example], labels: LabelSet, settings: Settings) -> dict[str, float]:
    """Return the weight of each class, by name, as the setting `class_weight` asks. A class that is left out weighs 1.

    As in scikit-learn, "balanced" gives each class a weight in inverse proportion to its size, which is the sum of its
    examples' own weights. The keys are strings, even if the labels are numbers.
    """
    names = list(map(as_text, labels.names))
    if settings.class_weight == BALANCED:
        sizes = dict.fromkeys(names, 0.0)
        for example in examples:
            for name in names_in(example.label):  # an example with several labels counts in full for each
                sizes[as_text(name)] += example.weight
        return {name: sum(sizes.values()) / len(names) / size for name, size in sizes.items() if size}
    given_weights = settings.class_weight if isinstance(settings.class_weight, dict) else {}
    if unknown := [name for name in given_weights if name not in names]:
        raise MboeError(f"class_weight names {unknown[0]!r}, which is not a label. The labels are {names[:10]}.")
    return given_weights


def sample_weights_of(examples: Sequence[Example], weight_by_class: dict[str, float]) -> Array:
    """Return each example's own weight times its class's, scaled to a mean of 1.

    An example with several labels takes the mean of their class weights. It is an error if all the weights are 0, or
    if one of three or more examples has over MAX_SHARE of their sum.
    """
    weights = np.empty(len(examples))
    for index, example in enumerate(examples):
        names = names_in(example.label) if weight_by_class else []
        label_weights = [weight_by_class.get(as_text(name), 1) for name in names]
        class_weight = sum(label_weights) / len(label_weights) if label_weights else 1
        weights[index] = example.weight * class_weight
    if len(weights) and not weights.any():
        raise MboeError("Every example has a weight of 0. Give some of them more.")
    if len(weights) > 2 and weights.max() > MAX_SHARE * weights.sum():
        raise MboeError(
            f"One example has over {MAX_SHARE:.0%} of all the weight. Check the weights, or narrow their range."
        )
    # The floor is there because ridge regression has no leave-one-out score for a document that weighs nothing.
    return np.maximum(weights / weights.mean(), 1e-6) if len(weights) else weights
