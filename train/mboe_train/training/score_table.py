"""The scores that training ends on: by recipe and language, as means over the seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy import stats

from mboe_core.mapped import Array
from mboe_train.model.labels import macro_f1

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
            languages, averages = self.by_language(recipe), self.averages(recipe)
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
