"""Finding an item's row in a table of vectors, without reading the table's items."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.saving.artifacts import Kind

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
        items, rows = items[order], order + first_row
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
