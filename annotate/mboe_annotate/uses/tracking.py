"""The documents that mention given entities."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from mboe_annotate.engine import ENTITY, Engine, excerpts
from mboe_core.readers.documents import Document
from mboe_core.rows import with_ids


def track(engine: Engine, batches: Iterable[list[Document]], entities: Collection[str]) -> Iterator[pl.DataFrame]:
    """For each document and entity, its most confident link, with the number of `mentions` and an `excerpt`."""
    for batch, rows in engine.stream(batches):
        rows = rows.with_columns(ENTITY).filter(pl.col("entity").is_in(list(entities)))
        is_best = pl.int_range(pl.len()) == pl.col("confidence").arg_max()
        rows = rows.with_columns(mentions=pl.len().over("doc", "entity").cast(pl.Int64))
        rows = rows.filter(is_best.over("doc", "entity")).drop("entity", "type")
        yield with_ids(rows.with_columns(excerpts(rows, batch)), batch)
