"""Entity vectors by QID, in a memory-mapped table that grows as entities are met."""

import os
from pathlib import Path

import numpy as np

from mboe_core.artifacts import Format, locked
from mboe_core.errors import MboeError, writing_to
from mboe_core.native.jit import Array

EMBEDDINGS = Format("embeddings", 1)
ITEMS, VECTORS = "items.i64", "vectors.f16"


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
    def start(path: Path) -> None:
        (path / ITEMS).touch()
        (path / VECTORS).touch()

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
        """The vectors of items that are all in the table."""
        return np.asarray(self._vectors[self.rows(items)], np.float32)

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
