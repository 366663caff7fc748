"""Results as a table for people to read.

A terminal is often too narrow for every column. The table then leaves out the least useful columns, and says which.
Headers, numbers and URLs are never broken over two lines. Prose is wrapped.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mboe_core.runtime.progress import inform

MAX_ROWS = 1000
# Widths count the terminal's character positions, as `cell_len` does. A Chinese character takes two.
COLUMN_GAP = 2  # one space of padding, and the table's blank divider
MAX_WORD_WIDTH = 24  # a longer word in prose may be folded
MIN_PROSE_WIDTH = 16
MIN_LIST_WIDTH = 28  # for a list with an entity on each line
WIDTH_IN_A_PIPE = 200
# `annotate --explain` lists every sense of a mention, best first. A table shows this many.
MAX_CANDIDATES = 3
# The columns to leave out first. After these, columns are left out from the right.
LEAST_USEFUL = ("page_id", "hub_url", "is_word_form", "type_source", "threshold", "stop", "start", "is_linked")
# In a table that has `candidates`, these columns repeat its first line.
REPEATED_IN_CANDIDATES = ("qid", "title")
# These tell the rows apart, unless all rows have the same value.
IDENTIFYING = ("lang", "doc")
EVERYTHING = "add --format jsonl or --output FILE"  # how to get what a table leaves out

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # all but the line feed


def _as_text(value: Any) -> str:
    """Return the text of a cell. A dictionary, or a list of dictionaries, has an entry on each line."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    if isinstance(value, dict):
        return "\n".join(_fields_as_text(value))
    if isinstance(value, list):
        if value and all(isinstance(entry, dict) for entry in value):
            return "\n".join(", ".join(_fields_as_text(entry)) for entry in value)
        return ", ".join(map(_as_text, value))
    # Control characters in users' text must not reach the terminal.
    return _CONTROL_CHARACTERS.sub(" ", str(value))


def _fields_as_text(record: dict[str, Any]) -> list[str]:
    """Return "name value" for each field that is not None."""
    return [f"{_as_text(name)} {_as_text(value)}" for name, value in record.items() if value is not None]


def _score_field(dtype: pl.DataType) -> str | None:
    """If a column holds lists of entities, return the field that ranks them, which is their last float."""
    if not (isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)):
        return None
    fields = dtype.inner.to_schema()
    floats = [name for name, field_type in fields.items() if field_type.is_float()]
    return floats[-1] if floats and "title" in fields and "qid" in fields else None


def _entities_as_text(entities: list[dict[str, Any]], score_field: str, limit: int | None) -> str:
    """Return a line for each of the first `limit` entities, such as "0.99 Paris (Q90)", and count any others."""
    lines = []
    for entity in entities[:limit]:
        score = entity[score_field]
        words = [
            None if score is None else f"{score:.2f}",
            entity["title"] or (None if entity["qid"] else "no page"),
            f"({entity['qid']})" if entity["qid"] else None,
            "blocked" if entity.get("is_blocked") else None,  # ruled out by the user's own names
        ]
        lines.append(" ".join(map(_as_text, filter(None, words))))
    if len(entities) > len(lines):
        lines.append(f"and {len(entities) - len(lines)} more")
    return "\n".join(lines)


@dataclass
class _Column:
    """A column of the table, as text, with its widths."""

    name: str
    header: str
    cells: list[str]
    is_numeric: bool
    full_width: int  # at this width, no line is wrapped
    width: int  # the width to draw. It starts as the least that is readable, and `_widen` raises it

    @classmethod
    def of(cls, values: pl.Series) -> "_Column":
        """Turn a column's values into text, and measure it."""
        header = _as_text(values.name)
        score_field = _score_field(values.dtype)
        if score_field:
            header += f", by {_as_text(score_field)}"
            limit = MAX_CANDIDATES if values.name == "candidates" else None
            cells = [_entities_as_text(entities or [], score_field, limit) for entities in values.to_list()]
        else:
            cells = [_as_text(value) for value in values.to_list()]
        widest_line = max((cell_len(line) for cell in cells for line in cell.splitlines()), default=0)
        widest_word = max((cell_len(word) for cell in cells for word in cell.split()), default=0)
        is_numeric = values.dtype.is_numeric()
        if is_numeric or values.name.endswith("url"):
            readable = widest_line
        else:
            readable = max(min(widest_word, MAX_WORD_WIDTH), MIN_LIST_WIDTH if score_field else MIN_PROSE_WIDTH)
        header_width = max(cell_len(header), 1)
        full_width = max(widest_line, header_width)
        width = max(min(readable, widest_line), header_width)
        return cls(values.name, header, cells, is_numeric, full_width, width)


def _total_width(columns: list[_Column]) -> int:
    """Return the width of the table, with the gaps between its columns."""
    return sum(column.width for column in columns) + COLUMN_GAP * (len(columns) - 1)


def _order_of_leaving_out(columns: list[_Column]) -> list[str]:
    """Return the names of all the columns, the least useful first."""
    names = [column.name for column in columns]
    empty = [column.name for column in columns if not any(column.cells)]
    constant = [column.name for column in columns if column.name in IDENTIFYING and len(set(column.cells)) == 1]
    repeated = REPEATED_IN_CANDIDATES if "candidates" in names else ()
    order = dict.fromkeys([*empty, *constant, *LEAST_USEFUL, *repeated, *reversed(names)])
    return [name for name in order if name in names]


def _columns_that_fit(columns: list[_Column], width: int) -> list[_Column]:
    """Leave out the least useful columns, one at a time, until the rest fit. The most useful one always stays."""
    shown = columns
    for name in _order_of_leaving_out(columns)[:-1]:
        if _total_width(shown) <= width:
            break
        shown = [column for column in shown if column.name != name]
    return shown


def _widen(columns: list[_Column], width: int) -> None:
    """Grow the columns in place towards a total of `width`, by adding 1 at a time to the narrowest wrapped one."""
    for _ in range(width - _total_width(columns)):
        wrapped = [column for column in columns if column.width < column.full_width]
        if not wrapped:
            return
        min(wrapped, key=lambda column: column.width).width += 1


def _draw(columns: list[_Column], console: Console) -> str:
    """Return the table as text. The console is widened if need be, so that no column is squeezed."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))  # on the right only
    for column in columns:
        table.add_column(
            Text(column.header), justify="right" if column.is_numeric else "left", overflow="fold", width=column.width
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    console.width = max(console.width, _total_width(columns))
    with console.capture() as captured:
        console.print(table, crop=False)
    return captured.get()


def write_table(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Write the first MAX_ROWS rows as a table. Columns are left out only if `file` is a terminal."""
    rows = next(frames)  # there is always at least one frame
    for frame in frames:
        rows = pl.concat([rows, frame])
        if len(rows) > MAX_ROWS:
            break
    is_terminal = file.isatty()
    console = Console(force_terminal=is_terminal, width=None if is_terminal else WIDTH_IN_A_PIPE)
    columns = [_Column.of(values) for values in rows.head(MAX_ROWS)]
    shown = _columns_that_fit(columns, console.width) if is_terminal else columns
    _widen(shown, console.width)
    file.write(_draw(shown, console).encode())
    file.flush()
    if len(rows) > MAX_ROWS:
        inform(f"A table stops at {MAX_ROWS:,} rows. For all of them, {EVERYTHING}.")
    left_out = [_as_text(column.name) for column in columns if column not in shown and any(column.cells)]
    if left_out:
        inform(f"No room for {', '.join(left_out)}. For every column, {EVERYTHING}.")
