"""The words on either side of a span and in it, hashed alike when types are fitted and when they are used."""

import numpy as np

from mboe_core.arrays import Array
from mboe_dictionaries.matcher.occurrences import Tokens

WORDS = ("before", "two_before", "after", "two_after")
BEFORE, TWO_BEFORE, AFTER, TWO_AFTER = _PLACES = np.arange(len(WORDS), dtype=np.uint32)


def words_beside(tokens: Tokens, first: Array, last: Array) -> Array:
    """For each span, the hashes of WORDS: the one and the two tokens on each side."""
    at = np.empty((len(first), len(WORDS)), np.intp)
    at[:, BEFORE] = first - 1
    at[:, TWO_BEFORE] = first - 2
    at[:, AFTER] = last
    at[:, TWO_AFTER] = last + 1
    # Half of a token's hash, or 0 for one in another text.
    hashes = (tokens.word.take(at, mode="clip") >> np.uint64(32)).astype(np.uint32)
    hashes *= tokens.doc.take(at, mode="clip") == tokens.doc[first, None]
    hashes[:, 1::2] = hashes[:, 1::2] * np.uint32(31) + hashes[:, ::2]
    # The same word has another hash in each of the four places.
    return np.asarray(hashes * np.uint32(len(WORDS)) + _PLACES)


def _endings(tokens: Tokens, data: Array, last: Array) -> Array:
    """Return the four bytes up to the end of each span, as one number.

    `data` holds all the texts end to end, so whatever lies before a text's first token is read as spaces.
    """
    places = tokens.last_byte[last - 1, None] - _ENDING
    empty_tokens = np.flatnonzero(tokens.stop == 0)
    text_starts = tokens.first_byte[empty_tokens[tokens.doc[last - 1]] + 1]
    is_in_text = places >= text_starts[:, None]
    endings = np.full(places.shape, ord(" "), np.uint8)
    endings[is_in_text] = data[places[is_in_text]]
    return endings.view("<u4")[:, 0]


def words_inside(tokens: Tokens, data: Array, first: Array, last: Array) -> Array:
    """For each span, hashes of its first token, of its last, of its last four bytes, and of its number of tokens."""
    hashes = np.empty((len(first), 4), np.uint64)
    hashes[:, 0] = tokens.word[first]
    hashes[:, 1] = tokens.word[last - 1]
    hashes[:, 3] = last - first
    hashes[:, 2] = _endings(tokens, data, last)
    return np.asarray((hashes + _SALTS) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32))


_ENDING = np.arange(1, 5)
_SALTS = np.arange(4, dtype=np.uint64) << np.uint64(40)
