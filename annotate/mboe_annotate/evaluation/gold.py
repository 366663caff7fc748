"""Documents with gold links, in ELEVANT's format."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.qids import is_qid
from mboe_core.readers.documents import as_text, existing, whole_number, whole_text
from mboe_core.readers.records import column_name, json_lines, read_records

Span = tuple[int, int]
MAX_DEPTH = 50


@dataclass(frozen=True)
class Label:
    span: Span
    qid: str | None  # None for a quantity, a date or an unknown entity
    is_optional: bool
    children: list["Label"] = field(default_factory=list)  # another way to cut its span

    def family(self) -> Iterator["Label"]:
        yield self
        for child in self.children:
            yield from child.family()


@dataclass(frozen=True)
class Gold:
    text: str
    span: Span  # what is scored
    labels: list[Label]  # those that have no parent


def _span(value: Any, text: str) -> Span:
    ends = [whole_number(as_text(end)) for end in value] if isinstance(value, list | tuple) else []
    if len(ends) != 2 or None in ends:
        raise ValueError(f"the span {value!r:.40} is not two whole numbers")
    start, stop = map(int, filter(None, ends))
    if not 0 <= start <= stop <= len(text):
        raise ValueError(f"the span {value} is outside its text of {len(text):,} characters")
    return start, stop


def _label(entry: dict[str, Any], text: str) -> Label:
    qid = str(entry["entity_id"]).strip().upper().rpartition("/")[2]
    if not is_qid(qid) and not re.fullmatch(r"QUANTITY|DATETIME|<?(NIL|NO_MAPPING)>?|UNKNOWN\w*", qid):
        raise ValueError(f"the entity_id {entry['entity_id']!r:.60} is not a QID, QUANTITY, DATETIME or <NIL>")
    if entry.get("optional") not in (None, True, False):
        raise ValueError(f"`optional` is {entry['optional']!r:.40}, where true or false without quotes is needed")
    is_optional = bool(entry.get("optional") or entry.get("desc"))
    return Label(_span(entry["span"], text), qid if is_qid(qid) else None, is_optional)


def _gold(row: Mapping[str, Any]) -> Gold:
    if not isinstance(text := row["text"], str):
        raise ValueError("its text is not a string")
    span, entries = _span(row.get("evaluation_span") or (0, len(text)), text), row["labels"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("its labels are not a list of objects")
    entries = [{column_name(name): value for name, value in entry.items()} for entry in entries]
    labels = [_label(entry, text) for entry in entries]
    by_id = {entry.get("id"): label for entry, label in zip(entries, labels, strict=True)}
    roots = []
    for entry, label in zip(entries, labels, strict=True):
        if entry.get("parent") is None:
            roots.append(label)
        elif entry["parent"] in by_id:
            by_id[entry["parent"]].children.append(label)
        else:
            raise ValueError(f"no label has the id {entry['parent']!r}, which is given as a parent")
    level, reached = roots, 0
    for _ in range(MAX_DEPTH):
        level, reached = [child for label in level for child in label.children], reached + len(level)
    if reached < len(labels):
        raise ValueError(f"its labels are their own parents, or are nested over {MAX_DEPTH} deep")
    return Gold(
        whole_text(text), span, [label for label in roots if span[0] <= label.span[0] and label.span[1] <= span[1]]
    )


def _refuse_classes(path: Path, encoding: str) -> None:
    try:
        _, row = next(read_records(path, encoding, "text"))
    except (MboeError, StopIteration):
        return
    labels = row.get("labels")
    has_spans = isinstance(labels, list) and all(isinstance(label, dict) for label in labels)
    if ("label" in row or "labels" in row) and not has_spans and "span" not in str(labels):
        raise MboeError(
            f"{path} has classes, where `mboe score` takes gold links. "
            f"To score a classifier on it, run `mboe evaluate NAME {shlex.quote(str(path))}`."
        )


def read_gold(path: Path, encoding: str) -> list[Gold]:
    _refuse_classes(existing(path), encoding)
    documents = []
    for where, row in json_lines(existing(path), encoding, "labels"):
        try:
            documents.append(_gold(row))
        except (KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise MboeError(
                f"{where} is not in ELEVANT's format: {cause}. "
                'A line is like {"text": "Paris", "labels": [{"span": [0, 5], "entity_id": "Q90"}]}.'
            ) from error
    if not any(label.qid for document in documents for root in document.labels for label in root.family()):
        raise MboeError(f"{path} has no gold links. Give each label a QID as its `entity_id`, such as Q90.")
    return documents
