"""Every table that follows from the pages, texts, links and items, the store and the index.

The usual case of words and pairs, from a sample of the texts.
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
from mboe_dictionaries.truecasing.learning import learn_casing, sightings_in
from mboe_pipeline.tables import link_probability, mentions, pages
from mboe_pipeline.tables.links import write_links
from mboe_pipeline.tables.word_forms import add_word_forms

# It bounds the time, the scratch file (under twice this) and the tables, however large the wiki.
SAMPLE_BYTES = 200_000_000


def usual_case(lang: str, tables: Path, scratch: Path, workers: int) -> Casing:
    groups = row_groups(tables / "texts")
    letters = letter_table(lang)
    sample = groups[:: int(np.ceil(sum(group.size for group in groups) / SAMPLE_BYTES)) or 1]
    with reusing_buffers(), progress(f"{lang}: learning the case of words", None, "B"):
        sightings = in_threads(lambda group: sightings_in(letters, group.read(["text"])["text"]), sample, workers)
        return learn_casing(letters, sightings, scratch)


def derive(
    database: Database, links: Sequence[Path], build: Path, scratch: Path, provenance: dict[str, Any], workers: int
) -> tuple[dict[str, int], Counter[str]]:
    """Complete `build`, which has its texts, from `page` and `interlanguage` in the database.

    Return the totals, and what the dictionary leaves unused, by reason.
    """
    tables = build / "tables"
    lang = provenance["lang"]
    database.write(tables, "interlanguage", "from interlanguage order by qid, title")
    unused = pages.resolve_titles(database, tables)
    database.connection.execute("drop table item; drop table interlanguage; drop table redirect")
    pages.add_variant_titles(database, lang, parquet_files(links))
    write_links(database, tables, scratch, links, workers)
    unused += mentions.count_mentions(database, tables)
    (key_count,) = database.row("select count(*) from key")
    database.connection.execute("drop table page; drop table target")

    compiler = Compiler(lang, scratch)
    keys = (batch["mention"] for batch in database.batches("select mention from key"))
    compiler.index_keys(key_count, keys)
    add_word_forms(database, compiler, lang, tables)
    counts = compiler.zeros(key_count * len(COLUMNS), np.int32).reshape(-1, len(COLUMNS))
    link_probability.count_documents(database, tables, DocumentCounter(compiler.matcher, counts), workers)
    link_probability.write_mentions(database, tables, counts)
    del counts
    compiler.add_casing(usual_case(lang, tables, scratch, workers))
    compile_store(database, compiler, build / STORE_FILE, provenance)
    for table in ("stored", "key", "probability", "candidate", "name"):
        database.connection.execute(f"drop table {table}")
    Indexer(database, lang, tables, build / INDEX_FOLDER).write(workers)
    return count_rows(database, tables), unused


def compile_store(database: Database, compiler: Compiler, path: Path, provenance: dict[str, Any]) -> None:
    database.run("compiling the store", "create table stored as from entity order by page_id; drop table entity")
    compiler.add_entities(database.batches("select page_id, coalesce(qid, '') as qid, title from stored"))
    compiler.add_keys(
        database.batches("""
            select link_probability, coalesce(link_probability_caps, 'nan') as link_probability_caps,
                   link_probability_inexact, candidates
            from key positional join probability
        """)
    )
    compiler.add_candidates(
        database.batches("""
            select stored.rowid as entity, commonness
            from candidate join key using (mention) join stored using (page_id)
            order by key.rowid, commonness desc, page_id
        """)
    )
    compiler.write(path, provenance)


def count_rows(database: Database, tables: Path) -> dict[str, int]:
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
    return dict(zip([column[0] for column in result.description], result.fetchall()[0], strict=True))
