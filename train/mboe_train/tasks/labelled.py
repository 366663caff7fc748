"""Users' labels, which people, spreadsheets and other libraries spell in more than one way."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document, Label, Layout, as_text, whole_number
from mboe_core.readers.sources import read_table
from mboe_core.runtime.progress import say, warn
from mboe_train.model.labels import class_sizes, names_in
from mboe_train.tasks.task import warn_of_empty_texts

MAX_WARNINGS = 5
MISSING = ("nan", "NaN", "<NA>", "#N/A", "\\N", "NULL", "-100")
MAYBE_MISSING = ("NA", "N/A", "n/a", "None", "null", "?")
INDICATORS = dict.fromkeys(("1", "1.0", "True", "true"), True) | dict.fromkeys(("0", "0.0", "False", "false"), False)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
# A separator is a run of signs, one sign, a short word such as "and", a token such as [SEP], or a letter such as 和.
_SEPARATORS = tuple(map(re.compile, (r"[\W_]+", r"[\W_]", r" [^\W_]{1,3} ", r"[<\[]\w+[>\]]", r"[\u3040-\u9fff]")))
# A longer label is free text, in a column that was taken for the labels.
LONGEST_JOINED_LABEL = 1000


def read_labelled(path: Path, layout: Layout) -> list[Document]:
    if not (documents := list(read_table(path, layout, labelled=True))):
        raise MboeError(f"{path} has no rows. Add a row with a text and a label for each document.")
    warn_of_empty_texts(documents, path)
    sizes = class_sizes(document.label for document in documents)
    if marks := _marks_of_missing(list(sizes)):
        raise MboeError(
            f"{path} has the label {marks[0]!r} {sizes[marks[0]]:,} times, which marks a missing label. "
            "Remove those rows. If it is a real class, give it another name."
        )
    return _from_indicators(documents, path)


def _marks_of_missing(names: list[str]) -> list[str]:
    """The names that other libraries give to an unlabelled row."""
    numbers = [int(number) for name in names if (number := whole_number(name))]
    # Beside 0 and 1, or in a scale that goes further down, -1 is a class.
    is_minus_one_missing = bool(numbers) and min(numbers) == -1 and max(numbers) > 1
    return [name for name in names if name in MISSING or (is_minus_one_missing and whole_number(name) == "-1")]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _separator_in(name: str, known: set[str]) -> str | None:
    """Return the separator by which a label is other labels joined together, if it is. `known` are folded."""
    if len(name) > LONGEST_JOINED_LABEL or _NUMBER.fullmatch(name):
        return None
    for separator in dict.fromkeys(found for pattern in _SEPARATORS for found in pattern.findall(name)):
        parts = [_folded(part) for part in name.strip("{}[]()").split(separator) if part.strip()]
        if len(parts) > 1 and known.issuperset(parts):
            return str(separator.strip() or separator)
    return None


def _joined_label_warnings(names: list[str]) -> list[str]:
    """Return a warning for each separator that seems to join labels."""
    known = {_folded(name) for name in names}
    by_separator: dict[str, list[str]] = {}
    for name in names:
        if separator := _separator_in(name, known):
            by_separator.setdefault(separator, []).append(name)
    return [
        f"The label {joined[0]!r} is other labels joined by {separator!r}, and counts as a class of its own"
        f"{f', as do {len(joined) - 1:,} more like it' if len(joined) > 1 else ''}. "
        "If a document has several labels, write them as a;b in a column `labels`, or in Python as a list."
        for separator, joined in by_separator.items()
    ]


def _warn_of_names(names: list[str]) -> None:
    """Warn of labels that look missing, joined together, or like another."""
    missing = _marks_of_missing(names) + [name for name in names if name in MAYBE_MISSING]
    warnings = [
        f"The label {name!r} counts as a class. If it marks a missing label, remove its rows." for name in missing
    ]
    warnings += _joined_label_warnings(names)
    first: dict[str, str] = {}
    for name in names:
        plain = _folded(name)
        if (other := first.setdefault(whole_number(plain) or plain, name)) != name:
            warnings.append(
                f"The labels {other!r} and {name!r} count as two classes. If they are one, spell them alike."
            )
    for warning in warnings[:MAX_WARNINGS]:
        warn(warning)


def warn_of_labels(documents: list[Document]) -> None:
    """Labels from Python are kept as they are given, since predictions must equal them."""
    _warn_of_names(list(dict.fromkeys(map(as_text, class_sizes(document.label for document in documents)))))


def is_matrix(labels: Sequence[Label]) -> bool:
    """Whether lists hold a value for each class, such as [1, 0, -1] or [0.9, 0.1], in place of the classes' names."""
    if not labels or not all(isinstance(label, list) for label in labels):
        return False
    rows = [[as_text(value) for value in label] for label in labels]
    values = {value for row in rows for value in row} - INDICATORS.keys() - {""}
    if not all(_NUMBER.fullmatch(value) for value in values):
        return False
    is_rectangle = all(len(row) == len(rows[0]) > 1 for row in rows)
    # With three classes or more, a row of marks has one of them twice.
    marks = ([value for value in row if value in INDICATORS] for row in rows)
    repeating = sum(len(set(row)) < len(row) for row in marks)
    return (is_rectangle and all(abs(float(value)) <= 1 for value in values)) or 2 * repeating > len(rows)


def _from_indicators(documents: list[Document], path: Path) -> list[Document]:
    """Rows such as [1, 0, 0] have a place for each class, which is then named by its position."""
    if not is_matrix([document.label for document in documents]):
        return documents
    width = max(len(document.label) for document in documents)
    for document in documents:
        if len(document.label) < width or not set(document.label) <= INDICATORS.keys():
            raise MboeError(
                f"{path} has a value for each of {width} classes, and document {document.id} has "
                f"[{', '.join(document.label):.60}]. Give each class a 0 or a 1, or list the classes' names."
            )
    say(f"{path} has a 0 or a 1 for each of {width} classes. They are named 0 to {width - 1}, by their position.")
    labels = [[str(at) for at, mark in enumerate(doc.label) if INDICATORS[mark]] for doc in documents]
    return [replace(doc, label=names) for doc, names in zip(documents, labels, strict=True)]


def _spellings(names: list[str]) -> dict[str, str]:
    """Each name as it is read. 1.0 is 1 only among whole numbers, since codes such as 250.0 and 250.1 are not."""
    numbers = {name: number for name in names if (number := whole_number(unicodedata.normalize("NFKC", name)))}
    return numbers if len(numbers) == len(names) else {name: unicodedata.normalize("NFC", name) for name in names}


def spelled_alike(splits: list[list[Document]]) -> list[list[Document]]:
    """Give a label one spelling in all the splits of a task, and warn where two may or may not be the same."""
    spellings = _spellings(list(class_sizes(document.label for split in splits for document in split)))
    _warn_of_names(list(dict.fromkeys(spellings.values())))

    def respelled(document: Document) -> Document:
        names = [spellings[name] for name in names_in(document.label)]
        return replace(document, label=names if isinstance(document.label, list) else names[0])

    return [list(map(respelled, split)) for split in splits]
