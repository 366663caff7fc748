"""Labels, the decisions made from probabilities, and their scores."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import Label, as_text

THRESHOLD = 0.5
# Those that a multi-label model may choose, the nearest to one half first, since the first of equals is taken.
THRESHOLDS = np.array(sorted(np.arange(1, 36) / 40, key=lambda value: abs(value - THRESHOLD)))


@dataclass(frozen=True)
class LabelSet:
    names: list[Any]
    multi_label: bool
    threshold: float = THRESHOLD

    @classmethod
    def of(cls, labels: Sequence[Label], also: Sequence[Any] = ()) -> "LabelSet":
        """The labels of a training set, where a list for each document makes the task multi-label."""
        lists = sum(isinstance(label, list) for label in labels)
        if 0 < lists < len(labels):
            raise MboeError("Some documents have one label and some have a list. Give all of them the same kind.")
        used = [name for label in labels for name in names_in(label)]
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

    @property
    def least(self) -> float:
        """The probability that a label must exceed to be given."""
        return self.threshold if self.multi_label else 0

    def targets(self, labels: Sequence[Label]) -> Array:
        """A row of zeros and ones for each document. A label outside the set has no column."""
        columns = {name: column for column, name in enumerate(self.names)}
        targets = np.zeros((len(labels), len(columns)), np.float32)
        for row, label in enumerate(labels):
            targets[row, [columns[name] for name in names_in(label) if name in columns]] = 1
        return targets

    def probabilities(self, logits: Array) -> Array:
        if self.multi_label:
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))
        powers = np.exp(logits - logits.max(1, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    def loss(self, probabilities: Array, targets: Array, importance: Array | float = 1) -> float:
        """The negative log-likelihood, summed over the documents."""
        likelihood = np.where(targets, probabilities, 1 - probabilities if self.multi_label else 1)
        return float(-(np.log(likelihood.clip(1e-12)).sum(1) * importance).sum())

    def tuned(self, probabilities: Array, gold: Sequence[Label]) -> "LabelSet":
        """With the threshold that does best on these documents, if the task is multi-label."""
        if not self.multi_label:
            return self
        return replace(self, threshold=best_threshold(self.by_threshold(probabilities, gold))[0])

    def by_threshold(self, probabilities: Array, gold: Sequence[Label]) -> Array:
        """For each of THRESHOLDS, what `overlap` would add up to."""
        targets = self.targets(gold) > 0
        true = sum(len(set(names_in(label))) for label in gold)
        chosen = (probabilities > threshold for threshold in THRESHOLDS)
        return np.array([((given & targets).sum(), given.sum() + true) for given in chosen])

    def decide(self, probabilities: Array) -> list[Label]:
        if self.multi_label:
            return [[self.names[column] for column in np.flatnonzero(row > self.threshold)] for row in probabilities]
        return [self.names[column] for column in probabilities.argmax(1)]

    def spelled(self, labels: Sequence[Label]) -> list[Label]:
        """Labels as this set has them. The class that is '1' in a file is 1 or 1.0 once pandas has read it."""
        known = {as_text(name): name for name in self.names}
        rows = ([known.get(as_text(name), name) for name in names_in(label)] for label in labels)
        return [row if isinstance(label, list) else row[0] for label, row in zip(labels, rows, strict=True)]

    def unknown(self, labels: Sequence[Label]) -> list[Any]:
        return sorted({name for label in labels for name in names_in(label)} - set(self.names), key=str)


def names_in(label: Label) -> list[Any]:
    return label if isinstance(label, list) else [label]


def overlap(gold: Label, predicted: Label) -> tuple[int, int]:
    """The labels that both have, and the sum of how many each has."""
    truth = set(names_in(gold))
    guess = set(names_in(predicted))
    return len(truth & guess), len(truth) + len(guess)


def f1(shared: float, labels: float) -> float:
    return 2 * shared / labels if labels else 0.0


def best_threshold(counts: Array) -> tuple[float, float]:
    """From the sum of `by_threshold`: the threshold with the best F1, and that F1."""
    scores = [f1(shared, labels) for shared, labels in counts.tolist()]
    return float(THRESHOLDS[np.argmax(scores)]), max(scores)


def class_counts(gold: Sequence[Label], predicted: Sequence[Label]) -> Counter[tuple[Any, str]]:
    """For each label, the documents in which it is "true", "predicted", and "both"."""
    counts = Counter[tuple[Any, str]]()
    for truth, guess in zip(map(set, map(names_in, gold)), map(set, map(names_in, predicted)), strict=True):
        for kind, names in (("true", truth), ("predicted", guess), ("both", truth & guess)):
            counts.update((name, kind) for name in names)
    return counts


def class_scores(counts: Counter[tuple[Any, str]]) -> list[dict[str, Any]]:
    """A row for each label, in percent. A share of no documents is None."""
    rows = []
    for name in sorted({name for name, _ in counts}, key=str):
        true, predicted, both = (counts[name, kind] for kind in ("true", "predicted", "both"))
        precision, recall = (100 * both / whole if whole else None for whole in (predicted, true))
        scores = {"precision": precision, "recall": recall, "f1": 100 * f1(both, true + predicted)}
        rows.append({"label": str(name), "documents": true, **scores})
    return rows


def score(gold: Sequence[Label], predicted: Sequence[Label], weights: Sequence[float] | None = None) -> float:
    """Micro-averaged F1, which with one label to a document is accuracy."""
    counts = np.array([overlap(truth, guess) for truth, guess in zip(gold, predicted, strict=True)]).reshape(-1, 2)
    shared, labels = (counts.sum(0) if weights is None else np.array(weights) @ counts).tolist()
    return f1(shared, labels)


def class_sizes(labels: Iterable[Label]) -> Counter[Any]:
    return Counter(name for label in labels for name in names_in(label))


def macro_f1(classes: Sequence[dict[str, Any]]) -> float | None:
    """From rows of `class_scores`. As in scikit-learn, a class counts if it is true or predicted somewhere."""
    return float(np.mean([row["f1"] for row in classes])) if classes else None


def check_confidence(min_confidence: float | None) -> None:
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise MboeError(f"--min-confidence is {min_confidence}. It is a probability, so give one from 0 to 1.")
