"""One hash table for all the names that a parser of markup knows, such as those of tags, entities and templates.

The table maps a *domain* (the kind of name) and a name to an integer. It uses open addressing with linear probing.
Only a 64-bit hash of each name is stored and compared. With up to 30,000 names, a look-up is wrong once in 10^14.
"""

from html.entities import html5
from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings, arrow_strings, from_arrow
from mboe_core.native.utf8 import ASCII_SPACE, decode

ENTITY = 3  # the domain of HTML entities, such as "nbsp". Each user of a table numbers its other domains itself
ABSENT = -1  # the value of an empty slot, and so of an unknown name


class NameTable(NamedTuple):
    hashes: Array  # [slots]. The number of slots is a power of two.
    values: Array  # [slots]
    lower_case: Array  # for each code point, that of its lower case


@routine
def find_slot(names: NameTable, domain: int, data: Array, start: int, stop: int) -> tuple[int, np.uint64]:
    """Return the slot where the UTF-8 name `data[start:stop]` is or would go, and the name's hash.

    Case is ignored, except in entities. As in titles, a run of spaces and underscores counts as one space, and as
    nothing at either end.
    """
    # Seed the hash with the domain, and `extend` it by one code point at a time.
    name_hash = np.uint64(domain)
    has_begun = False
    is_space_pending = False
    while start < stop:
        code_point, start = decode(data, start)
        if code_point <= ASCII_SPACE or code_point == ord("_"):
            is_space_pending = has_begun
            continue
        if is_space_pending:
            name_hash = extend(name_hash, ASCII_SPACE)
        folded = names.lower_case[code_point] if domain != ENTITY and code_point < len(names.lower_case) else code_point
        name_hash = extend(name_hash, folded)
        has_begun = True
        is_space_pending = False
    name_hash = scramble(name_hash)  # mix the bits, so that any of them can index the table

    # Start from the hash's top 24 bits, and probe until the name or an empty slot is found.
    slot_mask = len(names.hashes) - 1
    slot = signed(name_hash >> np.uint64(40)) & slot_mask  # `signed` casts to int64
    while names.values[slot] != ABSENT and names.hashes[slot] != name_hash:
        slot = (slot + 1) & slot_mask
    return slot, name_hash


@routine
def look_up(names: NameTable, domain: int, data: Array, start: int, stop: int) -> int:
    """Return the value of the name `data[start:stop]` in a domain, or ABSENT."""
    value: int = names.values[find_slot(names, domain, data, start, stop)[0]]
    return value


@kernel
def _insert(names: NameTable, domain: int, new_names: Strings, values: Array) -> None:
    """Add names to a domain, or replace their values."""
    for row, value in enumerate(values):
        slot, name_hash = find_slot(names, domain, new_names.data, new_names.offsets[row], new_names.offsets[row + 1])
        names.hashes[slot] = name_hash
        names.values[slot] = value


def build_name_table(entries: dict[int, dict[str, int]], lower_case: Array) -> NameTable:
    """Return a table of `{domain: {name: value}}`. Of two names that differ only in case, the later one wins.

    Entities are the exception, since their case counts. `lower_case` maps each code point to that of its lower case.
    """
    name_count = sum(map(len, entries.values()))
    slot_count = 4 << name_count.bit_length()  # a power of two, of which under a quarter will be used
    names = NameTable(np.zeros(slot_count, np.uint64), np.full(slot_count, ABSENT, np.int64), lower_case)
    for domain, values in entries.items():
        _insert(names, domain, from_arrow(arrow_strings(list(values))), np.fromiter(values.values(), np.int64))
    return names


def entity_values() -> dict[str, int]:
    """Return the code point of each named HTML entity. If it has a second, that is in the value's high 32 bits."""
    values = {}
    for name, characters in html5.items():
        if name.endswith(";"):  # some names are listed a second time, without the semicolon
            second = ord(characters[1]) if len(characters) > 1 else 0
            values[name.removesuffix(";")] = second << 32 | ord(characters[0])
    return values
