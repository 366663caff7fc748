"""Look up the candidate for a key and an entity by binary search, since a key may have thousands of candidates.

A key is a normalised phrase in the dictionary, and a candidate pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon, the language's dictionary. The candidates of key `k` are those from `starts[k]` to
`starts[k + 1]`, the most common first.
"""

from pathlib import Path

import numpy as np

from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon

KEYS_AT_ONCE = 1 << 18


@kernel
def _bisect(starts: Array, entity: Array, order: Array, keys: Array, entities: Array, out: Array) -> None:
    """Write to `out[i]` the candidate that pairs `keys[i]` with `entities[i]`, or -1.

    `entity` has each candidate's entity, and `order` lists each key's candidates sorted by entity.
    """
    # Most links are to the key's most common candidate, so try that first. These two loops have no branches, which lets
    # their cache misses overlap.
    for row, key in enumerate(keys):
        out[row] = starts[max(key, 0)]
    for row in range(len(keys)):
        out[row] = out[row] if entity[out[row]] == entities[row] else -1
    for row, key in enumerate(keys):
        if key < 0:
            out[row] = -1
        elif out[row] < 0:
            low = starts[key]
            high = starts[key + 1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if entity[order[middle]] < entities[row] else (low, middle)
            if entity[order[low]] == entities[row]:
                out[row] = order[low]


class CandidateIndex:
    """An index of each key's candidates sorted by entity, kept in a file in the folder `scratch`."""

    def __init__(self, lexicon: Lexicon, scratch: Path) -> None:
        self.lexicon = lexicon
        stored = lexicon.candidates

        # Sort the candidates of KEYS_AT_ONCE keys, from key `first` on, by key and then by entity.
        def ordered(first: int) -> dict[str, Array]:
            starts = stored.starts[first : first + KEYS_AT_ONCE + 1]
            keys = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            return {"order": starts[0] + np.argsort(keys << 32 | stored.entity[starts[0] : starts[-1]], kind="stable")}

        parts = map(ordered, range(0, len(stored.starts) - 1, KEYS_AT_ONCE))
        self._order = arrays.spill(scratch, parts, {"order": np.int32})["order"]

    def find(self, keys: Array, entities: Array) -> Array:
        """Return the candidate that pairs `keys[i]` with `entities[i]`, or -1, as `Lexicon.candidates_of` does."""
        out = np.empty(len(keys), np.int32)
        stored = self.lexicon.candidates
        _bisect(stored.starts, stored.entity, self._order, readonly(keys), readonly(entities), out)
        return out
