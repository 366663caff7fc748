"""Each term's strongest articles, out of far more postings than fit in memory.

Postings go to files by the top bits of their terms. Whenever a file has doubled, it is sorted and cut back. The
weakest posting that a full term keeps is then its floor, and what does not pass the floor is never written.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import nearest_places

MAX_POSTINGS = 1000
POSTING = np.dtype([("term", np.uint64), ("weight", np.float32), ("entity", np.int32)])
TEXT_BYTES_PER_FILE = 1 << 24
BUFFERED_POSTINGS = 1 << 21
# A term that loses its slot to another has no floor, which costs only time.
FLOOR_SLOTS = 1 << 20
_FLOOR = np.dtype([("term", np.uint64), ("weight", np.float32)], align=True)


@kernel
def _above_floors(postings: Array, floors: Array, out: Array) -> int:
    total = 0
    for posting in postings:
        floor = floors[posting.term & np.uint64(len(floors) - 1)]
        out[total] = posting
        # Of equal weights the earlier entity stays, and it is there already.
        total += (floor.term != posting.term) | (posting.weight > floor.weight)
    return total


@kernel
def _deal(postings: Array, order: Array, piles: Array, starts: Array, sizes: Array, out: Array) -> None:
    """Take the postings in `order`, and put each on its pile while that has room."""
    for at in order:
        pile = piles[at]
        if starts[pile] + sizes[pile] < starts[pile + 1]:
            out[starts[pile] + sizes[pile]] = postings[at]
            sizes[pile] += 1


def _dealt(postings: Array, order: Array, piles: Array, room: Array) -> tuple[Array, Array]:
    """The postings by pile, and where each pile starts."""
    starts = np.append(0, room.cumsum())
    out = np.empty(room.sum(), POSTING)
    _deal(postings, order, piles, starts, np.zeros_like(room), out)
    return out, starts


def _heads(postings: Array) -> tuple[Array, Array]:
    """The strongest postings of each term, in order of term, weight and arrival, and where each term's start."""
    terms = np.sort(postings["term"])
    firsts = np.flatnonzero(np.append(len(terms) > 0, terms[1:] != terms[:-1]))
    # Positive floats are in the order of their bits.
    order = np.sort(~postings["weight"].view(np.int32).astype(np.int64) << 32 | np.arange(len(terms))) & 0xFFFFFFFF
    room = np.diff(firsts, append=len(terms)).clip(max=MAX_POSTINGS)
    return _dealt(postings, order, nearest_places(terms[firsts], postings["term"]), room)


class Postings:
    """Add them in the order of their entities."""

    def __init__(self, folder: Path, text_bytes: int) -> None:
        bits = max(text_bytes // TEXT_BYTES_PER_FILE, 1).bit_length()
        self.paths = [folder / f"{number:06}" for number in range(1 << bits)]
        self._shift = np.uint64(64 - bits)
        self._floors = np.zeros(FLOOR_SLOTS, _FLOOR)
        self._kept_bytes = [0] * len(self.paths)
        self._buffer: list[Array] = [np.empty(0, POSTING)]
        self._buffered = 0

    def add(self, postings: Array) -> None:
        passed = np.empty_like(postings)
        self._buffer.append(passed[: _above_floors(postings, self._floors, passed)].copy())
        self._buffered += len(self._buffer[-1])
        if self._buffered >= BUFFERED_POSTINGS:
            self.flush()

    def flush(self) -> None:
        postings = np.frombuffer(bytearray().join(part.data for part in self._buffer), POSTING)
        self._buffer = [np.empty(0, POSTING)]
        self._buffered = 0
        files = (postings["term"] >> self._shift).astype(np.int64)
        dealt, starts = _dealt(postings, np.arange(len(files)), files, np.bincount(files, minlength=len(self.paths)))
        for number, path in enumerate(self.paths):
            with path.open("ab") as file:
                file.write(dealt[starts[number] : starts[number + 1]].data)
            if path.stat().st_size > 2 * self._kept_bytes[number]:
                self._kept_bytes[number] = path.write_bytes(self._cut_back(path).data)

    def _cut_back(self, path: Path) -> Array:
        kept, starts = _heads(np.fromfile(path, POSTING))
        weakest = kept[starts[1:][np.diff(starts) == MAX_POSTINGS] - 1]
        self._floors[weakest["term"] % np.uint64(FLOOR_SLOTS)] = weakest[["term", "weight"]]
        return kept


def by_term(paths: list[Path]) -> Iterator[dict[str, Array]]:
    """The index's terms, starts, entity and weight, from each of the files in turn."""
    total = 0
    for path in paths:
        kept, starts = _heads(np.fromfile(path, POSTING))
        closing = None if path == paths[-1] else -1
        terms = {"terms": kept["term"][starts[:-1]], "starts": total + starts[:closing]}
        yield terms | {"entity": kept["entity"], "weight": kept["weight"]}
        total += len(kept)
