"""Entity vectors by QID, in a memory-mapped table that grows as entities are met."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from mboe_core.errors import MboeError, writing_to
from mboe_core.mapped import Array
from mboe_core.progress import say
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import record_growth
from mboe_core.saving.files import MANIFEST, locked, replacing
from mboe_core.saving.old import check_intact
from mboe_dictionaries.cosines import most_similar
from mboe_dictionaries.row_order import RowOrder

EMBEDDINGS = Kind("embeddings", 2)
ITEMS, VECTORS, ORDER, PROMINENT = "items.i64", "vectors.f16", "order.npy", "prominent.npy"
SAMPLE_ROWS = 2000
# Each process that opens the table sorts the rows that ORDER does not cover. Beyond this many, ORDER is written anew.
MAX_UNSORTED_ROWS = 1 << 13
# In a larger table, neighbours are sought among this many entities.
PROMINENT_ROWS = 100_000


class VectorTable:
    """Row `i` of VECTORS belongs to the item whose number (17 for Q17) is entry `i` of ITEMS.

    Rows are only ever appended, vectors before items, so a reader or a killed writer never sees half of one. For the
    same reason an ORDER of the first rows stays true. It is saved when one is needed, unless `saves_order` is false.
    """

    def __init__(self, path: Path, saves_order: bool = True) -> None:
        self.path, self.manifest, self._saves_order = path, EMBEDDINGS.read(path), saves_order
        self.width: int = self.manifest["settings"]["width"]
        self._items: Array = np.empty(0, np.int64)
        self._vectors: Array = np.empty((0, self.width), np.float16)
        self._orders = RowOrder.empty(), RowOrder.empty()  # of the first rows, and of the rest
        self._catch_up()
        check_intact(path, "Copy the embeddings again, or remove and remake them.")

    @staticmethod
    def write(path: Path, batches: Iterable[tuple[Array, Array]] = ()) -> None:
        """Make a table's files, from batches of distinct items and their vectors."""
        with (path / ITEMS).open("wb") as items_file, (path / VECTORS).open("wb") as vectors_file:
            for items, vectors in batches:
                items_file.write(items.astype("<i8").tobytes())
                vectors_file.write(vectors.astype("<f2").tobytes())

    def copy_to(self, target: Path) -> None:
        """Copy all that a model needs of the table into a folder."""
        # In this order, a table that grows meanwhile still has a vector for each item, and an item for each in ORDER.
        for name in (MANIFEST, ORDER, ITEMS, VECTORS):
            if name != ORDER or (self.path / name).exists():
                shutil.copyfile(self.path / name, target / name)
        # Opening the copy gives it an ORDER, if the original is read-only and has none.
        VectorTable(target)

    def __len__(self) -> int:
        return len(self._items)

    @property
    def items(self) -> Array:
        return self._items

    def _catch_up(self) -> None:
        count = (self.path / ITEMS).stat().st_size // 8
        if (self.path / VECTORS).stat().st_size < count * self.width * 2:
            raise MboeError(f"{self.path / VECTORS} is cut off. Copy the embeddings again, or remove and remake them.")
        if count > len(self):
            self._vectors = np.asarray(np.memmap(self.path / VECTORS, "<f2", "r", shape=(count, self.width)))
            self._items = np.asarray(np.memmap(self.path / ITEMS, "<i8", "r", shape=count))
            self._sort()

    def _sort(self) -> None:
        first, rest = self._orders
        if len(self) - len(first) > MAX_UNSORTED_ROWS:
            saved = RowOrder.load(self.path / ORDER)
            first, rest = saved if len(first) < len(saved) <= len(self) else first, RowOrder.empty()
        if len(self) - len(first) > MAX_UNSORTED_ROWS:
            first = first.extended(self._items[len(first) :], len(first))
            if self._saves_order:
                # In a folder that is read-only or full, each process sorts for itself.
                with suppress(OSError):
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
        rows = self.rows(ranked)
        rows = rows[rows >= 0][:PROMINENT_ROWS]
        spare = np.setdiff1d(np.arange(min(PROMINENT_ROWS, len(self))), rows)
        rows = np.sort(np.concatenate([rows, spare])[:PROMINENT_ROWS])
        chosen = np.empty(len(rows), [("item", "<i8"), ("vector", "<f2", (self.width,))])
        chosen["item"], chosen["vector"] = self._items[rows], self._vectors[rows]
        with writing_to(self.path), replacing(self.path / PROMINENT) as draft, draft.open("wb") as file:
            np.save(file, chosen)

    def _possible_neighbours(self) -> tuple[Array, Array]:
        if self.is_searched_whole:
            return self._items, self._vectors
        if self.lacks_prominent:
            _tell_of_first_rows(self.path)
            return self._items[:PROMINENT_ROWS], self._vectors[:PROMINENT_ROWS]
        try:
            chosen = np.asarray(np.load(self.path / PROMINENT, mmap_mode="r"))
        except (ValueError, EOFError) as error:
            raise MboeError(
                f"{self.path / PROMINENT} is damaged. Delete it, and run the table's `mboe embed` command again."
            ) from error
        return chosen["item"], chosen["vector"]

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
