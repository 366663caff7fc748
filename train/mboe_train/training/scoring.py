"""Scoring a split a batch at a time, shared among the processes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mboe_core.mapped import Array
from mboe_core.progress import progress
from mboe_train.model.examples import Example
from mboe_train.model.labels import class_counts, f1, overlap
from mboe_train.model.predictor import Predictor
from mboe_train.training.processes import Processes

DOCUMENTS_AT_ONCE, SCORES_AT_ONCE = 8192, 1 << 22
# The report picks its examples among this many documents at the head of each split.
REMEMBERED = 1000


@dataclass
class Tally:
    shared: float = 0  # labels that are both true and predicted
    labels: float = 0  # true ones, plus predicted ones
    loss: float = 0
    entities: int = 0
    unknown: set[Any] = field(default_factory=set)  # true labels that training did not have
    wrong: list[int] = field(default_factory=list)  # positions, among the first REMEMBERED
    classes: Counter[tuple[Any, str]] = field(default_factory=Counter)
    by_threshold: Any = 0  # of a multi-label task

    @property
    def score(self) -> float:
        return f1(self.shared, self.labels)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.shared + other.shared,
            self.labels + other.labels,
            self.loss + other.loss,
            self.entities + other.entities,
            self.unknown | other.unknown,
            sorted(self.wrong + other.wrong),
            self.classes + other.classes,
            self.by_threshold + other.by_threshold,
        )


def tally(
    predictor: Predictor, examples: Sequence[Example], processes: Processes, name: str, weights: Array | None = None
) -> Tally:
    """`weights` count in the score and the loss."""
    labels, total = predictor.labels, Tally()
    share = processes.share(len(examples))
    with progress(f"scoring {name}", len(share), "documents") as advance:
        step = min(DOCUMENTS_AT_ONCE, SCORES_AT_ONCE // len(labels.names))
        for start in range(0, len(share), step):
            positions = share[start : start + step]
            batch = [examples[at] for at in positions]
            _, probabilities, bags, _ = predictor.run(batch, advance)
            gold = [example.label for example in batch]
            decided = labels.decide(probabilities)
            counts = np.array(list(map(overlap, gold, decided)))
            counted = np.ones(len(batch)) if weights is None else weights[positions]
            total += Tally(
                float(counted @ counts[:, 0]),
                float(counted @ counts[:, 1]),
                labels.loss(probabilities, labels.targets(gold), counted),
                sum(len(bag.items) for bag in bags),
                set(labels.unknown(gold)),
                [at for at, row in zip(positions, counts, strict=True) if at < REMEMBERED and 2 * row[0] != row[1]],
                class_counts(gold, decided),
                labels.by_threshold(probabilities, gold) if labels.multi_label else 0,
            )
    return sum(processes.gathered(total), Tally())
