"""Small tools for kernels that parse one text, which is an array of UTF-8 bytes. They do a regular expression's jobs.

A *byte set* is a table that `byte_set` makes from a character class, and a *word* is ASCII from `ascii_array`. A
character's *traits* are flags such as LETTER, which follow Python's `str.isalpha` and its kin. Positions count bytes,
and any position is safe to read: beyond either end of the text there is OUTSIDE, which is in no set and has no traits.
"""

import re

import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import CHARACTERS, character_class_table
from mboe_core.native.utf8 import (
    ASCII_SPACE,
    LOWER_CASE_BIT,
    byte_at,
    character_before,
    decode,
    find,
    starts_with,
)

OUTSIDE = 256

WHITE_SPACE = 1
LETTER = 2
DIGIT = 4
OTHER_NUMBER = 8  # such as ² and Ⅳ
UNDERSCORE = 16
LOWER = 32
UPPER = 64
ALPHANUMERIC = LETTER | DIGIT | OTHER_NUMBER
IN_WORD = ALPHANUMERIC | UNDERSCORE  # a regular expression's \w


def _trait_table() -> Array:
    table = np.zeros(CHARACTERS, np.uint8)
    for trait, characters in (
        (WHITE_SPACE, r"[\s\x1c-\x1f]"),
        (LETTER, r"\p{L}"),
        (DIGIT, r"\p{Nd}"),
        (OTHER_NUMBER, r"[\p{Nl}\p{No}]"),
        (UNDERSCORE, "_"),
        (LOWER, r"\p{Lowercase}"),
        (UPPER, r"\p{Uppercase}"),
    ):
        table |= character_class_table(characters) * np.uint8(trait)
    return table


_TRAITS = _trait_table()


def byte_set(character_class: str) -> Array:
    """Return a table [OUTSIDE + 1] of the bytes in an ASCII class such as "[a-z]". "[^<]" has all non-ASCII bytes."""
    table = np.zeros(OUTSIDE + 1, np.bool_)
    table[list(b"".join(re.findall(character_class.encode(), bytes(range(OUTSIDE)))))] = True
    return table


ASCII_LETTERS = byte_set("[A-Za-z]")
ASCII_ALPHANUMERICS = byte_set("[A-Za-z0-9]")


@inlined
def at(text: Array, position: int) -> int:
    """Return the byte at a position, or OUTSIDE."""
    return byte_at(text, position) if 0 <= position < len(text) else OUTSIDE


@inlined
def is_in(text: Array, position: int, allowed: Array) -> bool:
    """Return whether the byte at a position is in a byte set."""
    return bool(allowed[np.uint64(at(text, position))])


@inlined
def skip(text: Array, position: int, allowed: Array) -> int:
    """Return the end of the run of a byte set's members that starts at `position`, which must not be negative."""
    while position < len(text) and allowed[np.uint64(byte_at(text, position))]:
        position += 1
    return position


@inlined
def has(text: Array, position: int, word: Array) -> bool:
    """Return whether a word stands at a position."""
    return position >= 0 and starts_with(text, word, position, len(text))


@routine
def has_in_any_case(text: Array, position: int, word: Array) -> bool:
    """Return whether a word, which is given in lower case, stands at a position in any case."""
    for offset, wanted in enumerate(word):
        byte = at(text, position + offset)
        if (byte | LOWER_CASE_BIT if ASCII_LETTERS[byte] else byte) != wanted:
            return False
    return True


@routine
def is_one_of(text: Array, start: int, stop: int, words: Array, in_any_case: bool) -> bool:
    """Return whether `text[start:stop]` is one of a few words, which are given with spaces between them."""
    word_start = 0
    while word_start < len(words):
        word = words[word_start : find(words, ASCII_SPACE, word_start, len(words))]
        if len(word) == stop - start and (
            has_in_any_case(text, start, word) if in_any_case else has(text, start, word)
        ):
            return True
        word_start += len(word) + 1
    return False


@routine
def traits_of(point: int) -> int:
    """Return the traits of a code point."""
    return signed(_TRAITS[np.uint64(point)]) if point < CHARACTERS else 0


@inlined
def point_at(text: Array, position: int) -> int:
    """Return the code point that starts at a position, or 0 outside the text."""
    return decode(text, position)[0] if 0 <= position < len(text) else 0


@inlined
def point_before(text: Array, position: int) -> int:
    """Return the code point that ends at a position, or 0 at the start of the text."""
    return decode(text, character_before(text, position))[0] if position > 0 else 0


@routine
def traits_at(text: Array, position: int) -> int:
    return traits_of(point_at(text, position))


@routine
def traits_before(text: Array, position: int) -> int:
    return traits_of(point_before(text, position))


@routine
def skip_traits(text: Array, position: int, traits: int) -> int:
    """Return the end of the run of characters that starts at `position`, of which each has one of the traits."""
    while position < len(text):
        point, after = decode(text, position)
        if not traits_of(point) & traits:
            break
        position = after
    return position


@routine
def traits_within(text: Array, start: int, stop: int) -> int:
    """Return all the traits that any character of `text[start:stop]` has."""
    traits = 0
    while start < stop:
        point, start = decode(text, start)
        traits |= traits_of(point)
    return traits
