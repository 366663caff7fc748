"""Scoring a split a batch at a time, shared among the processes.

The scores that training ends on: by recipe and language, as means over the seeds.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import stats

from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress
from mboe_train.model.examples import Example
from mboe_train.model.labels import class_counts, f1, macro_f1, overlap
from mboe_train.model.predictor import Predictor
from mboe_train.training.processes import Processes

DOCUMENTS_AT_ONCE = 8192
SCORES_AT_ONCE = 1 << 22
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
    labels = predictor.labels
    total = Tally()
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


Scored = tuple[str, int, list[dict[str, Any]]]  # a recipe, a seed, and a row for each split

AVERAGE = "target average"
SCORES = {
    "recipe": pl.String,
    "split": pl.String,
    "lang": pl.String,
    "documents": pl.Int64,
    "entities_per_document": pl.Float64,
    "metric": pl.String,
    "score": pl.Float64,
    "interval": pl.Float64,
    "note": pl.String,
    "macro_f1": pl.Float64,
}


def interval(values: Sequence[float] | Array) -> float | None:
    """Half the width of the mean's 95% confidence interval, by Student's t."""
    if len(values) < 2:
        return None
    return float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))


@dataclass(frozen=True)
class ScoreTable:
    source: str
    scores: pl.DataFrame  # a row for each run and split

    @classmethod
    def of(cls, source: str, runs: Sequence[Scored]) -> Self:
        rows = [
            row | {"recipe": recipe, "seed": seed, "macro_f1": macro_f1(row.get("classes", ()))}
            for recipe, seed, rows in runs
            for row in rows
        ]
        return cls(source, pl.DataFrame(rows, SCORES | {"seed": pl.Int64}).drop("interval"))

    @property
    def recipes(self) -> list[str]:
        return self.scores["recipe"].unique(maintain_order=True).to_list()

    def _targets(self, recipe: str) -> pl.DataFrame:
        return self.scores.filter(pl.col("lang") != self.source, recipe=recipe)

    def averages(self, recipe: str) -> Array:
        """The mean over the target languages, for each seed in order. There is none if a target has no score."""
        if self._targets(recipe)["score"].has_nulls():
            return np.empty(0)
        return self._targets(recipe).group_by("seed").agg(pl.col("score").mean()).sort("seed")["score"].to_numpy()

    def by_language(self, recipe: str) -> list[dict[str, Any]]:
        splits = self.scores.filter(recipe=recipe).partition_by("split", "lang")
        return [
            {name: value for name, value in seeds.row(0, named=True).items() if name in SCORES}
            | seeds.select("entities_per_document", "score", "macro_f1").mean().row(0, named=True)
            | {"interval": interval(seeds["score"].to_numpy())}
            for seeds in splits
        ]

    def table(self) -> pl.DataFrame:
        """A row for each recipe and split, and for the mean over the target languages if there are several."""
        rows = []
        for recipe in self.recipes:
            languages = self.by_language(recipe)
            averages = self.averages(recipe)
            targets = [row for row in languages if row["lang"] != self.source]
            rows += languages
            if len(targets) > 1 and len(averages):
                average = {
                    "lang": AVERAGE,
                    "split": "test",
                    "documents": sum(row["documents"] for row in targets),
                    "entities_per_document": None,
                    "score": float(averages.mean()),
                    "interval": interval(averages),
                    "macro_f1": self._targets(recipe)["macro_f1"].mean(),
                    "note": " ".join(row["lang"] for row in targets),
                }
                rows.append(languages[0] | average)
        return pl.DataFrame(rows, SCORES)
