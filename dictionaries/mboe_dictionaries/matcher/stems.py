"""The keys by their stems, and the ways in which a word of a text can be cut into a prefix, a stem and an ending.

A key's word loses the longest ending that it has, and is indexed once. A text's word is tried with each of its
endings, and `allowed` says which of them can take the place of the key's.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import INVERSE, MULTIPLIER, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import character_before, decode
from mboe_dictionaries.matcher.alphabet import (
    MARK,
    MORE,
    OPTIONAL,
    POINT,
    UNORDERED,
    WORD,
    build_loose_alphabet,
    composed,
    first_unit,
    kind_of,
)
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of, word_table
from mboe_dictionaries.matcher.index import add_to_filter, bucket, whole_form
from mboe_dictionaries.matcher.tokens import Token, absorb, token_buffer, tokenise

# in characters
MIN_STEM = 3
MAX_ENDING = 8
MAX_CUTS = 6  # of one word, with the whole word as the first
# Endings are numbered from 1, those of keys first, and 0 is no ending. A run keeps those of its last four tokens.
ENDING_BITS = 16
PART_OF_ONE = (1 << ENDING_BITS) - 1  # the value of what is only the end of an ending, or the start of a prefix
# A key's traits: it is a page's own name, or only an anchor; its pages always get a capital; it is one
# word, and its most common page has a longer title.
OF_NAME = 1
OF_ANCHOR = 2
NEEDS_CAPITAL = 4
IS_DOUBTFUL = 8

CUT = np.dtype([("hash", np.uint64), ("shift", np.uint64), ("ending", np.uint64)])


class Affixes(NamedTuple):
    prefixes: Array
    endings: Array
    allowed: Array  # a row for each ending of keys, with the kinds of key in which each ending may replace it
    ending_counts: Array  # the numbers of rows and of entries in a row


class Stems(NamedTuple):
    """Entries in the order of their forms, which `filter` and `directory` serve as in the index of keys."""

    stem_filter: Array
    stem_directory: Array
    stem_forms: Array
    stem_endings: Array
    stem_keys: Array
    stem_links: Array
    stem_traits: Array


def no_word_forms() -> dict[str, Array]:
    """The arrays of `Affixes` and `Stems` for a language that has none."""
    hashes = np.empty(0, np.uint64)
    numbers = np.empty(0, np.int32)
    flags = np.empty(0, np.uint8)
    affixes = Affixes(hashes, hashes, flags, np.empty(0, np.int64))
    return affixes._asdict() | Stems(hashes, numbers, hashes, hashes, numbers, numbers, flags)._asdict()


def build_affixes(lang: str, prefixes: Sequence[str], changes: Mapping[tuple[str, str], int]) -> Affixes:
    """`changes` has a key's ending, the one that takes its place, and in which kinds of key it does.

    A key's ending may be longer than the part of it that changes.
    """
    by_ending: dict[str, list[tuple[str, int]]] = {"": []}
    for (old, new), kinds in sorted(changes.items()):
        by_ending.setdefault(old, []).append((new, kinds))
    rows: list[dict[str, int]] = []
    for of_key in by_ending:
        rows.append(row := {of_key: OF_NAME | OF_ANCHOR})
        for at in range(len(of_key) + 1):
            for new, kinds in by_ending.get(of_key[at:], ()):
                of_text = of_key[:at] + new
                row[of_text] = row.get(of_text, 0) | kinds
    of_texts = sorted({ending for row in rows for ending in row if len(ending) <= MAX_ENDING} - set(by_ending))
    numbers = {ending: number for number, ending in enumerate([*by_ending, *of_texts][:PART_OF_ONE])}
    allowed = np.zeros((len(rows), len(numbers)), np.uint8)
    for entries, row in zip(allowed, rows, strict=True):
        kept = [ending for ending in row if ending in numbers]
        entries[[numbers[ending] for ending in kept]] = [row[ending] for ending in kept]
    del numbers[""]
    ends = {ending[at:]: PART_OF_ONE for ending in numbers for at in range(1, len(ending))}
    starts = {prefix[:at]: PART_OF_ONE for prefix in prefixes for at in range(1, len(prefix))}
    tables = word_table(lang, starts | dict.fromkeys(prefixes, 1)), word_table(lang, ends | numbers)
    return Affixes(*tables, allowed.ravel(), np.array(allowed.shape, np.int64))


@inlined
def hash_character(alphabet: Array, point: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """What a character adds to a hash, what it multiplies the hash by first, and the inverse of that."""
    unit, place = first_unit(alphabet, point)
    hashed = np.uint64(0)
    shift = np.uint64(1)
    inverse = np.uint64(1)
    while kind_of(unit) != OPTIONAL:
        hashed = absorb(hashed, unit, unit & POINT)
        if not unit & UNORDERED:
            shift = shift * MULTIPLIER
            inverse = inverse * INVERSE
        if not unit & MORE:
            break
        place += 1
        unit = alphabet[place]
    return hashed, shift, inverse


@inlined
def cut_endings(alphabet: Array, endings: Array, text: Array, token: Token, cuts: Array, first: int) -> int:
    """Write the token's stems to `cuts[first:]`, the longest first, and return their number."""
    cuts[first].hash = token.hash
    cuts[first].shift = token.shift
    cuts[first].ending = 0
    count = 1
    at = signed(token.last_byte)
    accent = 0
    hashed = np.uint64(0)
    shift = np.uint64(1)
    inverse = np.uint64(1)
    for _ in range(token.stop - token.start - MIN_STEM if len(endings) else 0):
        at = character_before(text, at)
        point = decode(text, at)[0]
        unit = first_unit(alphabet, point)[0]
        if kind_of(unit) == WORD and not (accent or unit & MORE):
            hashed += np.uint64((unit & POINT) + 1) * shift
            shift = shift * MULTIPLIER
            inverse = inverse * INVERSE
        elif kind_of(unit) == OPTIONAL:
            accent = unit
            continue
        elif kind_of(unit) == WORD or kind_of(unit) == MARK:
            accented = composed(alphabet, accent, unit & POINT) if accent else 0
            letter_hash, letter_shift, letter_inverse = hash_character(alphabet, accented or point)
            hashed += letter_hash * shift
            shift = shift * letter_shift
            inverse = inverse * letter_inverse
            accent = 0
        else:
            break
        number = value_of(endings, hashed)
        if number == ABSENT:
            break
        cut = cuts[np.uint64(first + count)]
        cut.hash = (token.hash - hashed) * inverse
        cut.shift = token.shift * inverse
        cut.ending = number
        count += number != PART_OF_ONE
        if count == MAX_CUTS:
            break
    return count


@routine
def with_ending(endings: np.uint64, ending: np.uint64) -> np.uint64:
    return endings << np.uint64(ENDING_BITS) | ending


@inlined
def are_allowed(affixes: Affixes, of_key: np.uint64, of_text: np.uint64, traits: int) -> bool:
    mask = np.uint64(PART_OF_ONE)
    width = np.uint64(affixes.ending_counts[1])
    kinds = traits & (OF_NAME | OF_ANCHOR)
    while of_key | of_text:
        kinds &= affixes.allowed[(of_key & mask) * width + (of_text & mask)]
        of_key = of_key >> np.uint64(ENDING_BITS)
        of_text = of_text >> np.uint64(ENDING_BITS)
    return kinds != 0


@routine
def _stem_tokens(alphabet: Array, affixes: Affixes, key: Array, tokens: Array, cuts: Array) -> tuple[int, np.uint64]:
    """Fill `tokens` with a key's stems. Return their number and their endings."""
    count = tokenise(alphabet, key, 0, len(key), tokens)
    endings = np.uint64(0)
    for token in tokens[:count]:
        chosen = 0
        for at in range(cut_endings(alphabet, affixes.endings, key, token, cuts, 0)):
            chosen = at if signed(cuts[at].ending) < affixes.ending_counts[0] else chosen
        token.hash = cuts[chosen].hash
        token.shift = cuts[chosen].shift
        endings = with_ending(endings, cuts[chosen].ending)
    return count, endings


@kernel
def _hash_stems(
    alphabet: Array, affixes: Affixes, keys: Strings, room: tuple[Array, Array], filter: Array, out: Array
) -> None:
    tokens, cuts = room
    for row in range(out.shape[1]):
        key = keys.data[keys.offsets[row] : keys.offsets[row + 1]]
        count, out[1, row] = _stem_tokens(alphabet, affixes, key, tokens, cuts)
        out[0, row] = whole_form(tokens, count)
        add_to_filter(filter, tokens, count)


@kernel
def _count_forms(forms: Array, directory: Array) -> None:
    for form in forms:
        directory[bucket(form, len(directory) - 1) + 1] += 1


class StemIndexer:
    """Pass every phrase through `hashed`, sort the results by form and then by links, and give them to `finish`."""

    def __init__(self, lang: str, affixes: Affixes, count: int, zeros: Callable[[int, type], Array]) -> None:
        self._alphabet = build_loose_alphabet(lang)
        self._affixes = affixes
        self._count = count
        self._zeros = zeros
        self._filter = zeros(count + 1, np.uint64)

    def hashed(self, phrases: pa.Array) -> dict[str, Array]:
        packed = strings.from_arrow(phrases)
        out = np.empty((2, len(phrases)), np.uint64)
        room = token_buffer(strings.longest(packed)), np.empty(MAX_CUTS, CUT)
        _hash_stems(self._alphabet, self._affixes, packed, room, self._filter, out)
        return {"form": out[0], "endings": out[1]}

    def finish(self, batches: Iterable[pa.RecordBatch]) -> Stems:
        """The batches have form, endings, key, links and traits."""
        columns = [self._zeros(self._count, dtype) for dtype in (np.uint64, np.uint64, np.int32, np.int32, np.uint8)]
        done = 0
        for batch in batches:
            for column, values in zip(columns, batch.columns, strict=True):
                column[done : done + len(batch)] = values
            done += len(batch)
        directory = self._zeros(self._count + 2, np.int32)
        _count_forms(columns[0], directory)
        np.cumsum(directory, out=directory)
        return Stems(self._filter, directory, *columns)
