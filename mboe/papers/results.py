"""The statistics of a grid: each recipe against the encoder alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from mboe_core.arrays import Array
from mboe_train.model.recipes import BASELINE, recipe_named
from mboe_train.training.scoring import ScoreTable, interval


def featured(names: Sequence[str]) -> str | None:
    """The recipe that a report illustrates: the paper's model, else the first with entities."""
    return "paper" if "paper" in names else next((name for name in names if recipe_named(name).entities), None)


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


class Results(ScoreTable):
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
        averages = self.averages(recipe)
        gains = self.gains(recipe)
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
