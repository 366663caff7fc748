"""Spans of bytes as Arrow's string views, which is how polars holds strings, so that it takes them as they are.

A view is 16 bytes: the length, then the string itself if it has up to 12 bytes. A longer one has its first 4 bytes
there, with the number of a buffer and its offset in that.
"""

import numpy as np
import pyarrow as pa

from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.utf8 import copy

INLINE, BUFFER_BITS = 12, 30
# For each length, the bits of the view's three words that hold the string.
_MASKS = (np.tri(INLINE + 1, INLINE, -1, np.uint8) * np.uint8(255)).view("<u4")


@inlined
def _word(data: Array, at: np.uint64) -> np.uint32:
    word = np.uint32(0)
    for byte in range(4):
        word = np.uint32(word | np.uint32(data[at + np.uint64(byte)]) << np.uint32(8 * byte))
    return word


@kernel
def _fill(data: Array, starts: Array, stops: Array, views: Array, out: Array) -> None:
    used = 0
    for row in range(len(starts)):
        start, length = starts[row], stops[row] - starts[row]
        views[row, 0] = length
        if start + INLINE <= len(data):
            for part in range(3):
                views[row, 1 + part] = _word(data, np.uint64(start + 4 * part)) & _MASKS[min(length, INLINE), part]
        else:
            views[row, 1:] = 0
            for byte in range(length):
                views[row, 1 + byte // 4] |= np.uint32(data[start + byte]) << np.uint32(8 * (byte % 4))
    for row in range(len(starts)):
        if views[row, 0] > INLINE:
            views[row, 2], views[row, 3] = used >> BUFFER_BITS, used & (1 << BUFFER_BITS) - 1
            used = copy(data, starts[row], stops[row], out, used)


def string_views(data: Array, starts: Array, stops: Array, empty_is_null: bool = False) -> pa.Array:
    """The strings `data[starts[i]:stops[i]]`, copied."""
    lengths = stops - starts
    views, out = np.empty((len(starts), 4), np.uint32), np.empty(int(lengths @ (lengths > INLINE)), np.uint8)
    _fill(data, starts, stops, views, out)
    validity = pa.py_buffer(np.packbits(lengths > 0, bitorder="little")) if empty_is_null else None
    # The buffers overlap, so that a string which starts in one also ends in it.
    buffers = [pa.py_buffer(out[start : start + (1 << 31) - 1]) for start in range(0, len(out), 1 << BUFFER_BITS)]
    return pa.Array.from_buffers(pa.string_view(), len(starts), [validity, pa.py_buffer(views), *buffers])
