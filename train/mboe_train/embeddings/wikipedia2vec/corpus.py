"""Turn built wikis' tables into training data for skip-gram, a chunk of articles at a time.

A word is known only by its hash, and an entity by its item, the number of its Wikidata QID (17 for Q17). `Vocabulary`
gives each a row in the matrices of vectors. A chunk is one Parquet row group of the table `texts`. An anchor is the
text of a link, and the table `links` has its `start` and `stop`, in characters of the article's prose.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds

from mboe_core.arrays import Array
from mboe_core.qids import ITEM_IN_SQL, items_of
from mboe_core.runtime.progress import progress
from mboe_core.tables.catalog import parquet
from mboe_core.tables.row_groups import RowGroup, in_threads, row_groups
from mboe_dictionaries.matcher.alphabet import build_alphabet
from mboe_dictionaries.matcher.hashed_words import HashedWords, split_words
from mboe_train.embeddings.wikipedia2vec.skipgram import Corpus, Noise

MIN_WORD_COUNT = 5
# word2vec's subsampling: a word that makes up more than this share of the text is skipped at random.
SUBSAMPLING = 1e-4
# Negative words are drawn in proportion to their counts to this power, as in word2vec.
NOISE_POWER = 0.75
NOISE_PER_WORD = 20  # the mean number of entries for a word in the table that negatives are drawn from
# Wikipedia2Vec goes through the link graph several times for each time through the text.
LINK_PASSES = 3
_ABOVE_ALL_PAGE_IDS = 1 << 62


def _positions(known: Array, keys: Array) -> Array:
    """Return the index of each key in the sorted array `known`, or -1 if it is missing."""
    if not len(known):
        return np.full(len(keys), -1)
    distinct, inverse = np.unique(keys, return_inverse=True)  # so that each distinct key is searched for only once
    found = np.searchsorted(known, distinct).clip(max=len(known) - 1)
    positions: Array = np.where(known[found] == distinct, found, -1)[inverse]
    return positions


def _sort_keys(articles: Array, characters: Array) -> Array:
    """Pack each article's number and a character offset in it into one integer, which sorts in reading order."""
    return np.asarray((articles << 32) | characters)


@dataclass(frozen=True)
class Vocabulary:
    """The words and entities that get a vector, shared by all languages. The fields are saved under these names.

    The words have the first rows of the vectors, and the entities follow.
    """

    words: Array  # their hashes, sorted
    counts: Array  # how often each word occurs
    items: Array  # sorted

    def __len__(self) -> int:
        return len(self.words) + len(self.items)

    def entity_rows(self, items: Array) -> Array:
        """Return each item's row in the vectors, or -1 if it is not in the vocabulary."""
        positions = _positions(self.items, items)
        return np.where(positions < 0, -1, len(self.words) + positions)

    def noise(self) -> Noise:
        """Return the tables to draw negative samples from: words by their smoothed counts, and entities uniformly."""
        weights = self.counts**NOISE_POWER
        repeats = np.ceil(weights * NOISE_PER_WORD / weights.mean()).astype(np.int64)
        rows = np.arange(len(self), dtype=np.int32)
        return Noise(words=np.repeat(rows[: len(self.words)], repeats), entities=rows[len(self.words) :])


class Wiki:
    """One language's tables. Its texts and its links are both in the order of their page ids."""

    def __init__(self, lang: str, tables: Path) -> None:
        """`tables` is the folder of the language's Parquet tables."""
        self.tables = tables
        self.alphabet = build_alphabet(lang)  # the language's table of characters, which `split_words` needs
        self._links = ds.dataset(tables / "links")
        # Read each file's Parquet metadata once, and not again for every chunk.
        for file in self._links.get_fragments():
            file.ensure_complete_metadata()
        # Load the item of every page that has one and is not a redirect, sorted by page id for `items` to search.
        with duckdb.connect() as connection:
            self._pages = connection.sql(
                f"select page_id, {ITEM_IN_SQL} as item from {parquet(tables / 'pages')} "
                "where qid is not null and redirect_title is null order by page_id"
            ).fetchnumpy()

    def chunks(self) -> Iterator["Chunk"]:
        """Yield a chunk for each row group of the texts.

        The chunks' ranges of page ids leave no gaps, so they also cover the articles that have links and no prose.
        """
        groups = row_groups(self.tables / "texts")
        bounds = [0, *(group.first_id for group in groups[1:]), _ABOVE_ALL_PAGE_IDS]
        return (Chunk(self, group, bounds[number], bounds[number + 1]) for number, group in enumerate(groups))

    def links(self, first_id: int, stop_id: int) -> pl.DataFrame:
        """Return the links to entities with a QID, from the pages with ids from `first_id` up to `stop_id`.

        The columns are `source_id`, `qid`, `item`, and the anchor's `start` and `stop`, which are null outside prose.
        """
        wanted = (ds.field("source_id") >= first_id) & (ds.field("source_id") < stop_id) & ds.field("qid").is_valid()
        table = self._links.to_table(columns=["source_id", "qid", "start", "stop"], filter=wanted, use_threads=False)
        return pl.DataFrame(table).with_columns(item=items_of(pl.col("qid")))

    def items(self, page_ids: Array) -> Array:
        """Return the item of each page, or 0 if it has none or is a redirect."""
        positions = _positions(self._pages["page_id"], page_ids)
        items = np.zeros(len(page_ids), np.int64)
        items[positions >= 0] = self._pages["item"][positions[positions >= 0]]
        return items


@dataclass(frozen=True)
class Chunk:
    """One row group of a wiki's texts, with the links of the pages whose ids are from `first_id` up to `stop_id`."""

    wiki: Wiki
    group: RowGroup
    first_id: int
    stop_id: int

    def words(self) -> tuple[Array, HashedWords]:
        """Return the articles' page ids in ascending order, and their hashed words."""
        texts = self.group.read().sort_by("page_id")
        return texts["page_id"].to_numpy(), split_words(self.wiki.alphabet, texts["text"])

    def word_counts(self) -> pa.RecordBatch:
        """Return the hash of each distinct word in this chunk, and its count."""
        _, words = self.words()
        hashes, counts = np.unique(words.hashes, return_counts=True)
        return pa.record_batch({"word": hashes, "count": counts})

    def corpus(self, vocabulary: Vocabulary, random: np.random.Generator) -> Corpus:
        """Return this chunk's training data for one pass: its subsampled words, its anchors and its shuffled links."""
        # `words` has each word's hash and its character offset (`starts`), and where each article begins (`offsets`).
        page_ids, words = self.words()

        # Drop the words that are not in the vocabulary, and subsample the frequent ones.
        rows = _positions(vocabulary.words, words.hashes)
        # An unknown word has the row -1, and so a meaningless probability, but `rows >= 0` drops it anyway.
        keep_probability = np.sqrt(SUBSAMPLING * vocabulary.counts.sum() / vocabulary.counts[rows])
        kept = np.flatnonzero((rows >= 0) & (random.random(len(rows)) < keep_probability))
        offsets = np.searchsorted(kept, words.offsets)  # where each article starts among the kept words

        # Give the two ends of each link as rows of the vectors, or -1.
        links = self.wiki.links(self.first_id, self.stop_id)
        links = links.with_columns(
            target=vocabulary.entity_rows(links["item"].to_numpy()),
            source=vocabulary.entity_rows(self.wiki.items(links["source_id"].to_numpy())),
        ).filter(pl.col("target") >= 0)
        # The link graph has each distinct link between two different entities of the vocabulary.
        edges = links.filter(pl.col("source") >= 0, pl.col("source") != pl.col("target")).select("source", "target")
        repeated_edges = np.tile(edges.unique(maintain_order=True).to_numpy(), (LINK_PASSES, 1))

        # A link outside prose has no `start`, and so gives no anchor.
        anchors = _anchors(links.drop_nulls("start"), page_ids, words.starts[kept], offsets)
        return Corpus(
            words=rows[kept].astype(np.int32),
            offsets=offsets,
            anchors=anchors.astype(np.int32),
            links=repeated_edges[random.permutation(len(repeated_edges))].astype(np.int32),
        )


def _anchors(links: pl.DataFrame, page_ids: Array, word_starts: Array, offsets: Array) -> Array:
    """Convert the links' anchors from offsets in characters to positions among the words that subsampling kept.

    `word_starts` has each kept word's character offset in its article. Article i has the page id `page_ids[i]`, and the
    words from `offsets[i]` up to `offsets[i + 1]`. Return rows of (target entity, start, stop), sorted by start. The
    anchors of an article with no kept words are dropped.
    """
    word_articles = np.repeat(np.arange(len(page_ids)), np.diff(offsets))
    word_keys = _sort_keys(word_articles, word_starts)
    # A page with a link in prose always has a row in `texts`, so every source is among the sorted `page_ids`.
    articles = np.searchsorted(page_ids, links["source_id"].to_numpy())
    starts = np.searchsorted(word_keys, _sort_keys(articles, links["start"].to_numpy()))
    stops = np.searchsorted(word_keys, _sort_keys(articles, links["stop"].to_numpy()))
    # An anchor that comes after all of its article's kept words is moved to the last of them.
    starts = np.minimum(starts, offsets[articles + 1] - 1)
    article_has_words = starts >= offsets[articles]
    anchors = np.stack([links["target"].to_numpy(), starts, stops], 1)[article_has_words]
    return np.asarray(anchors[np.argsort(anchors[:, 1], kind="stable")])


def count_words(chunks: Sequence[Chunk], workers: int, spill: Path) -> tuple[Array, Array]:
    """Return the sorted hashes of the words that occur at least MIN_WORD_COUNT times, and their counts.

    Threads count the chunks, and DuckDB adds the counts up. It uses the folder `spill` if they exceed its memory.
    """
    schema = pa.schema({"word": pa.uint64(), "count": pa.int64()})

    def batches() -> Iterator[pa.RecordBatch]:
        """Yield each chunk's counts. This runs inside the `with` below, which defines `advance`."""
        for batch in in_threads(Chunk.word_counts, chunks, workers):
            advance(1)
            yield batch

    settings = {"temp_directory": str(spill), "memory_limit": "2GB", "threads": 2}
    with progress("counting words", len(chunks), "chunks") as advance, duckdb.connect(config=settings) as connection:  # type: ignore[arg-type]
        connection.execute("set enable_progress_bar = false")
        connection.register("counted", pa.RecordBatchReader.from_batches(schema, batches()))
        found = connection.sql(
            f"select word, sum(count)::bigint as n from counted "
            f"group by word having n >= {MIN_WORD_COUNT} order by word"
        ).fetchnumpy()
    return found["word"], found["n"]
