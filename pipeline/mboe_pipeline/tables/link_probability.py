"""The second pass: in how many articles each mention is linked, and in how many it occurs."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array, reusing_buffers
from mboe_core.runtime.progress import progress
from mboe_core.saving.files import remove
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import BATCH_ROWS, Database
from mboe_core.tables.row_groups import ByPage, RowGroup, in_threads, row_groups, table_batches
from mboe_dictionaries.matcher.counting import COLUMNS, DocumentCounter

PHRASES = pa.schema({"page_id": pa.int64(), "text": pa.large_string()})
# A key's variants and word forms start at the key's own link probability, with the weight of this share of its links.
# Each article that has them unlinked lowers it, so a common word that only looks like a name is soon left out.
INEXACT_PRIOR = 0.05


def _ordered_row_groups(database: Database, texts: Path) -> list[RowGroup]:
    """Wikimedia's dumps are in the order of their page ids. Any other is sorted here."""
    groups = row_groups(texts)
    if all(before.last_id < after.first_id for before, after in pairwise(groups)):
        return groups
    unsorted = texts.rename(texts.with_name("unsorted"))
    texts.mkdir()
    sql = f"from {parquet(unsorted)} order by page_id"
    database.copy("sorting texts", sql, texts / "part-0.parquet", ", row_group_size 2048")
    remove(unsorted)
    return row_groups(texts)


def count_documents(database: Database, tables: Path, counter: DocumentCounter, workers: int) -> None:
    """Walk the texts, the links and the articles' own names together, in the order of their page ids."""
    groups = _ordered_row_groups(database, tables / "texts")
    phrases = [
        ByPage(table_batches(tables / "links", ["source_id", "anchor"]), PHRASES),
        ByPage(database.batches("select article_id, name from name order by article_id"), PHRASES),
    ]

    def count(job: tuple[RowGroup | None, pa.Table]) -> int:
        group, linked = job
        counter.add(group.read() if group else linked[:0], linked)
        return group.size if group else 0

    jobs = (
        (group, pa.concat_tables(rows.through(group.last_id if group else np.inf) for rows in phrases))
        for group in (*groups, None)
    )
    total = sum(group.size for group in groups)
    with reusing_buffers(), progress(f"{database.label}: counting phrases", total, "B") as advance:
        for size in in_threads(count, jobs, workers):
            advance(size)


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
        f"""
        create table probability as
        select linked_docs, docs,
               linked_docs / greatest(docs, 1) as link_probability,
               linked_docs_caps / nullif(docs_caps, 0) as link_probability_caps,
               greatest(1, {INEXACT_PRIOR} * linked_docs) as prior,
               least(link_probability, (linked_docs_inexact + prior) / (docs_inexact + prior / link_probability))
                   as link_probability_inexact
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
