"""Reading the rows of users' tables: CSV, TSV, JSON Lines and Parquet.

Each row becomes a `Record`. Throughout, `wanted` is the name of the one column that the table must have, usually the
text's. An `encoding` of None marks a data set with a fixed format: it is read as UTF-8, and errors suggest no flags.
"""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from mboe_core.errors import MboeError
from mboe_core.readers.binary_formats import SIGNATURE_BYTES, refuse_by_signature, refuse_by_suffix
from mboe_core.runtime.progress import inform, warn

# Where a row is, for messages ("news.csv, line 3"), and its values by lower-case column name.
Record = tuple[str, Mapping[str, Any]]

STANDARD_INPUT = 0  # its file descriptor
DELIMITERS = ",\t;|"
MAX_ROWS_ABOVE_HEADER = 20
HEADER_CHARACTERS = 1 << 16  # how much of a line is searched for column names
MAX_FIELD_CHARACTERS = 64 << 20
NAMES_SHOWN = 12  # the most column names that an error lists
PARQUET_BATCH_ROWS = 1024
# Columns that must have exactly these names, so an error does not suggest --text-column for them.
FIXED_COLUMNS = ("verdict", "labels", "name", "qid")
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


def uncompressed_name(path: Path) -> Path:
    """Return the path without the suffix of its compression, if it has one: news.csv for news.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def file_kind(path: Path) -> str:
    """Return the lower-case suffix that gives a file's format: `.csv` for news.CSV, and for news.csv.gz."""
    return uncompressed_name(path).suffix.lower()


def column_name(name: str) -> str:
    """Normalise a column's name, so that case and surrounding spaces do not matter."""
    return name.strip().casefold()


def unquoted(cell: str) -> str:
    """Undo the CSV quoting that a spreadsheet put round a cell, in a format that has no quoting of its own."""
    # The pattern is a whole cell in double quotes, inside which every quote is doubled.
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]++|"")++"', cell) else cell


def _open_bytes(source: Path | int, compression: str | None) -> io.BufferedReader:
    """Open a path or a file descriptor for reading bytes, decompressing if asked. A descriptor is never closed."""
    file = open(source, "rb", closefd=isinstance(source, Path))  # noqa: SIM115
    if compression is None:
        return file
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, compression))


@contextmanager
def reading(
    source: Path | int, encoding: str | None = None, newline: str | None = None, errors: str = "strict"
) -> Iterator[TextIO]:
    """Open a user's text file, which may be compressed, or standard input, given as its file descriptor.

    A byte order mark is skipped. A binary file, a wrong encoding or a truncated archive raises an error that says what
    to do, even when it is only met inside the block. `newline` and `errors` are as for `open`.
    """
    encoding_advice = ", or, if all the input is in one encoding, name it, as in --encoding utf-16 or --encoding cp1252"
    advice = encoding_advice if encoding else ""
    encoding = encoding or "utf-8"
    name = source if isinstance(source, Path) else "Standard input"
    compression = None
    if isinstance(source, Path):
        refuse_by_suffix(source, file_kind(source))  # raises if the suffix is that of a binary format
        compression = COMPRESSIONS.get(source.suffix.lower())
    try:
        # `utf-8-sig` is the codec that skips a byte order mark.
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        content = _open_bytes(source, compression)
        file = io.TextIOWrapper(content, encoding=codec, errors=errors, newline=newline)
    except LookupError:
        raise MboeError(f"Unknown encoding {encoding!r}. Give one such as utf-8, utf-16 or cp1252.") from None
    try:
        with file:
            # A binary file that has been renamed is recognised by its first bytes.
            refuse_by_signature(name, content.peek(SIGNATURE_BYTES))
            yield file
    except UnicodeError as error:
        raise MboeError(
            f"{name} is not {encoding} text ({error}). Save it as UTF-8{advice}. "
            "If it is not text at all, leave it out."
        ) from error
    except OSError as error:
        # The system's own errors have a number, and the decompressor's have none.
        if compression is None or error.errno:
            raise
        raise MboeError(f"{name} is not a whole {compression} file ({error}). Download or copy it again.") from error


def _missing_column_error(where: object, wanted: str, names: list[str], encoding: str | None) -> MboeError:
    """Return the error for a table that lacks the column `wanted`, and has the columns `names`."""
    if not names:
        return MboeError(f"{where} has no '{wanted}' column. It is empty, so check that it is the right file.")
    found = f"It has {', '.join(map(repr, names[:NAMES_SHOWN]))}"
    flag = "" if wanted in FIXED_COLUMNS or not encoding else ", or name it with --text-column"
    return MboeError(f"{where} has no '{wanted}' column. {found}. Rename the column{flag}.")


def _non_empty_cells(line: str, delimiter: str) -> list[str]:
    """Split one line as CSV, and return its stripped cells, without the empty ones."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _find_header(path: Path, encoding: str | None, wanted: str) -> tuple[int, str]:
    """Return the number of lines above the header, and the delimiter, which is the one that makes `wanted` a column.

    Under each delimiter, the header is the first line with several cells. Only empty lines, and titles of one cell, may
    come before it. A header that is just `wanted` is accepted too, if no title comes before it.
    """
    with reading(path, encoding, newline="") as file:
        lines = [line[:HEADER_CHARACTERS] for line in islice(file, MAX_ROWS_ABOVE_HEADER)]
    usual_delimiter = "\t" if file_kind(path) == ".tsv" else ","
    delimiters = list(dict.fromkeys(usual_delimiter + DELIMITERS))  # the usual one first, and no repeats
    other_headers: dict[str, list[str]] = {}  # the delimiters ruled out, each by a header that lacks `wanted`
    title: list[str] = []  # the first non-empty line, split into as few cells as possible
    for number, line in enumerate(lines):
        cells_by_delimiter = {
            delimiter: _non_empty_cells(line, delimiter) for delimiter in delimiters if delimiter not in other_headers
        }
        for delimiter, cells in cells_by_delimiter.items():
            if wanted in map(column_name, cells) and (len(cells) > 1 or not title):
                return number, delimiter
        other_headers |= {delimiter: cells for delimiter, cells in cells_by_delimiter.items() if len(cells) > 1}
        if not title:
            title = min(cells_by_delimiter.values(), key=len, default=[])
    likeliest_header = next(iter(other_headers.values()), title)
    raise _missing_column_error(path, wanted, likeliest_header, encoding)


def _tsv_uses_quoting(path: Path, encoding: str | None, lines_above: int) -> bool:
    """Return whether quotes in a TSV file are CSV's quoting, and not plain characters. Both kinds of TSV are common.

    They are plain if the file breaks CSV's rules, or if a quote would join lines that are each a whole row.
    """
    with reading(path, encoding, newline="") as file:
        rows = csv.reader(islice(file, lines_above, None), delimiter="\t", strict=True)
        try:
            row_count = sum(1 for _ in rows)
            if row_count == rows.line_num:  # No quote joins lines.
                return True
        except csv.Error:
            return False
    with reading(path, encoding, newline="") as file:
        tab_counts = {line.count("\t") for line in islice(file, lines_above, None) if line.strip()}
    # If all lines have the same number of tabs, each is a whole row, and the quotes are plain characters. A table of
    # one column has no tabs to count, so its quotes are taken as CSV's.
    return len(tab_counts) > 1 or tab_counts == {0}


def _column_names(path: Path, header: list[str], wanted: str) -> list[str]:
    """Return a header's normalised names. A repeat of `wanted` is an error, and any other repeat is a warning."""
    names = [column_name(cell) for cell in header]
    if names.count(wanted) > 1:
        raise MboeError(f"{path} has two columns named '{wanted}'. Rename one of them.")
    for name in sorted({name for name in names if name and names.count(name) > 1}):
        warn(f"{path} has two columns named '{name}', and only the last is read. Rename one of them.")
    return names


def _is_blank_or_header(row: list[str], names: list[str], width: int) -> bool:
    """Return whether a row holds no data: it is blank, or repeats the header.

    `names` are the header's column names. `width` is their number, not counting unnamed columns at the end.
    """
    # Files that were joined with cat each bring their header, perhaps after a byte order mark. With only one column,
    # such a row cannot be told from data.
    if width > 1 and [column_name(cell.lstrip("\ufeff")) for cell in row] == names:
        return True
    # pandas writes a missing value as "" where it is the only column, so that row counts as data.
    is_missing_value = row == [""] and len(names) == 1
    return not "".join(row).strip() and not is_missing_value


def _values_by_name(row: list[str], names: list[str]) -> dict[str, str]:
    """Return a row's cells by column name, with "" for any that a short row lacks."""
    values = dict(zip(names, row + [""] * len(names), strict=False))
    # An id such as 12.0 is a whole number that was saved as a float. Cells have no types, so only its form shows that.
    if re.fullmatch(r"\s*[0-9]+\.0\s*", values.get("id", "")):
        values["id"] = values["id"].partition(".")[0]
    return values


def _delimited_records(
    path: Path, encoding: str | None, wanted: str, keeps_blank_cells: bool = False
) -> Iterator[Record]:
    """Yield the rows of a CSV or TSV file, whose header, delimiter and quoting are found from its content.

    A row with more values than the header, or too few to reach `wanted`, is an error. Other short rows get one warning.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    lines_above, delimiter = _find_header(path, encoding, wanted)
    quote = None if delimiter == "\t" and not _tsv_uses_quoting(path, encoding, lines_above) else '"'
    if lines_above:
        inform(f"{path}: line {lines_above + 1} is read as the header, and what is above it is left out.")
    with reading(path, encoding, newline="") as file:
        lines = islice(file, lines_above, None)
        header = next(lines)
        # A value's leading spaces count in character offsets, so they stay, unless the header shows them to be padding.
        header_without_quoted_text = re.sub(r'"[^"]*"', '""', header)
        is_padded = f"{delimiter} " in header_without_quoted_text
        rows = csv.reader(
            chain([header], lines), delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=is_padded
        )
        try:
            names = _column_names(path, next(rows), wanted)
            has_warned = False
            blank_cells = 0  # since the last value. Those at the end of the file are no rows
            # The number of columns, not counting unnamed ones at the end.
            width = max((position for position, name in enumerate(names, 1) if name), default=0)
            for row in rows:
                if _is_blank_or_header(row, names, width):
                    blank_cells += keeps_blank_cells and len(names) == 1
                    continue
                where = f"{path}, line {lines_above + rows.line_num}"
                yield from ((where, {wanted: ""}) for _ in range(blank_cells))
                blank_cells = 0
                lacks_wanted = wanted not in names[: len(row)]
                surplus_text = "".join(row[len(names) :]).strip()
                if lacks_wanted or surplus_text:
                    raise MboeError(
                        f"{where} has {len(row)} values, and the header has {width}. "
                        f"Put quotes round any value that holds {delimiter!r}, and remove lines that are not data. "
                        f"The header is read as {', '.join(map(repr, names[:NAMES_SHOWN]))}."
                    )
                if len(row) < width and not has_warned:
                    has_warned = True
                    warn(
                        f"{where} has {len(row)} values, and the header has {width}. In such rows the rest count as "
                        "empty. Put quotes round any value that holds a line break, and remove lines that are not data."
                    )
                yield where, _values_by_name(row, names)
        except csv.Error as error:
            raise MboeError(
                f"{path}, line {lines_above + rows.line_num}: {error}. "
                "Close every quote, and double a quote inside a value."
            ) from error


def json_record(line: str, where: str, wanted: str, encoding: str | None, may_be_text: bool) -> Record:
    """Parse one line of JSON Lines, which must be an object with the key `wanted`.

    `may_be_text` adds a hint to the error. It is for standard input, which is read as plain text only with --lang.
    """
    try:
        row = {column_name(name): value for name, value in json.loads(line).items()}
    except (ValueError, AttributeError, RecursionError) as error:  # AttributeError: valid JSON, but not an object
        hint = " If it is plain text, give its language, as in --lang ja." if may_be_text else ""
        raise MboeError(
            f'{where} is not a JSON object: {line.strip()[:60]!r}. Write one to a line, like {{"text": "…"}}.{hint}'
        ) from error
    if wanted not in row:
        raise _missing_column_error(where, wanted, list(row), encoding)
    return where, row


def json_lines(path: Path | None, encoding: str | None, wanted: str) -> Iterator[Record]:
    """Yield a record for each non-blank line of a JSON Lines file, or of standard input if `path` is None."""
    with reading(path or STANDARD_INPUT, encoding) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                where = f"{path or 'Standard input'}, line {number}"
                yield json_record(line, where, wanted, encoding, may_be_text=path is None)


class _LazyColumns(dict[str, list[Any]]):
    """The columns of an Arrow batch as Python lists, by name, each converted when it is first asked for.

    So a column that nobody reads costs nothing, and cannot fail to convert.
    """

    def __init__(self, batch: Any, names: list[str]) -> None:
        self.arrays = dict(zip(names, batch.columns, strict=True))  # every column, unconverted

    def __missing__(self, name: str) -> list[Any]:
        """Convert the column `name`, cache it and return it."""
        array = self.arrays[name]
        # Python's own times stop at microseconds, so times in nanoseconds are read as strings.
        if getattr(array.type, "unit", None) == "ns":
            array = array.cast("string")
        return self.setdefault(name, array.to_pylist())


class _LazyRow(Mapping[str, Any]):
    """One row of `_LazyColumns`, as a mapping from column names to values."""

    def __init__(self, columns: _LazyColumns, index: int) -> None:
        self._columns = columns
        self._index = index

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.arrays)

    def __len__(self) -> int:
        return len(self._columns.arrays)


def _parquet_records(path: Path, encoding: str | None, wanted: str) -> Iterator[Record]:
    """Yield the rows of a Parquet file, reading it a batch at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if path != uncompressed_name(path):
        raise MboeError(f"{path} is Parquet inside an archive, where it cannot be read in parts. Unpack it.")
    try:
        file = pq.ParquetFile(path)
        names = [column_name(name) for name in file.schema_arrow.names]
        if wanted not in names:
            raise _missing_column_error(path, wanted, file.schema_arrow.names, encoding)
        row_number = 0
        for batch in file.iter_batches(PARQUET_BATCH_ROWS):
            columns = _LazyColumns(batch, names)
            for index in range(len(batch)):
                row_number += 1
                yield f"{path}, row {row_number}", _LazyRow(columns, index)
    except pa.ArrowException as error:
        raise MboeError(f"{path} is not a whole Parquet file: {error} Write or copy it again.") from error


READERS: dict[str, Callable[[Path, str | None, str], Iterator[Record]]] = {
    ".csv": _delimited_records,
    ".tsv": _delimited_records,
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_lines,
    ".parquet": _parquet_records,
}


def is_table(path: Path) -> bool:
    """Return whether a file's name ends in the suffix of a table format, perhaps followed by that of a compression."""
    return file_kind(path) in READERS


def read_records(path: Path, encoding: str | None, wanted: str, keeps_blank_cells: bool = False) -> Iterator[Record]:
    """Return an iterator over the rows of a table, which must have the column `wanted`. Its suffix gives its format.

    Blank rows, and lines above the header, are skipped. With `keeps_blank_cells`, a blank row among the values of a
    table that has one column is not.
    """
    refuse_by_suffix(path, file_kind(path))  # A known binary format gets an error that names it.
    if not is_table(path):
        raise MboeError(
            f"{path} is not a table that mboe reads. Save it as .csv, .tsv, .jsonl or .parquet. "
            "The first three may be compressed, as .gz, .zst or .bz2."
        )
    reader = READERS[file_kind(path)]
    if reader is _delimited_records:
        return _delimited_records(path, encoding, column_name(wanted), keeps_blank_cells)
    return reader(path, encoding, column_name(wanted))
