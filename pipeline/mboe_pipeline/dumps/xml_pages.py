"""Picking the pages out of MediaWiki's export XML, in any schema from 0.3 to 0.11.

An XML library would make a Python object of every element, under the GIL. The export format uses so little of XML
that a kernel reads it instead. It checks that tags nest, and expands no entity but XML's own five.
"""

import numpy as np
import pyarrow as pa

from mboe_core.arrays import room_for
from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, copy, encode, find, find_word, numeric_reference, starts_with

# A page's row holds a start and a stop for each field, or -1. The last two fields belong to the revision being read.
FIELDS = TITLE, NAMESPACE, ID, REDIRECT, TEXT, TIMESTAMP, NEXT_TEXT, NEXT_TIMESTAMP = range(8)
MAX_DEPTH = 16
SHORTEST_PAGE = len("<page></page>")

_CDATA, _END_CDATA, _COMMENT, _END_COMMENT = map(ascii_array, ("<![CDATA[", "]]>", "<!--", "-->"))
_TITLE_IS = ascii_array("title=")
_LT, _GT, _AMP, _QUOT, _APOS = map(ascii_array, ("&lt;", "&gt;", "&amp;", "&quot;", "&apos;"))


def _code(name: str) -> int:
    """A tag's first seven letters and its length, as one number."""
    return int.from_bytes(name.encode()[:7], "big") << 4 | len(name)


_PAGE, _REVISION, _TITLE, _NS, _ID, _REDIRECT, _TEXT, _TIMESTAMP = map(
    _code, ("page", "revision", "title", "ns", "id", "redirect", "text", "timestamp")
)


@routine
def tag_code(data: Array, start: int, stop: int) -> int:
    code = 0
    at = start
    while at < stop and data[at] > 32 and data[at] != ord("/"):
        code = code << 8 | data[at] if at - start < 7 else code
        at += 1
    return code << 4 | min(at - start, 15)


@routine
def field_of(code: int, depth: int, parent: int) -> int:
    if depth == 1:
        return TITLE if code == _TITLE else NAMESPACE if code == _NS else ID if code == _ID else -1
    if depth == 2 and parent == _REVISION:
        return NEXT_TEXT if code == _TEXT else NEXT_TIMESTAMP if code == _TIMESTAMP else -1
    return -1


@routine
def keep_if_newest(data: Array, page: Array) -> None:
    """Timestamps sort as text. Of equal ones, the later in the file wins."""
    old = page[TIMESTAMP]
    new = page[NEXT_TIMESTAMP]
    size = min(old[1] - old[0], new[1] - new[0])
    same = 0
    while same < size and data[old[0] + same] == data[new[0] + same]:
        same += 1
    is_newest = same == size or data[new[0] + same] > data[old[0] + same]
    for side in range(2):
        if is_newest:
            page[TEXT, side] = page[NEXT_TEXT, side]
            page[TIMESTAMP, side] = page[NEXT_TIMESTAMP, side]
        page[NEXT_TEXT, side] = page[NEXT_TIMESTAMP, side] = -1


@routine
def redirect_title(data: Array, start: int, stop: int) -> tuple[int, int]:
    quote = find_word(data, _TITLE_IS, start, stop) + len(_TITLE_IS)
    return (quote + 1, find(data, data[quote], quote + 1, stop)) if quote < stop else (stop, stop)


@kernel
def _find_pages(data: Array, pages: Array, stack: Array) -> tuple[int, int]:
    """The number of pages, and the position of the first fault or -1."""
    count = depth = 0
    stop = len(data)
    at = find(data, ord("<"), 0, stop)
    while at < stop:
        end = find(data, ord(">"), at, stop)
        if end == stop:
            return count, at
        closing = data[at + 1] == ord("/")
        empty = data[end - 1] == ord("/")
        page = pages[count]
        code = tag_code(data, at + 1 + closing, end)
        if data[at + 1] == ord("!"):
            is_data = starts_with(data, _CDATA, at, stop)
            if not is_data and not starts_with(data, _COMMENT, at, stop):
                return count, at
            end = find_word(data, _END_CDATA if is_data else _END_COMMENT, at, stop)
        elif depth == 0:
            if code == _PAGE and closing:
                return count, at
            if code == _PAGE and not empty:
                for field in range(len(page)):
                    page[field, 0] = page[field, 1] = -1
                stack[0, 0] = code
                depth = 1
        elif closing:
            depth -= 1
            if stack[depth, 0] != code:
                return count, at
            field = field_of(code, depth, stack[max(depth - 1, 0), 0])
            if field >= 0:
                page[field, 0] = stack[depth, 1]
                page[field, 1] = at
            elif code == _REVISION and depth == 1:
                keep_if_newest(data, page)
            count += depth == 0
        else:
            if code == _REDIRECT and depth == 1:
                page[REDIRECT, 0], page[REDIRECT, 1] = redirect_title(data, at, end)
            if depth == MAX_DEPTH or code == _PAGE:
                return count, at
            stack[depth, 0] = code
            stack[depth, 1] = end + 1
            depth += not empty
        at = find(data, ord("<"), end, stop)
    return count, stop - 1 if depth else -1


@routine
def reference(data: Array, at: int, stop: int) -> tuple[int, int]:
    """The character that the reference at `at` stands for, or -1, and its end."""
    for name, character in ((_LT, 0x3C), (_GT, 0x3E), (_QUOT, 0x22), (_AMP, 0x26), (_APOS, 0x27)):
        if starts_with(data, name, at, stop):
            return character, at + len(name)
    return numeric_reference(data, at, stop) if at + 1 < stop and data[at + 1] == ord("#") else (-1, at)


@kernel
def _unescape(data: Array, spans: Array, out: Strings) -> int:
    """Write the text of each span. Return the position of the first fault, or -1."""
    end = 0
    for row in range(len(spans)):
        at = spans[row, 0]
        stop = spans[row, 1]
        markup = find(data, ord("<"), at, stop)
        carriage_return = find(data, 13, at, stop)
        while at < stop:
            special = find(data, ord("&"), at, min(markup, carriage_return))
            end = copy(data, at, special, out.data, end)
            at = special
            if at == stop:
                break
            if data[at] == ord("&"):
                point, after = reference(data, at, stop)
                if point <= 0:
                    return at
                end = encode(point, out.data, end)
                at = after
            elif data[at] == 13:
                end = encode(10, out.data, end)
                at = at + 1 + (at + 1 < stop and data[at + 1] == 10)
            elif starts_with(data, _CDATA, at, stop):
                close = find_word(data, _END_CDATA, at, stop)
                end = copy(data, at + len(_CDATA), close, out.data, end)
                at = close + len(_END_CDATA)
            elif starts_with(data, _COMMENT, at, stop):
                at = find_word(data, _END_COMMENT, at, stop) + len(_END_COMMENT)
            else:
                return at
            markup = markup if markup >= at else find(data, ord("<"), at, stop)
            carriage_return = carriage_return if carriage_return >= at else find(data, 13, at, stop)
        out.offsets[row + 1] = end
    return -1


class MalformedError(ValueError):
    def __init__(self, data: Array, at: int) -> None:
        near = data[max(at - 30, 0) : at + 30].tobytes().decode(errors="replace")
        super().__init__(f"its XML is malformed near {near!r}")


def read_pages(xml: bytes | bytearray) -> pa.Table:
    """The id, ns, title, redirect and newest text of some whole pages, as strings; null where an element is absent."""
    data = strings.readonly(np.frombuffer(xml, np.uint8))
    pages = room_for((len(data) // SHORTEST_PAGE + 1) * len(FIELDS) * 2, np.int32).reshape(-1, len(FIELDS), 2)
    count, fault = _find_pages(data, pages, np.empty((MAX_DEPTH, 2), np.int64))
    columns = {}
    for name, field in (("id", ID), ("ns", NAMESPACE), ("title", TITLE), ("redirect", REDIRECT), ("text", TEXT)):
        spans = pages[:count, field].astype(np.int64)
        out = strings.allocate(count, int((spans[:, 1] - spans[:, 0]).sum()))
        if fault >= 0 or (fault := _unescape(data, spans, out)) >= 0:
            raise MalformedError(data, fault)
        columns[name] = strings.to_arrow(out, present=spans[:, 0] >= 0)
    table = pa.table(columns)
    table.validate(full=True)
    return table
