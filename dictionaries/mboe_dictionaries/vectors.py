"""Entity vectors by QID, in a memory-mapped table that grows as entities are met."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mboe_core.artifacts import Format, locked
from mboe_core.errors import MboeError, writing_to
from mboe_core.mapped import Array

EMBEDDINGS = Format("embeddings", 1)
ITEMS, VECTORS = "items.i64", "vectors.f16"
SAMPLE_ROWS, SCANNED_ROWS = 2000, 1 << 13


class VectorTable:
    """Row `i` of VECTORS belongs to the item whose number (17 for Q17) is entry `i` of ITEMS.

    Rows are only ever appended, vectors before items, so a reader or a killed writer never sees half of one.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, EMBEDDINGS.read(path)
        self.width: int = self.manifest["settings"]["width"]
        self._items = np.empty(0, np.int64)
        self._order = np.empty(0, np.int64)
        self._vectors = np.empty((0, self.width), np.float16)
        self._catch_up()

    @staticmethod
    def write(path: Path, batches: Iterable[tuple[Array, Array]] = ()) -> None:
        """Make a table's files, from batches of distinct items and their vectors."""
        with (path / ITEMS).open("wb") as items_file, (path / VECTORS).open("wb") as vectors_file:
            for items, vectors in batches:
                items_file.write(items.astype("<i8").tobytes())
                vectors_file.write(vectors.astype("<f2").tobytes())

    def __len__(self) -> int:
        return len(self._items)

    def _catch_up(self) -> None:
        count = (self.path / ITEMS).stat().st_size // 8
        if (self.path / VECTORS).stat().st_size < count * self.width * 2:
            raise MboeError(f"{self.path / VECTORS} is cut off. Copy the embeddings again, or remove and remake them.")
        if count > len(self):
            known, self._items = len(self), np.memmap(self.path / ITEMS, "<i8", "r", shape=count)
            self._vectors = np.memmap(self.path / VECTORS, "<f2", "r", shape=(count, self.width))
            # A stable sort merges the part that is already in order in linear time.
            order = np.concatenate([self._order, np.arange(known, count)])
            self._order = order[np.argsort(self._items[order], kind="stable")]

    def rows(self, items: Array) -> Array:
        """The row of each item, or -1."""
        if not len(self):
            return np.full(len(items), -1)
        rows = self._order[np.searchsorted(self._items, items, sorter=self._order).clip(max=len(self) - 1)]
        return np.where(self._items[rows] == items, rows, -1)

    def read(self, items: Array) -> Array:
        """The vectors of items that are all in the table, in half precision."""
        return np.asarray(self._vectors[self.rows(items)])

    def sample(self) -> Array:
        """Some rows from all over the table, which stand for its mean and spread."""
        return np.asarray(self._vectors[:: len(self) // SAMPLE_ROWS + 1], np.float32)

    def nearest(self, items: Array, count: int) -> tuple[Array, Array]:
        """For items that are all in the table, the `count` others with the highest cosine, and those cosines.

        Vectors are centred first, because some methods make them all point much the same way.
        """
        centre, count = self.sample().mean(0), min(count, len(self) - 1)

        def directions(vectors: Array) -> Array:
            centred: Array = vectors.astype(np.float32) - centre
            return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)  # type: ignore[no-any-return]

        queries = directions(self.read(items))
        best, cosines = np.empty((len(items), 0), np.int64), np.empty((len(items), 0), np.float32)
        for start in range(0, len(self), SCANNED_ROWS):
            others = np.tile(self._items[start : start + SCANNED_ROWS], (len(items), 1))
            scores = queries @ directions(self._vectors[start : start + SCANNED_ROWS]).T
            best, cosines = (
                np.hstack([best, others]),
                np.hstack([cosines, np.where(others == items[:, None], -2, scores)]),
            )
            top = np.argsort(-cosines, axis=1, kind="stable")[:, :count]
            best, cosines = np.take_along_axis(best, top, 1), np.take_along_axis(cosines, top, 1)
        return best, cosines

    def add(self, items: Array, vectors: Array) -> None:
        """Append distinct items. One that another process has added meanwhile keeps that vector."""
        with writing_to(self.path), locked(self.path):
            self._catch_up()
            new = self.rows(items) < 0
            for name, rows, size in ((VECTORS, vectors.astype("<f2"), self.width * 2), (ITEMS, items.astype("<i8"), 8)):
                with (self.path / name).open("r+b") as file:
                    file.seek(len(self) * size)
                    file.write(rows[new].tobytes())
                    file.flush()
                    os.fsync(file.fileno())
            self._catch_up()
