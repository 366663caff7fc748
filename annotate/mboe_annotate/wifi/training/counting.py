"""Count, in one pass over a wiki, the statistics that `counts.py` describes, and save each array as a raw file.

Working out what some articles add is the slow part. It changes nothing, so threads do it in parallel. The result is a
`Tally`, which can also be subtracted again, to hold the articles out. An occurrence's `gold` is the entity that it or a
repeat of it links to, or -1.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.counters import add_at, counting_into
from mboe_annotate.entity_types.kinds import ORG
from mboe_annotate.fits.stages import Wiki, with_links
from mboe_annotate.wifi.counts import (
    AFTER_NAME,
    AFTER_SAME_NAME,
    BESIDE_ENTITY,
    BESIDE_LINK,
    BESIDE_PHRASE,
    BRIDGE,
    BRIDGE_IN_LINK,
    LEFT,
    NEIGHBOUR_COUNT,
    RIGHT,
    WORD_CAPITALISED,
    WORD_IN_LOWER_CASE,
    Senses,
    bridge_after,
    slot_of,
    word_hash,
)
from mboe_annotate.wifi.training.articles import MISSING, Articles, OccurrenceLabels, SenseIndex, label
from mboe_core.arrays import mapped, mapped_zeros
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.random_access import clipped_searchsorted
from mboe_core.native.strings import Strings
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress
from mboe_core.tables.row_groups import in_threads, table_batches
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import (
    CASES,
    HAS_CAPITAL,
    IS_WORD,
    LOWER_CASE,
    OPENS_SENTENCE,
    Occurrences,
    Tokens,
)
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

SLOTS_PER_LINK = 8
MAX_WORD_BITS = 28
# With more links than this, the counts of the words beside them would crowd the hash table `words`, so they get an
# array of their own, `neighbours`.
MAX_HASHED_LINKS = (1 << MAX_WORD_BITS) // SLOTS_PER_LINK
_WORD_SLOTS_PER_SUFFIX_SLOT = 32
_CASES = len(CASES)
# Some articles' contribution: arrays' names, each with the indexes to add 1 at. For `neighbours`, they are hashes.
Tally = list[tuple[str, Array]]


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


def _of_keys(scan: Scan, labels: OccurrenceLabels) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of `seen` and `linked`: the articles that have each key, and those that link it."""
    for name, chosen in (("seen", ~labels.is_inside), ("linked", labels.gold >= 0)):
        cases = np.zeros(len(chosen), np.uint8)
        places = np.empty(len(chosen), np.int32)
        yield name, places[: _once_an_article(scan.occurrences, labels.earliest, chosen, cases, places)]


def _of_senses(
    lexicon: Lexicon, scan: Scan, labels: OccurrenceLabels, links: pl.DataFrame
) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of each sense's links, and of its capitalised anchors."""
    senses = links["sense"].to_numpy()
    yield "links", senses[senses >= 0]
    anchors = np.flatnonzero((labels.link >= 0) & (scan.occurrences.case != LOWER_CASE))
    keys = scan.occurrences.key[anchors]
    rows = labels.link[anchors]
    senses = senses[rows]
    # The matcher may find another key in the text than the link's anchor has. That key's sense is counted.
    is_other_key = links["key"].to_numpy()[rows] != keys
    senses[is_other_key] = lexicon.candidates_of(keys[is_other_key], labels.gold[anchors][is_other_key])
    yield "capitalised", senses[senses >= 0]


@kernel
def _list_neighbours(words: Array, found: Occurrences, labels: OccurrenceLabels, out: Array) -> int:
    """List the hashes of the word on each side of each anchor with the anchor's entity, and return their number."""
    total = 0
    for at, entity in enumerate(labels.gold):
        if labels.link[at] >= 0:
            out[total] = word_hash(BESIDE_ENTITY, words[found.first[at] - 1], LEFT, entity)
            out[total + 1] = word_hash(BESIDE_ENTITY, words[found.last[at]], RIGHT, entity)
            total += 2
    return total


@inlined
def _append(table: Array, what: int, word: np.uint64, side: int, detail: int, out: Array, total: int) -> int:
    """Append the slot of one counter of a hash table to `out[:total]`, and return the new total."""
    out[total] = slot_of(table, word_hash(what, word, side, detail))
    return total + 1


@routine
def _list_bridges(table: Array, tokens: Tokens, is_in_link: Array, out: Array, total: int) -> int:
    """Append the slots of the bridges, once for each of their tokens, and return the new total."""
    for capital in range(len(tokens.word)):
        if tokens.shape[capital] & HAS_CAPITAL:
            length, alone, after_word = bridge_after(tokens, capital)
            for gap in range(capital + 1, capital + 1 + length):
                for bridge in (alone, after_word):
                    # Without a linked word beside the gap, nothing shows whether the two words are one name.
                    if is_in_link[gap - 1] or is_in_link[gap + 1]:
                        total = _append(table, BRIDGE, bridge, LEFT, 0, out, total)
                    if is_in_link[gap]:
                        total = _append(table, BRIDGE_IN_LINK, bridge, LEFT, 0, out, total)
    return total


@kernel
def _list_words(
    table: Array,
    link_probability: Array,
    tokens: Tokens,
    found: Occurrences,
    gold: Array,
    is_in_link: Array,
    out: Array,
) -> int:
    """List the slots of the words beside phrases and links, of words' cases, and of bridges. Return their number."""
    total = 0
    for at, key in enumerate(found.key):
        is_lower = found.case[at] == LOWER_CASE
        before = tokens.word[found.first[at] - 1]
        after = tokens.word[found.last[at]]
        if link_probability[key] >= MIN_LINK_PROBABILITY:
            total = _append(table, BESIDE_PHRASE, before, LEFT, is_lower, out, total)
            total = _append(table, BESIDE_PHRASE, after, RIGHT, is_lower, out, total)
            if gold[at] >= 0:
                total = _append(table, BESIDE_LINK, before, LEFT, is_lower, out, total)
                total = _append(table, BESIDE_LINK, after, RIGHT, is_lower, out, total)
        if gold[at] >= 0:
            is_in_link[found.first[at] : found.last[at]] = True
    for token, shape in enumerate(tokens.shape):
        if shape & (IS_WORD | OPENS_SENTENCE) == IS_WORD:
            what = WORD_CAPITALISED if shape & HAS_CAPITAL else WORD_IN_LOWER_CASE
            total = _append(table, what, tokens.word[token], LEFT, 0, out, total)
    return _list_bridges(table, tokens, is_in_link, out, total)


@kernel
def _list_suffixes(
    table: Array,
    senses: Senses,
    titles: Strings,
    tokens: Tokens,
    found: Occurrences,
    labels: OccurrenceLabels,
    anchor_at: Array,
    out: Array,
) -> int:
    """List the slots of the capitalised last word of each anchor that is one word longer than an organisation's name.

    Return their number. `anchor_at` starts as -1, and gets the anchor that starts at each token.
    """
    for at in range(len(found.key)):
        if labels.link[at] >= 0 and labels.gold[at] != MISSING:
            anchor_at[found.first[at]] = at
    total = 0
    for at, key in enumerate(found.key):
        anchor = anchor_at[found.first[at]]
        if anchor >= 0 and found.is_exact[at]:
            suffix = found.last[at] + (tokens.shape[found.last[at]] & IS_WORD == 0)  # after any comma
            end = found.last[anchor] - (tokens.shape[found.last[anchor] - 1] & IS_WORD == 0)  # before any stop
            has_suffix = suffix + 1 == end and tokens.shape[suffix] & HAS_CAPITAL != 0
            # The type is tested last, because reading it misses the cache.
            if has_suffix and senses.kinds[senses.entity[senses.starts[key]]] == ORG:
                entity = labels.gold[anchor]
                is_same = senses.entity[senses.starts[key]] == entity
                name_bytes = tokens.last_byte[found.last[at] - 1] - tokens.first_byte[found.first[at]]
                # "Harvard" is only short for the title Harvard University, which says nothing of "University".
                if is_same and titles.offsets[entity + 1] - titles.offsets[entity] > name_bytes:
                    continue
                total = _append(table, AFTER_NAME, tokens.word[suffix], RIGHT, 0, out, total)
                if is_same:
                    total = _append(table, AFTER_SAME_NAME, tokens.word[suffix], RIGHT, 0, out, total)
    return total


def _of_words(
    lexicon: Lexicon, senses: Senses, counts: Mapping[str, Array], scan: Scan, labels: OccurrenceLabels
) -> Iterator[tuple[str, Array]]:
    """Yield the tallies of `neighbours`, `words` and `suffixes`."""
    tokens = scan.tokens
    found = scan.occurrences
    hashes = np.empty(2 * np.count_nonzero(labels.link >= 0), np.uint64)
    yield "neighbours", hashes[: _list_neighbours(tokens.word, found, labels, hashes)]
    # An occurrence gives at most four slots. A token gives one for its case, and four if it is in a bridge.
    slots = np.empty(4 * len(found.key) + 5 * len(tokens.word), np.int32)
    is_in_link = np.zeros(len(tokens.word), np.bool_)
    probabilities = lexicon.candidates.link_probability
    yield "words", slots[: _list_words(counts["words"], probabilities, tokens, found, labels.gold, is_in_link, slots)]
    slots = np.empty(2 * len(found.key), np.int32)
    anchor_at = np.full(len(tokens.word), -1, np.int32)
    count = _list_suffixes(counts["suffixes"], senses, lexicon.titles, tokens, found, labels, anchor_at, slots)
    yield "suffixes", slots[:count]


def tally(lexicon: Lexicon, senses: Senses, counts: Mapping[str, Array], articles: Articles) -> Tally:
    """Scan and label the articles, and return all that they add to the arrays `counts`."""
    scan = lexicon.scan(articles.texts["text"])
    labels = label(scan, articles.texts["page_id"].to_numpy(), articles.links)
    return [
        *_of_keys(scan, labels),
        *_of_senses(lexicon, scan, labels, articles.links),
        *_of_words(lexicon, senses, counts, scan, labels),
    ]


@kernel
def _find_slots(table: Array, hashes: Array, out: Array) -> None:
    for at, hashed in enumerate(hashes):
        out[at] = slot_of(table, hashed)


def add_tally(counts: Mapping[str, Array], articles: Tally, times: int = 1) -> None:
    """Add some articles' contribution to the arrays `counts`. With `times=-1`, subtract it."""
    for name, places in articles:
        if name != "neighbours":
            add_at(counts[name], places, times)
        elif len(neighbours := counts.get(name, places[:0])):
            np.add.at(neighbours.view(np.int64), clipped_searchsorted(neighbours, places & ~NEIGHBOUR_COUNT), times)
        else:
            slots = np.empty(len(places), np.int32)
            _find_slots(counts["words"], places, slots)
            add_at(counts["words"], slots, times)


@kernel
def _count_runs(hashes: Array) -> int:
    """Run-length encode the sorted hashes in place, and return the number of entries now at the array's start.

    A count stops rising at its maximum.
    """
    total = 0
    for at in range(len(hashes)):
        pair = hashes[at] & ~NEIGHBOUR_COUNT
        if not total or pair != hashes[total - 1] & ~NEIGHBOUR_COUNT:
            hashes[total] = pair
            total += 1
        hashes[total - 1] += np.uint64(hashes[total - 1] & NEIGHBOUR_COUNT < NEIGHBOUR_COUNT)
    return total


def count_pairs(path: Path) -> None:
    """Turn a file of hashes into the sorted array of counts, in place.

    A sentinel with a count of 0 ends the array, so that it is never empty.
    """
    hashes = mapped(path, np.uint64)
    hashes.sort()
    total = _count_runs(hashes)
    del hashes
    with path.open("r+b") as file:
        file.seek(file.truncate(8 * total))
        file.write((~NEIGHBOUR_COUNT).tobytes())


def _sizes(lexicon: Lexicon, links: int, text_bytes: float) -> dict[str, int]:
    """Return the length of each array of counts, for a wiki with this many links and bytes of text.

    The hash table `words` has a power of two of slots. It grows with the links, or with the text if the wiki has few
    links for its size, since it then needs about one slot for each word.
    """
    cases = len(lexicon.candidates.link_probability) * len(CASES)
    senses = len(lexicon.candidates.entity)
    words = 1 << min(max(max(SLOTS_PER_LINK * links, int(text_bytes) // 8).bit_length(), 12), MAX_WORD_BITS)
    sizes = {"seen": cases, "linked": cases, "links": senses, "capitalised": senses}
    return sizes | {"words": words, "suffixes": words // _WORD_SLOTS_PER_SUFFIX_SLOT}


def count_bytes(lexicon: Lexicon, links: int, text_bytes: float) -> int:
    """Return an upper bound on the disk space that the counts take, in bytes."""
    return 4 * sum(_sizes(lexicon, links, text_bytes).values()) + 16 * links * (links > MAX_HASHED_LINKS)


def _mark_names(index: SenseIndex, tables: Path, folder: Path) -> None:
    """Write the array `is_name`: for each sense, whether its key is the entity's title or one of its redirects."""
    lexicon = index.lexicon
    is_name = mapped_zeros(folder / "is_name", len(lexicon.candidates.entity), np.bool_)
    with progress(f"{lexicon.lang}: marking names", len(is_name), "candidates") as advance:
        for batch in table_batches(tables / "mention_entity", ["mention", "page_id", "is_name"]):
            names = batch.filter(batch["is_name"])
            found = index.find(lexicon.keys_of(names["mention"]), lexicon.entities_of(names["page_id"].to_numpy()))
            is_name[found[found >= 0]] = True
            advance(len(batch))


def count_wiki(
    index: SenseIndex, senses: Senses, wiki: Wiki, sample: Array, folder: Path, resources: Resources
) -> None:
    """Count all the articles of a wiki, and write the arrays to `folder`.

    The articles whose page ids are in `sample` are saved there too, to be trained and tested on.
    """
    lexicon = index.lexicon
    groups = wiki.texts()
    links = wiki.manifest["totals"]["links"]
    sample = np.sort(sample)
    kept = []
    text_bytes = sum(group.size for group in groups)

    # A job is a few articles: their size in bytes, their texts and their links. This runs in the worker threads.
    def read(job: tuple[float, pa.Table, pa.Table]) -> tuple[float, Tally, Articles]:
        size, texts, linked = job
        articles = Articles.of(index, texts, linked)
        page_ids = texts["page_id"].to_numpy()
        is_sampled = np.searchsorted(sample, page_ids, "right") > np.searchsorted(sample, page_ids)
        return size, tally(lexicon, senses, counts, articles), articles.only(page_ids[is_sampled]).copied()

    _mark_names(index, wiki.tables, folder)
    with (
        counting_into(folder, _sizes(lexicon, links, text_bytes), resources.database_memory) as counts,
        (folder / "neighbours").open("wb") as hashes,
        progress(f"{lexicon.lang}: counting phrases", text_bytes, "B") as advance,
    ):
        for size, found, articles in in_threads(read, with_links(wiki.tables, groups), resources.workers):
            for name, places in found:
                if name == "neighbours" and links > MAX_HASHED_LINKS:
                    hashes.write(places.data)
                else:
                    add_tally(counts, [(name, places)])
            kept.append(articles)
            advance(size)
    Articles.joined(kept).save(folder)
    if links > MAX_HASHED_LINKS:
        with progress(f"{lexicon.lang}: sorting the words beside links", None, "pairs"):
            count_pairs(folder / "neighbours")
