"""The second half of a build: from a wiki's pages, texts and links to its mention tables, its store and its index.

- A *mention*, or *key*, is the case-folded text of a link (an *anchor*) or of a page's name.
- A mention's *candidates* are the entities that it may refer to. *Commonness* is the prior p(entity | mention), and
  *link probability* is the share of the articles containing a mention that link it.
- The *store* is one file with all that detection needs: the matcher that finds keys in text, and their candidates.
  A `Compiler` gathers its arrays.
- The *index* serves look-ups of entities by title, id or search.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mboe_core.tables.catalog import STORE_FILE, parquet, parquet_files
from mboe_core.tables.database import Database, row_ranges
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.entities.indexing import INDEX_FOLDER, Indexer
from mboe_dictionaries.matcher.counting import COLUMNS, DocumentCounter
from mboe_pipeline.tables.articles import read_articles
from mboe_pipeline.tables.link_probability import stored_probabilities, write_mentions
from mboe_pipeline.tables.links import write_links
from mboe_pipeline.tables.mentions import Mentions
from mboe_pipeline.tables.pages import Pages
from mboe_pipeline.tables.word_forms import add_word_forms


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
    (the build's language, inputs and settings) is saved in the store.

    Return the build's totals, and the counts of the links and redirects that the dictionary leaves unused, by reason.
    """
    tables = build / "tables"
    lang = provenance["lang"]

    # Save `interlanguage` as Parquet. Then follow redirects, and give each link the page that it leads to.
    database.write(tables, "interlanguage", "from interlanguage order by qid, title")
    pages = Pages(database, scratch)
    # A link may name a page in another script, as in Chinese or Serbian.
    pages.add_variant_titles(database, lang, parquet_files(link_files))
    database.connection.execute("drop table page; drop table interlanguage")
    database.write_batches(tables, "pages", pages.table())
    write_links(database, pages, tables, scratch, link_files, workers)

    # Count anchors and names, for commonness.
    mentions = Mentions(database, lang, pages, tables, scratch)
    database.write_batches(tables, "mention_entity", mentions.table())

    # Build the matcher, and run it over the articles, for link probability.
    compiler = Compiler(lang, scratch)
    key_texts = (mentions.texts.take(mentions.of_key[keys]) for keys in row_ranges(len(mentions)))
    compiler.index_keys(len(mentions), key_texts)
    add_word_forms(database, compiler, lang, tables, mentions)  # so that the matcher finds inflected forms too
    # For each key, how many articles contain it and how many link it. The array is mapped from a scratch file.
    counts = compiler.zeros(len(mentions) * len(COLUMNS), np.int32).reshape(-1, len(COLUMNS))  # [keys, COLUMNS]
    indexer = Indexer(database, lang, tables, build / INDEX_FOLDER)
    indexer.begin()
    casing = read_articles(database, lang, tables, scratch, DocumentCounter(compiler.matcher, counts), indexer, workers)
    database.connection.execute("drop table name")
    write_mentions(database, tables, mentions, counts)

    # Write the store and the index.
    compiler.add_casing(casing)
    compiler.add_entities(pages.entities())
    compiler.add_keys(stored_probabilities(database, counts))
    compiler.add_candidates(mentions.stored_candidates())
    compiler.write(build / STORE_FILE, provenance)
    indexer.finish(workers)
    return count_rows(database, tables), pages.unused() + mentions.unused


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
