"""Telling a page's infobox from its other templates, on a wiki of any language.

It is the first template whose name begins with "Infobox". Failing one, it is the first that begins a line and sets
several fields, each on a line of its own. Either stands above the first heading.
"""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import ascii_array, find, find_word
from mboe_pipeline.wikitext.page import HOLE, Buffers, State, trimmed
from mboe_pipeline.wikitext.syntax import ARTICLE, Syntax
from mboe_pipeline.wikitext.titles import parse_title, write_title

MIN_FIELDS = 4
INFOBOX, HEADING = ascii_array("infobox"), ascii_array("\n==")


@routine
def is_called_infobox(work: Array, start: int, stop: int) -> bool:
    matched = 0
    while matched < len(INFOBOX) and start + matched < stop and work[start + matched] | 32 == INFOBOX[matched]:
        matched += 1
    return matched == len(INFOBOX)


@routine
def has_lines_of_fields(work: Array, start: int, stop: int) -> bool:
    fields = 0
    while start < stop and fields < MIN_FIELDS:
        end = find(work, 10, start, stop)
        fields += find(work, ord("="), start, end) < end
        start = end + 1
    return fields == MIN_FIELDS


@routine
def note_infobox(syntax: Syntax, buffers: Buffers, state: State, start: int) -> None:
    """Consider the template that runs from its opening braces at `start` to the head."""
    work, names = buffers.work, buffers.infoboxes
    pipe = find(work, ord("|"), start, state.head)
    first, last = trimmed(work, start + 2, pipe)
    is_called = is_called_infobox(work, first, last)
    begins_line = start == 0 or work[start - 1] == 10 or work[start - 1] == HOLE
    if not is_called and (state.infobox or not begins_line or not has_lines_of_fields(work, pipe, state.head)):
        return
    is_below_lead = find_word(work, HEADING, 0, start) < start
    state.infobox_settled = is_called or is_below_lead
    kind, first, last = parse_title(syntax.names, work, first, last, buffers.title)
    if kind == ARTICLE and not is_below_lead:
        at = names.offsets[state.page]
        state.infobox = write_title(syntax.initials, buffers.title, first, last, names.data, at) - at
    elif not is_called:
        # Each search for a heading reads the page so far, so there must be few.
        state.infobox_settled = True
