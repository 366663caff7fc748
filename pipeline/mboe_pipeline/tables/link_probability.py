"""The second pass: in how many articles each mention is linked, and in how many it occurs."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_core.artifacts import remove
from mboe_core.catalog import parquet
from mboe_core.native.jit import Array
from mboe_core.progress import progress
from mboe_dictionaries.matcher.counting import COLUMNS, DocumentCounter
from mboe_pipeline.tables.database import BATCH_ROWS, Database

PHRASES = pa.schema({"page_id": pa.int64(), "text": pa.large_string()})


@dataclass(frozen=True, order=True)
class _RowGroup:
    first_id: int
    last_id: int
    path: Path
    number: int
    size: int


def _row_groups(texts: Path) -> list[_RowGroup]:
    groups = []
    for path in texts.glob("*.parquet"):
        metadata = pq.read_metadata(path)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if group.num_rows:
                ids = group.column(0).statistics
                groups.append(_RowGroup(ids.min, ids.max, path, number, group.total_byte_size))
    return sorted(groups)


def _ordered_row_groups(database: Database, texts: Path) -> list[_RowGroup]:
    """Wikimedia's dumps are in the order of their page ids. Any other is sorted here."""
    groups = _row_groups(texts)
    if all(before.last_id < after.first_id for before, after in pairwise(groups)):
        return groups
    unsorted = texts.rename(texts.with_name("unsorted"))
    texts.mkdir()
    sql = f"from {parquet(unsorted)} order by page_id"
    database.copy("sorting texts", sql, texts / "part-0.parquet", ", row_group_size 2048")
    remove(unsorted)
    return _row_groups(texts)


class _ByPage:
    """Rows that are sorted by page id, taken a range of ids at a time."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._tables = (pa.Table.from_arrays(batch.columns, schema=PHRASES) for batch in batches)
        self._rest: pa.Table | None = PHRASES.empty_table()

    def through(self, last_id: float) -> Iterator[pa.Table]:
        while self._rest is not None:
            count = int(np.searchsorted(self._rest["page_id"].to_numpy(), last_id, "right"))
            yield self._rest[:count]
            if count < len(self._rest):
                self._rest = self._rest[count:]
                return
            self._rest = next(self._tables, None)


def count_documents(database: Database, tables: Path, counter: DocumentCounter, workers: int) -> None:
    """Walk the texts, the links and the articles' own names together, in the order of their page ids."""
    groups = _ordered_row_groups(database, tables / "texts")
    anchors = pq.ParquetFile(tables / "links" / "part-0.parquet", pre_buffer=False)
    phrases = [
        _ByPage(anchors.iter_batches(BATCH_ROWS, columns=["source_id", "anchor"], use_threads=False)),
        _ByPage(database.batches("select article_id, name from name order by article_id")),
    ]

    def count(group: _RowGroup | None, linked: pa.Table) -> None:
        texts = pq.ParquetFile(group.path).read_row_group(group.number, use_threads=False) if group else linked[:0]
        counter.add(texts, linked)
        advance(group.size if group else 0)

    total = sum(group.size for group in groups)
    with progress(f"{database.label}: counting phrases", total, "B") as advance, ThreadPoolExecutor(workers) as pool:
        running: deque[Future[None]] = deque()
        for group in (*groups, None):
            linked = [table for rows in phrases for table in rows.through(group.last_id if group else np.inf)]
            running.append(pool.submit(count, group, pa.concat_tables([PHRASES.empty_table(), *linked])))
            if len(running) > 2 * workers:
                running.popleft().result()
        for future in running:
            future.result()


def write_mentions(database: Database, tables: Path, counts: Array) -> None:
    """Make `probability`, which has a row for each row of `key`, and write the mentions table."""
    schema = pa.schema(dict.fromkeys(COLUMNS, pa.int64()))
    batches = (
        pa.record_batch(list(counts[start : start + BATCH_ROWS].T.astype(np.int64)), schema=schema)
        for start in range(0, len(counts), BATCH_ROWS)
    )
    database.connection.register("counted", pa.RecordBatchReader.from_batches(schema, batches))
    database.run(
        "computing link probability",
        """
        create table probability as
        select linked_docs, docs,
               linked_docs / greatest(docs, 1) as link_probability,
               linked_docs_caps / nullif(docs_caps, 0) as link_probability_caps
        from counted
        """,
    )
    database.write(
        tables,
        "mentions",
        """
        select mention, links, linked_docs, docs, link_probability, link_probability_caps
        from key positional join probability
        order by mention
        """,
    )
