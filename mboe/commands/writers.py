"""Results, as a table, JSON Lines, CSV or Parquet."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from mboe_core.results.spreadsheets import as_csv
from mboe_core.runtime.parallel import stream_workers
from mboe_core.runtime.progress import say
from mboe_core.tables.row_groups import in_threads

MAX_TABLE_ROWS = 1000
MAX_WORD_CELLS = 24
# One long document gives a frame of millions of rows. This much of a frame is turned into text, or Parquet, at a time.
TEXT_BYTES = 2 << 20
ROW_GROUP_BYTES = 32 << 20


def _slices(frame: pl.DataFrame, size: int) -> list[pl.DataFrame]:
    """Parts of about `size` bytes, which are not copied."""
    return list(frame.iter_slices(max(len(frame) * size // max(int(frame.estimated_size()), 1), 1)))


def _as_text(frames: Iterator[pl.DataFrame], file: BinaryIO, encode: Callable[[pl.DataFrame], bytes]) -> None:
    workers = stream_workers()
    for frame in frames:
        parts = _slices(frame, TEXT_BYTES)
        file.writelines(in_threads(encode, parts, workers) if len(parts) > 1 else map(encode, parts))
        file.flush()


def _as_jsonl(frame: pl.DataFrame) -> bytes:
    return frame.with_columns(pl.col(pl.Binary).bin.encode("hex")).write_ndjson().encode()


def _jsonl(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    _as_text(frames, file, _as_jsonl)


def _csv(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first = next(frames)
    file.write(as_csv(first.clear(), has_header=True))
    _as_text(chain([first], frames), file, partial(as_csv, has_header=False))


def _parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    first = next(frames)
    with pq.ParquetWriter(file, first.clear().to_arrow().schema, compression="zstd") as writer:
        for frame in chain([first], frames):
            for part in _slices(frame, ROW_GROUP_BYTES):
                writer.write_table(part.to_arrow())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.1f}"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_cell(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return ("\n" if value and isinstance(value[0], dict) else ", ").join(map(_cell, value))
    # Control characters in users' text must not reach the terminal.
    return "" if value is None else re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(value))


def _table(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    shown = next(frames)
    while len(shown) <= MAX_TABLE_ROWS and (more := next(frames, None)) is not None:
        shown = pl.concat([shown, more])
    names = [_cell(name) for name in shown.columns]
    rows = [[_cell(value) for value in row] for row in shown.head(MAX_TABLE_ROWS).iter_rows()]
    console = Console(force_terminal=file.isatty(), width=None if file.isatty() else 200)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    needed = 0
    for position, (name, dtype) in enumerate(zip(names, shown.dtypes, strict=True)):
        # A number that is broken over two lines reads as another number, so a column is as wide as its widest word.
        words = [word for cell in (name.replace("_", " "), *(row[position] for row in rows)) for word in cell.split()]
        width = min(max(map(cell_len, words), default=1), MAX_WORD_CELLS)
        header = name if len(name) <= max(width, 9) else name.replace("_", "_\n")
        width = max(width, *map(cell_len, header.split("\n")))
        widest = max([width, *(cell_len(row[position]) for row in rows)])
        justify: JustifyMethod = "right" if dtype.is_numeric() else "left"
        table.add_column(Text(header), justify=justify, overflow="fold", min_width=width, no_wrap=widest == width)
        needed += width + 2
    for row in rows:
        table.add_row(*map(Text, row))
    console.width = max(console.width, needed)
    with console.capture() as captured:
        console.print(table, crop=False)
    file.write(captured.get().encode())
    if len(shown) > MAX_TABLE_ROWS:
        file.flush()
        say(f"A table stops at {MAX_TABLE_ROWS:,} rows. For all of them, add --format jsonl or --output FILE.")


WRITERS = {"jsonl": _jsonl, "csv": _csv, "parquet": _parquet, "table": _table}
