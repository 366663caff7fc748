"""A small table from pieces of words, such as endings, to numbers. A piece is known by the hash that a token has.

Texts as runs of hashed words: the matcher's tokens, without punctuation.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import MULTIPLIER, scramble, signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import PUNCTUATION, first_unit, kind_of
from mboe_dictionaries.matcher.index import hashes_of
from mboe_dictionaries.matcher.tokens import TOKENS_PER_BYTE, token_buffer, tokenise

ABSENT = 0
SLOTS_PER_PIECE = 3
# A piece's first slot comes from the top bits of a product, which are the best mixed.
SLOT_SHIFT = 40


def word_table(lang: str, values: Mapping[str, int]) -> Array:
    """Each slot is two numbers: a hash, and its value, which is never ABSENT."""
    size = 1 << (SLOTS_PER_PIECE * len(values)).bit_length()
    table = [0, ABSENT] * size
    for hashed, value in zip(hashes_of(lang, pa.array(values, pa.string())).tolist(), values.values(), strict=True):
        slot = ((hashed * int(MULTIPLIER)) >> SLOT_SHIFT) % size
        while table[2 * slot + 1] != ABSENT and table[2 * slot] != hashed:
            slot = (slot + 1) % size
        table[2 * slot : 2 * slot + 2] = hashed, value
    return np.array(table if values else [], np.uint64)


@inlined
def value_of(table: Array, hashed: np.uint64) -> int:
    mask = np.uint64(len(table) - 1)  # Its length is a power of two, so this takes a remainder.
    slot = (hashed * MULTIPLIER) >> np.uint64(SLOT_SHIFT)
    at = (np.uint64(2) * slot) & mask
    while (table[at] != hashed) & (table[at + np.uint64(1)] != ABSENT):
        at = (at + np.uint64(2)) & mask
    return signed(table[at + np.uint64(1)])


class HashedWords(NamedTuple):
    """The words of text `i` are entries `offsets[i]` to `offsets[i + 1]`."""

    hashes: Array
    starts: Array  # in code points
    offsets: Array


@kernel
def _split(alphabet: Array, texts: Strings, tokens: Array, words: HashedWords) -> None:
    total = 0
    for row in range(len(texts.offsets) - 1):
        origin = texts.offsets[row]
        for token in tokens[: tokenise(alphabet, texts.data, origin, texts.offsets[row + 1], tokens)]:
            if kind_of(first_unit(alphabet, decode(texts.data, origin + token.first_byte)[0])[0]) != PUNCTUATION:
                words.hashes[total] = scramble(token.hash)
                words.starts[total] = token.start
                total += 1
        words.offsets[row + 1] = total


def split_words(alphabet: Array, texts: pa.Array | pa.ChunkedArray) -> HashedWords:
    packed = strings.from_arrow(texts)
    room = TOKENS_PER_BYTE * int(packed.offsets[-1] - packed.offsets[0])
    words = HashedWords(np.empty(room, np.uint64), np.empty(room, np.int32), np.zeros(len(texts) + 1, np.int64))
    _split(alphabet, packed, token_buffer(strings.longest(packed)), words)
    return HashedWords(words.hashes[: words.offsets[-1]], words.starts[: words.offsets[-1]], words.offsets)
