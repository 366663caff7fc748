"""The texts that Python callers pass."""

from collections.abc import Iterable

import pyarrow as pa

from mboe_core.errors import MboeError


def text_column(texts: Iterable[str]) -> pa.Array:
    """Check a list or column of documents, and return it as Arrow strings."""
    if isinstance(texts, str | bytes):
        raise MboeError("A list of texts is needed, and this is a single one. Pass [text].")
    values = texts.to_pylist() if hasattr(texts, "to_pylist") else list(texts)
    for position, value in enumerate(values):
        if not isinstance(value, str):
            raise MboeError(f"Text {position} is {value!r:.60}, not a string. Use '' for a document that has no text.")
    try:
        return pa.array(values, pa.large_string())
    except (pa.ArrowException, UnicodeError) as error:
        raise MboeError(
            f"A text is not valid Unicode: {error}. Decode its file again, with the right encoding."
        ) from error
