"""Finding a key's candidate by its entity, when the key may have thousands."""

from pathlib import Path

import numpy as np

from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon

KEYS_AT_ONCE = 1 << 18


@kernel
def _bisect(starts: Array, entity: Array, order: Array, keys: Array, entities: Array, out: Array) -> None:
    # Most links are to the most common candidate. With no branch, these waits for memory overlap.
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
    """Each key's candidates in the order of their entities, in a file."""

    def __init__(self, lexicon: Lexicon, scratch: Path) -> None:
        self.lexicon = lexicon
        stored = lexicon.candidates

        def ordered(first: int) -> dict[str, Array]:
            starts = stored.starts[first : first + KEYS_AT_ONCE + 1]
            keys = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            return {"order": starts[0] + np.argsort(keys << 32 | stored.entity[starts[0] : starts[-1]], kind="stable")}

        parts = map(ordered, range(0, len(stored.starts) - 1, KEYS_AT_ONCE))
        self._order = arrays.spill(scratch, parts, {"order": np.int32})["order"]

    def find(self, keys: Array, entities: Array) -> Array:
        """What `Lexicon.candidates_of` gives."""
        out = np.empty(len(keys), np.int32)
        stored = self.lexicon.candidates
        _bisect(stored.starts, stored.entity, self._order, readonly(keys), readonly(entities), out)
        return out
