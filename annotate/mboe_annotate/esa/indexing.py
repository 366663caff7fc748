"""Building the inverted index: one pass counts the articles that have each term, and a second weighs them."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_annotate.batches.counters import add_at, counting_into
from mboe_annotate.batches.sections import slices
from mboe_annotate.esa.postings import POSTING, Postings, by_term
from mboe_annotate.esa.terms import Terms, term_counts, weights_of
from mboe_annotate.fits.fitting import Job, Manifest, Rows, keep_store, wiki_identity
from mboe_annotate.fits.stages import Stages
from mboe_core.arrays import mapped, mapped_zeros
from mboe_core.native.jit import Array, kernel
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress, say
from mboe_core.saving.drafts import Draft
from mboe_core.tables.row_groups import Result, RowGroup, in_threads
from mboe_dictionaries.lexicon import Lexicon

RULES = 1
MAX_ARTICLE_TERMS = 1000
# A stub's few terms weigh so much that it would outrank the articles that are about the text.
MIN_ARTICLE_TERMS = 50
MAX_SLOT_BITS = 27
_ARRAYS = {"terms": np.uint64, "idf": np.float32, "starts": np.int64, "entity": np.int32, "weight": np.float32}


def _text_bytes(groups: list[RowGroup]) -> int:
    return sum(group.size for group in groups)


def _slot_bits(groups: list[RowGroup]) -> int:
    return min(max(_text_bytes(groups).bit_length() - 2, 16), MAX_SLOT_BITS)


def _walk(
    lexicon: Lexicon, groups: list[RowGroup], step: str, workers: int, then: Callable[[Terms, Array], Result]
) -> Iterator[Result]:
    """What `then` makes of the terms and the entities of the articles that are entities, a few at a time."""

    def count(texts: pa.Table) -> Result:
        entities = lexicon.entities_of(texts["page_id"].to_numpy())
        return then(term_counts(lexicon, texts["text"].filter(entities >= 0)), entities[entities >= 0])

    def parts() -> Iterator[pa.Table]:
        for group in groups:
            yield from slices(group.read())
            advance(group.size)

    with progress(f"{lexicon.lang}: {step}", _text_bytes(groups), "B") as advance:
        yield from in_threads(count, parts(), workers)


def _count_terms(lexicon: Lexicon, groups: list[RowGroup], folder: Path, resources: Resources) -> None:
    bits = _slot_bits(groups)
    totals = {"articles": 0, "terms": 0}

    def slots(terms: Terms, _: Array) -> tuple[Array, int]:
        return (terms.term >> np.uint64(64 - bits)).astype(np.int32), int(np.count_nonzero(np.diff(terms.starts)))

    with counting_into(folder, {"counts": 1 << bits}, resources.database_memory) as arrays:
        for places, articles in _walk(lexicon, groups, "counting terms", resources.workers, slots):
            add_at(arrays["counts"], places)
            totals["articles"] += articles
            totals["terms"] += len(places)
    (folder / "totals.json").write_text(json.dumps(totals))


class Frequencies:
    """How many articles have each term. Terms that share a slot share a count, which only blurs rare ones."""

    def __init__(self, folder: Path) -> None:
        self._counts = mapped(folder / "counts", np.int32, writable=False)
        self._shift = np.uint64(65 - len(self._counts).bit_length())
        articles, terms = json.loads((folder / "totals.json").read_text()).values()
        self._idf = np.log((articles + 1) / np.arange(articles + 1).clip(min=1))
        self.least_terms: int = max(min(MIN_ARTICLE_TERMS, terms // max(4 * articles, 1)), 1)

    def idf(self, terms: Array) -> Array:
        return np.asarray(self._idf.take(self._counts.take((terms >> self._shift).view(np.int64)), mode="clip"))


@kernel
def _list_postings(terms: Terms, weights: Array, entities: Array, cuts: Array, ties: Array, out: Array) -> int:
    """Of each article, the terms that weigh more than its cut, and the first `ties` that weigh just that."""
    total = 0
    for doc, entity in enumerate(entities):
        for at in range(terms.starts[doc], terms.starts[doc + 1]):
            out[total].term = terms.term[at]
            out[total].weight = weights[at]
            out[total].entity = entity
            ties[doc] -= weights[at] == cuts[doc]
            total += (weights[at] > cuts[doc]) | ((weights[at] == cuts[doc]) & (ties[doc] >= 0))
    return total


def _weigh_terms(
    lexicon: Lexicon, groups: list[RowGroup], frequencies: Frequencies, folder: Path, workers: int
) -> None:
    is_concept = mapped_zeros(folder / "is_concept", len(lexicon.page_ids), np.bool_)

    def strongest(terms: Terms, entities: Array) -> Array:
        weights = weights_of(terms, frequencies.idf(terms.term))
        sizes = np.diff(terms.starts)
        is_concept[entities] = sizes >= frequencies.least_terms
        cuts = np.where(is_concept[entities], 0, np.inf)
        ties = np.zeros_like(sizes)
        for doc in np.flatnonzero(is_concept[entities] & (sizes > MAX_ARTICLE_TERMS)):
            in_article = weights[terms.starts[doc] : terms.starts[doc + 1]]
            best = np.partition(in_article, -MAX_ARTICLE_TERMS)[-MAX_ARTICLE_TERMS:]
            cuts[doc] = best[0]
            ties[doc] = np.count_nonzero(best == best[0])
        out = np.empty(len(weights), POSTING)
        return out[: _list_postings(terms, weights, entities, cuts, ties, out)]

    postings = Postings(folder, _text_bytes(groups))
    for part in _walk(lexicon, groups, "weighing terms", workers, strongest):
        postings.add(part)
    postings.flush()


def _write(job: Job, draft: Draft, stages: Stages) -> Manifest:
    wiki = stages.pin(job.lang)
    resources = job.options.resources
    groups = wiki.texts()
    lexicon = keep_store(wiki, draft)
    stages.check_space(int(1.5 * _text_bytes(groups)) + (4 << _slot_bits(groups)))
    frequencies = Frequencies(stages.run("frequencies", lambda path: _count_terms(lexicon, groups, path, resources)))
    weighed = stages.run("postings", lambda path: _weigh_terms(lexicon, groups, frequencies, path, resources.workers))
    files = sorted(weighed.glob("[0-9]*"))

    for name, dtype in _ARRAYS.items():
        draft.start(name, dtype)
    with progress(f"{lexicon.lang}: sorting terms", len(files), "files") as advance:
        for part in by_term(files):
            for name, values in (part | {"idf": frequencies.idf(part["terms"])}).items():
                draft.append(name, values)
            advance(1)
    draft.share(weighed / "is_concept", np.bool_)
    articles = sum(group.rows for group in groups)
    concepts = int(draft["is_concept"].sum())
    say(
        f"{lexicon.lang}: {concepts:,} of {articles:,} articles are concepts. "
        f"The rest are disambiguation pages, or have under {frequencies.least_terms} terms."
    )
    sizes = {"terms": len(draft["terms"]), "postings": len(draft["entity"])}
    return {"summary": [{"articles": articles, "concepts": concepts} | sizes]}


def fit_index(job: Job) -> Rows:
    return list(job.save(wiki_identity(RULES, [job.lexicon(job.lang)]), partial(_write, job))["summary"])
