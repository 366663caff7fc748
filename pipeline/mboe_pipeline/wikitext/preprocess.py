"""Settle comments, extension tags and templates, pairing brackets as MediaWiki's preprocessor does.

The page is copied to `work`. When a template or a reference closes, its contents are set aside and a hole is left.
Each byte moves once, and a frame that never closes simply stays where it is, as text.

The markup of wikis that convert between scripts: `-{text}-`, `-{R|text}-` and `-{zh-hans:a;zh-hant:b}-`.
"""

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.utf8 import ascii_array, copy, find, find_word, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.names import ABSENT, VARIANT, Names, look_up
from mboe_pipeline.wikitext.page import (
    CAPTION,
    ESCAPE,
    HOLE,
    MAX_DEPTH,
    PIPE,
    PROSE,
    REF,
    TEMPLATE,
    Buffers,
    State,
    byte_set,
    is_alphanumeric,
    run_length,
    set_aside,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import GALLERY, HIDDEN, LITERAL, REFERENCE, TRANSPARENT, UNUSED, Syntax
from mboe_pipeline.wikitext.templates import close_template

SHOWS_NOTHING = byte_set(b"HT-")
MAX_LABEL_BYTES = 64


@routine
def after_variant(names: Names, work: Array, start: int, stop: int) -> int:
    """The position after `zh-hans:` or `source=>zh-hans:` at `start`, or -1 if no rule starts there."""
    limit = min(stop, start + MAX_LABEL_BYTES)
    colon = find(work, ord(":"), start, limit)
    arrow = find(work, ord(">"), start, colon)
    if colon == limit or look_up(names, VARIANT, work, arrow + 1 if arrow < colon else start, colon) == ABSENT:
        return -1
    return colon + 1


@routine
def shown(names: Names, work: Array, start: int, stop: int) -> tuple[int, int]:
    """The span that a reader sees. Of several variants, that is the first."""
    at = start
    while at < stop and (is_alphanumeric(work[at]) or work[at] in (32, ord(";"), ord("-"))):
        at += 1
    if at < stop and work[at] == ord("|"):
        for flag in range(start, at):
            if work[flag] == ord("R"):
                return at + 1, stop
            if SHOWS_NOTHING[work[flag]] and not is_alphanumeric(work[flag + 1]):
                return start, start
        start = at + 1
    first = after_variant(names, work, start, stop)
    if first < 0:
        return start, stop
    stop = trimmed(work, first, stop)[1]
    last = find(work, ord(";"), first, stop)
    while last < stop - 1 and after_variant(names, work, last + 1, stop) < 0:
        last = find(work, ord(";"), last + 1, stop)
    return trimmed(work, first, last)


@routine
def close_conversion(names: Names, work: Array, state: State, start: int) -> None:
    first, last = shown(names, work, start + 2, state.head)
    state.budget -= last - first
    state.head = copy(work, first, last, work, start)


# Kinds of frame, and the columns of `Buffers.frames`.
NONE, BRACES, BRACKETS, CONVERSION, ELEMENT = range(5)
KIND, START, COUNT, LIMIT, RESUME = range(5)

SPECIAL = byte_set(b"<{}[]" + bytes([ESCAPE, PIPE, HOLE]))
MARKUP = byte_set(b"<>{}[]|'=_!*:-")
OPEN_COMMENT = ascii_array("<!--")
CLOSE_COMMENT = ascii_array("-->")


@routine
def push(frames: Array, state: State, kind: int, start: int, count: int) -> None:
    state.depth += 1
    frames[state.depth, KIND] = kind
    frames[state.depth, START] = start
    frames[state.depth, COUNT] = count


@routine
def put(work: Array, state: State, byte: int) -> None:
    work[state.head] = byte
    state.head += 1


@routine
def closing_tag(names: Names, closers: Array, source: Array, tag: int, start: int, stop: int) -> tuple[int, int]:
    """The span of the next `</tag>` in the page. The answer is remembered, so that no byte is searched twice."""
    row = tag >> 8
    if closers[row, 0] < start:
        at = after = find(source, ord("<"), start, stop)
        while at < stop:
            if at + 1 < stop and source[at + 1] == ord("/"):
                found, _, after = html.tag(names, source, at, stop)
                if found == tag:
                    break
            at = find(source, ord("<"), at + 1, stop)
        closers[row, 0] = at
        closers[row, 1] = after
    return closers[row, 0], closers[row, 1]


@routine
def put_literal(work: Array, state: State, source: Array, start: int, stop: int) -> None:
    """Write the contents of `<nowiki>`, between marks that stop a link trail and the markup of a line's start."""
    for at in range(start - 1, stop + 1):
        inside = start <= at < stop
        if not inside or MARKUP[source[at]]:
            put(work, state, ESCAPE)
        if not inside or source[at] in (ESCAPE, PIPE, HOLE):
            put(work, state, HOLE)
        else:
            put(work, state, 32 if source[at] == 10 else source[at])


@routine
def holds_only_attributes(source: Array, start: int, stop: int) -> bool:
    """A tag that lacks its ">" seems to run on to a later one, over the markup in between."""
    quoted = False
    for byte in source[start:stop]:
        quoted ^= byte == ord('"')
        if byte in (ord("{"), ord("}"), 10) or (byte in (ord("["), ord("]")) and not quoted):
            return False
    return True


@routine
def open_tag(
    names: Names, buffers: Buffers, state: State, source: Array, at: int, limit: int, stop: int
) -> tuple[int, int]:
    """Read what starts with "<". Return the next position, and the limit, which an element's contents narrow."""
    work = buffers.work
    if starts_with(source, OPEN_COMMENT, at, limit):
        return min(find_word(source, CLOSE_COMMENT, at + 4, limit) + 3, limit), limit
    tag, closing, inside = html.tag(names, source, at, limit)
    kind = tag & 0xFF
    if tag != ABSENT and kind == TRANSPARENT:
        return inside, limit
    if tag != ABSENT and kind < LITERAL and holds_only_attributes(source, at, inside):
        # Brackets in an attribute are never a link.
        for byte in source[at:inside]:
            if byte not in (ESCAPE, PIPE, HOLE):
                put(work, state, 32 if byte in (ord("["), ord("]")) else byte)
        return inside, limit
    if tag != ABSENT and kind >= LITERAL and not closing:
        empty = source[inside - 2] == ord("/")
        end, after = (inside, inside) if empty else closing_tag(names, buffers.closers, source, tag, inside, stop)
        if empty or end < limit:
            if kind == LITERAL:
                put_literal(work, state, source, inside, end)
            elif kind == HIDDEN:
                put(work, state, HOLE)
            elif kind != UNUSED:
                context = REF if kind == REFERENCE else CAPTION if kind == GALLERY else TEMPLATE
                push(buffers.frames, state, ELEMENT, state.head, context)
                buffers.frames[state.depth, LIMIT] = limit
                buffers.frames[state.depth, RESUME] = min(after, limit)
                state.refs += context == REF
                return inside, end
            return min(after, limit), limit
        if kind == UNUSED:
            return limit, limit
    put(work, state, ord("<"))
    return at + 1, limit


@routine
def close_element(buffers: Buffers, state: State) -> tuple[int, int]:
    """End the innermost element, and whatever was left open in it. Return the next position and the outer limit."""
    frames = buffers.frames
    while frames[state.depth, KIND] != ELEMENT:
        state.depth -= 1
    frame = frames[state.depth]
    set_aside(buffers.work, buffers.asides, state, frame[START], state.head, frame[COUNT])
    state.refs -= frame[COUNT] == REF
    state.head = frame[START]
    state.depth = state.depth - 1
    put(buffers.work, state, HOLE)
    return frame[RESUME], frame[LIMIT]


@inlined
def close_brackets(syntax: Syntax, buffers: Buffers, state: State, source: Array, at: int, limit: int) -> int:
    """Read a "]" or "}", which closes the innermost frame if it fits, and is text if not."""
    frame = buffers.frames[state.depth]
    byte = source[at]
    if frame[KIND] == CONVERSION and byte == ord("}") and at + 1 < limit and source[at + 1] == ord("-"):
        close_conversion(syntax.names, buffers.work, state, frame[START])
        state.depth -= 1
        return at + 2
    kind = BRACES if byte == ord("}") else BRACKETS
    matched = min(run_length(source, at, min(limit, at + (3 if kind == BRACES else 2))), frame[COUNT])
    if frame[KIND] != kind or matched < 2:
        put(buffers.work, state, byte)
        return at + 1
    frame[COUNT] -= matched
    if kind == BRACES:
        close_template(syntax, buffers, state, frame[START] + frame[COUNT], matched)
    else:
        state.head = copy(source, at, at + 2, buffers.work, state.head)
    state.depth -= frame[COUNT] < 2
    return at + matched


@routine
def preprocess(syntax: Syntax, buffers: Buffers, state: State, source: Array, start: int, stop: int) -> bool:
    """Fill `work` up to `state.head`. False if the page nests or expands past the limits."""
    work = buffers.work
    frames = buffers.frames
    frames[0, KIND] = NONE
    frames[0, COUNT] = PROSE
    at = start
    limit = stop
    while at < stop or limit < stop:
        plain = at
        while at < limit and not SPECIAL[source[np.uint64(at)]]:
            at += 1
        state.head = copy(source, plain, at, work, state.head)
        if at == limit:
            if limit < stop:
                at, limit = close_element(buffers, state)
        elif source[at] == ord("<"):
            at, limit = open_tag(syntax.names, buffers, state, source, at, limit, stop)
        elif source[at] == ord("{") or source[at] == ord("["):
            count = run_length(source, at, limit)
            if count > 1:
                push(frames, state, BRACES if source[at] == ord("{") else BRACKETS, state.head, count)
            elif syntax.has_variants and source[at] == ord("{") and at > plain and source[at - 1] == ord("-"):
                push(frames, state, CONVERSION, state.head - 1, 0)
            state.head = copy(source, at, at + count, work, state.head)
            at = at + count
        elif source[at] == ord("}") or source[at] == ord("]"):
            at = close_brackets(syntax, buffers, state, source, at, limit)
        else:
            at += 1
        if state.depth > MAX_DEPTH or state.budget < 0:
            return False
    return True
