"""Turning spans of UTF-8 bytes into Arrow string views. Polars stores strings that way, so it need not convert them.

A *view* is four 32-bit words. Word 0 is the string's length in bytes. A *short* string, of up to 12 bytes, lies in
words 1 to 3, padded with zeros. A *long* one has its first 4 bytes in word 1, the number of a data buffer in word 2,
and its offset in that buffer in word 3.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index.
"""

import numpy as np
import pyarrow as pa

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import copy

MAX_SHORT_BYTES = 12
BUFFER_BITS = 30  # a new data buffer starts every 2**30 bytes
MAX_BUFFER_BYTES = (1 << 31) - 1
PREFETCH_ROWS = 24  # how many rows ahead a string is prefetched
# At least this much is copied of each long string. Copies of one size have no branch to mispredict.
MIN_COPY_BYTES = 32
# [MAX_SHORT_BYTES + 1, 3]: for each length, the masks that keep only that many bytes of words 1 to 3.
_MASKS = (np.tri(MAX_SHORT_BYTES + 1, MAX_SHORT_BYTES, -1, np.uint8) * np.uint8(255)).view("<u4")


@inlined
def _read_word(data: Array, position: np.uint64) -> np.uint32:
    """Return the four bytes at `position` as a little-endian 32-bit word."""
    word = np.uint32(0)
    for byte in range(4):
        word = np.uint32(word | np.uint32(data[position + np.uint64(byte)]) << np.uint32(8 * byte))
    return word


@kernel
def _fill_views(data: Array, starts: Array, stops: Array, views: Array, long_rows: Array) -> tuple[int, int]:
    """Write the length and the first 12 bytes of each string `data[starts[i]:stops[i]]` into `views` [n, 4].

    The row numbers of the long strings go to the front of `long_rows` [n]. Return their count and their total bytes.
    """
    long_count = long_bytes = 0
    for row in range(len(starts)):
        prefetch(data, starts[np.uint64(min(row + PREFETCH_ROWS, len(starts) - 1))])
        start = starts[row]
        length = stops[row] - starts[row]
        views[row, 0] = length
        # To avoid a branch, every row is written to the list, but the list grows only for a long string.
        long_rows[np.uint64(long_count)] = row
        long_count = long_count + (length > MAX_SHORT_BYTES)
        long_bytes = long_bytes + length * (length > MAX_SHORT_BYTES)
        if start + MAX_SHORT_BYTES <= len(data):
            masks = _MASKS[np.uint64(min(length, MAX_SHORT_BYTES))]
            for word in range(3):
                views[row, 1 + word] = _read_word(data, np.uint64(start + 4 * word)) & masks[word]
        else:
            # Near the end of `data`, whole words would read past it, so go byte by byte.
            views[row, 1] = views[row, 2] = views[row, 3] = 0
            for byte in range(length):
                views[row, 1 + byte // 4] |= np.uint32(data[start + byte]) << np.uint32(8 * (byte % 4))
    return long_count, long_bytes


@kernel
def _copy_long_strings(data: Array, starts: Array, views: Array, long_rows: Array, out: Array) -> None:
    """Copy the long strings into `out`, end to end, and write each one's buffer number and offset into its view."""
    used = 0
    for row in long_rows:
        start = starts[row]
        length = signed(views[row, 0])  # as an int64
        views[row, 2] = used >> BUFFER_BITS
        views[row, 3] = used & ((1 << BUFFER_BITS) - 1)
        # Any bytes that are copied past the string's end are overwritten by the next string.
        copied = min(max(length, MIN_COPY_BYTES), len(data) - start, len(out) - used)
        copy(data, start, start + copied, out, used)  # to `out[used:]`
        used += length


def string_views(data: Array, starts: Array, stops: Array, empty_is_null: bool = False) -> pa.Array:
    """Copy the strings `data[starts[i]:stops[i]]` into an Arrow array of string views.

    With `empty_is_null`, each empty string becomes a null.
    """
    views = np.empty((len(starts), 4), np.uint32)
    long_rows = np.empty(len(starts), np.uint64)
    long_count, long_bytes = _fill_views(data, starts, stops, views, long_rows)
    out = np.empty(long_bytes, np.uint8)
    _copy_long_strings(data, starts, views, long_rows[:long_count], out)
    validity = pa.py_buffer(np.packbits(stops > starts, bitorder="little")) if empty_is_null else None
    # The buffers overlap, so that a string which starts in one also ends in it.
    buffers = [pa.py_buffer(out[start : start + MAX_BUFFER_BYTES]) for start in range(0, len(out), 1 << BUFFER_BITS)]
    return pa.Array.from_buffers(pa.string_view(), len(starts), [validity, pa.py_buffer(views), *buffers])


@kernel
def _look_up_spans(offsets: Array, rows: Array, starts: Array, stops: Array) -> None:
    """Write the byte range of each string in `rows` to `starts` and `stops`, given the strings' `offsets`.

    Row -1 gets the empty range `offsets[0]:offsets[0]`.
    """
    for index in range(len(rows)):
        prefetch(offsets, rows[np.uint64(min(index + PREFETCH_ROWS, len(rows) - 1))])
        if rows[index] < -1 or rows[index] >= len(offsets) - 1:
            raise IndexError("no such string")
        starts[index] = offsets[np.uint64(max(rows[index], 0))]
        stops[index] = offsets[np.uint64(rows[index] + 1)]


def taken_views(column: Strings, rows: Array, empty_is_null: bool = False) -> pa.Array:
    """Copy the strings at `rows` of a column into an Arrow array of string views. Row -1 gives an empty string."""
    starts, stops = np.empty((2, len(rows)), np.int64)
    _look_up_spans(column.offsets, rows.astype(np.int64, copy=False), starts, stops)
    return string_views(column.data, starts, stops, empty_is_null)
