"""What the wiki's editors did with each phrase. An article's share can be taken out again, to hold it out."""

from collections.abc import Mapping

import numpy as np

from mboe_annotate.counters import add_at
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.wifi import neighbours
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, Tokens

# What a slot of the hashed table `words` counts. The first three are for a side, before the phrase or after it.
BESIDE_PHRASE, BESIDE_LINK, BESIDE_ENTITY, WORD_IN_LOWER_CASE, WORD_CAPITALISED, BRIDGE, BRIDGE_IN_LINK = range(7)
# A large wiki has this array too, which counts BESIDE_ENTITY in the place of `words`.
NEIGHBOURS = "neighbours"
Tally = list[tuple[str, Array]]  # the places in each array that one is added to; for NEIGHBOURS, the hashes


@inlined
def word_hash(what: int, word: np.uint64, side: int, detail: int) -> np.uint64:
    salt = np.uint64(detail) << np.uint64(4) | np.uint64(2 * what + side)
    return (word ^ salt * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xD6E8FEB86659FD93)


@kernel
def _hash_words(what: int, words: Array, side: int, details: Array, out: Array) -> None:
    for at, word in enumerate(words):
        out[at] = word_hash(what, word, side, details[at])


def word_hashes(what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
    details = np.zeros(len(words), np.int32) if detail is None else detail.astype(np.int32)
    out = np.empty(len(words), np.uint64)
    _hash_words(what, readonly(words), side, details, out)
    return out


def is_bridge(tokens: Tokens) -> Array:
    is_capital = tokens.shape & HAS_CAPITAL > 0
    return np.asarray(~is_capital & (tokens.stop > 0) & np.roll(is_capital, 1) & np.roll(is_capital, -1))


class Counts:
    """`seen` and `linked` count articles, for each key in each case. The rest count links or occurrences."""

    def __init__(self, lexicon: Lexicon, arrays: Mapping[str, Array], types: EntityTypes) -> None:
        self.lexicon, self.arrays, self.types = lexicon, arrays, types
        self.shift = np.uint64(65 - len(arrays["words"]).bit_length())

    def slots(self, hashes: Array) -> Array:
        return (hashes >> self.shift).astype(np.int32)

    def of_words(self, what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
        hashes = word_hashes(what, words, side, detail)
        if what == BESIDE_ENTITY and NEIGHBOURS in self.arrays:
            return neighbours.counts_of(self.arrays[NEIGHBOURS], hashes).astype(np.float32)
        return np.asarray(self.arrays["words"][self.slots(hashes)], np.float32)

    def capitalised_share(self, words: Array) -> Array:
        """How often words have a capital inside a sentence. One that the wiki lacks is taken for a name."""
        upper = self.of_words(WORD_CAPITALISED, words) + 1
        return np.asarray(upper / (upper + self.of_words(WORD_IN_LOWER_CASE, words)))

    def bridging(self, tokens: Tokens) -> Array:
        """For a token between two capitalised words, how often a link runs across it: "de" often, "and" seldom."""
        shares, words = np.zeros(len(tokens.word), np.float32), tokens.word[bridges := is_bridge(tokens)]
        shares[bridges] = (self.of_words(BRIDGE_IN_LINK, words) + 0.2) / (self.of_words(BRIDGE, words) + 2)
        return shares

    def add(self, tally: Tally, times: int = 1) -> None:
        for name, places in tally:
            if name != NEIGHBOURS:
                add_at(self.arrays[name], places, times)
            elif NEIGHBOURS in self.arrays:
                neighbours.add(self.arrays[NEIGHBOURS], places, times)
            else:
                add_at(self.arrays["words"], self.slots(places), times)
