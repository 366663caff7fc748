"""The block level of wikitext: paragraphs, headings and list items become lines of prose, and tables are left out.

These routines read `work`, the UTF-8 of a page whose templates and references the preprocessor has expanded or removed.
There, the byte HOLE marks where something was removed, and PIPE is the "|" that `{{!}}` gives. They append plain prose
to `text`. A table is queued as an *aside*, which means that its links are recorded later and its text is dropped.

Of the fields of `state` (see `page.py`), these are positions in `text`:

- `text_end` is the end of what has been written, so lowering it deletes text;
- `line_start` is the start of the current line;
- `protected_end` is the end of the latest link's anchor, before which nothing may be deleted;
- `last_hole` is where something was last removed, so that punctuation round it can be tidied, or -1.

`syntax` holds the wiki's settings, and `syntax.names` is its hash table of names, such as those of HTML tags.
`find` returns the end of its span if it finds nothing, and `copy` returns the position after what it wrote.
"""

from mboe_core.native.jit import Array, routine
from mboe_core.native.name_table import NameTable
from mboe_core.native.utf8 import ascii_array, copy, find, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.inline import NOT_YET_KNOWN, is_url, put_space, write_inline
from mboe_pipeline.wikitext.links import read_link
from mboe_pipeline.wikitext.page import (
    FIRST_NON_ASCII,
    HOLE,
    NEWLINE,
    PIPE,
    PROSE,
    SPACE,
    TABLE,
    Buffers,
    Links,
    State,
    byte_set,
    is_alphanumeric,
    queue_aside,
    run_length,
)
from mboe_pipeline.wikitext.syntax import TABLE_TAG, TAG_KIND_MASK, Syntax

BLANK = byte_set(b" \t\r" + bytes([HOLE]))
INDENT = byte_set(b" \t:" + bytes([HOLE]))
BULLET = byte_set(b"*#:;")
STARTS_CELL = byte_set(b"|!" + bytes([PIPE]))
OPEN_TABLE = ascii_array("{|")
CLOSE_TABLE = ascii_array("|}")
HORIZONTAL_RULE = ascii_array("----")
NEW_SECTION = ascii_array("\n==")
MAX_HEADING_LEVEL = 6


@routine
def skip_bytes(members: Array, work: Array, position: int, stop: int) -> int:
    """Return the first position, from this one on, whose byte is not in the set `members`, or else `stop`."""
    while position < stop and members[work[position]]:
        position += 1
    return position


@routine
def table_end(work: Array, position: int, stop: int) -> int:
    """Return the position after the "|}" that closes the table whose "{|" is at `position`. Tables may nest.

    A template that was removed may have closed the table, so the next heading ends it too.
    """
    depth = 0
    while position < stop:
        position = skip_bytes(INDENT, work, position, stop)
        # Each test counts as 1 or 0.
        depth += starts_with(work, OPEN_TABLE, position, stop)
        depth -= starts_with(work, CLOSE_TABLE, position, stop)
        if depth == 0:
            return position + 2
        position = find(work, NEWLINE, position, stop)
        if starts_with(work, NEW_SECTION, position, stop):
            return position
        position += 1
    return stop


@routine
def html_table_end(names: NameTable, work: Array, position: int, stop: int) -> int:
    """Return the position after the `</table>` that closes the `<table>` at `position`. A heading ends it too."""
    depth = 0
    while position < stop and not starts_with(work, NEW_SECTION, position, stop):
        if work[position] == ord("<"):
            tag, is_closing, tag_end = html.parse_tag(names, work, position, stop)
            if tag & TAG_KIND_MASK == TABLE_TAG:  # the low byte of a tag's code is its kind
                depth += -1 if is_closing else 1
                if depth == 0:
                    return tag_end
        position += 1
    return position


@routine
def parse_heading(work: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the level of the heading on a line (2 for "== Title ==", and 0 for no heading), and its title's end."""
    if work[start] != ord("="):
        return 0, stop
    end = stop
    while BLANK[work[end - 1]]:
        end -= 1
    # Pair up the "=" at both ends, for as long as that leaves a title between them.
    level = 0
    while (
        level < MAX_HEADING_LEVEL
        and start + 2 * level + 2 < end
        and work[start + level] == work[end - 1 - level] == ord("=")
    ):
        level += 1
    return level, end - level


@routine
def write_line(
    syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State, position: int, stop: int
) -> int:
    """Write the text of the line from `position` on, and record its links. Return where the line ends in `work`.

    A link's label, a caption or an HTML table can carry the line past a line break, but not past `stop`.
    """
    work = buffers.work
    # Bold, italics and external links never continue from the line before, so reset what `write_inline` knows of them:
    # the span in which quote marks pair up, and which ''' in it, if any, is really an apostrophe and italics.
    state.quotes_start = position
    state.quotes_stop = stop
    state.split_bold = NOT_YET_KNOWN
    state.in_external_link = False
    while True:
        previous_end = position
        # Write plain text up to the line's end, a `<table>` or a "[[". False means that this is not a link's label.
        position = write_inline(syntax.names, work, text, state, position, stop, False)
        if position == stop or work[position] == NEWLINE:
            return position
        if work[position] == ord("<"):
            end = html_table_end(syntax.names, work, position, stop)
            queue_aside(buffers.asides, state, position, end, TABLE)
            put_space(text, state)
        else:
            # Write and record the link. Letters from `previous_end` on may join it from the front, on a few wikis.
            # The result is the position after the link, or -1 if there is no link.
            end = read_link(syntax, buffers, links, text, state, (previous_end, position, stop), PROSE)
            if end < 0:
                # The brackets are text. In "[[http://", only the first is, since the second opens an external link.
                end = position + (1 if is_url(work, position + 2, stop) else 2)
                state.text_end = copy(work, position, end, text, state.text_end)
        position = end


@routine
def end_line(text: Array, state: State) -> None:
    """Trim the current line and end it with a newline, or delete it if it has neither a word nor a link.

    For example, each item of a list of citations leaves nothing but a full stop.
    """
    while state.text_end > max(state.line_start, state.protected_end) and text[state.text_end - 1] == SPACE:
        state.text_end -= 1
    # Look for a letter or a digit. Any character outside ASCII counts as one.
    first_word = state.line_start
    while first_word < state.text_end and text[first_word] < FIRST_NON_ASCII and not is_alphanumeric(text[first_word]):
        first_word += 1
    if first_word == state.text_end and state.protected_end <= state.line_start:
        state.text_end = state.line_start
    else:
        text[state.text_end] = NEWLINE
        state.text_end += 1
    state.line_start = state.text_end
    state.last_hole = -1


@routine
def write_prose(syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State) -> None:
    """Write the preprocessed page as plain text, with a line for each paragraph, heading or list item.

    A heading whose section turns out to have no text, such as "References", is deleted again, unless it has a link.
    """
    work = buffers.work
    stop = state.work_end
    page_start = state.text_end
    position = 0
    # The latest run of headings with no text between them: its span in `text`, and the level of its first heading.
    headings_start = page_start
    headings_end = -1
    headings_level = 0
    while position < stop:
        line_stop = find(work, NEWLINE, position, stop)
        content_start = skip_bytes(INDENT, work, position, line_stop)
        level, title_stop = parse_heading(work, position, line_stop)
        if starts_with(work, OPEN_TABLE, content_start, stop):
            position = table_end(work, content_start, stop)
            queue_aside(buffers.asides, state, content_start, position, TABLE)
            continue
        if content_start < line_stop and STARTS_CELL[work[content_start]]:
            # A row of a table that a template opened.
            queue_aside(buffers.asides, state, content_start, line_stop, TABLE)
        elif level:
            # Nothing has been written since the latest headings, and they hold no link.
            follows_empty_section = headings_end == state.text_end and state.protected_end <= headings_start
            # Unless this heading opens a subsection of the empty section, delete that section's headings.
            if follows_empty_section and level <= headings_level:
                state.text_end = state.line_start = headings_start
            if not follows_empty_section or level <= headings_level:
                headings_start = state.text_end
                headings_level = level
            write_line(syntax, buffers, links, text, state, position + level, title_stop)
            end_line(text, state)
            headings_end = state.text_end
        else:
            # A paragraph or a list item. Skip any horizontal rule, blanks and bullets at its start.
            if starts_with(work, HORIZONTAL_RULE, position, line_stop):
                position += run_length(work, position, line_stop)  # all its hyphens, which may be over four
            position = skip_bytes(BLANK, work, position, line_stop)
            position = skip_bytes(BULLET, work, position, line_stop)
            line_stop = write_line(syntax, buffers, links, text, state, position, stop)
            end_line(text, state)
        position = line_stop + 1

    # Delete the headings of an empty last section, and then the last newline.
    if headings_end == state.text_end and state.protected_end <= headings_start:
        state.text_end = headings_start
    if state.text_end > page_start:
        state.text_end -= 1
