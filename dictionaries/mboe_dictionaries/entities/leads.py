"""The first sentence of an article's lead."""

import numpy as np
import pyarrow as pa

from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.string_views import string_views
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import decode, find_word
from mboe_dictionaries.matcher.alphabet import LOWER, UPPER, first_unit

# A capitalised word of up to this many letters is taken for an abbreviation, like St. or an initial.
ABBREVIATION = 2
# A rank or honorific that opens a lead may have this many, like Col. or Prof.
HONORIFIC = 4
# A line of up to this many bytes that has no stop or bracket, and does not end in a colon, is taken for a heading.
HEADING_BYTES = 80
NEWLINE, SPACE, COLON = map(ord, "\n :")
_STOPS = tuple(map(ord, ".!?"))
_UNAMBIGUOUS_STOPS = tuple(map(ord, "。！？।۔։።"))
_OPENING = tuple(map(ord, "(（「『"))
_CLOSING = tuple(map(ord, ")）」』"))
_SIGNS_OF_PROSE = _STOPS + _UNAMBIGUOUS_STOPS + _OPENING


@routine
def after_headings(data: Array, start: int, stop: int) -> int:
    """Where the prose begins. It is `start` if all the lines are like headings."""
    at = line = start
    point = 0
    while at < stop and at - line <= HEADING_BYTES:
        last = point
        point, at = decode(data, at)
        if point in _SIGNS_OF_PROSE or (point == NEWLINE and last == COLON):
            return line
        if point == NEWLINE:
            line = at
    return line if at < stop else start


@routine
def _contains(text: Array, part: Array) -> bool:
    return len(part) == 0 or find_word(text, part, 0, len(text)) < len(text)


@routine
def _is_in_title(title: Array, prose: Array, word_start: int, after_stop: int) -> bool:
    """Return whether a stop belongs to the page's title, as in "Roe v. Doe" or "Yahoo! Japan".

    The title must have the stop and the word before it. Once the prose has had those, the title must also go on as
    the prose does. The whole title is not compared, since a lead often gives a fuller form of it.
    """
    word = prose[word_start:after_stop]
    if not _contains(title, word):
        return False
    return not _contains(prose[:word_start], word) or _contains(title, prose[word_start : after_stop + 2])


@routine
def sentence_end(alphabet: Array, title: Array, prose: Array) -> int:
    """Return the position after the first sentence.

    A stop ends the sentence unless it is in brackets, is part of the title, ends an abbreviation, or precedes lower
    case or a bracket. A short word is an honorific if no word in lower case precedes it and the title lacks it.
    """
    at = word_start = depth = letters = 0
    is_capitalised = has_lower_case_word = False
    stop = len(prose)
    # Inside brackets, only a blank line ends the paragraph.
    while at < stop and (prose[at] != NEWLINE or (depth > 0 and at + 1 < stop and prose[at + 1] != NEWLINE)):
        point_start = at
        point, at = decode(prose, at)
        unit = first_unit(alphabet, point)[0]
        if unit & (UPPER | LOWER):
            word_start = word_start if letters else point_start
            is_capitalised = is_capitalised if letters else bool(unit & UPPER)
            has_lower_case_word |= not is_capitalised
            letters += 1
            continue
        depth = max(depth + (point in _OPENING) - (point in _CLOSING), 0)
        may_end = point in _UNAMBIGUOUS_STOPS
        if point in _STOPS and at + 1 < stop and prose[at] == SPACE:
            may_be_honorific = not has_lower_case_word and not _contains(title, prose[word_start:point_start])
            is_abbreviation = is_capitalised and 0 < letters <= (HONORIFIC if may_be_honorific else ABBREVIATION)
            following = decode(prose, at + 1)[0]
            may_end = not (is_abbreviation or following in _OPENING or first_unit(alphabet, following)[0] & LOWER)
        if depth == 0 and may_end and not _is_in_title(title, prose, word_start, at):
            break
        # Where no letter that has a case precedes a stop, one character stands for its word.
        word_start = point_start
        letters = 0
    return at


@kernel
def _shorten(alphabet: Array, leads: Array, titles: Strings, rows: Array, starts: Array, stops: Array) -> None:
    for number, row in enumerate(rows):
        title = titles.data[titles.offsets[row] : titles.offsets[row + 1]]
        start = after_headings(leads, starts[number], stops[number])
        stops[number] = start + sentence_end(alphabet, title, leads[start : stops[number]])
        starts[number] = start


def first_sentences(alphabet: Array, leads: Strings, titles: Strings, rows: Array) -> pa.Array:
    """Return the first sentence of each of these rows' leads, or null for a page with no prose."""
    starts = leads.offsets[rows]
    stops = leads.offsets[1:][rows]
    _shorten(alphabet, leads.data, titles, readonly(rows.astype(np.int64)), starts, stops)
    return string_views(leads.data, starts, stops, empty_is_null=True)
