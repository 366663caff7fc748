"""Rows from MySQL dumps, whether an INSERT has thousands of rows on its line or one row to a line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core.arrays import room_for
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

_INSERT, _VALUES, _NULL = map(ascii_array, ("INSERT INTO ", "VALUES", "NULL"))
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"0nrZtb")] = list(b"\0\n\r\x1a\t\b")
PRESENT, NULL, NOT_UTF8 = range(3)


@routine
def read_value(data: Array, at: int, out: Array, end: int) -> tuple[int, int]:
    """Copy the value at `at` to `out[end:]`. Return the position after it, or -1, and the new end."""
    stop = len(data)
    if data[at] != ord("'"):
        while at < stop and data[at] > 32 and data[at] != ord(",") and data[at] != ord(")"):
            out[end] = data[at]
            at = at + 1
            end = end + 1
        return at, end
    at += 1
    while at + 1 < stop:
        byte = data[at]
        if byte == ord("'") and data[at + 1] != ord("'"):
            return at + 1, end
        if byte == ord("\\") or byte == ord("'"):
            at += 1
            byte = _UNESCAPED[data[at]]
        out[end] = byte
        at = at + 1
        end = end + 1
    return -1, end


@routine
def after_blanks(data: Array, at: int) -> int:
    while at < len(data) and data[at] <= 32:
        at += 1
    return at


@routine
def read_row(data: Array, at: int, width: int, out: Strings, marks: Array, first: int) -> int:
    """Write the first `width` values of the row that opens at `at`. Return the position after it, or -1."""
    column = 0
    while data[at] != ord(")"):
        start = after_blanks(data, at + 1)
        field = first + min(column, width)
        if start == len(data):
            return -1
        at, end = read_value(data, start, out.data, out.offsets[field])
        at = after_blanks(data, at) if at >= 0 else len(data)
        if at == len(data) or not (data[at] == ord(",") or data[at] == ord(")")):
            return -1
        if column < width:
            out.offsets[field + 1] = end
            valid = is_valid(out.data, out.offsets[field], end)
            marks[field] = NULL if starts_with(data, _NULL, start, at) else PRESENT if valid else NOT_UTF8
        column += 1
    return at + 1 if column >= width else -1


@kernel
def _read_rows(data: Array, inside: bool, width: int, out: Strings, marks: Array) -> tuple[int, bool, int]:
    """Read whole lines. Return the number of rows, whether an INSERT is still open, and the first fault or -1."""
    rows = 0
    stop = len(data)
    at = after_blanks(data, 0)
    while at < stop:
        if not inside:
            inside = starts_with(data, _INSERT, at, stop)
            at = find_word(data, _VALUES, at, stop) + len(_VALUES) if inside else find(data, 10, at, stop)
        elif data[at] == ord("("):
            after = read_row(data, at, width, out, marks, rows * width)
            if after < 0:
                return rows, inside, at
            rows = rows + 1
            at = after
        elif data[at] == ord(",") or data[at] == ord(";"):
            inside = data[at] == ord(",")
            at = at + 1
        else:
            return rows, inside, at
        at = after_blanks(data, at)
    return rows, inside, -1


def table_name(start: bytes) -> str | None:
    """The table that a file holds, given its first bytes; None if it is not an SQL dump."""
    found = re.search(rb"^(?:CREATE TABLE(?: IF NOT EXISTS)?|INSERT INTO) `?(\w+)", start, re.MULTILINE)
    return found[1].decode() if found else None


def _positions(path: Path, table: str, wanted: Sequence[str]) -> list[int]:
    definition = re.search(rb"^CREATE TABLE[^(]*\((.*?)\)[^()]*;", files.head(path), re.MULTILINE | re.DOTALL)
    names = [name.decode() for name in re.findall(rb"(?:^|,)\s*`(\w+)` ", definition[1])] if definition else []
    names = names or list(COLUMNS[table])
    if missing := [name for name in wanted if name not in names]:
        raise MboeError(f"{path} has no column {missing[0]}, only {', '.join(names)}. Use the wiki's {table} dump.")
    return [names.index(name) for name in wanted]


def _whole_lines(path: Path, advance: files.Advance) -> Iterator[bytearray]:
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
    """The `wanted` columns as strings, in batches. Rows where one of them is not UTF-8 are counted in `dropped`."""
    positions = _positions(path, table, wanted)
    width = max(positions) + 1
    inside = False
    for lines in _whole_lines(path, advance):
        data = np.frombuffer(lines, np.uint8)
        out = strings.allocate(len(data) + width, len(data))
        marks = room_for(len(data) + width, np.uint8)
        rows, inside, fault = _read_rows(data, inside, width, out, marks)
        if fault >= 0:
            if b"\n" not in lines[fault:]:
                raise files.cut_off(path)
            raise files.damaged(path, f"{bytes(lines[fault : fault + 60])!r} is not a row of {table}")
        marks = marks[: rows * width]
        good = np.flatnonzero((marks.reshape(rows, width)[:, positions] != NOT_UTF8).all(axis=1))
        dropped[f"rows of {table} that are not UTF-8"] += rows - len(good)
        values = strings.to_arrow(out, rows * width, present=marks == PRESENT)
        yield pa.table({name: values.take(good * width + at) for name, at in zip(wanted, positions, strict=True)})
    if inside:
        raise files.cut_off(path)


def typed(path: Path, rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows with the schema's names and types."""
    try:
        return rows.rename_columns(schema.names).cast(schema)
    except pa.ArrowInvalid as error:
        raise files.damaged(path, error) from error
