"""Giving each word its usual case, in the lines whose own case says nothing. No character is added or lost."""

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import copy, decode, encode, find
from mboe_dictionaries.truecasing.case_tables import (
    CAPITAL,
    CAPITALISED,
    IN_CAPITALS,
    LETTERS,
    LOWER_CASE,
    NO_CASE,
    OTHER_CASE,
    SENTENCE_ENDS,
    SMALL,
    STEPS,
    Casing,
    key_of,
    kind_of,
    look_up,
    next_word,
)

AS_WRITTEN, ALL_LOWER, ALL_CAPITALS, TITLE_CASE = range(4)
# Style guides keep words of up to four letters, such as "with", in lower case in a headline.
LONGEST_MINOR_WORD = 4
# With fewer words, a line in capitals may be an acronym, and one in Title Case a name.
FEWEST_IN_CAPITALS = 2
FEWEST_IN_TITLE = 3
# A word that the wiki lacks has the log odds of its ending, and this much more, since a missed name costs more than
# a needless capital.
UNKNOWN_WORD = 1 * STEPS


@routine
def style_of(letters: Array, data: Array, at: int, stop: int) -> int:
    """Most lines show within a few words that they are AS_WRITTEN."""
    lower = capitalised = capitals = long_words = 0
    while at < stop:
        _, at, _, case, size, _ = next_word(letters, data, at, stop)
        lower = lower + (case == LOWER_CASE)
        long_words = long_words + (case == LOWER_CASE and size > LONGEST_MINOR_WORD)
        capitalised = capitalised + (case == CAPITALISED and size > 1)
        capitals = capitals + (case == IN_CAPITALS)
        if size < 0 or (long_words and capitalised + capitals):
            return AS_WRITTEN
    if not capitalised and not capitals:
        return ALL_LOWER
    if not capitalised and not lower:
        return ALL_CAPITALS if capitals >= FEWEST_IN_CAPITALS else AS_WRITTEN
    return TITLE_CASE if capitalised + capitals >= max(FEWEST_IN_TITLE, lower) else AS_WRITTEN


@routine
def is_headline(casing: Casing, data: Array, at: int, stop: int) -> bool:
    """A short sentence full of names looks like Title Case. In a headline, most ordinary words have a capital too."""
    raised = lower = 0
    at = next_word(casing.case_letters, data, at, stop)[1]
    while at < stop:
        _, at, word, case, _, _ = next_word(casing.case_letters, data, at, stop)
        raised += case == CAPITALISED and look_up(casing.case_words, key_of(word, 0))[1] < 0
        lower += case == LOWER_CASE
    return raised >= lower


@routine
def usual_case(casing: Casing, before: int, word: int, ending: int, after: int) -> int:
    is_known, odds, is_acronym = look_up(casing.case_words, key_of(word, 0))
    if not is_known:
        odds = look_up(casing.case_words, key_of(ending, 0))[1] + UNKNOWN_WORD
    odds += look_up(casing.case_pairs, key_of(word, before))[2] + look_up(casing.case_pairs, key_of(after, word))[1]
    return LOWER_CASE if odds <= 0 else IN_CAPITALS if is_acronym else CAPITALISED


@routine
def write_word(letters: Array, data: Array, at: int, stop: int, case: int, out: Array, to: int) -> int:
    is_first = True
    while at < stop:
        point, at = decode(data, at)
        wrong = SMALL if case == IN_CAPITALS or (case == CAPITALISED and is_first) else CAPITAL
        if kind_of(letters, point) == wrong:
            point = signed(letters[OTHER_CASE * LETTERS + point % LETTERS]) or point
        to = encode(point, out, to)
        is_first = False
    return to


@kernel
def _are_as_written(letters: Array, texts: Strings) -> bool:
    """Most texts are, and then `_recase` need not be compiled."""
    at = texts.offsets[0]
    for doc in range(1, len(texts.offsets)):
        while at < texts.offsets[doc]:
            stop = find(texts.data, 10, at, texts.offsets[doc])
            if at < stop and style_of(letters, texts.data, at, stop) != AS_WRITTEN:
                return False
            at = min(stop + 1, texts.offsets[doc])
    return True


@kernel
def _recase(casing: Casing, texts: Strings, out: Strings, is_changed: Array) -> bool:
    """Whether anything has changed. If not, `out` is left unwritten."""
    letters = casing.case_letters
    data = texts.data
    at = texts.offsets[0]
    copied = at
    to = 0
    for doc in range(1, len(texts.offsets)):
        while at < texts.offsets[doc]:
            stop = find(data, 10, at, texts.offsets[doc])
            style = style_of(letters, data, at, stop)
            if style == TITLE_CASE and not is_headline(casing, data, at, stop):
                style = AS_WRITTEN
            before = 0
            opens = True
            has_ended = False
            start, end, word, case, size, ending = next_word(letters, data, at, at if style == AS_WRITTEN else stop)
            while start < end:
                following = next_word(letters, data, end, stop)
                opens |= has_ended and start > at
                if case != NO_CASE and (style != TITLE_CASE or case == CAPITALISED):
                    usual = usual_case(casing, before, word, ending, following[2])
                    usual = CAPITALISED if opens and usual == LOWER_CASE and case != LOWER_CASE else usual
                    if usual != case and (style != ALL_LOWER or case == LOWER_CASE):
                        to = write_word(
                            letters, data, start, end, usual, out.data, copy(data, copied, start, out.data, to)
                        )
                        copied = end
                        is_changed[doc - 1] = True
                has_ended = not size and (has_ended or data[start] in SENTENCE_ENDS)
                before = word
                opens = opens and not size
                at = end
                start, end, word, case, size, ending = following
            at = min(stop + 1, texts.offsets[doc])
        out.offsets[doc] = to + at - copied
    if to:
        copy(data, copied, at, out.data, to)
    return to > 0


def recased(casing: Casing, texts: Strings, is_changed: Array | None = None) -> pa.Array | None:
    """None if they stay as they are. The texts that do not are marked in `is_changed`."""
    if not len(casing.case_letters) or _are_as_written(casing.case_letters, texts):
        return None
    # A letter's other case may take more bytes, as İ does.
    out = strings.allocate(len(texts.offsets) - 1, 3 * int(texts.offsets[-1] - texts.offsets[0]))
    is_changed = np.zeros(len(texts.offsets), np.bool_) if is_changed is None else is_changed
    return strings.to_arrow(out) if _recase(casing, texts, out, is_changed) else None
