"""The columns that Python callers pass."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import code_or_auto, wiki_code
from mboe_core.native.frames import texts_of
from mboe_core.readers.documents import Document, whole_text
from mboe_core.readers.identifying import identified
from mboe_core.runtime.machine import refuse_if_forked


def listed(column: Iterable[Any], what: str) -> list[Any]:
    """A list, or a pandas, polars, NumPy or Arrow column, as a list of Python's own values."""
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise MboeError(f"A list of {what} is needed, and this is a single one. Put it in a list.")
    if hasattr(column, "columns") or isinstance(column, Mapping):
        raise MboeError(f"A column of {what} is needed, and this is a whole table. Pass one column, as in table[name].")
    return [plain(value) for value in (column.to_pylist() if hasattr(column, "to_pylist") else column)]


def plain(value: Any) -> Any:
    """NumPy's scalars and arrays, paths and other collections, as what JSON can hold."""
    if type(value) is str:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return [plain(item) for item in value] if isinstance(value, list | tuple | set | np.ndarray | pl.Series) else value


def text_column(texts: Iterable[str]) -> pa.Array:
    """Check a list or column of documents, and return it as Arrow strings."""
    values = listed(texts, "texts")
    for position, value in enumerate(values):
        if not isinstance(value, str):
            raise MboeError(f"Text {position} is {value!r:.60}, not a string. Use '' for a document that has no text.")
    try:
        return texts_of(values)
    except UnicodeError:
        return texts_of(list(map(whole_text, values)))


def one_each(column: Iterable[Any], what: str, count: int, of: str = "text") -> list[Any]:
    if len(values := listed(column, what)) != count:
        raise MboeError(f"There are {count} {of}s and {len(values)} {what}. Give one for each {of}.")
    return values


def as_documents(texts: Iterable[str], lang: str | Iterable[str], folder: DataFolder | None = None) -> list[Document]:
    """`lang` is one language, or one for each text. With a `folder` it may be AUTO. A text's id is its position."""
    refuse_if_forked()
    strings = text_column(texts).to_pylist()
    code = code_or_auto if folder else wiki_code
    if isinstance(lang, str):
        codes = [code(lang)] * len(strings)
    else:
        codes = list(map(code, one_each(lang, "languages", len(strings))))
    documents = [Document(str(at), text, codes[at]) for at, text in enumerate(strings)]
    return list(identified(documents, folder, lang)) if folder else documents
