"""The scanner's first pass, which handles comments, extension tags and templates as MediaWiki's preprocessor does.

The page's UTF-8 is copied from `source` to `work`, which is filled up to `state.work_end`. Each opening "{{", "[[",
"-{" or extension tag pushes a *frame* on a stack, whose top is `frames[state.depth]`. When a template or a reference
closes, its contents are *set aside*, so that their links can be read later, and are replaced by the template's
expansion or by a HOLE byte. Each byte moves once, and a frame that never closes simply stays where it is, as text.

- An *element* is an extension tag whose contents are wikitext, such as `<ref>...</ref>`. Nothing inside it can pair
  with anything outside, so reading has a *limit*: the start of the innermost element's closing tag, or the page's end.
- A *conversion* is the markup of wikis that convert between scripts: `-{text}-`, `-{R|text}-`, or a text for each
  *variant*, as in `-{zh-hans:a;zh-hant:b}-`.
- `work` has three marker bytes, which are therefore dropped from the source. HOLE marks where something was removed,
  ESCAPE makes the next byte plain text, and PIPE is a "|" that does not split a template's arguments.
- `state.budget` is the number of bytes that expansion may still write, which keeps the time linear.

`find` and `find_word` return the end of their span if they find nothing, and `copy` the position after what it wrote.
`names` is the table of known tags and variants, in which `look_up` gives ABSENT for any other name.
`trimmed` returns a span without white space at its ends, and `run_length` counts the equal bytes from a position on.
"""

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.name_table import ABSENT, NameTable, look_up
from mboe_core.native.utf8 import ascii_array, copy, find, find_word, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.names import VARIANT
from mboe_pipeline.wikitext.page import (
    CAPTION,
    ESCAPE,
    HOLE,
    MAX_DEPTH,
    NEWLINE,
    PIPE,
    REF,
    SPACE,
    TEMPLATE,
    Buffers,
    State,
    byte_set,
    is_alphanumeric,
    run_length,
    set_aside,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import (
    GALLERY,
    HIDDEN,
    LITERAL,
    REFERENCE,
    TAG_KIND_BITS,
    TAG_KIND_MASK,
    TRANSPARENT,
    UNUSED,
    Syntax,
)
from mboe_pipeline.wikitext.templates import close_template

# The kinds of frame. ROOT is the bottom of the stack, and never closes.
ROOT, BRACES, BRACKETS, CONVERSION, ELEMENT = range(5)
# The columns of `Buffers.frames`.
KIND = 0
START = 1  # where the frame begins in `work`
COUNT = 2  # how many of its opening braces or brackets are not yet closed
CONTEXT = COUNT  # an element uses that column for the context that its links get, such as REF
OUTER_LIMIT = 3  # of an element: the limit to restore when it closes
RESUME = 4  # of an element: the position in `source` after its closing tag

SPECIAL = byte_set(b"<{}[]" + bytes([ESCAPE, PIPE, HOLE]))
NEEDS_ESCAPE = byte_set(b"<>{}[]|'=_!*:-")
OPEN_COMMENT = ascii_array("<!--")
CLOSE_COMMENT = ascii_array("-->")
# The flags of a conversion that only adds a rule (H), sets the page's title (T) or removes a rule (-).
SHOWS_NOTHING = byte_set(b"HT-")
MAX_VARIANT_LABEL_BYTES = 64


@routine
def variant_label_end(names: NameTable, work: Array, start: int, stop: int) -> int:
    """Return the position after a label such as `zh-hans:` or `source=>zh-hans:` at `start`, or -1 if there is none."""
    search_stop = min(stop, start + MAX_VARIANT_LABEL_BYTES)
    colon = find(work, ord(":"), start, search_stop)
    arrow = find(work, ord(">"), start, colon)  # the end of any "=>"
    variant_start = arrow + 1 if arrow < colon else start
    if colon == search_stop or look_up(names, VARIANT, work, variant_start, colon) == ABSENT:
        return -1
    return colon + 1


@routine
def visible_span(names: NameTable, work: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the part of a conversion's contents that a reader sees. Of several variants, that is the first."""
    # The contents may begin with flags and a "|".
    flags_stop = start
    while flags_stop < stop and (is_alphanumeric(work[flags_stop]) or work[flags_stop] in (SPACE, ord(";"), ord("-"))):
        flags_stop += 1
    if flags_stop < stop and work[flags_stop] == ord("|"):
        for i in range(start, flags_stop):
            if work[i] == ord("R"):  # raw: the rest is shown as it is
                return flags_stop + 1, stop
            # A flag stands alone, unlike the hyphen of "zh-hans".
            if SHOWS_NOTHING[work[i]] and not is_alphanumeric(work[i + 1]):
                return start, start
        start = flags_stop + 1

    text_start = variant_label_end(names, work, start, stop)
    if text_start < 0:  # there are no variants, so all is shown
        return start, stop
    # The first variant's text ends at a semicolon that comes last, or that another label follows.
    stop = trimmed(work, text_start, stop)[1]
    text_stop = find(work, ord(";"), text_start, stop)
    while text_stop < stop - 1 and variant_label_end(names, work, text_stop + 1, stop) < 0:
        text_stop = find(work, ord(";"), text_stop + 1, stop)
    return trimmed(work, text_start, text_stop)


@routine
def close_conversion(names: NameTable, work: Array, state: State, start: int) -> None:
    """Replace the conversion that runs from its "-{" at `start` to `state.work_end` by the text that it shows.

    Its closing "}-" has not been copied to `work`. The bytes that are moved count against the budget.
    """
    visible_start, visible_stop = visible_span(names, work, start + 2, state.work_end)
    state.budget -= visible_stop - visible_start
    state.work_end = copy(work, visible_start, visible_stop, work, start)


@routine
def push_frame(frames: Array, state: State, kind: int, start: int, count_or_context: int) -> None:
    """Open a frame that begins at `start` in `work`.

    `count_or_context` is the number of opening braces or brackets, or for an element the context that its links get.
    """
    state.depth += 1
    frames[state.depth, KIND] = kind
    frames[state.depth, START] = start
    frames[state.depth, COUNT] = count_or_context


@routine
def put_byte(work: Array, state: State, byte: int) -> None:
    work[state.work_end] = byte
    state.work_end += 1


@routine
def find_closing_tag(
    names: NameTable, closing_tags: Array, source: Array, tag: int, start: int, stop: int
) -> tuple[int, int]:
    """Return the span of the next `</tag>` from `start` on. If there is none, the span starts at `stop`.

    `tag` is a code from `html.parse_tag`. `closing_tags` [known tags, 2] caches the latest span found for each tag,
    which stays valid until reading has passed it. So a page full of unclosed tags is not searched again for each one.
    Its entries are -1 before the first search.
    """
    tag_number = tag >> TAG_KIND_BITS  # a code is the tag's number, followed by its kind
    if closing_tags[tag_number, 0] < start:
        position = tag_end = find(source, ord("<"), start, stop)
        while position < stop:
            if position + 1 < stop and source[position + 1] == ord("/"):
                found_tag, _is_closing, tag_end = html.parse_tag(names, source, position, stop)
                if found_tag == tag:
                    break
            position = find(source, ord("<"), position + 1, stop)
        closing_tags[tag_number, 0] = position
        closing_tags[tag_number, 1] = tag_end
    return closing_tags[tag_number, 0], closing_tags[tag_number, 1]


@routine
def put_literal(work: Array, state: State, source: Array, start: int, stop: int) -> None:
    """Append `source[start:stop]`, the contents of a `<nowiki>`, with its markup escaped and its newlines as spaces.

    The loop takes an extra turn at each end, to write an escaped HOLE. That shows nothing, but it keeps the contents
    from joining a link, as the "s" of "[[apple]]s" does, or from being read as the markup of a line's start.
    """
    for i in range(start - 1, stop + 1):
        is_inside = start <= i < stop
        if not is_inside or NEEDS_ESCAPE[source[i]]:
            put_byte(work, state, ESCAPE)
        if not is_inside or source[i] in (ESCAPE, PIPE, HOLE):
            put_byte(work, state, HOLE)
        else:
            put_byte(work, state, SPACE if source[i] == NEWLINE else source[i])


@routine
def holds_only_attributes(source: Array, start: int, stop: int) -> bool:
    """Return whether the span of a tag has no brace, no newline, and no square bracket outside quotes.

    A tag that lacks its ">" seems to run on to a later one, and would swallow the markup in between.
    """
    is_quoted = False
    for byte in source[start:stop]:
        is_quoted ^= byte == ord('"')  # each quote toggles it
        if byte in (ord("{"), ord("}"), NEWLINE) or (byte in (ord("["), ord("]")) and not is_quoted):
            return False
    return True


@routine
def read_tag(
    names: NameTable, buffers: Buffers, state: State, source: Array, position: int, limit: int, page_stop: int
) -> tuple[int, int]:
    """Read the comment, tag or plain "<" at `position`. Return the next position to read, and the limit from there on.

    The limit changes only when an element opens, and is then the end of that element's contents. A closing tag is
    sought as far as `page_stop`, the page's end, so that the cached answer holds whatever the limit is.
    """
    work = buffers.work
    if starts_with(source, OPEN_COMMENT, position, limit):
        comment_close = find_word(source, CLOSE_COMMENT, position + len(OPEN_COMMENT), limit)
        return min(comment_close + len(CLOSE_COMMENT), limit), limit
    tag, is_closing, tag_end = html.parse_tag(names, source, position, limit)
    # The low byte of a tag's code is its kind. The kinds below LITERAL are HTML tags, and the rest are extension tags.
    kind = tag & TAG_KIND_MASK
    if tag != ABSENT and kind == TRANSPARENT:  # such as <poem>: drop the tag, and read its contents as usual
        return tag_end, limit

    # An HTML tag is kept for the second pass. Brackets in its attributes are never a link, so they become spaces.
    if tag != ABSENT and kind < LITERAL and holds_only_attributes(source, position, tag_end):
        for byte in source[position:tag_end]:
            if byte not in (ESCAPE, PIPE, HOLE):
                put_byte(work, state, SPACE if byte in (ord("["), ord("]")) else byte)
        return tag_end, limit

    # An extension tag counts only if it closes within the limit.
    if tag != ABSENT and kind >= LITERAL and not is_closing:
        is_self_closing = source[tag_end - 2] == ord("/")
        contents_stop, element_end = (
            (tag_end, tag_end)
            if is_self_closing
            else find_closing_tag(names, buffers.closing_tags, source, tag, tag_end, page_stop)
        )
        if is_self_closing or contents_stop < limit:
            if kind == LITERAL:  # <nowiki>, whose contents are plain text
                put_literal(work, state, source, tag_end, contents_stop)
            elif kind == HIDDEN:  # such as <math>, whose contents are left out
                put_byte(work, state, HOLE)
            elif kind != UNUSED:  # UNUSED is <includeonly>, which leaves nothing at all
                # Open an element. Its context records whether its links are in a reference, a caption or a template.
                if kind == REFERENCE:
                    context = REF
                    state.open_refs += 1  # while any reference is open, all that is set aside gets the context REF
                else:
                    context = CAPTION if kind == GALLERY else TEMPLATE
                push_frame(buffers.frames, state, ELEMENT, state.work_end, context)
                buffers.frames[state.depth, OUTER_LIMIT] = limit
                buffers.frames[state.depth, RESUME] = min(element_end, limit)
                return tag_end, contents_stop
            return min(element_end, limit), limit
        # The exception is <includeonly>, which hides all that follows if it is not closed.
        if kind == UNUSED:
            return limit, limit

    # The "<" is plain text.
    put_byte(work, state, ord("<"))
    return position + 1, limit


@routine
def close_element(buffers: Buffers, state: State) -> tuple[int, int]:
    """Set the innermost element's contents aside, leave a hole, and pop its frame and any unclosed frames above it.

    Return the next position to read in the source, and the limit from there on.
    """
    frames = buffers.frames
    while frames[state.depth, KIND] != ELEMENT:
        state.depth -= 1
    frame = frames[state.depth]
    set_aside(buffers.work, buffers.asides, state, frame[START], state.work_end, frame[CONTEXT])
    if frame[CONTEXT] == REF:
        state.open_refs -= 1  # the number of open references
    state.work_end = frame[START]
    state.depth = state.depth - 1
    put_byte(buffers.work, state, HOLE)
    return frame[RESUME], frame[OUTER_LIMIT]


@inlined
def close_brackets(syntax: Syntax, buffers: Buffers, state: State, source: Array, position: int, limit: int) -> int:
    """Read the "]" or "}" at `position`, and return the next position to read.

    If it begins the "]]", "}}", "}}}" or "}-" that the innermost frame awaits, it closes that link, template, parameter
    or conversion. Otherwise it is text.
    """
    frame = buffers.frames[state.depth]
    byte = source[position]
    if frame[KIND] == CONVERSION and byte == ord("}") and position + 1 < limit and source[position + 1] == ord("-"):
        close_conversion(syntax.names, buffers.work, state, frame[START])
        state.depth -= 1
        return position + 2

    kind = BRACES if byte == ord("}") else BRACKETS
    longest_closer = 3 if kind == BRACES else 2
    matched_count = min(run_length(source, position, min(limit, position + longest_closer)), frame[COUNT])
    if frame[KIND] != kind or matched_count < 2:
        put_byte(buffers.work, state, byte)
        return position + 1
    # The last of the frame's opening brackets are the ones that pair up. Those before them stay open.
    frame[COUNT] -= matched_count
    if kind == BRACES:
        close_template(syntax, buffers, state, frame[START] + frame[COUNT], matched_count)  # expand or remove it
    else:
        # A link is kept as it is, for the second pass.
        state.work_end = copy(source, position, position + 2, buffers.work, state.work_end)
    state.depth -= frame[COUNT] < 2  # pop the frame, unless it has enough brackets left to close again
    return position + matched_count


@routine
def preprocess(syntax: Syntax, buffers: Buffers, state: State, source: Array, start: int, stop: int) -> bool:
    """Preprocess the page `source[start:stop]` into `buffers.work`. Return False if it nests or expands too much."""
    work = buffers.work
    frames = buffers.frames
    frames[0, KIND] = ROOT
    frames[0, COUNT] = 0
    position = start
    limit = stop
    # `limit < stop` means that an element is open.
    while position < stop or limit < stop:
        # Copy the plain text up to the next special byte. An unsigned index spares numba its test for a negative one.
        plain_start = position
        while position < limit and not SPECIAL[source[np.uint64(position)]]:
            position += 1
        state.work_end = copy(source, plain_start, position, work, state.work_end)

        if position == limit:
            if limit < stop:
                position, limit = close_element(buffers, state)
        elif source[position] == ord("<"):
            position, limit = read_tag(syntax.names, buffers, state, source, position, limit, stop)
        elif source[position] == ord("{") or source[position] == ord("["):
            count = run_length(source, position, limit)
            if count > 1:
                push_frame(frames, state, BRACES if source[position] == ord("{") else BRACKETS, state.work_end, count)
            elif (
                syntax.has_variants
                and source[position] == ord("{")
                and position > plain_start
                and source[position - 1] == ord("-")
            ):
                # On a wiki that converts between scripts, "-{" opens a conversion. Its "-" must be in the plain text
                # that has just been copied, and not the end of an earlier "}-".
                push_frame(frames, state, CONVERSION, state.work_end - 1, 0)
            state.work_end = copy(source, position, position + count, work, state.work_end)
            position = position + count
        elif source[position] == ord("}") or source[position] == ord("]"):
            position = close_brackets(syntax, buffers, state, source, position, limit)
        else:
            position += 1  # drop a byte that would be taken for a marker
        if state.depth > MAX_DEPTH or state.budget < 0:
            return False
    return True
