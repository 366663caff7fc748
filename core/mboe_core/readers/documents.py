"""A user's document, and how the cells of a row make one."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.languages import AUTO, wiki_code
from mboe_core.qids import is_qid
from mboe_core.readers.decimals import with_numbers
from mboe_core.readers.records import Record, column_name
from mboe_core.runtime.progress import warn_once

Label = Any  # one label, or a list of them
MAX_DOCUMENT_BYTES = 64 << 20
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+|True|False"""
_SURROGATE = re.compile("[\ud800-\udfff]")
# As Python writes a list, a tuple or a set, or as NumPy writes an array, which has no commas.
_WRITTEN_LIST = re.compile(rf"\s*[\[({{]\s*(?:(?:{_ITEM})[\s,]*+)*+[\])}}]\s*")
# Parsing a tag such as jpn_Jpan would cost more than the rest of reading a row.
_wiki_code = lru_cache(1024)(wiki_code)


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    lang: str
    label: Label = None
    entities: list[str] | None = None  # QIDs that take the place of detection
    kept: tuple[str | None, ...] = ()  # its values in the layout's `keep`
    is_identified: bool = False  # whether its language is a guess
    weight: float = 1.0  # in training
    votes: float | None = None  # if it stands for repeated training rows, the sum of their weights


@dataclass(frozen=True)
class Layout:
    """What a file does not say about itself."""

    lang: str | None = None
    text_column: str = "text"
    label_column: str | None = None
    encoding: str | None = "utf-8"  # None for a data set in its own format, which no flag changes
    keep: tuple[str, ...] = ()  # columns that go into the results
    has_entities: bool = True  # whether the column `entities` is used
    may_be_auto: bool = False  # whether the language may be AUTO, which `identified` then settles
    weight_column: str | None = None


def as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    # Tools that meet a missing value turn a column of whole numbers into floats.
    return whole_text(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def whole_number(text: str) -> str | None:
    """`12` for a whole number that is written `12`, `12.0` or `1.2E+01`. A code such as `012` is not one."""
    is_number = re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([Ee]\+[01][0-9])?", text)
    return str(int(float(text))) if is_number and float(text).is_integer() else None


def _written_list(cell: str, where: str) -> list[Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(cell), list):
            return items
    with suppress(ValueError, SyntaxError):
        if _WRITTEN_LIST.fullmatch(cell):
            return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
    raise MboeError(f'{where}: {cell[:60]!r} is not a list. Write it like ["a", "b"], or a;b.')


def _as_list(value: Any, where: str, separators: str = ",;|") -> list[str]:
    """A list, or one in a single cell: in brackets, or between separators."""
    if isinstance(value, str) and (value.lstrip().startswith(("[", "{")) or _WRITTEN_LIST.fullmatch(value)):
        value = _written_list(value, where)
    elif isinstance(value, str):
        value = re.split(f"[{separators}]", value)
    items = value if isinstance(value, list) else [value]
    return [name for item in items if (name := _name(item, where))]


def _name(value: Any, where: str) -> str:
    if isinstance(value, list | dict):
        raise MboeError(f"{where}: {value!r:.60} is not a label or a QID. Give each as text or as a number.")
    return as_text(value).strip()


def checked_entities(qids: Iterable[Any], where: str) -> list[str]:
    given = [str(qid).strip() for qid in qids]
    if bad := [qid for qid in given if not is_qid(qid.upper())]:
        raise MboeError(f"{where}: {bad[0]!r} is not a QID. `entities` takes a list of them, such as Q17 and Q312.")
    return [qid.upper() for qid in given]


def _label(row: Mapping[str, Any], layout: Layout, where: str) -> Label:
    names = [column_name(layout.label_column)] if layout.label_column else ["label", "labels"]
    name = next((name for name in names if name in row), None)
    if name is None:
        fix = "Call it `label`, or `labels` for a list, or name it with --label-column."
        raise MboeError(
            f"{where} has no '{names[0]}' column, only {', '.join(map(repr, row))}. "
            + (fix if layout.encoding else "Rename the column.")
        )
    value = row[name]
    if isinstance(value, str) and value.lstrip().startswith("{") and ":" in value:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(re.sub(r":\s*(true|false)\b", lambda truth: truth[0].title(), value.strip()))
    if isinstance(value, dict) and all(isinstance(share, int | float | None) for share in value.values()):
        # As spaCy writes its categories.
        return [as_text(name).strip() for name, share in value.items() if (share or 0) >= 0.5]
    if isinstance(value, str) and value.count("__label__") > 1:
        raise MboeError(
            f"{where}: {value[:60]!r} is several labels of fastText. Write them as a;b, in a column `labels`."
        )
    is_written = isinstance(value, str) and value.lstrip().startswith("[") and _WRITTEN_LIST.fullmatch(value)
    if name == "labels" or isinstance(value, list) or is_written:
        return _as_list(value, where)
    if not (label := _name(value, where)):
        raise MboeError(f"{where} has no label. Give it one, or remove the row.")
    return label


def checked_weight(value: Any, where: str) -> float:
    with suppress(ValueError, TypeError):
        if 0 <= (weight := float(value)) < float("inf"):
            return weight
    raise MboeError(f"{where}: {value!r:.40} is not a weight. Give a number of 0 or more, such as 1 or 0.5.")


def language(given: Any, layout: Layout, where: object) -> str:
    if not (name := as_text(given).strip() or layout.lang):
        auto = " or --lang auto" if layout.may_be_auto else ""
        raise MboeError(f"{where} has no language. Give --lang, as in --lang ja{auto}, or a `lang` column in a table.")
    try:
        return AUTO if layout.may_be_auto and name.lower() == AUTO else _wiki_code(name)
    except MboeError as error:
        raise MboeError(f"{where}: {error}") from None


def _kept(value: Any) -> str | None:
    """Every kept column is text, since a later row may have a value of another type."""
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None or value != value else whole_text(str(value))


def whole_text(text: str) -> str:
    """JSON can hold half of an emoji, which UTF-8 cannot. U+FFFD takes its place, so offsets stay as they are."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def check_kept(record: Record, layout: Layout) -> None:
    where, row = record
    if missing := [
        name for name in map(column_name, filter(None, (*layout.keep, layout.weight_column))) if name not in row
    ]:
        raise MboeError(f"{where} has no column '{missing[0]}', only {', '.join(map(repr, row))}. Name one of those.")


def as_document(record: Record, default_id: str, layout: Layout, labelled: bool) -> Document:
    where, row = record
    text = row[column_name(layout.text_column)]
    if isinstance(text, list | dict | bytes):
        raise MboeError(f"{where}: the text is a {type(text).__name__}. Give each document as one string.")
    # A table cannot tell an empty cell from a missing value. A document with no entities has [].
    qids = row.get("entities") if layout.has_entities else None
    qids = None if isinstance(qids, str | float) and not as_text(qids).strip() else qids
    if isinstance(qids, dict):
        warn_once("The column `entities` holds objects, as a tweet's does, and no lists of QIDs. It is not used.")
        qids = None
    return Document(
        as_text(row.get("id")).strip() or default_id,
        as_text(text),
        language(row.get("lang"), layout, where),
        _label(row, layout, where) if labelled else None,
        None if qids is None else checked_entities(_as_list(qids, where, r",;|\s"), where),
        tuple(_kept(row.get(column_name(name))) for name in layout.keep),
    )


def _weights(records: list[Record], column: str) -> list[float]:
    cells = [(where, row.get(column_name(column))) for where, row in records]
    return [checked_weight(value, where) for (where, _), value in zip(cells, with_numbers(cells), strict=True)]


def _unweighted(records: Iterable[Record], layout: Layout, labelled: bool, id_prefix: str) -> Iterator[Document]:
    for position, record in enumerate(records):
        if position == 0:
            check_kept(record, layout)
        yield as_document(record, f"{id_prefix}{position}", layout, labelled)


def from_records(records: Iterable[Record], layout: Layout, labelled: bool, id_prefix: str = "") -> Iterator[Document]:
    """Make a document of each row.

    A table with weights is read whole first, because the whole column decides whether a comma is a decimal mark.
    """
    if not layout.weight_column:
        yield from _unweighted(records, layout, labelled, id_prefix)
        return
    rows = list(records)
    documents = list(_unweighted(rows, layout, labelled, id_prefix))
    for document, weight in zip(documents, _weights(rows, layout.weight_column), strict=True):
        yield replace(document, weight=weight)
