"""Score a classifier on a split, and tabulate the scores of several runs.

A run is one trained model: a recipe (the classifier's variant) with a seed. The source language is the one that it was
trained in, and all others are target languages. The table that training ends on has the mean over the seeds for each
recipe, split and language, in percent.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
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

# A batch has at most this many documents, and at most this many scores (documents times classes).
DOCUMENTS_AT_ONCE = 8192
SCORES_AT_ONCE = 1 << 22
# Errors are listed only among this many of a split's first documents. The report picks its examples from those.
MAX_TRACKED_DOCUMENTS = 1000


@dataclass
class ScoreTotals:
    """Counts over some scored documents. Those of several batches or processes can be added up."""

    true_positives: float = 0
    gold_plus_predicted: float = 0  # the number of gold labels plus the number of predicted ones
    loss: float = 0  # the summed cross-entropy
    entities: int = 0  # the summed sizes of the documents' bags of entities
    unknown_labels: set[Any] = field(default_factory=set)  # gold labels that training did not have
    misclassified: list[int] = field(default_factory=list)  # documents' indexes, below MAX_TRACKED_DOCUMENTS
    class_counts: Counter[tuple[Any, str]] = field(default_factory=Counter)  # for each class's precision and recall
    by_threshold: Any = 0  # in a multi-label task, the first two fields at each candidate threshold: [thresholds, 2]

    @property
    def score(self) -> float:
        """The micro-F1 from 0 to 1, which in a single-label task equals the accuracy."""
        return f1(self.true_positives, self.gold_plus_predicted)

    def __add__(self, other: "ScoreTotals") -> "ScoreTotals":
        return ScoreTotals(
            self.true_positives + other.true_positives,
            self.gold_plus_predicted + other.gold_plus_predicted,
            self.loss + other.loss,
            self.entities + other.entities,
            self.unknown_labels | other.unknown_labels,
            sorted(self.misclassified + other.misclassified),
            self.class_counts + other.class_counts,
            self.by_threshold + other.by_threshold,
        )


def score_split(
    predictor: Predictor,
    examples: Sequence[Example],
    processes: Processes,
    name: str,
    sample_weights: Array | None = None,
) -> ScoreTotals:
    """Classify the examples, and return the totals over all of them. Each process does its share, a batch at a time.

    `name` labels the progress bar. `sample_weights` apply to the totals' `score` and `loss`, and to nothing else.
    """
    labels = predictor.labels
    totals = ScoreTotals()
    own_indexes = processes.own_indexes(len(examples))
    with progress(f"scoring {name}", len(own_indexes), "documents") as advance:
        batch_size = min(DOCUMENTS_AT_ONCE, SCORES_AT_ONCE // len(labels.names))
        for start in range(0, len(own_indexes), batch_size):
            indexes = own_indexes[start : start + batch_size]
            batch = [examples[index] for index in indexes]
            outcome = predictor.run(batch, advance)
            probabilities = outcome.probabilities  # [documents, classes]
            gold = [example.label for example in batch]
            predicted = labels.decide(probabilities)
            # `overlap` counts a document's correctly predicted labels, and its gold plus its predicted labels.
            counts = np.array(list(map(overlap, gold, predicted)))  # [documents, 2]
            true_positives = counts[:, 0]
            gold_plus_predicted = counts[:, 1]
            is_wrong = 2 * true_positives != gold_plus_predicted  # the two sets of labels differ
            weights = np.ones(len(batch)) if sample_weights is None else sample_weights[indexes]
            gold_matrix = labels.targets(gold)  # [documents, classes]
            totals += ScoreTotals(
                true_positives=float(weights @ true_positives),
                gold_plus_predicted=float(weights @ gold_plus_predicted),
                loss=labels.loss(probabilities, gold_matrix, weights),
                entities=sum(len(bag.items) for bag in outcome.bags),
                unknown_labels=set(labels.unknown(gold)),
                misclassified=[index for index in compress(indexes, is_wrong) if index < MAX_TRACKED_DOCUMENTS],
                class_counts=class_counts(gold, predicted),
                by_threshold=labels.by_threshold(probabilities, gold) if labels.multi_label else 0,
            )
    return sum(processes.gather(totals), ScoreTotals())


# One run's results: its recipe, its seed, and a row of scores for each split.
RunScores = tuple[str, int, list[dict[str, Any]]]

AVERAGE = "target average"  # the `lang` of the row that averages the target languages
# The schema of `ScoreTable.table`.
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
    """Return half the width of the mean's 95% confidence interval, by Student's t. A single value gives None."""
    if len(values) < 2:
        return None
    return float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))


@dataclass(frozen=True)
class ScoreTable:
    """The scores of several runs of one task, which can be averaged over seeds and over target languages."""

    source: str  # the source language
    scores: pl.DataFrame  # a row for each run and split

    @classmethod
    def of(cls, source: str, runs: Sequence[RunScores]) -> Self:
        """Collect the runs' rows of scores. `source` is the language that they were trained in.

        A row's entry `classes` has each class's F1, and their mean is `macro_f1`. A row without it gets None.
        """
        rows = [
            row | {"recipe": recipe, "seed": seed, "macro_f1": macro_f1(row.get("classes", ()))}
            for recipe, seed, run_rows in runs
            for row in run_rows
        ]
        # The schema leaves out the rows' other entries. An interval exists only once the seeds are averaged.
        return cls(source, pl.DataFrame(rows, SCORES | {"seed": pl.Int64}).drop("interval"))

    @property
    def recipes(self) -> list[str]:
        return self.scores["recipe"].unique(maintain_order=True).to_list()

    def _targets(self, recipe: str) -> pl.DataFrame:
        """Return the recipe's rows for the target languages."""
        return self.scores.filter(pl.col("lang") != self.source, recipe=recipe)

    def averages(self, recipe: str) -> Array:
        """Return the recipe's mean score over the target languages, for each seed in order.

        The result is empty if any target language has no score.
        """
        if self._targets(recipe)["score"].has_nulls():
            return np.empty(0)
        return self._targets(recipe).group_by("seed").agg(pl.col("score").mean()).sort("seed")["score"].to_numpy()

    def by_language(self, recipe: str) -> list[dict[str, Any]]:
        """Return the recipe's row for each split and language: the means over its seeds, and a confidence interval."""
        rows = []
        for seed_rows in self.scores.filter(recipe=recipe).partition_by("split", "lang"):
            first_row = {name: value for name, value in seed_rows.row(0, named=True).items() if name in SCORES}
            means = seed_rows.select("entities_per_document", "score", "macro_f1").mean().row(0, named=True)
            rows.append(first_row | means | {"interval": interval(seed_rows["score"].to_numpy())})
        return rows

    def table(self) -> pl.DataFrame:
        """Return a row for each recipe and split, and one for each recipe's mean over several target languages."""
        rows = []
        for recipe in self.recipes:
            split_rows = self.by_language(recipe)
            averages = self.averages(recipe)
            targets = [row for row in split_rows if row["lang"] != self.source]
            rows += split_rows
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
                rows.append(split_rows[0] | average)  # the first row supplies the recipe and the metric
        return pl.DataFrame(rows, SCORES)
