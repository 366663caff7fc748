"""How much each training example counts."""

from collections.abc import Sequence

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import as_text
from mboe_train.model.examples import Example
from mboe_train.model.labels import LabelSet, names_in
from mboe_train.model.settings import BALANCED, Settings

MAX_SHARE = 0.99


def class_weights(examples: Sequence[Example], labels: LabelSet, settings: Settings) -> dict[str, float]:
    """As in scikit-learn, a balanced class weighs the inverse of its size, and one that is not named weighs 1."""
    names = list(map(as_text, labels.names))
    if settings.class_weight == BALANCED:
        sizes = dict.fromkeys(names, 0.0)
        for example in examples:
            for name in names_in(example.label):
                sizes[as_text(name)] += example.weight
        return {name: sum(sizes.values()) / len(names) / size for name, size in sizes.items() if size}
    given = settings.class_weight if isinstance(settings.class_weight, dict) else {}
    if unknown := [name for name in given if name not in names]:
        raise MboeError(f"class_weight names {unknown[0]!r}, which is not a label. The labels are {names[:10]}.")
    return given


def importance(examples: Sequence[Example], by_class: dict[str, float]) -> Array:
    """With a mean of 1. A document with several labels has the mean of their weights."""
    weights = np.empty(len(examples))
    for at, example in enumerate(examples):
        of_labels = [by_class.get(as_text(name), 1) for name in names_in(example.label)] if by_class else []
        weights[at] = example.weight * (sum(of_labels) / len(of_labels) if of_labels else 1)
    if len(weights) and not weights.any():
        raise MboeError("Every example has a weight of 0. Give some of them more.")
    if len(weights) > 2 and weights.max() > MAX_SHARE * weights.sum():
        raise MboeError(
            f"One example has over {MAX_SHARE:.0%} of all the weight. Check the weights, or narrow their range."
        )
    # Ridge regression cannot leave out a document that weighs nothing.
    return np.maximum(weights / weights.mean(), 1e-6) if len(weights) else weights
