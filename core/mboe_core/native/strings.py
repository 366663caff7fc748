"""Columns of strings in the form that numba kernels take, and their conversion to and from Arrow."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from mboe_core.arrays import scratch_array
from mboe_core.native.jit import Array, kernel
from mboe_core.native.utf8 import decode


class Strings(NamedTuple):
    """A column of strings, laid out as in Arrow: string `i` is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`."""

    data: Array  # uint8
    offsets: Array  # int64 [strings + 1]


def readonly(array: Array) -> Array:
    """Return a read-only view of an array, to pass to a kernel.

    Numba compiles a kernel again for each mix of writable and read-only arguments, so all inputs are made read-only.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def bitmap(flags: Array) -> pa.Buffer:
    """Pack booleans into a bitmap in Arrow's bit order."""
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Strings:
    """Return an Arrow column of strings as read-only `Strings`. Which rows are null is not recorded."""
    if column.type != pa.large_string():
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    _validity, offsets_buffer, data_buffer = column.buffers()
    # An empty column may lack either buffer. Eight zero bytes are the one offset, 0, that it still needs.
    data = np.frombuffer(data_buffer or b"", np.uint8)
    offsets = np.frombuffer(offsets_buffer or bytes(8), np.int64)
    # A slice of an Arrow array shares the whole array's buffers, and starts at row `column.offset` in them.
    own_offsets = offsets[column.offset : column.offset + len(column) + 1]
    return Strings(readonly(data), readonly(own_offsets))


def encoded(values: Sequence[str]) -> Strings:
    """Return some strings as a column. Any other value raises TypeError, and a lone surrogate UnicodeError."""
    pieces = list(map(str.encode, values))
    offsets = np.fromiter(accumulate(map(len, pieces), initial=0), np.int64, len(pieces) + 1)
    return Strings(np.frombuffer(b"".join(pieces), np.uint8), offsets)


def arrow_strings(values: Sequence[str | None]) -> pa.Array:
    """Return the strings as an Arrow array, in which None is null.

    This avoids `pa.array`, which imports pandas where that is installed, and so slows every short command.
    """
    if None in values:
        packed = encoded([value or "" for value in values])
        return to_arrow(packed, present=np.array([value is not None for value in values]))
    return to_arrow(encoded(cast(Sequence[str], values)))


def longest(strings: Strings) -> int:
    """Return the length of the longest string, in bytes, or 0 if there are no strings."""
    return int(np.maximum.reduce(strings.offsets[1:] - strings.offsets[:-1], initial=0))


def allocate(count: int, size: int) -> Strings:
    """Return an uninitialised column, into which a kernel can write up to `count` strings of `size` bytes in all."""
    # `scratch_array` is like `np.empty`, but may reuse a buffer from a pool.
    offsets = scratch_array(count + 1, np.int64)
    offsets[0] = 0
    return Strings(scratch_array(size, np.uint8), offsets)


def to_arrow(strings: Strings, count: int | None = None, present: Array | None = None) -> pa.Array:
    """Wrap the first `count` strings (by default all) as an Arrow array, which is null where `present` is False.

    The strings are not copied.
    """
    count = len(strings.offsets) - 1 if count is None else count
    data = strings.data[: strings.offsets[count]]
    validity = None if present is None else bitmap(present)
    offsets = pa.py_buffer(strings.offsets[: count + 1])
    return pa.LargeStringArray.from_buffers(count, offsets, pa.py_buffer(data), validity)


@kernel
def _flag_strings_with_member(strings: Strings, is_member: Array, flags: Array) -> None:
    """Set `flags[i]`, which starts as False, if string `i` has a code point for which `is_member` is True."""
    for row in range(len(flags)):
        position = strings.offsets[row]
        while position < strings.offsets[row + 1] and not flags[row]:
            point, position = decode(strings.data, position)  # the next code point, and the byte after it
            flags[row] = point < len(is_member) and is_member[point]


def have_any_character(strings: Strings, is_member: Array) -> Array:
    """Return whether each string has any character of a set. `is_member` is a boolean table, indexed by code point."""
    flags = np.zeros(len(strings.offsets) - 1, np.bool_)
    _flag_strings_with_member(strings, is_member, flags)
    return flags


def recompute_flagged(results: pa.Array, flags: Array, inputs: pa.Array, function: Callable[[str], str]) -> pa.Array:
    """Return `results`, with each row that `flags` marks replaced by `function` of the same row of `inputs`.

    This lets a fast kernel handle the common strings, and leave the hard ones to a slower Python function.
    """
    if not flags.any():
        return results
    rows = np.flatnonzero(flags)
    redone = pa.array([function(text) for text in inputs.cast(pa.large_string()).take(rows).to_pylist()], results.type)
    # Arrow arrays are immutable, so the new values are appended, and then taken in place of the flagged rows.
    order = np.arange(len(results))
    order[rows] = len(results) + np.arange(len(rows))
    return pa.concat_arrays([results, redone]).take(order)
