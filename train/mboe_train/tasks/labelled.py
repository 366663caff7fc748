"""Labelled tables, whose labels people and spreadsheets spell in more than one way."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.progress import warn
from mboe_core.readers.documents import Document, Layout, read_table, whole_number
from mboe_train.tasks.task import warn_of_empty_texts

MAX_WARNINGS = 5


def read_labelled(path: Path, layout: Layout) -> list[Document]:
    if not (documents := list(read_table(path, layout, labelled=True))):
        raise MboeError(f"{path} has no rows. Add a row with a text and a label for each document.")
    warn_of_empty_texts(documents, path)
    return documents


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
