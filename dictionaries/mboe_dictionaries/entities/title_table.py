"""A hash table from a title to its row. A slot holds a row plus one, and a match is verified on the title itself."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import starts_with

SLOTS_PER_TITLE = 2
_AT_ONCE = 1 << 16


@inlined
def is_same(ours: Strings, row: int, theirs: Strings, other: int) -> bool:
    start = ours.offsets[row]
    stop = ours.offsets[row + 1]
    wanted = theirs.data[theirs.offsets[other] : theirs.offsets[other + 1]]
    return len(wanted) == stop - start and starts_with(ours.data, wanted, start, stop)


@kernel
def _first_slots(titles: Strings, size: int, out: Array) -> None:
    for row in range(len(out)):
        state = np.uint64(0)
        for byte in titles.data[titles.offsets[row] : titles.offsets[row + 1]]:
            state = extend(state, signed(byte))
        out[row] = (scramble(state) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)


@kernel
def _insert(slots: Array, titles: Strings, first_row: int, places: Array) -> None:
    for number, slot in enumerate(places):
        while slots[slot] and not is_same(titles, slots[slot] - 1, titles, first_row + number):
            slot = slot + 1 if slot + 1 < len(slots) else 0
        slots[slot] = first_row + number + 1


@kernel
def _find(slots: Array, titles: Strings, wanted: Strings, places: Array) -> None:
    """Replace each title's first slot by its row."""
    for number, slot in enumerate(places):
        while slots[slot] and not is_same(titles, slots[slot] - 1, wanted, number):
            slot = slot + 1 if slot + 1 < len(slots) else 0
        places[number] = slots[slot] - 1


def _places(titles: Strings, slots: Array) -> Array:
    places = np.empty(len(titles.offsets) - 1, np.int64)
    _first_slots(titles, len(slots), places)
    return places


class TitleTable(NamedTuple):
    slots: Array
    titles: Strings

    @classmethod
    def filled(cls, slots: Array, titles: Strings) -> "TitleTable":
        """`slots` starts as zeros, and has more than there are titles. Of two equal titles, the later counts."""
        for first in range(0, len(titles.offsets) - 1, _AT_ONCE):
            some = Strings(titles.data, titles.offsets[first : first + _AT_ONCE + 1])
            _insert(slots, titles, first, _places(some, slots))
        return cls(readonly(slots), titles)

    def rows(self, titles: pa.Array | pa.ChunkedArray) -> Array:
        """-1 for a title that is not there."""
        wanted = strings.from_arrow(titles)
        places = _places(wanted, self.slots)
        _find(self.slots, self.titles, wanted, places)
        return places
