"""Plain text from the markup within a line of wikitext: bold and italics, tags, entities and external links.

These routines read `work`, the UTF-8 of a preprocessed page, and append to `text`. The preprocessor has left three
marker bytes in `work`. ESCAPE makes the next byte plain text, PIPE stands for "|", and HOLE marks a *hole*: the place
of something that was removed, such as a reference or an unknown template. Punctuation is tidied round a hole, so that
"Paris ({{audio|...}}) is" becomes "Paris is". A *label* is the wikitext that a wikilink shows.

Of the fields of `state` (see `page.py`), these are positions in `text`:

- `text_end` is the end of what has been written, so lowering it deletes text;
- `line_start` is the start of the current line;
- `protected_end` is where deleting must stop, because what comes before may belong to a link;
- `last_hole` is the latest hole, or -1. It equals `text_end` until something other than a space is written.

`quotes_start` and `quotes_stop` are the span of `work` in which quotes pair up, and `split_bold` caches the answer of
`find_split_bold` for that span. `is_unpiped` is set while reading a link with no "|", whose label is its target.

`copy` and `encode` write bytes or a code point into an array, and return the position after them. `find` returns the
end of its span if it finds nothing. `names` is the table of known tags and entities. `html.parse_tag` returns a tag's
code, whether it is a closing tag, and its end. The code is ABSENT if no known tag is there.
"""

import numpy as np

from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.name_table import ABSENT, NameTable
from mboe_core.native.utf8 import ascii_array, copy, encode, find, starts_with
from mboe_pipeline.wikitext import html
from mboe_pipeline.wikitext.page import (
    CARRIAGE_RETURN,
    ESCAPE,
    FIRST_NON_ASCII,
    HOLE,
    NEWLINE,
    OPEN_LINK,
    PIPE,
    SPACE,
    TAB,
    State,
    byte_set,
    is_alphanumeric,
    run_length,
)
from mboe_pipeline.wikitext.syntax import BLOCK_TAG, LITERAL, REFERENCE, TABLE_TAG, TAG_KIND_MASK
from mboe_pipeline.wikitext.titles import percent_escape

# The bytes that cannot simply be copied. Spaces and punctuation may need tidying after markup. 0xEF begins "）".
_MARKUP = b"\n\t\r'<&[]_%" + bytes([ESCAPE, PIPE, HOLE])
SPECIAL = byte_set(_MARKUP)
SPECIAL_AFTER_MARKUP = byte_set(_MARKUP + b" ),;.\xef")
ENDS_URL = byte_set(b' []<>"' + bytes(range(32)))
SEPARATOR = byte_set(b" ,;:")
SLASHES = ascii_array("//")
DISAMBIGUATION = ascii_array("__DISAMBIG__")
MAILTO = ascii_array("mailto:")
NEWS = ascii_array("news:")
FULL_WIDTH_CLOSING_BRACKET = ord("）")
MAX_SCHEME_BYTES = 9
MAX_SWITCH_BYTES = 80
NOT_YET_KNOWN = -2  # `state.split_bold` until the line's first ''' is met


@inlined
def put_space(text: Array, state: State) -> None:
    """Append a space, unless the line is empty or already ends in one."""
    if state.text_end > state.line_start and text[state.text_end - 1] != SPACE:
        # A hole at the end moves on by 1, past the space, so that punctuation after the space is still tidied.
        state.last_hole += state.last_hole == state.text_end
        state.text_end = encode(SPACE, text, state.text_end)


@routine
def put_character(text: Array, state: State, code_point: int) -> None:
    """Append a character as UTF-8. A control character counts as a space."""
    if code_point <= SPACE:
        put_space(text, state)
    else:
        state.text_end = encode(code_point, text, state.text_end)


@routine
def put_after_hole(text: Array, state: State, punctuation: int) -> None:
    """Append a closing bracket, comma, semicolon or full stop that follows a hole, leaving no "( ; )" or " ," behind.

    `punctuation` is its code point.
    """
    earliest = max(state.protected_end, state.line_start)
    end = state.text_end
    is_closing = punctuation == ord(")") or punctuation == FULL_WIDTH_CLOSING_BRACKET
    # Back up over the spaces before the hole. Unless this is a full stop, back up over separators too.
    while end > earliest and (text[end - 1] == SPACE or (punctuation != ord(".") and SEPARATOR[text[end - 1]])):
        end -= 1
    # Measure the opening bracket that comes before those, if any. EF BC 88 is the full-width "（".
    opening_bytes = 0
    if end > earliest and text[end - 1] == ord("("):
        opening_bytes = 1
    elif end - 3 >= earliest and text[end - 3] == 0xEF and text[end - 2] == 0xBC and text[end - 1] == 0x88:
        opening_bytes = 3

    if opening_bytes and is_closing:
        # The brackets are empty, so both become part of the hole.
        state.text_end = state.last_hole = end - opening_bytes
    elif opening_bytes or end == state.line_start:
        # Nothing comes before the punctuation in its brackets or its line, so it is dropped.
        state.text_end = state.last_hole = end
    else:
        state.text_end = encode(punctuation, text, end)
        state.last_hole = -1


@routine
def find_split_bold(work: Array, start: int, stop: int) -> int:
    """Return the position of the ''' in a line that MediaWiki reads as an apostrophe and '', or -1 if there is none.

    Two quotes toggle italics, three toggle bold, and five toggle both. If bold and italics are each toggled an odd
    number of times, as in "l'''homme''", MediaWiki balances the line by splitting one run of three.
    """
    stop = find(work, NEWLINE, start, stop)
    italic_count = bold_count = 0
    best = -1
    best_rank = 3  # worse than any real rank
    position = find(work, ord("'"), start, stop)
    while position < stop:
        quote_count = run_length(work, position, stop)
        # Each test counts as 1 or 0.
        italic_count += quote_count == 2 or quote_count >= 5
        bold_count += quote_count >= 3
        if quote_count == 3:
            # MediaWiki takes the first run of the lowest rank.
            if position > start and work[position - 1] == SPACE:
                rank = 2  # after a space
            elif position > start + 1 and work[position - 2] == SPACE:
                rank = 0  # after a one-letter word
            else:
                rank = 1  # after any other word
            if rank < best_rank:
                best = position
                best_rank = rank
        position = find(work, ord("'"), position + quote_count, stop)
    return best if italic_count % 2 and bold_count % 2 else -1


@routine
def read_quotes(work: Array, text: Array, state: State, position: int, stop: int) -> int:
    """Read a run of single quotes, write those that are apostrophes and not bold or italics, and return its end.

    A run of four is an apostrophe and bold. In a run of more than five, the surplus quotes are apostrophes.
    """
    quote_count = run_length(work, position, stop)
    if quote_count == 3 and state.split_bold == NOT_YET_KNOWN:
        state.split_bold = find_split_bold(work, state.quotes_start, state.quotes_stop)
    apostrophes = 1 if quote_count in (1, 4) or position == state.split_bold else max(quote_count - 5, 0)
    state.text_end = copy(work, position, position + apostrophes, text, state.text_end)
    return position + quote_count


@inlined
def is_url(work: Array, start: int, stop: int) -> bool:
    """Return whether a span begins with "//", "mailto:", "news:", or 3 to 9 letters or digits and then "://"."""
    scheme_end = start
    while scheme_end < min(stop, start + MAX_SCHEME_BYTES) and is_alphanumeric(work[scheme_end]):
        scheme_end += 1
    if scheme_end < stop and work[scheme_end] == ord(":") and starts_with(work, SLASHES, scheme_end + 1, stop):
        return scheme_end > start + 2
    return (
        starts_with(work, SLASHES, start, stop)
        or starts_with(work, MAILTO, start, stop)
        or starts_with(work, NEWS, start, stop)
    )


@routine
def switch_end(work: Array, start: int, stop: int) -> int:
    """Return the end of the behaviour switch, such as `__NOTOC__`, whose first "_" is at `start`, or -1 if it is none.

    A switch's name has only capitals, underscores and characters outside ASCII.
    """
    # The shortest switch, such as `__A__`, has five bytes.
    if start + 4 < stop and work[start + 1] == ord("_") and work[start + 2] != ord("_"):
        for i in range(start + 2, min(stop - 1, start + MAX_SWITCH_BYTES)):
            if work[i] == ord("_") and work[i + 1] == ord("_"):
                return i + 2
            if not (ord("A") <= work[i] <= ord("Z") or work[i] == ord("_") or work[i] >= FIRST_NON_ASCII):
                break
    return -1


@routine
def read_markup(
    names: NameTable, work: Array, text: Array, state: State, position: int, stop: int, is_label: bool
) -> int:
    """Read the markup at `position`, write any text that it shows, and return its end.

    If the byte there is ordinary text after all, write nothing and return `position`.
    """
    byte = work[position]
    # In a link with no "|", the label is the title itself, whose quotes are not markup.
    if byte == ord("'") and not state.is_unpiped:
        return read_quotes(work, text, state, position, stop)
    if byte == ord("&"):
        # An entity has one code point in the low 32 bits, and rarely a second in the high ones.
        code_points, end = html.parse_entity(names, work, position, stop)
        if code_points != ABSENT:
            put_character(text, state, code_points & 0xFFFFFFFF)
            if code_points >> 32:
                put_character(text, state, code_points >> 32)
            return end
    elif byte == ord("<"):
        tag, _, end = html.parse_tag(names, work, position, stop)
        # The low byte of a tag's code is its kind.
        tag_kind = tag & TAG_KIND_MASK
        # Remove HTML tags, which are the kinds below LITERAL. Remove a <ref> or </ref> that has no partner too:
        # MediaWiki shows it, but it is never meant as text.
        if tag != ABSENT and (tag_kind < LITERAL or tag_kind == REFERENCE):
            if BLOCK_TAG <= tag_kind <= TABLE_TAG:  # tags such as <br>, <p> and <table> separate words
                put_space(text, state)
            return end
    elif byte == ord("[") and not is_label and is_url(work, position + 1, stop):
        # An external link, "[url label]". The URL leaves a hole, and the label is then read as ordinary text.
        position += 1
        while position < stop and not ENDS_URL[work[position]]:
            position += 1
        state.in_external_link = True
        state.last_hole = state.text_end
        return position + (position < stop and work[position] == SPACE)  # skip one space, if there is one
    elif byte == ord("]") and state.in_external_link:
        state.in_external_link = False
        return position + 1
    elif byte == ord("_") and switch_end(work, position, stop) > 0:
        # A behaviour switch shows nothing, but one of them marks a disambiguation page.
        state.is_disambiguation |= starts_with(work, DISAMBIGUATION, position, stop)
        return switch_end(work, position, stop)
    elif byte == ESCAPE:
        # An escaped HOLE is the edge of a <nowiki>, and shows nothing.
        if position + 1 < stop and work[position + 1] != HOLE:
            state.text_end = copy(work, position + 1, position + 2, text, state.text_end)
        return min(position + 2, stop)
    return position


@inlined
def plain_end(work: Array, position: int, stop: int) -> int:
    """Return the end of the stretch from `position` on that can be copied unchanged, which may be empty.

    The stretch ends at a byte that may be markup, or at the second of two spaces. Other spaces and punctuation need
    care only at its start, where they may follow a hole.
    """
    if SPECIAL_AFTER_MARKUP[work[position]]:
        return position
    position += 1
    # Most bytes pass through this loop, so it is written for speed. `(a | b) == SPACE` tests for two spaces at once,
    # the outer `|` saves the branch of an `or`, and unsigned indexes spare numba its test for a negative one.
    while position < stop and not (
        SPECIAL[work[np.uint64(position)]] | ((work[np.uint64(position)] | work[np.uint64(position - 1)]) == SPACE)
    ):
        position += 1
    return position


@routine
def write_inline(
    names: NameTable, work: Array, text: Array, state: State, position: int, stop: int, is_label: bool
) -> int:
    """Write the plain text of `work[position:stop]`, and return the position that was reached.

    If `is_label`, read to the end. Otherwise, return early at a newline, "[[" or `<table>`, which the caller handles.
    """
    while position < stop:
        plain_start = position
        position = plain_end(work, position, stop)
        text_end = state.text_end = copy(work, plain_start, position, text, state.text_end)
        if position == stop:
            break

        byte = work[position]
        if not is_label:
            if byte == NEWLINE or starts_with(work, OPEN_LINK, position, stop):
                break
            if byte == ord("<"):
                tag, is_closing, _ = html.parse_tag(names, work, position, stop)
                if tag & TAG_KIND_MASK == TABLE_TAG and not is_closing:
                    break

        next_position = position + 1
        if byte == SPACE or TAB <= byte <= CARRIAGE_RETURN:
            # Whitespace becomes one space, except after an opening bracket and a hole.
            if not (state.last_hole == text_end and text_end > state.line_start and text[text_end - 1] == ord("(")):
                put_space(text, state)
        elif byte == HOLE:
            state.last_hole = text_end
        elif state.last_hole == text_end and byte in (ord(")"), ord(","), ord(";"), ord(".")):
            put_after_hole(text, state, byte)
        elif state.last_hole == text_end and byte == 0xEF and work[position + 1] == 0xBC and work[position + 2] == 0x89:
            put_after_hole(text, state, FULL_WIDTH_CLOSING_BRACKET)  # whose UTF-8 is those three bytes
            next_position = position + 3
        elif state.is_unpiped and percent_escape(work, position, stop) >= 0:  # -1 means that no %XX is here
            # A link with no "|" shows its target, with each %XX decoded to a byte. A control character becomes a space.
            text[text_end] = max(percent_escape(work, position, stop), SPACE)
            state.text_end = text_end + 1
            next_position = position + 3
        else:
            next_position = read_markup(names, work, text, state, position, stop, is_label)
            if next_position == position:  # the byte was no markup, so copy it
                text[text_end] = ord("|") if byte == PIPE else byte
                state.text_end = text_end + 1
                next_position = position + 1
        position = next_position
    return position
