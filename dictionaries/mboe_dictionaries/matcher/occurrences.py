"""Listing every token of some texts, and every occurrence of a key among them, as columns for the annotators.

A *key* is a folded phrase that the dictionary knows, and is named by its number. Occurrences may overlap, and nothing
is chosen here. The only ones left out are inexact matches (spelling variants and word forms) with a very low link
probability. `look_up` answers a simpler question: which key a whole phrase is.

The tokens of all the texts are numbered together. Every range here, such as `first` to `last`, excludes its end. The
kernels cannot allocate, so `scan` guesses the size of the output, and runs again if the guess was too small.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import LINE_FEED, byte_at, decode
from mboe_dictionaries.matcher.alphabet import KIND_MASK, PUNCTUATION, UPPER, WORD, first_unit, kind_of
from mboe_dictionaries.matcher.index import (
    Index,
    first_key,
    hashes_in,
    key_spelled_like,
    key_with_letters_of,
    loose_hash_of,
    next_key_shares_hash,
    prefetch_ahead,
)
from mboe_dictionaries.matcher.matching import Matcher, find_matches, tokenise_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, SearchBuffers, inexact_probability, key_as_spelled
from mboe_dictionaries.matcher.tokens import in_capitals, tokenise
from mboe_dictionaries.thresholds import MIN_LINK_PROBABILITY

# The flags of a token's shape, which come from its first character. Punctuation has neither of the first two.
IS_WORD = 1  # a word of a script with spaces
IS_CHARACTER = 2  # one character of a script such as Chinese, Korean or Thai
HAS_CAPITAL = 4
IS_NUMBER = 8
OPENS_SENTENCE = 16  # only punctuation lies between the token and the start of its line or sentence

# The case in which an occurrence is written.
CASES = range(4)
LOWER_CASE = 0  # no token starts with a capital
CAPITALISED = 1  # some token starts with a capital that the start of a sentence does not explain
IN_CAPITALS = 2  # there are two or more capitals, and no lower-case letter
INITIAL = 3  # only the first token starts with a capital, and it opens a sentence

_SENTENCE_ENDS = tuple(map(ord, ".!?。！？"))
_DIGIT_ZERO = ord("0")
_DIGIT_NINE = ord("9")


class Tokens(NamedTuple):
    """The tokens of some texts, with an entry in each column for each token.

    An empty token stands before each text and after the last text, so that every real token has two neighbours.
    """

    doc: Array  # the position of the token's text
    word: Array  # a hash of the folded token
    shape: Array  # flags such as IS_WORD
    start: Array  # in code points, from the start of its text
    stop: Array
    first_byte: Array  # in the UTF-8 data of all the texts
    last_byte: Array


class Occurrences(NamedTuple):
    """The occurrences of keys, with an entry in each column for each occurrence."""

    first: Array  # the number of its first token
    last: Array  # the number of the token after it
    key: Array
    case: Array  # one of CASES
    skipped: Array  # the characters of a word form's prefix, which is in the first token but no part of the mention
    is_exact: Array  # whether the text has the key's letters, and is no spelling variant or word form


# The dtypes of the columns above, in order.
_TOKEN_TYPES = (np.int32, np.uint64, np.uint8, np.int32, np.int32, np.int64, np.int64)
_OCCURRENCE_TYPES = (np.int32, np.int32, np.int32, np.uint8, np.uint8, np.bool_)
# The flag of a token's shape for each kind of character.
_SHAPE_OF_KIND = np.full(KIND_MASK + 1, IS_CHARACTER, np.uint8)
_SHAPE_OF_KIND[[PUNCTUATION, WORD]] = 0, IS_WORD


@inlined
def _write_tokens(alphabet: Array, text: Array, text_offset: int, tokens: Array, out: Tokens, first_row: int) -> None:
    """Copy one text's `tokens` to the columns of `out`, from `first_row` on, and work out their shapes.

    The text begins at byte `text_offset` of all the texts. `tokens` has the tokeniser's records, whose offsets count
    from the start of `text`. `alphabet` is the table of how each character folds.
    """
    # The copying has a loop of its own, which runs without branches.
    for i, token in enumerate(tokens):
        row = np.uint64(first_row + i)
        out.word[row] = scramble(token.hash)  # mixes the bits, so that any of them can index a table
        out.start[row] = token.start
        out.stop[row] = token.stop
        out.first_byte[row] = text_offset + token.first_byte
        out.last_byte[row] = text_offset + token.last_byte
    opens_sentence = True
    position = 0  # in bytes
    for i, token in enumerate(tokens):
        # A line feed in the gap before the token starts a new line. This loop stops short of the token only at one.
        while position < token.first_byte and byte_at(text, position) != LINE_FEED:
            position += 1
        opens_sentence |= position < token.first_byte
        position = signed(token.last_byte)
        point = decode(text, signed(token.first_byte))[0]
        unit = first_unit(alphabet, point)[0]  # the folded character, packed with its kind and flags such as UPPER
        kind = kind_of(unit)
        shape = signed(_SHAPE_OF_KIND[np.uint64(kind)])
        # Multiplying a flag by a condition sets it without a branch.
        shape |= HAS_CAPITAL * bool(unit & UPPER)
        shape |= IS_NUMBER * (_DIGIT_ZERO <= point <= _DIGIT_NINE)
        shape |= OPENS_SENTENCE * opens_sentence
        out.shape[np.uint64(first_row + i)] = shape
        # The next token opens a sentence if this one is punctuation at the start of one, or if it ends one.
        opens_sentence &= kind == PUNCTUATION
        for sentence_end in _SENTENCE_ENDS:
            opens_sentence |= point == sentence_end


@inlined
def _write_empty_token(out: Tokens, row: int) -> None:
    """Write zeros to every column of a row but `doc`, which the caller fills."""
    out.word[row] = 0
    out.shape[row] = 0
    out.start[row] = out.stop[row] = 0
    out.first_byte[row] = out.last_byte[row] = 0


@inlined
def _case_of(tokens: Array, shapes: Array, first: int, last: int) -> int:
    """Return which of CASES `tokens[first:last]` are written in. `shapes` has the shape of each token."""
    if in_capitals(tokens, first, last):
        return IN_CAPITALS
    for token in range(first + 1, last):
        if shapes[np.uint64(token)] & HAS_CAPITAL:
            return CAPITALISED
    shape = shapes[np.uint64(first)]
    if not shape & HAS_CAPITAL:
        return LOWER_CASE
    return INITIAL if shape & OPENS_SENTENCE else CAPITALISED


@kernel
def _scan(
    matcher: Matcher,
    inexact_probabilities: Array,
    texts: Strings,
    buffers: SearchBuffers,
    out_tokens: Tokens,
    occurrences: Occurrences,
) -> tuple[int, int]:
    """Write tokens and occurrences while there is room, and return how many rows each of the two needs.

    If the tokens do not fit, the number of occurrences is too low, since texts without room are not searched.
    """
    index = matcher.keys
    tokens = buffers.tokens
    out_tokens.doc[0] = 0
    _write_empty_token(out_tokens, 0)
    first_row = 1  # of the current text's tokens, after the empty token
    occurrence_count = 0
    for doc in range(len(texts.offsets) - 1):
        text_offset = texts.offsets[doc]
        text = texts.data[text_offset : texts.offsets[doc + 1]]
        token_count = tokenise_text(matcher, text, buffers)
        if first_row + token_count < len(out_tokens.doc):
            out_tokens.doc[first_row : first_row + token_count + 1] = doc  # with the empty token after the text
            _write_tokens(index.alphabet, text, text_offset, tokens[:token_count], out_tokens, first_row)
            _write_empty_token(out_tokens, first_row + token_count)
            shapes = out_tokens.shape[first_row:]
            # Each round fills `buffers.matches` with the matches that begin in the next WINDOW tokens.
            for window_start in range(0, token_count, WINDOW):
                match_count = find_matches(matcher, text, buffers, token_count, window_start)
                for match in buffers.matches[:match_count]:
                    if match.kind != EXACT and inexact_probability(inexact_probabilities, match) < MIN_LINK_PROBABILITY:
                        continue
                    # Cast the token numbers, since numba makes a float of a signed plus an unsigned integer.
                    first = signed(match.first)
                    last = signed(match.last)
                    if occurrence_count < len(occurrences.key):
                        row = np.uint64(occurrence_count)
                        occurrences.first[row] = first_row + first
                        occurrences.last[row] = first_row + last
                        # Of keys that differ only in spaces or punctuation, take the one that is spelled like the text.
                        occurrences.key[row] = key_as_spelled(index, match, tokens, text)
                        occurrences.case[row] = _case_of(tokens, shapes, first, last)
                        occurrences.skipped[row] = match.prefix_characters
                        occurrences.is_exact[row] = match.kind == EXACT
                    occurrence_count += 1
        first_row += token_count + 1
    return first_row, occurrence_count


def scan(matcher: Matcher, inexact_probabilities: Array, texts: Strings) -> tuple[Tokens, Occurrences]:
    """Return the tokens of the texts, and the occurrences of keys among them.

    `inexact_probabilities` has, for each key, the link probability of its variants and word forms.
    """
    buffers = SearchBuffers.of(strings.longest(texts))
    text_bytes = int(texts.offsets[-1] - texts.offsets[0])
    # The first guess is a row for every two bytes, and two more for each text.
    token_room = occurrence_room = text_bytes // 2 + 2 * len(texts.offsets)
    while True:
        tokens = Tokens._make(np.empty(token_room, dtype) for dtype in _TOKEN_TYPES)
        occurrences = Occurrences._make(np.empty(occurrence_room, dtype) for dtype in _OCCURRENCE_TYPES)
        token_count, occurrence_count = _scan(matcher, inexact_probabilities, texts, buffers, tokens, occurrences)
        if token_count <= token_room and occurrence_count <= occurrence_room:
            return (
                Tokens._make(column[:token_count] for column in tokens),
                Occurrences._make(column[:occurrence_count] for column in occurrences),
            )
        token_room = max(token_room, token_count)
        occurrence_room = max(occurrence_room, occurrence_count)


@routine
def _closest_variant(index: Index, key: int, data: Array, start: int, stop: int) -> int:
    """Return the variant that is most like the phrase `data[start:stop]`, given the first key with its loose hash."""
    if key >= 0 and next_key_shares_hash(index, key):
        # Each stricter look-up gives a key that is no less than `key`, or else -1, which `max` ignores.
        key = max(key, key_with_letters_of(index, key, data, start, stop))
        key = max(key, key_spelled_like(index, key, data, start, stop))
    return key


@routine
def key_of_phrase(index: Index, data: Array, start: int, stop: int, tokens: Array) -> int:
    """Return the key of the UTF-8 phrase `data[start:stop]`, as `look_up` describes. `tokens` is scratch space."""
    token_count = tokenise(index.alphabet, data, start, stop, tokens)
    return _closest_variant(index, first_key(index, loose_hash_of(tokens, token_count)), data, start, stop)


@kernel
def _look_up(index: Index, phrases: Strings, loose_hashes: Array, keys: Array) -> None:
    """Write the key of each phrase to `keys`."""
    for row in range(len(keys)):
        prefetch_ahead(index, loose_hashes, row)
        key = first_key(index, loose_hashes[row])
        keys[row] = _closest_variant(index, key, phrases.data, phrases.offsets[row], phrases.offsets[row + 1])


def look_up(index: Index, phrases: Strings) -> Array:
    """Return the number of the key that each whole phrase is, or -1.

    A spelling variant counts, but a word form does not. Among the keys that a phrase may stand for, one with the same
    spelling is preferred, and then one with the same letters.
    """
    keys = np.empty(len(phrases.offsets) - 1, np.int32)
    _look_up(index, phrases, hashes_in(index.alphabet, phrases, is_scrambled=True), keys)
    return keys
