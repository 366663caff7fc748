"""Scores on held-out articles, for the wikifier and for the most common sense."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.fits.measures import percent, percentages
from mboe_annotate.wifi import features, selection
from mboe_annotate.wifi.articles import MISSING
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.dates import is_date
from mboe_annotate.wifi.holding_out import Examples
from mboe_annotate.wifi.models import likeliest, with_certainty, with_confidence
from mboe_annotate.wifi.trees import Trees
from mboe_annotate.wifi.verdicts import verdicts
from mboe_annotate.wifi.wikifier import BASELINE, WIKIFIER
from mboe_core.arrays import Array

THRESHOLDS = np.arange(1, 46) / 50
# For a wiki that is too small to choose on. The sample's wikis choose from 0.2 to 0.3.
DEFAULT_THRESHOLD = 0.2
MIN_LINKS_TO_TUNE = 200
# A tiny wiki holds out only a handful of links. Precision, recall and F1 on fewer than this are given as null.
MIN_LINKS_TO_SCORE = 5
# Editors leave out more right links than the verdicts can restore. So of the thresholds whose F1 is this near the best,
# the lowest is taken. It was chosen on Wiki-Fair, where twice as much brings precision under 74.
NEAR_THE_BEST = 0.005
_SELECTION = {WIKIFIER: selection.most_confident, BASELINE: selection.longest}


def is_sense_example(mentions: Columns) -> Array:
    """Bare numbers are half of some wikis' links, and are never linked in a user's text."""
    return np.asarray(mentions["is_anchor"] & ~mentions["is_date"])


def judged_links(counts: Counts, examples: Examples, senses: Columns) -> Columns:
    """Each linkable mention with its likeliest sense, that link's features, whether it `is_right`, and its `say`."""
    chosen = likeliest(senses, examples.mentions.rows["is_linkable"][senses["mention"]])
    rows = features.of_links(counts, examples.mentions, chosen)
    rows["is_right"], rows["say"] = verdicts(rows, examples.linked)
    return rows


@dataclass(frozen=True)
class Validation:
    anchors: Columns  # a row for each link whose target is a candidate, and whether each system chose it
    by_threshold: dict[
        str, np.ndarray
    ]  # for each system and threshold, the links that are right, and all of them by their say
    gold: dict[str, float]

    def _f1(self, system: str) -> np.ndarray:
        right, made = self.by_threshold[system].T
        return np.asarray(2 * right / np.maximum(made + self.gold[system], 1))

    def best_thresholds(self) -> dict[str, float]:
        if self.gold[WIKIFIER] < MIN_LINKS_TO_TUNE:
            return dict.fromkeys(_SELECTION, DEFAULT_THRESHOLD)
        scores = {system: self._f1(system) for system in _SELECTION}
        return {system: float(THRESHOLDS[f1 >= f1.max() - NEAR_THE_BEST][0]) for system, f1 in scores.items()}

    def rows(self, split: str, thresholds: dict[str, float]) -> list[dict[str, Any]]:
        ambiguous = self.anchors.take(self.anchors["is_ambiguous"])
        rows = []
        for system, threshold in thresholds.items():
            at = int(np.abs(THRESHOLDS - threshold).argmin())
            right, made = self.by_threshold[system][at].round().astype(int).tolist()
            senses = {
                "links": self.anchors.size,
                "accuracy": percent(int(self.anchors[system].sum()), self.anchors.size),
                "ambiguous": ambiguous.size,
                "ambiguous_accuracy": percent(int(ambiguous[system].sum()), ambiguous.size),
            }
            linking = percentages(right, made, round(self.gold[system]))
            if self.gold[system] < MIN_LINKS_TO_SCORE:
                linking = dict.fromkeys(linking)
            rows.append({"split": split, "system": system, **senses, "threshold": threshold, **linking})
        return rows


def _anchors(counts: Counts, batch: Examples, senses: Columns) -> Columns:
    mentions = batch.mentions.rows
    chosen = likeliest(senses, is_sense_example(mentions)[senses["mention"]])
    chosen = chosen.take(mentions["gold"][chosen["mention"]] != MISSING)
    rows = mentions.take(chosen["mention"])
    gold = rows["gold"]
    candidates = counts.lexicon.candidates_of(rows["key"], rows["gold"])
    is_known = (candidates >= 0) & (counts.weights(candidates) > 0) & (counts.kinds(gold) != CALENDAR)
    verdict = {WIKIFIER: chosen["entity"] == gold, BASELINE: rows["entity"] == gold}
    return Columns(verdict, is_ambiguous=rows["senses"] > 1).take(is_known)


def _wanted(counts: Counts, batch: Examples) -> Array:
    """For each occurrence, whether it is an editor's link or a repeat of one, and no date."""
    scan = batch.mentions.words.scan
    gold = batch.occurrences["gold"]
    found = scan.occurrences
    at = np.flatnonzero((gold >= 0) & (gold != MISSING))
    wanted = np.zeros(len(gold))
    dates = is_date(counts.lexicon, scan, found.first[at], found.last[at], found.case[at])
    wanted[at] = ~dates & (counts.kinds(gold[at]) != CALENDAR)
    return wanted


def validate(counts: Counts, batches: Iterable[Examples], disambiguator: Trees, detector: Trees) -> Validation:
    anchors = [Columns(dict.fromkeys(("is_ambiguous", *_SELECTION), np.empty(0, np.bool_)))]
    totals = {system: np.zeros((len(THRESHOLDS), 2)) for system in _SELECTION}
    gold = dict.fromkeys(_SELECTION, 0.0)
    for batch in batches:
        senses = with_certainty(disambiguator, batch.senses)
        wanted = _wanted(counts, batch)
        anchors.append(_anchors(counts, batch, senses))
        common = judged_links(counts, batch, Columns(senses, certainty=1.0 * (senses["rank"] == 0)))
        for system, rows in (
            (WIKIFIER, with_confidence(detector, judged_links(counts, batch, senses))),
            (BASELINE, Columns(common, confidence=common["link_probability"])),
        ):
            labelled = wanted[rows["occurrence"]]
            right = rows["is_right"] * rows["say"] * (rows["kind"] != CALENDAR)
            gold[system] += wanted.sum() + (right - labelled)[rows["is_right"]].sum()
            for at, threshold in enumerate(THRESHOLDS):
                made = _SELECTION[system](rows, threshold)
                totals[system][at] += right[made].sum(), rows["say"][made].sum()
    return Validation(Columns.joined(anchors), totals, gold)
