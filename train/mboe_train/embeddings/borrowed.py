"""A table of vectors that is only read, for an export and for the explorer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.mapped import Array
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable


class BorrowedTable(VectorTable):
    """Rows that are added go to a temporary table, which lasts as long as this object."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True)
        self._scratch = tempfile.TemporaryDirectory()
        VectorTable.write(EMBEDDINGS.draft(Path(self._scratch.name)), {"settings": {"width": self.width}})
        self._added = VectorTable(Path(self._scratch.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return BorrowedTable, (self.given_path,)

    def rows(self, items: Array) -> Array:
        saved, added = super().rows(items), self._added.rows(items)
        return np.where((saved < 0) & (added >= 0), len(self) + added, saved)

    def read(self, items: Array) -> Array:
        is_added = self.rows(items) >= len(self)
        vectors = np.empty((len(items), self.width), np.float16)
        vectors[~is_added] = super().read(items[~is_added])
        vectors[is_added] = self._added.read(items[is_added])
        return vectors

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        self._added.fill(wanted, make)


def fillable(table: VectorTable) -> VectorTable:
    """The table itself if it can be written to, and else one that keeps new rows aside."""
    return table if table.is_writable else BorrowedTable(table.given_path)
