"""Plain text from the markup within a line: quotes, tags, entities and external links."""

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.utf8 import ascii_array, copy, encode, find, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.names import ABSENT, Names
from mboe_pipeline.wikitext.page import (
    ESCAPE,
    HOLE,
    OPEN_LINK,
    PIPE,
    State,
    byte_set,
    is_alphanumeric,
    run_length,
)
from mboe_pipeline.wikitext.syntax import BLOCK_TAG, LITERAL, REFERENCE, TABLE_TAG
from mboe_pipeline.wikitext.titles import percent_escape

_MARKUP = b"\n\t\r'<&[]_%" + bytes([ESCAPE, PIPE, HOLE])
ANYWHERE = byte_set(_MARKUP)
AT_START = byte_set(_MARKUP + b" ),;.\xef")
ENDS_URL = byte_set(b' []<>"' + bytes(range(32)))
SEPARATOR = byte_set(b" ,;:")
SLASHES = ascii_array("//")
DISAMBIGUATION = ascii_array("__DISAMBIG__")
MAILTO = ascii_array("mailto:")
NEWS = ascii_array("news:")
UNKNOWN = -2


@inlined
def put_space(text: Array, state: State) -> None:
    if state.end > state.base and text[state.end - 1] != 32:
        state.hole += state.hole == state.end
        state.end = encode(32, text, state.end)


@routine
def put_point(text: Array, state: State, point: int) -> None:
    if point <= 32:
        put_space(text, state)
    else:
        state.end = encode(point, text, state.end)


@routine
def put_after_hole(text: Array, state: State, point: int) -> None:
    """Write punctuation that follows something taken out, so that no "( ; )" or " ," is left behind."""
    floor = max(state.floor, state.base)
    end = state.end
    closing = point == ord(")") or point == 0xFF09
    while end > floor and (text[end - 1] == 32 or (point != ord(".") and SEPARATOR[text[end - 1]])):
        end -= 1
    opener = 0
    if end > floor and text[end - 1] == ord("("):
        opener = 1
    elif end - 3 >= floor and text[end - 3] == 0xEF and text[end - 2] == 0xBC and text[end - 1] == 0x88:
        opener = 3
    if opener and closing:
        state.end = state.hole = end - opener
    elif opener or end == state.base:
        state.end = state.hole = end
    else:
        state.end = encode(point, text, end)
        state.hole = -1


@routine
def split_bold(work: Array, start: int, stop: int) -> int:
    """When a line has odd numbers of both bold and italics, the ''' that MediaWiki reads as an apostrophe and ''."""
    stop = find(work, 10, start, stop)
    italics = bold = 0
    best = -1
    best_rank = 3
    at = find(work, ord("'"), start, stop)
    while at < stop:
        count = run_length(work, at, stop)
        italics += count == 2 or count >= 5
        bold += count >= 3
        if count == 3:
            # After a one-letter word is best, then after any word, then after a space.
            rank = 2 if at > start and work[at - 1] == 32 else 0 if at > start + 1 and work[at - 2] == 32 else 1
            if rank < best_rank:
                best = at
                best_rank = rank
        at = find(work, ord("'"), at + count, stop)
    return best if italics % 2 and bold % 2 else -1


@routine
def quotes(work: Array, text: Array, state: State, at: int, stop: int) -> int:
    count = run_length(work, at, stop)
    if count == 3 and state.apostrophe == UNKNOWN:
        state.apostrophe = split_bold(work, state.line, state.line_stop)
    shown = 1 if count in (1, 4) or at == state.apostrophe else max(count - 5, 0)
    state.end = copy(work, at, at + shown, text, state.end)
    return at + count


@inlined
def is_url(work: Array, at: int, stop: int) -> bool:
    scheme = at
    while scheme < min(stop, at + 9) and is_alphanumeric(work[scheme]):
        scheme += 1
    if scheme < stop and work[scheme] == ord(":") and starts_with(work, SLASHES, scheme + 1, stop):
        return scheme > at + 2
    return (
        starts_with(work, SLASHES, at, stop) or starts_with(work, MAILTO, at, stop) or starts_with(work, NEWS, at, stop)
    )


@routine
def switch_end(work: Array, at: int, stop: int) -> int:
    """The end of a behaviour switch such as `__NOTOC__` at `at`, or -1."""
    if at + 4 < stop and work[at + 1] == ord("_") and work[at + 2] != ord("_"):
        for end in range(at + 2, min(stop - 1, at + 80)):
            if work[end] == ord("_") and work[end + 1] == ord("_"):
                return end + 2
            if not (ord("A") <= work[end] <= ord("Z") or work[end] == ord("_") or work[end] >= 0x80):
                break
    return -1


@routine
def markup(names: Names, work: Array, text: Array, state: State, at: int, stop: int, is_label: bool) -> int:
    """Read the markup at `at` and return its end, or return `at` if the byte there is ordinary text after all."""
    byte = work[at]
    if byte == ord("'") and not state.unpiped:
        return quotes(work, text, state, at, stop)
    if byte == ord("&"):
        points, after = html.entity(names, work, at, stop)
        if points != ABSENT:
            put_point(text, state, points & 0xFFFFFFFF)
            if points >> 32:
                put_point(text, state, points >> 32)
            return after
    elif byte == ord("<"):
        tag, _, after = html.tag(names, work, at, stop)
        # MediaWiki shows a <ref> or </ref> that has no partner, but it is never meant as text.
        if tag != ABSENT and (tag & 0xFF < LITERAL or tag & 0xFF == REFERENCE):
            if BLOCK_TAG <= tag & 0xFF <= TABLE_TAG:
                put_space(text, state)
            return after
    elif byte == ord("[") and not is_label and is_url(work, at + 1, stop):
        at += 1
        while at < stop and not ENDS_URL[work[at]]:
            at += 1
        state.external = True
        state.hole = state.end
        return at + (at < stop and work[at] == 32)
    elif byte == ord("]") and state.external:
        state.external = False
        return at + 1
    elif byte == ord("_") and switch_end(work, at, stop) > 0:
        state.disambiguation |= starts_with(work, DISAMBIGUATION, at, stop)
        return switch_end(work, at, stop)
    elif byte == ESCAPE:
        if at + 1 < stop and work[at + 1] != HOLE:
            state.end = copy(work, at + 1, at + 2, text, state.end)
        return min(at + 2, stop)
    return at


@inlined
def plain_end(work: Array, at: int, stop: int) -> int:
    """The end of the text that is copied as it is. Spaces and punctuation need care only at its start."""
    if AT_START[work[at]]:
        return at
    at += 1
    while at < stop and not ANYWHERE[work[np.uint64(at)]] | ((work[np.uint64(at)] | work[np.uint64(at - 1)]) == 32):
        at += 1
    return at


@routine
def inline(names: Names, work: Array, text: Array, state: State, at: int, stop: int, is_label: bool) -> int:
    """Write the span's text. In prose, return early at a line's end, a wikilink or an HTML table."""
    while at < stop:
        plain = at
        at = plain_end(work, at, stop)
        end = state.end = copy(work, plain, at, text, state.end)
        if at == stop:
            break
        byte = work[at]
        if not is_label:
            if byte == 10 or starts_with(work, OPEN_LINK, at, stop):
                break
            if byte == ord("<"):
                tag, closing, _ = html.tag(names, work, at, stop)
                if tag & 0xFF == TABLE_TAG and not closing:
                    break
        after = at + 1
        if byte == 32 or 9 <= byte <= 13:
            if not (state.hole == end and end > state.base and text[end - 1] == ord("(")):
                put_space(text, state)
        elif byte == HOLE:
            state.hole = end
        elif state.hole == end and byte in (ord(")"), ord(","), ord(";"), ord(".")):
            put_after_hole(text, state, byte)
        elif state.hole == end and byte == 0xEF and work[at + 1] == 0xBC and work[at + 2] == 0x89:
            put_after_hole(text, state, 0xFF09)
            after = at + 3
        elif state.unpiped and percent_escape(work, at, stop) >= 0:
            text[end] = max(percent_escape(work, at, stop), 32)
            state.end = end + 1
            after = at + 3
        else:
            after = markup(names, work, text, state, at, stop, is_label)
            if after == at:
                text[end] = ord("|") if byte == PIPE else byte
                state.end = end + 1
                after = at + 1
        at = after
    return at
