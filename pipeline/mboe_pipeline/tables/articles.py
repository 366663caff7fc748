"""The one pass over the articles' texts, which follows the counting of mentions. It feeds three things:

- The counts behind link probability (see `link_probability.py`). The mentions are known only once every link has been
  read, which is why the scan cannot count them.
- The truecasing model, from a sample of the texts.
- The *leads* of the index of entities, which are the articles' first few hundred characters.

The DuckDB table `name` (article_id, name) comes from `mentions.py`.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array, reusing_buffers
from mboe_core.runtime.progress import progress
from mboe_core.saving.files import remove
from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_core.tables.row_groups import SMALL_ROW_GROUPS, ByPage, RowGroup, in_threads, row_groups, table_batches
from mboe_dictionaries.entities.indexing import Indexer, leads_of
from mboe_dictionaries.matcher.counting import DocumentCounter
from mboe_dictionaries.truecasing.case_tables import Casing, letter_table
from mboe_dictionaries.truecasing.learning import case_observations, learn_casing

# A phrase that an article links: the text of a link, or a name.
LINKED_PHRASES = pa.schema({"page_id": pa.int64(), "text": pa.large_string()})
# About this much text is read for truecasing. That bounds the time, the scratch file (under twice this size) and the
# tables, however large the wiki.
CASING_SAMPLE_BYTES = 200_000_000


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
    database.copy("sorting texts", sql, texts / "part-0.parquet", options=SMALL_ROW_GROUPS)
    remove(unsorted)
    return row_groups(texts)


class _Job(NamedTuple):
    """Some consecutive articles."""

    group: RowGroup | None  # their texts. The last job has none
    linked: pa.Table  # LINKED_PHRASES
    is_in_casing_sample: bool


def _jobs(database: Database, tables: Path, groups: list[RowGroup]) -> Iterator[_Job]:
    """Yield a job for each row group, and a last one for any articles after the last text.

    The texts, the links and the names are all sorted by page id, so they are read side by side, as in a merge join.
    """
    # A `ByPage` is a cursor over rows that are sorted by page id. It renames their columns to those of the schema.
    anchors = ByPage(table_batches(tables / "links", ["source_id", "anchor"]), LINKED_PHRASES)
    names = ByPage(database.batches("select article_id, name from name order by article_id"), LINKED_PHRASES)
    stride = max(int(np.ceil(sum(group.size for group in groups) / CASING_SAMPLE_BYTES)), 1)
    for number, group in enumerate([*groups, None]):
        last_id = group.last_id if group else np.inf
        yield _Job(group, pa.concat_tables([anchors.through(last_id), names.through(last_id)]), number % stride == 0)


def read_articles(
    database: Database, lang: str, tables: Path, scratch: Path, counter: DocumentCounter, indexer: Indexer, workers: int
) -> Casing:
    """Give every article to `counter`, and its lead to `indexer`. Return the truecasing model."""
    groups = _ordered_row_groups(database, tables / "texts")
    letters = letter_table(lang)  # each character's case, and its folded form

    def read(job: _Job) -> tuple[int, pa.Table, Array]:
        """Count one job's articles, in a thread. Return their bytes, their leads and their observations of case."""
        prose = job.group.read() if job.group else job.linked[:0]  # an empty table with the right columns
        counter.add(prose, job.linked)
        sample = prose if job.is_in_casing_sample else prose[:0]
        return job.group.size if job.group else 0, leads_of(prose), case_observations(letters, sample["text"])

    def observations() -> Iterator[Array]:
        with progress(f"{lang}: counting phrases", sum(group.size for group in groups), "B") as advance:
            for size, leads, observed in in_threads(read, _jobs(database, tables, groups), workers):
                indexer.add_leads(leads)
                advance(size)
                yield observed

    # `reusing_buffers` lets the threads recycle their large scratch arrays.
    with reusing_buffers():
        return learn_casing(letters, observations(), scratch)
