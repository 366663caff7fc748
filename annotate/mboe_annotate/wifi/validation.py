"""Scores on held-out articles, for the wikifier and for the most common sense."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.measures import percent, percentages
from mboe_annotate.wifi import features, selection
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.holding_out import Examples
from mboe_annotate.wifi.models import disambiguate, with_confidence
from mboe_annotate.wifi.names import favouring_names, is_date, name_features
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.wikifier import BASELINE, WIKIFIER

THRESHOLDS = np.arange(1, 46) / 50
# For a wiki that is too small to choose on.
DEFAULT_THRESHOLD, MIN_LINKS_TO_TUNE = 0.2, 200
_SELECTION = {WIKIFIER: selection.most_confident, BASELINE: selection.longest}


def is_judged() -> pl.Expr:
    """An article does not link to its own subject, though a reader would. So that link is neither right nor wrong."""
    return pl.col("entity") != pl.col("subject")


@dataclass(frozen=True)
class Validation:
    anchors: pl.DataFrame  # a row for each link whose target is a candidate, and whether each system chose it
    by_threshold: dict[str, np.ndarray]  # for each system and threshold, the links that are right, and all of them
    gold: int

    def _f1(self, system: str) -> np.ndarray:
        right, made = self.by_threshold[system].T
        return np.asarray(2 * right / np.maximum(made + self.gold, 1))

    def best_thresholds(self) -> dict[str, float]:
        if self.gold < MIN_LINKS_TO_TUNE:
            return dict.fromkeys(_SELECTION, DEFAULT_THRESHOLD)
        return {system: float(THRESHOLDS[self._f1(system).argmax()]) for system in _SELECTION}

    def rows(self, split: str, thresholds: dict[str, float]) -> list[dict[str, Any]]:
        ambiguous, rows = self.anchors.filter("is_ambiguous"), []
        for system, threshold in thresholds.items():
            at = int(np.abs(THRESHOLDS - threshold).argmin())
            right, made = self.by_threshold[system][at].tolist()
            senses = {
                "links": len(self.anchors),
                "accuracy": percent(int(self.anchors[system].sum()), len(self.anchors)),
                "ambiguous": len(ambiguous),
                "ambiguous_accuracy": percent(int(ambiguous[system].sum()), len(ambiguous)),
            }
            linking = {"threshold": threshold, **percentages(right, made, self.gold)}
            rows.append({"split": split, "system": system, **senses, **linking})
        return rows


def validate(counts: Counts, batches: Iterable[Examples], disambiguator: Trees, detector: Trees) -> Validation:
    anchors, gold = [pl.DataFrame(schema=dict.fromkeys(("is_ambiguous", *_SELECTION), pl.Boolean))], 0
    totals = {system: np.zeros((len(THRESHOLDS), 2), np.int64) for system in _SELECTION}
    for batch in batches:
        chosen, is_right = disambiguate(disambiguator, batch.rows), pl.col("entity") == pl.col("gold")
        linked = chosen.filter("is_anchor").join(batch.senses.filter(rank=0).select("key", common="entity"), "key")
        candidates = counts.lexicon.candidates_of(linked["key"].to_numpy(), linked["gold"].to_numpy())
        is_known = (candidates >= 0) & (counts.arrays["links"][candidates] + counts.arrays["is_name"][candidates] > 0)
        verdicts = {WIKIFIER: is_right, BASELINE: pl.col("common") == pl.col("gold")}
        anchors.append(linked.filter(is_known).select(is_ambiguous=pl.col("senses") > 1, **verdicts))

        labelled = batch.occurrences.filter(~is_date(counts.lexicon, batch.scan))
        entities = labelled.filter(pl.col("gold") != pl.col("subject"))["gold"].to_numpy()
        is_day = counts.types.kinds(counts.lexicon.page_ids[entities]) == CALENDAR
        gold += len(entities) - int(np.count_nonzero(is_day))
        winners = features.of_links(counts, batch.scan, chosen.filter("is_linkable"))
        scored = {
            WIKIFIER: favouring_names(with_confidence(detector, winners)),
            BASELINE: name_features(counts, batch.scan, selection.most_common_senses(batch.mentions, batch.senses)),
        }
        # That editors left a whole name unlinked does not make a link on it wrong.
        has_verdict = is_judged() & (pl.col("gold").is_not_null() | pl.col("is_inside") | ~pl.col("is_whole_name"))
        for system, rows in scored.items():
            rows = rows.filter(pl.col("kind") != CALENDAR)
            rows = rows.select("first", "last", "confidence", is_judged=has_verdict, is_right=is_right)
            for at, threshold in enumerate(THRESHOLDS):
                links = _SELECTION[system](rows, threshold).filter("is_judged")
                totals[system][at] += int(links["is_right"].sum()), len(links)
    return Validation(pl.concat(anchors), totals, gold)
