"""Writing the table `links`: the scanned links, each with the page that its title leads to.

A scanned link has the id of its article (`source_id`), its text (`anchor`) and the title that it names (`target`). The
DuckDB table `target` (see `pages.py`) says which page each title leads to through any redirects (`target_id`), and
gives that page's Wikidata item (`qid`).

`links` is the largest table, so it is not joined in DuckDB. The titles go into a memory-mapped hash table, and each
file of links is read and written once, in its own order. Nothing is sorted or spilled to the disk.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_core.native import strings
from mboe_core.runtime.progress import progress
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import remove
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import GROUP_ROWS, Database, part_name
from mboe_core.tables.row_groups import in_threads
from mboe_dictionaries.entities.arrays import append_columns, start_columns, string_column
from mboe_dictionaries.entities.title_table import SLOTS_PER_TITLE, TitleTable

TEXT = pa.large_string()
SCHEMA = pa.schema(
    {
        "source_id": pa.int64(),
        "anchor": TEXT,
        "target": TEXT,
        "target_id": pa.int64(),  # null if the title leads to no page
        "qid": TEXT,
        "context": pa.dictionary(pa.int32(), pa.string()),  # where the link is, such as "prose" or "table"
        "start": pa.int32(),  # for a link in prose, the anchor's place in the article's text
        "stop": pa.int32(),
    }
)


class LinkResolver:
    """A hash table from a title to its `target_id` and `qid`. Threads can share one."""

    def __init__(self, database: Database, scratch: Path) -> None:
        """Copy the database's table `target` to arrays that are mapped from `scratch/targets`, and hash its titles."""
        # A `Draft` is a folder with a file for each array. A column of strings is kept as UTF-8 bytes with offsets.
        columns = Draft(scratch / "targets", {})
        start_columns(columns, title=str, target_id=np.int64, qid=str)
        for batch in database.batches("select title, target_id, coalesce(qid, '') as qid from target"):
            append_columns(columns, **{name: batch[name] for name in batch.column_names})
        self._target_ids = pa.array(columns["target_id"])
        # The files cannot hold nulls, so a missing qid was written as an empty string. Make it null again.
        qids = string_column(columns, "qid")
        has_qid = qids.offsets[1:] > qids.offsets[:-1]
        self._qids = strings.to_arrow(qids, present=has_qid)
        # The hash table's slots, which start empty. There must be more of them than titles.
        slots = columns.zeros("slots", SLOTS_PER_TITLE * len(self._target_ids) + 1, np.int32)
        self._titles = TitleTable.filled(slots, string_column(columns, "title"))

    def resolve(self, links: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch of links with `target_id` and `qid` filled in, in the columns of SCHEMA.

        A link whose title is not in the table gets nulls, or keeps its values if the batch already has those columns.
        That is how a finished build is updated, from a table of only the titles that may have changed.
        """
        row_numbers = self._titles.rows(links["target"])  # -1 for an unknown title
        rows = pa.array(row_numbers, mask=row_numbers < 0)  # with null for -1, so that `take` gives null
        columns = {name: links[name] for name in links.column_names}
        for name, values in (("target_id", self._target_ids.take(rows)), ("qid", self._qids.take(rows))):
            if name in columns:
                columns[name] = pc.if_else(rows.is_valid(), values, columns[name])
            else:
                columns[name] = values
        return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)

    def resolve_file(self, source: Path, path: Path) -> list[tuple[int, int]] | None:
        """Copy the Parquet file of links at `source` to `path`, resolving each link.

        So that the caller can check the order, return the first and last `source_id` of each batch, or None if any
        batch is not sorted by that column.
        """
        id_ranges = []
        is_sorted = True
        # `context` has few values, so it is dictionary-encoded. `binary_type` reads strings as large ones, like TEXT.
        file = pq.ParquetFile(source, pre_buffer=False, read_dictionary=["context"], binary_type=pa.large_binary())
        # Statistics let readers skip row groups by page id. Without a stored schema, `context` reads back as strings.
        options = {"use_dictionary": ["context"], "write_statistics": ["source_id", "target_id"], "store_schema": False}
        with pq.ParquetWriter(path, SCHEMA, compression="zstd", **options) as writer:
            for batch in file.iter_batches(GROUP_ROWS, use_threads=False):
                writer.write_batch(self.resolve(batch))
                ids = batch["source_id"].to_numpy()
                id_ranges.append((ids[0], ids[-1]))
                is_sorted &= bool((ids[1:] >= ids[:-1]).all())
        return id_ranges if is_sorted else None


def resolve_files(database: Database, scratch: Path, files: dict[Path, Path], workers: int) -> bool:
    """Resolve files of links against the database's table `target`. `files` maps each input to the path to write.

    Return whether the links are sorted by `source_id`, within the files and from each file to the next.
    """
    resolver = LinkResolver(database, scratch)
    id_ranges: list[tuple[int, int]] = []
    is_sorted = True
    with progress(f"{database.label}: writing links", len(files), "files") as advance:
        for file_ranges in in_threads(lambda paths: resolver.resolve_file(*paths), files.items(), workers):
            if file_ranges is None:
                is_sorted = False
            else:
                id_ranges += file_ranges
            advance(1)
    remove(scratch / "targets")  # the resolver's arrays
    return is_sorted and all(last_id <= next_id for (_, last_id), (next_id, _) in pairwise(id_ranges))


def write_links(database: Database, tables: Path, scratch: Path, sources: Sequence[Path], workers: int) -> None:
    """Write the table `links` into the folder `tables`, sorted by `source_id`, from the scanned files `sources`."""
    folder = tables / "links"
    folder.mkdir()
    files = {source: folder / part_name(number, len(sources)) for number, source in enumerate(sources)}
    is_sorted = resolve_files(database, scratch, files, workers)
    # Wikimedia's dumps are in the order of their page ids. Any other is sorted here, keeping each page's own order.
    if not is_sorted:
        unsorted = parquet(folder.rename(scratch / "unsorted"))  # an SQL expression that reads the moved files
        # DuckDB itself supplies the columns `filename` and `file_row_number`.
        database.write(tables, "links", f"from {unsorted} order by source_id, filename, file_row_number")
        remove(scratch / "unsorted")
