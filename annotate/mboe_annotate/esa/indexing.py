"""Building the inverted index: one pass counts the articles that have each term, and a second weighs them."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.esa.terms import term_counts, weighted
from mboe_annotate.sections import batched
from mboe_core import mapped
from mboe_core.artifacts import remove
from mboe_core.database import open_database
from mboe_core.mapped import Array
from mboe_core.progress import progress, say
from mboe_core.resources import Resources
from mboe_core.walking import RowGroup, in_threads
from mboe_dictionaries.lexicon import Lexicon

MAX_ARTICLE_TERMS = MAX_POSTINGS = 1000
# A stub's few terms weigh so much that it would outrank the articles that are about the text.
MIN_ARTICLE_TERMS = 50
MAX_SLOT_BITS = 27
_ARRAYS = {"terms": np.uint64, "idf": np.float32, "starts": np.int64, "entity": np.int32, "weight": np.float32}


class Frequencies:
    """How many articles have each term. Terms that share a slot share a count, which only blurs rare ones."""

    def __init__(self, path: Path, text_bytes: int) -> None:
        bits = min(max(text_bytes.bit_length() - 2, 16), MAX_SLOT_BITS)
        self._counts, self._shift = mapped.zeros(path, 1 << bits, np.int32), np.uint64(64 - bits)
        self.articles = self.terms = 0

    def add(self, counts: pl.DataFrame) -> None:
        np.add.at(self._counts, counts["term"].to_numpy() >> self._shift, np.int32(1))
        self.articles, self.terms = self.articles + counts["doc"].n_unique(), self.terms + len(counts)

    def idf(self, terms: Array) -> Array:
        return np.asarray(np.log((self.articles + 1) / self._counts[terms >> self._shift].clip(max=self.articles)))


def _walk(
    lexicon: Lexicon, groups: list[RowGroup], step: str, workers: int, then: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """The term counts of the articles that are entities, a batch at a time, after `then`."""

    def count(batch: pl.DataFrame) -> pl.DataFrame:
        counts = term_counts(lexicon, batch["text"])
        entities = lexicon.entities_of(batch["page_id"].to_numpy())[counts["doc"].to_numpy()]
        return then(counts.with_columns(entity=entities).filter(entities >= 0))

    def parts() -> Iterator[pl.DataFrame]:
        for group in groups:
            yield from batched(pl.DataFrame(group.read()), 2_000_000)
            advance(group.size)

    with progress(f"{lexicon.lang}: {step}", sum(group.size for group in groups), "B") as advance:
        yield from in_threads(count, parts(), workers)


def _pruned(batches: Iterable[pa.RecordBatch], frequencies: Frequencies) -> Iterator[dict[str, Array]]:
    """Keep the head of each term's postings, which are sorted and may run on from one batch into the next."""
    previous, run, total = None, 0, 0
    for batch in filter(len, batches):
        term = batch["term"].to_numpy()
        rank = np.arange(len(term)) - np.searchsorted(term, term) + run * (term == previous)
        previous, run, kept = term[-1], rank[-1] + 1, rank < MAX_POSTINGS
        terms, starts = term[rank == 0], total + np.flatnonzero(rank[kept] == 0)
        total += int(kept.sum())
        postings = {name: batch[name].to_numpy()[kept] for name in ("entity", "weight")}
        yield {"terms": terms, "idf": frequencies.idf(terms), "starts": starts, **postings}
    yield {name: np.array([total] * (name == "starts")) for name in _ARRAYS}


def fit_index(
    lexicon: Lexicon, groups: list[RowGroup], draft: Path, resources: Resources
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Write the files into `draft`, and return the manifest's fields and the arrays."""
    scratch = draft / "scratch"
    scratch.mkdir()
    frequencies = Frequencies(scratch / "frequencies", sum(group.size for group in groups))
    for counts in _walk(lexicon, groups, "counting terms", resources.workers, lambda counts: counts):
        frequencies.add(counts)
    least = min(MIN_ARTICLE_TERMS, frequencies.terms // max(4 * frequencies.articles, 1))
    is_concept = mapped.zeros(draft / "is_concept", len(lexicon.page_ids), np.bool_)

    def strongest(counts: pl.DataFrame) -> pl.DataFrame:
        rows = weighted(counts, frequencies.idf(counts["term"].to_numpy())).filter(pl.len().over("doc") >= least)
        is_concept[rows["entity"].to_numpy()] = True
        is_strong = pl.col("weight").rank("ordinal", descending=True).over("doc") <= MAX_ARTICLE_TERMS
        return rows.filter(is_strong).select("term", "weight", "entity")

    with open_database(lexicon.lang, resources, scratch) as database:
        database.connection.execute("create table posting (term ubigint, weight float, entity int)")
        for postings in _walk(lexicon, groups, "weighing terms", resources.workers, strongest):
            database.connection.from_arrow(postings.to_arrow()).insert_into("posting")
        with progress(f"{lexicon.lang}: sorting terms", None, "terms"):
            batches = database.batches("from posting order by term, weight desc, entity")
            arrays = mapped.spill(draft, _pruned(batches, frequencies), _ARRAYS)
    remove(scratch)
    articles, concepts = sum(group.rows for group in groups), int(is_concept.sum())
    say(
        f"{lexicon.lang}: {concepts:,} of {articles:,} articles are concepts. "
        f"The rest are disambiguation pages, or have under {max(least, 1)} terms."
    )
    sizes = {"articles": articles, "concepts": concepts, "terms": len(arrays["terms"])}
    return {"summary": [sizes | {"postings": len(arrays["entity"])}]}, arrays | {"is_concept": is_concept}
