"""What some articles add to the counts. This is the slow part of counting, which threads may do at once."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from mboe_annotate.wifi.articles import Articles
from mboe_annotate.wifi.counts import (
    BESIDE_ENTITY,
    BESIDE_LINK,
    BESIDE_PHRASE,
    BRIDGE,
    BRIDGE_IN_LINK,
    NEIGHBOURS,
    WORD_CAPITALISED,
    WORD_IN_LOWER_CASE,
    Counts,
    Tally,
    bridges,
    word_hash,
    word_hashes,
)
from mboe_annotate.wifi.labels import Labels, label
from mboe_core.native.jit import Array, kernel
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import CASES, HAS_CAPITAL, IS_WORD, LOWER_CASE, OPENS_SENTENCE, Occurrences
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

_CASES = len(CASES)


@kernel
def _once_an_article(found: Occurrences, earliest: Array, chosen: Array, cases: Array, out: Array) -> int:
    """List the place of each key in each case that an article has among the chosen. Return their number."""
    total = 0
    for at in range(len(chosen)):
        bit = chosen[at] << found.case[at]
        out[total] = found.key[at] * _CASES + found.case[at]
        total += bit & ~cases[earliest[at]] != 0
        cases[earliest[at]] |= bit
    return total


@kernel
def _beside(what: int, words: Array, found: Occurrences, chosen: Array, shift: np.uint64, out: Array) -> int:
    """List the slots of the words on both sides of the chosen occurrences. Return their number."""
    total = 0
    for at in range(len(chosen)):
        is_lower = found.case[at] == LOWER_CASE
        out[total] = word_hash(what, words[found.first[at] - 1], 0, is_lower) >> shift
        out[total + 1] = word_hash(what, words[found.last[at]], 1, is_lower) >> shift
        total += 2 * chosen[at]
    return total


@kernel
def _cover(found: Occurrences, gold: Array, is_covered: Array) -> None:
    for at, entity in enumerate(gold):
        if entity >= 0:
            is_covered[found.first[at] : found.last[at]] = True


def _of_keys(scan: Scan, labels: Labels) -> Iterator[tuple[str, Array]]:
    for name, chosen in (("seen", ~labels.is_inside), ("linked", labels.gold >= 0)):
        cases = np.zeros(len(chosen), np.uint8)
        places = np.empty(len(chosen), np.int32)
        yield name, places[: _once_an_article(scan.occurrences, labels.earliest, chosen, cases, places)]


def _of_anchors(lexicon: Lexicon, scan: Scan, labels: Labels, links: pl.DataFrame) -> Iterator[tuple[str, Array]]:
    anchors = np.flatnonzero(labels.link >= 0)
    first, last, key, case, _ = (part[anchors] for part in scan.occurrences)
    rows = labels.link[anchors]
    gold = labels.gold[anchors]
    candidates = links["candidate"].to_numpy()[rows]
    is_other_key = links["key"].to_numpy()[rows] != key
    candidates[is_other_key] = lexicon.candidates_of(key[is_other_key], gold[is_other_key])
    yield "capitalised", candidates[(candidates >= 0) & (case != LOWER_CASE)]
    for side, token in enumerate((first - 1, last)):
        yield NEIGHBOURS, word_hashes(BESIDE_ENTITY, scan.tokens.word[token], side, gold)


def _of_words(counts: Counts, scan: Scan, labels: Labels) -> Iterator[tuple[str, Array]]:
    tokens = scan.tokens
    found = scan.occurrences
    is_likely = counts.lexicon.candidates.link_probability.take(found.key) >= MIN_LINK_PROBABILITY
    for what, chosen in ((BESIDE_PHRASE, is_likely), (BESIDE_LINK, is_likely & (labels.gold >= 0))):
        slots = np.empty(2 * np.count_nonzero(chosen) + 2, np.int32)
        yield "words", slots[: _beside(what, tokens.word, found, chosen, counts.shift, slots)]
    shapes = tokens.shape & (IS_WORD | HAS_CAPITAL | OPENS_SENTENCE)
    (places, gaps) = bridges(tokens)
    is_in_link = np.zeros(len(shapes), np.bool_)
    _cover(found, labels.gold, is_in_link)
    # Where neither side is linked, nothing shows whether the two are one name.
    is_beside_link = is_in_link[places - 1] | is_in_link[places + 1]
    for what, words in (
        (WORD_IN_LOWER_CASE, tokens.word.compress(shapes == IS_WORD)),
        (WORD_CAPITALISED, tokens.word.compress(shapes == IS_WORD | HAS_CAPITAL)),
        (BRIDGE, gaps[:, is_beside_link].ravel()),
        (BRIDGE_IN_LINK, gaps[:, is_in_link[places]].ravel()),
    ):
        yield "words", counts.slots(word_hashes(what, words))


def tally(counts: Counts, articles: Articles) -> Tally:
    scan = counts.lexicon.scan(articles.texts["text"])
    page_ids = articles.texts["page_id"].to_numpy()
    labels = label(scan, page_ids, np.zeros_like(page_ids), articles.links)
    linked = articles.links["candidate"]
    return [
        ("links", linked.filter(linked >= 0).to_numpy()),
        *_of_keys(scan, labels),
        *_of_anchors(counts.lexicon, scan, labels, articles.links),
        *_of_words(counts, scan, labels),
    ]
