"""Two tools that know a word only by the tokeniser's hash of it.

- `word_table` and `value_of` are a small hash table from pieces of words, such as endings or particles, to numbers. It
  uses open addressing with linear probing, in one uint64 array: slot `s` has a piece's hash at `2 * s`, and its value
  at `2 * s + 1`. The hash is unscrambled, as a token's `hash` is.
- `split_words` turns texts into sequences of hashed words, which are the matcher's tokens without the punctuation.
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

ABSENT = 0  # the value of an empty slot, and so of a piece that the table lacks
SLOTS_PER_PIECE = 3  # at least, since the number of slots is rounded up to a power of two
# Multiplicative hashing: a piece's first slot comes from the top bits of `hash * MULTIPLIER`, which are the best mixed.
SLOT_SHIFT = 40


def word_table(lang: str, values: Mapping[str, int]) -> Array:
    """Build a hash table from pieces of words to their values, none of which may be ABSENT.

    With no pieces, the array is empty, and must not be given to `value_of`.
    """
    slot_count = 1 << (SLOTS_PER_PIECE * len(values)).bit_length()
    table = [0, ABSENT] * slot_count
    pieces = pa.array(values, pa.string())  # the mapping's keys
    hashes = hashes_of(lang, pieces).tolist()  # as the tokeniser would hash them, after folding for this language
    for piece_hash, value in zip(hashes, values.values(), strict=True):
        slot = ((piece_hash * int(MULTIPLIER)) >> SLOT_SHIFT) % slot_count
        while table[2 * slot + 1] != ABSENT and table[2 * slot] != piece_hash:
            slot = (slot + 1) % slot_count
        table[2 * slot : 2 * slot + 2] = piece_hash, value
    return np.array(table if values else [], np.uint64)


@inlined
def value_of(table: Array, piece_hash: np.uint64) -> int:
    """Return the value of the piece with this hash in a `word_table`, or ABSENT."""
    mask = np.uint64(len(table) - 1)  # The length is a power of two, so `& mask` wraps a position around.
    slot = (piece_hash * MULTIPLIER) >> np.uint64(SLOT_SHIFT)
    position = (np.uint64(2) * slot) & mask
    while (table[position] != piece_hash) & (table[position + np.uint64(1)] != ABSENT):
        position = (position + np.uint64(2)) & mask
    return signed(table[position + np.uint64(1)])


class HashedWords(NamedTuple):
    """The words of some texts, in CSR layout: text `i` has the entries from `offsets[i]` up to `offsets[i + 1]`."""

    hashes: Array  # [words]
    starts: Array  # [words]: in code points, from the start of the word's text
    offsets: Array  # [texts + 1]


@kernel
def _write_words(alphabet: Array, texts: Strings, tokens: Array, words: HashedWords) -> None:
    """Fill `words` with each text's tokens that are not punctuation. `tokens` is scratch space."""
    total = 0
    for row in range(len(texts.offsets) - 1):
        text_offset = texts.offsets[row]
        token_count = tokenise(alphabet, texts.data, text_offset, texts.offsets[row + 1], tokens)
        for token in tokens[:token_count]:
            first_point = decode(texts.data, text_offset + token.first_byte)[0]
            # A *unit* is a folded character, packed with its kind, such as PUNCTUATION. Folding may give several.
            unit = first_unit(alphabet, first_point)[0]
            if kind_of(unit) != PUNCTUATION:
                words.hashes[total] = scramble(token.hash)
                words.starts[total] = token.start
                total += 1
        words.offsets[row + 1] = total


def split_words(alphabet: Array, texts: pa.Array | pa.ChunkedArray) -> HashedWords:
    """Return the hashed words of each text. `alphabet` says how characters fold (see `alphabet.py`)."""
    packed = strings.from_arrow(texts)
    # The most tokens that texts of this many bytes can have.
    room = TOKENS_PER_BYTE * int(packed.offsets[-1] - packed.offsets[0])
    words = HashedWords(np.empty(room, np.uint64), np.empty(room, np.int32), np.zeros(len(texts) + 1, np.int64))
    _write_words(alphabet, packed, token_buffer(strings.longest(packed)), words)
    word_count = words.offsets[-1]
    return HashedWords(words.hashes[:word_count], words.starts[:word_count], words.offsets)
