"""Writing a stream of polars frames as JSON Lines, CSV, Parquet or a table. `WRITERS` has a function for each.

A stream has at least one frame, and all its frames have the same columns.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

import polars as pl

from mboe.commands.terminal_table import write_table
from mboe_core.results.spreadsheets import as_csv
from mboe_core.runtime.parallel import stream_workers
from mboe_core.tables.row_groups import in_threads

# One long document gives a frame of millions of rows. This much of a frame is turned into text, or Parquet, at a time.
TEXT_BYTES = 2 << 20
ROW_GROUP_BYTES = 32 << 20


def _slices(frame: pl.DataFrame, size: int) -> list[pl.DataFrame]:
    """Cut a frame into runs of rows of about `size` bytes each. The rows are not copied."""
    frame_bytes = max(int(frame.estimated_size()), 1)
    rows_per_slice = max(len(frame) * size // frame_bytes, 1)
    return list(frame.iter_slices(rows_per_slice))


def _write_text(frames: Iterator[pl.DataFrame], file: BinaryIO, encode: Callable[[pl.DataFrame], bytes]) -> None:
    """Write each frame as the bytes that `encode` gives. A large frame is encoded in slices, on several threads."""
    workers = stream_workers()  # the number of threads
    for frame in frames:
        parts = _slices(frame, TEXT_BYTES)
        file.writelines(in_threads(encode, parts, workers) if len(parts) > 1 else map(encode, parts))
        file.flush()


def _as_jsonl(frame: pl.DataFrame) -> bytes:
    """Return a line of JSON for each row. JSON has no bytes, so binary columns are written in hexadecimal."""
    return frame.with_columns(pl.col(pl.Binary).bin.encode("hex")).write_ndjson().encode()


def _write_jsonl(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    _write_text(frames, file, _as_jsonl)


def _write_csv(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Write the header, from the first frame's columns, and then the rows of every frame."""
    first = next(frames)
    file.write(as_csv(first.clear(), has_header=True))
    _write_text(chain([first], frames), file, partial(as_csv, has_header=False))


def write_parquet(
    frames: Iterator[pl.DataFrame], file: BinaryIO, metadata: Callable[[], dict[str, str]] = dict
) -> None:
    """Write the frames as one Parquet file, in row groups of up to about ROW_GROUP_BYTES.

    `metadata` is called after the last frame, for entries to put in the file's footer.
    """
    import pyarrow.parquet as pq

    first = next(frames)
    with pq.ParquetWriter(file, first.clear().to_arrow().schema, compression="zstd") as writer:
        for frame in chain([first], frames):
            for part in _slices(frame, ROW_GROUP_BYTES):
                writer.write_table(part.to_arrow())
        writer.add_key_value_metadata(metadata())


WRITERS = {"jsonl": _write_jsonl, "csv": _write_csv, "parquet": write_parquet, "table": write_table}
