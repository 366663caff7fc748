"""Entity vectors by QID, in a memory-mapped table that grows as entities are met.

Finding an item's row in a table of vectors, without reading the table's items.

The vectors that point most nearly the same way as others.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.runtime.progress import say
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import record_growth
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import locked

ROW_ORDER = Kind("row order", 1)


@dataclass(frozen=True)
class RowOrder:
    """Some of a table's items in ascending order, and the row of each."""

    items: Array
    rows: Array

    @classmethod
    def empty(cls) -> "RowOrder":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def load(cls, path: Path) -> "RowOrder":
        """It can always be made again, so one that is missing or damaged counts as empty."""
        with suppress(OSError, MboeError):
            return cls(*ROW_ORDER.open(path, "")["items_and_rows"])
        return cls.empty()

    def save(self, path: Path) -> None:
        """As one array, so that a reader never has the items of one order with the rows of the next."""
        with ROW_ORDER.writing(path) as draft:
            draft.start("items_and_rows", "<i8", (2, -1))
            draft.append("items_and_rows", self.items)
            draft.append("items_and_rows", self.rows)
            draft.finish()

    def __len__(self) -> int:
        return len(self.items)

    def extended(self, items: Array, first_row: int) -> "RowOrder":
        """This order with further items, which have the rows from `first_row` on."""
        order = np.argsort(items)
        items = items[order]
        rows = order + first_row
        if not len(self):
            return RowOrder(items, rows)
        places = np.searchsorted(self.items, items)
        return RowOrder(np.insert(self.items, places, items), np.insert(self.rows, places, rows))

    def find(self, items: Array) -> Array:
        """The row of each item, or -1."""
        if not len(self):
            return np.full(len(items), -1)
        # With any other type of integer, NumPy might convert all of the sorted items instead.
        places = np.searchsorted(self.items, np.asarray(items, np.int64)).clip(max=len(self) - 1)
        return np.where(self.items[places] == items, self.rows[places], -1)


# A block of rows fits in the processor's cache. A score for each query and each candidate is held at once.
SCANNED_ROWS = 512
QUERIES_AT_ONCE = 256


def _directions(vectors: Array, centre: Array) -> Array:
    centred: Array = vectors.astype(np.float32)
    centred -= centre
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
    return centred


def _highest(scores: Array, count: int) -> Array:
    """The positions of the highest scores, from the top down. Of equal ones the earlier is first."""
    contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def most_similar(
    items: Array, vectors: Array, others: Array, other_vectors: Array, centre: Array, count: int
) -> tuple[Array, Array]:
    """For each item, the `count` of `others` with the highest cosine about `centre`, itself aside, and the cosines."""
    best = np.empty((len(items), count), np.int64)
    cosines = np.empty((len(items), count), np.float32)
    others = np.ascontiguousarray(others)
    for first in range(0, len(items) if count else 0, QUERIES_AT_ONCE):
        queries = _directions(vectors[first : first + QUERIES_AT_ONCE], centre)
        scores = np.empty((len(queries), len(others)), np.float32)
        for start in range(0, len(others), SCANNED_ROWS):
            block = slice(start, start + SCANNED_ROWS)
            scores[:, block] = queries @ _directions(other_vectors[block], centre).T
        for at, row in enumerate(scores, first):
            row[others == items[at]] = -np.inf
            top = _highest(row, count)
            best[at] = others[top]
            cosines[at] = row[top]
    return best, cosines


ITEMS = "items.i64"
VECTORS = "vectors.f16"
ORDER = "order"
PROMINENT = "prominent"
EMBEDDINGS = Kind("embeddings", 3, growing=(ITEMS, VECTORS))
PROMINENT_KIND = Kind("prominent rows", 1)
SAMPLE_ROWS = 2000
# Each process that opens the table sorts the rows that ORDER does not cover. Beyond this many, ORDER is written anew.
MAX_UNSORTED_ROWS = 1 << 13
# In a larger table, neighbours are sought among this many entities.
PROMINENT_ROWS = 100_000
_FIX = "Copy the embeddings again, or remove and remake them."


class VectorTable:
    """Row `i` of VECTORS belongs to the item whose number (17 for Q17) is entry `i` of ITEMS.

    Rows are only ever appended, vectors before items, so a reader or a killed writer never sees half of one. For the
    same reason an ORDER of the first rows stays true. It is saved when one is needed, if the table is writable.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        saved = EMBEDDINGS.open(path, _FIX)
        self.path = saved.path
        self.manifest = saved.manifest
        # The files of a table in the cache are links to the original's, whose checksums would not follow.
        self.is_writable = not read_only and saved.path == path and os.access(path, os.W_OK)
        self.given_path = path
        self.width: int = self.manifest["settings"]["width"]
        self._items: Array = np.empty(0, np.int64)
        self._vectors: Array = np.empty((0, self.width), np.float16)
        self._orders = RowOrder.empty(), RowOrder.empty()  # of the first rows, and of the rest
        self._catch_up()

    @staticmethod
    def write(draft: Draft, manifest: Mapping[str, Any], batches: Iterable[tuple[Array, Array]] = ()) -> None:
        """Finish a table, from batches of distinct items and their vectors. Its settings have its width."""
        draft.start(ITEMS, "<i8")
        draft.start(VECTORS, "<f2", (-1, manifest["settings"]["width"]))
        for items, vectors in batches:
            draft.append(ITEMS, items)
            draft.append(VECTORS, vectors)
        draft.finish(manifest)

    def __len__(self) -> int:
        return len(self._items)

    @property
    def items(self) -> Array:
        return self._items

    @property
    def vectors(self) -> Array:
        return self._vectors

    def _check_writable(self) -> None:
        if not self.is_writable:
            raise MboeError(f"{self.given_path} cannot be written to. Copy it to a data folder that can.")

    def _catch_up(self) -> None:
        count = (self.path / ITEMS).stat().st_size // 8
        if (self.path / VECTORS).stat().st_size < count * self.width * 2:
            raise MboeError(f"{self.path / VECTORS} is cut off. {_FIX}")
        if count > len(self):
            self._vectors = np.asarray(np.memmap(self.path / VECTORS, "<f2", "r", shape=(count, self.width)))
            self._items = np.asarray(np.memmap(self.path / ITEMS, "<i8", "r", shape=count))
            self._sort()

    def _sort(self) -> None:
        first, rest = self._orders
        if len(self) - len(first) > MAX_UNSORTED_ROWS:
            saved = RowOrder.load(self.path / ORDER)
            first = saved if len(first) < len(saved) <= len(self) else first
            rest = RowOrder.empty()
        if len(self) - len(first) > MAX_UNSORTED_ROWS:
            first = first.extended(self._items[len(first) :], len(first))
            if self.is_writable:
                # On a full disk, each process sorts for itself.
                with suppress(OSError, MboeError):
                    first.save(self.path / ORDER)
        done = len(first) + len(rest)
        self._orders = first, rest.extended(self._items[done:], done)

    def rows(self, items: Array) -> Array:
        """The row of each item, or -1."""
        first, rest = self._orders
        rows: Array = np.maximum(first.find(items), rest.find(items))
        return rows

    def read(self, items: Array) -> Array:
        """The vectors of items that are all in the table, in half precision."""
        return np.asarray(self._vectors[self.rows(items)])

    def sample(self) -> Array:
        """Some rows from all over the table, which stand for its mean and spread."""
        return _sample(self._vectors)

    @property
    def lacks_prominent(self) -> bool:
        return len(self) > PROMINENT_ROWS and not (self.path / PROMINENT).exists()

    @property
    def is_searched_whole(self) -> bool:
        return len(self) <= PROMINENT_ROWS

    def choose_prominent(self, ranked: Array) -> None:
        """Make the first of these items the ones that can be neighbours. If they are too few, the first rows join them.

        Their vectors are copied to one file, since rows from all over a large table would each cost a disk read.
        """
        self._check_writable()
        rows = self.rows(ranked)
        rows = rows[rows >= 0][:PROMINENT_ROWS]
        spare = np.setdiff1d(np.arange(min(PROMINENT_ROWS, len(self))), rows)
        rows = np.sort(np.concatenate([rows, spare])[:PROMINENT_ROWS])
        with PROMINENT_KIND.writing(self.path / PROMINENT) as draft:
            draft.add({"items": self._items[rows], "vectors": self._vectors[rows]})
            draft.finish()

    def _possible_neighbours(self) -> tuple[Array, Array]:
        if self.is_searched_whole:
            return self._items, self._vectors
        if self.lacks_prominent:
            _tell_of_first_rows(self.path)
            return self._items[:PROMINENT_ROWS], self._vectors[:PROMINENT_ROWS]
        chosen = PROMINENT_KIND.open(
            self.path / PROMINENT, "Delete its folder, and run the table's `mboe embed` again."
        )
        return chosen["items"], chosen["vectors"]

    def nearest(self, items: Array, count: int) -> tuple[Array, Array]:
        """For items that are all in the table, the `count` prominent others with the highest cosine, and the cosines.

        Vectors are centred first, because some methods make them all point much the same way.
        """
        others, vectors = self._possible_neighbours()
        centre = _sample(vectors).mean(0)
        if not (np.isfinite(centre).all() and np.isfinite(self.read(items)).all()):
            raise MboeError(f"{self.path / VECTORS} has values that are not numbers. Copy the embeddings again.")
        return most_similar(items, self.read(items), others, vectors, centre, min(count, len(others) - 1))

    def add(self, items: Array, vectors: Array) -> None:
        """Append distinct items. One that another process has added meanwhile keeps that vector."""
        self.fill(items, lambda new: (new, vectors[np.isin(items, new)]))

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        """Append the items and vectors that `make` gives for those still missing. Processes take turns."""
        self._check_writable()
        with writing_to(self.path), locked(self.path):
            self._catch_up()
            if not len(missing := wanted[self.rows(wanted) < 0]):
                return
            items, vectors = make(missing)
            for name, rows, size in ((VECTORS, vectors.astype("<f2"), self.width * 2), (ITEMS, items.astype("<i8"), 8)):
                with (self.path / name).open("r+b") as file:
                    file.seek(len(self) * size)
                    file.write(rows.tobytes())
                    file.truncate()
                    file.flush()
                    os.fsync(file.fileno())
            record_growth(self.path, (VECTORS, ITEMS))
            self._catch_up()


def _sample(vectors: Array) -> Array:
    return np.asarray(vectors[:: len(vectors) // SAMPLE_ROWS + 1], np.float32)


@cache
def _tell_of_first_rows(path: Path) -> None:
    say(
        f"Neighbours come from the first {PROMINENT_ROWS:,} entities of '{path.name}'. "
        "For the most linked ones, run the `mboe embed` command that makes this table."
    )
