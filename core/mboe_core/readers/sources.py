"""Where documents and keys to look up come from: standard input, a text file, a folder or a table."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.binary_formats import refuse_by_suffix
from mboe_core.readers.documents import Document, Layout, as_text, from_records, language, whole_number, whole_text
from mboe_core.readers.folders import Omission, check_and_report, list_folder, report_omitted
from mboe_core.readers.records import (
    DELIMITERS,
    HEADER_CHARACTERS,
    column_name,
    file_kind,
    is_table,
    json_lines,
    read_records,
    reading,
)
from mboe_core.runtime.progress import warn

Key = tuple[str | int, str | None]  # and its language


def existing(path: Path, fix: str = "Check the path.") -> Path:
    if not path.exists():
        raise MboeError(f"{str(path)[:200]} does not exist. {fix}")
    return path


def visible_files(folder: Path) -> list[Path]:
    """Return the files to read under a folder, in order, and report all that is left out."""
    listing = list_folder(folder)
    check_and_report(listing)
    return listing.files


def read_table(path: Path, layout: Layout, labelled: bool) -> Iterator[Document]:
    return from_records(read_records(existing(path), layout.encoding, layout.text_column), layout, labelled)


def warn_of_table(line: str, layout: Layout, where: object, unit: str) -> None:
    """Excel saves a table as .txt, and a pipe has no name at all."""
    cells = [column_name(cell.strip().strip('"')) for cell in re.split(f"[{DELIMITERS}]", line[:HEADER_CHARACTERS])]
    if line.startswith('{"') or (len(cells) > 1 and column_name(layout.text_column) in cells):
        warn(
            f"{where} is read as one {unit} a line, though it begins like a table. "
            "If it is one, give it as a file whose name ends in .csv, .tsv or .jsonl. "
            "Standard input is read as JSON Lines if --lang is left out and the rows have `lang`."
        )


def lines_of(path: Path | None, layout: Layout, unit: str) -> Iterator[str]:
    """The lines of a text file, or of standard input, each of which is one `unit`."""
    with reading(path or 0, layout.encoding) as stream:
        for position, line in enumerate(stream):
            if position == 0:
                warn_of_table(line, layout, path or "Standard input", unit)
            yield line.rstrip("\n")


def is_json_input(layout: Layout) -> bool:
    """Standard input is JSON Lines unless its language is given and no column is kept."""
    return bool(layout.keep or not layout.lang) and not os.isatty(0)


def _language_of_plain_text(path: Path | None, layout: Layout) -> str:
    if path:
        # A workbook may well have the columns that the errors below would ask for.
        refuse_by_suffix(path, file_kind(path))
    if layout.keep:
        raise MboeError(f"{path or 'The input'} is plain text, so it has no column '{layout.keep[0]}'. Give a table.")
    return language(None, layout, path or "Standard input")


def _folder_documents(folder: Path, layout: Layout) -> Iterator[Document]:
    """A table gives a document for each row, and any other file is one document."""
    files = visible_files(folder)
    # Jobs that write tables also leave marks of their own naming, such as _DONE.
    marks = [file for file in files if file.name.startswith("_") and not is_table(file)]
    if marks and any(map(is_table, files)):
        report_omitted(folder, Omission.BOOKKEEPING, marks)
        files = sorted(set(files) - set(marks))
    for file in files:
        name = whole_text(file.relative_to(folder).as_posix())
        if is_table(file):
            records = read_records(file, layout.encoding, layout.text_column)
            yield from from_records(records, layout, labelled=False, id_prefix=f"{name}:")
            continue
        lang = _language_of_plain_text(file, layout)
        # Line ends stay as they are, so that offsets are offsets into the file.
        with reading(file, layout.encoding, newline="") as stream:
            text = stream.read()
        if text.startswith('{"') and file_kind(file) != ".txt":
            raise MboeError(f"{file} begins like JSON Lines. End its name in .jsonl, or in .txt if it is one document.")
        yield Document(name, text, lang)


def read_documents(path: Path | None, layout: Layout) -> Iterator[Document]:
    """A table's rows, a folder's documents, or the lines of a text file. None is standard input."""
    if path is None and is_json_input(layout):
        yield from from_records(json_lines(None, layout.encoding, column_name(layout.text_column)), layout, False)
    elif path and existing(path, "Give a file or a folder; text itself goes to standard input.").is_dir():
        yield from _folder_documents(path, layout)
    elif path and is_table(path):
        yield from read_table(path, layout, labelled=False)
    else:
        lang = _language_of_plain_text(path, layout)
        for position, line in enumerate(lines_of(path, layout, "document")):
            yield Document(str(position), line, lang)


def _key(value: object, column: str) -> str | int:
    """A page id is a number. A cell of CSV has no type, so there the column's name tells."""
    if column == "page_id" and (number := whole_number(as_text(value).strip())):
        return int(number)
    return value if type(value) is int else as_text(value)


def keys_in(path: Path | None, layout: Layout) -> Iterator[Key]:
    """None is standard input. A blank line of text is a key too, so that the answers line up with the input."""
    if path and is_table(existing(path)):
        column = column_name(layout.text_column)
        for _, row in read_records(path, layout.encoding, column):
            yield _key(row[column], column), as_text(row.get("lang")).strip() or layout.lang
    else:
        yield from ((line, layout.lang) for line in lines_of(path, layout, "key"))
