"""A fitted concept index at work."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mboe_annotate.esa.terms import term_counts, weighted
from mboe_annotate.linker import as_links
from mboe_annotate.saved_fits import Fitted
from mboe_annotate.sections import batched, sections
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly

CONCEPTS = 100


@kernel
def _accumulate(postings: tuple[Array, ...], terms: Array, weights: Array, scores: Array, touched: Array) -> int:
    """Add to each concept's score its dot product with the terms. List the concepts, and return their number."""
    starts, entity, weight = postings
    count = 0
    for row, term in enumerate(terms):
        for posting in range(starts[term], starts[term + 1]):
            if scores[entity[posting]] == 0:
                touched[count], count = entity[posting], count + 1
            scores[entity[posting]] += np.float64(weights[row]) * weight[posting]
    return count


class ConceptIndex:
    def __init__(self, fitted: Fitted) -> None:
        self.lexicon, self._arrays = fitted.lexicon, fitted.arrays

    def items(self) -> Array:
        return np.asarray(self.lexicon.items[self._arrays["is_concept"]])

    def _vectors(self, texts: Sequence[str]) -> pl.DataFrame:
        """The weight of each term that the index has, with its `place` there."""
        parts = []
        for batch in batched(sections(texts)):
            counts = term_counts(self.lexicon, batch["text"])
            parts.append(counts.with_columns(doc=batch["source"].gather(counts["doc"])))
        counts = pl.concat(parts).group_by("doc", "term", maintain_order=True).sum()
        known, terms = self._arrays["terms"], counts["term"].to_numpy()
        place = np.searchsorted(known, terms)
        counts = counts.with_columns(place=place).filter(np.searchsorted(known, terms, "right") > place)
        return weighted(counts, self._arrays["idf"][counts["place"].to_numpy()])

    def link(self, texts: Sequence[str], threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        """Each text's strongest concepts, with the cosine as the confidence."""
        vectors, size = self._vectors(texts), len(self.lexicon.page_ids)
        places, weights = (readonly(vectors[name].to_numpy()) for name in ("place", "weight"))
        bounds = np.searchsorted(vectors["doc"].to_numpy(), np.arange(len(texts) + 1))
        postings = tuple(self._arrays[name] for name in ("starts", "entity", "weight"))
        scores, touched = np.zeros(size), np.empty(size, np.int32)
        rows = [(np.empty(0, np.int64), touched[:0], scores[:0])]
        for doc in range(len(texts)):
            own = slice(bounds[doc], bounds[doc + 1])
            found = touched[: _accumulate(postings, places[own], weights[own], scores, touched)]
            entities = found if allowed is None else found[allowed[found]]
            if len(entities) > CONCEPTS:
                entities = entities[scores[entities] >= np.partition(scores[entities], -CONCEPTS)[-CONCEPTS]]
            entities = entities[np.lexsort((entities, -scores[entities]))[:CONCEPTS]]
            rows.append((np.full(len(entities), doc), entities, scores[entities].clip(max=1)))
            scores[found] = 0
        links = pl.DataFrame(list(map(np.concatenate, zip(*rows, strict=True))), ["doc", "entity", "confidence"])
        return as_links(links.filter(pl.col("confidence") >= (threshold or 0)))
