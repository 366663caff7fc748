"""Spans of bytes as Arrow's string views, which is how polars holds strings, so that it takes them as they are.

A view is 16 bytes: the length, then the string itself if it has up to 12 bytes. A longer one has its first 4 bytes
there, with the number of a buffer and its offset in that.
"""

import numpy as np
import pyarrow as pa

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import copy

INLINE = 12
BUFFER_BITS = 30
# How many rows ahead a string is asked for, and the least that is copied: a copy of one size has no branch to foresee.
AHEAD = 24
MIN_COPY = 32
# For each length, the bits of the view's three words that hold the string.
_MASKS = (np.tri(INLINE + 1, INLINE, -1, np.uint8) * np.uint8(255)).view("<u4")


@inlined
def _word(data: Array, at: np.uint64) -> np.uint32:
    word = np.uint32(0)
    for byte in range(4):
        word = np.uint32(word | np.uint32(data[at + np.uint64(byte)]) << np.uint32(8 * byte))
    return word


@kernel
def _fill(data: Array, starts: Array, stops: Array, views: Array, long_rows: Array) -> tuple[int, int]:
    """Write each view's length and first bytes, and list the long strings. Return their number and their size."""
    count = size = 0
    for row in range(len(starts)):
        prefetch(data, starts[np.uint64(min(row + AHEAD, len(starts) - 1))])
        start = starts[row]
        length = stops[row] - starts[row]
        views[row, 0] = length
        long_rows[np.uint64(count)] = row
        count = count + (length > INLINE)
        size = size + length * (length > INLINE)
        if start + INLINE <= len(data):
            masks = _MASKS[np.uint64(min(length, INLINE))]
            for part in range(3):
                views[row, 1 + part] = _word(data, np.uint64(start + 4 * part)) & masks[part]
        else:
            views[row, 1] = views[row, 2] = views[row, 3] = 0
            for byte in range(length):
                views[row, 1 + byte // 4] |= np.uint32(data[start + byte]) << np.uint32(8 * (byte % 4))
    return count, size


@kernel
def _copy_long(data: Array, starts: Array, views: Array, long_rows: Array, out: Array) -> None:
    used = 0
    for row in long_rows:
        start = starts[row]
        length = signed(views[row, 0])
        views[row, 2] = used >> BUFFER_BITS
        views[row, 3] = used & (1 << BUFFER_BITS) - 1
        copy(data, start, start + min(max(length, MIN_COPY), len(data) - start, len(out) - used), out, used)
        used += length


def string_views(data: Array, starts: Array, stops: Array, empty_is_null: bool = False) -> pa.Array:
    """The strings `data[starts[i]:stops[i]]`, copied."""
    views = np.empty((len(starts), 4), np.uint32)
    long_rows = np.empty(len(starts), np.uint64)
    count, size = _fill(data, starts, stops, views, long_rows)
    out = np.empty(size, np.uint8)
    _copy_long(data, starts, views, long_rows[:count], out)
    validity = pa.py_buffer(np.packbits(stops > starts, bitorder="little")) if empty_is_null else None
    # The buffers overlap, so that a string which starts in one also ends in it.
    buffers = [pa.py_buffer(out[start : start + (1 << 31) - 1]) for start in range(0, len(out), 1 << BUFFER_BITS)]
    return pa.Array.from_buffers(pa.string_view(), len(starts), [validity, pa.py_buffer(views), *buffers])


@kernel
def _spans(offsets: Array, rows: Array, starts: Array, stops: Array) -> None:
    for at in range(len(rows)):
        prefetch(offsets, rows[np.uint64(min(at + AHEAD, len(rows) - 1))])
        if rows[at] < -1 or rows[at] >= len(offsets) - 1:
            raise IndexError("no such string")
        starts[at] = offsets[np.uint64(max(rows[at], 0))]
        stops[at] = offsets[np.uint64(rows[at] + 1)]


def taken_views(column: Strings, rows: Array, empty_is_null: bool = False) -> pa.Array:
    """The strings that have these numbers, copied. That of -1 is empty."""
    starts, stops = np.empty((2, len(rows)), np.int64)
    _spans(column.offsets, rows.astype(np.int64, copy=False), starts, stops)
    return string_views(column.data, starts, stops, empty_is_null)
