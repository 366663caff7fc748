"""Reading a wiki's Parquet tables in bounded memory.

The table of article texts is walked one Parquet row group at a time. Its first column is the page id, so each group
covers a range of ids, and `ByPage` takes the same range from any other rows that are sorted by page id.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

# The option with which DuckDB writes texts, since those are read a whole row group at a time.
SMALL_ROW_GROUPS = ", row_group_size 2048"
Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True, order=True)
class RowGroup:
    """One row group of a Parquet file. Groups sort by their page ids."""

    first_id: int  # its lowest page id
    last_id: int  # its highest page id
    path: Path
    number: int  # its position in the file
    size: int  # in bytes, uncompressed
    rows: int

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """Read this group's rows, with the named columns or by default all of them."""
        return pq.ParquetFile(self.path).read_row_group(self.number, columns, use_threads=False)


def row_groups(table: Path) -> list[RowGroup]:
    """Return the non-empty row groups of a folder's table, sorted by the page id in its first column.

    Only metadata is read.
    """
    groups = []
    for path in table.glob("*.parquet"):
        metadata = pq.read_metadata(path)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if group.num_rows:
                ids = group.column(0).statistics
                groups.append(RowGroup(ids.min, ids.max, path, number, group.total_byte_size, group.num_rows))
    return sorted(groups)


def table_batches(table: Path, columns: list[str], rows: int = 1 << 16) -> Iterator[pa.RecordBatch]:
    """Yield some columns of the table in a folder, in batches of up to `rows`, in the order of writing."""
    for path in sorted(table.glob("*.parquet")):
        yield from pq.ParquetFile(path, pre_buffer=False).iter_batches(rows, columns=columns, use_threads=False)


def in_whole_runs(batches: Iterable[pa.RecordBatch], column: str) -> Iterator[pa.RecordBatch]:
    """Cut batches that are sorted by a column anew, so that each has all the rows of its values."""
    import pyarrow.compute as pc

    rest: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        # A batch's last value may go on in the next batch.
        last_start = pc.index(batch[column], batch[column][-1]).as_py()
        if last_start:
            yield pa.concat_batches([*rest, batch[:last_start]])
            rest = []
        rest.append(batch[last_start:])
    if rest:
        yield pa.concat_batches(rest)


class ByPage:
    """A cursor over rows that are sorted by the page id in their first column, for a merge join with other rows."""

    def __init__(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
        # The batches still to come. Their columns are matched to `schema` by position.
        self._tables = (pa.Table.from_arrays(batch.columns, schema=schema) for batch in batches)
        self._schema = schema
        self._rest = schema.empty_table()  # the rows of the current batch not yet returned, or None after the last

    def through(self, last_id: float) -> pa.Table:
        """Return the rows not yet returned whose page id is at most `last_id`. Infinity takes all that remain."""
        parts = [self._schema.empty_table()]
        while self._rest is not None:
            page_ids = self._rest[0].to_numpy()
            count = int(np.searchsorted(page_ids, last_id, "right"))
            parts.append(self._rest[:count])
            if count < len(self._rest):
                self._rest = self._rest[count:]
                break
            self._rest = next(self._tables, None)
        return pa.concat_tables(parts)


def in_threads(function: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Yield `function(job)` for each job, in order, computed in a pool of threads.

    Unlike `Executor.map`, which takes every job at once, this reads only a few jobs ahead, so memory stays bounded.
    """
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
