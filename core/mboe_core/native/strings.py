"""Columns of strings in the form that kernels take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.arrays import room_for
from mboe_core.native.jit import Array, kernel
from mboe_core.native.utf8 import decode


class Strings(NamedTuple):
    """String `i` is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`, as in Arrow."""

    data: Array
    offsets: Array


def readonly(array: Array) -> Array:
    """Numba compiles a kernel once more for each mix of writable and read-only inputs, so inputs are all read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Strings:
    if column.type != pa.large_string():
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    _, offsets, data = column.buffers()
    return Strings(
        readonly(np.frombuffer(data or b"", np.uint8)),
        readonly(np.frombuffer(offsets or bytes(8), np.int64)[column.offset : column.offset + len(column) + 1]),
    )


def longest(strings: Strings) -> int:
    return int(np.maximum.reduce(strings.offsets[1:] - strings.offsets[:-1], initial=0))


def allocate(count: int, size: int) -> Strings:
    """Room for a kernel to write up to `count` strings of `size` bytes in all."""
    offsets = room_for(count + 1, np.int64)
    offsets[0] = 0
    return Strings(room_for(size, np.uint8), offsets)


def to_arrow(strings: Strings, count: int | None = None, present: Array | None = None) -> pa.Array:
    """The first `count` strings, without a copy, and null where they are not `present`."""
    count = len(strings.offsets) - 1 if count is None else count
    data = strings.data[: strings.offsets[count]]
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    offsets = pa.py_buffer(strings.offsets[: count + 1])
    return pa.LargeStringArray.from_buffers(count, offsets, pa.py_buffer(data), validity)


@kernel
def _flag_holders(strings: Strings, members: Array, flags: Array) -> None:
    for row in range(len(flags)):
        at = strings.offsets[row]
        while at < strings.offsets[row + 1] and not flags[row]:
            point, at = decode(strings.data, at)
            flags[row] = point < len(members) and members[point]


def holding(strings: Strings, members: Array) -> Array:
    """For each string, whether it has a character that the table `members` marks."""
    flags = np.zeros(len(strings.offsets) - 1, np.bool_)
    _flag_holders(strings, members, flags)
    return flags


def redo(results: pa.Array, flags: Array, inputs: pa.Array, function: Callable[[str], str]) -> pa.Array:
    """Replace the flagged results of a fast routine by what `function` makes of their inputs."""
    if not flags.any():
        return results
    rows = np.flatnonzero(flags)
    redone = pa.array([function(text) for text in inputs.take(rows).to_pylist()], results.type)
    order = np.arange(len(results))
    order[rows] = len(results) + np.arange(len(rows))
    return pa.concat_arrays([results, redone]).take(order)
