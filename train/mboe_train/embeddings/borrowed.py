"""A table of vectors that is only read, for an export and for the explorer."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.mapped import Array
from mboe_core.saving.files import MANIFEST
from mboe_dictionaries.vectors import VectorTable


class BorrowedTable(VectorTable):
    """Rows that are added go to a temporary table, which lasts as long as this object."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, saves_order=False)
        self._scratch = tempfile.TemporaryDirectory()
        shutil.copyfile(path / MANIFEST, Path(self._scratch.name, MANIFEST))
        VectorTable.write(Path(self._scratch.name))
        self._added = VectorTable(Path(self._scratch.name))

    def __reduce__(self) -> tuple[Any, ...]:
        return BorrowedTable, (self.path,)

    def rows(self, items: Array) -> Array:
        own, added = super().rows(items), self._added.rows(items)
        return np.where((own < 0) & (added >= 0), len(self) + added, own)

    def read(self, items: Array) -> Array:
        rows = self.rows(items)
        vectors, is_own, is_added = np.zeros((len(items), self.width), np.float16), rows < len(self), rows >= len(self)
        vectors[is_own], vectors[is_added] = super().read(items[is_own]), self._added.read(items[is_added])
        return vectors

    def fill(self, wanted: Array, make: Callable[[Array], tuple[Array, Array]]) -> None:
        self._added.fill(wanted, make)
