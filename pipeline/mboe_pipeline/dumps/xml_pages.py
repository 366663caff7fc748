"""Parsing the pages of MediaWiki's export XML, in any schema from 0.3 to 0.11.

    <page>
      <title>Cats</title> <ns>0</ns> <id>7</id> <redirect title="Cat" />
      <revision> <timestamp>2020-01-01T00:00:00Z</timestamp> <text>...</text> </revision>
    </page>

An XML library would make a Python object of every element, under the GIL. The export format uses so little of XML that
two kernels read it instead. `_find_pages` checks that tags nest, and notes the span in `data` of each *field* that is
wanted. `_unescape` then decodes those spans, and expands no entity but XML's own five.

Tags are compared by their *code*, an integer made from the name. `find` and `find_word` return the end of their span if
they find nothing. `copy` and `encode` write bytes or a code point into an array, and return the position after them.
"""

import numpy as np
import pyarrow as pa

from mboe_core.arrays import scratch_array
from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, copy, encode, find, find_word, numeric_reference, starts_with

# A page is an array [fields, 2], with the START and STOP of each field, or -1 for both. TEXT and TIMESTAMP belong to
# the newest revision so far, and the last two fields to the revision that is being read.
FIELDS = TITLE, NAMESPACE, ID, REDIRECT, TEXT, TIMESTAMP, NEXT_TEXT, NEXT_TIMESTAMP = range(8)
START, STOP = range(2)
# The columns of the stack of open elements.
CODE, CONTENTS_START = range(2)
MAX_DEPTH = 16
SHORTEST_PAGE = len("<page></page>")
# A code has a name's first seven bytes, and then four bits for its length.
NAME_BYTES_IN_CODE = 7
LENGTH_BITS = 4
MAX_LENGTH_IN_CODE = 15

NEWLINE = ord("\n")
CARRIAGE_RETURN = ord("\r")
SPACE = ord(" ")
_CDATA = ascii_array("<![CDATA[")
_END_CDATA = ascii_array("]]>")
_COMMENT = ascii_array("<!--")
_END_COMMENT = ascii_array("-->")
_TITLE_ATTRIBUTE = ascii_array("title=")
_LT = ascii_array("&lt;")
_GT = ascii_array("&gt;")
_AMP = ascii_array("&amp;")
_QUOT = ascii_array("&quot;")
_APOS = ascii_array("&apos;")


def _code_of(name: str) -> int:
    """Return the code of a tag's name: its first bytes and its length in one integer, as `tag_code` computes it."""
    return int.from_bytes(name.encode()[:NAME_BYTES_IN_CODE], "big") << LENGTH_BITS | len(name)


_PAGE_TAG = _code_of("page")
_REVISION_TAG = _code_of("revision")
_TITLE_TAG = _code_of("title")
_NS_TAG = _code_of("ns")
_ID_TAG = _code_of("id")
_REDIRECT_TAG = _code_of("redirect")
_TEXT_TAG = _code_of("text")
_TIMESTAMP_TAG = _code_of("timestamp")


@routine
def tag_code(data: Array, start: int, stop: int) -> int:
    """Return the code of the tag whose name begins at `start`, and ends at whitespace, a "/" or `stop`."""
    code = 0
    position = start
    while position < stop and data[position] > SPACE and data[position] != ord("/"):
        code = (code << 8 | data[position]) if position - start < NAME_BYTES_IN_CODE else code
        position += 1
    return code << LENGTH_BITS | min(position - start, MAX_LENGTH_IN_CODE)


@routine
def field_of(code: int, depth: int, parent_code: int) -> int:
    """Return the field that an element's contents fill, or -1 for none. The children of <page> have depth 1."""
    if depth == 1:
        if code == _TITLE_TAG:
            return TITLE
        if code == _NS_TAG:
            return NAMESPACE
        if code == _ID_TAG:
            return ID
    elif depth == 2 and parent_code == _REVISION_TAG:
        if code == _TEXT_TAG:
            return NEXT_TEXT
        if code == _TIMESTAMP_TAG:
            return NEXT_TIMESTAMP
    return -1


@routine
def keep_if_newest(data: Array, page: Array) -> None:
    """Make the revision that has just been read the page's own, unless it is older. Then clear the NEXT fields.

    Timestamps are compared as text. If they are equal, or either is missing, the later revision in the file wins.
    """
    old = page[TIMESTAMP]
    new = page[NEXT_TIMESTAMP]
    length = min(old[STOP] - old[START], new[STOP] - new[START])
    equal_bytes = 0
    while equal_bytes < length and data[old[START] + equal_bytes] == data[new[START] + equal_bytes]:
        equal_bytes += 1
    is_newest = equal_bytes == length or data[new[START] + equal_bytes] > data[old[START] + equal_bytes]
    for bound in range(2):  # START and STOP
        if is_newest:
            page[TEXT, bound] = page[NEXT_TEXT, bound]
            page[TIMESTAMP, bound] = page[NEXT_TIMESTAMP, bound]
        page[NEXT_TEXT, bound] = page[NEXT_TIMESTAMP, bound] = -1


@routine
def redirect_title(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the span of the `title` attribute's value in a <redirect> tag, which is empty if the tag has none."""
    # The value ends at the next quote of the same kind, single or double, as the one that opens it.
    quote = find_word(data, _TITLE_ATTRIBUTE, start, stop) + len(_TITLE_ATTRIBUTE)
    return (quote + 1, find(data, data[quote], quote + 1, stop)) if quote < stop else (stop, stop)


@kernel
def _find_pages(data: Array, pages: Array, stack: Array) -> tuple[int, int]:
    """Fill `pages` [pages, fields, 2] with the spans of each page's fields. `stack` [MAX_DEPTH, 2] is scratch space.

    Return the number of pages, and the position of the first syntax error or -1.
    """
    page_count = depth = 0  # the depth is 0 outside any page
    stop = len(data)
    tag_start = find(data, ord("<"), 0, stop)
    while tag_start < stop:
        tag_close = find(data, ord(">"), tag_start, stop)
        if tag_close == stop:
            return page_count, tag_start
        is_closing = data[tag_start + 1] == ord("/")
        is_self_closing = data[tag_close - 1] == ord("/")
        page = pages[page_count]
        code = tag_code(data, tag_start + 1 + is_closing, tag_close)  # the name follows "<" or "</"
        if data[tag_start + 1] == ord("!"):
            # Skip a CDATA section or a comment.
            is_cdata = starts_with(data, _CDATA, tag_start, stop)
            if not is_cdata and not starts_with(data, _COMMENT, tag_start, stop):
                return page_count, tag_start
            tag_close = find_word(data, _END_CDATA if is_cdata else _END_COMMENT, tag_start, stop)
        elif depth == 0:
            # Outside a page, only the start of the next one matters.
            if code == _PAGE_TAG and is_closing:
                return page_count, tag_start
            if code == _PAGE_TAG and not is_self_closing:
                for field in range(len(page)):
                    page[field, START] = page[field, STOP] = -1
                stack[0, CODE] = code
                depth = 1
        elif is_closing:
            depth -= 1
            if stack[depth, CODE] != code:
                return page_count, tag_start
            field = field_of(code, depth, stack[max(depth - 1, 0), CODE])
            if field >= 0:
                page[field, START] = stack[depth, CONTENTS_START]
                page[field, STOP] = tag_start
            elif code == _REVISION_TAG and depth == 1:
                keep_if_newest(data, page)
            page_count += depth == 0  # by 1 if this was the </page>
        else:
            if code == _REDIRECT_TAG and depth == 1:
                page[REDIRECT, START], page[REDIRECT, STOP] = redirect_title(data, tag_start, tag_close)
            if depth == MAX_DEPTH or code == _PAGE_TAG:
                return page_count, tag_start
            stack[depth, CODE] = code
            stack[depth, CONTENTS_START] = tag_close + 1
            depth += not is_self_closing  # by 1 if the element stays open
        tag_start = find(data, ord("<"), tag_close, stop)
    # A page that is still open is an error at the last byte.
    return page_count, (stop - 1 if depth else -1)


@routine
def parse_reference(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Return the code point of a reference such as `&lt;` or `&#233;` at `start`, or -1, and the reference's end."""
    # The code points are those of < > " & and '.
    for entity, code_point in ((_LT, 0x3C), (_GT, 0x3E), (_QUOT, 0x22), (_AMP, 0x26), (_APOS, 0x27)):
        if starts_with(data, entity, start, stop):
            return code_point, start + len(entity)
    return numeric_reference(data, start, stop) if start + 1 < stop and data[start + 1] == ord("#") else (-1, start)


@kernel
def _unescape(data: Array, spans: Array, out: Strings) -> int:
    """Write the text of each of the `spans` [rows, 2] as a row of `out`. Return the position of the first error, or -1.

    References are decoded, CDATA sections are unwrapped, comments are dropped, and each line end becomes a newline.
    """
    out_end = 0
    for row in range(len(spans)):
        position = spans[row, START]
        stop = spans[row, STOP]
        # A "<" and a carriage return are rare, so each is searched for again only when it has been passed.
        next_markup = find(data, ord("<"), position, stop)
        next_return = find(data, CARRIAGE_RETURN, position, stop)
        while position < stop:
            plain_stop = find(data, ord("&"), position, min(next_markup, next_return))
            out_end = copy(data, position, plain_stop, out.data, out_end)
            position = plain_stop
            if position == stop:
                break
            if data[position] == ord("&"):
                code_point, reference_end = parse_reference(data, position, stop)
                if code_point <= 0:  # an invalid reference, or "&#0;", which XML forbids
                    return position
                out_end = encode(code_point, out.data, out_end)
                position = reference_end
            elif data[position] == CARRIAGE_RETURN:
                out_end = encode(NEWLINE, out.data, out_end)
                newline_follows = position + 1 < stop and data[position + 1] == NEWLINE
                position = position + 1 + newline_follows  # past both bytes of a CR LF
            elif starts_with(data, _CDATA, position, stop):
                cdata_stop = find_word(data, _END_CDATA, position, stop)
                out_end = copy(data, position + len(_CDATA), cdata_stop, out.data, out_end)
                position = cdata_stop + len(_END_CDATA)
            elif starts_with(data, _COMMENT, position, stop):
                position = find_word(data, _END_COMMENT, position, stop) + len(_END_COMMENT)
            else:
                return position  # a tag inside the text
            if next_markup < position:
                next_markup = find(data, ord("<"), position, stop)
            if next_return < position:
                next_return = find(data, CARRIAGE_RETURN, position, stop)
        out.offsets[row + 1] = out_end
    return -1


class MalformedError(ValueError):
    """A syntax error in the XML. The message quotes the bytes round its position."""

    def __init__(self, data: Array, position: int) -> None:
        excerpt = data[max(position - 30, 0) : position + 30].tobytes().decode(errors="replace")
        super().__init__(f"its XML is malformed near {excerpt!r}")


def read_pages(xml: bytes | bytearray) -> pa.Table:
    """Parse some whole pages into the string columns id, ns (the namespace's number), title, redirect and text.

    The text is that of the newest revision. A value is null where its element is absent. Raises ValueError for
    malformed XML or invalid UTF-8.
    """
    # Numba would compile the kernels once for `bytes` and again for a `bytearray`, unless both are read-only.
    data = strings.readonly(np.frombuffer(xml, np.uint8))
    max_pages = len(data) // SHORTEST_PAGE + 1
    pages = scratch_array(max_pages * len(FIELDS) * 2, np.int32).reshape(-1, len(FIELDS), 2)
    page_count, error_position = _find_pages(data, pages, np.empty((MAX_DEPTH, 2), np.int64))
    if error_position >= 0:
        raise MalformedError(data, error_position)
    columns = {}
    for name, field in (("id", ID), ("ns", NAMESPACE), ("title", TITLE), ("redirect", REDIRECT), ("text", TEXT)):
        spans = pages[:page_count, field].astype(np.int64)
        # Decoding never lengthens a text, so the spans' total size is enough.
        out = strings.allocate(page_count, int((spans[:, STOP] - spans[:, START]).sum()))
        error_position = _unescape(data, spans, out)
        if error_position >= 0:
            raise MalformedError(data, error_position)
        columns[name] = strings.to_arrow(out, present=spans[:, START] >= 0)
    table = pa.table(columns)
    table.validate(full=True)  # refuses invalid UTF-8
    return table
