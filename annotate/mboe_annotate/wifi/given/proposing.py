"""Propose candidates for given spans.

A span gets the candidates of each *core*, which is the span itself or a part of it, such as "Blair" in "Mr Blair". A
core's *coverage* is the probability that the rest of the span adds nothing. Three more generators are too slow or too
loose for every span of a text: misspellings, the titles that have all of a span's words, and the completions that a
column suggests.
"""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mboe_annotate.batches.columns import groups_of, hash_pairs
from mboe_annotate.entity_types.kinds import PER
from mboe_annotate.linking.linker import NO_ENTITY
from mboe_annotate.wifi.candidates import (
    SPAN,
    Candidate,
    Evidence,
    best_in_group,
    candidates_on,
    concatenated,
    merged,
    span_keys,
)
from mboe_annotate.wifi.counts import capitalised_share
from mboe_annotate.wifi.generators import MENTION, Speller, can_respell, every_sense, propose
from mboe_annotate.wifi.settings import GIVEN, SETTINGS
from mboe_annotate.wifi.words import MAX_PLAIN_SHARE, NAME, Reading, Text, touches_previous
from mboe_core.arrays import expand_ranges
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.spans import overlaps_any
from mboe_core.native.string_views import string_views
from mboe_core.native.strings import arrow_strings, readonly
from mboe_core.native.utf8 import copy, decode, encode
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.search import titles_with_words
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import (
    CAPITALISED,
    HAS_CAPITAL,
    IS_CHARACTER,
    IS_NUMBER,
    IS_WORD,
    LOWER_CASE,
    key_of_phrase,
)

# How a candidate matches its span.
MATCH_FEATURES = (
    "coverage",
    *("left_out_before", "left_out_after"),  # the words of the span that the core lacks
    "is_cut_at_sign",  # whether a sign, such as a comma, parts the core from the words after it
    *("is_misspelt", "is_part_of_title", "is_completed"),
)
# Those features, and the span of the core.
MATCH = np.dtype([*((name, np.float32) for name in MATCH_FEATURES), *SPAN.descr])
_WORD_SHAPES = IS_WORD | IS_CHARACTER
_KEYS_PER_SPAN = 4  # misspelt ones
_SHORTEST_MISSPELT = 5  # in characters. A shorter name is one edit away from too many others
_LETTERS = 32  # that a misspelling may have lost
_SAMPLED_TITLES = 1000
_MOST_TITLES = 200  # that are read for one span
_SPANS_AT_ONCE = 1000
_PATTERNS = 6  # of a column's titles


class Proposal(NamedTuple):
    """The candidates of some given spans, which are merged, and those of the rest of the text."""

    candidates: Array
    matches: Array  # a MATCH for each
    context: Array

    def without(self, entities: Array) -> "Proposal":
        """Remove the given spans' candidates that are some entities, which training hides."""
        is_kept = ~np.isin(self.candidates["entity"], entities)
        return Proposal(self.candidates[is_kept], self.matches[is_kept], self.context)

    def gold_phrases(self) -> Array:
        """Return a SPAN for each candidate: the part of its span that a user's gold links know, or else all of it.

        That part is the "Fed" of "the Fed", but not the "Australia" of "Bank of Australia".
        """
        coverage = self.matches["coverage"] * (self.candidates["evidence"][:, Evidence.GOLD_LINKS] > 0)
        best = best_in_group(self.candidates, coverage)
        has_part = coverage[best] >= np.float32(GIVEN.plain_word_coverage)
        phrases = np.empty(len(best), SPAN)
        for edge in ("first", "last"):
            phrases[edge] = np.where(has_part, self.matches[edge][best], self.candidates[edge])
        return phrases


def _mentions(text: Text, spans: Array, keys: Array) -> Array:
    """Return a MENTION for each span whose key is not -1, which the span spells in another way."""
    spans = spans[keys >= 0]
    mentions = np.zeros(len(spans), MENTION)
    mentions["first"] = spans["first"]
    mentions["last"] = spans["last"]
    mentions["key"] = keys[keys >= 0]
    mentions["case"] = np.where(text.tokens.shape[spans["first"]] & HAS_CAPITAL, CAPITALISED, LOWER_CASE)
    return mentions


def _phrases_inside(reading: Reading, spans: Array) -> Array:
    """Return every sense of the dictionary's phrases that touch the spans, however seldom those are links."""
    found = reading.occurrences
    touches = overlaps_any((found.first, found.last), (spans["first"], spans["last"]))
    mentions = np.zeros(np.count_nonzero(touches), MENTION)
    for name, column in found._asdict().items():
        mentions[name] = column[touches]
    return every_sense(reading, mentions)


@lru_cache(8)
def _common_letters(lexicon: Lexicon) -> Array:
    """Return the code points of the commonest letters in a sample of the titles."""
    entities = range(0, len(lexicon.page_ids), len(lexicon.page_ids) // _SAMPLED_TITLES + 1)
    counts = Counter("".join(lexicon.page_of(entity)[1] or "" for entity in entities).lower())
    letters = [ord(letter) for letter, _ in counts.most_common() if letter.isalpha() or letter == " "]
    return readonly(np.array(letters[:_LETTERS], np.int32))


@inlined
def _add_key(speller: Speller, length: int, keys: Array) -> None:
    """If the speller holds a key, put it in the first free place of `keys`."""
    key = key_of_phrase(speller.keys, speller.data, 0, length, speller.tokens)
    for place in range(len(keys) if key >= 0 else 0):
        if keys[place] < 0 or keys[place] == key:
            keys[place] = key
            break


@inlined
def _add_edits_at(
    speller: Speller, data: Array, start: int, offset: int, stop: int, letters: Array, keys: Array
) -> None:
    """Add the keys that are one edit from `data[start:stop]`, at the character that starts at `offset`."""
    head = copy(data, start, offset, speller.data, 0)
    following = decode(data, offset)[1] if offset < stop else stop
    _add_key(speller, copy(data, following, stop, speller.data, head), keys)  # a deletion
    if following < stop:
        after = decode(data, following)[1]
        swapped = copy(data, offset, following, speller.data, copy(data, following, after, speller.data, head))
        _add_key(speller, copy(data, after, stop, speller.data, swapped), keys)
    for letter in letters:
        length = encode(letter, speller.data, head)
        _add_key(speller, copy(data, offset, stop, speller.data, length), keys)  # an insertion
        _add_key(speller, copy(data, following, stop, speller.data, length), keys)  # a substitution


@kernel
def _list_misspelt(speller: Speller, text: Text, spans: Array, letters: Array, out: Array) -> None:
    """Write each span's keys to its row of `out`, which starts as -1: its own first, or else those one edit away."""
    tokens = text.tokens
    for row, span in enumerate(spans):
        if not can_respell(text, span.first, span.last):
            continue
        start = tokens.first_byte[span.first]
        stop = tokens.last_byte[span.last - 1]
        out[row, 0] = key_of_phrase(speller.keys, text.data, start, stop, speller.tokens)
        if out[row, 0] >= 0 or tokens.stop[span.last - 1] - tokens.start[span.first] < _SHORTEST_MISSPELT:
            continue
        for token in range(span.first, span.last):
            # Another number, or another initial, is another name.
            is_letter = tokens.shape[token] & IS_WORD and tokens.stop[token] - tokens.start[token] == 1
            if tokens.shape[token] & IS_NUMBER or is_letter:
                continue
            offset = tokens.first_byte[token]
            while offset < tokens.last_byte[token]:
                _add_edits_at(speller, text.data, start, offset, stop, letters, out[row, 1:])
                offset = decode(text.data, offset)[1]
            _add_edits_at(speller, text.data, start, offset, stop, letters, out[row, 1:])


def _respelt(reading: Reading, spans: Array) -> tuple[Array, Array]:
    """Return the senses of the spans that are keys but for their accents, and of those at an edit distance of 1."""
    lexicon = reading.wiki.lexicon
    keys = np.full((len(spans), 1 + _KEYS_PER_SPAN), -1, np.int32)
    _list_misspelt(Speller.of(lexicon.matcher.keys), reading.text, spans, _common_letters(lexicon), keys)
    variants = _mentions(reading.text, spans, keys[:, 0])
    misspelt = _mentions(reading.text, spans.repeat(_KEYS_PER_SPAN), keys[:, 1:].ravel())
    return every_sense(reading, variants), every_sense(reading, misspelt)


def _texts_of(text: Text, spans: Array) -> pa.Array:
    return string_views(text.data, text.tokens.first_byte[spans["first"]], text.tokens.last_byte[spans["last"] - 1])


def _fuller_titles(reading: Reading, index: EntityIndex, spans: Array) -> Array:
    """Return a candidate for each title that has all of a span's words. Its prior is its share of their links."""
    wiki = reading.wiki
    owners, rows = titles_with_words(index, _texts_of(reading.text, spans), _MOST_TITLES)
    entities = wiki.lexicon.entities_of(index.arrays["page_id"][index.candidates(rows)])
    owners = owners[entities >= 0]
    entities = entities[entities >= 0]
    candidates = candidates_on(spans[owners], entities, wiki.senses.kinds[entities])
    links = wiki.graph.degree[entities] + 1
    candidates["prior"] = links / np.bincount(owners, links)[owners]
    return candidates[candidates["prior"] >= GIVEN.min_title_share]


def _completions(reading: Reading, spans: Array, known: Array) -> Array:
    """Return the senses of the cells with the words that other cells' titles add, as "County" or "national team"."""
    lexicon = reading.wiki.lexicon
    tokens = reading.text.tokens
    cells = _texts_of(reading.text, spans).to_pylist()
    docs = tokens.doc[spans["first"]].tolist()
    known = known[np.isin(span_keys(known), span_keys(spans)) & (known["entity"] >= 0)]
    titles = lexicon.columns(known["entity"])["title"].to_pylist()
    patterns: dict[int, Counter[tuple[str, str]]] = {doc: Counter() for doc in docs}
    for row, title in zip(span_keys(spans).searchsorted(span_keys(known)).tolist(), titles, strict=True):
        before, cell, after = (title or "").partition(cells[row])
        if cell and (before or after) and "(" not in after:  # a title's qualifier is no part of its key
            patterns[docs[row]][before, after] += 1
    usual = {
        doc: [pair for pair, count in found.most_common(_PATTERNS) if count > 1] for doc, found in patterns.items()
    }
    phrases = [before + cell + after for cell, doc in zip(cells, docs, strict=True) for before, after in usual[doc]]
    owners = spans.repeat([len(usual[doc]) for doc in docs])
    return every_sense(reading, _mentions(reading.text, owners, lexicon.keys_of(arrow_strings(phrases))))


@inlined
def _adds_nothing(word_counts: Array, text: Text, token: int, core: Candidate) -> float:
    """Return the probability that a word outside a core leaves its meaning as it is."""
    tokens = text.tokens
    word = text.words[token]
    for inside in range(core.first, core.last):
        if tokens.word[inside] == tokens.word[token]:  # tables repeat a name as a key to sort by
            return GIVEN.plain_word_coverage
    is_plain = tokens.shape[token] & IS_WORD and capitalised_share(word_counts, tokens.word[token]) < MAX_PLAIN_SHARE
    is_clitic = token > core.first and touches_previous(tokens, token) and not tokens.shape[token] & HAS_CAPITAL
    is_title = token < core.first and word.is_title and core.kind == PER
    if is_plain or is_clitic or is_title:
        return GIVEN.plain_word_coverage
    return float(max(GIVEN.other_word_coverage, word.suffix if token > core.first else 0))


@kernel
def _describe_cores(word_counts: Array, text: Text, spans: Array, cores: Array, matches: Array) -> None:
    """Fill in the MATCH of each core in the span of the same row."""
    shape = text.tokens.shape
    for row, core in enumerate(cores):
        match: Any = matches[row]
        match.coverage = 1
        for token in range(spans[row].first, core.first):
            if shape[token] & _WORD_SHAPES:
                match.left_out_before += 1
                match.coverage *= _adds_nothing(word_counts, text, token, core)
        after = 1.0
        for token in range(core.last, spans[row].last):
            if shape[token] & _WORD_SHAPES:
                match.left_out_after += 1
                after *= _adds_nothing(word_counts, text, token, core)
        # What follows a comma or a bracket mostly says where or what the name is, as in "Lahore, Punjab, India".
        if (
            match.left_out_after
            and not shape[core.last] & _WORD_SHAPES
            and not touches_previous(text.tokens, core.last + 1)
        ):
            match.is_cut_at_sign = True
            after = max(after, GIVEN.aside_coverage)
        match.coverage *= max(after, GIVEN.other_word_coverage**2)


def _matches_of(cores: Array) -> Array:
    """Return a MATCH for each core, whose features are 0."""
    matches = np.zeros(len(cores), MATCH)
    matches["first"] = cores["first"]
    matches["last"] = cores["last"]
    return matches


def _cores_as_spans(reading: Reading, spans: Array, cores: Array) -> tuple[Array, Array]:
    """Return a candidate and a MATCH for each span and each of the merged `cores` that lie in it."""
    starts = cores["first"].searchsorted(spans["first"])
    owners, rows = expand_ranges(starts, cores["first"].searchsorted(spans["last"]))
    is_inside = cores["last"][rows] <= spans["last"][owners]
    spans = spans[owners[is_inside]]
    candidates = cores.take(rows[is_inside])
    matches = _matches_of(candidates)
    _describe_cores(reading.wiki.counts.words, reading.text, spans, candidates, matches)
    candidates["first"] = spans["first"]
    candidates["last"] = spans["last"]
    return candidates, matches


def _flagged(candidates: Array, flag: str) -> tuple[Array, Array]:
    """Return candidates that a span is only near to, with MATCH records that say so."""
    matches = _matches_of(candidates)
    matches["coverage"] = GIVEN.respelt_coverage
    matches[flag] = True
    return candidates, matches


def _likeliest(candidates: Array, matches: Array) -> tuple[Array, Array]:
    """Give the candidates their priors as given spans, and keep each span's likeliest, with each entity once."""
    # The user wants a link, so the prior leaves out the link probability.
    prior = np.maximum(candidates["prior"], candidates["evidence"][:, Evidence.COMMONNESS]) * matches["coverage"]
    candidates["prior"] = prior
    # That a part of the span is an unknown name says nothing of the whole.
    rows = np.flatnonzero(
        (prior >= GIVEN.min_prior) & ((candidates["entity"] != NO_ENTITY) | (matches["coverage"] == 1))
    )
    keys = span_keys(candidates)
    rows = rows[np.lexsort((-prior[rows], keys[rows]))]
    rows = rows[groups_of(hash_pairs(keys[rows], candidates["entity"][rows])) == np.arange(len(rows))]
    rows = rows[np.arange(len(rows)) - keys[rows].searchsorted(keys[rows]) < GIVEN.max_senses]
    return candidates.take(rows), matches[rows]


def propose_for(
    reading: Reading, spans: Array, is_column: bool, generate: Callable[[Reading], Array] = propose
) -> Proposal:
    """Propose for SPAN records, which may overlap or repeat. `generate` runs the usual generators."""
    lengths = spans["last"] - spans["first"]
    spans = spans[(lengths > 0) & (lengths <= GIVEN.longest_span)]
    spans = spans[np.unique(span_keys(spans), return_index=True)[1]]
    # A given span is a name to the generators, however it is written.
    names = np.zeros(len(spans), NAME)
    names["first"] = names["core"] = spans["first"]
    names["last"] = spans["last"]
    is_short = spans["last"] - spans["first"] <= SETTINGS.longest_name
    found = generate(reading._replace(names=np.concatenate([reading.names, names[is_short]])))

    variants, misspelt = _respelt(reading, spans)
    cores = merged([found, _phrases_inside(reading, spans), variants])
    parts = [_cores_as_spans(reading, spans, cores), _flagged(misspelt, "is_misspelt")]
    if index := reading.wiki.index:
        for start in range(0, len(spans), _SPANS_AT_ONCE):
            parts.append(
                _flagged(_fuller_titles(reading, index, spans[start : start + _SPANS_AT_ONCE]), "is_part_of_title")
            )
    if is_column:
        parts.append(_flagged(_completions(reading, spans, cores), "is_completed"))
    candidates = concatenated([part for part, _ in parts])
    matches = np.concatenate([part for _, part in parts])
    is_context = ~overlaps_any((found["first"], found["last"]), (spans["first"], spans["last"]))
    return Proposal(*_likeliest(candidates, matches), found[is_context])
