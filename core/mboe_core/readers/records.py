"""Rows from users' tables: CSV, TSV, JSON Lines and Parquet."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from mboe_core.errors import MboeError
from mboe_core.readers.binary_formats import SIGNATURE_BYTES, refuse_by_signature, refuse_by_suffix
from mboe_core.runtime.progress import say, warn

Record = tuple[str, Mapping[str, Any]]  # where the row is, and its values by lower-case column name

DELIMITERS = ",\t;|"
MAX_ROWS_ABOVE_HEADER = 20
HEADER_CHARACTERS = 1 << 16  # how much of a line is searched for column names
MAX_FIELD_CHARACTERS = 64 << 20
# Columns that no flag renames.
FIXED_COLUMNS = ("verdict", "labels", "name", "qid")
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


def uncompressed_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def file_kind(path: Path) -> str:
    """`.csv` for news.CSV, and for news.csv.gz."""
    return uncompressed_name(path).suffix.lower()


def column_name(name: str) -> str:
    return name.strip().casefold()


def unquoted(cell: str) -> str:
    """A value that a spreadsheet put in quotes, for formats that have no quoting of their own."""
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]++|"")++"', cell) else cell


def _bytes_of(source: Path | int, compression: str | None) -> io.BufferedReader:
    file = open(source, "rb", closefd=isinstance(source, Path))  # noqa: SIM115
    if compression is None:
        return file
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, compression))


@contextmanager
def reading(
    source: Path | int, encoding: str | None = None, newline: str | None = None, errors: str = "strict"
) -> Iterator[TextIO]:
    """Open a user's text file, or a file descriptor. Without `encoding`, its format is one that is always UTF-8."""
    flag = ", or, if all the input is in one encoding, name it, as in --encoding utf-16 or --encoding cp1252"
    choice = flag if encoding else ""
    encoding = encoding or "utf-8"
    name = source if isinstance(source, Path) else "Standard input"
    compression = None
    if isinstance(source, Path):
        refuse_by_suffix(source, file_kind(source))
        compression = COMPRESSIONS.get(source.suffix.lower())
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        content = _bytes_of(source, compression)
        file = io.TextIOWrapper(content, codec, errors, newline)
    except LookupError:
        raise MboeError(f"Unknown encoding {encoding!r}. Give one such as utf-8, utf-16 or cp1252.") from None
    try:
        with file:
            refuse_by_signature(name, content.peek(SIGNATURE_BYTES))
            yield file
    except UnicodeError as error:
        raise MboeError(
            f"{name} is not {encoding} text ({error}). Save it as UTF-8{choice}. "
            "If it is not text at all, leave it out."
        ) from error
    except OSError as error:
        # The system's own errors have a number, and the decompressor's have none.
        if compression is None or error.errno:
            raise
        raise MboeError(f"{name} is not a whole {compression} file ({error}). Download or copy it again.") from error


def _no_column(where: object, wanted: str, names: list[str], encoding: str | None) -> MboeError:
    if not names:
        return MboeError(f"{where} has no '{wanted}' column. It is empty, so check that it is the right file.")
    found = f"It has {', '.join(map(repr, names[:12]))}"
    flag = "" if wanted in FIXED_COLUMNS or not encoding else ", or name it with --text-column"
    return MboeError(f"{where} has no '{wanted}' column. {found}. Rename the column{flag}.")


def _cells(line: str, delimiter: str) -> list[str]:
    """Those that are not empty."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def _find_header(path: Path, encoding: str | None, wanted: str) -> tuple[int, str]:
    """The number of lines above the header, and the separator, which is the one that makes `wanted` a column.

    The header is the first line that can be one. Only empty lines, and titles of one cell, are passed over.
    """
    with reading(path, encoding, newline="") as file:
        lines = [line[:HEADER_CHARACTERS] for line in islice(file, MAX_ROWS_ABOVE_HEADER)]
    delimiters = list(dict.fromkeys(("\t" if file_kind(path) == ".tsv" else ",") + DELIMITERS))
    refused: dict[str, list[str]] = {}  # by separator, a row that is a header, but of other columns
    title: list[str] = []
    for number, line in enumerate(lines):
        rows = {mark: _cells(line, mark) for mark in delimiters if mark not in refused}
        for mark, cells in rows.items():
            if wanted in map(column_name, cells) and (len(cells) > 1 or not title):
                return number, mark
        refused |= {mark: cells for mark, cells in rows.items() if len(cells) > 1}
        title = title or min(rows.values(), key=len, default=[])
    raise _no_column(path, wanted, next(iter(refused.values()), title), encoding)


def _is_quoted(path: Path, encoding: str | None, above: int) -> bool:
    """TSV comes both with CSV's quoting and with none.

    It has none if it breaks CSV's rules, or if a quote would join lines that are each a whole row.
    """
    with reading(path, encoding, newline="") as file:
        rows = csv.reader(islice(file, above, None), delimiter="\t", strict=True)
        try:
            if sum(1 for _ in rows) == rows.line_num:
                return True
        except csv.Error:
            return False
    with reading(path, encoding, newline="") as file:
        tabs = {line.count("\t") for line in islice(file, above, None) if line.strip()}
    return len(tabs) > 1 or tabs == {0}


def _column_names(path: Path, header: list[str], wanted: str) -> list[str]:
    names = [column_name(cell) for cell in header]
    if names.count(wanted) > 1:
        raise MboeError(f"{path} has two columns named '{wanted}'. Rename one of them.")
    for name in sorted({name for name in names if name and names.count(name) > 1}):
        warn(f"{path} has two columns named '{name}', and only the last is read. Rename one of them.")
    return names


def _delimited(path: Path, encoding: str | None, wanted: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    above, delimiter = _find_header(path, encoding, wanted)
    quote = None if delimiter == "\t" and not _is_quoted(path, encoding, above) else '"'
    if above:
        say(f"{path}: line {above + 1} is read as the header, and what is above it is left out.")
    with reading(path, encoding, newline="") as file:
        lines = islice(file, above, None)
        first = next(lines)
        # Offsets count a value's leading spaces, so they stay, unless the header shows them to be padding.
        is_padded = f"{delimiter} " in re.sub(r'"[^"]*"', '""', first)
        rows = csv.reader(
            chain([first], lines), delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=is_padded
        )
        try:
            names = _column_names(path, next(rows), wanted)
            has_warned = False
            width = max((position for position, name in enumerate(names, 1) if name), default=0)
            for row in rows:
                # pandas writes a missing value as "" where it is the only column.
                is_missing_value = row == [""] and len(names) == 1
                # Files that were joined with cat each bring their header.
                is_header = width > 1 and [column_name(cell.lstrip("\ufeff")) for cell in row] == names
                if is_header or not ("".join(row).strip() or is_missing_value):
                    continue
                where = f"{path}, line {above + rows.line_num}"
                if wanted not in names[: len(row)] or "".join(row[len(names) :]).strip():
                    raise MboeError(
                        f"{where} has {len(row)} values, and the header has {width}. "
                        f"Put quotes round any value that holds {delimiter!r}, and remove lines that are not data. "
                        f"The header is read as {', '.join(map(repr, names[:12]))}."
                    )
                if len(row) < width and not has_warned:
                    has_warned = True
                    warn(
                        f"{where} has {len(row)} values, and the header has {width}. In such rows the rest count as "
                        "empty. Put quotes round any value that holds a line break, and remove lines that are not data."
                    )
                values = dict(zip(names, row + [""] * len(names), strict=False))
                # Cells have no types, so this is all that shows a whole number that was saved as a float.
                if re.fullmatch(r"\s*[0-9]+\.0\s*", values.get("id", "")):
                    values["id"] = values["id"].partition(".")[0]
                yield where, values
        except csv.Error as error:
            raise MboeError(
                f"{path}, line {above + rows.line_num}: {error}. Close every quote, and double a quote inside a value."
            ) from error


def json_record(line: str, where: str, wanted: str, encoding: str | None, may_be_text: bool) -> Record:
    try:
        row = {column_name(name): value for name, value in json.loads(line).items()}
    except (ValueError, AttributeError, RecursionError) as error:
        plain = " If it is plain text, give its language, as in --lang ja." if may_be_text else ""
        raise MboeError(
            f'{where} is not a JSON object: {line.strip()[:60]!r}. Write one to a line, like {{"text": "…"}}.{plain}'
        ) from error
    if wanted not in row:
        raise _no_column(where, wanted, list(row), encoding)
    return where, row


def json_lines(path: Path | None, encoding: str | None, wanted: str) -> Iterator[Record]:
    """None is standard input."""
    with reading(path or 0, encoding) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield json_record(line, f"{path or 'Standard input'}, line {number}", wanted, encoding, path is None)


class _Columns(dict[str, list[Any]]):
    """A batch's columns as Python's values. One that nobody asks for is never converted, whatever it holds."""

    def __init__(self, batch: Any, names: list[str]) -> None:
        self.arrays = dict(zip(names, batch.columns, strict=True))

    def __missing__(self, name: str) -> list[Any]:
        array = self.arrays[name]
        # Python's own times stop at microseconds.
        is_too_fine = getattr(array.type, "unit", None) == "ns"
        return self.setdefault(name, (array.cast("string") if is_too_fine else array).to_pylist())


class _Row(Mapping[str, Any]):
    def __init__(self, columns: _Columns, at: int) -> None:
        self._columns = columns
        self._at = at

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.arrays)

    def __len__(self) -> int:
        return len(self._columns.arrays)


def _parquet(path: Path, encoding: str | None, wanted: str) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if path != uncompressed_name(path):
        raise MboeError(f"{path} is Parquet inside an archive, where it cannot be read in parts. Unpack it.")
    try:
        file = pq.ParquetFile(path)
        names = [column_name(name) for name in file.schema_arrow.names]
        if wanted not in names:
            raise _no_column(path, wanted, file.schema_arrow.names, encoding)
        batches = ((_Columns(batch, names), len(batch)) for batch in file.iter_batches(1024))
        rows = (_Row(columns, at) for columns, count in batches for at in range(count))
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except pa.ArrowException as error:
        raise MboeError(f"{path} is not a whole Parquet file: {error} Write or copy it again.") from error


READERS = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_lines,
    ".parquet": _parquet,
}


def is_table(path: Path) -> bool:
    return file_kind(path) in READERS


def read_records(path: Path, encoding: str | None, wanted: str) -> Iterator[Record]:
    """The rows of a table that must have the column `wanted`. Blank rows, and lines above the header, are not rows.

    Without `encoding`, the table is in a data set's own format, and errors offer no flags.
    """
    refuse_by_suffix(path, file_kind(path))
    if not is_table(path):
        raise MboeError(
            f"{path} is not a table that mboe reads. Save it as .csv, .tsv, .jsonl or .parquet. "
            "The first three may be compressed, as .gz, .zst or .bz2."
        )
    return READERS[file_kind(path)](path, encoding, column_name(wanted))
