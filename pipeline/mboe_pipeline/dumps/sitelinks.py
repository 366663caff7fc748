"""From the `sitelinks` of many entities, as JSON text that is known to be well formed, to columns.

An item may have hundreds. Making a Python object of each site and title would take longer than all the rest of a load.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, encode, hex_digit, starts_with

QUOTE, BACKSLASH, COLON = b'"\\:'
_TITLE = ascii_array('"title"')
_ESCAPES = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
MIN_SITELINK_BYTES = len('""{"title":""}')


@routine
def _code_unit(data: Array, at: int) -> int:
    unit = 0
    for digit in data[at + 2 : at + 6]:
        unit = unit << 4 | hex_digit(digit) & 15
    return unit


@routine
def _read_string(data: Array, at: int, out: Strings, row: int) -> int:
    """Decode the string whose quote is at `at` as this row of `out`. Return the place of its closing quote."""
    at = at + 1
    used = out.offsets[row]
    while data[at] != QUOTE:
        if data[at] != BACKSLASH:
            out.data[used] = data[at]
            at = at + 1
            used = used + 1
        elif data[at + 1] != ord("u"):
            out.data[used] = _ESCAPES[data[at + 1]]
            at = at + 2
            used = used + 1
        else:
            point = _code_unit(data, at)
            at = at + 6
            if 0xD800 <= point < 0xDC00 and data[at] == BACKSLASH and data[at + 1] == ord("u"):
                point = 0x10000 + (point - 0xD800 << 10 | _code_unit(data, at) & 0x3FF)
                at = at + 6
            used = encode(point, out.data, used)
    out.offsets[row + 1] = used
    return at


@kernel
def _scan(maps: Strings, sites: Strings, titles: Strings, sizes: Array) -> int:
    """Return the number of sitelinks, or -1 - i if entity i has one that is not like `"site": {"title": "…"}`."""
    data = maps.data
    rows = 0
    for entity in range(len(sizes)):
        at = maps.offsets[entity]
        depth = 0
        first = rows
        named = rows
        is_value = is_title = False
        while at < maps.offsets[entity + 1]:
            byte = data[at]
            if byte == QUOTE:
                if depth == 1:
                    if is_value or named > rows:
                        return -1 - entity
                    at = _read_string(data, at, sites, rows)
                    named = rows + 1
                elif depth == 2 and is_value and is_title and named > rows:
                    at = _read_string(data, at, titles, rows)
                    rows = rows + 1
                elif named == first:
                    return -1 - entity
                else:
                    is_title = not is_value and starts_with(data, _TITLE, at, len(data))
                    at += 1
                    while data[at] != QUOTE:
                        at += 2 if data[at] == BACKSLASH else 1
            elif byte > ord(" "):
                # Square brackets and braces differ in one bit.
                depth += (byte | 32 == ord("{")) - (byte | 32 == ord("}"))
                is_value = byte == COLON
            at += 1
        if named > rows:
            return -1 - entity
        sizes[entity] = rows - first
    return rows


def sitelink_columns(ids: Sequence[str], maps: Sequence[bytes]) -> tuple[list[pa.Array], int]:
    """Columns of QID, site and title, and how many of the entities have no sitelink. Raises ValueError for bad ones."""
    packed = strings.from_arrow(pa.array(maps, pa.large_binary()).view(pa.large_string()))
    sites, titles = (strings.allocate(len(packed.data) // MIN_SITELINK_BYTES + 1, len(packed.data)) for _ in range(2))
    sizes = np.empty(len(ids), np.int64)
    if (rows := _scan(packed, sites, titles, sizes)) < 0:
        raise ValueError(f"a sitelink of {ids[-1 - rows]} has no title")
    columns = [strings.to_arrow(column, rows) for column in (sites, titles)]
    for column in columns:
        column.validate(full=True)
    qids = pa.array([qid.upper() for qid in ids], pa.large_string()).take(np.repeat(np.arange(len(ids)), sizes))
    return [qids, *columns], int((sizes == 0).sum())
