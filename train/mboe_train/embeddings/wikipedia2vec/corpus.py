"""Reading the tables a chunk of articles at a time, as rows of the vectors."""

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
# A word that makes up more than this share of the text is skipped at random.
SUBSAMPLING = 1e-4
NOISE_POWER = 0.75
NOISE_PER_WORD = 20
# Wikipedia2Vec goes through the link graph several times for each time through the text.
LINK_PASSES = 3
_ID_SHIFT = 32


def _positions(known: Array, keys: Array) -> Array:
    """Where each key is in a sorted array, or -1."""
    if not len(known):
        return np.full(len(keys), -1)
    distinct, inverse = np.unique(keys, return_inverse=True)
    found = np.searchsorted(known, distinct).clip(max=len(known) - 1)
    positions: Array = np.where(known[found] == distinct, found, -1)[inverse]
    return positions


@dataclass(frozen=True)
class Vocabulary:
    """Words by hash and entities by item number, each sorted. Languages share both."""

    words: Array
    counts: Array
    items: Array

    def __len__(self) -> int:
        return len(self.words) + len(self.items)

    def entity_rows(self, items: Array) -> Array:
        positions = _positions(self.items, items)
        return np.where(positions < 0, -1, len(self.words) + positions)

    def noise(self) -> Noise:
        weights = self.counts**NOISE_POWER
        repeats = np.ceil(weights * NOISE_PER_WORD / weights.mean()).astype(np.int64)
        rows = np.arange(len(self), dtype=np.int32)
        return Noise(np.repeat(rows[: len(self.words)], repeats), rows[len(self.words) :])


class Wiki:
    """One language's build. Its texts and its links are both in the order of their page ids."""

    def __init__(self, lang: str, tables: Path) -> None:
        self.tables = tables
        self.alphabet = build_alphabet(lang)
        self._links = ds.dataset(tables / "links")
        for file in self._links.get_fragments():
            file.ensure_complete_metadata()
        with duckdb.connect() as connection:
            self._pages = connection.sql(
                f"select page_id, {ITEM_IN_SQL} as item from {parquet(tables / 'pages')} "
                "where qid is not null and redirect_title is null order by page_id"
            ).fetchnumpy()

    def chunks(self) -> Iterator["Chunk"]:
        """Between them, their ranges of ids also cover the articles that have links and no prose."""
        groups = row_groups(self.tables / "texts")
        edges = [0, *(group.first_id for group in groups[1:]), 1 << 62]
        return (Chunk(self, group, edges[number], edges[number + 1]) for number, group in enumerate(groups))

    def links(self, first_id: int, stop_id: int) -> pl.DataFrame:
        wanted = (ds.field("source_id") >= first_id) & (ds.field("source_id") < stop_id) & ds.field("qid").is_valid()
        table = self._links.to_table(columns=["source_id", "qid", "start", "stop"], filter=wanted, use_threads=False)
        return pl.DataFrame(table).with_columns(item=items_of(pl.col("qid")))

    def items(self, page_ids: Array) -> Array:
        """Each article's item, or 0."""
        positions = _positions(self._pages["page_id"], page_ids)
        items = np.zeros(len(page_ids), np.int64)
        items[positions >= 0] = self._pages["item"][positions[positions >= 0]]
        return items


@dataclass(frozen=True)
class Chunk:
    wiki: Wiki
    group: RowGroup
    first_id: int
    stop_id: int

    def words(self) -> tuple[Array, HashedWords]:
        texts = self.group.read().sort_by("page_id")
        return texts["page_id"].to_numpy(), split_words(self.wiki.alphabet, texts["text"])

    def word_counts(self) -> pa.RecordBatch:
        hashes, counts = np.unique(self.words()[1].hashes, return_counts=True)
        return pa.record_batch({"word": hashes, "count": counts})

    def corpus(self, vocabulary: Vocabulary, random: np.random.Generator) -> Corpus:
        page_ids, words = self.words()
        rows = _positions(vocabulary.words, words.hashes)
        chance = np.sqrt(SUBSAMPLING * vocabulary.counts.sum() / vocabulary.counts[rows])
        kept = np.flatnonzero((rows >= 0) & (random.random(len(rows)) < chance))
        offsets = np.searchsorted(kept, words.offsets)
        places = np.repeat(np.arange(len(page_ids)), np.diff(offsets)) << _ID_SHIFT | words.starts[kept]

        links = self.wiki.links(self.first_id, self.stop_id)
        links = links.with_columns(
            target=vocabulary.entity_rows(links["item"].to_numpy()),
            source=vocabulary.entity_rows(self.wiki.items(links["source_id"].to_numpy())),
        ).filter(pl.col("target") >= 0)
        edges = links.filter(pl.col("source") >= 0, pl.col("source") != pl.col("target")).select("source", "target")
        repeated = np.tile(edges.unique(maintain_order=True).to_numpy(), (LINK_PASSES, 1))

        prose = links.drop_nulls("start")
        articles = np.searchsorted(page_ids, prose["source_id"].to_numpy())
        first, last = (
            np.searchsorted(places, articles << _ID_SHIFT | prose[end].to_numpy()) for end in ("start", "stop")
        )
        # An anchor whose own words were all skipped, at the very end of an article, counts as at its last word.
        first = np.minimum(first, offsets[articles + 1] - 1)
        anchors = np.stack([prose["target"].to_numpy(), first, last], 1)[first >= offsets[articles]]
        return Corpus(
            rows[kept].astype(np.int32),
            offsets,
            anchors[np.argsort(anchors[:, 1], kind="stable")].astype(np.int32),
            repeated[random.permutation(len(repeated))].astype(np.int32),
        )


def count_words(chunks: Sequence[Chunk], workers: int, spill: Path) -> tuple[Array, Array]:
    """The words that are frequent enough, and their counts. DuckDB adds them up, on disk if need be."""
    schema = pa.schema({"word": pa.uint64(), "count": pa.int64()})

    def batches() -> Iterator[pa.RecordBatch]:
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
