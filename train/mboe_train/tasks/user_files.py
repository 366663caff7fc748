"""Make a `Task` from a user's own labelled files, or from the labels' names alone for zero-shot classification.

A `Layout` says how to read a file: its columns, its encoding and its language. The source language is the one that the
model is trained in.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from mboe_core.errors import MboeError
from mboe_core.folder import StrPath, user_path
from mboe_core.languages import language_prefixes, split_language, wiki_code
from mboe_core.readers.documents import Document, Layout, as_text
from mboe_core.readers.records import is_table, read_records, uncompressed_name
from mboe_core.readers.sources import existing, lines_of
from mboe_core.runtime.progress import inform, warn
from mboe_train.tasks.labelled import normalise_labels, read_labelled
from mboe_train.tasks.task import Task, hold_out, most_common_language

# The ways to give the labels of a zero-shot task. See `zero_shot_task`.
Labels = Sequence[str] | Mapping[str, str] | StrPath


def read_test_file(given: str, layout: Layout) -> tuple[Path, list[Document]]:
    """Return the path and the documents of a test file, which is `given` as "test.csv" or as "ja=test.csv".

    The language comes from the file's `lang` column, from that prefix, or else from the layout. If there is no prefix
    and all is read in the layout's language, but the file's name suggests another, the user is told.
    """
    code, name = split_language(given)  # `code` is None if there is no prefix
    if code:
        return Path(name), read_labelled(user_path(name), replace(layout, lang=code))
    documents = read_labelled(user_path(given), layout)
    # Parts of the file's name that look like language codes, as in "test_ja.csv".
    hints = [part for part in re.split(r"[._-]", Path(given).stem) if len(part) == 2 and part in language_prefixes()]
    if hints and hints[-1] != layout.lang and {document.lang for document in documents} == {layout.lang}:
        inform(f"{given} is read as '{layout.lang}'. If it is in another language, write --test {hints[-1]}={given}.")
    return Path(given), documents


def _with_tests(
    splits: list[list[Document]], test_files: Sequence[str], layout: Layout
) -> tuple[list[list[Document]], dict[tuple[str, str], list[Document]]]:
    """Read the test files, and give each label one spelling across them and the other `splits`.

    Return the respelled `splits`, and the test sets by name and language. A file gives one test set for each of its
    languages.
    """
    test_sets: dict[tuple[Path, str], list[Document]] = {}  # by file and language
    for given in dict.fromkeys(test_files):
        file, documents = read_test_file(given, layout)
        for document in documents:
            test_sets.setdefault((file, document.lang), []).append(document)
    respelled = normalise_labels([*splits, *test_sets.values()])

    # Give each test set the shortest name that is unique in its language. The names go into model cards and reports,
    # so they must not reveal the user's folders.
    sets_by_lang = Counter(lang for _, lang in test_sets)
    sets_by_file_name = Counter((file.name, lang) for file, lang in test_sets)
    keys = []
    for number, (file, lang) in enumerate(test_sets, 1):
        name = "test"
        if sets_by_lang[lang] > 1:
            name += f" {file.name}"
        if sets_by_file_name[file.name, lang] > 1:
            name += f" #{number}"
        keys.append((name, lang))
    return respelled[: len(splits)], dict(zip(keys, respelled[len(splits) :], strict=True))


def _task_name(path: Path) -> str:
    """Return the file's name without extensions, and with underscores for what a model's name cannot have.

    That name has only word characters and ".", "+" or "-", and must begin with a word character.
    """
    return re.sub(r"[^\w.+-]+|^\W+", "_", uncompressed_name(path).stem)


def read_user_task(path: Path, layout: Layout, dev_path: Path | None, test_files: Sequence[str]) -> Task:
    """Return the task for the training file at `path`. With no `dev_path`, development data is held out from it."""
    train = read_labelled(path, layout)
    lang = wiki_code(layout.lang) if layout.lang else most_common_language(train)
    # The other files are in the source language by default, and only the training file has sample weights.
    layout = replace(layout, lang=lang, weight_column=None)
    dev = read_labelled(dev_path, layout) if dev_path else []
    (train, dev), tests = _with_tests([train, dev], test_files, layout)
    if not dev:
        train, dev = hold_out(train)
    return Task(_task_name(path), lang, train, dev, tests, is_held_out=not dev_path)


def _read_label_descriptions(path: Path, layout: Layout) -> list[tuple[str, str]]:
    """Return the (label, description) pairs in a file. A missing description is "".

    A table has the column `label`, and may have `description`. Any other file has one label on each line.
    """
    if not is_table(path):
        # `text_column` and `unit` serve only to warn if the first line looks like the header of a table of labels.
        lines = lines_of(existing(path), replace(layout, text_column="label"), unit="label")
        return [(line, "") for line in lines]
    # Each row maps column names to values. `wanted` is the column that the table must have.
    rows = [row for _location, row in read_records(existing(path), layout.encoding, wanted="label")]
    if rows and "description" not in rows[0] and len(rows[0]) > 1:
        warn(f"{path} has no `description` column, only {', '.join(map(repr, rows[0]))}. The labels alone are used.")
    return [(as_text(row["label"]), as_text(row.get("description"))) for row in rows]


def labels_file(labels: Labels) -> Path | None:
    """Return the file that `labels` names, or None if it holds the labels themselves."""
    # A string is a path if it has no comma and ends in an extension.
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and re.fullmatch(r"[^,]*\.\w+", labels)):
        return user_path(labels)
    return None


def zero_shot_task(labels: Labels, layout: Layout, test_files: Sequence[str]) -> Task:
    """Return a zero-shot task, which has labels and any test sets but no training data.

    `labels` is a list of names, a mapping from names to descriptions, a file of either, or one string with commas
    between the names.
    """
    name = "labels"
    if path := labels_file(labels):
        name = _task_name(path)
        pairs = _read_label_descriptions(path, layout)
    elif isinstance(labels, Mapping):
        pairs = [(as_text(label), as_text(text)) for label, text in labels.items()]
    else:
        names = labels.split(",") if isinstance(labels, str) else cast(Sequence[str], labels)
        pairs = [(as_text(label), "") for label in names]
    descriptions: dict[str, str] = {}
    for given_label, given_text in pairs:
        label = given_label.strip()
        text = given_text.strip()
        if not label:
            continue
        if label in descriptions:
            raise MboeError(f"The label {label!r} is given twice. Give each once.")
        # A description starts with its label. If it is empty, training uses the label's name alone.
        descriptions[label] = f"{label}: {text}" if text else ""
    if len(descriptions) < 2:
        raise MboeError(
            f"{labels!r:.200} has {'one' if descriptions else 'no'} label, and a classifier needs two or more. "
            "Write them as sports,politics, or name a file with a `label` column."
        )
    layout = replace(layout, lang=wiki_code(layout.lang or "en"))
    _, tests = _with_tests([], test_files, layout)
    return Task(name, str(layout.lang), train=[], dev=[], tests=tests, descriptions=descriptions)
