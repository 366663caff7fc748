"""`mboe track`: finding the documents that mention given entities.

An entity's id is its QID, or "LANG:PAGE_ID" for a page that has none. With `--unlinked`, a name that has no page is
tracked too, and its id is its text. A *blind spot* is an entity that a language cannot link.
"""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from mboe_annotate.engine import ENTITY, Engine, excerpts
from mboe_annotate.entity_types.name_parts import parts_of
from mboe_annotate.uses.blind_spots import blind_spots, warn_of_blind_spots
from mboe_core.readers.documents import Document
from mboe_core.results.rows import with_ids


def _full_names(rows: pl.DataFrame) -> pl.Series:
    """Return an id for each mention that has no page, and null for the others, so that coreferent names share an id.

    "Smith" takes as its id the document's first longer name that contains that word and has no page either, such as
    "Jane Smith". Any other name is its own id.
    """
    names = []  # (doc, name) for each row; the name is "" unless the row is a mention with no page
    for doc, text, title in rows["doc", "text", "title"].iter_rows():
        names.append((doc, text if text and not title else ""))
    full_name_of: dict[tuple[int, str], str] = {}
    for doc, name in names:
        parts = parts_of(name)  # its capitalised words, each with any particle before it
        if len(parts) > 1:
            for word, particle in parts:  # such as "Gaulle" and "de "
                full_name_of.setdefault((doc, word), name)
                full_name_of.setdefault((doc, particle + word), name)
    return pl.Series([full_name_of.get((doc, name), name) or None for doc, name in names], dtype=pl.String)


def track(engine: Engine, batches: Iterable[list[Document]], entities: Collection[str]) -> Iterator[pl.DataFrame]:
    """Yield a table for each batch, with each document's most confident link to each of the `entities`.

    A row also has the number of `mentions` and an `excerpt`. If `entities` is empty, every linked entity is tracked.
    """
    checked_langs: set[str] = set()
    for batch, rows in engine.stream(batches):
        if entities:
            # Warn of each language's blind spots once. A document that was skipped has one row, with no confidence.
            skipped_langs = set(rows.filter(pl.col("confidence").is_null())["lang"])
            new_langs = {document.lang for document in batch} - skipped_langs - checked_langs
            for lang in sorted(new_langs):
                checked_langs.add(lang)
                unknown = sorted(blind_spots(engine, lang, entities))
                warn_of_blind_spots(engine, lang, unknown, "mentions in that language are unknown, and give no rows")
        entity_id = ENTITY.fill_null(_full_names(rows)) if engine.linking.unlinked else ENTITY
        rows = rows.with_columns(entity_id).drop_nulls("entity")
        if entities:
            rows = rows.filter(pl.col("entity").is_in(list(entities)))
        rows = rows.with_columns(mentions=pl.len().over("doc", "entity").cast(pl.Int64))
        # A name without a page is shown in full, since nothing else says who it is.
        rank = pl.col("confidence") + (pl.col("text") == pl.col("entity")).fill_null(False)
        is_most_confident = pl.int_range(pl.len()) == rank.arg_max()
        rows = rows.filter(is_most_confident.over("doc", "entity"))
        # `entity` was needed only for grouping. `type` is dropped and added again to make it the last column.
        rows = rows.drop("entity", "type").with_columns(excerpts(rows, batch), rows["type"])
        yield with_ids(rows, batch)  # `doc` changes from a position in the batch to the user's id
