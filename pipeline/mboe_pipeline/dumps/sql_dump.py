"""Reading the rows of a table from a MySQL dump, such as a wiki's `page_props.sql.gz`.

The rows stand in statements such as `INSERT INTO t VALUES (1,'a'),(2,NULL);`, with thousands of rows on one line or one
row to a line. A kernel copies the first `width` values of each row into one column of strings, `out`, so that value `j`
of row `i` is *field* `i * width + j`. String `k` of `out` is `out.data[out.offsets[k]:out.offsets[k + 1]]`.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core.arrays import scratch_array
from mboe_core.errors import MboeError
from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, find, find_word, is_valid, starts_with
from mboe_pipeline.dumps import files

# The order of the columns in a file that has no CREATE TABLE.
COLUMNS = {
    "page_props": ("pp_page", "pp_propname", "pp_value"),
    "langlinks": ("ll_from", "ll_lang", "ll_title"),
    "wb_items_per_site": ("ips_row_id", "ips_item_id", "ips_site_id", "ips_site_page"),
}
BATCH_BYTES = 4 << 20
MAX_LINE_BYTES = 64 << 20

# The status of a field.
PRESENT, NULL, NOT_UTF8 = range(3)

NEWLINE = ord("\n")
SPACE = ord(" ")  # every byte up to this one counts as whitespace
_INSERT = ascii_array("INSERT INTO ")
_VALUES = ascii_array("VALUES")
_NULL = ascii_array("NULL")
# For each byte, what it means after a backslash.
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"0nrZtb")] = list(b"\0\n\r\x1a\t\b")


@routine
def read_value(data: Array, position: int, out: Array, out_end: int) -> tuple[int, int]:
    """Copy the value at `position` to `out[out_end:]`, without any quotes and escapes.

    Return the position after the value, which is -1 for a string that never closes, and the new end of `out`.
    """
    stop = len(data)
    if data[position] != ord("'"):
        # A number, or NULL.
        while position < stop and data[position] > SPACE and data[position] != ord(",") and data[position] != ord(")"):
            out[out_end] = data[position]
            position = position + 1
            out_end = out_end + 1
        return position, out_end
    position += 1
    while position + 1 < stop:  # each step may look one byte ahead, and a whole row never ends at a quote
        byte = data[position]
        if byte == ord("'") and data[position + 1] != ord("'"):
            return position + 1, out_end
        # A backslash escapes the next byte, and so does the first of two quotes.
        if byte == ord("\\") or byte == ord("'"):
            position += 1
            byte = _UNESCAPED[data[position]]
        out[out_end] = byte
        position = position + 1
        out_end = out_end + 1
    return -1, out_end


@routine
def skip_whitespace(data: Array, position: int) -> int:
    while position < len(data) and data[position] <= SPACE:
        position += 1
    return position


@routine
def read_row(data: Array, position: int, width: int, out: Strings, statuses: Array, first_field: int) -> int:
    """Read the row whose "(" is at `position` into the `width` fields of `out` and `statuses` from `first_field` on.

    Return the position after the row, or -1 if the row is malformed or has fewer than `width` values.
    """
    column = 0
    while data[position] != ord(")"):
        # `position` is at the "(" or "," before the value.
        value_start = skip_whitespace(data, position + 1)
        # A surplus value is written after the row's last field, where the next value overwrites it.
        field = first_field + min(column, width)
        if value_start == len(data):
            return -1
        position, out_end = read_value(data, value_start, out.data, out.offsets[field])
        position = skip_whitespace(data, position) if position >= 0 else len(data)
        if position == len(data) or not (data[position] == ord(",") or data[position] == ord(")")):
            return -1
        if column < width:
            out.offsets[field + 1] = out_end
            is_utf8 = is_valid(out.data, out.offsets[field], out_end)
            if starts_with(data, _NULL, value_start, position):
                statuses[field] = NULL
            else:
                statuses[field] = PRESENT if is_utf8 else NOT_UTF8
        column += 1
    return position + 1 if column >= width else -1


@kernel
def _read_rows(data: Array, is_in_insert: bool, width: int, out: Strings, statuses: Array) -> tuple[int, bool, int]:
    """Read the rows in some whole lines of a dump. `is_in_insert` says whether earlier lines left an INSERT open.

    Return the number of rows, whether an INSERT is still open, and the position of the first syntax error or -1.
    """
    row_count = 0
    stop = len(data)
    position = skip_whitespace(data, 0)
    while position < stop:
        if not is_in_insert:
            # Go to the first row of an INSERT, or skip any other line. A search that finds nothing gives `stop`.
            is_in_insert = starts_with(data, _INSERT, position, stop)
            if is_in_insert:
                position = find_word(data, _VALUES, position, stop) + len(_VALUES)
            else:
                position = find(data, NEWLINE, position, stop)
        elif data[position] == ord("("):
            row_end = read_row(data, position, width, out, statuses, row_count * width)
            if row_end < 0:
                return row_count, is_in_insert, position
            row_count = row_count + 1
            position = row_end
        elif data[position] == ord(",") or data[position] == ord(";"):
            is_in_insert = data[position] == ord(",")
            position = position + 1
        else:
            return row_count, is_in_insert, position
        position = skip_whitespace(data, position)
    return row_count, is_in_insert, -1


def table_name(start: bytes) -> str | None:
    """Return the name of the table that a file holds, given its first bytes, or None if it is not an SQL dump."""
    match = re.search(rb"^(?:CREATE TABLE(?: IF NOT EXISTS)?|INSERT INTO) `?(\w+)", start, re.MULTILINE)
    return match[1].decode() if match else None


def _column_positions(path: Path, table: str, wanted: Sequence[str]) -> list[int]:
    """Return the position in a row of each wanted column, by the file's CREATE TABLE or else by the usual order."""
    # Capture what CREATE TABLE has in brackets. There, each column's definition begins with its name in backticks.
    definition = re.search(rb"^CREATE TABLE[^(]*\((.*?)\)[^()]*;", files.head(path), re.MULTILINE | re.DOTALL)
    names = [name.decode() for name in re.findall(rb"(?:^|,)\s*`(\w+)` ", definition[1])] if definition else []
    names = names or list(COLUMNS[table])
    if missing := [name for name in wanted if name not in names]:
        raise MboeError(f"{path} has no column {missing[0]}, only {', '.join(names)}. Use the wiki's {table} dump.")
    return [names.index(name) for name in wanted]


def _line_batches(path: Path, advance: files.Advance) -> Iterator[bytearray]:
    """Yield a file's decompressed bytes in batches of about BATCH_BYTES, all but the last ending in a newline."""
    pending = bytearray()
    for chunk in files.read_whole(path, advance):
        pending += chunk
        if len(pending) >= BATCH_BYTES and b"\n" in chunk:
            stop = pending.rindex(b"\n") + 1
            yield pending[:stop]
            del pending[:stop]
        elif len(pending) > MAX_LINE_BYTES:
            raise files.damaged(path, f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    yield pending


def read_table(
    path: Path, table: str, wanted: Sequence[str], dropped: Counter[str], advance: files.Advance = files.ignore
) -> Iterator[pa.Table]:
    """Yield the `wanted` columns of a dump as strings, in batches. `advance` is a callback for progress.

    A row in which a wanted value is not UTF-8 is left out, and is counted in `dropped`.
    """
    column_indexes = _column_positions(path, table, wanted)
    width = max(column_indexes) + 1
    is_in_insert = False
    for lines in _line_batches(path, advance):
        data = np.frombuffer(lines, np.uint8)
        max_fields = len(data) + width  # each value takes a byte at least, if only for its comma
        out = strings.allocate(count=max_fields, size=len(data))
        statuses = scratch_array(max_fields, np.uint8)
        row_count, is_in_insert, error_start = _read_rows(data, is_in_insert, width, out, statuses)
        if error_start >= 0:
            if b"\n" not in lines[error_start:]:  # the error is in a last line that never ends
                raise files.cut_off(path)
            raise files.damaged(path, f"{bytes(lines[error_start : error_start + 60])!r} is not a row of {table}")

        statuses = statuses[: row_count * width]
        wanted_statuses = statuses.reshape(row_count, width)[:, column_indexes]
        kept_rows = np.flatnonzero((wanted_statuses != NOT_UTF8).all(axis=1))
        dropped[f"rows of {table} that are not UTF-8"] += row_count - len(kept_rows)
        fields = strings.to_arrow(out, row_count * width, present=statuses == PRESENT)
        yield pa.table(
            {name: fields.take(kept_rows * width + index) for name, index in zip(wanted, column_indexes, strict=True)}
        )
    if is_in_insert:
        raise files.cut_off(path)


def cast_rows(path: Path, rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return rows of strings with a schema's names and types. If a value does not fit, `path` is damaged."""
    try:
        return rows.rename_columns(schema.names).cast(schema)
    except pa.ArrowInvalid as error:
        raise files.damaged(path, error) from error
