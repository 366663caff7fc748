"""The tables of the truecasing model, and the tokeniser with which it is both learned and applied.

The model has the log odds that a word has a capital inside a sentence, and corrections to them for pairs of
neighbouring words. Words are known only by their hashes. All the tables are saved with the dictionary, even that of the
characters, so truecasing does not depend on Python's version of Unicode.

`letters` is a flattened table of [3, LETTERS]. For each code point, it has the KIND of character, its FOLDED (caseless)
form, and its OTHER_CASE.

A table of words or pairs is an *ordered hash table* of uint64 entries, with linear probing. An entry is a 48-bit key
from `key_of`, and then two signed bytes. The entries are sorted, and each is at or after its *home*: the position that
its top 32 bits give, scaled to the first seven eighths of the table. The last eighth is room for overflow.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.utf8 import decode
from mboe_dictionaries.keys import fold
from mboe_dictionaries.matcher.tokens import APOSTROPHE, CURLY_APOSTROPHE

# Every script that gives names a capital lies below this code point.
LETTERS = 0x2000
# The code points from hiragana to Hangul.
_FIRST_EAST_ASIAN = 0x3040
_LAST_EAST_ASIAN = 0xD7FF

# The rows of `letters`.
KIND = 0
FOLDED = 1
OTHER_CASE = 2

# The kinds of character. The first two end a word.
SIGN = 0  # punctuation or a symbol
SPACE = 1
SMALL = 2  # a lower-case letter
CAPITAL = 3
DIGIT = 4
CASELESS = 5  # a letter that has no case
MARK = 6  # part of a word, but left out of its hash

# How a word is written.
LOWER_CASE = 0  # it starts with a lower-case letter, as iPhone does
CAPITALISED = 1  # it starts with a capital, as McDonald does
IN_CAPITALS = 2  # it has two or more capitals, and no lower-case letter
NO_CASE = 3  # it starts with neither, as a number or a sign does

# A word's hash has this many bits, so that a pair of words and their two cases fit in 64.
WORD_BITS = 30
VALUE_BITS = 16  # the two signed bytes of an entry
STEPS = 8  # log odds are stored as integers, with this many steps to one nat
# A word's ending is its last three letters, as the digits of a number in base LETTERS.
_ENDING_MASK = LETTERS**3 - 1
SENTENCE_ENDS = tuple(map(ord, ".!?"))


class Casing(NamedTuple):
    """The model. Its fields' names are also their names in the store, and a store of an older format has them empty."""

    case_letters: Array  # the table `letters`
    case_words: Array  # for words and endings: the log odds of a capital, and 1 if IN_CAPITALS outnumbers CAPITALISED
    case_pairs: Array  # for pairs: what to add to the log odds of the first word, and to those of the second


def _kind_and_other_case(character: str, lang: str) -> tuple[int, str]:
    """Return a character's kind, and its other case. One with no usable other case is returned itself."""
    category = unicodedata.category(character)
    # `title`, not `upper`: Unicode calls Georgian letters lower case, but gives them no title case.
    # `[0]` drops the combining dot that İ gets in lower case.
    other = character.title() if category == "Ll" else character.lower()[0]
    is_turkic = fold("ı", lang) == "i"  # only Turkic languages fold the dotless ı to i
    if is_turkic:
        other = {"i": "İ", "I": "ı"}.get(character, other)
    has_pair = len(other) == 1 and other != character and ord(other) < LETTERS
    if has_pair and category in ("Ll", "Lu") and fold(other, lang) == fold(character, lang):
        return (SMALL if category == "Ll" else CAPITAL), other
    if category == "Ll" and other != character:
        # A letter such as ß, whose capital is not one character in the table that folds as it does.
        return SMALL, character
    # Unicode calls these apostrophes and ordinal signs letters. They must not be CASELESS, because a line is not
    # truecased if one of its words ends in a CASELESS letter.
    if character in "ʻʼªº":
        return MARK, character
    if character.isspace():
        return SPACE, character
    return {"L": CASELESS, "N": DIGIT, "M": MARK}.get(category[0], SIGN), character


def letter_table(lang: str) -> Array:
    """Return a language's table `letters`: the kind, the folded form and the other case of each code point."""
    table = np.zeros((3, LETTERS), np.uint16)
    for point in range(LETTERS):
        character = chr(point)
        kind, other_case = _kind_and_other_case(character, lang)
        folded = fold(character, lang)[:1] or character
        table[KIND, point] = kind
        table[FOLDED, point] = ord(folded) % LETTERS  # only ever hashed, so it may wrap around
        table[OTHER_CASE, point] = ord(other_case)
    return table.ravel()


@inlined
def kind_of(letters: Array, point: int) -> int:
    """Return the kind of a code point. Beyond the table, an East Asian one is CASELESS, and any other is a SIGN."""
    if point < LETTERS:
        return signed(letters[np.uint64(point)])  # KIND is the first row
    return CASELESS if _FIRST_EAST_ASIAN <= point <= _LAST_EAST_ASIAN else SIGN


@inlined
def _word_hash(state: np.uint64) -> int:
    """Finish a rolling hash, and return its top WORD_BITS bits."""
    return signed(scramble(state) >> np.uint64(64 - WORD_BITS))


@inlined
def next_word(letters: Array, data: Array, offset: int, stop: int) -> tuple[int, int, int, int, int, int]:
    """Read the next word, or single sign, in the UTF-8 bytes `data[offset:stop]`. Return six values:

    - `start` and `end`: its byte offsets, which are equal if only white space is left.
    - `word`: its hash, which ignores case and is always odd.
    - `case`: how it is written, such as CAPITALISED.
    - `letter_count`: how many of its letters have a case. This is 0 for a sign, and -1 if its last letter is CASELESS.
    - `ending`: the hash of its last three letters. This is always even, so words and endings can share a table.
    """
    start = offset
    state = np.uint64(0)  # the word's rolling hash, to which `extend` adds one code point
    first_kind = SIGN  # until the word's first character is read
    is_caseless = False  # whether the latest character, apart from marks, is CASELESS
    capitals = small_letters = ending = 0
    while offset < stop:
        point, after = decode(data, offset)
        kind = kind_of(letters, point)
        if kind == SPACE and offset == start:
            start = after
        elif kind <= SPACE:
            # A space or a sign ends the word. If no word has begun, this sign is the result.
            if offset == start:
                state = extend(state, APOSTROPHE if point == CURLY_APOSTROPHE else point)
                offset = after
            break
        elif kind != MARK:
            first_kind = kind if first_kind == SIGN else first_kind
            # A code point beyond the table wraps around to a wrong entry. It has no case, so any hash will do.
            folded = signed(letters[np.uint64(FOLDED * LETTERS + (point & (LETTERS - 1)))])
            state = extend(state, folded)
            ending = (ending * LETTERS + folded) & _ENDING_MASK
            # Each condition adds 1 or 0, without a branch.
            capitals = capitals + (kind == CAPITAL)
            small_letters = small_letters + (kind == SMALL)
            is_caseless = kind == CASELESS
        offset = after
    case = LOWER_CASE if first_kind == SMALL else NO_CASE
    if first_kind == CAPITAL:
        case = IN_CAPITALS if capitals > 1 and not small_letters else CAPITALISED
    letter_count = -1 if is_caseless else capitals + small_letters
    word_hash = _word_hash(state) | 1
    ending_hash = _word_hash(np.uint64(ending)) & ~1
    return start, offset, word_hash, case, letter_count, ending_hash


@inlined
def key_of(word: int, previous_word: int) -> np.uint64:
    """Return the 48-bit key of a pair of word hashes. For a word or an ending alone, `previous_word` is 0."""
    return scramble(np.uint64(word << WORD_BITS | previous_word)) >> np.uint64(VALUE_BITS)


@routine
def look_up(table: Array, key: np.uint64) -> tuple[bool, int, int]:
    """Return whether an ordered hash table has a key, and that entry's two signed bytes, or two zeros."""
    top_bits = key >> np.uint64(16)  # 32 of the key's 48
    # Start at the key's home, and go past the smaller keys.
    slot = signed(top_bits * np.uint64(7 * len(table) // 8) >> np.uint64(32))
    while slot < len(table) and table[slot] >> np.uint64(VALUE_BITS) < key:
        slot += 1
    if slot == len(table) or table[slot] >> np.uint64(VALUE_BITS) != key:
        return False, 0, 0
    values = signed(table[slot] & np.uint64(0xFFFF))
    # `(byte ^ 128) - 128` reads a byte as a signed number.
    first = ((values >> 8) ^ 128) - 128
    second = ((values & 255) ^ 128) - 128
    return True, first, second


def as_table(entries: Array) -> Array:
    """Lay entries out as an ordered hash table, for `look_up`."""
    # Three slots for every two entries, and some spare ones, so that a small table has room for overflow too.
    size = 3 * len(entries) // 2 + 1024
    entries = np.sort(entries)
    homes = (entries >> np.uint64(32)) * np.uint64(7 * size // 8) >> np.uint64(32)
    # Each entry takes its home, or else the slot after the previous entry: slots[i] = max(homes[i], slots[i - 1] + 1).
    # With `i` subtracted from both sides, that is a running maximum.
    ranks = np.arange(len(entries))
    slots = np.maximum.accumulate(homes.astype(np.int64) - ranks) + ranks
    table = np.zeros(size, np.uint64)
    table[slots] = entries
    # The entries ascend, so this fills each free slot with the entry before it. A search then goes past that slot.
    return np.maximum.accumulate(table)
