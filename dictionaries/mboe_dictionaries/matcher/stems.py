"""The index of keys by their stems, and the ways to split a word into a stem and an ending.

This lets the matcher find a *word form*: a key (a phrase that the dictionary knows) with a prefix or with other
endings, such as "Берлине" for "Берлин". There is no stemmer. A build learns the language's affixes from its links.

Each word of a key loses the longest ending that keys may have, and the key is indexed once, by the hash of its stems. A
word of a text is tried with every ending that it has, and with none (see `word_forms.py`). When the stems are equal,
`Affixes.allowed` says whether each of the text's endings may take the place of the key's.

No substring is ever made. Hashes are polynomial, modulo 2**64 (see `tokens.py`), and a piece's *multiplier* is
MULTIPLIER to the power of its length. So `hash(word) = hash(stem) * multiplier(ending) + hash(ending)`, and the stem's
hash follows by subtracting, and multiplying by the modular inverse. Characters are hashed as the *units* that they fold
to in the loose alphabet, where a name's spelling variants are equal (see `alphabet.py`). A unit packs a code point
(POINT_MASK), flags and a kind: WORD is a letter or digit of a script with spaces, MARK belongs to the character before
it, and IGNORABLE is an accent or an invisible character.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import INVERSE, MULTIPLIER, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import character_before, decode
from mboe_dictionaries.matcher.alphabet import (
    COMBINING,
    HAS_NEXT,
    IGNORABLE,
    MARK,
    POINT_MASK,
    WORD,
    build_loose_alphabet,
    composed_letter,
    first_unit,
    kind_of,
)
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of, word_table
from mboe_dictionaries.matcher.index import add_to_filter, bucket, loose_hash_of
from mboe_dictionaries.matcher.tokens import extend_with_unit, token_buffer, tokenise

MIN_STEM = 3  # in characters
MAX_ENDING = 8  # in characters
MAX_SPLITS = 6  # of one word, counting the whole word with no ending

# Endings are numbered from 1, and 0 is no ending. The endings that keys may have come first. A phrase's endings are
# packed into one uint64, which so holds those of its last four tokens, with the last in the lowest bits.
ENDING_BITS = 16
ENDING_MASK = (1 << ENDING_BITS) - 1
# In a table of affixes, the value of a piece that is only the end of an ending or the start of a prefix. It tells a
# search that reads one character at a time to go on.
PARTIAL_AFFIX = ENDING_MASK

# A key's traits. The first two are its kind, which decides the changes of ending that it allows.
OF_NAME = 1  # the key is a page's own name
OF_ANCHOR = 2  # the key is only the text of some links
NEEDS_CAPITAL = 4  # every link to its pages starts with a capital, so a word form must too
IS_DOUBTFUL = 8  # it is one word, and its most common page has a longer title, so its sense depends on the context

# One way to split a word: the hash and the multiplier of the stem, and the number of the ending.
SPLIT = np.dtype([("hash", np.uint64), ("multiplier", np.uint64), ("ending", np.uint64)])


# The last few characters of a token, which may be an ending.
TAIL = np.dtype(
    [
        ("hash", np.uint64),
        ("multiplier", np.uint64),
        ("inverse", np.uint64),  # of that multiplier
        ("token", np.uint32),
        ("first_byte", np.uint32),
        ("accent", np.uint32),  # the unit of an accent whose base letter is still to be read
        ("ending", np.uint32),  # its number as an ending, or PARTIAL_AFFIX, or ABSENT if no ending ends that way
    ]
)


class Splits(NamedTuple):
    """The splits of some consecutive tokens."""

    records: Array  # SPLIT records, [tokens, MAX_SPLITS], flattened
    counts: Array  # [tokens]: how many splits each has
    tails: Array  # [tokens]: scratch space

    @classmethod
    def with_room(cls, token_count: int) -> "Splits":
        records = np.empty(token_count * MAX_SPLITS, SPLIT)
        return cls(records, np.empty(token_count, np.int64), np.empty(token_count, TAIL))


class Affixes(NamedTuple):
    """A language's prefixes and endings. The fields' names are also their names in the store."""

    prefixes: Array  # a `word_table` that gives 1 for a prefix, or PARTIAL_AFFIX
    endings: Array  # a `word_table` that gives an ending's number, or PARTIAL_AFFIX
    # [endings of keys, all endings], flattened: the kinds of key (OF_NAME, OF_ANCHOR) in which the column's ending may
    # replace the row's.
    allowed: Array
    ending_counts: Array  # the shape of `allowed`


class Stems(NamedTuple):
    """The index of keys by their stems. The fields' names are also their names in the store.

    It has an *entry* for each indexed phrase. Entries are sorted by the hash of their stems, and then with the most
    linked first. The Bloom filter and the directory work as in the index of keys (see `index.py`).
    """

    stem_filter: Array  # the words of the Bloom filter
    stem_directory: Array  # [buckets + 1]: the first entry of each bucket
    stem_forms: Array  # [entries]: the loose hash of the stems
    stem_endings: Array  # [entries]: the packed numbers of the endings that were cut off
    stem_keys: Array  # [entries]: the key's number
    stem_links: Array  # [entries]: how often the key is linked
    stem_traits: Array  # [entries]: flags such as OF_NAME


def no_word_forms() -> dict[str, Array]:
    """Return the empty arrays of `Affixes` and `Stems`, by name, for a language that has no word forms."""
    hashes = np.empty(0, np.uint64)
    numbers = np.empty(0, np.int32)
    flags = np.empty(0, np.uint8)
    affixes = Affixes(prefixes=hashes, endings=hashes, allowed=flags, ending_counts=np.empty(0, np.int64))
    stems = Stems(
        stem_filter=hashes,
        stem_directory=numbers,
        stem_forms=hashes,
        stem_endings=hashes,
        stem_keys=numbers,
        stem_links=numbers,
        stem_traits=flags,
    )
    return affixes._asdict() | stems._asdict()


def _replacements_by_ending(changes: Mapping[tuple[str, str], int]) -> dict[str, dict[str, int]]:
    """For each ending that a key may have, return the endings that may replace it, and in which kinds of key.

    The empty ending is first. A key loses its longest ending, which may be longer than the part that changes. So a
    change from "a" to "y" also lets the ending "ka" become "ky".
    """
    changes_by_ending: dict[str, list[tuple[str, int]]] = {"": []}
    for (old, new), kinds in sorted(changes.items()):
        changes_by_ending.setdefault(old, []).append((new, kinds))

    replacements = {}
    for key_ending in changes_by_ending:
        kinds_by_ending = {key_ending: OF_NAME | OF_ANCHOR}  # An ending may always stay as it is.
        for unchanged_length in range(len(key_ending) + 1):
            for new, kinds in changes_by_ending.get(key_ending[unchanged_length:], ()):
                text_ending = key_ending[:unchanged_length] + new
                kinds_by_ending[text_ending] = kinds_by_ending.get(text_ending, 0) | kinds
        replacements[key_ending] = kinds_by_ending
    return replacements


def build_affixes(lang: str, prefixes: Sequence[str], changes: Mapping[tuple[str, str], int]) -> Affixes:
    """Compile a language's prefixes and changes of ending.

    `changes` maps a key's ending and the ending that replaces it in a text to the kinds of key (OF_NAME, OF_ANCHOR)
    that allow the change. For example, `("а", "ы")` turns "Москва" into "Москвы".
    """
    replacements = _replacements_by_ending(changes)
    text_endings = {ending for row in replacements.values() for ending in row if len(ending) <= MAX_ENDING}
    all_endings = [*replacements, *sorted(text_endings - set(replacements))]
    # An ending's number must be below PARTIAL_AFFIX, so any further endings are left out.
    numbers = {ending: number for number, ending in enumerate(all_endings[:PARTIAL_AFFIX])}

    allowed = np.zeros((len(replacements), len(numbers)), np.uint8)
    for allowed_row, kinds_by_ending in zip(allowed, replacements.values(), strict=True):
        numbered = [ending for ending in kinds_by_ending if ending in numbers]
        allowed_row[[numbers[ending] for ending in numbered]] = [kinds_by_ending[ending] for ending in numbered]

    del numbers[""]  # Its number, 0, means ABSENT in a table.
    partial_endings = {ending[start:]: PARTIAL_AFFIX for ending in numbers for start in range(1, len(ending))}
    partial_prefixes = {prefix[:stop]: PARTIAL_AFFIX for prefix in prefixes for stop in range(1, len(prefix))}
    return Affixes(
        prefixes=word_table(lang, partial_prefixes | dict.fromkeys(prefixes, 1)),
        endings=word_table(lang, partial_endings | numbers),
        allowed=allowed.ravel(),
        ending_counts=np.array(allowed.shape, np.int64),
    )


@inlined
def hash_character(alphabet: Array, point: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Return a character's hash, its multiplier, and the modular inverse of that multiplier.

    Appending the character turns a hash `h` into `h * multiplier + hash`. An ignorable character gives (0, 1, 1).
    """
    unit, unit_position = first_unit(alphabet, point)
    state = np.uint64(0)
    multiplier = np.uint64(1)
    inverse = np.uint64(1)
    # A character may fold to several units, which lie side by side in the alphabet. All but the last have HAS_NEXT.
    while kind_of(unit) != IGNORABLE:
        state = extend_with_unit(state, unit, unit & POINT_MASK)
        if not unit & COMBINING:  # a combining mark is added to a hash without multiplying it
            multiplier = multiplier * MULTIPLIER
            inverse = inverse * INVERSE
        if not unit & HAS_NEXT:
            break
        unit_position += 1
        unit = alphabet[unit_position]
    return state, multiplier, inverse


@inlined
def _read_backwards(alphabet: Array, text: Array, tail: Any) -> int:
    """Put the character before a TAIL in front of it, and return that character's kind."""
    first_byte = character_before(text, signed(tail.first_byte))
    tail.first_byte = first_byte
    point = decode(text, first_byte)[0]
    unit = first_unit(alphabet, point)[0]
    if kind_of(unit) == WORD and not (tail.accent or unit & HAS_NEXT):
        # The fast path, for a letter of one unit, whose hash is its code point plus 1.
        tail.hash += np.uint64((unit & POINT_MASK) + 1) * tail.multiplier
        tail.multiplier *= MULTIPLIER
        tail.inverse *= INVERSE
    elif kind_of(unit) == IGNORABLE:
        # An accent or an invisible character has no hash of its own, but may change the letter before it.
        tail.accent = unit
    elif kind_of(unit) == WORD or kind_of(unit) == MARK:
        # The letter that the accent makes of this one, as ñ of n, or 0 if they make none.
        accented = composed_letter(alphabet, signed(tail.accent), unit & POINT_MASK) if tail.accent else 0
        letter_hash, letter_multiplier, letter_inverse = hash_character(alphabet, accented or point)
        tail.hash += letter_hash * tail.multiplier
        tail.multiplier *= letter_multiplier
        tail.inverse *= letter_inverse
        tail.accent = 0
    return kind_of(unit)


@routine
def split_endings(alphabet: Array, endings: Array, text: Array, tokens: Array, splits: Splits) -> None:
    """Write each way to split each of the tokens into a stem and an ending to `splits`.

    A token's first split is the whole token, and each later one has a longer ending. `endings` is the table of
    `Affixes`, and `text` is the UTF-8 that the tokens came from. All the tokens are read backwards together, one
    character at a time, so that the end of a word's endings is no branch to mispredict.
    """
    tail_count = np.uint64(0)
    for number, token in enumerate(tokens):
        whole = splits.records[np.uint64(number * MAX_SPLITS)]
        whole.hash = token.hash
        whole.multiplier = token.multiplier
        whole.ending = 0
        splits.counts[number] = 1
        tail = splits.tails[tail_count]
        tail.token = number
        tail.first_byte = token.last_byte
        tail.accent = tail.hash = 0
        tail.multiplier = tail.inverse = 1
        tail_count += np.uint64(token.stop - token.start > MIN_STEM)

    length = 0  # of the tails, in characters
    while tail_count and len(endings):  # A language with no word forms has an empty table of endings.
        length += 1
        for tail in splits.tails[:tail_count]:
            kind = _read_backwards(alphabet, text, tail)
            # No other kind of character, such as punctuation or Chinese, can be part of an ending.
            if kind == WORD or kind == MARK:  # noqa: SIM109
                tail.ending = value_of(endings, tail.hash)
            else:
                tail.ending = PARTIAL_AFFIX if kind == IGNORABLE else ABSENT
        tails = splits.tails[:tail_count]
        tail_count = np.uint64(0)
        for tail in tails:
            token = tokens[tail.token]
            count = splits.counts[tail.token]
            split = splits.records[np.uint64(tail.token * MAX_SPLITS + count)]
            split.hash = (token.hash - tail.hash) * tail.inverse
            split.multiplier = token.multiplier * tail.inverse
            split.ending = tail.ending
            count += (tail.ending != ABSENT) & (tail.ending != PARTIAL_AFFIX)
            splits.counts[tail.token] = count
            goes_on = (tail.ending != ABSENT) & (count < MAX_SPLITS) & (token.stop - token.start - length > MIN_STEM)
            splits.tails[tail_count] = tail
            tail_count += np.uint64(goes_on)


@routine
def push_ending(endings: np.uint64, ending: np.uint64) -> np.uint64:
    """Return a phrase's packed endings with one more token's. The ending of the fifth token from the end drops out."""
    return endings << np.uint64(ENDING_BITS) | ending


@inlined
def endings_are_allowed(affixes: Affixes, key_endings: np.uint64, text_endings: np.uint64, traits: int) -> bool:
    """Return whether each of a text's packed endings may replace the key's ending of the same token.

    `traits` are the key's. Every change must be allowed for the key's kind.
    """
    mask = np.uint64(ENDING_MASK)
    row_length = np.uint64(affixes.ending_counts[1])
    kinds = traits & (OF_NAME | OF_ANCHOR)
    while key_endings | text_endings:
        # Keep the kinds that allow this token's change. The shifts then bring down the previous token's endings.
        kinds &= affixes.allowed[(key_endings & mask) * row_length + (text_endings & mask)]
        key_endings = key_endings >> np.uint64(ENDING_BITS)
        text_endings = text_endings >> np.uint64(ENDING_BITS)
    return kinds != 0


@routine
def _stem_tokens(alphabet: Array, affixes: Affixes, key: Array, tokens: Array, splits: Splits) -> tuple[int, np.uint64]:
    """Fill `tokens` with the stems of a key's words. Return the number of tokens, and their packed endings.

    `key` is UTF-8, and `splits` is scratch space.
    """
    count = tokenise(alphabet, key, 0, len(key), tokens)
    endings = np.uint64(0)
    split_endings(alphabet, affixes.endings, key, tokens[:count], splits)
    for number, token in enumerate(tokens[:count]):
        # Choose the longest of the endings that keys may have, which are those with a row in `allowed`.
        for split in splits.records[number * MAX_SPLITS :][: splits.counts[number]][::-1]:
            if signed(split.ending) < affixes.ending_counts[0] or not split.ending:
                token.hash = split.hash
                token.multiplier = split.multiplier
                endings = push_ending(endings, split.ending)
                break
    return count, endings


@kernel
def _hash_stems(
    alphabet: Array, affixes: Affixes, keys: Strings, scratch: tuple[Array, Splits], bloom_filter: Array, out: Array
) -> None:
    """Add each key's stems to the Bloom filter, and write their hash to `out[0]` and the packed endings to `out[1]`."""
    tokens, splits = scratch
    for row in range(out.shape[1]):
        key = keys.data[keys.offsets[row] : keys.offsets[row + 1]]
        count, out[1, row] = _stem_tokens(alphabet, affixes, key, tokens, splits)
        out[0, row] = loose_hash_of(tokens, count)
        add_to_filter(bloom_filter, tokens, count)


@kernel
def _count_bucket_sizes(hashes: Array, directory: Array) -> None:
    """Count the hashes of each bucket `b` in `directory[b + 1]`.

    A larger hash never has an earlier bucket, so a cumulative sum then gives the buckets' offsets in the sorted hashes.
    """
    for loose_hash in hashes:
        directory[bucket(loose_hash, len(directory) - 1) + 1] += 1


class StemIndexer:
    """Builds the `Stems` of `count` phrases.

    Pass every phrase through `hashed`. Sort the results by `form`, with the most linked first among equals, and give
    them to `finish`. `zeros(length, dtype)` allocates each array, so that a large index can be built in mapped files.
    """

    def __init__(self, lang: str, affixes: Affixes, count: int, zeros: Callable[[int, type], Array]) -> None:
        self._alphabet = build_loose_alphabet(lang)
        self._affixes = affixes
        self._count = count
        self._zeros = zeros
        self._filter = zeros(count + 1, np.uint64)  # the Bloom filter, with about one word for each phrase

    def hashed(self, phrases: pa.Array) -> dict[str, Array]:
        """Add phrases to the Bloom filter. Return the columns `form` (the hash of each one's stems) and `endings`."""
        packed = strings.from_arrow(phrases)
        out = np.empty((2, len(phrases)), np.uint64)
        tokens = token_buffer(strings.longest(packed))
        scratch = tokens, Splits.with_room(len(tokens))
        _hash_stems(self._alphabet, self._affixes, packed, scratch, self._filter, out)
        return {"form": out[0], "endings": out[1]}

    def finish(self, batches: Iterable[pa.RecordBatch]) -> Stems:
        """Return the index, from sorted batches whose columns are, in this order, form, endings, key, links and traits.

        These become the last five fields of `Stems`.
        """
        columns = [self._zeros(self._count, dtype) for dtype in (np.uint64, np.uint64, np.int32, np.int32, np.uint8)]
        rows_done = 0
        for batch in batches:
            for column, values in zip(columns, batch.columns, strict=True):
                column[rows_done : rows_done + len(batch)] = values
            rows_done += len(batch)
        # There are `count + 1` buckets, and one more offset for the end of the last.
        directory = self._zeros(self._count + 2, np.int32)
        stem_forms = columns[0]
        _count_bucket_sizes(stem_forms, directory)
        np.cumsum(directory, out=directory)
        return Stems(self._filter, directory, *columns)
