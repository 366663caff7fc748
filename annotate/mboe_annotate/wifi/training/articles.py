"""A wiki's articles with their links, and the labels that those links give to the dictionary's phrases in them.

A *key* is a normalised phrase in the dictionary, and a *sense* pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon. An *occurrence* is a match of a key in a text, and an *anchor* is one that an editor
linked. Editors link a phrase only once, so its repeats in the article get the same label.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import first_indexes
from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import INITIAL, LOWER_CASE, Occurrences, Tokens

# The entity of a red link, whose page does not exist. Such a link still shows that the phrase is a name, and where the
# name ends.
MISSING = (1 << 31) - 1
KEYS_AT_ONCE = 1 << 18


@kernel
def _bisect(starts: Array, entity: Array, order: Array, keys: Array, entities: Array, out: Array) -> None:
    """Write to `out[i]` the sense that pairs `keys[i]` with `entities[i]`, or -1.

    `entity` has each sense's entity, and `order` lists each key's senses sorted by entity.
    """
    # Most links are to the key's most common sense, so try that first. These two loops have no branches, which lets
    # their cache misses overlap.
    for row, key in enumerate(keys):
        out[row] = starts[max(key, 0)]
    for row in range(len(keys)):
        out[row] = out[row] if entity[out[row]] == entities[row] else -1
    for row, key in enumerate(keys):
        if key < 0:
            out[row] = -1
        elif out[row] < 0:
            low = starts[key]
            high = starts[key + 1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if entity[order[middle]] < entities[row] else (low, middle)
            if entity[order[low]] == entities[row]:
                out[row] = order[low]


class SenseIndex:
    """An index of each key's senses sorted by entity, kept in a file in the folder `scratch`."""

    def __init__(self, lexicon: Lexicon, scratch: Path) -> None:
        self.lexicon = lexicon
        stored = lexicon.candidates

        # Sort the senses of KEYS_AT_ONCE keys, from key `first` on, by key and then by entity.
        def ordered(first: int) -> dict[str, Array]:
            starts = stored.starts[first : first + KEYS_AT_ONCE + 1]
            keys = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            return {"order": starts[0] + np.argsort(keys << 32 | stored.entity[starts[0] : starts[-1]], kind="stable")}

        parts = map(ordered, range(0, len(stored.starts) - 1, KEYS_AT_ONCE))
        self._order = arrays.spill(scratch, parts, {"order": np.int32})["order"]

    def find(self, keys: Array, entities: Array) -> Array:
        """Return the sense that pairs `keys[i]` with `entities[i]`, or -1, as `Lexicon.candidates_of` does."""
        out = np.empty(len(keys), np.int32)
        stored = self.lexicon.candidates
        _bisect(stored.starts, stored.entity, self._order, readonly(keys), readonly(entities), out)
        return out


@dataclass(frozen=True)
class Articles:
    """Some articles' texts and links. Both frames are sorted by page id."""

    texts: pl.DataFrame  # page_id, text
    links: pl.DataFrame  # page_id, key, entity, sense, and the offsets start and stop (null outside prose)

    @classmethod
    def of(cls, index: SenseIndex, texts: pa.Table, links: pa.Table) -> "Articles":
        """Build from rows of the wiki's `texts` and `links` tables, turning anchors and targets into lexicon numbers.

        A key or a sense that the lexicon lacks is -1. A link to a page that exists but is no entity is dropped.
        """
        key = index.lexicon.keys_of(links["anchor"])
        entity = index.lexicon.entities_of(links["target_id"].fill_null(-1).to_numpy())
        is_missing = links["target_id"].is_null()
        rows = pl.DataFrame(links.select(["source_id", "start", "stop"])).rename({"source_id": "page_id"})
        rows = rows.hstack(pl.DataFrame({"key": key, "entity": entity, "sense": index.find(key, entity)}))
        rows = rows.with_columns(pl.when(pl.Series(is_missing)).then(MISSING).otherwise("entity").alias("entity"))
        return cls(pl.DataFrame(texts), rows.filter(pl.col("entity") >= 0))

    @classmethod
    def joined(cls, parts: list["Articles"]) -> "Articles":
        return cls(pl.concat(part.texts for part in parts), pl.concat(part.links for part in parts))

    @classmethod
    def load(cls, folder: Path) -> "Articles":
        return cls(*(pl.read_ipc((folder / f"{name}.arrow").read_bytes()) for name in ("texts", "links")))

    def save(self, folder: Path) -> None:
        self.texts.rechunk().write_ipc(folder / "texts.arrow")
        self.links.rechunk().write_ipc(folder / "links.arrow")

    def only(self, page_ids: Array) -> "Articles":
        """Return the articles that have these page ids."""
        chosen = pl.col("page_id").is_in(page_ids)
        return Articles(self.texts.filter(chosen), self.links.filter(chosen))

    def copied(self) -> "Articles":
        """Return the same articles with their own copies of the texts, to save memory.

        Polars' strings are views, which would keep alive the whole row group that they were filtered from.
        """
        return Articles(
            self.texts.with_columns(text=pl.Series(self.texts["text"].to_list(), dtype=pl.String)), self.links
        )


class OccurrenceLabels(NamedTuple):
    """The labels of a scan's occurrences, with an entry in each array for each occurrence."""

    gold: Array  # an entity, or -1
    link: Array  # the row of the link whose anchor the occurrence is, or -1
    is_inside: Array  # whether it is no anchor, and overlaps a longer labelled phrase
    earliest: Array  # the first occurrence of its key in its article


class _PageLinks(NamedTuple):
    """The links of page `p` are the rows from `first[p]` to `last[p]`.

    `start` and `stop` are each link's character offsets in its page, or -1 for a link outside prose.
    """

    first: Array
    last: Array
    start: Array
    stop: Array


@kernel
def _find_anchors(
    tokens: Tokens, found: Occurrences, bounds: Array, links: _PageLinks, room: tuple[Array, ...], out: Array
) -> None:
    """Write to `out`, for each occurrence, the first link of its page that has exactly its span, or -1.

    Page `p` has the occurrences from `bounds[p]` to `bounds[p + 1]`.
    `room` is scratch space for linked lists of the links that start at each character: their heads, all -1, and
    each link's successor.
    """
    link_at, next_link = room
    for page in range(len(bounds) - 1):
        for link in range(links.last[page] - 1, links.first[page] - 1, -1):
            if links.start[link] >= 0:
                next_link[link] = link_at[links.start[link]]
                link_at[links.start[link]] = link
        for at in range(bounds[page], bounds[page + 1]):
            link = link_at[min(tokens.start[found.first[at]] + found.skipped[at], len(link_at) - 1)]
            while link >= 0 and links.stop[link] != tokens.stop[found.last[at] - 1]:
                link = next_link[link]
            out[at] = link
        for link in range(links.first[page], links.last[page]):
            link_at[links.start[link]] = -1


@kernel
def _spread(found: Occurrences, entities: Array, room: tuple[Array, ...], labels: OccurrenceLabels) -> None:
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


def label(scan: Scan, page_ids: Array, links: pl.DataFrame) -> OccurrenceLabels:
    """Label the occurrences in a scan of the articles with these `page_ids`, from their `links`."""
    tokens = scan.tokens
    found = scan.occurrences
    count = len(scan.occurrences.key)
    first_tokens = np.searchsorted(tokens.doc, np.arange(len(page_ids), dtype=np.int32)).astype(np.int32)
    bounds = np.append(np.searchsorted(found.first, first_tokens), count)
    rows = (np.searchsorted(links["page_id"].to_numpy(), page_ids, side) for side in ("left", "right"))
    spans = _PageLinks(*rows, *(readonly(links[name].fill_null(-1).to_numpy()) for name in ("start", "stop")))

    gold, link = np.empty((2, count), np.int32)
    labels = OccurrenceLabels(gold, link, np.empty(count, np.bool_), first_indexes(found.key, bounds))
    by_place = np.full(spans.start.max(initial=0) + 2, -1, np.int32), np.empty(len(links), np.int32)
    _find_anchors(tokens, found, bounds, spans, by_place, labels.link)
    room = *np.full((2, count), -1, np.int32), np.zeros(len(tokens.doc), np.int32)
    _spread(found, readonly(links["entity"].to_numpy()), room, labels)
    return labels
