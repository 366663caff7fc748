"""Read users' labelled files, and check and normalise their labels.

People, spreadsheets and other libraries write labels in many ways. This module deals with markers of a missing label
("NaN"), several labels joined into one ("sport|politics"), different spellings of one label ("1" and "1.0"), and
multi-hot indicator rows ([1, 0, 0]). A name is one class's name, and a document's label is a name or a list of names.

`class_sizes` counts the documents that have each name. `whole_number` gives the string "12" for "12" or "12.0", and
None for text that is not a whole number.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.documents import Document, Label, Layout, as_text, whole_number
from mboe_core.readers.sources import read_table
from mboe_core.runtime.progress import inform, warn
from mboe_train.model.labels import class_sizes, names_in
from mboe_train.tasks.task import warn_of_empty_texts

MAX_WARNINGS = 5
# Labels that always mark a missing value, and labels that may do so or may be a real class.
MISSING = ("nan", "NaN", "<NA>", "#N/A", "\\N", "NULL", "-100")
MAYBE_MISSING = ("NA", "N/A", "n/a", "None", "null", "?")
# The values of a multi-hot row, each with whether it says that the class applies.
INDICATORS = dict.fromkeys(("1", "1.0", "True", "true"), True) | dict.fromkeys(("0", "0.0", "False", "false"), False)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
# What may join two labels: a run of punctuation or spaces, one such character, a short word such as "and", a token
# such as [SEP], or a Chinese or Japanese character such as 和.
_SEPARATORS = tuple(map(re.compile, (r"[\W_]+", r"[\W_]", r" [^\W_]{1,3} ", r"[<\[]\w+[>\]]", r"[\u3040-\u9fff]")))
# A longer label is not searched for separators. It is free text, in a column that was mistaken for the labels.
LONGEST_JOINED_LABEL = 1000


def read_labelled(path: Path, layout: Layout) -> list[Document]:
    """Read a table of labelled documents, whose columns `layout` names. Refuse an empty table, and missing labels.

    Multi-hot labels, such as [1, 0, 1], are turned into lists of names.
    """
    if not (documents := list(read_table(path, layout, labelled=True))):
        raise MboeError(f"{path} has no rows. Add a row with a text and a label for each document.")
    warn_of_empty_texts(documents, path)
    sizes = class_sizes(document.label for document in documents)
    if markers := _missing_value_markers(list(sizes)):
        raise MboeError(
            f"{path} has the label {markers[0]!r} {sizes[markers[0]]:,} times, which marks a missing label. "
            "Remove those rows. If it is a real class, give it another name."
        )
    return _decode_indicator_rows(documents, path)


def _missing_value_markers(names: list[str]) -> list[str]:
    """Return the names that other libraries use for an unlabelled row, such as "NaN", "-100" and sometimes "-1"."""
    numbers = [int(number) for name in names if (number := whole_number(name))]
    # -1 marks a missing label only below classes that count up past 1. Otherwise it is a class, as in a sentiment
    # scale of -1, 0 and 1, or one that goes further down.
    is_minus_one_missing = bool(numbers) and min(numbers) == -1 and max(numbers) > 1
    return [name for name in names if name in MISSING or (is_minus_one_missing and whole_number(name) == "-1")]


def _folded(name: str) -> str:
    """Return the name for loose comparison, which ignores Unicode variants, case, spacing and a final stop."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _separator_in(name: str, known: set[str]) -> str | None:
    """Return the separator if `name` is several other labels joined together, or else None.

    `known` has the `_folded` names of all the labels.
    """
    if len(name) > LONGEST_JOINED_LABEL or _NUMBER.fullmatch(name):
        return None
    separators = [found for pattern in _SEPARATORS for found in pattern.findall(name)]
    for separator in dict.fromkeys(separators):
        # Brackets around the whole name, as in "[a, b]", belong to no part.
        parts = [_folded(part) for part in name.strip("{}[]()").split(separator) if part.strip()]
        if len(parts) > 1 and known.issuperset(parts):
            return str(separator.strip() or separator)  # without its spaces, unless it has nothing else
    return None


def _joined_label_warnings(names: list[str]) -> list[str]:
    """Return a warning for each separator that seems to join labels."""
    known = {_folded(name) for name in names}
    by_separator: dict[str, list[str]] = {}
    for name in names:
        if separator := _separator_in(name, known):
            by_separator.setdefault(separator, []).append(name)
    warnings = []
    for separator, joined in by_separator.items():
        others = f", as do {len(joined) - 1:,} more like it" if len(joined) > 1 else ""
        warnings.append(
            f"The label {joined[0]!r} is other labels joined by {separator!r}, and counts as a class of its own"
            f"{others}. "
            "If a document has several labels, write them as a;b in a column `labels`, or in Python as a list."
        )
    return warnings


def _warn_of_suspicious_names(names: list[str]) -> None:
    """Warn of labels that look like a missing value, like several labels joined, or like a variant of another."""
    missing = _missing_value_markers(names) + [name for name in names if name in MAYBE_MISSING]
    warnings = [
        f"The label {name!r} counts as a class. If it marks a missing label, remove its rows." for name in missing
    ]
    warnings += _joined_label_warnings(names)
    # Two names are variants if they are equal when folded, or are the same whole number, as "1" and "1.0" are.
    first_spellings: dict[str, str] = {}
    for name in names:
        folded = _folded(name)
        earlier = first_spellings.setdefault(whole_number(folded) or folded, name)
        if earlier != name:
            warnings.append(
                f"The labels {earlier!r} and {name!r} count as two classes. If they are one, spell them alike."
            )
    for warning in warnings[:MAX_WARNINGS]:
        warn(warning)


def warn_of_labels(documents: list[Document]) -> None:
    """Warn of suspicious labels among documents that were passed in from Python.

    Such labels are never respelled, since predictions must equal the values that the caller gave.
    """
    classes = class_sizes(document.label for document in documents)
    _warn_of_suspicious_names(list(dict.fromkeys(map(as_text, classes))))


def is_matrix(labels: Sequence[Label]) -> bool:
    """Return whether the labels look like rows of a matrix with a value for each class, and not like lists of names.

    Examples are [1, 0, -1] and [0.9, 0.1]. All the values must be numbers, indicators or blank. In addition, either
    the rows have one length (two or more) and values from -1 to 1, or most rows repeat an indicator.
    """
    if not labels or not all(isinstance(label, list) for label in labels):
        return False
    rows = [[as_text(value) for value in label] for label in labels]
    other_values = {value for row in rows for value in row} - INDICATORS.keys() - {""}
    if not all(_NUMBER.fullmatch(value) for value in other_values):
        return False
    is_rectangle = all(len(row) == len(rows[0]) > 1 for row in rows)
    if is_rectangle and all(abs(float(value)) <= 1 for value in other_values):
        return True
    # With three classes or more, a multi-hot row must repeat 0 or 1. A list of names has no reason to repeat one.
    indicator_rows = ([value for value in row if value in INDICATORS] for row in rows)
    rows_with_repeats = sum(len(set(row)) < len(row) for row in indicator_rows)
    return 2 * rows_with_repeats > len(rows)


def _decode_indicator_rows(documents: list[Document], path: Path) -> list[Document]:
    """Turn multi-hot labels into lists of names, such as [1, 0, 1] into ["0", "2"]. Other labels are unchanged."""
    if not is_matrix([document.label for document in documents]):
        return documents
    width = max(len(document.label) for document in documents)
    for document in documents:
        if len(document.label) < width or not set(document.label) <= INDICATORS.keys():
            raise MboeError(
                f"{path} has a value for each of {width} classes, and document {document.id} has "
                f"[{', '.join(document.label):.60}]. Give each class a 0 or a 1, or list the classes' names."
            )
    inform(f"{path} has a 0 or a 1 for each of {width} classes. They are named 0 to {width - 1}, by their position.")
    decoded = []
    for document in documents:
        names = [str(position) for position, value in enumerate(document.label) if INDICATORS[value]]
        decoded.append(replace(document, label=names))
    return decoded


def _normalised_spellings(names: list[str]) -> dict[str, str]:
    """Map each name to its normal spelling, in Unicode's NFC.

    If all the names are whole numbers, "1.0" also becomes "1". Otherwise it does not, since among codes such as 250.0
    and 250.1 the decimal matters.
    """
    numbers = {name: number for name in names if (number := whole_number(unicodedata.normalize("NFKC", name)))}
    return numbers if len(numbers) == len(names) else {name: unicodedata.normalize("NFC", name) for name in names}


def normalise_labels(splits: list[list[Document]]) -> list[list[Document]]:
    """Return the splits with each label spelled one way in all of them, and warn of labels that look suspicious."""
    spellings = _normalised_spellings(list(class_sizes(document.label for split in splits for document in split)))
    _warn_of_suspicious_names(list(dict.fromkeys(spellings.values())))

    def respelled(document: Document) -> Document:
        names = [spellings[name] for name in names_in(document.label)]
        return replace(document, label=names if isinstance(document.label, list) else names[0])

    return [list(map(respelled, split)) for split in splits]
