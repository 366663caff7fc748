"""Writing the table `links`: the scanned links, each with the page that its title leads to.

A scanned link has the id of its article (`source_id`), its text (`anchor`) and the title that it names (`target`).
`Pages` says which page each title leads to through any redirects (`target_id`), and gives that page's Wikidata item
(`qid`). Each file of links is read and written once, in its own order. Nothing is sorted or spilled to the disk.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mboe_core.runtime.progress import progress
from mboe_core.saving.files import remove
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import GROUP_ROWS, Database, part_name
from mboe_core.tables.row_groups import in_threads
from mboe_pipeline.tables.pages import Pages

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
_PARQUET_OPTIONS = {
    "compression": "zstd",
    "use_dictionary": ["context"],
    # These columns mostly rise, and their differences leave zstd much less to do.
    "column_encoding": dict.fromkeys(("source_id", "start", "stop"), "DELTA_BINARY_PACKED"),
    "write_statistics": ["source_id", "target_id"],  # These let readers skip row groups by page id.
    "store_schema": False,  # Without Arrow's schema in the file, `context` reads back as strings.
}


def _resolved(pages: Pages, links: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch of links with `target_id` and `qid` filled in, in the columns of SCHEMA.

    A link whose title leads to no page gets nulls, or keeps its values if the batch already has those columns. That is
    how a finished build is updated, from only the pages that may have changed.
    """
    rows = pages.targets_of(links["target"])
    columns = {name: links[name] for name in links.column_names}
    for name, values in (("target_id", pages.ids_at(rows)), ("qid", pages.qids_at(rows))):
        columns[name] = pc.if_else(rows >= 0, values, columns[name]) if name in columns else values
    return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def _resolve_file(pages: Pages, source: Path, path: Path) -> list[tuple[int, int]] | None:
    """Copy the Parquet file of links at `source` to `path`, resolving each link.

    So that the caller can check the order, return the first and last `source_id` of each batch, or None if any
    batch is not sorted by that column.
    """
    id_ranges = []
    is_sorted = True
    # `context` has few values, so it is dictionary-encoded. `binary_type` reads strings as large ones, like TEXT.
    file = pq.ParquetFile(source, pre_buffer=False, read_dictionary=["context"], binary_type=pa.large_binary())
    with pq.ParquetWriter(path, SCHEMA, **_PARQUET_OPTIONS) as writer:
        for batch in file.iter_batches(GROUP_ROWS, use_threads=False):
            writer.write_batch(_resolved(pages, batch))
            ids = batch["source_id"].to_numpy()
            id_ranges.append((ids[0], ids[-1]))
            is_sorted &= bool((ids[1:] >= ids[:-1]).all())
    return id_ranges if is_sorted else None


def resolve_files(database: Database, pages: Pages, files: dict[Path, Path], workers: int) -> bool:
    """Resolve files of links against the pages. `files` maps each input to the path to write.

    Return whether the links are sorted by `source_id`, within the files and from each file to the next.
    """
    id_ranges: list[tuple[int, int]] = []
    is_sorted = True
    with progress(f"{database.label}: writing links", len(files), "files") as advance:
        for file_ranges in in_threads(lambda paths: _resolve_file(pages, *paths), files.items(), workers):
            if file_ranges is None:
                is_sorted = False
            else:
                id_ranges += file_ranges
            advance(1)
    return is_sorted and all(last_id <= next_id for (_, last_id), (next_id, _) in pairwise(id_ranges))


def write_links(
    database: Database, pages: Pages, tables: Path, scratch: Path, sources: Sequence[Path], workers: int
) -> None:
    """Write the table `links` into the folder `tables`, sorted by `source_id`, from the scanned files `sources`."""
    folder = tables / "links"
    folder.mkdir()
    files = {source: folder / part_name(number, len(sources)) for number, source in enumerate(sources)}
    is_sorted = resolve_files(database, pages, files, workers)
    # Wikimedia's dumps are in the order of their page ids. Any other is sorted here, keeping each page's own order.
    if not is_sorted:
        unsorted = parquet(folder.rename(scratch / "unsorted"))  # an SQL expression that reads the moved files
        # DuckDB itself supplies the columns `filename` and `file_row_number`.
        database.write(tables, "links", f"from {unsorted} order by source_id, filename, file_row_number")
        remove(scratch / "unsorted")
