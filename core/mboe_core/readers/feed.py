"""Documents from standard input, for commands that must outlive a bad row."""

from collections.abc import Iterator

from mboe_core.errors import MboeError
from mboe_core.progress import warn
from mboe_core.readers.documents import (
    MAX_DOCUMENT_BYTES,
    Document,
    Layout,
    as_document,
    check_kept,
    is_json_input,
    language,
    warn_of_table,
    whole_text,
)
from mboe_core.readers.records import column_name, json_record, reading

WHERE = "Standard input"
# After so many, a bad row is reported only when their count reaches a power of ten.
REPORTED = 10


class Feed:
    """A skipped row keeps its position."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lang = None if is_json_input(layout) else language(None, layout, WHERE)
        self.good = self.bad = 0

    def __iter__(self) -> Iterator[Document]:
        first_error = None
        with reading(0, self._layout.encoding, errors="surrogateescape") as stream:
            for number, line in enumerate(stream, 1):
                if self._lang is None and not line.strip():
                    continue
                try:
                    document = self._document(line, f"{WHERE}, line {number}")
                except MboeError as error:
                    first_error = first_error or error
                    self._report(error)
                else:
                    self.good += 1
                    yield document
        if first_error and not self.good:
            raise first_error

    def _document(self, line: str, where: str) -> Document:
        layout, position = self._layout, self.good + self.bad
        if whole_text(line) != line:
            raise MboeError(f"{where} is not {layout.encoding} text. Send UTF-8, or name another with --encoding.")
        if self._lang:
            if position == 0:
                warn_of_table(line, layout, WHERE, "document")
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
