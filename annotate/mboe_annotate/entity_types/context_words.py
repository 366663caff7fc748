"""Hashed features of the words beside a span and inside it, shared by the fitting of entity types and their use.

`tokens` has the tokens of several texts in one sequence, with an empty token (whose `stop` is 0) before each text and
after the last. `tokens.word` is a token's 64-bit hash, and `tokens.doc` is the number of its text. A *span* is the
tokens from `first` up to, but not including, `last`. `data` is the texts' UTF-8 bytes, end to end.
"""

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.hashing import MULTIPLIER
from mboe_dictionaries.matcher.occurrences import Tokens

# The columns of `words_beside`: the word before a span, the bigram before it, and the same after it.
WORDS = ("before", "two_before", "after", "two_after")
_COLUMN_NUMBERS = np.arange(len(WORDS), dtype=np.uint32)
BEFORE, TWO_BEFORE, AFTER, TWO_AFTER = _COLUMN_NUMBERS

_LAST_FOUR_BYTES = np.arange(1, 5)  # as distances back from a span's end
# These give the same value a different hash in each column of `words_inside`.
_SALTS = np.arange(4, dtype=np.uint64) << np.uint64(40)


def words_beside(tokens: Tokens, first: Array, last: Array) -> Array:
    """Return [spans, 4] uint32 hashes of the word and the bigram on each side of each span, in the order of WORDS."""
    neighbours = np.empty((len(first), len(WORDS)), np.intp)
    neighbours[:, BEFORE] = first - 1
    neighbours[:, TWO_BEFORE] = first - 2
    neighbours[:, AFTER] = last
    neighbours[:, TWO_AFTER] = last + 1
    hashes = (tokens.word.take(neighbours, mode="clip") >> np.uint64(32)).astype(np.uint32)
    in_same_text = tokens.doc.take(neighbours, mode="clip") == tokens.doc[first, None]
    hashes *= in_same_text  # a token of another text counts as 0
    # Mixing the nearer word into the farther one's hash makes that the hash of the bigram.
    nearer = hashes[:, ::2]  # the columns BEFORE and AFTER
    farther = hashes[:, 1::2]  # TWO_BEFORE and TWO_AFTER
    hashes[:, 1::2] = farther * np.uint32(31) + nearer
    # The same word has a different hash in each column.
    return np.asarray(hashes * np.uint32(len(WORDS)) + _COLUMN_NUMBERS)


def _endings(tokens: Tokens, data: Array, last: Array) -> Array:
    """Return the four bytes up to the end of each span, as one number.

    Bytes before the first token of the span's text are read as spaces, since they may belong to the text before it.
    """
    # A token's `last_byte` is the offset in `data` just after it, and its `first_byte` is where it starts.
    byte_offsets = tokens.last_byte[last - 1, None] - _LAST_FOUR_BYTES  # [spans, 4]
    empty_tokens = np.flatnonzero(tokens.stop == 0)
    first_tokens = empty_tokens[tokens.doc[last - 1]] + 1  # of each span's text
    is_in_text = byte_offsets >= tokens.first_byte[first_tokens][:, None]
    endings = np.full(byte_offsets.shape, ord(" "), np.uint8)
    endings[is_in_text] = data[byte_offsets[is_in_text]]
    return endings.view("<u4")[:, 0]  # each row's four bytes, as a little-endian uint32


def words_inside(tokens: Tokens, data: Array, first: Array, last: Array) -> Array:
    """Return [spans, 4] hashes of each span's first token, last token, last four bytes, and number of tokens."""
    features = np.empty((len(first), 4), np.uint64)
    features[:, 0] = tokens.word[first]
    features[:, 1] = tokens.word[last - 1]
    features[:, 2] = _endings(tokens, data, last)
    features[:, 3] = last - first
    # Fibonacci hashing: the product wraps around, and its top 32 bits are the hash.
    return np.asarray((features + _SALTS) * MULTIPLIER >> np.uint64(32))
