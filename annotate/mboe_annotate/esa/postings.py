"""Pruning an inverted index to each term's MAX_POSTINGS heaviest postings, out of far more than fit in memory.

A *posting* is the weight of one term (a 64-bit hash) in one entity's article. Postings are appended to files that are
chosen by the top bits of their terms. Whenever a file has doubled in size, it is sorted and pruned. Once a term has a
full list, the list's lightest weight is the term's *floor*, and later postings that do not exceed it are never written.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mboe_core.native.jit import Array, kernel
from mboe_core.native.random_access import clipped_searchsorted

MAX_POSTINGS = 1000
POSTING = np.dtype([("term", np.uint64), ("weight", np.float32), ("entity", np.int32)])
TEXT_BYTES_PER_FILE = 1 << 24
BUFFERED_POSTINGS = 1 << 21
# Floors are cached in a table whose slot is a term's low bits. A term that loses its slot to another has no floor,
# which costs only time.
FLOOR_SLOTS = 1 << 20
_FLOOR = np.dtype([("term", np.uint64), ("weight", np.float32)], align=True)


@kernel
def _above_floors(postings: Array, floors: Array, out: Array) -> int:
    """Copy to `out` the postings whose term has no floor, or that exceed it. Return how many there are.

    To avoid a branch, every posting is written, and `total` moves on only if it is kept.
    """
    total = 0
    for posting in postings:
        # The length of `floors` is a power of two, so the mask takes the low bits of the term.
        floor = floors[posting.term & np.uint64(len(floors) - 1)]
        out[total] = posting
        # A tie goes to the earlier entity, which is already written, so to equal the floor is not enough.
        total += (floor.term != posting.term) | (posting.weight > floor.weight)
    return total


@kernel
def _fill_buckets(postings: Array, order: Array, buckets: Array, starts: Array, sizes: Array, out: Array) -> None:
    """Visit the postings in `order`, and append each to its bucket unless that is full.

    Bucket `b` is `out[starts[b]:starts[b + 1]]`, and `sizes[b]` counts the postings that it holds so far.
    """
    for i in order:
        bucket = buckets[i]
        if starts[bucket] + sizes[bucket] < starts[bucket + 1]:
            out[starts[bucket] + sizes[bucket]] = postings[i]
            sizes[bucket] += 1


def _bucket_sort(postings: Array, order: Array, buckets: Array, capacities: Array) -> tuple[Array, Array]:
    """Group the postings by their `buckets`, keeping the first `capacities[b]` of bucket `b` as visited in `order`.

    Return the grouped postings, and where each bucket starts [buckets + 1].
    """
    starts = np.append(0, capacities.cumsum())
    out = np.empty(capacities.sum(), POSTING)
    _fill_buckets(postings, order, buckets, starts, np.zeros_like(capacities), out)
    return out, starts


def _heaviest_first(weights: Array) -> Array:
    """Return the indexes of positive float32 weights from the heaviest to the lightest, with ties in their order.

    This is a stable argsort, done as a faster plain sort of 64-bit keys: the weight above, and the index below.
    """
    # Positive floats are in the order of their bits, so inverting the bits reverses the order.
    descending = ~weights.view(np.int32).astype(np.int64)
    keys = (descending << 32) | np.arange(len(weights))
    return np.asarray(np.sort(keys) & 0xFFFFFFFF)


def _top_postings(postings: Array) -> tuple[Array, Array]:
    """Return each term's MAX_POSTINGS heaviest postings, and where each term's list starts [terms + 1].

    They are ordered by term, then by falling weight, and then by arrival.
    """
    terms = np.sort(postings["term"])
    # An entry starts a term if it differs from the one before. So does the first entry, if there is one.
    is_new_term = np.append(len(terms) > 0, terms[1:] != terms[:-1])
    term_starts = np.flatnonzero(is_new_term)
    order = _heaviest_first(postings["weight"])
    capacities = np.diff(term_starts, append=len(terms)).clip(max=MAX_POSTINGS)
    term_numbers = clipped_searchsorted(terms[term_starts], postings["term"])
    return _bucket_sort(postings, order, term_numbers, capacities)


class Postings:
    """Writes postings to numbered files in a folder, pruning them as it goes. Add them in order of entity."""

    def __init__(self, folder: Path, text_bytes: int) -> None:
        """`text_bytes` is the size of all the articles, which decides how many files there are."""
        bits = max(text_bytes // TEXT_BYTES_PER_FILE, 1).bit_length()  # this many top bits of a term choose its file
        self.paths = [folder / f"{number:06}" for number in range(1 << bits)]
        self._shift = np.uint64(64 - bits)
        self._floors = np.zeros(FLOOR_SLOTS, _FLOOR)
        self._kept_bytes = [0] * len(self.paths)  # each file's size after it was last pruned
        self._buffer: list[Array] = [np.empty(0, POSTING)]  # postings that are not yet written
        self._buffered = 0

    def add(self, postings: Array) -> None:
        """Buffer the postings that pass their terms' floors, and flush the buffer if it is full."""
        passed = np.empty_like(postings)
        count = _above_floors(postings, self._floors, passed)
        self._buffer.append(passed[:count].copy())
        self._buffered += count
        if self._buffered >= BUFFERED_POSTINGS:
            self.flush()

    def flush(self) -> None:
        """Append the buffered postings to their files, and prune each file that has doubled in size."""
        # Concatenate the buffered arrays by joining their bytes.
        postings = np.frombuffer(bytearray().join(part.data for part in self._buffer), POSTING)
        self._buffer = [np.empty(0, POSTING)]
        self._buffered = 0
        file_numbers = (postings["term"] >> self._shift).astype(np.int64)
        counts = np.bincount(file_numbers, minlength=len(self.paths))
        by_file, starts = _bucket_sort(postings, np.arange(len(postings)), file_numbers, counts)
        for number, path in enumerate(self.paths):
            with path.open("ab") as file:
                file.write(by_file[starts[number] : starts[number + 1]].data)
            if path.stat().st_size > 2 * self._kept_bytes[number]:
                # `write_bytes` replaces the file, and returns its new size.
                self._kept_bytes[number] = path.write_bytes(self._prune(path).data)

    def _prune(self, path: Path) -> Array:
        """Return the postings of a file that are worth keeping, and record the floors of its full terms."""
        kept, starts = _top_postings(np.fromfile(path, POSTING))
        is_full = np.diff(starts) == MAX_POSTINGS
        stops = starts[1:]
        lightest = kept[stops[is_full] - 1]
        self._floors[lightest["term"] % np.uint64(FLOOR_SLOTS)] = lightest[["term", "weight"]]
        return kept


def index_arrays(paths: list[Path]) -> Iterator[dict[str, Array]]:
    """Yield each file's piece of the final index. Concatenated, the pieces form arrays in CSR layout.

    `terms` is sorted, and term `t` has the entries of `entity` and `weight` from `starts[t]` to `starts[t + 1]`.
    """
    total = 0
    for path in paths:
        kept, starts = _top_postings(np.fromfile(path, POSTING))
        # A file's closing offset is also the next file's first, so only the last file gives it.
        offsets = starts if path == paths[-1] else starts[:-1]
        yield {
            "terms": kept["term"][starts[:-1]],
            "starts": total + offsets,
            "entity": kept["entity"],
            "weight": kept["weight"],
        }
        total += len(kept)
