"""Users' labels, which people, spreadsheets and other libraries spell in more than one way."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.progress import say, warn
from mboe_core.readers.documents import Document, Label, Layout, as_text, read_table, whole_number
from mboe_train.tasks.task import warn_of_empty_texts

MAX_WARNINGS = 5
MISSING = ("nan", "NaN", "<NA>", "#N/A", "\\N", "NULL", "-100")
MAYBE_MISSING = ("NA", "N/A", "n/a", "None", "null", "?")
INDICATORS = dict.fromkeys(("1", "1.0", "True", "true"), True) | dict.fromkeys(("0", "0.0", "False", "false"), False)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")


def read_labelled(path: Path, layout: Layout) -> list[Document]:
    if not (documents := list(read_table(path, layout, labelled=True))):
        raise MboeError(f"{path} has no rows. Add a row with a text and a label for each document.")
    warn_of_empty_texts(documents, path)
    _check_marks(documents, path)
    return _from_indicators(documents, path)


def _marks_of_missing(names: list[str]) -> dict[str, bool]:
    """The names that other libraries give to an unlabelled row, and whether each is surely one."""
    numbers = {int(number) for name in names if (number := whole_number(name))}
    marks = {name: name in MISSING for name in names if name in MISSING + MAYBE_MISSING}
    for name in names:
        # Beside 0 and 1, or in a scale that goes further down, -1 is a class.
        if whole_number(name) == "-1" and min(numbers) == -1 and max(numbers) not in (0, 1):
            marks[name] = max(numbers) > 1
    return marks


def _may_be_missing(name: str) -> str:
    return f"{name!r} counts as a class. If it marks a missing label, remove its rows."


def _check_marks(documents: list[Document], path: Path) -> None:
    counts = Counter(name for document in documents for name in _names(document))
    for name, is_sure in _marks_of_missing(list(counts)).items():
        if is_sure:
            raise MboeError(
                f"{path} has the label {name!r} {counts[name]:,} times, which marks a missing label. "
                "Remove those rows. If it is a real class, give it another name."
            )
        warn(f"{path}: the label {_may_be_missing(name)}")


def warn_of_labels(documents: list[Document]) -> None:
    """Labels from Python are kept as they are given, since predictions must equal them."""
    names = list(dict.fromkeys(as_text(name) for document in documents for name in _names(document)))
    marks = [f"The label {_may_be_missing(name)}" for name in _marks_of_missing(names)]
    for doubt in islice(chain(marks, _doubts(names)), MAX_WARNINGS):
        warn(doubt)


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
    if all(len(names) == 1 for names in labels):
        say("Each row has one class, yet lists train a model that may give several or none. A plain `label` gives one.")
    return [replace(doc, label=names) for doc, names in zip(documents, labels, strict=True)]


def _names(document: Document) -> list[str]:
    return document.label if isinstance(document.label, list) else [document.label]


def _spellings(names: list[str]) -> dict[str, str]:
    """Each name as it is read. 1.0 is 1 only among whole numbers, since codes such as 250.0 and 250.1 are not."""
    numbers = {name: number for name in names if (number := whole_number(unicodedata.normalize("NFKC", name)))}
    return numbers if len(numbers) == len(names) else {name: unicodedata.normalize("NFC", name) for name in names}


def _doubts(names: list[str]) -> Iterator[str]:
    first: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
        if (other := first.setdefault(whole_number(plain) or plain, name)) != name:
            yield f"The labels {other!r} and {name!r} count as two classes. If they are one, spell them alike."
    words = [name for name in names if not whole_number(name)]
    if len(words) == 1 and len(names) > 2:
        yield f"The label {words[0]!r} is a class among whole numbers. If it marks a missing value, remove its rows."


def spelled_alike(splits: list[list[Document]]) -> list[list[Document]]:
    """Give a label one spelling in all the splits of a task, and warn where two may or may not be the same."""
    written = dict.fromkeys(name for split in splits for document in split for name in _names(document))
    spellings = _spellings(list(written))
    for doubt in islice(_doubts(list(dict.fromkeys(spellings.values()))), MAX_WARNINGS):
        warn(doubt)

    def respelled(document: Document) -> Document:
        names = [spellings[name] for name in _names(document)]
        return replace(document, label=names if isinstance(document.label, list) else names[0])

    return [list(map(respelled, split)) for split in splits]
