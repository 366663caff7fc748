"""A user's own labelled files."""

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
from mboe_core.runtime.progress import say, warn
from mboe_train.tasks.labelled import read_labelled, spelled_alike
from mboe_train.tasks.task import Task, hold_out, most_common_language

Labels = Sequence[str] | Mapping[str, str] | StrPath


def read_test_file(given: str, layout: Layout) -> tuple[Path, list[Document]]:
    """The language is in the `lang` column, or before the name as in `ja=test.csv`, or it is the source's."""
    code, name = split_language(given)
    if code:
        return Path(name), read_labelled(user_path(name), replace(layout, lang=code))
    documents = read_labelled(user_path(given), layout)
    hints = [part for part in re.split(r"[._-]", Path(given).stem) if len(part) == 2 and part in language_prefixes()]
    if hints and {document.lang for document in documents} == {layout.lang} != {hints[-1]}:
        say(f"{given} is read as '{layout.lang}'. If it is in another language, write --test {hints[-1]}={given}.")
    return Path(given), documents


def _with_tests(
    splits: list[list[Document]], test_files: Sequence[str], layout: Layout
) -> tuple[list[list[Document]], dict[tuple[str, str], list[Document]]]:
    """The splits, and the tests by name and language, with each label spelled alike in all of them."""
    parts: dict[tuple[Path, str], list[Document]] = {}
    for file, documents in (read_test_file(given, layout) for given in dict.fromkeys(test_files)):
        for document in documents:
            parts.setdefault((file, document.lang), []).append(document)
    spelled = spelled_alike([*splits, *parts.values()])
    langs = Counter(code for _, code in parts)
    # These names go into cards and reports, so they have no folders. A number tells namesakes apart.
    namesakes = Counter((file.name, code) for file, code in parts)
    keys = [
        ("test" if langs[code] == 1 else f"test {file.name}" + f" #{number}" * (namesakes[file.name, code] > 1), code)
        for number, (file, code) in enumerate(parts, 1)
    ]
    return spelled[: len(splits)], dict(zip(keys, spelled[len(splits) :], strict=True))


def _named_after(path: Path) -> str:
    return re.sub(r"[^\w.+-]+|^\W+", "_", uncompressed_name(path).stem)


def read_user_task(path: Path, layout: Layout, dev_path: Path | None, test_files: Sequence[str]) -> Task:
    train = read_labelled(path, layout)
    lang = wiki_code(layout.lang) if layout.lang else most_common_language(train)
    layout = replace(layout, lang=lang, weight_column=None)
    (train, dev), tests = _with_tests([train, read_labelled(dev_path, layout) if dev_path else []], test_files, layout)
    train, dev = (train, dev) if dev else hold_out(train)
    return Task(_named_after(path), lang, train, dev, tests, is_held_out=not dev_path)


def _described_in(path: Path, layout: Layout) -> list[tuple[str, str]]:
    """A table has `label` and may have `description`. Any other file has a label to a line."""
    if not is_table(path):
        return [(line, "") for line in lines_of(existing(path), replace(layout, text_column="label"), "label")]
    rows = [row for _, row in read_records(existing(path), layout.encoding, "label")]
    if rows and "description" not in rows[0] and len(rows[0]) > 1:
        warn(f"{path} has no `description` column, only {', '.join(map(repr, rows[0]))}. The labels alone are used.")
    return [(as_text(row["label"]), as_text(row.get("description"))) for row in rows]


def labels_file(labels: Labels) -> Path | None:
    """Return the file that `labels` names, or None if it holds the labels themselves."""
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and re.fullmatch(r"[^,]*\.\w+", labels)):
        return user_path(labels)
    return None


def without_examples(labels: Labels, layout: Layout, test_files: Sequence[str]) -> Task:
    """`labels` are names, names with descriptions, a file of either, or one string with commas between names."""
    name = "labels"
    if path := labels_file(labels):
        name = _named_after(path)
        pairs = _described_in(path, layout)
    elif isinstance(labels, Mapping):
        pairs = [(as_text(label), as_text(text)) for label, text in labels.items()]
    else:
        names = labels.split(",") if isinstance(labels, str) else cast(Sequence[str], labels)
        pairs = [(as_text(label), "") for label in names]
    descriptions: dict[str, str] = {}
    for label, text in ((label.strip(), text.strip()) for label, text in pairs if label.strip()):
        if label in descriptions:
            raise MboeError(f"The label {label!r} is given twice. Give each once.")
        descriptions[label] = f"{label}: {text}" if text else ""
    if len(descriptions) < 2:
        raise MboeError(
            f"{labels!r:.200} has {'one' if descriptions else 'no'} label, and a classifier needs two or more. "
            "Write them as sports,politics, or name a file with a `label` column."
        )
    layout = replace(layout, lang=wiki_code(layout.lang or "en"))
    _, tests = _with_tests([], test_files, layout)
    return Task(name, str(layout.lang), [], [], tests, descriptions=descriptions)
