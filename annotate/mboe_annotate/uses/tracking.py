"""The documents that mention given entities."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from mboe_annotate.engine import ENTITY, Engine, excerpts
from mboe_core.readers.documents import Document
from mboe_core.rows import with_ids


def track(engine: Engine, batches: Iterable[list[Document]], entities: Collection[str]) -> Iterator[pl.DataFrame]:
    """For each document and entity, its most confident link, with the number of `mentions` and an `excerpt`.

    With no `entities`, all that the engine links are tracked.
    """
    for batch, rows in engine.stream(batches):
        rows = rows.with_columns(ENTITY).drop_nulls("entity")
        rows = rows.filter(pl.col("entity").is_in(list(entities))) if entities else rows
        is_best = pl.int_range(pl.len()) == pl.col("confidence").arg_max()
        rows = rows.with_columns(mentions=pl.len().over("doc", "entity").cast(pl.Int64))
        rows = rows.filter(is_best.over("doc", "entity"))
        yield with_ids(rows.drop("entity", "type").with_columns(excerpts(rows, batch), rows["type"]), batch)
