"""Work out what some articles add to the wikifier's counts, which `counts.py` describes.

This is the slow part of counting. It changes nothing, so threads can do it in parallel. The result is a `Tally`: a list
of arrays' names, each with the indexes at which to add 1.

A key is a normalised phrase in the dictionary, and a candidate pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon, the language's dictionary. An occurrence is a match of a key in a text, and an
anchor is one that an editor linked. An occurrence's `gold` is the entity that it or a repeat of it links to, or -1.
"""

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
    """List the counter of each key and letter case among the `chosen` occurrences, once for each article.

    The indexes go to `out`, and their number is returned. `earliest` has the first occurrence of the same key in the
    same article. At that index, `cases` collects a bit for each case that has been listed, so it must start as zeros.
    """
    total = 0
    for at in range(len(chosen)):
        bit = chosen[at] << found.case[at]
        # To avoid a branch, always write, and advance only to keep what was written.
        out[total] = found.key[at] * _CASES + found.case[at]
        total += bit & ~cases[earliest[at]] != 0
        cases[earliest[at]] |= bit
    return total


@kernel
def _beside(what: int, words: Array, found: Occurrences, chosen: Array, shift: np.uint64, out: Array) -> int:
    """List the hash table's slots for the words before and after each `chosen` occurrence.

    The slots go to `out`, and their number is returned. `what` is the kind of count, and `shift` turns a hash into a
    slot.
    """
    total = 0
    for at in range(len(chosen)):
        is_lower = found.case[at] == LOWER_CASE
        # To avoid a branch, always write, and advance only to keep what was written.
        out[total] = word_hash(what, words[found.first[at] - 1], 0, is_lower) >> shift
        out[total + 1] = word_hash(what, words[found.last[at]], 1, is_lower) >> shift
        total += 2 * chosen[at]
    return total


@kernel
def _cover(found: Occurrences, gold: Array, is_covered: Array) -> None:
    """Set `is_covered` for every token of each occurrence that has a gold entity."""
    for at, entity in enumerate(gold):
        if entity >= 0:
            is_covered[found.first[at] : found.last[at]] = True


def _of_keys(scan: Scan, labels: Labels) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of `seen` and `linked`: the articles that have each key, and those that link it."""
    for name, chosen in (("seen", ~labels.is_inside), ("linked", labels.gold >= 0)):
        cases = np.zeros(len(chosen), np.uint8)
        places = np.empty(len(chosen), np.int32)
        yield name, places[: _once_an_article(scan.occurrences, labels.earliest, chosen, cases, places)]


def _of_anchors(lexicon: Lexicon, scan: Scan, labels: Labels, links: pl.DataFrame) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of each candidate's capitalised anchors, and of the words beside each entity's anchors."""
    anchors = np.flatnonzero(labels.link >= 0)
    first, last, key, case, _ = (part[anchors] for part in scan.occurrences)
    rows = labels.link[anchors]
    gold = labels.gold[anchors]
    candidates = links["candidate"].to_numpy()[rows]
    # The matcher may find another key in the text than the link's anchor has. That key's candidate is counted.
    is_other_key = links["key"].to_numpy()[rows] != key
    candidates[is_other_key] = lexicon.candidates_of(key[is_other_key], gold[is_other_key])
    yield "capitalised", candidates[(candidates >= 0) & (case != LOWER_CASE)]
    for side, token in enumerate((first - 1, last)):
        yield NEIGHBOURS, word_hashes(BESIDE_ENTITY, scan.tokens.word[token], side, gold)


def _of_words(counts: Counts, scan: Scan, labels: Labels) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of the hash table `words`.

    They count the words beside phrases and links, each word's case inside a sentence, and the bridges, which are gaps
    such as "de" between capitalised words.
    """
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
    # Count a bridge only if a word beside it is linked. Otherwise nothing shows whether the two words are one name.
    is_beside_link = is_in_link[places - 1] | is_in_link[places + 1]
    for what, words in (
        (WORD_IN_LOWER_CASE, tokens.word.compress(shapes == IS_WORD)),
        (WORD_CAPITALISED, tokens.word.compress(shapes == IS_WORD | HAS_CAPITAL)),
        (BRIDGE, gaps[:, is_beside_link].ravel()),
        (BRIDGE_IN_LINK, gaps[:, is_in_link[places]].ravel()),
    ):
        yield "words", counts.slots(word_hashes(what, words))


def tally(counts: Counts, articles: Articles) -> Tally:
    """Scan and label the articles, and return all that they add to the counts."""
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
