"""Annotating texts by Explicit Semantic Analysis (ESA; Gabrilovich and Markovitch, 2007).

A *concept* is a Wikipedia article, held as a tf-idf vector of length 1. A text is annotated with the concepts whose
vectors have the greatest cosine with its own. Concepts go by their entity numbers in the lexicon (the language's
dictionary). `indexing.py` builds the inverted index, which has these arrays:

    terms       [terms]      the hash of each term, sorted
    idf         [terms]
    starts      [terms + 1]  term `t` has the postings from `starts[t]` to `starts[t + 1]`
    entity      [postings]   the concept of each posting
    weight      [postings]   the term's weight in that concept's vector
    is_concept  [entities]   whether the entity's article was indexed
"""

import numpy as np
import polars as pl

from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.batches.sections import in_batches
from mboe_annotate.engine import Engine
from mboe_annotate.esa.terms import Terms, term_counts, tfidf_weights
from mboe_annotate.fits.saved import open_fitted
from mboe_annotate.linking.linker import Linker
from mboe_core.native.jit import Array, kernel
from mboe_dictionaries.cleaning.cleaned import Cleaned

# `kernel` reads this flag. The indexes here come from a saved file, which may be damaged.
CHECKS_BOUNDS = True
MAX_CONCEPTS = 100  # for each text


@kernel
def _accumulate(postings: tuple[Array, ...], terms: Array, weights: Array, scores: Array, touched: Array) -> int:
    """Add to each concept's entry in `scores` its dot product with one text's vector, a term at a time.

    `postings` is the index's arrays `starts`, `entity` and `weight`, whose weights are all positive.
    `terms` has the text's terms as rows of the index, and `weights` their weights. `scores` must start at zero. The
    concepts that get a score are listed in `touched`, and their number is returned.
    """
    starts, entity, weight = postings
    count = 0
    for row, term in enumerate(terms):
        for posting in range(starts[term], starts[term + 1]):
            if scores[entity[posting]] == 0:
                touched[count] = entity[posting]
                count += 1
            scores[entity[posting]] += np.float64(weights[row]) * weight[posting]
    return count


def _top_concepts(entities: Array, scores: Array) -> Array:
    """Return the MAX_CONCEPTS `entities` with the highest scores, best first. A tie goes to the lower number."""
    if len(entities) > MAX_CONCEPTS:
        # Partitioning first leaves only a few to sort.
        cutoff = np.partition(scores[entities], -MAX_CONCEPTS)[-MAX_CONCEPTS]
        entities = entities[scores[entities] >= cutoff]
    order = np.lexsort((entities, -scores[entities]))
    return np.asarray(entities[order[:MAX_CONCEPTS]])


class ConceptIndex(Linker):
    """The linker of the method `esa`, in one language."""

    def __init__(self, engine: Engine, lang: str) -> None:
        fitted = open_fitted(engine.folder, lang, "esa")
        # The postings hold the entity numbers of `fitted.lexicon`, the lexicon that the index was built with. `finder`
        # wraps it in the phrase finder that every `Linker` takes, and it becomes `self.lexicon`.
        super().__init__(engine.finder(fitted.lexicon))
        self._arrays = fitted.arrays

    def items(self) -> Array:
        """Return the QID numbers of the concepts, which are the only entities that ESA can link."""
        return np.asarray(self.lexicon.items[self._arrays["is_concept"]])

    def _tfidf_vectors(self, texts: list[str]) -> tuple[Array, Array, Array]:
        """Return the texts' unit tf-idf vectors in CSR layout, without the terms that the index lacks.

        The arrays are where each text starts [texts + 1], each term's row in the index, and each term's weight.
        """
        parts = []
        for batch in in_batches(texts):
            in_sections = term_counts(self.lexicon, batch.texts)
            # `sources` has each section's text, and `starts` has the CSR offsets of each section's terms.
            docs = np.repeat(batch.sources, np.diff(in_sections.starts))
            parts.append(pl.DataFrame({"doc": docs, "term": in_sections.hashes, "count": in_sections.counts}))
        # A long text was cut into sections, whose counts are added up.
        totals = pl.concat(parts).group_by("doc", "term", maintain_order=True).sum()
        docs, hashes, counts = (column.to_numpy() for column in totals)

        indexed_hashes = self._arrays["terms"]
        term_rows = np.searchsorted(indexed_hashes, hashes)
        is_indexed = np.searchsorted(indexed_hashes, hashes, "right") > term_rows
        # The sections came in the order of their texts, so `docs` is sorted.
        starts = np.searchsorted(docs[is_indexed], np.arange(len(texts) + 1))
        term_rows = term_rows[is_indexed]
        terms = Terms(starts, hashes[is_indexed], counts[is_indexed])
        return starts, term_rows, tfidf_weights(terms, self._arrays["idf"][term_rows])

    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Return each text's top concepts, with the cosine as the confidence, leaving out those under `threshold`.

        `allowed` is a boolean mask over the lexicon's entities, or None to allow all.
        """
        texts = clean.texts.to_pylist()
        text_starts, term_rows, weights = self._tfidf_vectors(texts)
        posting_starts = self._arrays["starts"]
        postings = (posting_starts, self._arrays["entity"], self._arrays["weight"])
        # Each part has the columns doc, entity and confidence. The empty one gives the types if there are no texts.
        parts = [(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))]
        # `scores` is a reused array with an entry for each entity. It must be set back to zeros after each text.
        with borrowed_zeros(len(self.lexicon.page_ids), np.float64) as scores:
            for doc in range(len(texts)):
                in_text = slice(text_starts[doc], text_starts[doc + 1])
                terms = term_rows[in_text]
                posting_count = int((posting_starts[terms + 1] - posting_starts[terms]).sum())
                touched = np.empty(min(posting_count, len(scores)), np.int32)
                touched_count = _accumulate(postings, terms, weights[in_text], scores, touched)
                scored = touched[:touched_count]
                entities = _top_concepts(scored if allowed is None else scored[allowed[scored]], scores)
                cosines = scores[entities].clip(max=1)  # Rounding can take a cosine just over 1.
                parts.append((np.full(len(entities), doc), entities, cosines))
                scores[scored] = 0
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        links = pl.DataFrame(columns, ["doc", "entity", "confidence"])
        # `described` adds each entity's qid, title and page_id.
        return self.described(links.filter(pl.col("confidence") >= (threshold or 0)))
