"""A user's document, and how the cells of a table's row become one.

A `Record` is a pair `(where, row)`. `where` locates the row in error messages, as in "news.csv, line 3", and `row` maps
lower-case column names to values. A *QID* is a Wikidata id, such as Q17. A *labelled* table has a class label for each
document, as for training.
"""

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
from mboe_core.readers.spans import GivenSpan, checked_spans
from mboe_core.runtime.progress import warn_once

Label = Any  # one label, or a list of them
MAX_DOCUMENT_BYTES = 64 << 20
# A quoted string, a number or a boolean, as Python writes it.
_LIST_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+|True|False"""
_SURROGATE = re.compile("[\ud800-\udfff]")
# A list, a tuple or a set as Python writes it, or an array as NumPy writes it, which is without commas.
_BRACKETED_LIST = re.compile(rf"\s*[\[({{]\s*(?:(?:{_LIST_ITEM})[\s,]*+)*+[\])}}]\s*")
# Parsing a tag such as jpn_Jpan would cost more than the rest of reading a row.
_cached_wiki_code = lru_cache(1024)(wiki_code)


@dataclass(frozen=True)
class Document:
    """One text to annotate, classify or train on, with what the user's input says about it."""

    id: str
    text: str
    lang: str  # a Wikipedia's code, or AUTO until the language has been identified
    label: Label = None
    entities: list[str] | None = None  # QIDs that the user gives, which are used instead of detecting entities
    kept: tuple[str | None, ...] = ()  # the document's values in the columns that `Layout.keep` names
    is_identified: bool = False  # whether `lang` was guessed from the text
    weight: float = 1.0  # the sample weight in training
    votes: float | None = None  # if duplicate training rows were merged into this one, the sum of their weights
    spans: tuple[GivenSpan, ...] | None = None  # those that the user gives, which are linked instead of any others
    is_cell: bool = False  # whether the text is one name in a column, whose other cells are its context

    @property
    def has_given_spans(self) -> bool:
        """Whether the user says what to link in it."""
        return self.is_cell or self.spans is not None


@dataclass(frozen=True)
class Layout:
    """How to read an input file: what its columns mean, and what it does not state itself. Flags set most of this."""

    lang: str | None = None  # for the documents that have no `lang` of their own
    text_column: str = "text"
    label_column: str | None = None
    encoding: str | None = "utf-8"  # None for a data set with a fixed format, whose errors suggest no flags
    keep: tuple[str, ...] = ()  # the columns to copy into the results
    has_entities: bool = True  # whether the column `entities` is used
    may_be_auto: bool = False  # whether the language may be AUTO, which `identifying.py` then resolves
    weight_column: str | None = None
    spans_column: str | None = None
    keeps_blank_cells: bool = False  # whether the results must line up with the rows of a table that has one column

    @property
    def needed_columns(self) -> list[str]:
        """The columns that the flags name, beside the text's and the label's."""
        return [name for name in (*self.keep, self.weight_column, self.spans_column) if name]


def as_text(value: Any) -> str:
    """Return a cell's value as a string. A missing value becomes "", and a float such as 12.0 becomes "12"."""
    if value is None or value != value:  # Only NaN differs from itself.
        return ""
    # Tools such as pandas turn a column of whole numbers into floats when it has a missing value.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return without_surrogates(str(value))


def whole_number(text: str) -> str | None:
    """Return "12" for a whole number that is written `12`, `12.0` or `1.2E+01`, and None for any other text.

    A code with a leading zero, such as `012`, does not count as a number.
    """
    # The integer part has at most 15 digits, which a float holds exactly.
    is_number = re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([Ee]\+[01][0-9])?", text)
    return str(int(float(text))) if is_number and float(text).is_integer() else None


def _parse_bracketed_list(cell: str, where: str) -> list[Any]:
    """Parse a cell that holds a list as JSON, Python or NumPy writes it, or raise an error."""
    with suppress(ValueError, RecursionError):
        items = json.loads(cell)
        if isinstance(items, list):
            return items
    with suppress(ValueError, SyntaxError):
        if _BRACKETED_LIST.fullmatch(cell):
            return [ast.literal_eval(item) for item in re.findall(_LIST_ITEM, cell)]
    raise MboeError(f'{where}: {cell[:60]!r} is not a list. Write it like ["a", "b"], or a;b.')


def _as_list(value: Any, where: str, separators: str = ",;|") -> list[str]:
    """Return a cell's items as stripped, non-empty strings.

    The cell may be a list, a single value, or a string with its items in brackets or between `separators`.
    """
    if isinstance(value, str) and (value.lstrip().startswith(("[", "{")) or _BRACKETED_LIST.fullmatch(value)):
        value = _parse_bracketed_list(value, where)
    elif isinstance(value, str):
        value = re.split(f"[{separators}]", value)
    items = value if isinstance(value, list) else [value]
    names = [_scalar_text(item, where) for item in items]
    return [name for name in names if name]


def _scalar_text(value: Any, where: str) -> str:
    """Return one label or QID as stripped text, and refuse a list or an object in its place."""
    if isinstance(value, list | dict):
        raise MboeError(f"{where}: {value!r:.60} is not a label or a QID. Give each as text or as a number.")
    return as_text(value).strip()


def checked_entities(qids: Iterable[Any], where: str) -> list[str]:
    """Return the QIDs stripped and in upper case, or raise an error for the first value that is not one."""
    stripped = [str(qid).strip() for qid in qids]
    if bad := [qid for qid in stripped if not is_qid(qid.upper())]:
        raise MboeError(f"{where}: {bad[0]!r} is not a QID. `entities` takes a list of them, such as Q17 and Q312.")
    return [qid.upper() for qid in stripped]


def _label_column(row: Mapping[str, Any], layout: Layout, where: str) -> str:
    """Return the name of a row's label column: the one that the layout names, or else `label` or `labels`."""
    names = [column_name(layout.label_column)] if layout.label_column else ["label", "labels"]
    for name in names:
        if name in row:
            return name
    # An encoding of None marks a data set with a fixed format, to which no flag applies.
    if layout.encoding:
        fix = "Call it `label`, or `labels` for a list, or name it with --label-column."
    else:
        fix = "Rename the column."
    raise MboeError(f"{where} has no '{names[0]}' column, only {', '.join(map(repr, row))}. {fix}")


def _parse_dictionary(cell: str) -> Any:
    """Parse a dictionary that is written as JSON or as Python. Return the cell unchanged if it cannot be parsed."""
    with_python_booleans = re.sub(r":\s*(true|false)\b", lambda match: match[0].title(), cell.strip())
    try:
        return ast.literal_eval(with_python_booleans)
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return cell


def _read_label(row: Mapping[str, Any], layout: Layout, where: str) -> Label:
    """Return a row's label as a string, or its labels as a list of strings.

    The result is a list if the column is `labels`, or if the cell holds a list or a dictionary of scores by label.
    A dictionary gives the labels that score 0.5 or more.
    """
    column = _label_column(row, layout, where)
    value = row[column]
    if isinstance(value, str) and value.lstrip().startswith("{") and ":" in value:
        value = _parse_dictionary(value)
    if isinstance(value, dict) and all(isinstance(score, int | float | None) for score in value.values()):
        # spaCy writes its categories this way, as in {"sports": 1.0, "politics": 0.0}.
        return [as_text(name).strip() for name, score in value.items() if (score or 0) >= 0.5]
    if isinstance(value, str) and value.count("__label__") > 1:
        raise MboeError(
            f"{where}: {value[:60]!r} is several labels of fastText. Write them as a;b, in a column `labels`."
        )
    is_bracketed_list = isinstance(value, str) and value.lstrip().startswith("[") and _BRACKETED_LIST.fullmatch(value)
    if column == "labels" or isinstance(value, list) or is_bracketed_list:
        return _as_list(value, where)
    label = _scalar_text(value, where)
    if not label:
        raise MboeError(f"{where} has no label. Give it one, or remove the row.")
    return label


def checked_weight(value: Any, where: str) -> float:
    """Return a sample weight as a float, or raise an error unless it is a finite number of 0 or more."""
    with suppress(ValueError, TypeError):
        weight = float(value)
        if 0 <= weight < float("inf"):
            return weight
    raise MboeError(f"{where}: {value!r:.40} is not a weight. Give a number of 0 or more, such as 1 or 0.5.")


def language(given: Any, layout: Layout, where: object) -> str:
    """Return a document's Wikipedia code, from its own `lang` cell (`given`) or else from the layout.

    The result may be AUTO if the layout allows that.
    """
    name = as_text(given).strip() or layout.lang
    if not name:
        auto = " or --lang auto" if layout.may_be_auto else ""
        raise MboeError(f"{where} has no language. Give --lang, as in --lang ja{auto}, or a `lang` column in a table.")
    try:
        return AUTO if layout.may_be_auto and name.lower() == AUTO else _cached_wiki_code(name)
    except MboeError as error:
        raise MboeError(f"{where}: {error}") from None


def _kept_value(value: Any) -> str | None:
    """Return a cell that is copied into the results as text, or None if it is missing or NaN.

    Every kept column is text, since its type may change from row to row. A list, a dictionary or a boolean is written
    as JSON. NaN is found by `value != value`.
    """
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None or value != value else without_surrogates(str(value))


def without_surrogates(text: str) -> str:
    """Replace each lone surrogate with U+FFFD, one for one, so that character offsets stay as they are.

    JSON can hold a surrogate, such as half of an emoji, but UTF-8 cannot encode one.
    """
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def check_kept(record: Record, layout: Layout) -> None:
    """Raise an error if a row lacks one of the layout's `needed_columns`."""
    where, row = record
    needed = [column_name(name) for name in layout.needed_columns]
    missing = [name for name in needed if name not in row]
    if missing:
        raise MboeError(f"{where} has no column '{missing[0]}', only {', '.join(map(repr, row))}. Name one of those.")


def _entities_cell(row: Mapping[str, Any], layout: Layout) -> Any:
    """Return a row's `entities` cell, still unparsed, or None if the row gives no entities."""
    if not layout.has_entities:
        return None
    cell = row.get("entities")
    # A table cannot tell an empty cell from a missing value, so both count as missing. To give no entities, write [].
    if isinstance(cell, str | float) and not as_text(cell).strip():
        return None
    if isinstance(cell, dict):
        warn_once("The column `entities` holds objects, as a tweet's does, and no lists of QIDs. It is not used.")
        return None
    return cell


def as_document(record: Record, default_id: str, layout: Layout, labelled: bool) -> Document:
    """Make a document of one row. `default_id` is used if the row has no `id`. The sample weight is not read here."""
    where, row = record
    text = row[column_name(layout.text_column)]
    if isinstance(text, list | dict | bytes):
        raise MboeError(f"{where}: the text is a {type(text).__name__}. Give each document as one string.")
    qids = _entities_cell(row, layout)
    spans = (
        checked_spans(row.get(column_name(layout.spans_column)), as_text(text), where) if layout.spans_column else None
    )
    return Document(
        id=as_text(row.get("id")).strip() or default_id,
        text=as_text(text),
        lang=language(row.get("lang"), layout, where),
        label=_read_label(row, layout, where) if labelled else None,
        entities=None if qids is None else checked_entities(_as_list(qids, where, separators=r",;|\s"), where),
        kept=tuple(_kept_value(row.get(column_name(name))) for name in layout.keep),
        spans=spans,
    )


def _sample_weights(records: list[Record], column: str) -> list[float]:
    """Return each row's sample weight from `column`, which may be written with decimal points or decimal commas."""
    cells = [(where, row.get(column_name(column))) for where, row in records]
    numbers = with_numbers(cells)  # Each string that is a number becomes a float, and other values stay as they are.
    return [checked_weight(number, where) for (where, _), number in zip(records, numbers, strict=True)]


def _unweighted_documents(
    records: Iterable[Record], layout: Layout, labelled: bool, id_prefix: str
) -> Iterator[Document]:
    """Yield a document for each row, with the default weight. The first row is checked for the layout's columns."""
    for position, record in enumerate(records):
        if position == 0:
            check_kept(record, layout)
        yield as_document(record, f"{id_prefix}{position}", layout, labelled)


def from_records(records: Iterable[Record], layout: Layout, labelled: bool, id_prefix: str = "") -> Iterator[Document]:
    """Yield a document for each row. A row without an `id` gets `id_prefix` and its position.

    A table with weights is read whole first, because the whole column decides whether a comma is a decimal mark.
    """
    if not layout.weight_column:
        yield from _unweighted_documents(records, layout, labelled, id_prefix)
        return
    rows = list(records)
    documents = list(_unweighted_documents(rows, layout, labelled, id_prefix))
    for document, weight in zip(documents, _sample_weights(rows, layout.weight_column), strict=True):
        yield replace(document, weight=weight)
