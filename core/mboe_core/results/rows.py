"""Rows about a batch of documents, whose `doc` is a position in the batch."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document

# Until they are written, the user's own columns travel under this name and their position.
_KEPT = "kept "


def across_languages(
    documents: Sequence[Document],
    find: Callable[[str, list[str]], pl.DataFrame],
    schema: pl.Schema,
    skipped: Container[str] = (),
) -> pl.DataFrame:
    """Call `find` on each language's texts, and put its rows in the order of the documents.

    A document in one of the `skipped` languages gets one row, which has nothing but doc and lang.
    """
    parts = []
    langs = list(dict.fromkeys(document.lang for document in documents))
    if len(langs) == 1 and langs[0] not in skipped:
        rows = find(langs[0], [document.text for document in documents])
        return rows.replace_column(0, rows["doc"].cast(pl.Int64))
    for lang in langs:
        positions = pl.Series([at for at, document in enumerate(documents) if document.lang == lang])
        if lang in skipped:
            parts.append(schema.to_frame().clear(len(positions)).with_columns(doc=positions, lang=pl.lit(lang)))
        else:
            rows = find(lang, [documents[at].text for at in positions])
            parts.append(rows.with_columns(doc=positions.gather(rows["doc"].cast(pl.Int64))))
    if len(parts) > 1:
        return pl.concat(parts).sort("doc", maintain_order=True)
    return parts[0] if parts else schema.to_frame().cast({"doc": pl.Int64})


def kept_columns(documents: Sequence[Document]) -> list[pl.Series]:
    columns = zip(*(document.kept for document in documents), strict=True)
    return [pl.Series(f"{_KEPT}{at}", values, pl.String) for at, values in enumerate(columns)]


def with_ids(rows: pl.DataFrame, documents: Sequence[Document]) -> pl.DataFrame:
    """Give the rows their documents' ids, and the values that those keep."""
    ids = pl.Series("doc", [document.id for document in documents], pl.String)
    if len(documents) == 1 and not documents[0].kept:
        return rows.clone().replace_column(rows.get_column_index("doc"), ids.new_from_index(0, len(rows)))
    return rows.with_columns(column.gather(rows["doc"]) for column in (ids, *kept_columns(documents)))


def own_name(name: str, taken: Container[str]) -> str:
    """What a user's column is called in the results."""
    return own_name(f"input_{name}", taken) if name in taken else name


def with_kept_names(frames: Iterable[pl.DataFrame], names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Name the kept columns. A frame that is about no document lacks them, and gains them here."""
    for frame in frames:
        for at, name in enumerate(names):
            column = frame.get_column(f"{_KEPT}{at}", default=pl.Series(dtype=pl.String))
            frame = frame.drop(column.name, strict=False).hstack([column.alias(own_name(name, frame.columns))])
        yield frame


def places(rows: pl.DataFrame, edge: str) -> Array:
    """The `start` or the `stop` of each row, as one number that also tells the documents apart."""
    return np.asarray(rows["doc"].cast(pl.Int64).to_numpy() << 32 | rows[edge].cast(pl.Int64).to_numpy())


def spans_of(rows: pl.DataFrame) -> tuple[Array, Array]:
    """Return the rows' starts and stops as `places`, so that spans of different documents never overlap."""
    return places(rows, "start"), places(rows, "stop")
