"""Finding the first sentence of an article's lead, which is the start of its prose, by rules.

Texts are arrays of UTF-8 bytes, and positions count bytes. `alphabet` is the matcher's table of characters, in which a
character's first *unit* has the flag UPPER or LOWER if it is a letter with a case. A *terminator* is a mark that may
end a sentence, such as a full stop. `decode` returns the code point at a position, and the position after it.
"""

import numpy as np
import pyarrow as pa

from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.string_views import string_views
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import decode, find_word
from mboe_dictionaries.matcher.alphabet import LOWER, UPPER, first_unit

# A capitalised word of up to this many letters is taken for an abbreviation, like St. or an initial.
MAX_ABBREVIATION_LETTERS = 2
# A rank or honorific that opens a lead may have this many, like Col. or Prof.
MAX_HONORIFIC_LETTERS = 4
# A line of up to this many bytes that has no terminator or bracket, and no final colon, is taken for a heading.
MAX_HEADING_BYTES = 80
NEWLINE = ord("\n")
SPACE = ord(" ")
COLON = ord(":")
_TERMINATORS = tuple(map(ord, ".!?"))
_UNAMBIGUOUS_TERMINATORS = tuple(map(ord, "。！？।۔։።"))
_OPENING_BRACKETS = tuple(map(ord, "(（「『"))
_CLOSING_BRACKETS = tuple(map(ord, ")）」』"))
_SIGNS_OF_PROSE = _TERMINATORS + _UNAMBIGUOUS_TERMINATORS + _OPENING_BRACKETS


@routine
def after_headings(data: Array, start: int, stop: int) -> int:
    """Return where the prose begins in `data[start:stop]`, after any headings, or `start` if all are headings."""
    offset = line_start = start
    point = 0
    while offset < stop and offset - line_start <= MAX_HEADING_BYTES:
        previous_point = point
        point, offset = decode(data, offset)
        if point in _SIGNS_OF_PROSE or (point == NEWLINE and previous_point == COLON):
            return line_start
        if point == NEWLINE:
            line_start = offset
    # Either this line is too long for a heading, or the text has ended.
    return line_start if offset < stop else start


@routine
def _contains(text: Array, part: Array) -> bool:
    """Return whether `part` occurs in `text`. An empty part always does."""
    return len(part) == 0 or find_word(text, part, 0, len(text)) < len(text)


@routine
def _is_in_title(title: Array, prose: Array, word_start: int, after_terminator: int) -> bool:
    """Return whether a terminator belongs to the page's title, as in "Roe v. Doe" or "Yahoo! Japan".

    `prose[word_start:after_terminator]` is a word with its terminator, such as "v.", which the title must contain. If
    the same word and terminator came earlier in the prose, the title must also contain the two bytes that follow them
    here. The whole title is not compared, since a lead often gives a fuller form of it.
    """
    word = prose[word_start:after_terminator]
    if not _contains(title, word):
        return False
    return not _contains(prose[:word_start], word) or _contains(title, prose[word_start : after_terminator + 2])


@routine
def sentence_end(alphabet: Array, title: Array, prose: Array) -> int:
    """Return the position after the first sentence, or the end of the first paragraph if that comes earlier.

    A terminator ends the sentence unless it is in brackets, is part of the title, ends an abbreviation, or precedes
    lower case or a bracket. An abbreviation is a short capitalised word. It may be longer if it could be an honorific,
    which it could if no word in lower case precedes it and the title lacks it.
    """
    offset = word_start = bracket_depth = word_letters = 0
    is_capitalised = has_lower_case_word = False
    stop = len(prose)
    while offset < stop:
        if prose[offset] == NEWLINE:
            # Inside brackets, only a blank line ends the paragraph.
            paragraph_continues = bracket_depth > 0 and offset + 1 < stop and prose[offset + 1] != NEWLINE
            if not paragraph_continues:
                break
        point_start = offset
        point, offset = decode(prose, offset)
        unit = first_unit(alphabet, point)[0]  # the second result is the unit's position in the alphabet
        if unit & (UPPER | LOWER):
            if not word_letters:
                word_start = point_start
                is_capitalised = bool(unit & UPPER)
            has_lower_case_word |= not is_capitalised
            word_letters += 1
            continue
        if point in _OPENING_BRACKETS:
            bracket_depth += 1
        elif point in _CLOSING_BRACKETS and bracket_depth > 0:
            bracket_depth -= 1
        may_end = point in _UNAMBIGUOUS_TERMINATORS
        # An ASCII terminator counts only before a space and more text.
        if point in _TERMINATORS and offset + 1 < stop and prose[offset] == SPACE:
            may_be_honorific = not has_lower_case_word and not _contains(title, prose[word_start:point_start])
            max_letters = MAX_HONORIFIC_LETTERS if may_be_honorific else MAX_ABBREVIATION_LETTERS
            is_abbreviation = is_capitalised and 0 < word_letters <= max_letters
            following = decode(prose, offset + 1)[0]
            may_end = not (
                is_abbreviation or following in _OPENING_BRACKETS or first_unit(alphabet, following)[0] & LOWER
            )
        if bracket_depth == 0 and may_end and not _is_in_title(title, prose, word_start, offset):
            break
        # This character is no cased letter, so it ends the word. If a terminator comes next, as it may in a script
        # without case, this character alone is taken as the word before that terminator.
        word_start = point_start
        word_letters = 0
    return offset


@kernel
def _narrow_to_first_sentences(
    alphabet: Array, leads: Array, titles: Strings, rows: Array, starts: Array, stops: Array
) -> None:
    """Narrow each lead `leads[starts[i]:stops[i]]` to its first sentence, in place. `rows[i]` is its title's row."""
    for i, row in enumerate(rows):
        title = titles.data[titles.offsets[row] : titles.offsets[row + 1]]
        start = after_headings(leads, starts[i], stops[i])
        stops[i] = start + sentence_end(alphabet, title, leads[start : stops[i]])
        starts[i] = start


def first_sentences(alphabet: Array, leads: Strings, titles: Strings, rows: Array) -> pa.Array:
    """Return the first sentence of the lead of each page in `rows`, or null for a page with no prose.

    `leads` and `titles` have a row for each page. The row -1 stands for no page, and gives null too.
    """
    starts = leads.offsets[rows]
    stops = leads.offsets[1:][rows]  # unlike `offsets[rows + 1]`, this gives the row -1 an empty range
    _narrow_to_first_sentences(alphabet, leads.data, titles, readonly(rows.astype(np.int64)), starts, stops)
    return string_views(leads.data, starts, stops, empty_is_null=True)
