"""A hash table from a title to its row in a column of titles, with open addressing and linear probing.

A slot holds a row plus one, so 0 means that it is free. No hashes are stored: a match is verified on the title itself.
A title's *home* is the slot at which its probing starts. `Strings` is a column of UTF-8 `data` with `offsets`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import starts_with

SLOTS_PER_TITLE = 2
_AT_ONCE = 1 << 16  # titles are inserted in batches of this many
_WINDOW = 128


@inlined
def is_same(left: Strings, left_row: int, right: Strings, right_row: int) -> bool:
    """Return whether a string of one column equals a string of another."""
    start = left.offsets[left_row]
    stop = left.offsets[left_row + 1]
    wanted = right.data[right.offsets[right_row] : right.offsets[right_row + 1]]
    return len(wanted) == stop - start and starts_with(left.data, wanted, start, stop)


@kernel
def _write_homes(titles: Strings, slot_count: int, out: Array) -> None:
    """Write each title's home to `out`: the top 32 bits of its hash, scaled to `range(slot_count)`."""
    for row in range(len(out)):
        # `extend` adds one byte to a polynomial rolling hash, and `scramble` mixes the bits of the result.
        state = np.uint64(0)
        for byte in titles.data[titles.offsets[row] : titles.offsets[row + 1]]:
            state = extend(state, signed(byte))
        out[row] = (scramble(state) >> np.uint64(32)) * np.uint64(slot_count) >> np.uint64(32)


@kernel
def _insert(slots: Array, titles: Strings, first_row: int, homes: Array) -> None:
    """Insert the consecutive titles from `first_row` on, given their homes. A title replaces an equal one."""
    for i, slot in enumerate(homes):
        prefetch(slots, homes[min(i + _WINDOW // 8, len(homes) - 1)])
        while slots[slot] and not is_same(titles, slots[slot] - 1, titles, first_row + i):
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = first_row + i + 1


@kernel
def _find(slots: Array, titles: Strings, wanted: Strings, homes: Array) -> None:
    """Replace each wanted title's entry in `homes` by its row in `titles`, or by -1 if the table lacks it."""
    for first in range(0, len(homes), _WINDOW):
        # A window of titles goes through each of a look-up's three cache misses together.
        window = homes[first : first + _WINDOW]
        for slot in window:
            prefetch(slots, slot)
        for slot in window:
            prefetch(titles.offsets, slots[slot] - 1)
        for slot in window:
            prefetch(titles.data, titles.offsets[max(slots[slot] - 1, 0)])
        for i, slot in enumerate(window):
            while slots[slot] and not is_same(titles, slots[slot] - 1, wanted, first + i):
                slot = slot + 1 if slot + 1 < len(slots) else 0
            window[i] = slots[slot] - 1  # a free slot holds 0, so gives -1


def _homes_of(titles: Strings, slots: Array) -> Array:
    """Return each title's home among the slots."""
    homes = np.empty(len(titles.offsets) - 1, np.int64)
    _write_homes(titles, len(slots), homes)
    return homes


class TitleTable(NamedTuple):
    """The slots of the hash table, and the column of titles whose rows they hold."""

    slots: Array
    titles: Strings

    @classmethod
    def filled(cls, slots: Array, titles: Strings) -> "TitleTable":
        """Insert all the titles into `slots`, and return the table. Of two equal titles, the later one is found.

        `slots` must start as zeros, and be longer than the number of titles.
        """
        for first in range(0, len(titles.offsets) - 1, _AT_ONCE):
            batch = Strings(titles.data, titles.offsets[first : first + _AT_ONCE + 1])
            _insert(slots, titles, first, _homes_of(batch, slots))
        # Numba would compile `_find` separately for writable slots, so they are made read-only.
        return cls(readonly(slots), titles)

    def rows(self, titles: pa.Array | pa.ChunkedArray) -> Array:
        """Return the row of each title, or -1 if the table lacks it."""
        wanted = strings.from_arrow(titles)
        homes_then_rows = _homes_of(wanted, self.slots)
        _find(self.slots, self.titles, wanted, homes_then_rows)
        return homes_then_rows
