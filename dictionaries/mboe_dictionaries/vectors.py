"""The table of entity vectors: memory-mapped, keyed by Wikidata item, and growing as entities are met.

An *item* is named by the number in its QID (17 for Q17). A table is a folder with a manifest and these parts:

- ITEMS, [rows] of int64, and VECTORS, [rows, width] of float16. Rows are in the order in which they were added.
- ORDER, a saved `RowOrder` of the first rows, so that an item's row is found without reading or sorting all the items.
- PROMINENT, a copy of the rows of the most linked entities. In a large table, only these can be nearest neighbours.

The module has three parts: `RowOrder`, the exact search for nearest neighbours by cosine, and `VectorTable`.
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
from mboe_core.runtime.progress import inform
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import record_growth
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import locked

ROW_ORDER = Kind("row order", 1)


@dataclass(frozen=True)
class RowOrder:
    """A sorted index of some of a table's rows: `items` is ascending, and `rows[i]` is the row of `items[i]`."""

    items: Array
    rows: Array

    @classmethod
    def empty(cls) -> "RowOrder":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def load(cls, path: Path) -> "RowOrder":
        """Open a saved order. One that is missing or damaged counts as empty, since it can always be made again."""
        with suppress(OSError, MboeError):
            return cls(*ROW_ORDER.open(path, fix="")["items_and_rows"])  # no advice is needed, as no error is shown
        return cls.empty()

    def save(self, path: Path) -> None:
        """Save both arrays as one of [2, n], so that no reader gets the items of one order with the rows of another."""
        with ROW_ORDER.writing(path) as draft:
            draft.start("items_and_rows", "<i8", (2, -1))
            draft.append("items_and_rows", self.items)
            draft.append("items_and_rows", self.rows)
            draft.finish()

    def __len__(self) -> int:
        return len(self.items)

    def extended(self, items: Array, first_row: int) -> "RowOrder":
        """Return this order merged with further items, which have the consecutive rows from `first_row` on."""
        order = np.argsort(items)
        items = items[order]
        rows = order + first_row
        if not len(self):
            return RowOrder(items, rows)
        insertion_points = np.searchsorted(self.items, items)
        return RowOrder(np.insert(self.items, insertion_points, items), np.insert(self.rows, insertion_points, rows))

    def find(self, items: Array) -> Array:
        """Return the row of each item, or -1 if this order lacks it."""
        if not len(self):
            return np.full(len(items), -1)
        # With any other type of integer, NumPy might convert all of the sorted items instead.
        nearest = np.searchsorted(self.items, np.asarray(items, np.int64)).clip(max=len(self) - 1)
        return np.where(self.items[nearest] == items, self.rows[nearest], -1)


# Vectors are compared in blocks of this many, which fit in the processor's cache.
SCANNED_ROWS = 512
# This bounds memory, since a batch of queries holds a score for each of them and each possible neighbour.
QUERIES_AT_ONCE = 256


def _centred_unit_vectors(vectors: Array, centre: Array) -> Array:
    """Subtract `centre` from vectors [n, width], and scale each to length 1, in float32."""
    centred: Array = vectors.astype(np.float32)
    centred -= centre
    # The `einsum` is each row's squared length. The floor keeps a zero vector from a division by zero.
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
    return centred


def _top_positions(scores: Array, count: int) -> Array:
    """Return the positions of the `count` highest scores, from the top down. Of equal scores, the earlier is first."""
    # Find the lowest score that is wanted, so that only the scores at or above it need sorting.
    threshold = np.partition(scores, -count)[-count]
    contenders = np.flatnonzero(scores >= threshold)
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def most_similar(
    items: Array, vectors: Array, others: Array, other_vectors: Array, centre: Array, count: int
) -> tuple[Array, Array]:
    """Find each item's `count` nearest neighbours among `others`, by the cosine of vectors less their `centre`.

    `vectors` is [items, width] and `other_vectors` is [others, width]. An item is not its own neighbour. Return the
    neighbours' items and their cosines, both [items, count], with the nearest first.
    """
    neighbours = np.empty((len(items), count), np.int64)
    cosines = np.empty((len(items), count), np.float32)
    if not count:
        return neighbours, cosines
    others = np.ascontiguousarray(others)
    for first in range(0, len(items), QUERIES_AT_ONCE):
        queries = _centred_unit_vectors(vectors[first : first + QUERIES_AT_ONCE], centre)
        scores = np.empty((len(queries), len(others)), np.float32)
        for start in range(0, len(others), SCANNED_ROWS):
            block = slice(start, start + SCANNED_ROWS)
            scores[:, block] = queries @ _centred_unit_vectors(other_vectors[block], centre).T
        for query, query_scores in enumerate(scores, first):
            query_scores[others == items[query]] = -np.inf
            top = _top_positions(query_scores, count)
            neighbours[query] = others[top]
            cosines[query] = query_scores[top]
    return neighbours, cosines


ITEMS = "items.i64"
VECTORS = "vectors.f16"
ORDER = "order"
PROMINENT = "prominent"
EMBEDDINGS = Kind("embeddings", 3, growing=(ITEMS, VECTORS))
PROMINENT_KIND = Kind("prominent rows", 1)
ITEM_BYTES = 8  # an int64
COMPONENT_BYTES = 2  # a float16
SAMPLE_ROWS = 2000
# Each process that opens the table sorts the rows that ORDER does not cover. Beyond this many, ORDER is written anew.
MAX_UNSORTED_ROWS = 1 << 13
# In a larger table, neighbours are sought among this many entities.
PROMINENT_ROWS = 100_000
_FIX = "Copy the embeddings again, or remove and remake them."


class VectorTable:
    """An open table. Row `i` of VECTORS belongs to the item at entry `i` of ITEMS.

    Rows are only ever appended, vectors before items, so neither a reader nor a killed writer sees half of a row. For
    the same reason, an ORDER of the first rows stays valid. One is saved when it is needed, if the table is writable.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        """Open the table at `path`.

        A table in an older format that cannot be upgraded in place gets an upgraded copy in the user's cache. Then
        `self.path` is that copy, while `self.given_path` is always `path`.
        """
        saved = EMBEDDINGS.open(path, _FIX)
        self.path = saved.path
        self.manifest = saved.manifest
        # The cached copy links to the original's files, so appending would leave the original's checksums out of date.
        self.is_writable = not read_only and saved.path == path and os.access(path, os.W_OK)
        self.given_path = path
        self.width: int = self.manifest["settings"]["width"]  # the length of a vector
        self._items: Array = np.empty(0, np.int64)
        self._vectors: Array = np.empty((0, self.width), np.float16)
        # The head is the order of the first rows, which may be saved, and the tail is that of the rest. They are one
        # tuple, so that other threads see both change at once.
        self._orders = RowOrder.empty(), RowOrder.empty()
        self._map_new_rows()

    @staticmethod
    def write(draft: Draft, manifest: Mapping[str, Any], batches: Iterable[tuple[Array, Array]] = ()) -> None:
        """Write a new table into a draft folder, from batches of distinct items and their vectors.

        `manifest["settings"]["width"]` is the length of a vector.
        """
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
        """[rows]: the item of each row."""
        return self._items

    @property
    def vectors(self) -> Array:
        """[rows, width]: the vector of each row, in float16."""
        return self._vectors

    def _check_writable(self) -> None:
        if not self.is_writable:
            raise MboeError(f"{self.given_path} cannot be written to. Copy it to a data folder that can.")

    def _map_new_rows(self) -> None:
        """Map the files again if this process or another has appended rows to them."""
        count = (self.path / ITEMS).stat().st_size // ITEM_BYTES
        if (self.path / VECTORS).stat().st_size < count * self.width * COMPONENT_BYTES:
            raise MboeError(f"{self.path / VECTORS} is cut off. {_FIX}")
        if count > len(self):
            self._vectors = np.asarray(np.memmap(self.path / VECTORS, "<f2", "r", shape=(count, self.width)))
            self._items = np.asarray(np.memmap(self.path / ITEMS, "<i8", "r", shape=count))
            self._update_orders()

    def _update_orders(self) -> None:
        """Extend the two orders so that together they cover every row, and the tail stays small.

        When the tail would be too long, its rows move to the head, which is then saved if the table is writable.
        """
        head, tail = self._orders
        if len(self) - len(head) > MAX_UNSORTED_ROWS:
            # Another process may have saved an order that covers more rows.
            saved = RowOrder.load(self.path / ORDER)
            if len(head) < len(saved) <= len(self):
                head = saved
            tail = RowOrder.empty()
        # Test again, since the head may just have grown. If too many rows are still left, sort them into it.
        if len(self) - len(head) > MAX_UNSORTED_ROWS:
            head = head.extended(self._items[len(head) :], len(head))
            if self.is_writable:
                # On a full disk, each process sorts for itself.
                with suppress(OSError, MboeError):
                    head.save(self.path / ORDER)
        covered = len(head) + len(tail)
        self._orders = head, tail.extended(self._items[covered:], covered)

    def rows(self, items: Array) -> Array:
        """Return the row of each item, or -1 if the table lacks it."""
        head, tail = self._orders
        # An item is in at most one of the orders, and the other gives -1.
        rows: Array = np.maximum(head.find(items), tail.find(items))
        return rows

    def read(self, items: Array) -> Array:
        """Return the vectors [items, width] of some items, in float16. All of them must be in the table."""
        return np.asarray(self._vectors[self.rows(items)])

    def sample(self) -> Array:
        """Return evenly spaced vectors from the whole table, from which to estimate its mean and spread."""
        return _sample(self._vectors)

    @property
    def lacks_prominent(self) -> bool:
        """Whether the table is too large to search whole, and `choose_prominent` has not been called on it."""
        return len(self) > PROMINENT_ROWS and not (self.path / PROMINENT).exists()

    @property
    def is_searched_whole(self) -> bool:
        """Whether the table is so small that every row can be a neighbour."""
        return len(self) <= PROMINENT_ROWS

    def choose_prominent(self, ranked: Array) -> None:
        """Save the first PROMINENT_ROWS of the `ranked` items that the table has, as those that can be neighbours.

        If there are too few, the table's first rows make up the number. The vectors are copied to one file, since rows
        from all over a large table would each cost a disk read.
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
        """Return the items and vectors to search for neighbours.

        A small table is searched whole. A large one gives its prominent rows, or its first rows if none were chosen.
        """
        if self.is_searched_whole:
            return self._items, self._vectors
        if self.lacks_prominent:
            _note_first_rows_are_searched(self.path)
            return self._items[:PROMINENT_ROWS], self._vectors[:PROMINENT_ROWS]
        chosen = PROMINENT_KIND.open(
            self.path / PROMINENT, "Delete its folder, and run the table's `mboe embed` again."
        )
        return chosen["items"], chosen["vectors"]

    def nearest(self, items: Array, count: int) -> tuple[Array, Array]:
        """Return each item's `count` nearest neighbours by cosine, and those cosines, both as [items, count].

        All the items must be in the table. `count` is lowered if there are too few possible neighbours. Vectors are
        centred first, because some methods of embedding make them all point much the same way.
        """
        others, vectors = self._possible_neighbours()
        centre = _sample(vectors).mean(0)
        if not (np.isfinite(centre).all() and np.isfinite(self.read(items)).all()):
            raise MboeError(f"{self.path / VECTORS} has values that are not numbers. Copy the embeddings again.")
        # One of `others` may be the item itself, which is never its own neighbour.
        return most_similar(items, self.read(items), others, vectors, centre, min(count, len(others) - 1))

    def add(self, items: Array, vectors: Array) -> None:
        """Append distinct items with their vectors. An item that the table already has keeps its vector."""
        self.fill(items, lambda missing: (missing, vectors[np.isin(items, missing)]))

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        """Call `make` on the wanted items that the table lacks, and append the items and vectors that it returns.

        A file lock is held throughout, so processes take turns, and none makes a vector that another has added.
        """
        self._check_writable()
        # `writing_to` turns a full disk into an error for the user.
        with writing_to(self.path), locked(self.path):
            self._map_new_rows()
            missing = wanted[self.rows(wanted) < 0]
            if not len(missing):
                return
            items, vectors = make(missing)
            new_vectors = vectors.astype("<f2")
            new_items = items.astype("<i8")
            # A row exists once its item is written, so the vectors go first.
            self._append(VECTORS, new_vectors, self.width * COMPONENT_BYTES)
            self._append(ITEMS, new_items, ITEM_BYTES)
            record_growth(self.path, (VECTORS, ITEMS))  # extends the files' checksums over the new bytes
            self._map_new_rows()

    def _append(self, name: str, rows: Array, row_bytes: int) -> None:
        """Write rows to a file after the table's last complete row, over anything that a killed writer left there."""
        with (self.path / name).open("r+b") as file:
            file.seek(len(self) * row_bytes)
            file.write(rows.tobytes())
            file.truncate()
            file.flush()
            os.fsync(file.fileno())


def _sample(vectors: Array) -> Array:
    """Return up to SAMPLE_ROWS evenly spaced vectors, in float32."""
    return np.asarray(vectors[:: len(vectors) // SAMPLE_ROWS + 1], np.float32)


@cache
def _note_first_rows_are_searched(path: Path) -> None:
    """Tell the user that a large table has no prominent rows. The cache makes this happen once for each table."""
    inform(
        f"Neighbours come from the first {PROMINENT_ROWS:,} entities of '{path.name}'. "
        "For the most linked ones, run the `mboe embed` command that makes this table."
    )
