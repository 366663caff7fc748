"""Words as the case tables know them, and those tables. They are in the store, so they hold under any Python."""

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
_EAST_ASIAN = 0x3040, 0xD7FF
# The rows of `case_letters`, and the kinds of character.
KIND, FOLDED, OTHER_CASE = range(3)
SIGN, SPACE, SMALL, CAPITAL, DIGIT, CASELESS, MARK = range(7)
# How a word is written. A word such as McDonald is CAPITALISED, and iPhone is LOWER_CASE.
LOWER_CASE, CAPITALISED, IN_CAPITALS, NO_CASE = range(4)
# A word's hash has this many bits, so that a pair and its two cases make one number.
WORD_BITS = 30
# An entry of a table is 48 bits of a hash, and then two signed bytes. Those count log odds in these steps.
VALUE_BITS = 16
STEPS = 8
_ENDING = LETTERS**3 - 1
SENTENCE_ENDS = tuple(map(ord, ".!?"))


class Casing(NamedTuple):
    """A store of an earlier release has none, and then the arrays are empty."""

    case_letters: Array
    case_words: Array  # of words and endings: the log odds of a capital, and whether that is mostly all capitals
    case_pairs: Array  # what a pair adds to the log odds of its first word, and of its second


def letter_table(lang: str) -> Array:
    table = np.zeros((3, LETTERS), np.uint16)
    for point in range(LETTERS):
        character = chr(point)
        category = unicodedata.category(chr(point))
        # Unicode calls Georgian letters lower case, but gives them no title case.
        other = character.title() if category == "Ll" else character.lower()[0]
        if fold("ı", lang) == "i":
            other = {"i": "İ", "I": "ı"}.get(character, other)
        has_pair = len(other) == 1 and other != character and ord(other) < LETTERS
        if has_pair and category in ("Ll", "Lu") and fold(other, lang) == fold(character, lang):
            kind = SMALL if category == "Ll" else CAPITAL
        elif category == "Ll" and other != character:
            kind = SMALL
            other = character
        else:
            kind = SPACE if character.isspace() else {"L": CASELESS, "N": DIGIT, "M": MARK}.get(category[0], SIGN)
            kind = MARK if character in "ʻʼªº" else kind
            other = character
        table[:, point] = kind, ord(fold(character, lang)[:1] or character) % LETTERS, ord(other)
    return table.ravel()


@inlined
def kind_of(letters: Array, point: int) -> int:
    if point < LETTERS:
        return signed(letters[np.uint64(point)])
    return CASELESS if _EAST_ASIAN[0] <= point <= _EAST_ASIAN[1] else SIGN


@inlined
def _shortened(state: np.uint64) -> int:
    return signed(scramble(state) >> np.uint64(64 - WORD_BITS))


@inlined
def next_word(letters: Array, data: Array, at: int, stop: int) -> tuple[int, int, int, int, int, int]:
    """The next word or sign before `stop`: where it starts and ends, its hash, case, number of letters and ending.

    At the end it is empty. A sign has no letters, and a word in a script without case has -1. A word's hash is odd, and
    that of its last three letters even.
    """
    start = at
    state = np.uint64(0)
    opens_with = SIGN
    is_caseless = False
    capitals = small = ending = 0
    while at < stop:
        point, after = decode(data, at)
        kind = kind_of(letters, point)
        if kind == SPACE and at == start:
            start = after
        elif kind <= SPACE:
            if at == start:
                state = extend(state, APOSTROPHE if point == CURLY_APOSTROPHE else point)
                at = after
            break
        elif kind != MARK:
            opens_with = opens_with or kind
            folded = signed(letters[np.uint64(FOLDED * LETTERS + (point & LETTERS - 1))])
            state = extend(state, folded)
            ending = (ending * LETTERS + folded) & _ENDING
            capitals = capitals + (kind == CAPITAL)
            small = small + (kind == SMALL)
            is_caseless = kind == CASELESS
        at = after
    case = LOWER_CASE if opens_with == SMALL else NO_CASE
    if opens_with == CAPITAL:
        case = IN_CAPITALS if capitals > 1 and not small else CAPITALISED
    size = -1 if is_caseless else capitals + small
    return start, at, _shortened(state) | 1, case, size, _shortened(np.uint64(ending)) & ~1


@inlined
def key_of(word: int, before: int) -> np.uint64:
    return scramble(np.uint64(word << WORD_BITS | before)) >> np.uint64(VALUE_BITS)


@routine
def look_up(table: Array, key: np.uint64) -> tuple[bool, int, int]:
    """Entries are sorted, and each is at or after the place that its top bits give, among the first seven eighths."""
    at = signed((key >> np.uint64(16)) * np.uint64(7 * len(table) // 8) >> np.uint64(32))
    while at < len(table) and table[at] >> np.uint64(VALUE_BITS) < key:
        at += 1
    if at == len(table) or table[at] >> np.uint64(VALUE_BITS) != key:
        return False, 0, 0
    values = signed(table[at] & np.uint64(0xFFFF))
    return True, ((values >> 8) ^ 128) - 128, ((values & 255) ^ 128) - 128


def as_table(entries: Array) -> Array:
    """For `look_up`. A free place repeats the entry before it, so that a search goes past it."""
    size = 3 * len(entries) // 2 + 1024
    entries = np.sort(entries)
    homes = (entries >> np.uint64(32)) * np.uint64(7 * size // 8) >> np.uint64(32)
    order = np.arange(len(entries))
    table = np.zeros(size, np.uint64)
    table[np.maximum.accumulate(homes.astype(np.int64) - order) + order] = entries
    return np.maximum.accumulate(table)
