"""One hash table for every name that the scanner knows: prefixes, tags, entities, templates and variants.

Names are compared by a 64-bit hash. With up to 30,000 of them, a look-up is wrong once in 10^14.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.utf8 import decode

# Each list of words that templates use is a domain of its own, from WORDS up.
PREFIX, TAG, ENTITY, TEMPLATE, TEMPLATE_FAMILY, FUNCTION, VARIANT, FILE_TYPE, WORDS = range(1, 10)
ABSENT = -1


class Names(NamedTuple):
    hashes: Array
    values: Array
    lower: Array


@routine
def slot_of(names: Names, domain: int, data: Array, start: int, stop: int) -> tuple[int, np.uint64]:
    """The slot where a name is or would go, and its hash.

    Case is ignored, except in entities, and runs of spaces and underscores are one space, as in titles.
    """
    state = np.uint64(domain)
    seen = False
    gap = False
    while start < stop:
        point, start = decode(data, start)
        if point <= 32 or point == ord("_"):
            gap = seen
            continue
        if gap:
            state = extend(state, 32)
        state = extend(state, names.lower[point] if domain != ENTITY and point < len(names.lower) else point)
        seen = True
        gap = False
    state = scramble(state)
    slot = signed(state >> np.uint64(40)) & (len(names.hashes) - 1)
    while names.values[slot] != ABSENT and names.hashes[slot] != state:
        slot = (slot + 1) & (len(names.hashes) - 1)
    return slot, state


@routine
def look_up(names: Names, domain: int, data: Array, start: int, stop: int) -> int:
    value: int = names.values[slot_of(names, domain, data, start, stop)[0]]
    return value


@kernel
def _insert(names: Names, domain: int, name: Array, value: int) -> None:
    slot, hashed = slot_of(names, domain, name, 0, len(name))
    names.hashes[slot] = hashed
    names.values[slot] = value


def name_table(entries: dict[int, dict[str, int]], lower: Array) -> Names:
    """Index each domain's names. Of two that differ only in case, the later one wins."""
    size = 4 << sum(map(len, entries.values())).bit_length()
    names = Names(np.zeros(size, np.uint64), np.full(size, ABSENT, np.int64), lower)
    for domain, values in entries.items():
        for name, value in values.items():
            _insert(names, domain, np.frombuffer(name.encode(), np.uint8), value)
    return names
