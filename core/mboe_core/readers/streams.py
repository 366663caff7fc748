"""Streams of documents: cutting them into batches, and carrying on past what cannot be processed.

A *feed* is live input, from standard input or a named pipe. One bad row must not stop it, so such rows are skipped.
Documents in a language that cannot be opened, usually because it has not been built, can be skipped too.

A `Layout` holds the user's flags for reading, such as the language, the encoding and the name of the text's column.
"""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import (
    MAX_DOCUMENT_BYTES,
    Document,
    Layout,
    as_document,
    check_kept,
    language,
    without_surrogates,
)
from mboe_core.readers.identifying import identified
from mboe_core.readers.records import (
    READERS,
    STANDARD_INPUT,
    column_name,
    file_kind,
    is_table,
    json_lines,
    json_record,
    reading,
)
from mboe_core.readers.sources import is_json_input, read_documents, warn_of_table
from mboe_core.runtime.progress import warn

BATCH_DOCUMENTS = 4096
BATCH_CHARACTERS = 2 << 20

T = TypeVar("T")


def in_batches_of_size(
    members: Iterable[T], size_of: Callable[[T], int], max_count: int, max_size: int
) -> Iterator[list[T]]:
    """Yield the members in batches. A batch ends once it has `max_count` members, or their sizes reach `max_size`."""
    batch: list[T] = []
    size = 0
    for member in members:
        batch.append(member)
        size += size_of(member)
        if len(batch) == max_count or size >= max_size:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def in_batches(
    documents: Iterable[Document], count: int = BATCH_DOCUMENTS, characters: int = BATCH_CHARACTERS
) -> Iterator[list[Document]]:
    """Yield the documents in batches. A batch ends once it has `count` documents or `characters` of text."""
    return in_batches_of_size(documents, lambda document: len(document.text), count, characters)


def as_they_come(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield batches of whatever documents have arrived, while a thread reads on.

    So a slow feed gets each answer at once, and a fast one still gets large batches.
    """
    # The reader's last entry is None at the end of the input, or else the error that stopped it.
    arrived: queue.Queue[Document | Exception | None] = queue.Queue(BATCH_DOCUMENTS // 4)

    def read() -> None:
        """Move the documents into the queue, which blocks while it is full."""
        try:
            for document in documents:
                arrived.put(document)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get()]  # Wait for one, and then take all that are already waiting.
        items += [arrived.get() for _ in range(arrived.qsize())]
        yield from in_batches(item for item in items if isinstance(item, Document))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


# After this many bad rows, one is reported only when their count reaches a power of ten.
BAD_ROWS_REPORTED = 10


def is_feed(path: Path | None) -> bool:
    """Return whether the input is standard input (None), or a named pipe of plain text or JSON Lines."""
    if path is None:
        return True
    table_reader = READERS.get(file_kind(path))  # by the file's suffix; None for plain text
    is_line_based = table_reader is None or table_reader is json_lines
    return path.is_fifo() and is_line_based


class Feed:
    """An iterable of the documents from a named pipe, or else from standard input, which skips bad rows.

    `good` and `bad` count the rows so far. A document's default id is its row's position, in which skipped rows count
    too.
    """

    def __init__(self, layout: Layout, pipe: Path | None = None) -> None:
        self._layout = layout
        self._pipe = pipe
        self._where = str(pipe or "Standard input")
        # A pipe with a table's suffix is JSON Lines, since `is_feed` admits no other kind of table. Standard input is
        # JSON Lines if the user gave no language or asked to keep columns, unless it is a terminal.
        is_json = is_table(pipe) if pipe else is_json_input(layout)
        # Plain text is in the layout's language, and `language` raises an error if there is none. None here means that
        # the input is JSON Lines, where each row may have its own.
        self._lang = None if is_json else language(given=None, layout=layout, where=self._where)
        self.good = self.bad = 0

    def __iter__(self) -> Iterator[Document]:
        """Yield each good row's document, and warn of bad rows. If all were bad, end by raising the first error."""
        first_error = None
        # Undecodable bytes become surrogates, so that `_document` can refuse that one line.
        with reading(self._pipe or STANDARD_INPUT, self._layout.encoding, errors="surrogateescape") as stream:
            for number, line in enumerate(stream, 1):
                # A blank line is skipped in JSON Lines, but is an empty document in plain text.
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
        """Make a document of one line, or raise an error that starts with `where`, the line's location."""
        layout = self._layout
        position = self.good + self.bad
        has_undecodable_bytes = without_surrogates(line) != line
        if has_undecodable_bytes:
            raise MboeError(f"{where} is not {layout.encoding} text. Send UTF-8, or name another with --encoding.")
        if self._lang:
            if position == 0:
                # This warns only if the line looks like JSON or a table's header, which would be misread as text.
                warn_of_table(line, layout, self._where, unit="document")
            document = Document(id=str(position), text=line.rstrip("\n"), lang=self._lang)
        else:
            # The line must be an object with the text's column. `may_be_text` only adds a hint to the error.
            record = json_record(line, where, column_name(layout.text_column), layout.encoding, may_be_text=True)
            # Until one row has passed, check that it has the columns that are to be copied into the results.
            if not self.good:
                check_kept(record, layout)
            document = as_document(record, default_id=str(position), layout=layout, labelled=False)
        if len(document.text.encode()) > MAX_DOCUMENT_BYTES:
            raise MboeError(f"{where} has a document of over {MAX_DOCUMENT_BYTES >> 20} MiB. Split it.")
        return document

    def _report(self, error: MboeError) -> None:
        """Count a bad row, and warn of it unless there have been too many."""
        self.bad += 1
        is_power_of_ten = str(self.bad).rstrip("0") == "1"
        if self.bad <= BAD_ROWS_REPORTED or is_power_of_ten:
            warn(f"Skipped a bad row ({self.bad:,} so far). {error}")

    def fail_if_any_was_bad(self) -> None:
        """Raise an error if any row was skipped. Call this last, so that the results of the good rows are written."""
        if self.bad:
            raise MboeError(
                f"Bad rows were skipped: {self.bad:,} of {self.good + self.bad:,}. The results are of the rest. "
                "The warnings above give the lines and the causes."
            )


def batches_of(
    path: Path | None, layout: Layout, folder: DataFolder
) -> tuple[Iterator[list[Document]], Callable[[], None]]:
    """Return an input's documents in batches, each with its language, and a function to call after their rows.

    A feed is batched as its rows arrive, and skips any bad row. The returned function then raises an error for those
    rows. For any other input it does nothing.
    """
    if not is_feed(path):
        return in_batches(identified(read_documents(path, layout), folder, layout.lang)), lambda: None
    feed = Feed(layout, path)
    return as_they_come(identified(feed, folder, layout.lang)), feed.fail_if_any_was_bad


class LanguageSkipper:
    """Finds the languages in a stream that cannot be opened, so that the caller can skip their documents.

    `open_language(lang)` loads what a language needs, or raises `MboeError`. `refusals` has that error for each
    language that has been refused so far. A document `is_identified` if its language was guessed from its text.
    A stream that `is_shard` is one part of a corpus, whose other parts may have other languages.
    """

    def __init__(self, open_language: Callable[[str], object], is_shard: bool = False) -> None:
        self._open = open_language
        self._is_shard = is_shard
        self._opened: set[str] = set()
        self.refusals: dict[str, MboeError] = {}

    def _try_to_open(self, document: Document) -> None:
        """Open a document's language. If that fails, record the refusal and warn."""
        try:
            self._open(document.lang)
            self._opened.add(document.lang)
        except MboeError as error:
            self.refusals[document.lang] = (
                MboeError(f"The text looks like '{document.lang}'. {error}") if document.is_identified else error
            )
            warn(f"Documents in '{document.lang}' are skipped, from {document.id!r} on. {error}")

    def watched(self, batches: Iterable[list[Document]]) -> Iterator[list[Document]]:
        """Yield the batches unchanged, each after every new language in it has been tried.

        At the end, warn of how many documents were in refused languages. If no language could be opened, and the user
        named them all, raise the first refusal instead, unless this is a shard.
        """
        skipped = Counter[str]()
        are_all_named_by_user = True
        for batch in batches:
            for document in batch:
                if document.lang not in self._opened:
                    if document.lang not in self.refusals:
                        self._try_to_open(document)
                    if document.is_identified:
                        are_all_named_by_user = False
                    if document.lang in self.refusals:
                        skipped[document.lang] += 1
            yield batch
        # Naming only languages that cannot be opened is the user's mistake. An automatically identified one is not.
        if self.refusals and not self._opened and are_all_named_by_user and not self._is_shard:
            raise next(iter(self.refusals.values()))
        if skipped:
            counts = ", ".join(f"{count:,} in {lang}" for lang, count in skipped.most_common())
            warn(f"Skipped documents: {counts}.")
