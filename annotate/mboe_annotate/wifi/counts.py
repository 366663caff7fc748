"""What the wiki's editors did with each phrase. An article's share can be taken out again, to hold it out."""

from collections.abc import Mapping

import numpy as np

from mboe_annotate.batches.counters import add_at
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.wifi import neighbours
from mboe_core.native.jit import Array, inlined
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, OPENS_SENTENCE, Tokens

# What a slot of the hashed table `words` counts. The first three are for a side, before the phrase or after it.
BESIDE_PHRASE, BESIDE_LINK, BESIDE_ENTITY, WORD_IN_LOWER_CASE, WORD_CAPITALISED, BRIDGE, BRIDGE_IN_LINK = range(7)
# A large wiki has this array too, which counts BESIDE_ENTITY in the place of `words`.
NEIGHBOURS = "neighbours"
Tally = list[tuple[str, Array]]  # the places in each array that one is added to; for NEIGHBOURS, the hashes
_SALT = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xD6E8FEB86659FD93)


@inlined
def word_hash(what: int, word: np.uint64, side: int, detail: int) -> np.uint64:
    return (word ^ (np.uint64(detail) << np.uint64(4) | np.uint64(2 * what + side)) * _SALT) * _MIXER


def word_hashes(what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
    """`word_hash` of each."""
    if detail is None:
        return np.asarray((words ^ np.uint64((2 * what + side) * int(_SALT) % (1 << 64))) * _MIXER)
    return np.asarray((words ^ (detail.astype(np.uint64) << 4 | 2 * what + side) * _SALT) * _MIXER)


def bridges(tokens: Tokens) -> tuple[Array, Array]:
    """The tokens that lie between two words with capitals, alone or in twos. With them come two rows of hashes: of
    each one's gap, and of that with the word before it.

    A gap after a single letter is another, as the stop of an initial is.
    """
    is_capital = tokens.shape & HAS_CAPITAL > 0
    word = tokens.word
    is_gap = ~is_capital & (tokens.stop > 0)
    opens = is_capital[:-2] & is_gap[1:-1]
    # A gap of two tokens before the start of a sentence is the end of another.
    is_inner = tokens.shape & (HAS_CAPITAL | OPENS_SENTENCE) == HAS_CAPITAL
    ones = (opens & is_capital[2:]).nonzero()[0] + 1
    twos = (opens[:-1] & is_gap[2:-1] & is_inner[3:]).nonzero()[0] + 1
    of_ones = word[ones] + (tokens.stop[ones - 1] - tokens.start[ones - 1] == 1)
    of_twos = word[twos] * _SALT + word[twos + 1]
    gaps = np.concatenate([of_ones, of_twos, of_twos])
    before = word[np.concatenate([ones, twos, twos]) - 1]
    return np.concatenate([ones, twos, twos + 1]), np.array([gaps, gaps + before * _MIXER])


class Counts:
    """`seen` and `linked` count articles, for each key in each case. The rest count links or occurrences."""

    def __init__(self, lexicon: Lexicon, arrays: Mapping[str, Array], types: EntityTypes) -> None:
        self.lexicon = lexicon
        self.arrays = arrays
        self.types = types
        self.shift = np.uint64(65 - len(arrays["words"]).bit_length())

    def kinds(self, entities: Array) -> Array:
        return self.types.kinds(self.lexicon.page_ids[entities])

    def weights(self, candidates: Array) -> Array:
        """What commonness is the share of."""
        return np.asarray(self.arrays["links"][candidates] + self.arrays["is_name"][candidates])

    def slots(self, hashes: Array) -> Array:
        return (hashes >> self.shift).astype(np.int32)

    def of_words(self, what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
        hashes = word_hashes(what, words, side, detail)
        if what == BESIDE_ENTITY and NEIGHBOURS in self.arrays:
            return neighbours.counts_of(self.arrays[NEIGHBOURS], hashes).astype(np.float32)
        return self.arrays["words"].take((hashes >> self.shift).view(np.int64)).astype(np.float32)

    def capitalised_share(self, words: Array) -> Array:
        """How often words have a capital inside a sentence. One that the wiki lacks is taken for a name."""
        upper = self.of_words(WORD_CAPITALISED, words) + 1
        return np.asarray(upper / (upper + self.of_words(WORD_IN_LOWER_CASE, words)))

    def bridging(self, tokens: Tokens) -> Array:
        """For a token between two capitalised words, how often a link runs across it: "de" often, "and" seldom."""
        shares = np.zeros(len(tokens.word), np.float32)
        (places, gaps) = bridges(tokens)
        if len(places):
            # A slot of the table may count other things too.
            in_link = np.minimum(self.of_words(BRIDGE_IN_LINK, gaps), seen := self.of_words(BRIDGE, gaps))
            # "Of" owes its share to a few words such as "University", so after any other word that is squared.
            shares[places] = (in_link[1] + ((in_link[0] + 0.2) / (seen[0] + 2)) ** 2) / (seen[1] + 1)
        return shares

    def add(self, tally: Tally, times: int = 1) -> None:
        for name, places in tally:
            if name != NEIGHBOURS:
                add_at(self.arrays[name], places, times)
            elif NEIGHBOURS in self.arrays:
                neighbours.add(self.arrays[NEIGHBOURS], places, times)
            else:
                add_at(self.arrays["words"], self.slots(places), times)
