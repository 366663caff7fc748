"""Read a batch of texts for the wikifier: what each token is like, and which runs of tokens are written as names.

Tokens are numbered across the whole batch, with an empty token before each text and after the last. A span from token
`first` to `last` excludes `last`. A *run* is a sequence of tokens that looks like one name: capitalised words with
their bridges ("de" in "Charles de Gaulle"), or katakana, or in a caseless script a given name and the next word.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mboe_annotate.entity_types.context_words import (
    AFTER,
    BEFORE,
    FEATURE_COUNT,
    TWO_AFTER,
    TWO_BEFORE,
    word_beside,
    word_inside,
)
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, ODDS_STEPS, PREDICTED_KIND_COUNT
from mboe_annotate.entity_types.saved import EntityTypes, NameStatistics
from mboe_annotate.wifi.borrowing.loan import Loan
from mboe_annotate.wifi.counts import (
    Counts,
    Graph,
    Senses,
    bridge_after,
    bridging_probability,
    capitalised_share,
    first_not_below,
    suffix_probability,
)
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.utf8 import LINE_FEED, decode
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.alphabet import UPPER, first_unit
from mboe_dictionaries.matcher.occurrences import (
    HAS_CAPITAL,
    IS_CHARACTER,
    IS_WORD,
    LOWER_CASE,
    OPENS_SENTENCE,
    Occurrences,
    Tokens,
)

# The scripts that have no capitals. CASELESS covers the blocks from Hebrew onwards, which include Arabic, the Indic
# scripts and Thai. PLAIN is all the rest: scripts with capitals, digits, punctuation, and hiragana, which seldom spells
# a name.
PLAIN, KATAKANA, HAN, HANGUL, CASELESS = range(5)
FULL_STOP = ord(".")
# A word with a capital in less than this share of its mid-sentence uses is a plain one, such as "the".
MAX_PLAIN_SHARE = 0.05
_MIDDLE_DOT = 0x30FB  # ・, which separates the parts of a foreign name in Japanese

WORD = np.dtype(
    [
        ("passage", np.int32),  # the first token of its passage, the stretch of text that shares one context
        ("run_first", np.int32),  # the span of its run, or of the token alone if it is in none
        ("run_last", np.int32),
        ("name_like", np.float32),  # for a capitalised word, the share of its mid-sentence uses with a capital
        ("suffix", np.float32),  # for a capitalised word, the probability that it adds nothing to a name before it
        ("own_links", np.int32),  # the links that have this word alone, if its most common sense is a name
        ("bridging", np.float32),  # for a token in a bridge, the probability that a link runs across it
        ("script", np.uint8),
        ("is_calendar", np.bool_),  # a weekday or a month, which always has a capital
        ("is_capital", np.bool_),  # whether it has a capital that may be a name's
        ("is_inner", np.bool_),  # whether it is inside a sentence, where a capital is evidence of a name
        ("is_given", np.bool_),  # a given name
        ("is_title", np.bool_),  # a word such as "Mr" or "Senator"
        ("is_ordinary", np.bool_),  # a capitalised word that mostly has no capital
        ("follows_honorific", np.bool_),
    ],
    align=True,
)
# A span that is written as a name. `core` is its token after any title or ordinary word: "Curie" in "Senator Curie".
NAME = np.dtype([("first", np.int32), ("core", np.int32), ("last", np.int32)])


@dataclass(frozen=True)
class Knowledge:
    """All that the wikifier knows of one wiki, apart from its model."""

    lexicon: Lexicon
    counts: Counts
    graph: Graph
    senses: Senses
    names: NameStatistics
    loan: Loan | None  # the names that it borrows from another wiki
    index: EntityIndex | None = None  # of its titles, which only given spans are searched for

    @classmethod
    def of(cls, lexicon: Lexicon, counts: Counts, graph: Graph, types: EntityTypes, loan: Loan | None) -> "Knowledge":
        return cls(lexicon, counts, graph, Senses.of(lexicon, types), types.name_statistics, loan)


class Text(NamedTuple):
    """A batch of texts as the kernels take it."""

    data: Array  # the UTF-8 of all the texts
    tokens: Tokens
    words: Array  # a WORD for each token


class Reading(NamedTuple):
    """A batch of texts that has been read with one wiki's knowledge."""

    wiki: Knowledge
    text: Text
    occurrences: Occurrences  # of the dictionary's keys
    names: Array  # NAME records, in the order of the text
    guesses: Array  # the truecaser's GUESS at each byte, or none if every line has its writer's own case


@inlined
def script_at(data: Array, tokens: Tokens, token: int) -> int:
    """Return a token's script, such as HAN."""
    if not tokens.shape[token] & (IS_WORD | IS_CHARACTER):
        return PLAIN
    point = decode(data, tokens.first_byte[token])[0]
    if point < 0x0590:
        return PLAIN
    if point <= 0x1DFF:
        return CASELESS
    if 0x30A1 <= point <= 0x30FF:
        return KATAKANA
    if 0x3400 <= point <= 0x9FFF:
        return HAN
    return HANGUL if 0xAC00 <= point <= 0xD7A3 else PLAIN


@inlined
def touches_previous(tokens: Tokens, token: int) -> bool:
    """Return whether a token follows the one before it with no gap."""
    return bool(tokens.stop[token] > 0 and 0 < tokens.stop[token - 1] == tokens.start[token])


@inlined
def is_sign(data: Array, tokens: Tokens, token: int, sign: int) -> bool:
    """Return whether a token is the ASCII character `sign`."""
    return bool(tokens.stop[token] > 0 and data[tokens.first_byte[token]] == sign)


@inlined
def is_in_capitals(alphabet: Array, text: Text, token: int) -> bool:
    """Return whether all of a token's characters are capitals."""
    offset = text.tokens.first_byte[token]
    while offset < text.tokens.last_byte[token]:
        point, offset = decode(text.data, offset)
        if not first_unit(alphabet, point)[0] & UPPER:
            return False
    return True


@inlined
def opens_line(data: Array, tokens: Tokens, token: int) -> bool:
    """Return whether a token is the first of its line, or is the empty token after a text."""
    if tokens.stop[token] == 0 or tokens.stop[token - 1] == 0:
        return True
    has_line_feed = False
    for offset in range(tokens.last_byte[token - 1], tokens.first_byte[token]):
        has_line_feed |= data[offset] == LINE_FEED
    return has_line_feed


@inlined
def position_in(ordered: Array, value: np.uint64 | int) -> int:
    """Return the position of a value in a sorted array, or -1."""
    position = first_not_below(ordered, value)
    return position if position < len(ordered) and ordered[position] == value else -1


@inlined
def is_person_cue(beside_people: Array, hashed: np.uint32) -> bool:
    """Return whether a `word_beside` a span mostly stands beside people's names."""
    # A hash's three lowest bits choose the bit, the highest first, and the rest choose the byte.
    byte = signed(beside_people[(signed(hashed) >> 3) % len(beside_people)])
    return bool(byte << (signed(hashed) & 7) & 0b10000000)


@inlined
def _add_log_ratios(table: Array, hashed: np.uint32, weight: float, out: Array) -> None:
    """Add a feature's row of a naive Bayes table to `out`, which has an entry for each kind."""
    row = signed(hashed) % (len(table) // PREDICTED_KIND_COUNT) * PREDICTED_KIND_COUNT
    for kind in range(PREDICTED_KIND_COUNT):
        out[kind] += table[row + kind] * weight / ODDS_STEPS


@inlined
def kinds_by_context(names: NameStatistics, tokens: Tokens, first: int, last: int, out: Array) -> None:
    """Write to `out[kind]` the log of how much likelier the words beside a span make each kind.

    A word and the bigram that has it say much the same, so each counts for half.
    """
    out[:] = 0
    for feature in (BEFORE, AFTER):
        _add_log_ratios(names.kinds_beside, word_beside(tokens, first, last, feature), 0.5, out)
    for feature in (TWO_BEFORE, TWO_AFTER):
        _add_log_ratios(names.kinds_beside_bigrams, word_beside(tokens, first, last, feature), 0.5, out)


@routine
def kind_probabilities(names: NameStatistics, text: Text, first: int, last: int, out: Array) -> None:
    """Write to `out[kind]` the probability of each kind for a name, by naive Bayes on its words and those beside it."""
    kinds_by_context(names, text.tokens, first, last, out)
    # A name's last word and its ending say much the same, and so do the first and last of a single word.
    for feature in range(FEATURE_COUNT):
        _add_log_ratios(names.kinds_inside, word_inside(text.tokens, text.data, first, last, feature), 0.5, out)
    total = 0.0
    for kind in range(PREDICTED_KIND_COUNT):
        out[kind] = math.exp(out[kind])
        total += out[kind]
    for kind in range(PREDICTED_KIND_COUNT):
        out[kind] /= total


@routine
def _look_up_words(counts: Counts, senses: Senses, found: Occurrences, words: Array) -> None:
    """Describe the capitalised words that are keys, by their most common sense: a weekday or the like, or a name."""
    for at in range(len(found.key)):
        if found.case[at] != LOWER_CASE and found.last[at] - found.first[at] == 1:
            word = words[found.first[at]]
            sense = senses.starts[found.key[at]]
            kind = senses.kinds[senses.entity[sense]]
            word.is_calendar |= kind == CALENDAR and found.is_exact[at]
            if kind != COMMON:
                word.own_links = max(word.own_links, counts.links[sense])


@inlined
def _describe_capital(counts: Counts, names: NameStatistics, text: Text, token: int) -> None:
    """Fill in the WORD of a token that starts with a capital."""
    tokens = text.tokens
    word = text.words[token]
    word.name_like = capitalised_share(counts.words, tokens.word[token])
    word.suffix = suffix_probability(counts.suffixes, tokens.word[token], word.own_links)
    # The first stop of "U.S" ends no sentence.
    word.is_inner |= touches_previous(tokens, token) and is_sign(text.data, tokens, token - 1, FULL_STOP)
    is_usual = word.name_like > 0.5
    # "Will" and "The" start some people's names, but far more sentences.
    word.is_given = (word.is_inner or is_usual) and position_in(names.given_names, tokens.word[token]) >= 0
    is_letter = tokens.stop[token] - tokens.start[token] == 1
    has_stop = is_sign(text.data, tokens, token + 1, FULL_STOP)
    is_initial = is_letter and (has_stop or touches_previous(tokens, token))
    word.is_ordinary = not (is_usual or word.is_given or is_initial)
    # A capital is no sign of a name in a word that always has one: a weekday, or a lone letter such as the pronoun I.
    precedes_capital = tokens.shape[token + 1] & HAS_CAPITAL > 0
    if is_letter:
        word.is_capital = is_initial or precedes_capital
    else:
        word.is_capital = not word.is_calendar or (word.is_given and precedes_capital)
    word.is_title = not word.is_given and is_person_cue(names.beside_people, word_beside(tokens, token + 1, 0, BEFORE))
    if position_in(names.honorifics, tokens.word[token]) >= 0:
        word.is_title = True
        following = text.words[token + 1 + has_stop]
        following.follows_honorific = True
        following.is_inner = True


@routine
def _describe_tokens(counts: Counts, names: NameStatistics, text: Text) -> None:
    """Fill in what each token's WORD says of the token itself."""
    tokens = text.tokens
    for token in range(1, len(text.words) - 1):
        word = text.words[token]
        word.is_inner |= not tokens.shape[token] & OPENS_SENTENCE
        if tokens.shape[token] & HAS_CAPITAL:
            _describe_capital(counts, names, text, token)
        else:
            word.script = script_at(text.data, tokens, token)
            word.is_given = word.script == CASELESS and position_in(names.given_names, tokens.word[token]) >= 0


@inlined
def _next_in_run(word_counts: Array, text: Text, token: int) -> int:
    """Return the word that continues the run of `token`, or 0 if the run ends there. Any bridge gets its `bridging`."""
    tokens = text.tokens
    word = text.words[token]
    following = token + 1
    if word.is_capital:
        length, alone, after_word = bridge_after(tokens, token)
        following += length
        bridging = bridging_probability(word_counts, alone, after_word) if length else 1.0
        for gap in range(token + 1, following):
            text.words[gap].bridging = bridging
        # An ordinary word that opens a sentence is part of no run, like "Later" in "Later Curie left".
        is_opener = word.is_ordinary and not word.is_inner
        precedes_opener = text.words[following].is_ordinary and not text.words[following].is_inner
        goes_on = text.words[following].is_capital and bridging >= 0.5 and not is_opener and not precedes_opener
    elif word.script == KATAKANA:
        goes_on = text.words[following].script == KATAKANA
        if goes_on and not touches_previous(tokens, following):
            goes_on = decode(text.data, tokens.last_byte[token])[0] == _MIDDLE_DOT
    else:
        goes_on = word.is_given and text.words[following].script == CASELESS
    for later in range(token + 1, following + 1):
        goes_on = goes_on and not opens_line(text.data, tokens, later)
    return following if goes_on else 0


@routine
def _find_runs(word_counts: Array, text: Text, out: Array) -> int:
    """Give each WORD its run. Write a NAME to `out` for each run that may be one, and return their number."""
    words = text.words
    count = 0
    first = 0
    while first < len(words):
        opening = words[first]
        end = core = first
        if opening.is_capital or opening.script == KATAKANA or opening.is_given:
            following = _next_in_run(word_counts, text, end)
            while following:
                if words[end].is_title or words[end].is_ordinary:
                    core = following
                end = following
                following = _next_in_run(word_counts, text, end)
            is_marked = opening.is_capital and (opening.is_inner or not opening.is_ordinary)
            if (is_marked or end > first) and end - first < SETTINGS.longest_name:
                out[count].first = first
                out[count].core = core
                out[count].last = end + 1
                count += 1
        for token in range(first, end + 1):
            words[token].run_first = first
            words[token].run_last = end + 1
        first = end + 1
    return count


@routine
def _cut_passages(tokens: Tokens, words: Array) -> None:
    """Cut each text into passages of equal length, so that its last is not a few words with no context."""
    first = 1
    for token in range(1, len(words)):
        if tokens.stop[token] == 0:
            length = token - first
            count = -(-length // SETTINGS.passage_tokens)
            for passage in range(count):
                opening = first + length * passage // count
                for inside in range(opening, first + length * (passage + 1) // count):
                    words[inside].passage = opening
            first = token + 1


@kernel
def _read(counts: Counts, senses: Senses, names: NameStatistics, found: Occurrences, text: Text, out: Array) -> int:
    """Fill in `text.words`, which starts as zeros. Write the NAME records to `out`, and return their number."""
    _look_up_words(counts, senses, found, text.words)
    _describe_tokens(counts, names, text)
    _cut_passages(text.tokens, text.words)
    return _find_runs(counts.words, text, out)


def blank_text(scan: Scan) -> Text:
    """Return a scan's tokens with WORD records that are not filled in."""
    return Text(scan.data, scan.tokens, np.zeros(len(scan.tokens.doc), WORD))


def read(wiki: Knowledge, clean: Cleaned) -> Reading:
    """Tokenise the cleaned texts, and find the dictionary's phrases and the names in them."""
    scan = wiki.lexicon.scan(clean.texts)
    text = blank_text(scan)
    names = np.empty(len(text.words), NAME)
    count = _read(wiki.counts, wiki.senses, wiki.names, scan.occurrences, text, names)
    return Reading(wiki, text, scan.occurrences, names[:count], clean.guesses)
