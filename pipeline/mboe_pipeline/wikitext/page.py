"""The scanner's state and buffers while it reads one page of wikitext, and the helpers that all its steps share.

A page moves through three arrays of UTF-8 bytes:

- the *source* is the wikitext as the dump has it;
- `work` is the page after preprocessing, when comments, references and templates have been expanded or removed;
- `text` is the plain prose that is finally written, for all the pages of a batch one after another.

A *hole* is the place where something was removed. An *aside* is a span of `work`, such as a reference, a table or a
template's arguments, whose links count but whose text is no part of the prose. Asides are queued, and are read after
the prose. A link's *context* says which kind of place it stands in. All spans are half-open, and count bytes.
`find_word` returns the end of its span if it finds nothing, and `copy` returns the position after what it wrote.
"""

from typing import Any, NamedTuple

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import LOWER_CASE_BIT, ascii_array, copy, find_word

CONTEXTS = ("prose", "template", "table", "caption", "ref")
PROSE, TEMPLATE, TABLE, CAPTION, REF = range(5)

# Marker bytes that the preprocessor writes in `work`.
ESCAPE = 1  # the next byte is plain text
PIPE = 2  # a "|" that does not split a template's arguments, which is what `{{!}}` gives
HOLE = 0x7F  # something was removed here

TAB = ord("\t")
NEWLINE = ord("\n")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")  # every smaller byte is a control character
FIRST_NON_ASCII = 0x80
# The bytes that continue a character in UTF-8 are 10xxxxxx.
TOP_TWO_BITS = 0xC0
CONTINUATION = 0x80
OPEN_LINK = ascii_array("[[")
CLOSE_LINK = ascii_array("]]")

MAX_PAGE_BYTES = 8 << 20
MAX_DEPTH = 1000  # of nested templates, links and extension tags
# Expanding a page's templates may write up to MAX_EXPANSION * the page's size + EXPANSION_SLACK bytes.
MAX_EXPANSION = 4
EXPANSION_SLACK = 256
# The outcomes of scanning a page. All but the first mean that the page was skipped.
SCANNED, REDIRECT, TOO_LARGE, TOO_DEEP = range(4)

# The scanner's mutable variables. They are one NumPy record, so that compiled routines can update them in place.
STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            # Preprocessing.
            "work_end",  # the end of the preprocessed page in `work`
            "asides_end",  # the end of the copies that `set_aside` keeps, further on in `work`
            "aside_count",  # the number of queued asides
            "depth",  # the number of open frames (see `Buffers.frames`)
            "open_refs",  # how many of those frames are references
            "budget",  # the bytes that expansion may still write
            # Writing the prose.
            "text_end",  # the end of what has been written in `text`
            "line_start",  # where the current line, or the label of a link in an aside, begins in `text`
            "protected_end",  # tidying must not delete `text` before this, because a link's offsets point there
            "last_hole",  # the position in `text` of the latest hole, or -1
            "in_external_link",  # whether the label of an external link is open
            "is_unpiped",  # whether the label is the link's target, in which %XX is decoded and apostrophes are text
            "quotes_start",  # the span of `work` in which the quotes for bold and italics pair up
            "quotes_stop",
            "split_bold",  # the ''' in that span that is an apostrophe and italics; -1 for none, -2 if not yet known
            # Results.
            "link_count",  # in the whole batch
            "page",  # the position of the page in the batch
            "is_disambiguation",  # whether __DISAMBIG__ was seen
            "category_count",  # in the whole batch
            "infobox_bytes",  # the length of the name written for the page's infobox, or 0
            "infobox_settled",  # whether no later template can replace that infobox
        )
    ]
)
State = Any  # one record of STATE


class Buffers(NamedTuple):
    """The scanner's scratch arrays. Compiled code allocates nothing, so Python makes these beforehand."""

    work: Array  # the preprocessed page, and further on the copies that `set_aside` keeps
    asides: Array  # [queued asides, 3]: the start and stop in `work`, and the context
    frames: Array  # [depth, 5]: the preprocessor's stack of open brackets and tags (`preprocess.py` has the columns)
    closing_tags: Array  # [known tags, 2]: where each tag's next closing tag starts and stops in the source
    used_arguments: Array  # [placeholders, 2]: the spans in `work` of the arguments that a template's expansion used
    title: Array  # the normalised target of the current link, or the name of the current template
    infoboxes: Strings  # an output: the name of each page's infobox, which is empty if it has none


class Links(NamedTuple):
    """The output columns for a batch. The first six have a row for each link to an article."""

    page: Array  # the position of the link's page in the batch
    anchors: Strings  # the text that the link shows
    targets: Strings
    context: Array
    start: Array  # the anchor's span in `text`, which has a meaning only for a link in prose
    stop: Array
    dropped: Array  # [kinds of target]: the number of links that got no row (`syntax.py` has the kinds)
    # These two have a row for each category that a page names.
    category_page: Array
    categories: Strings


@routine
def queue_aside(asides: Array, state: State, start: int, stop: int, context: int) -> None:
    """Queue `work[start:stop]`, so that its links are read after the prose and are given this context."""
    asides[state.aside_count, 0] = start
    asides[state.aside_count, 1] = stop
    asides[state.aside_count, 2] = context
    state.aside_count += 1


@routine
def set_aside(work: Array, asides: Array, state: State, start: int, stop: int, context: int) -> None:
    """If a span that is about to be overwritten may hold links, copy it to the far part of `work` and queue the copy.

    Anywhere inside a reference, the context is REF.
    """
    if find_word(work, OPEN_LINK, start, stop) < stop:
        copy_start = state.asides_end
        state.asides_end = copy(work, start, stop, work, copy_start)
        queue_aside(asides, state, copy_start, state.asides_end, REF if state.open_refs else context)


@inlined
def trimmed(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the span without the ASCII whitespace at its ends."""
    while start < stop and (data[start] == SPACE or TAB <= data[start] <= CARRIAGE_RETURN):
        start += 1
    while start < stop and (data[stop - 1] == SPACE or TAB <= data[stop - 1] <= CARRIAGE_RETURN):
        stop -= 1
    return start, stop


@inlined
def run_length(data: Array, start: int, stop: int) -> int:
    """Return the length of the run of equal bytes that begins at `start`."""
    position = start + 1
    while position < stop and data[position] == data[start]:
        position += 1
    return position - start


@routine
def is_alphanumeric(byte: int) -> bool:
    """Return whether a byte is an ASCII letter or digit."""
    return ord("a") <= byte | LOWER_CASE_BIT <= ord("z") or ord("0") <= byte <= ord("9")


def byte_set(members: bytes) -> Array:
    """Return a table of 256 booleans, so that a kernel can test whether a byte is a member with `table[byte]`."""
    table = np.zeros(256, np.bool_)
    table[list(members)] = True
    return table
