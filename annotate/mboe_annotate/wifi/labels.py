"""Derive gold labels from an article's links: for each occurrence of a dictionary phrase, the entity that it means.

An anchor is an occurrence that an editor linked. Editors link a name only once, so its repeats in the article get the
same label. A key is the phrase's number in the dictionary. Tokens are numbered across all the texts that were scanned
together, and a span from token `first` to `last` excludes `last`.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.batches.columns import Columns, first_indexes
from mboe_core.native.jit import Array, kernel
from mboe_core.native.spans import overlaps_any
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import INITIAL, LOWER_CASE, Occurrences, Tokens


class Labels(NamedTuple):
    """The labels of a scan's occurrences, with an entry in each array for each occurrence."""

    gold: Array  # an entity, or -1
    link: Array  # the row of the link whose anchor the occurrence is, or -1
    is_inside: Array  # whether it is no anchor, and overlaps a longer labelled phrase
    earliest: Array  # the first occurrence of its key in its article


class Links(NamedTuple):
    """The links of page `p` are the rows from `first[p]` to `last[p]`.

    `start` and `stop` are each link's character offsets in its page, or -1 for a link outside prose.
    """

    first: Array
    last: Array
    start: Array
    stop: Array


@kernel
def _find_anchors(
    tokens: Tokens, found: Occurrences, bounds: Array, offsets: Array, links: Links, room: tuple[Array, ...], out: Array
) -> None:
    """Write to `out`, for each occurrence, the first link of its page that has exactly its span, or -1.

    Page `p` has the occurrences from `bounds[p]` to `bounds[p + 1]`, and `offsets` says where each text starts in its
    page. `room` is scratch space for linked lists of the links that start at each character: their heads, all -1, and
    each link's successor.
    """
    link_at, next_link = room
    for page in range(len(bounds) - 1):
        for link in range(links.last[page] - 1, links.first[page] - 1, -1):
            if links.start[link] >= 0:
                next_link[link] = link_at[links.start[link]]
                link_at[links.start[link]] = link
        for at in range(bounds[page], bounds[page + 1]):
            offset = offsets[tokens.doc[found.first[at]]]
            link = link_at[min(offset + tokens.start[found.first[at]] + found.skipped[at], len(link_at) - 1)]
            while link >= 0 and links.stop[link] != offset + tokens.stop[found.last[at] - 1]:
                link = next_link[link]
            out[at] = link
        for link in range(links.first[page], links.last[page]):
            link_at[links.start[link]] = -1


@kernel
def _spread(found: Occurrences, entities: Array, room: tuple[Array, ...], labels: Labels) -> None:
    """Label the anchors and their repeats, and then unlabel the repeats that overlap a longer labelled phrase.

    `entities` has each link's target. `room` is scratch space. Its first two arrays hold the entity that a key is first
    linked to in lower case and with a capital, at the index of the key's earliest occurrence. The third holds the
    length of the longest labelled phrase over each token.
    """
    as_lower, as_upper, longest = room
    for at in range(len(found.key) - 1, -1, -1):
        if labels.link[at] >= 0:
            linked_as = as_lower if found.case[at] == LOWER_CASE else as_upper
            linked_as[labels.earliest[at]] = entities[labels.link[at]]
    for at in range(len(found.key)):
        lower = as_lower[labels.earliest[at]]
        upper = as_upper[labels.earliest[at]]
        case = found.case[at]
        # A repeat must have the link's case, so "Apple" does not repeat "apple". At the start of a sentence it may
        # repeat either, and a capitalised link is preferred.
        repeat = lower if case == LOWER_CASE or (case == INITIAL and upper < 0) else upper
        labels.gold[at] = entities[labels.link[at]] if labels.link[at] >= 0 else repeat
        if labels.gold[at] >= 0:
            for token in range(found.first[at], found.last[at]):
                longest[token] = max(longest[token], found.last[at] - found.first[at])
    for at in range(len(found.key)):
        first = found.first[at]
        last = found.last[at]
        # A longer phrase that overlaps this one must cover its first or its last token, so only those are checked.
        is_inside = (max(longest[first], longest[last - 1]) > last - first) & (labels.link[at] < 0)
        labels.is_inside[at] = is_inside
        labels.gold[at] = -1 if is_inside else labels.gold[at]


def label(scan: Scan, page_ids: Array, offsets: Array, links: pl.DataFrame) -> Labels:
    """Label the scan's occurrences from the `links`, which are sorted by page.

    Each scanned text is a part of the page in `page_ids`, and starts at the character in `offsets`. A page's parts must
    be adjacent.
    """
    tokens = scan.tokens
    found = scan.occurrences
    count = len(scan.occurrences.key)
    openings = np.flatnonzero(np.diff(page_ids, prepend=-1)).astype(np.int32)
    bounds = np.append(np.searchsorted(found.first, np.searchsorted(tokens.doc, openings).astype(np.int32)), count)
    rows = (np.searchsorted(links["page_id"].to_numpy(), page_ids[openings], side) for side in ("left", "right"))
    spans = Links(*rows, *(readonly(links[name].fill_null(-1).to_numpy()) for name in ("start", "stop")))

    gold, link = np.empty((2, count), np.int32)
    labels = Labels(gold, link, np.empty(count, np.bool_), first_indexes(found.key, bounds))
    by_place = np.full(spans.start.max(initial=0) + 2, -1, np.int32), np.empty(len(links), np.int32)
    _find_anchors(tokens, found, bounds, offsets.astype(np.int64), spans, by_place, labels.link)
    room = *np.full((2, count), -1, np.int32), np.zeros(len(tokens.doc), np.int32)
    _spread(found, readonly(links["entity"].to_numpy()), room, labels)
    return labels


def labelled(scan: Scan, parts: pl.DataFrame, links: pl.DataFrame) -> Columns:
    """Return a row for each occurrence, with `page_id`, `gold`, `is_anchor` and `is_overlapped`.

    The last is true of an unlabelled occurrence that overlaps a labelled one. `parts` has the `page_id` and `offset` of
    each scanned text.
    """
    page_ids = parts["page_id"].to_numpy()
    found = scan.occurrences
    labels = label(scan, page_ids, parts["offset"].to_numpy(), links)
    has_label = labels.gold >= 0
    labelled_spans = found.first[has_label], found.last[has_label]
    return Columns(
        page_id=page_ids[scan.tokens.doc[found.first]],
        gold=labels.gold,
        is_anchor=labels.link >= 0,
        is_overlapped=overlaps_any((found.first, found.last), labelled_spans) & ~has_label,
    )
