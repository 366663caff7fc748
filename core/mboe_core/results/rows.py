"""Frames of results about a batch of documents, such as one row for each mention found.

A row's `doc` column is its document's position in the batch, until `with_ids` replaces that with the document's id.
*Kept* columns are those of the user's input that `--keep` copies into the results. A document's values in
them are the tuple `document.kept`.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document

# Until the results are written, kept columns are called "kept 0", "kept 1" and so on, so no name can clash with ours.
_KEPT_PREFIX = "kept "


def across_languages(
    documents: Sequence[Document],
    find: Callable[[str, Sequence[Document]], pl.DataFrame],
    schema: pl.Schema,
    skipped: Container[str] = (),
) -> pl.DataFrame:
    """Call `find` with each language and its documents, and return all the rows in the order of the documents.

    `find` returns a frame with this `schema`, whose first column, `doc`, indexes those that it was given. In the
    result, `doc` indexes `documents`. A document in one of the `skipped` languages gets one row, which is null
    except for `doc` and `lang`.
    """
    parts = []
    langs = list(dict.fromkeys(document.lang for document in documents))
    # With one language, which is the usual case, the positions are right already.
    if len(langs) == 1 and langs[0] not in skipped:
        rows = find(langs[0], documents)
        return rows.replace_column(0, rows["doc"].cast(pl.Int64))
    for lang in langs:
        positions = pl.Series([position for position, document in enumerate(documents) if document.lang == lang])
        if lang in skipped:
            null_rows = schema.to_frame().clear(len(positions))  # `clear(n)` gives n rows of nulls
            parts.append(null_rows.with_columns(doc=positions, lang=pl.lit(lang)))
        else:
            rows = find(lang, [documents[position] for position in positions])
            parts.append(rows.with_columns(doc=positions.gather(rows["doc"].cast(pl.Int64))))
    if len(parts) > 1:
        return pl.concat(parts).sort("doc", maintain_order=True)
    return parts[0] if parts else schema.to_frame().cast({"doc": pl.Int64})


def kept_columns(documents: Sequence[Document]) -> list[pl.Series]:
    """Return the kept columns under their temporary names, with a row for each document."""
    columns = zip(*(document.kept for document in documents), strict=True)
    return [pl.Series(f"{_KEPT_PREFIX}{position}", values, pl.String) for position, values in enumerate(columns)]


def with_ids(rows: pl.DataFrame, documents: Sequence[Document]) -> pl.DataFrame:
    """Replace the positions in `doc` by the documents' ids, and add each document's kept columns to its rows."""
    ids = pl.Series("doc", [document.id for document in documents], pl.String)
    # For a single document, repeating its id is a cheaper way to the same result.
    # `replace_column` works in place, so the caller's frame is cloned first.
    if len(documents) == 1 and not documents[0].kept:
        return rows.clone().replace_column(rows.get_column_index("doc"), ids.new_from_index(0, len(rows)))
    return rows.with_columns(column.gather(rows["doc"]) for column in (ids, *kept_columns(documents)))


def unused_column_name(name: str, taken: Container[str]) -> str:
    """Return the name for a user's column in the results, prefixed with `input_` until it is not among `taken`."""
    while name in taken:
        name = f"input_{name}"
    return name


def with_kept_names(frames: Iterable[pl.DataFrame], names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield each frame with its kept columns moved to the end, and renamed from their temporary names to `names`.

    If there were no documents, the frame is empty and lacks those columns, so they are added here.
    """
    for frame in frames:
        for position, name in enumerate(names):
            column = frame.get_column(f"{_KEPT_PREFIX}{position}", default=pl.Series(dtype=pl.String))
            renamed = column.alias(unused_column_name(name, frame.columns))
            frame = frame.drop(column.name, strict=False).hstack([renamed])
        yield frame


def places(rows: pl.DataFrame, edge: str) -> Array:
    """Return each row's offset in the column `edge` ("start" or "stop"), packed with its document into one int64.

    The document is in the high 32 bits, so the numbers sort by document and then by offset.
    """
    docs = rows["doc"].cast(pl.Int64).to_numpy()
    offsets = rows[edge].cast(pl.Int64).to_numpy()
    return np.asarray((docs << 32) | offsets)


def spans_of(rows: pl.DataFrame) -> tuple[Array, Array]:
    """Return the rows' starts and stops, each packed with its document, so spans of two documents never overlap."""
    return places(rows, "start"), places(rows, "stop")
