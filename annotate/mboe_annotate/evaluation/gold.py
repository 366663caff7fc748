"""Documents with gold links, in ELEVANT's format.

Another linker's output: a table of doc, start, stop and qid.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.qids import is_qid
from mboe_core.readers.documents import as_text, whole_number, whole_text
from mboe_core.readers.records import Record, column_name, json_lines, read_records, uncompressed_name
from mboe_core.readers.sources import existing
from mboe_core.runtime.progress import say, warn

Span = tuple[int, int]
MAX_DEPTH = 50
MAX_SHOWN = 3
_EXAMPLE = 'A line is like {"text": "Paris", "labels": [{"span": [0, 5], "entity_id": "Q90"}]}.'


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
    unscored: frozenset[Span] = frozenset()  # the spans of the labels that were skipped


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


def _cause(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _trees(entries: list[dict[str, Any]], text: str) -> tuple[list[Label], dict[int, str]]:
    """The labels that have no parent, and by its position why any entry is in none of their families."""
    labels = {}
    slips = {}
    for at, entry in enumerate(entries):
        try:
            labels[at] = _label(entry, text)
        except (KeyError, TypeError, ValueError) as error:
            slips[at] = _cause(error)
    by_id = {entry.get("id"): at for at, entry in enumerate(entries)}
    children = defaultdict(list)
    for at in labels:
        if (parent := entries[at].get("parent")) in by_id and parent is not None:
            children[by_id[parent]].append(at)
        elif parent is not None:
            slips[at] = f"no label has the id {parent!r:.40}, which is given as a parent"
    roots = [at for at in labels if entries[at].get("parent") is None]
    level = roots
    reached = set(roots)
    for _ in range(MAX_DEPTH - 1):
        for at in level:
            labels[at].children.extend(labels[child] for child in children[at])
        level = [child for at in level for child in children[at]]
        reached.update(level)
    for at in sorted(labels.keys() - reached):
        slips.setdefault(at, f"labels have a faulty parent, are their own parents, or are nested over {MAX_DEPTH} deep")
    return [labels[at] for at in roots], slips


def _gold(row: Mapping[str, Any]) -> tuple[Gold, list[str]]:
    """The document, and the fault of each label that was skipped."""
    if not isinstance(text := row["text"], str):
        raise ValueError("its text is not a string")
    span = _span(row.get("evaluation_span") or (0, len(text)), text)
    entries = row["labels"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("its labels are not a list of objects")
    entries = [{column_name(name): value for name, value in entry.items()} for entry in entries]
    (roots, slips) = _trees(entries, text)
    unscored = set()
    for at in slips:
        with suppress(ValueError):
            unscored.add(_span(entries[at].get("span"), text))
    inside = [label for label in roots if span[0] <= label.span[0] and label.span[1] <= span[1]]
    return Gold(whole_text(text), span, inside, frozenset(unscored)), list(slips.values())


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
    slips = []
    labels = 0
    for where, row in json_lines(existing(path), encoding, "labels"):
        try:
            document, causes = _gold(row)
        except (KeyError, TypeError, ValueError) as error:
            raise MboeError(f"{where} is not in ELEVANT's format: {_cause(error)}. {_EXAMPLE}") from error
        documents.append(document)
        slips += [(where, cause) for cause in causes]
        labels += len(row["labels"])
    if slips and 2 * len(slips) >= labels:
        raise MboeError(
            f"{slips[0][0]} is not in ELEVANT's format: {slips[0][1]}. "
            f"Of the file's labels, {len(slips):,} in {labels:,} cannot be read. {_EXAMPLE}"
        )
    if slips:
        shown = "".join(f"\n  {where}: {cause}." for where, cause in slips[:MAX_SHOWN])
        warn(f"Skipped {len(slips):,} of {labels:,} labels, and any link on their spans. Among them:{shown}")
    if not any(label.qid for document in documents for root in document.labels for label in root.family()):
        raise MboeError(f"{path} has no gold links. Give each label a QID as its `entity_id`, such as Q90.")
    return documents


Links = dict[int, dict[Span, str]]  # by the document's position
_PLACE = ("doc", "start", "stop")
_MISCOUNTS = {
    (0, 1): "Add 1 to `stop`",
    (-1, 0): "Take 1 from `start`",
    (-1, -1): "Take 1 from `start` and `stop`",
}
_NO_ENTITY = ("", "NIL", "<NIL>", "NULL", "NONE", "NAN")


def _place(record: Record, documents: Sequence[Gold]) -> tuple[int, Span]:
    where, row = record
    for name in _PLACE:
        if name not in row:
            raise MboeError(f"{where} has no `{name}`. Name the columns {', '.join(_PLACE)} and qid.")
        if whole_number(as_text(row.get(name)).strip()) is None:
            raise MboeError(f"{where} has no whole number as its `{name}`. Links need {', '.join(_PLACE)} and qid.")
    doc, start, stop = (int(str(whole_number(as_text(row[name]).strip()))) for name in _PLACE)
    if not 0 <= doc < len(documents):
        raise MboeError(f"{where} has the doc {doc}. Give a position among the {len(documents):,} gold texts, from 0.")
    if not 0 <= start < stop <= (length := len(documents[doc].text)):
        raise MboeError(
            f"{where} has the span {start} to {stop}, in a text of {length:,} characters. "
            "Count characters from 0, and check that the links were made on this gold file."
        )
    return doc, (start, stop)


def _for_benchmark(records: list[Record], path: Path, gold: Path) -> list[Record]:
    """A file may hold the links of several data sets, each under the start of its file's name."""
    names = [as_text(row.get("benchmark")).strip().lower() for _, row in records]
    if len(set(names)) < 2:
        if names and not gold.name.lower().startswith(names[0]):
            warn(f"The links in {path} are for the benchmark {names[0]}, and the gold file is {gold.name}.")
        return records
    if not (fitting := [name for name in set(names) if name and gold.name.lower().startswith(name)]):
        listed = ", ".join(sorted(set(names))[:5])
        raise MboeError(f"{path} has links for {listed}, and {gold.name} begins with none of those. Rename it.")
    chosen = max(fitting, key=len)
    say(f"Scoring the {names.count(chosen):,} links whose `benchmark` is {chosen}, of {len(names):,}.")
    return [record for record, name in zip(records, names, strict=True) if name == chosen]


def _check_offsets(subject: str, links: Links, documents: Sequence[Gold]) -> None:
    """Offsets that are counted another way would score nothing, and look like a poor linker."""
    labels = {(doc, *label.span) for doc in links for root in documents[doc].labels for label in root.family()}

    def fitting(to_start: int, to_stop: int) -> int:
        return sum((doc, start + to_start, stop + to_stop) in labels for doc in links for start, stop in links[doc])

    for shifts, fix in _MISCOUNTS.items():
        if fitting(*shifts) > 2 * fitting(0, 0) + 1:
            raise MboeError(f"{subject} lie one character off the gold ones. {fix}, as in text[start:stop].")


def read_links(path: Path, encoding: str, gold: Path, documents: Sequence[Gold]) -> dict[str, Links]:
    """By the value of the column `system`, or else by the file's name."""
    systems: dict[str, Links] = defaultdict(lambda: defaultdict(dict))
    for where, row in _for_benchmark(list(read_records(existing(path), encoding, "qid")), path, gold):
        qid = as_text(row.get("qid")).strip().upper().rpartition("/")[2]
        if qid in _NO_ENTITY:
            continue
        if not is_qid(qid):
            raise MboeError(f"{where} has {row['qid']!r:.60} as its qid. Give one such as Q90, or leave it empty.")
        doc, span = _place((where, row), documents)
        links = systems[as_text(row.get("system")).strip() or uncompressed_name(path).stem][doc]
        if links.setdefault(span, qid) != qid:
            raise MboeError(
                f"{where} links a span to {qid}, which an earlier row links to {links[span]}. "
                "Keep one, or tell several linkers apart by a column `system`."
            )
    if not systems:
        raise MboeError(f"{path} has no links. Give each a row of {', '.join(_PLACE)} and qid.")
    for system, found in systems.items():
        _check_offsets(f"The links of {system} in {path}", found, documents)
    return systems
