"""Reading the inputs of `mboe score`: documents with gold links, and the links that another linker made on them.

Gold documents are JSON lines in the format of ELEVANT, an evaluation tool for entity linking. A line has `text`,
`labels`, and perhaps `evaluation_span`. A label has `span` and `entity_id`, and perhaps `optional`, `desc` (a
description of the entity, and not a name), `id` and `parent`. Labels form trees: a label's children are another correct
way to annotate its span, as "Paris" and "Texas" are for "Paris, Texas".

Another linker's output is a table of doc, start, stop and qid. A `Record` is a pair of a row's location, for error
messages, and the row. `as_text` turns a cell into a string, which is "" for a missing value.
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
from mboe_core.readers.documents import as_text, whole_number, without_surrogates
from mboe_core.readers.records import Record, column_name, json_lines, read_records, uncompressed_name
from mboe_core.readers.sources import existing
from mboe_core.runtime.progress import inform, warn

Span = tuple[int, int]  # start and stop, in characters
MAX_DEPTH = 50  # of a tree of labels
MAX_SHOWN = 3  # how many faulty labels a warning lists
_EXAMPLE = 'A line is like {"text": "Paris", "labels": [{"span": [0, 5], "entity_id": "Q90"}]}.'


@dataclass(frozen=True)
class Label:
    """A gold annotation of one span."""

    span: Span
    qid: str | None  # None for a quantity, a date or an unknown entity
    is_optional: bool  # whether a linker may leave it out without penalty
    children: list["Label"] = field(default_factory=list)  # another correct way to annotate its span

    def subtree(self) -> Iterator["Label"]:
        """Yield this label and all its descendants."""
        yield self
        for child in self.children:
            yield from child.subtree()


@dataclass(frozen=True)
class Gold:
    """A document with its gold labels."""

    text: str
    span: Span  # the part of the text that is scored
    labels: list[Label]  # those that have no parent
    unscored: frozenset[Span] = frozenset()  # the spans of the faulty labels that were skipped


def _parse_span(value: Any, text: str) -> Span:
    """Return a JSON pair of offsets as a span of `text`, or raise a ValueError that says what is wrong."""
    # `whole_number` turns "12" or "12.0" into "12", and gives None for anything that is not a whole number.
    ends = [whole_number(as_text(end)) for end in value] if isinstance(value, list | tuple) else []
    if len(ends) != 2 or None in ends:
        raise ValueError(f"the span {value!r:.40} is not two whole numbers")
    # No None is left here, but the type checker needs the filter.
    start, stop = map(int, filter(None, ends))
    if not 0 <= start <= stop <= len(text):
        raise ValueError(f"the span {value} is outside its text of {len(text):,} characters")
    return start, stop


def _parse_label(entry: dict[str, Any], text: str) -> Label:
    """Return a JSON label as a `Label` with no children yet. The entity may be a QID, or a URL that ends in one."""
    qid = str(entry["entity_id"]).strip().upper().rpartition("/")[2]
    # Besides QIDs, the format has these markers for a quantity, a date, and an entity that Wikidata lacks.
    if not is_qid(qid) and not re.fullmatch(r"QUANTITY|DATETIME|<?(NIL|NO_MAPPING)>?|UNKNOWN\w*", qid):
        raise ValueError(f"the entity_id {entry['entity_id']!r:.60} is not a QID, QUANTITY, DATETIME or <NIL>")
    if entry.get("optional") not in (None, True, False):
        raise ValueError(f"`optional` is {entry['optional']!r:.40}, where true or false without quotes is needed")
    # A span that describes its entity (`desc`), and does not name it, is optional too.
    is_optional = bool(entry.get("optional") or entry.get("desc"))
    return Label(_parse_span(entry["span"], text), qid if is_qid(qid) else None, is_optional)


def _describe_fault(error: Exception) -> str:
    """Return a parsing error in words. A KeyError holds only the name of the missing field."""
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def _label_trees(entries: list[dict[str, Any]], text: str) -> tuple[list[Label], dict[int, str]]:
    """Parse a document's JSON labels, and join each to its parent.

    Return the root labels, and the fault of each entry that is in no tree, by the entry's position.
    """
    labels = {}
    faults = {}
    for position, entry in enumerate(entries):
        try:
            labels[position] = _parse_label(entry, text)
        except (KeyError, TypeError, ValueError) as error:
            faults[position] = _describe_fault(error)

    position_of_id = {entry.get("id"): position for position, entry in enumerate(entries)}
    roots = []
    children = defaultdict(list)
    for position in labels:
        parent_id = entries[position].get("parent")
        if parent_id is None:
            roots.append(position)
        elif parent_id in position_of_id:
            children[position_of_id[parent_id]].append(position)
        else:
            faults[position] = f"no label has the id {parent_id!r:.40}, which is given as a parent"

    # Attach the children a level at a time, from the roots down, so that a cycle is never reached.
    level = roots
    reached = set(roots)
    for _ in range(MAX_DEPTH - 1):
        for position in level:
            labels[position].children.extend(labels[child] for child in children[position])
        level = [child for position in level for child in children[position]]
        reached.update(level)
    unreachable = f"labels have a faulty parent, are their own parents, or are nested over {MAX_DEPTH} deep"
    for position in sorted(labels.keys() - reached):
        faults.setdefault(position, unreachable)
    return [labels[position] for position in roots], faults


def _parse_document(row: Mapping[str, Any]) -> tuple[Gold, list[str]]:
    """Return a JSON line as a gold document, and the fault of each label that had to be skipped.

    A tree of labels whose root is not wholly inside `evaluation_span` is left out too, and is no fault.
    """
    text = row["text"]
    if not isinstance(text, str):
        raise ValueError("its text is not a string")
    span = _parse_span(row.get("evaluation_span") or (0, len(text)), text)
    entries = row["labels"]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("its labels are not a list of objects")
    # Ignore the case of the keys, and spaces around them.
    entries = [{column_name(name): value for name, value in entry.items()} for entry in entries]
    roots, faults = _label_trees(entries, text)
    # Links on the span of a faulty label are not scored, if that span at least can be read.
    unscored = set()
    for position in faults:
        with suppress(ValueError):
            unscored.add(_parse_span(entries[position].get("span"), text))
    scored_roots = [label for label in roots if span[0] <= label.span[0] and label.span[1] <= span[1]]
    # JSON can hold a lone surrogate, which UTF-8 cannot. Replacing each by one character keeps the offsets.
    return Gold(without_surrogates(text), span, scored_roots, frozenset(unscored)), list(faults.values())


def _refuse_classification_data(path: Path, encoding: str) -> None:
    """Raise a helpful error if the file's first row has class labels for the whole text, and not gold spans."""
    try:
        _, row = next(read_records(path, encoding, wanted="text"))  # `wanted` is a column that the table must have
    except (MboeError, StopIteration):
        return  # not a table of texts, so `read_gold` reports whatever is wrong with it
    labels = row.get("labels")
    is_list_of_objects = isinstance(labels, list) and all(isinstance(label, dict) for label in labels)
    # Labels in another form that still mention a span, such as JSON inside a string, are malformed gold labels.
    mentions_a_span = "span" in str(labels)
    if ("label" in row or "labels" in row) and not is_list_of_objects and not mentions_a_span:
        raise MboeError(
            f"{path} has classes, where `mboe score` takes gold links. "
            f"To score a classifier on it, run `mboe evaluate NAME {shlex.quote(str(path))}`."
        )


def read_gold(path: Path, encoding: str) -> list[Gold]:
    """Read a file of gold documents. Faulty labels are skipped with a warning, unless they are half or more of all."""
    _refuse_classification_data(existing(path), encoding)
    documents = []
    faults = []
    label_count = 0
    for where, row in json_lines(existing(path), encoding, wanted="labels"):
        try:
            document, causes = _parse_document(row)
        except (KeyError, TypeError, ValueError) as error:
            raise MboeError(f"{where} is not in ELEVANT's format: {_describe_fault(error)}. {_EXAMPLE}") from error
        documents.append(document)
        faults += [(where, cause) for cause in causes]
        label_count += len(row["labels"])
    if faults and 2 * len(faults) >= label_count:
        where, cause = faults[0]
        raise MboeError(
            f"{where} is not in ELEVANT's format: {cause}. "
            f"Of the file's labels, {len(faults):,} in {label_count:,} cannot be read. {_EXAMPLE}"
        )
    if faults:
        shown = "".join(f"\n  {where}: {cause}." for where, cause in faults[:MAX_SHOWN])
        warn(f"Skipped {len(faults):,} of {label_count:,} labels, and any link on their spans. Among them:{shown}")
    if not any(label.qid for document in documents for root in document.labels for label in root.subtree()):
        raise MboeError(f"{path} has no gold links. Give each label a QID as its `entity_id`, such as Q90.")
    return documents


Links = dict[int, dict[Span, str]]  # by the document's position, the QID that each span is linked to
_LOCATION_COLUMNS = ("doc", "start", "stop")
# Other conventions for offsets, by what must be added to `start` and `stop` to get Python's.
_OFF_BY_ONE_FIXES = {
    (0, 1): "Add 1 to `stop`",
    (-1, 0): "Take 1 from `start`",
    (-1, -1): "Take 1 from `start` and `stop`",
}
_NO_ENTITY = ("", "NIL", "<NIL>", "NULL", "NONE", "NAN")


def _parse_location(record: Record, documents: Sequence[Gold]) -> tuple[int, Span]:
    """Return the document's position and the span of a row of links, checked against the gold documents."""
    where, row = record
    for name in _LOCATION_COLUMNS:
        if name not in row:
            raise MboeError(f"{where} has no `{name}`. Name the columns {', '.join(_LOCATION_COLUMNS)} and qid.")
        if whole_number(as_text(row.get(name)).strip()) is None:
            raise MboeError(
                f"{where} has no whole number as its `{name}`. Links need {', '.join(_LOCATION_COLUMNS)} and qid."
            )
    # `whole_number` turns "12" or "12.0" into "12". No None is left here, but the type checker needs the `str`.
    doc, start, stop = (int(str(whole_number(as_text(row[name]).strip()))) for name in _LOCATION_COLUMNS)
    if not 0 <= doc < len(documents):
        raise MboeError(f"{where} has the doc {doc}. Give a position among the {len(documents):,} gold texts, from 0.")
    length = len(documents[doc].text)
    if not 0 <= start < stop <= length:
        raise MboeError(
            f"{where} has the span {start} to {stop}, in a text of {length:,} characters. "
            "Count characters from 0, and check that the links were made on this gold file."
        )
    return doc, (start, stop)


def _for_benchmark(records: list[Record], path: Path, gold: Path) -> list[Record]:
    """Keep the links in `path` that are for the gold file `gold`.

    One file may hold links for several data sets, told apart by the column `benchmark`. The longest value of that
    column that the gold file's name begins with is chosen.
    """
    names = [as_text(row.get("benchmark")).strip().lower() for _, row in records]
    if len(set(names)) < 2:
        # There is nothing to choose between. With no such column, every name is "", which gives no warning.
        if names and not gold.name.lower().startswith(names[0]):
            warn(f"The links in {path} are for the benchmark {names[0]}, and the gold file is {gold.name}.")
        return records
    prefixes = [name for name in set(names) if name and gold.name.lower().startswith(name)]
    if not prefixes:
        listed = ", ".join(sorted(set(names))[:5])
        raise MboeError(f"{path} has links for {listed}, and {gold.name} begins with none of those. Rename it.")
    chosen = max(prefixes, key=len)
    inform(f"Scoring the {names.count(chosen):,} links whose `benchmark` is {chosen}, of {len(names):,}.")
    return [record for record, name in zip(records, names, strict=True) if name == chosen]


def _check_offsets(subject: str, links: Links, documents: Sequence[Gold]) -> None:
    """Raise an error if far more links would lie on gold spans with their offsets moved by one.

    `subject` opens the message. Offsets that are counted by another convention would score nothing, which would look
    like a poor linker.
    """
    gold_spans = {(doc, *label.span) for doc in links for root in documents[doc].labels for label in root.subtree()}

    def matches_after_shift(start_shift: int, stop_shift: int) -> int:
        shifted = ((doc, start + start_shift, stop + stop_shift) for doc in links for start, stop in links[doc])
        return sum(span in gold_spans for span in shifted)

    # A shift must more than double the matches. The added 1 keeps a single chance match from raising the error.
    for shifts, fix in _OFF_BY_ONE_FIXES.items():
        if matches_after_shift(*shifts) > 2 * matches_after_shift(0, 0) + 1:
            raise MboeError(f"{subject} lie one character off the gold ones. {fix}, as in text[start:stop].")


def read_links(path: Path, encoding: str, gold: Path, documents: Sequence[Gold]) -> dict[str, Links]:
    """Read other linkers' links on the `documents` of the file `gold`, and return them by the linker's name.

    That name is the column `system`, or else the file's stem: `mine` for mine.csv.gz. Rows with no entity are left out.
    """
    systems: dict[str, Links] = defaultdict(lambda: defaultdict(dict))
    records = list(read_records(existing(path), encoding, wanted="qid"))
    for where, row in _for_benchmark(records, path, gold):
        qid = as_text(row.get("qid")).strip().upper().rpartition("/")[2]  # it may be a URL that ends in the QID
        if qid in _NO_ENTITY:
            continue
        if not is_qid(qid):
            raise MboeError(f"{where} has {row['qid']!r:.60} as its qid. Give one such as Q90, or leave it empty.")
        doc, span = _parse_location((where, row), documents)
        system = as_text(row.get("system")).strip() or uncompressed_name(path).stem
        links = systems[system][doc]
        if links.setdefault(span, qid) != qid:
            raise MboeError(
                f"{where} links a span to {qid}, which an earlier row links to {links[span]}. "
                "Keep one, or tell several linkers apart by a column `system`."
            )
    if not systems:
        raise MboeError(f"{path} has no links. Give each a row of {', '.join(_LOCATION_COLUMNS)} and qid.")
    for system, found in systems.items():
        _check_offsets(f"The links of {system} in {path}", found, documents)
    return systems
