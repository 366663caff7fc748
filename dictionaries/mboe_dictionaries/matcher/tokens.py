"""Cutting UTF-8 text into tokens, and hashing tokens and phrases.

A token is a word in a script with spaces, or else one character with its marks. "l'Île 東京" has the tokens l, ', Île,
東 and 京. Tokens are written into an array of TOKEN records.

Characters are read through an alphabet (see `alphabet.py`), which folds each one to one or more *units*. A unit is an
integer that packs a folded code point (`unit & POINT_MASK`), a kind (`kind_of(unit)`) and flags such as UPPER. The
*exact* alphabet folds as mention keys do. The *loose* alphabet also folds spelling variants, such as "ã" and "a".
`first_unit` returns a character's first unit and its position in the alphabet. While a unit has the flag HAS_NEXT, the
character has another at the next position. The kind MARK belongs to the character before it, and the kind IGNORABLE is
an accent or an invisible character in the loose alphabet.

Hashes are polynomial rolling hashes, modulo 2**64: `extend(state, point)` is `state * MULTIPLIER + point + 1`. So the
hash of a phrase follows from its tokens' hashes without reading the text again, and `retract` can take the last
character off. A running hash is called a *state*, and `scramble` mixes it into a final hash.

A phrase has three hashes, from the most lenient to the strictest. None depends on where the tokens were cut.

- The *loose hash* is in the loose alphabet, and ignores white space except between two words. Keys are found by it.
  `append_token` builds it.
- The *letters hash* is in the exact alphabet, but leaves out all white space and punctuation. If a text and a key
  differ in it, the match is a spelling variant.
- The *spelling hash* is exact throughout, and tells apart the keys that share their letters, such as "c++" and "c + +".

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from typing import Any

import numpy as np

from mboe_core.arrays import scratch_array
from mboe_core.native.hashing import INVERSE, MULTIPLIER, extend, retract, scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import CHARACTERS
from mboe_core.native.utf8 import ASCII_SPACE, LINE_FEED, byte_at, decode
from mboe_dictionaries.matcher.alphabet import (
    COMBINING,
    HANGUL,
    HAS_NEXT,
    IGNORABLE,
    KATAKANA,
    KIND_SHIFT,
    LOOSE,
    LOWER,
    MARK,
    POINT_MASK,
    PUNCTUATION,
    SPACE,
    SYMBOL,
    UNSPACED,
    UPPER,
    WORD,
    composed_letter,
    first_unit,
    kind_of,
)

TOKEN = np.dtype(
    [
        ("hash", np.uint64),  # the state of the token's own units
        ("multiplier", np.uint64),  # what a state is multiplied by when this token is appended to it
        ("start", np.int32),  # in code points, from the start of the text
        ("stop", np.int32),
        ("first_byte", np.int32),  # in bytes, from the start of the text
        ("last_byte", np.int32),  # exclusive
        ("capitals", np.int32),  # the number of capitals, or about NOT_CAPITALS if there is a lower-case letter
        ("flags", np.int32),
    ]
)
Token = Any  # one TOKEN record

# A token's flags. All but the last describe the boundary before the token.
AFTER_SPACE = 1  # there is white space that counts, and so is hashed
NO_START = 2  # no mention may start here
NO_END = 4  # no mention may end here
IN_KATAKANA = 8  # inside a run of katakana, where only a long key may start or end
NOT_IN_KEYS = 16  # a key has no token boundary here: "Apple™" is two tokens, but its key "appletm" is one
AFTER_BLANK_LINE = 64  # no match runs across this boundary
HAS_LOOSE_LETTER = 32  # the token has a letter that the loose alphabet changes or leaves out

# Stands in for the kind of the previous token when that is an ideograph followed by a Japanese dot ("東京・"). The
# value of MARK is free for this, because no token has that kind.
AFTER_DOT = MARK
# So far below zero that any sum of `capitals` that includes it is negative.
NOT_CAPITALS = -(1 << 30)

# Code points. A call of `ord` in a kernel would have numba compile its whole string type.
SMALL_I = ord("i")
APOSTROPHE = ord("'")
CURLY_APOSTROPHE = ord("’")
DOT_ABOVE = 0x307  # "İ" folds to "i" and this mark, which mention keys drop
SOFT_HYPHEN = 0xAD
JOINER = 0x200D

# A bound, with a margin, on the tokens that one byte can make. A character may fold to several tokens: ﷺ has three
# bytes, and folds to four words.
TOKENS_PER_BYTE = 3


def token_buffer(longest_bytes: int) -> Array:
    """Allocate uninitialised TOKEN records for any text of up to this many bytes.

    One more record follows the last token. Its flags describe the boundary at the end of the text.
    """
    return scratch_array(TOKENS_PER_BYTE * longest_bytes + 1, TOKEN)


@routine
def extend_with_unit(state: np.uint64, unit: int, point: int) -> np.uint64:
    """Return the state after one more unit, whose code point is `point`.

    A combining mark is added without multiplying the state, so the order of neighbouring marks does not matter.
    """
    return state + scramble(np.uint64(point)) if unit & COMBINING else extend(state, point)


def _compute_boundary_flags(previous_kind: int, kind: int, after_space: bool) -> int:
    """Return the flags of the boundary between tokens of two kinds. `after_space` says if white space parts them."""
    # A Japanese dot between two ideographs separates the items of a list, so there it counts as a space.
    if after_space and previous_kind == AFTER_DOT:
        return AFTER_SPACE if kind == UNSPACED else 0
    if after_space:
        is_between_words = previous_kind in (WORD, HANGUL) and kind in (WORD, HANGUL)
        return AFTER_SPACE if is_between_words else 0
    if previous_kind != kind:
        return 0
    if kind == HANGUL:
        # Korean attaches particles, so a key may end inside a word, but not start there.
        return NO_START
    if kind == KATAKANA:
        return IN_KATAKANA
    if kind == WORD:
        # Two WORD tokens touch only where one of them comes from a symbol, as in "Apple™".
        return NOT_IN_KEYS
    return 0


# Every result of `_compute_boundary_flags`, because a table look-up has no branch to mispredict. The seven bits of an
# index are `after_space`, then `previous_kind` and `kind` in three bits each.
_BOUNDARIES = np.array(
    [_compute_boundary_flags(index >> 3 & 7, index & 7, index >= 64) for index in range(128)], np.uint8
)


@routine
def boundary_flags(previous_kind: int, kind: int, after_space: bool) -> int:
    """Look up the flags of the boundary between tokens of two kinds."""
    return signed(_BOUNDARIES[np.uint64(after_space << 6 | previous_kind << 3 | kind)])


@routine
def loose_flag(unit: int) -> int:
    """Return the token flag HAS_LOOSE_LETTER if the unit has the flag LOOSE, and otherwise 0."""
    return HAS_LOOSE_LETTER if unit & LOOSE else 0


@inlined
def add_plain_letters(
    alphabet: Array, data: Array, offset: int, stop: int, token: Token, last_point: int
) -> tuple[int, int, int]:
    """Extend a word's token with the plain letters in `data[offset:stop]`. This is the fast path for most of any text.

    A plain letter folds to one WORD unit, with no flag but its case and LOOSE. The first other character ends the loop.
    Return where the letters end in bytes, where they end in code points, and the last folded code point (which is still
    `last_point` if there were no such letters). The caller sets `token.last_byte`.
    """
    state = token.hash
    multiplier = token.multiplier
    position = signed(token.stop)
    capitals = signed(token.capitals)
    unit_flags = 0  # the union of the letters' units, for their flags
    while offset < stop:
        point, next_offset = decode(data, offset)
        # A code point beyond the alphabet reads as its last entry, which is not a letter.
        unit = signed(alphabet[np.uint64(min(point, CHARACTERS - 1))])
        # Stop unless what remains, without the code point and the allowed flags, is just the kind WORD.
        if unit & ~(POINT_MASK | UPPER | LOWER | LOOSE) != WORD << KIND_SHIFT:
            break
        last_point = unit & POINT_MASK
        unit_flags = unit_flags | unit
        capitals = capitals + bool(unit & UPPER)  # counted without a branch
        state = extend(state, last_point)
        multiplier = multiplier * MULTIPLIER
        offset = next_offset
        position = position + 1
    token.hash = state
    token.multiplier = multiplier
    token.stop = position
    token.capitals = NOT_CAPITALS if unit_flags & LOWER else capitals
    token.flags |= loose_flag(unit_flags)
    return offset, position, last_point


@routine
def tokenise(alphabet: Array, data: Array, start: int, stop: int, tokens: Array) -> int:
    """Cut the UTF-8 text `data[start:stop]` into `tokens`, and return their number.

    The record after the last token gets empty flags, so that a phrase may end there. Each turn of the loop reads one
    character, by one of three paths: a fast one for a plain character that opens a token, one for an accent or an
    invisible character, and a general one that takes a character's units one at a time.
    """
    count = 0
    offset = start  # of the next character, in bytes
    position = 0  # of the next character, in code points
    previous_kind = PUNCTUATION  # the kind of the latest token
    last_point = 0  # the latest folded code point
    after_space = True  # whether white space has come since the latest token
    token_is_symbol = False  # whether the latest token comes from a symbol such as ™
    first_of_line = -1  # the number of the token after the latest line feed
    first_of_paragraph = -1  # the number of the token after the latest blank line
    while offset < stop:
        point, next_offset = decode(data, offset)
        unit, unit_position = first_unit(alphabet, point)
        kind = kind_of(unit)

        # The fast path, which most tokens take. `&`, `|` and the product below avoid branches. The kinds below MARK are
        # punctuation and letters.
        is_one_plain_unit = (kind < MARK) & (unit & (COMBINING | SYMBOL | HAS_NEXT) == 0)
        opens_token = after_space | (kind != WORD) | (previous_kind != WORD)
        if is_one_plain_unit & opens_token:
            token = tokens[np.uint64(count)]
            last_point = unit & POINT_MASK
            token.hash = extend(np.uint64(0), APOSTROPHE if last_point == CURLY_APOSTROPHE else last_point)
            token.multiplier = MULTIPLIER
            token.start = position
            token.first_byte = offset - start
            token.flags = boundary_flags(previous_kind, kind, after_space) | loose_flag(unit)
            token.flags |= AFTER_BLANK_LINE * (count == first_of_paragraph)
            token.capitals = NOT_CAPITALS if unit & LOWER else min(unit & UPPER, 1)  # 1 for a capital, else 0
            count = count + 1
            previous_kind = kind
            after_space = False
            token_is_symbol = False
            offset = next_offset
            position = position + 1
            token.stop = position
            if kind == WORD:
                offset, position, last_point = add_plain_letters(alphabet, data, offset, stop, token, last_point)
            token.last_byte = offset - start
            # Skip the single space that usually follows.
            if offset < stop and byte_at(data, offset) == ASCII_SPACE:
                offset = offset + 1
                position = position + 1
                after_space = True
            continue

        # An accent or an invisible character is skipped, unless it composes with the letter before it.
        if kind == IGNORABLE:
            is_in_word = not after_space and previous_kind != PUNCTUATION
            # The code point that the two make, such as "ñ" from "n" and a tilde in Spanish, or 0 if there is none.
            letter = composed_letter(alphabet, unit, last_point if is_in_word else 0)
            # An accent, which has the flag LOOSE, lies within its word's span, even if it is not hashed.
            if is_in_word and unit & LOOSE:
                token = tokens[count - 1]
                token.stop = position + 1
                token.last_byte = next_offset - start
                token.flags = token.flags | HAS_LOOSE_LETTER
                if letter:
                    # Take the base letter off the hash. The general path then adds the composed letter.
                    token.hash = retract(token.hash, last_point)
                    token.multiplier = token.multiplier * INVERSE
            if not letter:
                offset = next_offset
                position = position + 1
                continue
            unit, unit_position = first_unit(alphabet, letter)
            # The base letter's case, which is the one that the text has, was already counted.
            unit &= ~(UPPER | LOWER)

        # The general path, with a turn for each unit of the character.
        while True:
            kind = kind_of(unit)
            point = unit & POINT_MASK
            if kind == SPACE:
                after_space = True
                # The only SPACE unit that has the flag SYMBOL is a Japanese dot.
                previous_kind = AFTER_DOT if previous_kind == UNSPACED and unit & SYMBOL else previous_kind
                if point == LINE_FEED:
                    # Two line feeds with no token between them make a blank line.
                    first_of_paragraph = count if count == first_of_line else first_of_paragraph
                    first_of_line = count
            else:
                # Letters that come from a symbol, such as the "tm" of ™, do not join ordinary ones.
                continues_word = kind == previous_kind == WORD and token_is_symbol == bool(unit & SYMBOL)
                if after_space or not (kind == MARK or continues_word):
                    # Open a new token. A mark that has nothing to attach to counts as punctuation.
                    kind = PUNCTUATION if kind == MARK else kind
                    token = tokens[count]
                    token.hash = 0
                    token.multiplier = 1
                    token.capitals = 0
                    token.start = position
                    token.first_byte = offset - start
                    token.flags = boundary_flags(previous_kind, kind, after_space)
                    token.flags |= AFTER_BLANK_LINE * (count == first_of_paragraph)
                    if count and tokens[count - 1].stop > position:
                        # This boundary is inside one character that folds to several tokens, such as ½.
                        token.flags |= NO_START | NO_END
                    count = count + 1
                    previous_kind = kind
                    token_is_symbol = bool(unit & SYMBOL)

                # Add the unit to the latest token. The dot that İ leaves after its i is not hashed.
                token = tokens[count - 1]
                if not (point == DOT_ABOVE and last_point == SMALL_I and not after_space):
                    token.hash = extend_with_unit(token.hash, unit, APOSTROPHE if point == CURLY_APOSTROPHE else point)
                    token.multiplier *= np.uint64(1) if unit & COMBINING else MULTIPLIER
                token.capitals = NOT_CAPITALS if unit & LOWER else token.capitals + bool(unit & UPPER)
                token.flags |= loose_flag(unit)
                token.stop = position + 1
                token.last_byte = next_offset - start
                after_space = False
                last_point = point
            if not unit & HAS_NEXT:
                break
            unit_position += 1
            unit = alphabet[unit_position]
        offset = next_offset
        position = position + 1

        # Read the rest of a word by the fast path.
        if previous_kind == WORD and not (after_space or token_is_symbol):
            offset, position, last_point = add_plain_letters(
                alphabet, data, offset, stop, tokens[count - 1], last_point
            )
            tokens[count - 1].last_byte = offset - start
    tokens[count].flags = 0
    return count


@routine
def after_any_space(state: np.uint64, flags: int) -> np.uint64:
    """Return the state of a phrase's loose hash after the space at a boundary with these flags, if one counts there."""
    space_count = np.uint64(flags & AFTER_SPACE)
    # The count is 0 or 1, so this hashes a space or does nothing, without a branch.
    return state + (extend(state, ASCII_SPACE) - state) * space_count


@routine
def append_token(state: np.uint64, token: Token) -> np.uint64:
    """Return the state of a phrase's loose hash after one more token, and after the space before it if that counts."""
    extended: np.uint64 = after_any_space(state, token.flags) * token.multiplier + token.hash
    return extended


@routine
def spelling_hash(alphabet: Array, data: Array, start: int, stop: int) -> np.uint32:
    """Return the 32-bit spelling hash of `data[start:stop]`, given the exact alphabet.

    As in a mention key, white space at either end is dropped, and any other run of it is one space.
    """
    state = np.uint64(0)
    last_point = -1  # the latest code point that was hashed, or -1 before the first
    after_space = False  # whether a space is waiting to be hashed before the next unit
    while start < stop:
        point, start = decode(data, start)
        unit, unit_position = first_unit(alphabet, point)
        while True:
            point = unit & POINT_MASK
            if kind_of(unit) == SPACE:
                after_space = last_point >= 0
            elif not (point == DOT_ABOVE and last_point == SMALL_I and not after_space):
                if after_space:
                    state = extend(state, ASCII_SPACE)
                state = extend_with_unit(state, unit, point)
                last_point = point
                after_space = False
            if not unit & HAS_NEXT:
                break
            unit_position += 1
            unit = alphabet[unit_position]
    return np.uint32(scramble(state))


@routine
def letters_hash(alphabet: Array, data: Array, start: int, stop: int) -> int:
    """Return the 32-bit letters hash of `data[start:stop]`, given the exact alphabet.

    Only letters, digits and marks are hashed. The lowest bit is always 0, so that the index can keep a flag there.
    """
    state = np.uint64(0)
    last_point = -1  # the latest code point that was hashed, or -1 before the first
    while start < stop:
        point, start = decode(data, start)
        unit, unit_position = first_unit(alphabet, point)
        while True:
            point = unit & POINT_MASK
            # The kinds from WORD to MARK are the letters and digits of every script, and marks.
            is_letter = WORD <= kind_of(unit) <= MARK and point != SOFT_HYPHEN and point != JOINER
            if is_letter and not (point == DOT_ABOVE and last_point == SMALL_I):
                state = extend_with_unit(state, unit, point)
                last_point = point
            if not unit & HAS_NEXT:
                break
            unit_position += 1
            unit = alphabet[unit_position]
    # Keep the top 31 bits.
    return signed(scramble(state) >> np.uint64(33)) << 1


@inlined
def has_loose_letter(tokens: Array, first: int, last: int) -> bool:
    """Return whether any of `tokens[first:last]` has a letter that the loose alphabet changes or leaves out."""
    flags = 0
    for i in range(first, last):
        flags |= tokens[np.uint64(i)].flags
    return flags & HAS_LOOSE_LETTER != 0


@routine
def in_capitals(tokens: Array, first: int, last: int) -> bool:
    """Return whether `tokens[first:last]` hold two or more capitals and no lower-case letter."""
    capitals = 0
    for i in range(first, last):
        capitals += tokens[np.uint64(i)].capitals
    return capitals >= 2
