"""Cutting text into tokens, and hashing them.

A token is a word in a script with spaces, or else one character with its marks. A phrase has three hashes,
none of which depends on where the tokens were cut:

- Its *form* is in the loose alphabet, and ignores white space, except between two words.
- Its *letters* are exact, but leave out all white space and punctuation. Where they differ, a match is a variant.
- Its *spelling* is exact throughout, and tells apart the keys that share their letters.
"""

from typing import Any

import numpy as np

from mboe_core.arrays import room_for
from mboe_core.native.hashing import INVERSE, MULTIPLIER, extend, retract, scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import CHARACTERS
from mboe_core.native.utf8 import byte_at, decode
from mboe_dictionaries.matcher.alphabet import (
    HANGUL,
    KATAKANA,
    KIND_SHIFT,
    LOOSE,
    LOWER,
    MARK,
    MORE,
    OPTIONAL,
    POINT,
    PUNCTUATION,
    SOLO,
    SPACE,
    SYMBOL,
    UNORDERED,
    UPPER,
    WORD,
    composed,
    first_unit,
    kind_of,
)

TOKEN = np.dtype(
    [
        ("hash", np.uint64),
        ("shift", np.uint64),  # what a hash is multiplied by when this token is appended to it
        ("start", np.int32),  # in code points
        ("stop", np.int32),
        ("first_byte", np.int32),
        ("last_byte", np.int32),
        ("capitals", np.int32),  # how many; far below zero if there is a lower-case letter too
        ("gap", np.int32),  # flags for the boundary before the token
    ]
)
Token = Any
AFTER_SPACE = 1  # white space that counts
NO_START = 2
NO_END = 4
IN_KATAKANA = 8  # only a long key may start or end here
NOT_IN_KEYS = 16  # a key has no boundary here, as in "appletm" for "Apple™"
HAS_LOOSE_LETTER = 32  # this one is about the token itself
AFTER_BLANK_LINE = 64  # no match runs across this boundary
AFTER_DOT = MARK  # in the place of the kind before, which is never a mark: an ideograph and a dot that counts

NOT_CAPITALS = -(1 << 30)
# A call of `ord` in a kernel would have numba compile its whole string type.
SMALL_I, APOSTROPHE, CURLY_APOSTROPHE = map(ord, "i'’")
LINE_FEED = 0x0A
DOT_ABOVE = 0x307
SOFT_HYPHEN = 0xAD
JOINER = 0x200D
# The most tokens that one byte can make: ﷺ has three bytes and four words.
TOKENS_PER_BYTE = 3


def token_buffer(longest: int) -> Array:
    return room_for(TOKENS_PER_BYTE * longest + 1, TOKEN)


@routine
def absorb(state: np.uint64, unit: int, point: int) -> np.uint64:
    """Marks are added without a shift, so their order does not matter."""
    return state + scramble(np.uint64(point)) if unit & UNORDERED else extend(state, point)


def _boundary(before: int, kind: int, spaced: bool) -> int:
    if spaced and before == AFTER_DOT:
        return AFTER_SPACE if kind == SOLO else 0
    if spaced:
        return AFTER_SPACE if WORD <= before <= HANGUL and WORD <= kind <= HANGUL else 0
    if before != kind:
        return 0
    # Korean attaches particles, so a key may end inside a word, but not start there.
    return NO_START if kind == HANGUL else IN_KATAKANA if kind == KATAKANA else NOT_IN_KEYS if kind == WORD else 0


# A look-up has no branch to foresee. The index is `spaced`, then the kinds before and after, in three bits each.
_BOUNDARIES = np.array([_boundary(at >> 3 & 7, at & 7, at >= 64) for at in range(128)], np.uint8)


@routine
def boundary(before: int, kind: int, spaced: bool) -> int:
    return signed(_BOUNDARIES[np.uint64(spaced << 6 | before << 3 | kind)])


@routine
def loose_flag(unit: int) -> int:
    return HAS_LOOSE_LETTER if unit & LOOSE else 0


@inlined
def plain_letters(alphabet: Array, data: Array, at: int, stop: int, token: Token, last: int) -> tuple[int, int, int]:
    """A short cut for most of any text: add to a word the letters that fold to one letter.

    Return where they end in bytes and in code points, and the last of them.
    """
    state = token.hash
    shift = token.shift
    position = signed(token.stop)
    capitals = signed(token.capitals)
    seen = 0
    while at < stop:
        point, after = decode(data, at)
        unit = signed(alphabet[np.uint64(min(point, CHARACTERS - 1))])
        if unit & ~(POINT | UPPER | LOWER | LOOSE) != WORD << KIND_SHIFT:
            break
        last = unit & POINT
        seen = seen | unit
        capitals = capitals + bool(unit & UPPER)
        state = extend(state, last)
        shift = shift * MULTIPLIER
        at = after
        position = position + 1
    token.hash = state
    token.shift = shift
    token.stop = position
    token.capitals = NOT_CAPITALS if seen & LOWER else capitals
    token.gap |= loose_flag(seen)
    return at, position, last


@routine
def tokenise(alphabet: Array, data: Array, start: int, stop: int, tokens: Array) -> int:
    """Fill `tokens` and return their number. The entry after the last one holds the final boundary."""
    count = position = before = last = 0
    spaced = True
    symbol = False
    first_of_line = first_of_paragraph = -1  # the numbers of the latest tokens to start these
    at = start
    while at < stop:
        point, after = decode(data, at)
        unit, place = first_unit(alphabet, point)
        kind = kind_of(unit)
        if (kind < MARK) & (unit & (UNORDERED | SYMBOL | MORE) == 0) & (spaced | (kind != WORD) | (before != WORD)):
            # A short cut for most tokens, which begin with a character of one plain unit.
            token = tokens[np.uint64(count)]
            last = unit & POINT
            token.hash = extend(np.uint64(0), APOSTROPHE if last == CURLY_APOSTROPHE else last)
            token.shift = MULTIPLIER
            token.start = position
            token.first_byte = at - start
            token.gap = boundary(before, kind, spaced) | loose_flag(unit)
            token.gap |= AFTER_BLANK_LINE * (count == first_of_paragraph)
            token.capitals = NOT_CAPITALS if unit & LOWER else min(unit & UPPER, 1)
            count = count + 1
            before = kind
            spaced = False
            symbol = False
            at = after
            position = position + 1
            token.stop = position
            if kind == WORD:
                at, position, last = plain_letters(alphabet, data, at, stop, token, last)
            token.last_byte = at - start
            if at < stop and byte_at(data, at) == 32:
                at = at + 1
                position = position + 1
                spaced = True
            continue
        if kind == OPTIONAL:
            is_in_word = not spaced and before != PUNCTUATION
            letter = composed(alphabet, unit, last if is_in_word else 0)
            if is_in_word and unit & LOOSE:
                token = tokens[count - 1]
                token.stop = position + 1
                token.last_byte = after - start
                token.gap = token.gap | HAS_LOOSE_LETTER
                if letter:
                    token.hash = retract(token.hash, last)
                    token.shift = token.shift * INVERSE
            if not letter:
                at = after
                position = position + 1
                continue
            unit, place = first_unit(alphabet, letter)
            # The letter has been counted, in the case that it has in the text.
            unit &= ~(UPPER | LOWER)
        while True:
            kind = kind_of(unit)
            point = unit & POINT
            if kind == SPACE:
                spaced = True
                before = AFTER_DOT if before == SOLO and unit & SYMBOL else before
                if point == LINE_FEED:
                    first_of_paragraph = count if count == first_of_line else first_of_paragraph
                    first_of_line = count
            else:
                if spaced or not (kind == MARK or (kind == before == WORD and symbol == bool(unit & SYMBOL))):
                    kind = PUNCTUATION if kind == MARK else kind
                    token = tokens[count]
                    token.hash = 0
                    token.shift = 1
                    token.capitals = 0
                    token.start = position
                    token.first_byte = at - start
                    token.gap = boundary(before, kind, spaced)
                    token.gap |= AFTER_BLANK_LINE * (count == first_of_paragraph)
                    if count and tokens[count - 1].stop > position:
                        token.gap |= NO_START | NO_END
                    count = count + 1
                    before = kind
                    symbol = bool(unit & SYMBOL)
                token = tokens[count - 1]
                if not (point == DOT_ABOVE and last == SMALL_I and not spaced):
                    token.hash = absorb(token.hash, unit, APOSTROPHE if point == CURLY_APOSTROPHE else point)
                    token.shift *= np.uint64(1) if unit & UNORDERED else MULTIPLIER
                token.capitals = NOT_CAPITALS if unit & LOWER else token.capitals + bool(unit & UPPER)
                token.gap |= loose_flag(unit)
                token.stop = position + 1
                token.last_byte = after - start
                spaced = False
                last = point
            if not unit & MORE:
                break
            place += 1
            unit = alphabet[place]
        at = after
        position = position + 1
        if before == WORD and not (spaced or symbol):
            at, position, last = plain_letters(alphabet, data, at, stop, tokens[count - 1], last)
            tokens[count - 1].last_byte = at - start
    tokens[count].gap = 0
    return count


@routine
def append(form: np.uint64, token: Token) -> np.uint64:
    spaced = np.uint64(token.gap & AFTER_SPACE)
    form += (extend(form, 32) - form) * spaced
    longer: np.uint64 = form * token.shift + token.hash
    return longer


@routine
def spelling(alphabet: Array, data: Array, start: int, stop: int) -> np.uint32:
    state = np.uint64(0)
    last = -1
    spaced = False
    while start < stop:
        point, start = decode(data, start)
        unit, place = first_unit(alphabet, point)
        while True:
            point = unit & POINT
            if kind_of(unit) == SPACE:
                spaced = last >= 0
            elif not (point == DOT_ABOVE and last == SMALL_I and not spaced):
                state = absorb(extend(state, 32) if spaced else state, unit, point)
                last = point
                spaced = False
            if not unit & MORE:
                break
            place += 1
            unit = alphabet[place]
    return np.uint32(scramble(state))


@routine
def letters(alphabet: Array, data: Array, start: int, stop: int) -> int:
    """An even number, so that an index can keep a flag beside it."""
    state = np.uint64(0)
    last = -1
    while start < stop:
        point, start = decode(data, start)
        unit, place = first_unit(alphabet, point)
        while True:
            point = unit & POINT
            is_letter = WORD <= kind_of(unit) <= MARK and point != SOFT_HYPHEN and point != JOINER
            if is_letter and not (point == DOT_ABOVE and last == SMALL_I):
                state = absorb(state, unit, point)
                last = point
            if not unit & MORE:
                break
            place += 1
            unit = alphabet[place]
    return signed(scramble(state) >> np.uint64(33)) << 1


@inlined
def has_loose_letter(tokens: Array, first: int, last: int) -> bool:
    flags = 0
    for number in range(first, last):
        flags |= tokens[np.uint64(number)].gap
    return flags & HAS_LOOSE_LETTER != 0


@routine
def in_capitals(tokens: Array, first: int, last: int) -> bool:
    """Whether the tokens hold two or more capitals and no lower-case letter."""
    capitals = 0
    for number in range(first, last):
        capitals += tokens[np.uint64(number)].capitals
    return capitals >= 2
