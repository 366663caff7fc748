"""The texts that Python callers pass."""

from collections.abc import Iterable

import pyarrow as pa

from mboe_core.errors import MboeError


def text_column(texts: Iterable[str]) -> pa.Array:
    """Check a list or column of documents, and return it as Arrow strings."""
    if isinstance(texts, str | bytes):
        raise MboeError("A list of texts is needed, and this is a single one. Pass [text].")
    try:
        is_arrow = isinstance(texts, pa.Array | pa.ChunkedArray)
        column = pa.array(texts.to_pylist() if is_arrow else list(texts), pa.large_string())  # type: ignore[attr-defined]
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise MboeError(f"Every text must be a valid string: {error}") from error
    if column.null_count:
        position = column.is_null().index(True).as_py()
        raise MboeError(f"Text {position} is None. Give an empty string for a document that has no text.")
    return column
