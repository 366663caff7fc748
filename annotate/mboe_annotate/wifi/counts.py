"""The wikifier's statistics of how the wiki's editors use and link each phrase, word and entity.

A *key* is a normalised phrase in the dictionary, and a *sense* pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon. A word is given by its 64-bit hash. A *bridge* is a gap of one or two tokens between
capitalised words, such as "de" in "Charles de Gaulle". `training/` makes the counts.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mboe_annotate.entity_types.kinds import COMMON
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_core.native.hashing import MULTIPLIER, signed
from mboe_core.native.jit import Array, inlined
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, OPENS_SENTENCE, Tokens

# The kinds of count in the hash table `words`. The first three count a word on one side of a phrase, of a link, and of
# a link to a given entity. The next two count a word's uses inside a sentence, by case. The last two count the bridges
# beside or in a link, and those in a link.
BESIDE_PHRASE, BESIDE_LINK, BESIDE_ENTITY, WORD_IN_LOWER_CASE, WORD_CAPITALISED, BRIDGE, BRIDGE_IN_LINK = range(7)
# The kinds of count in `suffixes`: the links in which a word follows an organisation's name, and those of them that
# lead to that organisation, as "Microsoft Corporation" does.
AFTER_NAME, AFTER_SAME_NAME = range(2)
LEFT, RIGHT = range(2)  # the sides of a phrase
# An entry of `neighbours` has the top 40 bits of a hash, and then a count in these bits.
NEIGHBOUR_COUNT = np.uint64((1 << 24) - 1)
_MIXER = np.uint64(0xD6E8FEB86659FD93)


class Counts(NamedTuple):
    """The arrays of counts, which are saved under these names. The hash tables do not resolve collisions."""

    seen: Array  # [keys * cases]: the articles that have a key in each letter case
    linked: Array  # [keys * cases]: those of them that link it
    links: Array  # [senses]: the links from the key to the entity
    capitalised: Array  # [senses]: those of them that are in prose and not in lower case
    is_name: Array  # [senses]: whether the key is the entity's title or one of its redirects
    words: Array  # a hash table of several kinds of counts about words
    suffixes: Array  # a hash table of the words that follow names inside links
    neighbours: Array  # a large wiki's BESIDE_ENTITY counts, sorted by hash, which would crowd `words`; else empty

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Counts":
        """Return read-only views of the arrays."""
        return cls._make(readonly(arrays[name]) for name in cls._fields)


COUNT_TYPES = dict.fromkeys(Counts._fields, np.int32) | {"is_name": np.bool_, "neighbours": np.uint64}


class Graph(NamedTuple):
    """The link graph: for each entity its *inlinks*, the articles that link to it, which are numbered at random.

    Entity `e` has `degree[e]` inlinks, of which the first are `inlinks[inlink_starts[e]:inlink_starts[e + 1]]`.
    """

    inlinks: Array
    inlink_starts: Array
    degree: Array
    node_count: int
    hidden: Array  # in training, whether each node is held out; else empty

    @classmethod
    def of(cls, saved: Mapping[str, Array]) -> "Graph":
        """Return read-only views of the saved arrays, with no node held out."""
        inlinks, inlink_starts, degree, hidden = (readonly(saved[name]) for name in GRAPH_TYPES)
        return cls(inlinks, inlink_starts, degree, len(hidden), hidden[:0])


# The saved arrays. `hidden` is all false, and has an entry for each node.
GRAPH_TYPES = {"inlinks": np.int32, "inlink_starts": np.int64, "degree": np.int32, "hidden": np.bool_}


class Senses(NamedTuple):
    """The dictionary's senses, and what is known of their entities.

    Key `k` has the senses from `starts[k]` to `starts[k + 1]`, the most common first.
    """

    starts: Array  # [keys + 1]
    entity: Array  # [senses]
    kinds: Array  # [entities]: each one's type, such as PER
    describes_people: Array  # [entities]: the share of its links that are in the leads of biographies, in 255ths

    @classmethod
    def of(cls, lexicon: Lexicon, types: EntityTypes) -> "Senses":
        kinds = types.by_entity("kinds", lexicon.page_ids, missing=COMMON)
        describes_people = types.by_entity("describes_people", lexicon.page_ids, missing=0)
        return cls(lexicon.candidates.starts, lexicon.candidates.entity, kinds, describes_people)


@inlined
def word_hash(what: int, word: np.uint64, side: int, detail: int) -> np.uint64:
    """Return the hash of one counter.

    `what` is the kind of count, such as BESIDE_LINK, and `side` is LEFT or RIGHT. `detail` divides the count further:
    by entity, or by whether the phrase is in lower case.
    """
    return (word ^ (np.uint64(detail) << np.uint64(4) | np.uint64(2 * what + side)) * MULTIPLIER) * _MIXER


@inlined
def slot_of(table: Array, hashed: np.uint64) -> int:
    """Return a hash's slot in a table. If the table's length is a power of two, that is the hash's top bits."""
    return signed((hashed >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32))


@inlined
def count_of(table: Array, what: int, word: np.uint64, side: int, detail: int) -> float:
    """Return one counter of a hash table. The other arguments are those of `word_hash`."""
    return float(table[slot_of(table, word_hash(what, word, side, detail))])


@inlined
def first_not_below(ordered: Array, value: np.uint64 | int) -> int:
    """Return the position of the first element of a sorted array that is at least `value`, by binary search."""
    low = 0
    remaining = len(ordered)
    while remaining > 1:
        half = remaining // 2
        low += half * (ordered[low + half - 1] < value)
        remaining -= half
    return low + (remaining > 0 and ordered[low] < value)


@inlined
def links_beside(counts: Counts, word: np.uint64, side: int, entity: int) -> float:
    """Return how many links to an entity have a word on one side."""
    if not len(counts.neighbours):
        return count_of(counts.words, BESIDE_ENTITY, word, side, entity)
    hashed = word_hash(BESIDE_ENTITY, word, side, entity)
    found = counts.neighbours[
        min(first_not_below(counts.neighbours, hashed & ~NEIGHBOUR_COUNT), len(counts.neighbours) - 1)
    ]
    # The XOR fits in the count's bits only if the top 40 bits match.
    return float(found & NEIGHBOUR_COUNT) if found ^ hashed <= NEIGHBOUR_COUNT else 0.0


@inlined
def capitalised_share(words: Array, word: np.uint64) -> float:
    """Return the share of a word's uses inside a sentence that have a capital. A word that the wiki lacks gets 1."""
    upper = count_of(words, WORD_CAPITALISED, word, LEFT, 0) + 1
    return upper / (upper + count_of(words, WORD_IN_LOWER_CASE, word, LEFT, 0))


@inlined
def bridge_after(tokens: Tokens, capital: int) -> tuple[int, np.uint64, np.uint64]:
    """Return the length of the bridge that follows a capitalised token, or 0, and two hashes of that bridge.

    The first is of the bridge alone, and the second takes in the word before it. A one-token bridge gets a different
    hash after a single letter, so that an initial's full stop is counted apart from other stops.
    """
    gap = capital + 1
    length = 0
    alone = np.uint64(0)
    if tokens.stop[gap] > 0 and not tokens.shape[gap] & HAS_CAPITAL:
        if tokens.shape[gap + 1] & HAS_CAPITAL:
            length = 1
            alone = tokens.word[gap] + np.uint64(tokens.stop[capital] - tokens.start[capital] == 1)
        # A two-token gap before the start of a sentence is no bridge: it is the end of the previous sentence.
        elif tokens.stop[gap + 1] > 0 and tokens.shape[gap + 2] & (HAS_CAPITAL | OPENS_SENTENCE) == HAS_CAPITAL:
            length = 2
            alone = tokens.word[gap] * MULTIPLIER + tokens.word[gap + 1]
    return length, alone, alone + tokens.word[capital] * _MIXER


@inlined
def bridging_probability(words: Array, alone: np.uint64, after_word: np.uint64) -> float:
    """Return the probability that a link runs across a bridge, given its hashes. It is high for "de", low for "and"."""
    seen = count_of(words, BRIDGE, alone, LEFT, 0)
    seen_here = count_of(words, BRIDGE, after_word, LEFT, 0)
    # A hash collision can inflate a count, so the linked count is capped at the total.
    in_link = min(count_of(words, BRIDGE_IN_LINK, alone, LEFT, 0), seen)
    in_link_here = min(count_of(words, BRIDGE_IN_LINK, after_word, LEFT, 0), seen_here, in_link)
    # The rate after this word is smoothed towards the square of the bridge's overall rate. The square lowers that
    # prior, because "of" owes its overall rate to a few words such as "University".
    return (in_link_here + (in_link / (seen + 1)) ** 2) / (seen_here + 1)


@inlined
def suffix_probability(suffixes: Array, word: np.uint64, own_links: float) -> float:
    """Return the probability that a name with this word after it still means the same, as with "Inc".

    `own_links` counts the links that have the word alone as a name, which it may be here too: "Arsenal, Chelsea".
    """
    seen = count_of(suffixes, AFTER_NAME, word, RIGHT, 0)
    return min(count_of(suffixes, AFTER_SAME_NAME, word, RIGHT, 0), seen) / (seen + own_links + 2)
