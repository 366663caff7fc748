"""The second half of a build: from a wiki's pages, texts and links to its mention tables, its store and its index.

- A *mention*, or *key*, is the case-folded text of a link (an *anchor*) or of a page's name.
- A mention's *candidates* are the entities that it may refer to. *Commonness* is the prior p(entity | mention), and
  *link probability* is the share of the articles containing a mention that link it.
- The *store* is one file with all that detection needs: the matcher that finds keys in text, and their candidates.
  A `Compiler` gathers its arrays.
- The *index* serves look-ups of entities by title, id or search.

The steps hand on their results in these DuckDB tables:

    page, interlanguage   the inputs: every page, and the Wikidata item (`qid`) of each title that has one
    item, redirect        each page's `qid`, and the article at which each redirect ends (`pages.py`)
    target, entity        where each title leads, and the pages that may be candidates (`pages.py`)
    name, candidate       the entities' names, and a row for each mention and candidate (`mentions.py`)
    key                   a row for each mention. Its `rowid` is the key's number in the store (`mentions.py`)
    probability           the link probabilities, row for row with `key` (`link_probability.py`)
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.arrays import reusing_buffers
from mboe_core.runtime.progress import progress
from mboe_core.tables.catalog import STORE_FILE, parquet, parquet_files
from mboe_core.tables.database import Database
from mboe_core.tables.row_groups import in_threads, row_groups
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.entities.indexing import INDEX_FOLDER, Indexer
from mboe_dictionaries.matcher.counting import COLUMNS, DocumentCounter
from mboe_dictionaries.truecasing.case_tables import Casing, letter_table
from mboe_dictionaries.truecasing.learning import case_observations, learn_casing
from mboe_pipeline.tables import link_probability, mentions, pages
from mboe_pipeline.tables.links import write_links
from mboe_pipeline.tables.word_forms import add_word_forms

# About this much text is read for truecasing. That bounds the time, the scratch file (under twice this size) and the
# tables, however large the wiki.
SAMPLE_BYTES = 200_000_000


def derive(
    database: Database,
    link_files: Sequence[Path],
    build: Path,
    scratch: Path,
    provenance: dict[str, Any],
    workers: int,
) -> tuple[dict[str, int], Counter[str]]:
    """Write the remaining tables, the store and the index into the folder `build`, which already has its `texts`.

    The database must have `page` and `interlanguage`. `link_files` are the scanned links, as Parquet. `provenance`
    (the build's language, inputs and settings) is saved in the store. Each DuckDB table is dropped after its last use.

    Return the build's totals, and the counts of the links and redirects that the dictionary leaves unused, by reason.
    """
    tables = build / "tables"
    lang = provenance["lang"]

    # Save `interlanguage` as Parquet. Then follow redirects, and give each link the page that it leads to.
    database.write(tables, "interlanguage", "from interlanguage order by qid, title")
    unused = pages.resolve_titles(database, tables)
    database.connection.execute("drop table item; drop table interlanguage; drop table redirect")
    # A link may name a page in another script, as in Chinese or Serbian. Add such titles to `target`.
    pages.add_variant_titles(database, lang, parquet_files(link_files))
    write_links(database, tables, scratch, link_files, workers)

    # Count anchors and names, for commonness.
    unused += mentions.count_mentions(database, tables)
    (key_count,) = database.row("select count(*) from key")
    database.connection.execute("drop table page; drop table target")

    # Build the matcher, and run it over the articles, for link probability.
    compiler = Compiler(lang, scratch)
    keys = (batch["mention"] for batch in database.batches("select mention from key"))
    compiler.index_keys(key_count, keys)
    add_word_forms(database, compiler, lang, tables)  # so that the matcher finds inflected forms too
    # For each key, how many articles contain it and how many link it. The array is mapped from a scratch file.
    counts = compiler.zeros(key_count * len(COLUMNS), np.int32).reshape(-1, len(COLUMNS))  # [keys, COLUMNS]
    link_probability.count_documents(database, tables, DocumentCounter(compiler.matcher, counts), workers)
    link_probability.write_mentions(database, tables, counts)
    del counts

    # Write the store and the index.
    compiler.add_casing(learn_truecasing(lang, tables, scratch, workers))
    compile_store(database, compiler, build / STORE_FILE, provenance)
    for table in ("stored", "key", "probability", "candidate", "name"):  # `compile_store` made `stored` from `entity`.
        database.connection.execute(f"drop table {table}")
    Indexer(database, lang, tables, build / INDEX_FOLDER).write(workers)
    return count_rows(database, tables), unused


def learn_truecasing(lang: str, tables: Path, scratch: Path, workers: int) -> Casing:
    """Learn the usual case of words and of word pairs, from evenly spaced Parquet row groups of the wiki's texts."""
    groups = row_groups(tables / "texts")
    letters = letter_table(lang)  # each character's case, and its folded form
    total_bytes = sum(group.size for group in groups)
    stride = max(int(np.ceil(total_bytes / SAMPLE_BYTES)), 1)
    sample = groups[::stride]
    # `reusing_buffers` lets the threads recycle their large scratch arrays. The progress bar has no known total.
    with reusing_buffers(), progress(f"{lang}: learning the case of words", None, "B"):
        observed_cases = in_threads(
            lambda group: case_observations(letters, group.read(["text"])["text"]), sample, workers
        )
        return learn_casing(letters, observed_cases, scratch)


def compile_store(database: Database, compiler: Compiler, path: Path, provenance: dict[str, Any]) -> None:
    """Stream the entities, the keys' link probabilities and their candidates into the compiler, and write the store.

    The table `entity` is replaced by `stored`, a copy in the order of page ids. The store refers to an entity by its
    `rowid` in `stored`. A key has three link probabilities: in general, when it is written in capitals (`_caps`), and
    when it is found as a spelling variant or an inflected form (`_inexact`).
    """
    database.run("compiling the store", "create table stored as from entity order by page_id; drop table entity")
    compiler.add_entities(database.batches("select page_id, coalesce(qid, '') as qid, title from stored"))
    # A positional join pairs the rows of two tables in order. The store has NaN for a key never seen in capitals.
    # `candidates` is how many the key has, by which the compiler divides the next query's rows among the keys.
    compiler.add_keys(
        database.batches("""
            select link_probability, coalesce(link_probability_caps, 'nan') as link_probability_caps,
                   link_probability_inexact, candidates
            from key positional join probability
        """)
    )
    # The candidates go in the order of the keys, and each key's most common one is first.
    compiler.add_candidates(
        database.batches("""
            select stored.rowid as entity, commonness
            from candidate join key using (mention) join stored using (page_id)
            order by key.rowid, commonness desc, page_id
        """)
    )
    compiler.write(path, provenance)


def count_rows(database: Database, tables: Path) -> dict[str, int]:
    """Return a build's totals by name, such as "articles" and "links", counted in its Parquet tables."""
    # Each subquery gives one row, so their cross join is one row with every total.
    result = database.connection.execute(
        f"""
        from (
            select count(*) as pages,
                   count(*) filter (redirect_title is null) as articles,
                   count(redirect_title) as redirects,
                   count(*) filter (is_disambiguation) as disambiguation_pages,
                   count(qid) filter (redirect_title is null) as articles_with_qid
            from {parquet(tables / "pages")}
        ),
        (select count(*) as texts from {parquet(tables / "texts")}),
        (select count(*) as links, count(qid) as links_with_qid from {parquet(tables / "links")}),
        (select count(*) as mentions from {parquet(tables / "mentions")}),
        (select count(*) as candidates from {parquet(tables / "mention_entity")})
        """
    )
    column_names = [column[0] for column in result.description]
    (totals,) = result.fetchall()
    return dict(zip(column_names, totals, strict=True))
