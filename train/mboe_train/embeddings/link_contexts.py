"""Count the terms that surround the links to each of a wiki's pages. `context_vectors.py` turns them into vectors.

A *context* is the prose on both sides of one link. The start of a page's own text, its lead, counts as one more. A
*term* is a word, or in a script without spaces a phrase that the wiki's dictionary knows. No encoder is involved, so a
build needs these counts only once, and a pack can carry them for any encoder. The saved arrays are:

    term, term_offsets        the vocabulary: each term's commonest spelling, as a column of strings
    idf                       [terms], the inverse document frequency, over paragraphs
    starts, entries, counts   a CSR matrix [pages, terms] of how many contexts have each term; a page is its row in the
                              build's index of entities
    contexts                  [pages], the number of contexts that were counted
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.tables.catalog import literal, parquet
from mboe_core.tables.database import Database
from mboe_core.tables.row_groups import ByPage, RowGroup, in_threads, row_groups
from mboe_dictionaries.entities.arrays import append_columns, start_columns
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index, open_part_of_build
from mboe_dictionaries.lexicon import Lexicon, Scan, open_lexicon
from mboe_dictionaries.matcher.occurrences import IS_CHARACTER, IS_NUMBER, IS_WORD
from mboe_train.wiki_statistics import sampled_paragraphs

LINK_CONTEXTS = Kind("link contexts", 1)
FOLDER = "contexts"  # inside a build

MAX_TERMS = 1 << 15
# A term in over this share of the paragraphs, and in over MIN_STOP_WORD_PARAGRAPHS of them, is a stop word.
STOP_WORD_SHARE = 0.1
MIN_STOP_WORD_PARAGRAPHS = 100
# A context has about this many terms on each side of its link. That is 120 characters of English, or 60 of Japanese.
TERMS_ON_EACH_SIDE = 20
MAX_CONTEXTS_PER_PAGE = 30
# A wiki gets a budget of one context for this many links, within BUDGET_RANGE.
LINKS_PER_CONTEXT = 25
BUDGET_RANGE = (400_000, 10_000_000)
TEXTS_AT_ONCE = 2048

_CHOSEN_LINKS = pa.schema({"source_id": pa.int64(), "target_id": pa.int64(), "start": pa.int64(), "stop": pa.int64()})
_CONTEXTS = pa.schema({"row": pa.int64(), "terms": pa.list_(pa.uint16())})


def _find_terms(lexicon: Lexicon, texts: pl.Series | pa.Array) -> tuple[Scan, Array, Array, Array]:
    """Find every term in the texts. Return the scan, and each occurrence's id, first token and the token after it.

    A word's id is its hash, and a phrase's is the number of its key in the dictionary.
    """
    scan = lexicon.scan(texts)
    shapes = scan.tokens.shape
    keys = scan.occurrences
    words = np.flatnonzero(shapes & (IS_WORD | IS_NUMBER) == IS_WORD)
    phrases = np.flatnonzero(shapes[keys.first] & IS_CHARACTER)
    ids = np.concatenate([scan.tokens.word[words], keys.key[phrases].astype(np.uint64)])
    return scan, ids, np.concatenate([words, keys.first[phrases]]), np.concatenate([words + 1, keys.last[phrases]])


@dataclass(frozen=True)
class Vocabulary:
    """The terms that are counted in one wiki."""

    lexicon: Lexicon
    terms: pl.DataFrame  # rows of `id`, `spelling` and `idf`
    radius: int  # the characters that a context has on each side of its link

    @classmethod
    def learned(cls, lexicon: Lexicon, paragraphs: pl.Series) -> Self:
        """Take the most frequent terms of a sample of the wiki's paragraphs, other than the stop words."""
        scan, ids, first, last = _find_terms(lexicon, paragraphs)
        spellings = pl.Series(scan.texts(first, last))
        occurrences = pl.DataFrame({"id": ids, "paragraph": scan.tokens.doc[first], "spelling": spellings})
        frequencies = occurrences.group_by("id").agg(frequency=pl.col("paragraph").n_unique())
        by_spelling = occurrences.group_by("id", "spelling").len().sort("len", "spelling", descending=True)
        terms = frequencies.join(by_spelling.unique("id", keep="first"), on="id")
        terms = terms.filter(pl.col("frequency") <= max(STOP_WORD_SHARE * len(paragraphs), MIN_STOP_WORD_PARAGRAPHS))
        terms = terms.sort("frequency", "id", descending=True).head(MAX_TERMS)
        idf = ((len(paragraphs) + 1) / pl.col("frequency")).log()
        characters_per_term = int(paragraphs.str.len_chars().sum()) / max(len(ids), 1)
        return cls(lexicon, terms.select("id", "spelling", idf=idf), round(TERMS_ON_EACH_SIDE * characters_per_term))

    def terms_in(self, texts: pl.Series | pa.Array) -> Any:
        """Return a Boolean CSR matrix [texts, terms] of the terms that each text has."""
        scan, ids, first, _last = _find_terms(self.lexicon, texts)
        columns = pc.index_in(ids, self.terms["id"].to_arrow()).fill_null(-1).to_numpy()
        is_known = columns >= 0
        cells = (scan.tokens.doc[first[is_known]], columns[is_known])
        return sparse.csr_array((np.ones(is_known.sum(), bool), cells), (len(texts), len(self.terms)))


def contexts_per_root(link_counts: Array, page_counts: Array) -> float:
    """Return the largest c that keeps to the wiki's budget, when a page with n links gets c * sqrt(n) contexts.

    `page_counts[i]` pages have `link_counts[i]` links each. The square root gives the most contexts to the entities
    that texts mention most, and still leaves some for the rest.
    """
    budget = np.clip(link_counts @ page_counts / LINKS_PER_CONTEXT, *BUDGET_RANGE)
    available = np.minimum(link_counts, MAX_CONTEXTS_PER_PAGE)
    factor = float(MAX_CONTEXTS_PER_PAGE)
    while np.minimum(available, factor * np.sqrt(link_counts)) @ page_counts > budget:
        factor *= 0.98
    return factor


def _sampled_links(database: Database, tables: Path) -> Iterator[pa.RecordBatch]:
    """Yield a repeatable sample of the links in prose to pages that have an item, in the order of their sources."""
    # Only a link in prose has a `start`.
    links = f"(from {parquet(tables / 'links')} where start is not null)"
    database.run(
        "counting links",
        f"""
        create table target as select target_id, count(*) as links from {links}
        where target_id in (select page_id from {parquet(tables / "pages")} where qid is not null) group by target_id
        """,
    )
    histogram = database.connection.sql("select links, count(*) as pages from target group by links").fetchnumpy()
    quota = f"least({MAX_CONTEXTS_PER_PAGE}, {contexts_per_root(histogram['links'], histogram['pages'])} * sqrt(links))"
    # The hash, over 2 ** 64, is a uniform random number that depends only on the link.
    yield from database.batches(
        f"""
        select source_id::bigint, target_id::bigint, start::bigint, stop::bigint
        from {links} join target using (target_id)
        where hash(source_id, start) / 2 ** 64 * links <= {quota} order by source_id, start
        """
    )


def _write_contexts(
    database: Database, tables: Path, index: EntityIndex, vocabulary: Vocabulary, path: Path, workers: int
) -> None:
    """Write a Parquet file with a row for each sampled link: its target's `row`, and the `terms` of its context."""
    radius = vocabulary.radius

    def read_contexts(job: tuple[RowGroup, pa.Table]) -> tuple[int, list[pa.RecordBatch]]:
        """Return the number of articles in one row group of texts, and the contexts of their sampled links."""
        group, links = job
        articles = group.read()
        texts = dict(zip(articles["page_id"].to_pylist(), articles["text"].to_pylist(), strict=True))
        batches = []
        for part in links.to_batches(TEXTS_AT_ONCE):
            spans = zip(*(part[name].to_pylist() for name in ("source_id", "start", "stop")), strict=True)
            contexts = [texts[source][max(start - radius, 0) : stop + radius] for source, start, stop in spans]
            found = vocabulary.terms_in(pa.array(contexts, pa.large_string()))
            terms = pa.ListArray.from_arrays(found.indptr, found.indices.astype(np.uint16))
            batches.append(pa.record_batch([index.by_page_id(part["target_id"].to_numpy()), terms], _CONTEXTS))
        return group.rows, batches

    groups = row_groups(tables / "texts")
    links = ByPage(_sampled_links(database, tables), _CHOSEN_LINKS)
    jobs = ((group, links.through(group.last_id)) for group in groups)
    with (
        pq.ParquetWriter(path, _CONTEXTS, compression="none", use_dictionary=False) as file,
        progress(f"{index.lang}: reading link contexts", sum(group.rows for group in groups), "articles") as advance,
    ):
        for article_count, batches in in_threads(read_contexts, jobs, workers):
            file.write_table(pa.Table.from_batches(batches, _CONTEXTS))
            advance(article_count)


def _counts_of_pages(index: EntityIndex, vocabulary: Vocabulary, rows: Array, contexts: pa.Table) -> tuple[Any, Array]:
    """Return the term counts [pages, terms] and the numbers of contexts [pages] of some consecutive pages.

    `rows` are the pages' rows in the index, and `contexts` has the contexts of the links to them.
    """
    # A page with no item is never in a bag of entities, so its lead is not read.
    lead_lengths = pl.Series((index.items(rows) > 0) * 2 * vocabulary.radius)
    leads = index.leads(rows).str.head(lead_lengths)
    counts = vocabulary.terms_in(leads).astype(np.int32)
    pages = contexts["row"].to_numpy() - rows[0]
    terms = contexts["terms"].combine_chunks()
    cells = (pages.repeat(terms.value_lengths()), terms.flatten().to_numpy())
    counts += sparse.csr_array((np.ones(len(cells[0]), np.int32), cells), counts.shape)
    return counts, np.bincount(pages, minlength=len(rows)) + (leads != "").to_numpy()


def _write_counts(folder: DataFolder, lang: str, database: Database, path: Path, workers: int) -> None:
    """Save a language's link contexts in the new folder `path`. A language that has no tables gets only its leads."""
    index = open_index(folder, lang)
    vocabulary = Vocabulary.learned(open_lexicon(folder, lang), sampled_paragraphs(folder, lang)["text"])
    draft = LINK_CONTEXTS.draft(path)
    start_columns(draft, term=str, idf=np.float32, starts=np.int64, entries=np.uint16, counts=np.uint8)
    start_columns(draft, contexts=np.uint8)
    append_columns(draft, term=vocabulary.terms["spelling"].to_arrow(), idf=vocabulary.terms["idf"], starts=[0])

    # The contexts are read in the order of their sources. DuckDB sorts them by their targets, on disk if need be.
    unsorted = path / "unsorted.parquet"
    by_target = ByPage([], _CONTEXTS)
    if folder.has_tables(lang):
        _write_contexts(database, folder.current(lang) / "tables", index, vocabulary, unsorted, workers)
        by_target = ByPage(database.batches(f"from read_parquet({literal(unsorted)}) order by row"), _CONTEXTS)

    page_count = len(index.arrays["page_id"])
    blocks = (np.arange(first, min(first + TEXTS_AT_ONCE, page_count)) for first in range(0, page_count, TEXTS_AT_ONCE))
    jobs = ((rows, by_target.through(rows[-1])) for rows in blocks)
    entry_count = 0
    with progress(f"{lang}: counting their terms", page_count, "pages") as advance:
        for counts, contexts in in_threads(lambda job: _counts_of_pages(index, vocabulary, *job), jobs, workers):
            starts = entry_count + counts.indptr[1:].astype(np.int64)
            append_columns(draft, starts=starts, entries=counts.indices, counts=counts.data, contexts=contexts)
            entry_count += counts.nnz
            advance(len(contexts))
    unsorted.unlink(missing_ok=True)
    draft.finish()


def open_link_contexts(folder: DataFolder, lang: str) -> Artifact:
    """Return a built or pulled language's link contexts, which are counted on first use."""

    def make(database: Database, path: Path, workers: int) -> None:
        _write_counts(folder, lang, database, path, workers)

    return open_part_of_build(folder, lang, LINK_CONTEXTS, FOLDER, make)
