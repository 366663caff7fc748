"""From titles to items."""

from collections.abc import Sequence

import polars as pl

from mboe_core.mapped import Array
from mboe_dictionaries.entities.index import EntityIndex


def titled_items(index: EntityIndex, titles: Sequence[str]) -> tuple[Array, Array]:
    """The item that each title leads to, or 0, and whether it is that of a page further along its redirects."""
    rows = index.by_title(pl.Series(titles, dtype=pl.String).str.replace_all("_", " ", literal=True))
    candidates = index.candidates(rows)
    return index.items(candidates), candidates != rows
