"""A page's lines: paragraphs, headings and lists become prose, and tables are set aside."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import ascii_array, copy, find, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.inline import UNKNOWN, inline, is_url, put_space
from mboe_pipeline.wikitext.links import link
from mboe_pipeline.wikitext.names import Names
from mboe_pipeline.wikitext.page import (
    HOLE,
    PIPE,
    PROSE,
    TABLE,
    Buffers,
    Links,
    State,
    byte_set,
    is_alphanumeric,
    queue,
    run_length,
)
from mboe_pipeline.wikitext.syntax import TABLE_TAG, Syntax

BLANK = byte_set(b" \t\r" + bytes([HOLE]))
INDENT = byte_set(b" \t:" + bytes([HOLE]))
BULLET = byte_set(b"*#:;")
CELL = byte_set(b"|!" + bytes([PIPE]))
OPEN_TABLE, CLOSE_TABLE, RULE, SECTION = map(ascii_array, ("{|", "|}", "----", "\n=="))


@routine
def skip(members: Array, work: Array, at: int, stop: int) -> int:
    while at < stop and members[work[at]]:
        at += 1
    return at


@routine
def table_end(work: Array, at: int, stop: int) -> int:
    """The end of the table that opens at `at`. A template may have closed it unseen, so a heading ends it too."""
    depth = 0
    while at < stop:
        at = skip(INDENT, work, at, stop)
        depth += starts_with(work, OPEN_TABLE, at, stop)
        depth -= starts_with(work, CLOSE_TABLE, at, stop)
        if depth == 0:
            return at + 2
        at = find(work, 10, at, stop)
        if starts_with(work, SECTION, at, stop):
            return at
        at += 1
    return stop


@routine
def html_table_end(names: Names, work: Array, at: int, stop: int) -> int:
    depth = 0
    while at < stop and not starts_with(work, SECTION, at, stop):
        if work[at] == ord("<"):
            tag, closing, after = html.tag(names, work, at, stop)
            if tag & 0xFF == TABLE_TAG:
                depth += -1 if closing else 1
                if depth == 0:
                    return after
        at += 1
    return at


@routine
def heading(work: Array, start: int, stop: int) -> tuple[int, int]:
    """The level of the heading on this line, 0 if it is none, and where its title ends."""
    if work[start] != ord("="):
        return 0, stop
    end = stop
    while BLANK[work[end - 1]]:
        end -= 1
    level = 0
    while level < 6 and start + 2 * level + 2 < end and work[start + level] == work[end - 1 - level] == ord("="):
        level += 1
    return level, end - level


@routine
def line(syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State, at: int, stop: int) -> int:
    """Write one line's text, and return where it ends. A label, a caption or a table can carry it past a break."""
    work = buffers.work
    state.line = at
    state.line_stop = stop
    state.apostrophe = UNKNOWN
    state.external = False
    while True:
        before = at
        at = inline(syntax.names, work, text, state, at, stop, False)
        if at == stop or work[at] == 10:
            return at
        if work[at] == ord("<"):
            after = html_table_end(syntax.names, work, at, stop)
            queue(buffers.asides, state, at, after, TABLE)
            put_space(text, state)
        else:
            after = link(syntax, buffers, links, text, state, (before, at, stop), PROSE)
            if after < 0:
                after = at + (1 if is_url(work, at + 2, stop) else 2)
                state.end = copy(work, at, after, text, state.end)
        at = after


@routine
def end_line(text: Array, state: State) -> None:
    """Keep the line if it has a word or a link: a list of citations leaves nothing but full stops."""
    while state.end > max(state.base, state.floor) and text[state.end - 1] == 32:
        state.end -= 1
    at = state.base
    while at < state.end and text[at] < 0x80 and not is_alphanumeric(text[at]):
        at += 1
    if at == state.end and state.floor <= state.base:
        state.end = state.base
    else:
        text[state.end] = 10
        state.end += 1
    state.base = state.end
    state.hole = -1


@routine
def prose(syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State) -> None:
    """Write the preprocessed page as plain text, a paragraph, heading or list item to a line."""
    work = buffers.work
    stop = state.head
    origin = state.end
    at = 0
    # Headings with no text under them yet: where the first of them starts, where the last ends, and the top level.
    bare_start = origin
    bare_end = -1
    bare_level = 0
    while at < stop:
        line_stop = find(work, 10, at, stop)
        first = skip(INDENT, work, at, line_stop)
        level, title_stop = heading(work, at, line_stop)
        if starts_with(work, OPEN_TABLE, first, stop):
            at = table_end(work, first, stop)
            queue(buffers.asides, state, first, at, TABLE)
            continue
        if first < line_stop and CELL[work[first]]:
            # A row of a table that a template opened.
            queue(buffers.asides, state, first, line_stop, TABLE)
        elif level:
            is_bare = bare_end == state.end and state.floor <= bare_start
            if is_bare and level <= bare_level:
                state.end = state.base = bare_start
            if not is_bare or level <= bare_level:
                bare_start = state.end
                bare_level = level
            line(syntax, buffers, links, text, state, at + level, title_stop)
            end_line(text, state)
            bare_end = state.end
        else:
            at += run_length(work, at, line_stop) if starts_with(work, RULE, at, line_stop) else 0
            at = skip(BULLET, work, skip(BLANK, work, at, line_stop), line_stop)
            line_stop = line(syntax, buffers, links, text, state, at, stop)
            end_line(text, state)
        at = line_stop + 1
    if bare_end == state.end and state.floor <= bare_start:
        state.end = bare_start
    state.end -= state.end > origin
