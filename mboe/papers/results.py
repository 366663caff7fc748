"""Compute the statistics of a grid, which trains several recipes (variants of the classifier) with several seeds.

Each recipe is compared with BASELINE, the text encoder alone. Models are trained in a source language, and the other
languages are the targets. Scores are in percent. "The paper" is the M-BoE paper.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from mboe_core.arrays import Array
from mboe_train.model.recipes import BASELINE, recipe_named
from mboe_train.training.scoring import ScoreTable, interval


def featured(names: Sequence[str]) -> str | None:
    """Choose the recipe for a report to illustrate: the paper's model, else the first with entities, else None."""
    if "paper" in names:
        return "paper"
    return next((name for name in names if recipe_named(name).entities), None)


def paired_p(differences: Array) -> float | None:
    """Return the p-value of a two-sided paired t-test, given each pair's difference.

    Return None where the test is undefined: for fewer than two pairs, or for differences that do not vary.
    """
    if len(differences) < 2 or np.ptp(differences) < 1e-9:
        return None
    return float(stats.ttest_1samp(differences, 0).pvalue)


def correlation(first: Array, second: Array) -> float | None:
    """Return Pearson's r, or None if either array is constant, or there are under three points (two give ±1)."""
    if len(first) < 3 or min(np.ptp(first), np.ptp(second)) < 1e-9:
        return None
    return float(np.corrcoef(first, second)[0, 1])


class Results(ScoreTable):
    """The scores of a grid's runs, with each recipe's comparison against the baseline.

    From `ScoreTable` come `source`, the source language; `recipes`, their names; and `by_language(recipe)`, which has a
    row for each split and language, with the means over the seeds.
    """

    def gains(self, recipe: str) -> list[dict[str, Any]]:
        """Return a row for each target language in which the recipe found entities, or [] if BASELINE was not run.

        A row has `lang`, the mean number of `entities` in a document, and `rate`, the relative gain over the baseline
        in percent.
        """
        if BASELINE not in self.recipes:
            return []
        gains = []
        # All the recipes are scored on the same splits in the same order, so their rows pair up.
        for row, baseline_row in zip(self.by_language(recipe), self.by_language(BASELINE), strict=True):
            if row["lang"] != self.source and row["entities_per_document"] and baseline_row["score"]:
                rate = 100 * (row["score"] / baseline_row["score"] - 1)
                gains.append({"lang": row["lang"], "entities": row["entities_per_document"], "rate": rate})
        return gains

    def summary(self, recipe: str) -> dict[str, Any]:
        """Return all that a report shows of one recipe. A statistic that cannot be computed is None.

        `target_average` is the mean score over the targets and the seeds, and `gain` is its difference from the
        baseline's. Each interval is half the width of a 95% confidence interval over the seeds. `correlation` is that
        between a language's number of entities and its relative gain.
        """
        averages = self.averages(recipe)  # the mean over the targets, for each seed
        gains = self.gains(recipe)
        is_compared = len(averages) > 0 and recipe != BASELINE and BASELINE in self.recipes
        # All the recipes are trained with the same seeds, so each difference is between two runs with one seed.
        differences = averages - self.averages(BASELINE) if is_compared else np.empty(0)
        entity_counts = np.array([row["entities"] for row in gains])
        rates = np.array([row["rate"] for row in gains])
        return {
            "recipe": recipe,
            "languages": self.by_language(recipe),
            "target_average": float(averages.mean()) if len(averages) else None,
            "interval": interval(averages),
            "gain": float(differences.mean()) if is_compared else None,
            "gain_interval": interval(differences),
            "p_value": paired_p(differences),
            "gain_by_language": gains,
            "correlation": correlation(entity_counts, rates),
        }
