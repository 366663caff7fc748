"""The statistics of a grid: means over seeds, their intervals, and each recipe against the encoder alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from mboe_core.mapped import Array
from mboe_train.model.recipes import BASELINE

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
}


def interval(values: Sequence[float] | Array) -> float | None:
    """Half the width of the mean's 95% confidence interval, by Student's t."""
    if len(values) < 2:
        return None
    return float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))


def paired_p(differences: Array) -> float | None:
    """The two-sided paired t-test. It is undefined for one pair, or for differences that never vary."""
    if len(differences) < 2 or np.ptp(differences) < 1e-9:
        return None
    return float(stats.ttest_1samp(differences, 0).pvalue)


def correlation(first: Array, second: Array) -> float | None:
    """Pearson's r. Two points always lie on a line, so it takes three."""
    if len(first) < 3 or min(np.ptp(first), np.ptp(second)) < 1e-9:
        return None
    return float(np.corrcoef(first, second)[0, 1])


@dataclass(frozen=True)
class Results:
    source: str
    scores: pl.DataFrame  # a row for each run and split

    @classmethod
    def of(cls, source: str, runs: Sequence[Scored]) -> "Results":
        rows = [row | {"recipe": recipe, "seed": seed} for recipe, seed, rows in runs for row in rows]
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
            | seeds.select("entities_per_document", "score").mean().row(0, named=True)
            | {"interval": interval(seeds["score"].to_numpy())}
            for seeds in splits
        ]

    def table(self) -> pl.DataFrame:
        """A row for each recipe and split, and for the mean over the target languages if there are several."""
        rows = []
        for recipe in self.recipes:
            rows += (own := self.by_language(recipe))
            if len(targets := [row for row in own if row["lang"] != self.source]) > 1 and len(self.averages(recipe)):
                rows.append(
                    {"recipe": recipe, "split": "test", "lang": AVERAGE, "metric": own[0]["metric"]}
                    | {"documents": sum(row["documents"] for row in targets)}
                    | {"score": float(self.averages(recipe).mean()), "interval": interval(self.averages(recipe))}
                    | {"note": " ".join(row["lang"] for row in targets)}
                )
        return pl.DataFrame(rows, SCORES)

    def gains(self, recipe: str) -> list[dict[str, Any]]:
        """For each target that has entities: how many, and the gain over the baseline as a percentage of its score."""
        if BASELINE not in self.recipes:
            return []
        return [
            {"lang": row["lang"], "entities": row["entities_per_document"], "rate": 100 * (row["score"] / base - 1)}
            for row, base in zip(
                self.by_language(recipe), (row["score"] for row in self.by_language(BASELINE)), strict=True
            )
            if row["lang"] != self.source and row["entities_per_document"] and base
        ]

    def summary(self, recipe: str) -> dict[str, Any]:
        averages, gains = self.averages(recipe), self.gains(recipe)
        is_compared = len(averages) > 0 and recipe != BASELINE and BASELINE in self.recipes
        differences = averages - self.averages(BASELINE) if is_compared else np.empty(0)
        return {
            "recipe": recipe,
            "languages": self.by_language(recipe),
            "target_average": float(averages.mean()) if len(averages) else None,
            "interval": interval(averages),
            "gain": float(differences.mean()) if is_compared else None,
            "gain_interval": interval(differences),
            "p_value": paired_p(differences),
            "gain_by_language": gains,
            "correlation": correlation(*(np.array([row[key] for row in gains]) for key in ("entities", "rate"))),
        }
