"""Walking a wiki's texts a row group at a time, together with other rows that are sorted by page id."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True, order=True)
class RowGroup:
    first_id: int
    last_id: int
    path: Path
    number: int
    size: int
    rows: int

    def read(self, columns: list[str] | None = None) -> pa.Table:
        return pq.ParquetFile(self.path).read_row_group(self.number, columns, use_threads=False)


def row_groups(texts: Path) -> list[RowGroup]:
    groups = []
    for path in texts.glob("*.parquet"):
        metadata = pq.read_metadata(path)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if group.num_rows:
                ids = group.column(0).statistics
                groups.append(RowGroup(ids.min, ids.max, path, number, group.total_byte_size, group.num_rows))
    return sorted(groups)


def table_batches(table: Path, columns: list[str], rows: int = 1 << 16) -> Iterator[pa.RecordBatch]:
    """Some columns of a table, in the order in which it was written."""
    for path in sorted(table.glob("*.parquet")):
        yield from pq.ParquetFile(path, pre_buffer=False).iter_batches(rows, columns=columns, use_threads=False)


class ByPage:
    """Rows that are sorted by the page id in their first column, taken a range of ids at a time."""

    def __init__(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> None:
        self._tables = (pa.Table.from_arrays(batch.columns, schema=schema) for batch in batches)
        self._schema = schema
        self._rest = schema.empty_table()

    def through(self, last_id: float) -> pa.Table:
        parts = [self._schema.empty_table()]
        while self._rest is not None:
            count = int(np.searchsorted(self._rest[0].to_numpy(), last_id, "right"))
            parts.append(self._rest[:count])
            if count < len(self._rest):
                self._rest = self._rest[count:]
                break
            self._rest = next(self._tables, None)
        return pa.concat_tables(parts)


def in_threads(function: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Like `Executor.map`, which would take every job at once. This takes them only as fast as they are done."""
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
