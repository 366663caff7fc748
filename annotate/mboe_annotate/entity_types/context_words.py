"""Hashed features of the words beside a span and inside it, shared by the fitting of entity types and their use.

`tokens` has the tokens of several texts in one sequence, with an empty token (whose `stop` is 0) before each text and
after the last. `tokens.word` is a token's 64-bit hash, and `tokens.doc` is the number of its text. A *span* is the
tokens from `first` up to, but not including, `last`. `data` is the texts' UTF-8 bytes, end to end.
"""

import numpy as np

from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.matcher.occurrences import Tokens

# The features beside a span: the word before it, the bigram before it, and the same after it.
WORDS = ("before", "two_before", "after", "two_after")
BEFORE, TWO_BEFORE, AFTER, TWO_AFTER = range(len(WORDS))
# The features inside a span.
FIRST_TOKEN, LAST_TOKEN, ENDING, TOKEN_COUNT = range(4)
FEATURE_COUNT = 4  # of each sort
_ENDING_BYTES = 4
_SPACE = ord(" ")


@inlined
def word_beside(tokens: Tokens, first: int, last: int, feature: int) -> np.uint32:
    """Return the hash of one of the WORDS beside a span. A token of another text counts as 0."""
    nearer = first - 1 if feature < AFTER else last
    hashed = tokens.word[nearer] >> np.uint64(32)
    if feature in (TWO_BEFORE, TWO_AFTER) and tokens.stop[nearer] > 0:
        farther = nearer - 1 if feature < AFTER else nearer + 1
        hashed += (tokens.word[farther] >> np.uint64(32)) * np.uint64(31)
    # The same word has a different hash as each feature.
    return np.uint32(hashed * np.uint64(FEATURE_COUNT) + np.uint64(feature))


@inlined
def _ending(tokens: Tokens, data: Array, last: int) -> np.uint64:
    """Return the four bytes up to the end of token `last - 1`, as one number.

    Bytes before the first token of the text are read as spaces, since they may belong to the text before it.
    """
    stop = tokens.last_byte[last - 1]
    earliest = last - 1
    while tokens.first_byte[earliest] > stop - _ENDING_BYTES and tokens.stop[earliest - 1] > 0:
        earliest -= 1
    ending = 0
    for offset in range(stop - _ENDING_BYTES, stop):
        ending = ending << 8 | (data[offset] if offset >= tokens.first_byte[earliest] else _SPACE)
    return np.uint64(ending)


@inlined
def word_inside(tokens: Tokens, data: Array, first: int, last: int, feature: int) -> np.uint32:
    """Return the hash of one feature inside a span, such as its FIRST_TOKEN."""
    if feature == FIRST_TOKEN:
        value = tokens.word[first]
    elif feature == LAST_TOKEN:
        value = tokens.word[last - 1]
    elif feature == ENDING:
        value = _ending(tokens, data, last)
    else:
        value = np.uint64(last - first)
    # Fibonacci hashing: the product wraps around, and its top 32 bits are the hash.
    return np.uint32((value + np.uint64(feature << 40)) * MULTIPLIER >> np.uint64(32))


@kernel
def _list_words_beside(tokens: Tokens, first: Array, last: Array, out: Array) -> None:
    for span in range(len(out)):
        for feature in range(FEATURE_COUNT):
            out[span, feature] = word_beside(tokens, first[span], last[span], feature)


@kernel
def _list_words_inside(tokens: Tokens, data: Array, first: Array, last: Array, out: Array) -> None:
    for span in range(len(out)):
        for feature in range(FEATURE_COUNT):
            out[span, feature] = word_inside(tokens, data, first[span], last[span], feature)


def words_beside(tokens: Tokens, first: Array, last: Array) -> Array:
    """Return [spans, 4]: each `word_beside` each span, in the order of WORDS."""
    out = np.empty((len(first), FEATURE_COUNT), np.uint32)
    _list_words_beside(tokens, readonly(first), readonly(last), out)
    return out


def words_inside(tokens: Tokens, data: Array, first: Array, last: Array) -> Array:
    """Return [spans, 4]: each `word_inside` each span."""
    out = np.empty((len(first), FEATURE_COUNT), np.uint32)
    _list_words_inside(tokens, data, readonly(first), readonly(last), out)
    return out


@kernel
def _find_token_spans(tokens: Tokens, docs: Array, starts: Array, stops: Array, out: Array) -> None:
    """Write each span's first token, and the token after its last, to `out`, which is [2, spans]."""
    for span in range(len(docs)):
        # Binary search for the first token of the text that ends after `start`. The text's empty last token counts.
        first = 1
        high = len(tokens.doc) - 1
        while first < high:
            middle = (first + high) // 2
            is_earlier = tokens.doc[middle] == docs[span] and 0 < tokens.stop[middle] <= starts[span]
            if is_earlier or tokens.doc[middle] < docs[span]:
                first = middle + 1
            else:
                high = middle
        last = first
        while tokens.stop[last] > 0 and tokens.start[last] < stops[span]:
            last += 1
        out[0, span] = first
        out[1, span] = last


def token_spans(tokens: Tokens, docs: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return `first` and `last` for the tokens that each span of characters touches. With none, they are equal."""
    out = np.empty((2, len(docs)), np.int32)
    _find_token_spans(tokens, docs.astype(np.int64), starts.astype(np.int64), stops.astype(np.int64), out)
    return out[0], out[1]
