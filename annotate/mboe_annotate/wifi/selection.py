"""From mentions with a confidence to links that do not overlap."""

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.entity_types.kinds import CALENDAR
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.mentions import Mentions
from mboe_core.arrays import Array
from mboe_core.native.spans import select_greedily


def _without_overlaps(rows: Columns, order: Array, threshold: float) -> Array:
    order = order[((rows["confidence"] >= threshold) & (rows["kind"] != CALENDAR))[order]]
    return np.sort(order[select_greedily(rows["first"][order], rows["last"][order])])


def most_confident(rows: Columns, threshold: float) -> Array:
    """The numbers of the rows to link. Weekdays and the like are never among them."""
    return _without_overlaps(rows, (-rows["confidence"]).argsort(kind="stable"), threshold)


def most_common_senses(counts: Counts, mentions: Mentions) -> Columns:
    """The baseline's view of the mentions: the phrase's link probability is the confidence."""
    rows = mentions.rows.take(mentions.rows["is_linkable"])
    return Columns(rows, confidence=rows["link_probability"], kind=counts.kinds(rows["entity"]))


def longest(rows: Columns, threshold: float) -> Array:
    return _without_overlaps(rows, np.lexsort((-rows["last"], rows["first"])), threshold)
