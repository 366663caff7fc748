"""The steps of cleaning that undo a text's layout: invisible characters, the ">" of quoted lines, and hard wrapping.

Each step is a kernel, which lists the edits to the texts `docs` of a batch (see `mboe_core.native.edits`).
"""

from typing import NamedTuple

from mboe_core.native.edits import NOTHING, Edits, begin_text, replace
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.scanning import (
    DIGIT,
    IN_WORD,
    LETTER,
    LOWER,
    OTHER_NUMBER,
    WHITE_SPACE,
    at,
    byte_set,
    is_in,
    point_before,
    skip,
    skip_traits,
    traits_at,
    traits_before,
)
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ASCII_SPACE, LINE_FEED, ascii_array, character_before, character_count, decode, find
from mboe_core.readers.markup import BREAK
from mboe_dictionaries.cleaning.vocabulary import Vocabulary, is_name

# A line is *full*, so may have been wrapped, if it has this many characters and this share of its paragraph's longest
# line. A newspaper's column has some 35 characters, and a long word may leave a third of it empty.
SHORTEST_FULL_LINE = 25
FULL_LINE_SHARE = 0.65

CARRIAGE_RETURN = ord("\r")
HYPHEN = ord("-")
SOFT_HYPHEN = 0xAD
LINE_SEPARATOR = 0x2028
PARAGRAPH_SEPARATOR = 0x2029
# Zero-width spaces, direction marks and the like.
_OF_NO_WIDTH = (0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A), 0xFEFF)
_STARTS_NO_INVISIBLE = byte_set(r"[^\r\xc2\xe2\xef]")
_SENTENCE_ENDS = tuple(map(ord, f".!?:;。！？{BREAK.strip()}"))
_IN_BROKEN_WORD = byte_set(r"[^\s]")
_AFTER_WORD = byte_set("[.,;:!?)]")
_ONE_SPACE = ascii_array(" ")
_BLANK_LINE = ascii_array("\n\n")


@kernel
def list_invisibles(texts: Strings, docs: Array, edits: Edits) -> None:
    """Remove soft hyphens, zero-width spaces and direction marks, and make odd line breaks plain."""
    for doc in docs:
        text = begin_text(edits, texts, doc)
        start = skip(text, 0, _STARTS_NO_INVISIBLE)
        while start < len(text):
            point, stop = decode(text, start)
            if point == SOFT_HYPHEN:
                # A word that is broken at a soft hyphen is joined.
                line_feed = stop + (at(text, stop) == CARRIAGE_RETURN)
                stop = line_feed + 1 if at(text, line_feed) == LINE_FEED else stop
                replace(edits, start, stop, NOTHING)
            elif point == at(text, stop) == CARRIAGE_RETURN and at(text, stop + 1) != LINE_FEED:
                stop += 1
                replace(edits, start, stop, _BLANK_LINE)
            elif point == LINE_SEPARATOR:
                replace(edits, start, stop, _BLANK_LINE[:1])
            elif point == PARAGRAPH_SEPARATOR:
                replace(edits, start, stop, _BLANK_LINE)
            elif point in _OF_NO_WIDTH:
                replace(edits, start, stop, NOTHING)
            start = skip(text, stop, _STARTS_NO_INVISIBLE)


@kernel
def list_quoting(texts: Strings, docs: Array, edits: Edits) -> None:
    """Remove the ">" at the start of quoted lines. A line that starts with ">65" or ">=" compares numbers."""
    for doc in docs:
        text = begin_text(edits, texts, doc)
        start = 0
        while start < len(text):
            position = stop = start
            while at(text, position) == ord(">"):
                is_comparison = at(text, position + 1) == ord("=") or traits_at(text, position + 1) & DIGIT != 0
                position += 1 + (at(text, position + 1) == ASCII_SPACE)
                stop = stop if is_comparison else position
            if stop > start:
                replace(edits, start, stop, NOTHING)
            start = find(text, LINE_FEED, position, len(text)) + 1


class Line(NamedTuple):
    """A line without the white space around it. A blank line, and one past the end of the text, has no length."""

    start: int
    stop: int
    length: int  # in characters
    next_start: int  # just after its line feed


@routine
def _line_at(text: Array, position: int) -> Line:
    line_feed = find(text, LINE_FEED, position, len(text))
    start = skip_traits(text[:line_feed], position, WHITE_SPACE)
    stop = line_feed
    while stop > start and traits_before(text, stop) & WHITE_SPACE:
        stop = character_before(text, stop)
    return Line(start, stop, character_count(text, start, stop), line_feed + 1)


@inlined
def _goes_on(text: Array, line: Line, full_length: float) -> bool:
    """Return whether a line is full, and ends no sentence."""
    return line.length >= full_length and point_before(text, line.stop) not in _SENTENCE_ENDS


@routine
def _broken_word_start(text: Array, line: Line) -> int:
    """Return where the word starts that a hyphen at the end of a line has broken, or the line's end if none has."""
    word_start = position = line.stop
    while text[line.stop - 1] == HYPHEN and position > line.start:
        position = character_before(text, position)
        traits = traits_at(text, position)
        if not (traits & IN_WORD or text[position] == HYPHEN):
            break
        word_start = position if traits & (LETTER | OTHER_NUMBER) else word_start
    return word_start


@routine
def _keeps_hyphen(vocabulary: Vocabulary, text: Array, first_part: Array, following: Line) -> bool:
    """Return whether a word that is broken between lines has a hyphen, as Port-au-Prince does and Ger-many does not."""
    stop = skip(text, following.start, _IN_BROKEN_WORD)
    while is_in(text, stop - 1, _AFTER_WORD):
        stop -= 1
    second_part = text[following.start : stop]
    return not traits_at(text, following.start) & LOWER or is_name(vocabulary, first_part, NOTHING, second_part)


@routine
def _unwrap_paragraph(vocabulary: Vocabulary, text: Array, first: Line, edits: Edits) -> int:
    """List the edits that join the lines of the paragraph that begins with `first`. Return where to read on.

    A word that is broken at a hyphen is always joined. Any other line is joined to the next only if it is full and ends
    no sentence, and if some full line plainly runs on, which shows that the paragraph is wrapped and is not a list.
    """
    longest = longest_running_on = 0
    has_hyphen = False
    line = first
    while line.length:
        following = _line_at(text, line.next_start)
        longest = max(longest, line.length)
        if following.length and _goes_on(text, line, 0) and traits_at(text, following.start) & LOWER:
            longest_running_on = max(longest_running_on, line.length)
        has_hyphen |= text[line.stop - 1] == HYPHEN
        line = following
    next_paragraph = line.next_start
    full_length = max(FULL_LINE_SHARE * longest, SHORTEST_FULL_LINE)
    is_wrapped = longest_running_on >= full_length

    line = first
    while is_wrapped or has_hyphen:
        following = _line_at(text, line.next_start)
        if not following.length:
            break
        first_part = text[_broken_word_start(text, line) : line.stop]
        if len(first_part) and traits_at(text, following.start) & LETTER:
            start = line.stop if _keeps_hyphen(vocabulary, text, first_part, following) else line.stop - 1
            replace(edits, start, following.start, NOTHING)
        elif is_wrapped and _goes_on(text, line, full_length):
            replace(edits, line.stop, following.start, _ONE_SPACE)
        line = following
    return next_paragraph


@kernel
def list_wrapping(vocabulary: Vocabulary, texts: Strings, docs: Array, edits: Edits) -> None:
    """Undo hard wrapping in each paragraph, joining its lines and the words that are broken."""
    for doc in docs:
        text = begin_text(edits, texts, doc)
        position = 0
        while position < len(text):
            position = _unwrap_paragraph(vocabulary, text, _line_at(text, position), edits)
