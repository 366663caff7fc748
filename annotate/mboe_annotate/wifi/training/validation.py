"""Score the wikifier, and the baseline of the most common sense, against editors' own links in held-out articles.

Editors leave out many right links, so a link where they made none is not judged. The scores count it as `unlabelled`.
An *anchor* is a span that an editor linked. Numbers and dates are not scored.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.fits.measures import percent, percentages
from mboe_annotate.wifi.candidates import Evidence
from mboe_annotate.wifi.generators import known_phrases, propose
from mboe_annotate.wifi.model import Forest
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.training.articles import MISSING, Articles
from mboe_annotate.wifi.training.examples import link_rates
from mboe_annotate.wifi.training.labels import UNLABELLED, Proposed, anchors_of
from mboe_annotate.wifi.wikifier import BASELINE, WIKIFIER, score, select, select_most_common_senses
from mboe_annotate.wifi.words import Knowledge
from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress

_BASELINE_THRESHOLDS = np.arange(1, 26) / 50
# A tiny wiki holds out only a handful of links. With fewer than this, the scores of linking are given as null.
_MIN_LINKS_TO_SCORE = 5
_CALIBRATION_BINS = 10


class _Judged(NamedTuple):
    """One system's candidates in some held-out articles, beside the editors' links."""

    system: str
    candidates: Array
    confidence: Array
    span: Array  # a number that is the same for the candidates of one span
    target: Array  # the entity of the anchor that has exactly the candidate's span, or UNLABELLED
    touches_anchor: Array
    link_rate: Array  # the probability that editors would have made the link, if it were right
    anchor_count: int  # of those that lead to a page

    @classmethod
    def of(cls, wiki: Knowledge, model: Forest, articles: Articles, system: str) -> "_Judged":
        whole = Proposed.of_whole(wiki, articles, propose if system == WIKIFIER else known_phrases)
        candidates = whole.candidates
        anchors = anchors_of(articles)
        has_page = anchors.entity != MISSING
        is_date = np.isin(anchors.start, whole.start[candidates["kind"] == CALENDAR])
        is_date[has_page] |= wiki.senses.kinds[anchors.entity[has_page]] == CALENDAR
        if system == WIKIFIER:
            confidence = score(model, whole.reading, candidates)
        else:
            confidence = candidates["evidence"][:, Evidence.LINK_PROBABILITY].astype(np.float64)
        return cls(
            system,
            candidates,
            confidence,
            whole.spans,
            anchors.entities_at(whole.start, whole.stop),
            anchors.overlap(whole.start, whole.stop),
            link_rates(whole),
            int(np.count_nonzero(has_page & ~is_date)),
        )

    def links(self, threshold: float) -> pl.DataFrame:
        """Return a row for each link that the system makes."""
        if self.system == WIKIFIER:
            rows = select(self.candidates, self.confidence, self.confidence >= threshold)
            rows = rows[self.candidates["entity"][rows] >= 0]
        else:
            rows = select_most_common_senses(self.candidates, threshold)
        return pl.DataFrame(
            {
                "confidence": self.confidence[rows],
                "is_right": self.candidates["entity"][rows] == self.target[rows],
                "is_on_anchor": self.target[rows] != UNLABELLED,
                "touches_anchor": self.touches_anchor[rows],
                "link_rate": self.link_rate[rows],
            }
        )

    def senses(self) -> pl.DataFrame:
        """Return a row for each anchor whose target is among the dictionary's candidates, with the system's choice."""
        commonness = self.candidates["evidence"][:, Evidence.COMMONNESS]
        is_sense = (commonness > 0) & (self.candidates["kind"] != CALENDAR)
        senses = pl.DataFrame(
            {
                "span": self.span,
                "score": self.confidence if self.system == WIKIFIER else commonness,
                "is_target": self.candidates["entity"] == self.target,
            }
        ).filter(is_sense)
        is_target = pl.col("is_target")
        chosen = is_target.get(pl.col("score").arg_max())
        return (
            senses.group_by("span").agg(is_known=is_target.any(), is_right=chosen, senses=pl.len()).filter("is_known")
        )


def calibration_error(confidence: Array, is_right: Array) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy, over bins of confidence."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(np.int64)
    return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def _best_baseline_threshold(judged: list[_Judged]) -> float:
    """Return the link probability with the best F1, where an unlabelled link counts against it by its link rate."""

    def f1(threshold: float) -> float:
        links = pl.concat(part.links(threshold) for part in judged)
        made = np.where(links["touches_anchor"], 1, links["link_rate"]).sum()
        return float(links["is_right"].sum() / (made + sum(part.anchor_count for part in judged) + 1))

    return float(max(_BASELINE_THRESHOLDS, key=f1))


def _scores(judged: list[_Judged], threshold: float) -> dict[str, Any]:
    """Return a system's accuracy in choosing senses, and its scores in linking from end to end."""
    senses = pl.concat(part.senses() for part in judged)
    ambiguous = senses.filter(pl.col("senses") > 1)
    links = pl.concat(part.links(threshold) for part in judged)
    labelled = links.filter("touches_anchor")
    on_anchors = links.filter("is_on_anchor")
    anchor_count = sum(part.anchor_count for part in judged)
    linking: dict[str, Any] = percentages(int(labelled["is_right"].sum()), len(labelled), anchor_count)
    linking["unlabelled"] = percent(len(links) - len(labelled), len(links))
    linking["calibration_error"] = None
    if len(on_anchors):
        linking["calibration_error"] = calibration_error(
            *(on_anchors[name].to_numpy() for name in ("confidence", "is_right"))
        )
    return {
        "links": len(senses),
        "accuracy": percent(int(senses["is_right"].sum()), len(senses)),
        "ambiguous": len(ambiguous),
        "ambiguous_accuracy": percent(int(ambiguous["is_right"].sum()), len(ambiguous)),
        "threshold": threshold,
        **(linking if anchor_count >= _MIN_LINKS_TO_SCORE else dict.fromkeys(linking)),
    }


def validate(
    wiki: Knowledge, model: Forest, dev: list[Articles], test: list[Articles]
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """Return each system's threshold, and a row of scores for each system on the development and the test articles."""
    with progress(f"{wiki.lexicon.lang}: scoring held-out articles", None, "articles"):
        judged = {
            (split, system): [_Judged.of(wiki, model, articles, system) for articles in groups]
            for split, groups in (("dev", dev), ("test", test))
            for system in (WIKIFIER, BASELINE)
        }
    thresholds = {WIKIFIER: SETTINGS.threshold, BASELINE: _best_baseline_threshold(judged["dev", BASELINE])}
    return thresholds, [
        {"split": split, "system": system, **_scores(parts, thresholds[system])}
        for (split, system), parts in judged.items()
    ]
