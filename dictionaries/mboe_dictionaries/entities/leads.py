"""The first sentence of an article's lead."""

import pyarrow as pa

from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import decode
from mboe_core.native.views import string_views
from mboe_dictionaries.matcher.alphabet import LOWER, UPPER, first_unit

# A capitalised word of up to this many letters is taken for an abbreviation, like St. or an initial.
ABBREVIATION = 2
_STOPS = tuple(map(ord, ".!?"))
_UNAMBIGUOUS_STOPS = tuple(map(ord, "。！？।۔։።"))
_OPENING, _CLOSING = tuple(map(ord, "(（「『")), tuple(map(ord, ")）」』"))


@routine
def sentence_end(alphabet: Array, data: Array, at: int, stop: int) -> int:
    """A stop ends the sentence unless it is in brackets, ends an abbreviation, or has lower case after it."""
    depth = letters = 0
    is_capitalised = False
    while at < stop and data[at] != 10:
        point, at = decode(data, at)
        unit = first_unit(alphabet, point)[0]
        if unit & (UPPER | LOWER):
            is_capitalised = is_capitalised if letters else bool(unit & UPPER)
            letters += 1
            continue
        depth = max(depth + (point in _OPENING) - (point in _CLOSING), 0)
        if depth == 0 and point in _UNAMBIGUOUS_STOPS:
            break
        if depth == 0 and point in _STOPS and at + 1 < stop and data[at] == 32:
            is_abbreviation = is_capitalised and 0 < letters <= ABBREVIATION
            if not is_abbreviation and not first_unit(alphabet, decode(data, at + 1)[0])[0] & LOWER:
                break
        letters = 0
    return at


@kernel
def _shorten(alphabet: Array, data: Array, starts: Array, stops: Array) -> None:
    for row in range(len(starts)):
        stops[row] = sentence_end(alphabet, data, starts[row], stops[row])


def first_sentences(alphabet: Array, leads: Strings, rows: Array) -> pa.Array:
    """Null for a page with no prose."""
    starts, stops = leads.offsets[rows], leads.offsets[1:][rows]
    _shorten(alphabet, leads.data, readonly(starts), stops)
    return string_views(leads.data, starts, stops, empty_is_null=True)
