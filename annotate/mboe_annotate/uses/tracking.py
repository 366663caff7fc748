"""The documents that mention given entities."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from mboe_annotate.engine import ENTITY, Engine, excerpts
from mboe_annotate.entity_types.name_parts import parts_of
from mboe_annotate.uses.blind_spots import blind_spots, warn_of_blind_spots
from mboe_core.readers.documents import Document
from mboe_core.results.rows import with_ids


def _full_names(rows: pl.DataFrame) -> pl.Series:
    """For the rows that have no page, the document's first longer such name that has their word, or else their own."""
    names = [(doc, "" if title else text or "") for doc, text, title in rows["doc", "text", "title"].iter_rows()]
    longer: dict[tuple[int, str], str] = {}
    for doc, name in names:
        parts = parts_of(name)
        for word, particle in parts if len(parts) > 1 else ():
            longer.setdefault((doc, word), name)
            longer.setdefault((doc, particle + word), name)
    return pl.Series([longer.get(name, name[1]) or None for name in names], dtype=pl.String)


def track(engine: Engine, batches: Iterable[list[Document]], entities: Collection[str]) -> Iterator[pl.DataFrame]:
    """For each document and entity, its most confident link, with the number of `mentions` and an `excerpt`.

    With no `entities`, all that the engine links are tracked.
    """
    met: set[str] = set()
    for batch, rows in engine.stream(batches):
        # A document that was skipped has one row, with no confidence.
        skipped = set(rows.filter(pl.col("confidence").is_null())["lang"])
        for lang in sorted({document.lang for document in batch} - skipped - met) if entities else ():
            met.add(lang)
            unknown = sorted(blind_spots(engine, lang, entities))
            warn_of_blind_spots(engine, lang, unknown, "mentions in that language are unknown, and give no rows")
        rows = rows.with_columns(ENTITY.fill_null(_full_names(rows)) if engine.linking.unlinked else ENTITY)
        rows = rows.drop_nulls("entity")
        rows = rows.filter(pl.col("entity").is_in(list(entities))) if entities else rows
        is_best = pl.int_range(pl.len()) == pl.col("confidence").arg_max()
        rows = rows.with_columns(mentions=pl.len().over("doc", "entity").cast(pl.Int64))
        rows = rows.filter(is_best.over("doc", "entity"))
        yield with_ids(rows.drop("entity", "type").with_columns(excerpts(rows, batch), rows["type"]), batch)
