"""Documents a few at a time.

Going on past what cannot be read: a bad row of a live feed, or a document in a language that is not built.
"""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.documents import (
    MAX_DOCUMENT_BYTES,
    Document,
    Layout,
    as_document,
    check_kept,
    language,
    whole_text,
)
from mboe_core.readers.records import READERS, column_name, file_kind, is_table, json_lines, json_record, reading
from mboe_core.readers.sources import is_json_input, warn_of_table
from mboe_core.runtime.progress import warn

BATCH_DOCUMENTS = 4096


def in_batches(
    documents: Iterable[Document], count: int = BATCH_DOCUMENTS, characters: int = 2 << 20
) -> Iterator[list[Document]]:
    batch: list[Document] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += len(document.text)
        if len(batch) == count or size >= characters:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def as_they_come(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Batches of whatever has arrived, so that a slow feed gets each answer at once and a fast one loses no speed."""
    arrived: queue.Queue[Document | Exception | None] = queue.Queue(BATCH_DOCUMENTS // 4)

    def read() -> None:
        try:
            for document in documents:
                arrived.put(document)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get(), *(arrived.get() for _ in range(arrived.qsize()))]
        yield from in_batches(item for item in items if isinstance(item, Document))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


# After so many, a bad row is reported only when their count reaches a power of ten.
REPORTED = 10


def is_feed(path: Path | None) -> bool:
    """Standard input, or a named pipe of lines."""
    return path is None or (path.is_fifo() and READERS.get(file_kind(path), json_lines) is json_lines)


class Feed:
    """Documents from a named pipe, or else from standard input. A skipped row keeps its position."""

    def __init__(self, layout: Layout, pipe: Path | None = None) -> None:
        self._layout = layout
        self._pipe = pipe
        self._where = str(pipe or "Standard input")
        is_json = is_table(pipe) if pipe else is_json_input(layout)
        self._lang = None if is_json else language(None, layout, self._where)
        self.good = self.bad = 0

    def __iter__(self) -> Iterator[Document]:
        first_error = None
        with reading(self._pipe or 0, self._layout.encoding, errors="surrogateescape") as stream:
            for number, line in enumerate(stream, 1):
                if self._lang is None and not line.strip():
                    continue
                try:
                    document = self._document(line, f"{self._where}, line {number}")
                except MboeError as error:
                    first_error = first_error or error
                    self._report(error)
                else:
                    self.good += 1
                    yield document
        if first_error and not self.good:
            raise first_error

    def _document(self, line: str, where: str) -> Document:
        layout = self._layout
        position = self.good + self.bad
        if whole_text(line) != line:
            raise MboeError(f"{where} is not {layout.encoding} text. Send UTF-8, or name another with --encoding.")
        if self._lang:
            if position == 0:
                warn_of_table(line, layout, self._where, "document")
            document = Document(str(position), line.rstrip("\n"), self._lang)
        else:
            record = json_record(line, where, column_name(layout.text_column), layout.encoding, may_be_text=True)
            if not self.good:
                check_kept(record, layout)
            document = as_document(record, str(position), layout, labelled=False)
        if len(document.text.encode()) > MAX_DOCUMENT_BYTES:
            raise MboeError(f"{where} has a document of over {MAX_DOCUMENT_BYTES >> 20} MiB. Split it.")
        return document

    def _report(self, error: MboeError) -> None:
        self.bad += 1
        if self.bad <= REPORTED or str(self.bad).rstrip("0") == "1":
            warn(f"Skipped a bad row ({self.bad:,} so far). {error}")

    def fail_if_any_was_bad(self) -> None:
        if self.bad:
            raise MboeError(
                f"Bad rows were skipped: {self.bad:,} of {self.good + self.bad:,}. The results are of the rest. "
                "The warnings above give the lines and the causes."
            )


class Skipping:
    """`refusals` has the languages that `open_language` has refused so far."""

    def __init__(self, open_language: Callable[[str], object]) -> None:
        self._open = open_language
        self._opened = set[str]()
        self.refusals: dict[str, MboeError] = {}

    def _try(self, document: Document) -> None:
        try:
            self._open(document.lang)
            self._opened.add(document.lang)
        except MboeError as error:
            self.refusals[document.lang] = (
                MboeError(f"The text looks like '{document.lang}'. {error}") if document.is_identified else error
            )
            warn(f"Documents in '{document.lang}' are skipped, from {document.id!r} on. {error}")

    def watched(self, batches: Iterable[list[Document]]) -> Iterator[list[Document]]:
        """Try each language before its first document goes on. In the end, count what was skipped."""
        skipped = Counter[str]()
        is_all_given = True
        for batch in batches:
            for document in batch:
                if document.lang not in self._opened:
                    if document.lang not in self.refusals:
                        self._try(document)
                    is_all_given &= not document.is_identified
                    skipped[document.lang] += document.lang in self.refusals
            yield batch
        # A wrong language for all the text is a mistake. One that was identified is not the caller's.
        if self.refusals and not self._opened and is_all_given:
            raise next(iter(self.refusals.values()))
        if +skipped:
            warn(f"Skipped documents: {', '.join(f'{count:,} in {lang}' for lang, count in (+skipped).most_common())}.")
