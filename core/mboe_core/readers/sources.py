"""Reading a command's input from standard input, a text file, a folder or a table.

Most commands read *documents*. `mboe lookup` reads *keys*: the titles, ids or other values to look up. A `Layout` holds
the user's flags for reading, such as the language, the encoding, and the columns to `keep` in the results.
Its `text_column` names the column that has the documents' texts, or the keys. Column names are compared after
`column_name` has trimmed and case-folded them. A *record* is a pair of a row's place, for errors, and its cells.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.readers.binary_formats import refuse_by_suffix
from mboe_core.readers.documents import (
    Document,
    Layout,
    as_text,
    from_records,
    language,
    whole_number,
    without_surrogates,
)
from mboe_core.readers.folders import Omission, check_and_report, list_folder, report_omitted
from mboe_core.readers.records import (
    DELIMITERS,
    HEADER_CHARACTERS,
    STANDARD_INPUT,
    column_name,
    file_kind,
    is_table,
    json_lines,
    read_records,
    reading,
)
from mboe_core.runtime.progress import warn

Key = tuple[str | int, str | None]  # a value to look up, and its language if that is known


def existing(path: Path, fix: str = "Check the path.") -> Path:
    """Return `path` if it exists. Otherwise raise an error that ends with the sentence `fix`."""
    if not path.exists():
        raise MboeError(f"{str(path)[:200]} does not exist. {fix}")
    return path


def visible_files(folder: Path) -> list[Path]:
    """Return the files to read under a folder, in order, and report all that is left out."""
    listing = list_folder(folder)
    check_and_report(listing)
    return listing.files


def read_table(path: Path, layout: Layout, labelled: bool) -> Iterator[Document]:
    """Return an iterator over a table's rows as documents. If `labelled`, each row must also have a class label."""
    records = read_records(existing(path), layout.encoding, layout.text_column, layout.keeps_blank_cells)
    return from_records(records, layout, labelled)


def warn_of_table(line: str, layout: Layout, where: object, unit: str) -> None:
    """Warn if the first line of plain-text input looks like JSON, or like a table's header.

    The name alone may not show a table: Excel saves one as .txt, and a pipe has no name at all. `where` names the input
    in the warning, and `unit` is what each line is read as, such as "document".
    """
    cells = [column_name(cell.strip().strip('"')) for cell in re.split(f"[{DELIMITERS}]", line[:HEADER_CHARACTERS])]
    if line.startswith('{"') or (len(cells) > 1 and column_name(layout.text_column) in cells):
        warn(
            f"{where} is read as one {unit} a line, though it begins like a table. "
            "If it is one, give it as a file whose name ends in .csv, .tsv or .jsonl. "
            "Standard input is read as JSON Lines if --lang is left out and the rows have `lang`."
        )


def lines_of(path: Path | None, layout: Layout, unit: str) -> Iterator[str]:
    """Yield the lines of a text file, or of standard input if `path` is None, without their line ends.

    `unit` is what a line stands for, such as "document". It is used in the warning about input that looks like a table.
    """
    with reading(path or STANDARD_INPUT, layout.encoding) as stream:
        for position, line in enumerate(stream):
            if position == 0:
                warn_of_table(line, layout, path or "Standard input", unit)
            yield line.rstrip("\n")


def is_json_input(layout: Layout) -> bool:
    """Return whether to read standard input as JSON Lines.

    It is read as plain text instead if it is a terminal, or if its language is given and no flag names a column.
    """
    return bool(layout.needed_columns or not layout.lang) and not os.isatty(STANDARD_INPUT)


def _language_of_plain_text(path: Path | None, layout: Layout) -> str:
    """Return the language for plain-text input, which only the layout can give. `path` is None for standard input.

    Raise an error if the file is in a binary format, if the layout needs columns, or if it has no language.
    """
    if path:
        # A binary format is refused first. The errors below ask for columns, which a workbook may well have.
        refuse_by_suffix(path, file_kind(path))
    if needed := layout.needed_columns:
        raise MboeError(f"{path or 'The input'} is plain text, so it has no column '{needed[0]}'. Give a table.")
    # Plain text has no `lang` cell to pass as `given`, so this returns the layout's language as a Wikipedia code.
    return language(given=None, layout=layout, where=path or "Standard input")


def document_files(folder: Path) -> list[Path]:
    """Return the files under a folder that hold documents, in order, and report all that is left out."""
    files = visible_files(folder)
    # Jobs that write tables also leave marker files beside them, under names of their own, such as _DONE.
    marker_files = [file for file in files if file.name.startswith("_") and not is_table(file)]
    if marker_files and any(map(is_table, files)):
        report_omitted(folder, Omission.BOOKKEEPING, marker_files)
        return sorted(set(files) - set(marker_files))
    return files


def documents_in_file(folder: Path, file: Path, layout: Layout) -> Iterator[Document]:
    """Yield the documents of one file under a folder: one for each row of a table, or else the whole file.

    The file's relative path is its document's id, or the prefix of the id of each row that has none.
    """
    # Undecodable bytes in a file's name arrive as surrogates, which UTF-8 cannot encode.
    name = without_surrogates(file.relative_to(folder).as_posix())
    if is_table(file):
        records = read_records(file, layout.encoding, layout.text_column)
        yield from from_records(records, layout, labelled=False, id_prefix=f"{name}:")
        return
    lang = _language_of_plain_text(file, layout)
    # Line ends stay as they are, so that offsets are offsets into the file.
    with reading(file, layout.encoding, newline="") as stream:
        text = stream.read()
    if text.startswith('{"') and file_kind(file) != ".txt":
        raise MboeError(f"{file} begins like JSON Lines. End its name in .jsonl, or in .txt if it is one document.")
    yield Document(id=name, text=text, lang=lang)


def read_documents(path: Path | None, layout: Layout) -> Iterator[Document]:
    """Yield unlabelled documents: a table's rows, a folder's files, or the lines of a text file.

    If `path` is None, standard input is read, as JSON Lines or as plain lines.
    """
    if path is None and is_json_input(layout):
        records = json_lines(path=None, encoding=layout.encoding, wanted=column_name(layout.text_column))
        yield from from_records(records, layout, labelled=False)
    elif path and existing(path, "Give a file or a folder; text itself goes to standard input.").is_dir():
        for file in document_files(path):
            yield from documents_in_file(path, file, layout)
    elif path and is_table(path):
        yield from read_table(path, layout, labelled=False)
    else:
        lang = _language_of_plain_text(path, layout)
        for position, line in enumerate(lines_of(path, layout, unit="document")):
            yield Document(id=str(position), text=line, lang=lang)


def _key_from_cell(value: object, column: str) -> str | int:
    """Return a cell as a value to look up: an int, which is taken as a page id, or else text.

    CSV cells have no types, so a number that is written as text counts as a page id only in a column named `page_id`.
    """
    if column == "page_id":
        number = whole_number(as_text(value).strip())  # "12" for 12 or 12.0, and None for other text
        if number:
            return int(number)
    return value if type(value) is int else as_text(value)  # `isinstance` would take a boolean for an int


def keys_in(path: Path | None, layout: Layout) -> Iterator[Key]:
    """Yield each key with its language, from a table, a text file, or standard input if `path` is None.

    A blank line of text is a key too, so that the answers line up with the input.
    """
    if path and is_table(existing(path)):
        column = column_name(layout.text_column)
        for _place, row in read_records(path, layout.encoding, column):
            lang = as_text(row.get("lang")).strip() or layout.lang
            yield _key_from_cell(row[column], column), lang
    else:
        yield from ((line, layout.lang) for line in lines_of(path, layout, unit="key"))
