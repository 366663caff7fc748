"""A fitted concept index at work."""

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.batches.sections import in_batches
from mboe_annotate.engine import Engine
from mboe_annotate.esa.terms import Terms, term_counts, weights_of
from mboe_annotate.fits.saved import open_fitted
from mboe_annotate.linking.linker import Linker
from mboe_core.native.jit import Array, kernel

CHECKS_BOUNDS = True
CONCEPTS = 100


@kernel
def _accumulate(postings: tuple[Array, ...], terms: Array, weights: Array, scores: Array, touched: Array) -> int:
    """Add to each concept's score its dot product with the terms. List the concepts, and return their number."""
    starts, entity, weight = postings
    count = 0
    for row, term in enumerate(terms):
        for posting in range(starts[term], starts[term + 1]):
            if scores[entity[posting]] == 0:
                touched[count] = entity[posting]
                count = count + 1
            scores[entity[posting]] += np.float64(weights[row]) * weight[posting]
    return count


def _strongest(entities: Array, scores: Array) -> Array:
    if len(entities) > CONCEPTS:
        entities = entities[scores[entities] >= np.partition(scores[entities], -CONCEPTS)[-CONCEPTS]]
    return np.asarray(entities[np.lexsort((entities, -scores[entities]))[:CONCEPTS]])


class ConceptIndex(Linker):
    def __init__(self, engine: Engine, lang: str) -> None:
        fitted = open_fitted(engine.folder, lang, "esa")
        super().__init__(engine.finder(fitted.lexicon))
        self._arrays = fitted.arrays

    def items(self) -> Array:
        return np.asarray(self.lexicon.items[self._arrays["is_concept"]])

    def _vectors(self, texts: list[str]) -> tuple[Array, Array, Array]:
        """Where each text's terms start, and the place and the weight of those that the index has."""
        parts = []
        for batch in in_batches(texts):
            starts, term, times = term_counts(self.lexicon, batch.texts)
            docs = np.repeat(batch.sources, np.diff(starts))
            parts.append(pl.DataFrame({"doc": docs, "term": term, "times": times}))
        counts = pl.concat(parts).group_by("doc", "term", maintain_order=True).sum()
        known = self._arrays["terms"]
        (docs, term, times) = (column.to_numpy() for column in counts)
        places = np.searchsorted(known, term)
        is_known = np.searchsorted(known, term, "right") > places
        starts = np.searchsorted(docs[is_known], np.arange(len(texts) + 1))
        places = places[is_known]
        return starts, places, weights_of(Terms(starts, term[is_known], times[is_known]), self._arrays["idf"][places])

    def link(self, texts: pa.Array, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Each text's strongest concepts, with the cosine as the confidence."""
        bounds, places, weights = self._vectors(texts.to_pylist())
        postings = tuple(self._arrays[name] for name in ("starts", "entity", "weight"))
        rows = [(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))]
        with borrowed_zeros(len(self.lexicon.page_ids), np.float64) as scores:
            for doc in range(len(texts)):
                terms = slice(bounds[doc], bounds[doc + 1])
                reached = int((postings[0][places[terms] + 1] - postings[0][places[terms]]).sum())
                touched = np.empty(min(reached, len(scores)), np.int32)
                found = touched[: _accumulate(postings, places[terms], weights[terms], scores, touched)]
                entities = _strongest(found if allowed is None else found[allowed[found]], scores)
                rows.append((np.full(len(entities), doc), entities, scores[entities].clip(max=1)))
                scores[found] = 0
        links = pl.DataFrame(list(map(np.concatenate, zip(*rows, strict=True))), ["doc", "entity", "confidence"])
        return self.described(links.filter(pl.col("confidence") >= (threshold or 0)))
