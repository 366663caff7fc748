"""A small table from pieces of words, such as endings, to numbers. A piece is known by the hash that a token has."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from mboe_core.native.hashing import MULTIPLIER, signed
from mboe_core.native.jit import Array, inlined
from mboe_dictionaries.matcher.index import hashes_of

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
