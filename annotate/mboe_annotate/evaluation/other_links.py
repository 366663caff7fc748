"""Another linker's output: a table of doc, start, stop and qid."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mboe_annotate.evaluation.gold import Gold, Span
from mboe_core.errors import MboeError
from mboe_core.progress import say, warn
from mboe_core.qids import is_qid
from mboe_core.readers.documents import as_text, whole_number
from mboe_core.readers.records import Record, read_records, uncompressed_name
from mboe_core.readers.sources import existing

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
