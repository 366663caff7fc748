"""The wikifier's statistics of how the wiki's editors use and link each phrase and word.

An article's contribution can be subtracted again, to hold the article out. A key is a normalised phrase in the
dictionary, and a candidate pairs a key with an entity that it may mean. All three go by their numbers in the lexicon,
the language's dictionary. The arrays are:

- `seen` and `linked`, [keys * cases]: the articles that have a key in each letter case, and those that link it.
- `links`, [candidates]: the links from the key to the entity.
- `capitalised`, [candidates]: those of them that are in prose and not in lower case.
- `is_name`, [candidates]: whether the key is the entity's title or one of its redirects.
- `words`: a hash table of several kinds of counts about words. It does not resolve collisions.

A word is given by its 64-bit hash. A bridge is a gap of one or two tokens between capitalised words, such as "de" in
"Charles de Gaulle".
"""

from collections.abc import Mapping

import numpy as np

from mboe_annotate.batches.counters import add_at
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.wifi import neighbours
from mboe_core.native.jit import Array, inlined
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, OPENS_SENTENCE, Tokens

# The kinds of count in the hash table `words`. The first three count a word on one side of a phrase, of a link, and of
# a link to a given entity. The next two count a word's uses inside a sentence, by case. The last two count the bridges
# beside or in a link, and those in a link.
BESIDE_PHRASE, BESIDE_LINK, BESIDE_ENTITY, WORD_IN_LOWER_CASE, WORD_CAPITALISED, BRIDGE, BRIDGE_IN_LINK = range(7)
# The name of an extra array that a large wiki has, which holds the BESIDE_ENTITY counts in place of `words`.
NEIGHBOURS = "neighbours"
# Some articles' contribution: arrays' names, each with the indexes to add 1 at. For NEIGHBOURS, they are hashes.
Tally = list[tuple[str, Array]]
_SALT = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xD6E8FEB86659FD93)


@inlined
def word_hash(what: int, word: np.uint64, side: int, detail: int) -> np.uint64:
    """Return the hash of one counter in the table `words`.

    `what` is the kind of count, such as BESIDE_LINK. `side` is 0 before a phrase and 1 after it. `detail` divides the
    count further: by entity, or by whether the phrase is in lower case.
    """
    return (word ^ (np.uint64(detail) << np.uint64(4) | np.uint64(2 * what + side)) * _SALT) * _MIXER


def word_hashes(what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
    """Return the `word_hash` of each word in an array. No `detail` is the same as a detail of 0."""
    if detail is None:
        return np.asarray((words ^ np.uint64((2 * what + side) * int(_SALT) % (1 << 64))) * _MIXER)
    return np.asarray((words ^ (detail.astype(np.uint64) << 4 | 2 * what + side) * _SALT) * _MIXER)


def bridges(tokens: Tokens) -> tuple[Array, Array]:
    """Return the indexes of the tokens that are in bridges, and their hashes, [2, those tokens].

    The first row hashes the bridge alone, and the second hashes it together with the word before it. A one-token bridge
    gets a different hash after a single letter, so that an initial's full stop is counted apart from other stops.
    """
    is_capital = tokens.shape & HAS_CAPITAL > 0
    word = tokens.word
    is_gap = ~is_capital & (tokens.stop > 0)
    opens = is_capital[:-2] & is_gap[1:-1]
    # A two-token gap before the start of a sentence is no bridge: it is the end of the previous sentence.
    is_inner = tokens.shape & (HAS_CAPITAL | OPENS_SENTENCE) == HAS_CAPITAL
    ones = (opens & is_capital[2:]).nonzero()[0] + 1
    twos = (opens[:-1] & is_gap[2:-1] & is_inner[3:]).nonzero()[0] + 1
    of_ones = word[ones] + (tokens.stop[ones - 1] - tokens.start[ones - 1] == 1)
    of_twos = word[twos] * _SALT + word[twos + 1]
    gaps = np.concatenate([of_ones, of_twos, of_twos])
    before = word[np.concatenate([ones, twos, twos]) - 1]
    return np.concatenate([ones, twos, twos + 1]), np.array([gaps, gaps + before * _MIXER])


class Counts:
    """A language's arrays of counts, with its lexicon and its entity types."""

    def __init__(self, lexicon: Lexicon, arrays: Mapping[str, Array], types: EntityTypes) -> None:
        self.lexicon = lexicon
        self.arrays = arrays
        self.types = types
        self.shift = np.uint64(65 - len(arrays["words"]).bit_length())

    def kinds(self, entities: Array) -> Array:
        """Return each entity's type, as a number of `entity_types.kinds` such as PER."""
        return self.types.kinds(self.lexicon.page_ids[entities])

    def weights(self, candidates: Array) -> Array:
        """Return each candidate's links, plus 1 if its key is a name of the entity. Commonness is the share of this."""
        return np.asarray(self.arrays["links"][candidates] + self.arrays["is_name"][candidates])

    def slots(self, hashes: Array) -> Array:
        """Return each hash's slot in the table `words`, which is its top bits."""
        return (hashes >> self.shift).astype(np.int32)

    def of_words(self, what: int, words: Array, side: int = 0, detail: Array | None = None) -> Array:
        """Return each word's count of the kind `what`. The arguments are those of `word_hash`."""
        hashes = word_hashes(what, words, side, detail)
        if what == BESIDE_ENTITY and NEIGHBOURS in self.arrays:
            return neighbours.counts_of(self.arrays[NEIGHBOURS], hashes).astype(np.float32)
        return self.arrays["words"].take((hashes >> self.shift).view(np.int64)).astype(np.float32)

    def capitalised_share(self, words: Array) -> Array:
        """Return the share of each word's uses inside a sentence that have a capital.

        A word that the wiki lacks gets 1, so it is taken for a name.
        """
        upper = self.of_words(WORD_CAPITALISED, words) + 1
        return np.asarray(upper / (upper + self.of_words(WORD_IN_LOWER_CASE, words)))

    def bridging(self, tokens: Tokens) -> Array:
        """Return, for each token in a bridge, the probability that a link runs across it. Other tokens get 0.

        It is high for "de" and low for "and".
        """
        shares = np.zeros(len(tokens.word), np.float32)
        (places, gaps) = bridges(tokens)
        if len(places):
            # A hash collision can inflate a count, so the linked count is capped at the total.
            in_link = np.minimum(self.of_words(BRIDGE_IN_LINK, gaps), seen := self.of_words(BRIDGE, gaps))
            # The rate after this word is smoothed towards the square of the bridge's overall rate. The square lowers
            # that prior, because "of" owes its overall rate to a few words such as "University".
            shares[places] = (in_link[1] + ((in_link[0] + 0.2) / (seen[0] + 2)) ** 2) / (seen[1] + 1)
        return shares

    def add(self, tally: Tally, times: int = 1) -> None:
        """Add some articles' contribution to the counts. With `times=-1`, subtract it."""
        for name, places in tally:
            if name != NEIGHBOURS:
                add_at(self.arrays[name], places, times)
            elif NEIGHBOURS in self.arrays:
                neighbours.add(self.arrays[NEIGHBOURS], places, times)
            else:
                add_at(self.arrays["words"], self.slots(places), times)
