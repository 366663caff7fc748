"""Rows about a batch of documents, whose `doc` is a position in the batch."""

from collections.abc import Callable, Sequence

import polars as pl

from mboe_core.readers.documents import Document


def across_languages(documents: Sequence[Document], find: Callable[[str, list[str]], pl.DataFrame]) -> pl.DataFrame:
    """Call `find` on each language's texts, and put its rows in the order of the documents. There is at least one."""
    parts = []
    for lang in dict.fromkeys(document.lang for document in documents):
        positions = [at for at, document in enumerate(documents) if document.lang == lang]
        rows = find(lang, [documents[at].text for at in positions])
        parts.append(rows.with_columns(doc=pl.Series(positions).gather(rows["doc"].cast(pl.Int64))))
    return pl.concat(parts).sort("doc", maintain_order=True) if len(parts) > 1 else parts[0]


def with_ids(rows: pl.DataFrame, documents: Sequence[Document]) -> pl.DataFrame:
    ids = pl.Series([document.id for document in documents], dtype=pl.String)
    return rows.with_columns(doc=ids.gather(rows["doc"]))
