"""A task's set of labels: from logits to probabilities to decisions, and the metrics that score the decisions.

A `Label` is one document's annotation: a class name, or in a multi-label task a list of them. `gold` labels are the
true ones. Arrays of logits, probabilities and targets are [documents, classes], in the order of `LabelSet.names`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.readers.documents import Label, as_text

# By default, a multi-label model gives each label whose probability is over this.
THRESHOLD = 0.5
# The thresholds that tuning tries: 0.025 to 0.875, in steps of 0.025. They are sorted by distance from the default,
# so that a tie goes to the nearest.
THRESHOLDS = np.array(sorted(np.arange(1, 36) / 40, key=lambda value: abs(value - THRESHOLD)))


@dataclass(frozen=True)
class LabelSet:
    """The classes of a task, and its decision rule."""

    names: list[Any]  # sorted
    multi_label: bool
    threshold: float = THRESHOLD  # used only in a multi-label task

    @classmethod
    def of(cls, labels: Sequence[Label], also: Sequence[Any] = ()) -> "LabelSet":
        """Collect the classes from a training set's labels, and from `also`, which names classes with no examples.

        The task is multi-label if each document has a list.
        """
        list_count = sum(isinstance(label, list) for label in labels)
        if 0 < list_count < len(labels):
            raise MboeError("Some documents have one label and some have a list. Give all of them the same kind.")
        used = [name for label in labels for name in names_in(label)]
        try:
            names = sorted({*used, *also})
        except TypeError as error:
            raise MboeError(f"The labels must be all text or all numbers, with none missing: {error}.") from error
        # A multi-label task needs two different sets of labels.
        distinct = {frozenset(label) if list_count else label for label in labels}
        if len(distinct) < 2:
            problem = f"only one class: every document is labelled {labels[0]!r}" if labels else "no documents"
            raise MboeError(f"The training data has {problem}. A classifier needs examples of two or more classes.")
        return cls(names, multi_label=bool(list_count))

    @property
    def metric(self) -> str:
        return "micro-F1" if self.multi_label else "accuracy"

    @property
    def min_probability(self) -> float:
        """The probability that a label must exceed to be given."""
        return self.threshold if self.multi_label else 0

    def targets(self, labels: Sequence[Label]) -> Array:
        """Return the one-hot or multi-hot matrix of the labels. A class that is not in this set is ignored."""
        columns = {name: column for column, name in enumerate(self.names)}
        targets = np.zeros((len(labels), len(columns)), np.float32)
        for row, label in enumerate(labels):
            targets[row, [columns[name] for name in names_in(label) if name in columns]] = 1
        return targets

    def probabilities(self, logits: Array) -> Array:
        """Apply a numerically stable softmax to the logits, or in a multi-label task a sigmoid."""
        if self.multi_label:
            return np.asarray(np.exp(-np.logaddexp(0, -logits)))  # 1 / (1 + exp(-logit)), without overflow
        # Subtracting each row's maximum prevents overflow. `initial` lets `max` accept an array with no columns.
        powers = np.exp(logits - logits.max(1, keepdims=True, initial=-np.inf))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    def loss(self, probabilities: Array, targets: Array, importance: Array | float = 1) -> float:
        """Return the cross-entropy, summed over the documents with the sample weights `importance`."""
        # In a single-label task only the true class counts, so the others get a likelihood of 1.
        likelihood_if_absent = 1 - probabilities if self.multi_label else 1
        likelihood = np.where(targets, probabilities, likelihood_if_absent)
        return float(-(np.log(likelihood.clip(1e-12)).sum(1) * importance).sum())

    def tuned(self, probabilities: Array, gold: Sequence[Label]) -> "LabelSet":
        """Return a copy with the threshold of best micro-F1 on these documents, if the task is multi-label."""
        if not self.multi_label:
            return self
        return replace(self, threshold=best_threshold(self.by_threshold(probabilities, gold))[0])

    def by_threshold(self, probabilities: Array, gold: Sequence[Label]) -> Array:
        """Return the counts that give micro-F1 at each of THRESHOLDS, as [thresholds, 2].

        The columns are the true positives, and the number of predicted labels plus the number of gold labels. The
        results for several batches can be added up.
        """
        targets = self.targets(gold) > 0
        # Unlike `targets`, this count includes the classes that are not in this set, so those count as misses.
        gold_count = sum(len(set(names_in(label))) for label in gold)
        counts = []
        for threshold in THRESHOLDS:
            is_predicted = probabilities > threshold
            counts.append(((is_predicted & targets).sum(), is_predicted.sum() + gold_count))
        return np.array(counts)

    def decide(self, probabilities: Array) -> list[Label]:
        """Return each document's likeliest class, or in a multi-label task the list of those over the threshold."""
        if self.multi_label:
            return [[self.names[column] for column in np.flatnonzero(row > self.threshold)] for row in probabilities]
        return [self.names[column] for column in probabilities.argmax(1)]

    def spelled(self, labels: Sequence[Label]) -> list[Label]:
        """Return the labels with each class written as it is in this set. Unknown classes are left as they are.

        For example, the class that is '1' in a file is 1 or 1.0 once pandas has read it. `as_text` gives '1' for all.
        """
        names_by_text = {as_text(name): name for name in self.names}
        respelled: list[Label] = []
        for label in labels:
            names = [names_by_text.get(as_text(name), name) for name in names_in(label)]
            respelled.append(names if isinstance(label, list) else names[0])
        return respelled

    def unknown(self, labels: Sequence[Label]) -> list[Any]:
        """Return the classes that occur in `labels` and are not in this set."""
        return sorted({name for label in labels for name in names_in(label)} - set(self.names), key=str)


def names_in(label: Label) -> list[Any]:
    """Return a document's classes as a list, whether it has one or several."""
    return label if isinstance(label, list) else [label]


def overlap(gold: Label, predicted: Label) -> tuple[int, int]:
    """Return one document's arguments for `f1`: its true positives, and its gold plus predicted class count."""
    gold_names = set(names_in(gold))
    predicted_names = set(names_in(predicted))
    return len(gold_names & predicted_names), len(gold_names) + len(predicted_names)


def f1(true_positives: float, gold_plus_predicted: float) -> float:
    """Return the F1 score, from 0 to 1. It is 0 if there are no gold and no predicted labels."""
    return 2 * true_positives / gold_plus_predicted if gold_plus_predicted else 0.0


def best_threshold(counts: Array) -> tuple[float, float]:
    """Return the threshold with the best micro-F1, and that F1, given the counts from `LabelSet.by_threshold`."""
    scores = [f1(true_positives, gold_plus_predicted) for true_positives, gold_plus_predicted in counts.tolist()]
    return float(THRESHOLDS[np.argmax(scores)]), max(scores)


def class_counts(gold: Sequence[Label], predicted: Sequence[Label]) -> Counter[tuple[Any, str]]:
    """Count the documents for each (class, kind). The kinds are "true", "predicted" and "both" (true positives)."""
    counts = Counter[tuple[Any, str]]()
    for gold_label, predicted_label in zip(gold, predicted, strict=True):
        gold_names = set(names_in(gold_label))
        predicted_names = set(names_in(predicted_label))
        counts.update((name, "true") for name in gold_names)
        counts.update((name, "predicted") for name in predicted_names)
        counts.update((name, "both") for name in gold_names & predicted_names)
    return counts


def class_scores(counts: Counter[tuple[Any, str]]) -> list[dict[str, Any]]:
    """Return each class's precision, recall and F1 in percent, from `class_counts`. An undefined ratio is None."""
    rows = []
    for name in sorted({name for name, _ in counts}, key=str):
        gold = counts[name, "true"]
        predicted = counts[name, "predicted"]
        true_positives = counts[name, "both"]
        rows.append(
            {
                "label": str(name),
                "documents": gold,
                "precision": 100 * true_positives / predicted if predicted else None,
                "recall": 100 * true_positives / gold if gold else None,
                "f1": 100 * f1(true_positives, gold + predicted),
            }
        )
    return rows


def score(gold: Sequence[Label], predicted: Sequence[Label], weights: Sequence[float] | None = None) -> float:
    """Return micro-F1 from 0 to 1, with optional sample weights. In a single-label task it equals the accuracy."""
    counts = np.array([overlap(*pair) for pair in zip(gold, predicted, strict=True)]).reshape(-1, 2)
    totals = counts.sum(0) if weights is None else np.array(weights) @ counts
    true_positives, gold_plus_predicted = totals.tolist()
    return f1(true_positives, gold_plus_predicted)


def class_sizes(labels: Iterable[Label]) -> Counter[Any]:
    """Count the documents of each class."""
    return Counter(name for label in labels for name in names_in(label))


def macro_f1(classes: Sequence[dict[str, Any]]) -> float | None:
    """Return the mean F1 of rows from `class_scores`. As in scikit-learn, a class counts if it is true or predicted."""
    return float(np.mean([row["f1"] for row in classes])) if classes else None


def check_confidence(min_confidence: float | None) -> None:
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise MboeError(f"--min-confidence is {min_confidence}. It is a probability, so give one from 0 to 1.")
