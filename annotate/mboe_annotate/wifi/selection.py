"""Choose links that do not overlap, from mentions that each have a `confidence`.

A mention's span is the tokens from `first` up to `last`, and its `kind` is its entity's type. CALENDAR is the kind of
weekdays and the like, which are never linked.
"""

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.mentions import Mentions
from mboe_core.arrays import Array
from mboe_core.native.spans import select_greedily


def _without_overlaps(rows: Columns, order: Array, threshold: float) -> Array:
    """Take the rows greedily in `order`, and return the sorted indexes of those that overlap none already taken.

    Rows under the threshold, and calendar terms, are skipped.
    """
    order = order[((rows["confidence"] >= threshold) & (rows["kind"] != CALENDAR))[order]]
    return np.sort(order[select_greedily(rows["first"][order], rows["last"][order])])


def most_confident(rows: Columns, threshold: float) -> Array:
    """Return the indexes of the rows to link. Where mentions overlap, the most confident wins."""
    return _without_overlaps(rows, (-rows["confidence"]).argsort(kind="stable"), threshold)


def most_common_senses(counts: Counts, mentions: Mentions) -> Columns:
    """Return the linkable mentions as the baseline scores them: the confidence is the phrase's link probability."""
    rows = mentions.rows.take(mentions.rows["is_linkable"])
    return Columns(rows, confidence=rows["link_probability"], kind=counts.kinds(rows["entity"]))


def longest(rows: Columns, threshold: float) -> Array:
    """Return the indexes of the rows that the baseline links. Where mentions overlap, the leftmost longest wins."""
    return _without_overlaps(rows, np.lexsort((-rows["last"], rows["first"])), threshold)
