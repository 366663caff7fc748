"""Checking and converting the lists and columns that callers of the Python API pass.

Throughout, `what` is a plural noun for the values, such as "texts", which error messages use.
"""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import code_or_auto, wiki_code
from mboe_core.native import strings
from mboe_core.native.strings import arrow_strings
from mboe_core.readers.documents import Document, without_surrogates
from mboe_core.readers.identifying import identified
from mboe_core.readers.spans import checked_spans
from mboe_core.runtime.machine import refuse_if_forked


def listed(column: Iterable[Any], what: str) -> list[Any]:
    """Return a list, or a pandas, polars, NumPy or Arrow column, as a list of plain Python values.

    A single value or a whole table is refused.
    """
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise MboeError(f"A list of {what} is needed, and this is a single one. Put it in a list.")
    # Data frames and Arrow tables have `columns`.
    if hasattr(column, "columns") or isinstance(column, Mapping):
        raise MboeError(f"A column of {what} is needed, and this is a whole table. Pass one column, as in table[name].")
    values = column.to_pylist() if hasattr(column, "to_pylist") else column
    return [plain(value) for value in values]


def plain(value: Any) -> Any:
    """Convert a NumPy scalar to Python's, a path to a string, and a collection to a list, so that JSON can hold it."""
    if type(value) is str:  # the common case; `isinstance` would also let NumPy's strings through
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | set | np.ndarray | pl.Series):
        return [plain(item) for item in value]
    return value


def _listed_texts(texts: Iterable[str]) -> list[str]:
    """Return a list or column of documents as a list, after checking that each is a string."""
    values = listed(texts, "texts")
    for position, value in enumerate(values):
        if not isinstance(value, str):
            raise MboeError(f"Text {position} is {value!r:.60}, not a string. Use '' for a document that has no text.")
    return values


def text_column(texts: Iterable[str]) -> pa.Array:
    """Check a list or column of documents, and return it as Arrow strings."""
    if isinstance(texts, pl.Series) and texts.dtype == pl.String and not texts.has_nulls():
        return texts.to_arrow().cast(pa.large_string())
    if isinstance(texts, list):
        with suppress(TypeError, UnicodeError):
            return strings.to_arrow(strings.encoded(texts))
    # UTF-8 cannot encode a lone surrogate, so any are replaced.
    return arrow_strings(list(map(without_surrogates, _listed_texts(texts))))


def one_each(column: Iterable[Any], what: str, count: int, of: str = "text") -> list[Any]:
    """Return a column as a list, after checking that it has one value for each of `count` things.

    `of` is the singular noun for those things in the error message.
    """
    values = listed(column, what)
    if len(values) != count:
        raise MboeError(f"There are {count} {of}s and {len(values)} {what}. Give one for each {of}.")
    return values


def is_null(value: Any) -> bool:
    """Return whether a value is None, or one of the nulls of NumPy and pandas."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and math.isnan(value))


def as_documents(texts: Iterable[str], lang: str | Iterable[str], folder: DataFolder | None = None) -> list[Document]:
    """Return `numbered_documents`, for work that uses polars. A forked process is refused, since it can hang."""
    refuse_if_forked()
    return numbered_documents(texts, lang, folder)


def numbered_documents(texts: Iterable[str], lang: str | Iterable[str], folder: DataFolder | None) -> list[Document]:
    """Make a `Document` of each text, with its position as its id.

    `lang` is one language, or one for each text. If a data `folder` is given, a language may be "auto", and is then
    identified from the text, with a preference for the languages that are built in that folder. A single
    named language is then checked against a sample of the texts, with a warning if it looks wrong.
    """
    checked = list(map(without_surrogates, _listed_texts(texts)))
    # Both turn a tag such as "pt-BR" into its Wikipedia's code. Only the first accepts "auto".
    to_code = code_or_auto if folder else wiki_code
    if isinstance(lang, str):
        codes = [to_code(lang)] * len(checked)
    else:
        codes = list(map(to_code, one_each(lang, "languages", len(checked))))
    documents = [Document(str(position), text, codes[position]) for position, text in enumerate(checked)]
    return list(identified(documents, folder, lang)) if folder else documents


def with_spans(documents: list[Document], spans: Iterable[Any] | None) -> list[Document]:
    """Give each document its list of `spans`, after checking them. With None, return the documents as they are."""
    if spans is None:
        return documents
    lists = one_each(spans, "lists of spans", len(documents))
    return [
        replace(document, spans=checked_spans(None if is_null(given) else given, document.text, f"Text {position}"))
        for position, (document, given) in enumerate(zip(documents, lists, strict=True))
    ]
