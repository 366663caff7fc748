"""Link probability (keyphraseness): the share of the articles containing a mention in which that mention is linked.

A *mention*, or *key*, is a case-folded phrase in the dictionary. The keys are known only once every link has been read,
so finding them in the articles takes a second pass over the texts, which is done here. An article *links* a key if the
key is the text of one of its links, or is one of its own names (its title, or that of a redirect to it).

A `DocumentCounter` fills the array `counts` [keys, COLUMNS] with these numbers of articles:

    docs, linked_docs                   those that contain or link the key, and those that link it
    docs_caps, linked_docs_caps         the same, for the key written in capitals
    docs_inexact, linked_docs_inexact   the same, among those whose prose has the key only as a spelling variant or an
                                        inflected form

`mentions.py` makes the DuckDB tables `name` (article_id, name) and `key` (mention, links; in the order of `counts`).
"""

from collections.abc import Iterator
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

# A phrase that an article links: the text of a link, or a name.
LINKED_PHRASES = pa.schema({"page_id": pa.int64(), "text": pa.large_string()})
# The link probability of a key's variants and inflected forms is smoothed towards that of the key itself. The prior
# weighs as much as this share of the articles that link the key. Each article that has such a form unlinked lowers the
# estimate, so a common word that only looks like a name is soon left out.
INEXACT_PRIOR = 0.05


def _ordered_row_groups(database: Database, texts: Path) -> list[RowGroup]:
    """Return the Parquet row groups of the table in the folder `texts`, with ascending, disjoint ranges of page ids.

    Wikimedia's dumps are already in that order. For any other, the table is replaced by a sorted copy first.
    """
    groups = row_groups(texts)
    if all(before.last_id < after.first_id for before, after in pairwise(groups)):
        return groups
    unsorted = texts.rename(texts.with_name("unsorted"))
    texts.mkdir()
    sql = f"from {parquet(unsorted)} order by page_id"
    # Texts are read a whole row group at a time, so the groups are kept small.
    database.copy("sorting texts", sql, texts / "part-0.parquet", options=", row_group_size 2048")
    remove(unsorted)
    return row_groups(texts)


def count_documents(database: Database, tables: Path, counter: DocumentCounter, workers: int) -> None:
    """Give every article's prose and linked phrases to `counter`, a row group of texts at a time, in threads.

    The texts, the links and the names are all sorted by page id, so they are read side by side, as in a merge join.
    """
    groups = _ordered_row_groups(database, tables / "texts")
    # A `ByPage` is a cursor over rows that are sorted by page id. It renames their columns to those of the schema.
    anchors = ByPage(table_batches(tables / "links", ["source_id", "anchor"]), LINKED_PHRASES)
    names = ByPage(database.batches("select article_id, name from name order by article_id"), LINKED_PHRASES)

    def linked_through(last_id: float) -> pa.Table:
        """Return the anchors and names that have not been taken yet, of the articles up to and including this id."""
        return pa.concat_tables([anchors.through(last_id), names.through(last_id)])

    def jobs() -> Iterator[tuple[RowGroup | None, pa.Table]]:
        """Yield each row group with its linked phrases. A last job has those of any articles after the last text."""
        for group in groups:
            yield group, linked_through(group.last_id)
        yield None, linked_through(np.inf)

    def count(job: tuple[RowGroup | None, pa.Table]) -> int:
        """Count one job's articles, and return the number of bytes of text that they have."""
        group, linked = job
        prose = group.read() if group else linked[:0]  # an empty table with the right columns
        counter.add(prose, linked)
        return group.size if group else 0

    total_bytes = sum(group.size for group in groups)
    # `reusing_buffers` lets the counter's large scratch arrays be reused from one job to the next.
    with reusing_buffers(), progress(f"{database.label}: counting phrases", total_bytes, "B") as advance:
        for size in in_threads(count, jobs(), workers):
            advance(size)


def write_mentions(database: Database, tables: Path, counts: Array) -> None:
    """From `counts`, make the DuckDB table `probability`, row for row with `key`, and the Parquet table `mentions`."""
    # Stream `counts` to DuckDB as the table `counted`. The rows of a transposed slice are the columns of a batch.
    schema = pa.schema(dict.fromkeys(COLUMNS, pa.int64()))
    batches = (
        pa.record_batch(list(counts[start : start + BATCH_ROWS].T.astype(np.int64)), schema=schema)
        for start in range(0, len(counts), BATCH_ROWS)
    )
    database.connection.register("counted", pa.RecordBatchReader.from_batches(schema, batches))
    # The inexact probability adds pseudo-counts in the ratio of the key's own: `prior` linked articles, out of
    # `prior / link_probability`. The result is capped at the key's own probability.
    # `link_probability_caps` is null if no article has the key in capitals.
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
    # A positional join pairs the rows of two tables in order.
    database.write(
        tables,
        "mentions",
        """
        select mention, links, linked_docs, docs, link_probability, link_probability_caps
        from key positional join probability
        order by mention
        """,
    )
