"""Wikilinks: where one ends, what it leads to, and the text that it shows."""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import byte_at, copy, decode, find, find_word, starts_with
from mboe_pipeline.wikitext.inline import UNKNOWN, inline, is_url
from mboe_pipeline.wikitext.page import (
    CAPTION,
    CLOSE_LINK,
    ESCAPE,
    HOLE,
    OPEN_LINK,
    PIPE,
    PROSE,
    REF,
    Buffers,
    Links,
    State,
    byte_set,
    queue,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import (
    ARTICLE,
    CATEGORY,
    FILE,
    INVALID,
    LANGUAGE,
    LEAD,
    TRAIL,
    Syntax,
)
from mboe_pipeline.wikitext.titles import parse_title, write_title

# Angle brackets are not among these, because a fragment may hold them.
ENDS_TARGET = byte_set(b"[]{}|" + bytes(range(32)))


@routine
def closing(work: Array, start: int, stop: int) -> int:
    """The first "]]" before `stop`. Of three brackets, the first is part of a label that has opened one."""
    close = find_word(work, CLOSE_LINK, start, stop)
    return close + (close + 2 < stop and work[close + 2] == ord("]") and find(work, ord("["), start, close) < close)


@routine
def caption_end(work: Array, nested: int, stop: int) -> int:
    """The "]]" of a file whose caption has a link at `nested`, or -1: each link in a caption must close in turn."""
    while nested < stop:
        following = find_word(work, OPEN_LINK, nested + 2, stop)
        inner = find_word(work, CLOSE_LINK, nested + 2, following)
        if inner == following:
            break
        outer = closing(work, inner + 2, following)
        if outer < following:
            return outer
        nested = following
    return -1


@routine
def trail_end(letters: Array, work: Array, at: int, stop: int) -> int:
    while at < stop:
        point, after = decode(work, at)
        if point >= len(letters) or not letters[point] & TRAIL:
            break
        if point == ord("'") and after < stop and work[after] == ord("'"):
            break
        at = after
    return at


@routine
def lead_start(letters: Array, work: Array, start: int, at: int) -> int:
    """Where the letters that join the link at `at` from before begin, on the wikis that have such a rule."""
    while at > start:
        before = at - 1
        while before > start and work[before] & 0xC0 == 0x80:
            before -= 1
        point = decode(work, before)[0]
        if point >= len(letters) or not letters[point] & LEAD:
            break
        at = before
    return at


@routine
def has_hole(work: Array, start: int, stop: int) -> bool:
    at = find(work, HOLE, start, stop)
    while at < stop and work[at - 1] == ESCAPE:
        at = find(work, HOLE, at + 1, stop)
    return at < stop


@routine
def record(links: Links, state: State, text: Array, start: int, context: int) -> None:
    """Finish the row whose target has been written, with the text from `start` on as its anchor."""
    row = state.links
    anchors = links.anchors
    first, last = trimmed(text, min(start, state.end), state.end)
    anchors.offsets[row + 1] = copy(text, first, last, anchors.data, anchors.offsets[row])
    links.page[row] = state.page
    links.context[row] = context
    links.start[row] = first
    links.stop[row] = last
    state.links += 1
    if first < last:
        state.floor = last


@routine
def link(
    syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State, span: tuple[int, int, int], context: int
) -> int:
    """Read the link whose "[[" is the middle of `span`, with the text before and after it as the other two.

    Return the position after it and its trail, or -1 if the brackets are plain text.
    """
    work = buffers.work
    before, at, stop = span
    target_stop = at + 2
    while target_stop < stop and not ENDS_TARGET[byte_at(work, target_stop)]:
        target_stop += 1
    target = trimmed(work, at + 2, target_stop)[0]
    piped = target_stop < stop and (work[target_stop] == ord("|") or work[target_stop] == PIPE)
    if piped:
        nested = find_word(work, OPEN_LINK, target_stop, stop)
        label = target_stop + 1
        close = closing(work, target_stop + 1, nested)
        is_closed = label < close < nested
    else:
        nested = stop
        label = target + (target < stop and work[target] == ord(":"))
        close = target_stop
        is_closed = starts_with(work, CLOSE_LINK, close, stop)
    kind = INVALID
    first = 0
    last = 0
    if (is_closed or piped) and not is_url(work, target, target_stop):
        kind, first, last = parse_title(syntax.names, work, target, target_stop, buffers.title)
    if kind == FILE and close == nested and caption_end(work, nested, stop) > 0:
        close = caption_end(work, nested, stop)
        is_closed = True
        queue(buffers.asides, state, label, close, REF if context == REF else CAPTION)
    if kind in (FILE, CATEGORY, LANGUAGE) and (is_closed or label == close < nested):
        if first < last:
            row = state.categories
            names = links.categories
            written = write_title(syntax.initials, buffers.title, first, last, names.data, names.offsets[row])
            links.category_page[row] = state.page
            names.offsets[row + 1] = written
            state.categories += 1
        else:
            links.dropped[kind] += 1
        state.hole = state.end
        return close + 2
    if kind == INVALID or not is_closed:
        links.dropped[INVALID] += 1
        return -1

    lead = lead_start(syntax.letters, work, before, at)
    if context == PROSE:
        # The letters were written already, unless they were the end of some markup, such as a URL.
        start = state.end - (at - lead)
        if start < max(state.floor, state.base) or not starts_with(text, work[lead:at], start, state.end):
            start = state.end
    else:
        start = state.end
        state.end = copy(work, lead, at, text, start)
        state.line = label
        state.line_stop = close
        state.apostrophe = UNKNOWN
    # Tidying round a hole must not reach back out of the label.
    floor = state.floor
    external = state.external
    state.floor = state.end
    state.hole = -1
    state.external = False
    state.unpiped = not piped
    inline(syntax.names, work, text, state, label, close, True)
    state.floor = floor
    state.external = external
    state.unpiped = False
    after = trail_end(syntax.letters, work, close + 2, stop)
    state.end = copy(work, close + 2, after, text, state.end)
    if kind == ARTICLE:
        targets = links.targets
        row = state.links
        written = write_title(syntax.initials, buffers.title, first, last, targets.data, targets.offsets[row])
        targets.offsets[row + 1] = written
        # What is left of a label with a hole is not what the page is called, so the row gets no anchor.
        record(links, state, text, state.end if has_hole(work, label, close) else start, context)
    else:
        links.dropped[kind] += 1
    return after
