"""Giving links their candidates. A file is read and written once, in its own order, so nothing is sorted or spilled."""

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
    {"source_id": pa.int64(), "anchor": TEXT, "target": TEXT, "target_id": pa.int64(), "qid": TEXT}
    | {"context": pa.dictionary(pa.int32(), pa.string()), "start": pa.int32(), "stop": pa.int32()}
)


class Targets:
    """The database's table `target`, mapped from files in `scratch`."""

    def __init__(self, database: Database, scratch: Path) -> None:
        out = Draft(scratch / "targets", {})
        start_columns(out, title=str, target_id=np.int64, qid=str)
        for batch in database.batches("select title, target_id, coalesce(qid, '') as qid from target"):
            append_columns(out, **{name: batch[name] for name in batch.column_names})
        self._ids = pa.array(out["target_id"])
        qids = string_column(out, "qid")
        self._qids = strings.to_arrow(qids, present=qids.offsets[1:] > qids.offsets[:-1])
        slots = out.zeros("slots", SLOTS_PER_TITLE * len(self._ids) + 1, np.int32)
        self._titles = TitleTable.filled(slots, string_column(out, "title"))

    def resolve(self, links: pa.RecordBatch) -> pa.RecordBatch:
        """A link whose title is not here keeps the candidate that it has, if any."""
        found = self._titles.rows(links["target"])
        rows = pa.array(found, mask=found < 0)
        columns = {name: links[name] for name in links.column_names}
        for name, values in (("target_id", self._ids.take(rows)), ("qid", self._qids.take(rows))):
            columns[name] = pc.if_else(rows.is_valid(), values, columns[name]) if name in columns else values
        return pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)

    def rewrite(self, source: Path, path: Path) -> list[tuple[int, int]] | None:
        """Return the first and last source id of each batch, or None if one is out of order."""
        spans = []
        is_sorted = True
        file = pq.ParquetFile(source, pre_buffer=False, read_dictionary=["context"], binary_type=pa.large_binary())
        options = {"use_dictionary": ["context"], "write_statistics": ["source_id", "target_id"], "store_schema": False}
        with pq.ParquetWriter(path, SCHEMA, compression="zstd", **options) as writer:
            for batch in file.iter_batches(GROUP_ROWS, use_threads=False):
                writer.write_batch(self.resolve(batch))
                ids = batch["source_id"].to_numpy()
                spans.append((ids[0], ids[-1]))
                is_sorted &= bool((ids[1:] >= ids[:-1]).all())
        return spans if is_sorted else None


def resolve_files(database: Database, scratch: Path, files: dict[Path, Path], workers: int) -> bool:
    """Write each source to its new path with the candidates of `target`. Return whether the links are in order."""
    targets = Targets(database, scratch)
    spans = []
    with progress(f"{database.label}: writing links", len(files), "files") as advance:
        for file_spans in in_threads(lambda paths: targets.rewrite(*paths), files.items(), workers):
            spans.append(file_spans)
            advance(1)
    remove(scratch / "targets")
    edges = [span for file_spans in spans for span in file_spans or ()]
    return None not in spans and all(before[1] <= after[0] for before, after in pairwise(edges))


def write_links(database: Database, tables: Path, scratch: Path, sources: Sequence[Path], workers: int) -> None:
    (folder := tables / "links").mkdir()
    files = {source: folder / part_name(number, len(sources)) for number, source in enumerate(sources)}
    # Wikimedia's dumps are in the order of their page ids. Any other is sorted here.
    if not resolve_files(database, scratch, files, workers):
        unsorted = parquet(folder.rename(scratch / "unsorted"))
        database.write(tables, "links", f"from {unsorted} order by source_id, filename, file_row_number")
        remove(scratch / "unsorted")
