"""The state of the scanner while it reads one page."""

from typing import Any, NamedTuple

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, copy, find_word

CONTEXTS = ("prose", "template", "table", "caption", "ref")
PROSE, TEMPLATE, TABLE, CAPTION, REF = range(5)

# Bytes that the preprocessor writes. ESCAPE makes the next byte plain text, PIPE is a pipe that does not split a
# template's arguments, and HOLE stands where something was taken out.
ESCAPE = 1
PIPE = 2
HOLE = 0x7F
OPEN_LINK = ascii_array("[[")
CLOSE_LINK = ascii_array("]]")

MAX_PAGE_BYTES = 8 << 20
MAX_DEPTH = 1000
# Templates may write this many times the page's size, plus the slack, as they expand.
MAX_EXPANSION = 4
EXPANSION_SLACK = 256
# What became of a page.
SCANNED, REDIRECT, TOO_LARGE, TOO_DEEP = range(4)

STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "head",  # end of the preprocessed page in `work`
            "side",  # end of the pieces set aside, further on in `work`
            "asides",  # how many pieces are queued
            "depth",  # open frames
            "refs",  # open frames that are references
            "budget",  # bytes that templates may still write
            "end",  # end of the plain text written
            "base",  # where the current line or label began in the plain text
            "floor",  # plain text before this is part of a link, and stays
            "hole",  # where in the plain text something was last taken out
            "external",  # whether an external link is open
            "unpiped",  # whether the label is the target, in which %XX is decoded and apostrophes are text
            "line",  # start of the span of `work` in which bold and italics pair up
            "line_stop",
            "apostrophe",  # the ''' in that span that is an apostrophe and italics; -1 for none, -2 if not yet known
            "links",  # links written
            "page",  # position of the page in the batch
            "disambiguation",  # whether __DISAMBIG__ was seen
            "categories",  # categories written
            "infobox",  # length of the name written for the page's infobox
            "infobox_settled",  # whether no later template can take its place
        )
    ]
)
State = Any


class Buffers(NamedTuple):
    work: Array
    asides: Array  # rows of start, stop and context: spans of `work` whose links count, and whose text does not
    frames: Array  # rows of kind, start in `work`, bracket count or context, outer limit, and where to resume
    closers: Array  # for each tag, where its next closing tag starts and ends
    spans: Array  # the arguments that a template's pattern used
    title: Array
    infoboxes: Strings  # one for each page, which may be empty


class Links(NamedTuple):
    page: Array
    anchors: Strings
    targets: Strings
    context: Array
    start: Array
    stop: Array
    dropped: Array  # links without a row, by what they lead to
    category_page: Array
    categories: Strings


@routine
def queue(asides: Array, state: State, start: int, stop: int, context: int) -> None:
    asides[state.asides, 0] = start
    asides[state.asides, 1] = stop
    asides[state.asides, 2] = context
    state.asides += 1


@routine
def set_aside(work: Array, asides: Array, state: State, start: int, stop: int, context: int) -> None:
    """Keep a span that is about to be overwritten, if it may hold links."""
    if find_word(work, OPEN_LINK, start, stop) < stop:
        begin = state.side
        state.side = copy(work, start, stop, work, begin)
        queue(asides, state, begin, state.side, REF if state.refs else context)


@inlined
def trimmed(data: Array, start: int, stop: int) -> tuple[int, int]:
    while start < stop and (data[start] == 32 or 9 <= data[start] <= 13):
        start += 1
    while start < stop and (data[stop - 1] == 32 or 9 <= data[stop - 1] <= 13):
        stop -= 1
    return start, stop


@inlined
def run_length(data: Array, start: int, stop: int) -> int:
    """How often the byte at `start` repeats."""
    at = start + 1
    while at < stop and data[at] == data[start]:
        at += 1
    return at - start


@routine
def is_alphanumeric(byte: int) -> bool:
    return ord("a") <= byte | 32 <= ord("z") or ord("0") <= byte <= ord("9")


def byte_set(members: bytes) -> Array:
    table = np.zeros(256, np.bool_)
    table[list(members)] = True
    return table
