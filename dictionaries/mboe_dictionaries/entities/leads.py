"""The first sentence of an article's lead."""

import pyarrow as pa

from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.string_views import string_views
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import LOWER, UPPER, first_unit

# A capitalised word of up to this many letters is taken for an abbreviation, like St. or an initial.
ABBREVIATION = 2
# A line of up to this many bytes that has no stop or bracket, and does not end in a colon, is taken for a heading.
HEADING_BYTES = 80
NEWLINE, SPACE, COLON = map(ord, "\n :")
_STOPS = tuple(map(ord, ".!?"))
_UNAMBIGUOUS_STOPS = tuple(map(ord, "。！？।۔։።"))
_OPENING, _CLOSING = tuple(map(ord, "(（「『")), tuple(map(ord, ")）」』"))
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
def sentence_end(alphabet: Array, data: Array, at: int, stop: int) -> int:
    """A stop ends the sentence unless it is in brackets, ends an abbreviation, or precedes lower case or a bracket."""
    depth = letters = 0
    is_capitalised = False
    # Inside brackets, only a blank line ends the paragraph.
    while at < stop and (data[at] != NEWLINE or (depth > 0 and at + 1 < stop and data[at + 1] != NEWLINE)):
        point, at = decode(data, at)
        unit = first_unit(alphabet, point)[0]
        if unit & (UPPER | LOWER):
            is_capitalised = is_capitalised if letters else bool(unit & UPPER)
            letters += 1
            continue
        depth = max(depth + (point in _OPENING) - (point in _CLOSING), 0)
        if depth == 0 and point in _UNAMBIGUOUS_STOPS:
            break
        if depth == 0 and point in _STOPS and at + 1 < stop and data[at] == SPACE:
            is_abbreviation = is_capitalised and 0 < letters <= ABBREVIATION
            following = decode(data, at + 1)[0]
            if not (is_abbreviation or following in _OPENING or first_unit(alphabet, following)[0] & LOWER):
                break
        letters = 0
    return at


@kernel
def _shorten(alphabet: Array, data: Array, starts: Array, stops: Array) -> None:
    for row in range(len(starts)):
        starts[row] = after_headings(data, starts[row], stops[row])
        stops[row] = sentence_end(alphabet, data, starts[row], stops[row])


def first_sentences(alphabet: Array, leads: Strings, rows: Array) -> pa.Array:
    """Null for a page with no prose."""
    starts, stops = leads.offsets[rows], leads.offsets[1:][rows]
    _shorten(alphabet, leads.data, starts, stops)
    return string_views(leads.data, starts, stops, empty_is_null=True)
