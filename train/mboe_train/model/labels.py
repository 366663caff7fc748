"""Labels, the decisions made from probabilities, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.readers.documents import Label, as_text

THRESHOLD = 0.5


@dataclass(frozen=True)
class LabelSet:
    names: list[Any]
    multi_label: bool

    @classmethod
    def of(cls, labels: Sequence[Label], also: Sequence[Any] = ()) -> "LabelSet":
        """The labels of a training set, where a list for each document makes the task multi-label."""
        lists = sum(isinstance(label, list) for label in labels)
        if 0 < lists < len(labels):
            raise MboeError("Some documents have one label and some have a list. Give all of them the same kind.")
        used = [name for label in labels for name in label] if lists else labels
        try:
            names = sorted({*used, *also})
        except TypeError as error:
            raise MboeError(f"The labels must be all text or all numbers, with none missing: {error}.") from error
        distinct = {frozenset(label) if lists else label for label in labels}
        if len(distinct) < 2:
            found = f"only one class: every document is labelled {labels[0]!r}" if labels else "no documents"
            raise MboeError(f"The training data has {found}. A classifier needs examples of two or more classes.")
        return cls(names, bool(lists))

    @property
    def metric(self) -> str:
        return "micro-F1" if self.multi_label else "accuracy"

    def targets(self, labels: Sequence[Label]) -> Array:
        """A row of zeros and ones for each document. A label outside the set has no column."""
        columns = {name: column for column, name in enumerate(self.names)}
        targets = np.zeros((len(labels), len(columns)), np.float32)
        for row, label in enumerate(labels):
            targets[row, [columns[name] for name in _listed(label) if name in columns]] = 1
        return targets

    def decide(self, probabilities: Array) -> list[Label]:
        if self.multi_label:
            return [[self.names[column] for column in np.flatnonzero(row > THRESHOLD)] for row in probabilities]
        return [self.names[column] for column in probabilities.argmax(1)]

    def spelled(self, labels: Sequence[Label]) -> list[Label]:
        """Labels as this set has them. The class that is '1' in a file is 1 or 1.0 once pandas has read it."""
        own = {as_text(name): name for name in self.names}
        rows = ([own.get(as_text(name), name) for name in _listed(label)] for label in labels)
        return [row if isinstance(label, list) else row[0] for label, row in zip(labels, rows, strict=True)]

    def unknown(self, labels: Sequence[Label]) -> list[Any]:
        return sorted({name for label in labels for name in _listed(label)} - set(self.names), key=str)


def _listed(label: Label) -> list[Any]:
    return label if isinstance(label, list) else [label]


def overlap(gold: Label, predicted: Label) -> tuple[int, int]:
    """The labels that both have, and the sum of how many each has."""
    truth, guess = set(_listed(gold)), set(_listed(predicted))
    return len(truth & guess), len(truth) + len(guess)


def f1(shared: int, labels: int) -> float:
    return 2 * shared / max(labels, 1)


def score(gold: Sequence[Label], predicted: Sequence[Label]) -> float:
    """Micro-averaged F1, which with one label to a document is accuracy."""
    counts = [overlap(truth, guess) for truth, guess in zip(gold, predicted, strict=True)]
    return f1(sum(shared for shared, _ in counts), sum(labels for _, labels in counts))
