"""Truecasing: giving each word its usual case, in the lines whose own case says nothing about names.

Each line has a *style*. One that is all in lower case, all in capitals, or a headline in Title Case is truecased, and
any other is left AS_WRITTEN. No character is added or lost, so offsets in code points stay valid.

`Casing` is the model (see `case_tables.py`). It has each word's log odds of a capital, and what a neighbour on either
side adds to them, in units of 1 / STEPS of a nat. `data` is UTF-8 bytes. `letters` is the model's table of
characters, flattened from [3, LETTERS]. It has each code point's kind (a SMALL letter, a CAPITAL and so on), its folded
form, and, in the row OTHER_CASE, the same letter in the other case.

`next_word` returns a word's start, end, hash, case, number of cased letters (0 for a sign, -1 in a script without
case), and the hash of its last three letters. `look_up` returns whether a table has a key, and the key's two values.
`key_of(word, previous_word)` is the key of a pair, and `key_of(word, 0)` that of a word or an ending alone.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import LINE_FEED, copy, decode, encode, find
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

# The styles of a line.
AS_WRITTEN = 0
ALL_LOWER = 1
ALL_CAPITALS = 2
TITLE_CASE = 3
# Style guides keep words of up to four letters, such as "with", in lower case in a headline.
LONGEST_MINOR_WORD = 4
# With fewer words, a line in capitals may be an acronym, and one in Title Case a name.
FEWEST_IN_CAPITALS = 2
FEWEST_IN_TITLE = 3
# A word that the wiki lacks has the log odds of its ending, and this much more, since a missed name costs more than
# a needless capital.
UNKNOWN_WORD_BONUS = 1 * STEPS
# The truecaser's guess at one word: the style of its line, and the log odds that the word has a capital. A word whose
# case is the writer's own has zeros.
GUESS = np.dtype([("style", np.uint8), ("log_odds", np.int8)])
NO_GUESSES = np.zeros(0, GUESS)


class Truecased(NamedTuple):
    """The result of truecasing some texts."""

    texts: pa.Array | None  # None if no text has changed
    guesses: Array  # a GUESS for each byte of the truecased texts, set where a word starts; or else NO_GUESSES


@routine
def style_of(letters: Array, data: Array, offset: int, stop: int) -> int:
    """Return the style of the line `data[offset:stop]`.

    A line is AS_WRITTEN as soon as it has a word in a script without case, or both a capital and a long word in lower
    case. Most lines show that within a few words.
    """
    # The numbers of words that are in lower case, capitalised, all in capitals, and both long and in lower case.
    lower = capitalised = capitals = long_lower = 0
    while offset < stop:
        _, offset, _, case, letter_count, _ = next_word(letters, data, offset, stop)
        # Each condition adds 1 or 0, without a branch.
        lower = lower + (case == LOWER_CASE)
        long_lower = long_lower + (case == LOWER_CASE and letter_count > LONGEST_MINOR_WORD)
        capitalised = capitalised + (case == CAPITALISED and letter_count > 1)
        capitals = capitals + (case == IN_CAPITALS)
        if letter_count < 0 or (long_lower and capitalised + capitals):
            return AS_WRITTEN
    if not capitalised and not capitals:
        return ALL_LOWER
    if not capitalised and not lower:
        return ALL_CAPITALS if capitals >= FEWEST_IN_CAPITALS else AS_WRITTEN
    return TITLE_CASE if capitalised + capitals >= max(FEWEST_IN_TITLE, lower) else AS_WRITTEN


@routine
def is_headline(casing: Casing, data: Array, offset: int, stop: int) -> bool:
    """Return whether a line that looks like Title Case is a headline, and not a short sentence full of names.

    In a headline, at least half of the ordinary words have a capital too.
    """
    needless_capitals = lower = 0
    # Skip the first word, which has a capital either way.
    offset = next_word(casing.case_letters, data, offset, stop)[1]
    while offset < stop:
        _, offset, word, case, _, _ = next_word(casing.case_letters, data, offset, stop)
        if case == CAPITALISED:
            _, log_odds, _ = look_up(casing.case_words, key_of(word, 0))
            needless_capitals += log_odds < 0  # the word is usually in lower case
        lower += case == LOWER_CASE
    return needless_capitals >= lower


@routine
def usual_case(casing: Casing, previous_word: int, word: int, ending: int, following_word: int) -> tuple[int, int]:
    """Return the most likely case of a word inside a sentence, and the log odds that it has a capital.

    The word, its ending and its neighbours are given by their hashes.
    """
    is_known, log_odds, is_acronym = look_up(casing.case_words, key_of(word, 0))
    if not is_known:
        _, ending_log_odds, _ = look_up(casing.case_words, key_of(ending, 0))
        log_odds = ending_log_odds + UNKNOWN_WORD_BONUS
    # A pair's entry has a shift for its first word, and one for its second.
    _, _, shift_from_previous = look_up(casing.case_pairs, key_of(word, previous_word))
    _, shift_from_following, _ = look_up(casing.case_pairs, key_of(following_word, word))
    log_odds += shift_from_previous + shift_from_following
    if log_odds <= 0:
        return LOWER_CASE, log_odds
    return (IN_CAPITALS if is_acronym else CAPITALISED), log_odds


@routine
def write_word(letters: Array, data: Array, offset: int, stop: int, case: int, out: Array, out_offset: int) -> int:
    """Write the word `data[offset:stop]` in the given case to `out[out_offset:]`, and return where it ends there."""
    is_first = True
    while offset < stop:
        point, offset = decode(data, offset)
        needs_capital = case == IN_CAPITALS or (case == CAPITALISED and is_first)
        wrong_kind = SMALL if needs_capital else CAPITAL
        if kind_of(letters, point) == wrong_kind:
            # Every cased letter is below LETTERS, so the modulo only keeps the index in range if the table is damaged.
            other_case = signed(letters[OTHER_CASE * LETTERS + point % LETTERS])
            point = other_case or point  # never write a NUL, whatever the table holds
        out_offset = encode(point, out, out_offset)
        is_first = False
    return out_offset


@kernel
def _are_as_written(letters: Array, texts: Strings) -> bool:
    """Return whether every line of every text is AS_WRITTEN. That is usual, and then `_recase` need not be compiled."""
    offset = texts.offsets[0]
    for doc in range(1, len(texts.offsets)):
        while offset < texts.offsets[doc]:
            line_end = find(texts.data, LINE_FEED, offset, texts.offsets[doc])
            if offset < line_end and style_of(letters, texts.data, offset, line_end) != AS_WRITTEN:
                return False
            offset = min(line_end + 1, texts.offsets[doc])
    return True


@kernel
def _recase(casing: Casing, texts: Strings, out: Strings, guesses: Array, is_changed: Array) -> bool:
    """Write the truecased texts to `out`, mark those that changed in `is_changed`, and return whether any did.

    `guesses` gets a GUESS at the byte of `out.data` where each guessed word starts.

    Unchanged bytes are copied only when a changed word follows them, or at the end. So if nothing changes, `out.data`
    is left unwritten. `copy` returns the position in `out.data` after the bytes that it wrote.
    """
    letters = casing.case_letters
    data = texts.data
    offset = texts.offsets[0]
    copied = offset  # `data` has been written to `out` up to here
    out_offset = 0
    for doc in range(1, len(texts.offsets)):
        while offset < texts.offsets[doc]:
            line_end = find(data, LINE_FEED, offset, texts.offsets[doc])
            style = style_of(letters, data, offset, line_end)
            if style == TITLE_CASE and not is_headline(casing, data, offset, line_end):
                style = AS_WRITTEN
            previous_word = 0
            opens_sentence = True
            after_full_stop = False  # whether one of SENTENCE_ENDS has come since the last letter
            # For a line that stays as written, the first word is read from an empty range, so the loop is skipped.
            read_until = offset if style == AS_WRITTEN else line_end
            start, end, word, case, letter_count, ending = next_word(letters, data, offset, read_until)
            while start < end:
                following = next_word(letters, data, end, line_end)
                following_word = following[2]  # its hash
                follows_space = start > offset
                opens_sentence |= after_full_stop and follows_space
                # In Title Case, a word in lower case or in capitals was written so on purpose.
                if case != NO_CASE and (style != TITLE_CASE or case == CAPITALISED):
                    new_case, log_odds = usual_case(casing, previous_word, word, ending, following_word)
                    guess = guesses[out_offset + start - copied]
                    guess.style = style
                    guess.log_odds = max(-127, min(log_odds, 127))
                    # The first word of a sentence keeps its capital.
                    if opens_sentence and new_case == LOWER_CASE and case != LOWER_CASE:
                        new_case = CAPITALISED
                    # A line in lower case may have a single capital, such as "I", which stays.
                    if new_case != case and (style != ALL_LOWER or case == LOWER_CASE):
                        out_offset = copy(data, copied, start, out.data, out_offset)
                        out_offset = write_word(letters, data, start, end, new_case, out.data, out_offset)
                        copied = end
                        is_changed[doc - 1] = True
                # Signs and numbers have no letters, so both flags last through them, as through an opening quote.
                after_full_stop = not letter_count and (after_full_stop or data[start] in SENTENCE_ENDS)
                previous_word = word
                opens_sentence = opens_sentence and not letter_count
                offset = end
                start, end, word, case, letter_count, ending = following
            offset = min(line_end + 1, texts.offsets[doc])
        out.offsets[doc] = out_offset + offset - copied  # this counts the bytes that are still to be copied
    if out_offset:  # some word has changed
        copy(data, copied, offset, out.data, out_offset)
    return out_offset > 0


def truecase(casing: Casing, texts: Strings, is_changed: Array | None = None) -> Truecased:
    """Truecase the texts. An empty model changes nothing.

    If `is_changed` is given, its entry is set for each text that changes.
    """
    if not len(casing.case_letters) or _are_as_written(casing.case_letters, texts):
        return Truecased(None, NO_GUESSES)
    # A letter's other case may take more bytes, as İ does, but never more than three.
    text_count = len(texts.offsets) - 1
    most_bytes = 3 * int(texts.offsets[-1] - texts.offsets[0])
    out = strings.allocate(text_count, most_bytes)
    guesses = np.zeros(most_bytes, GUESS)
    is_changed = np.zeros(len(texts.offsets), np.bool_) if is_changed is None else is_changed
    has_changed = _recase(casing, texts, out, guesses, is_changed)
    return Truecased(strings.to_arrow(out) if has_changed else None, guesses[: out.offsets[-1]])
