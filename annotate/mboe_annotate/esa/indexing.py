"""Building the inverted index of Explicit Semantic Analysis (ESA; Gabrilovich and Markovitch, 2007): `mboe fit esa`.

A *concept* is an article with enough text, held as a tf-idf vector of length 1. A *posting* is one term's weight in one
concept. Terms are 64-bit hashes, and concepts go by their entity numbers in the lexicon (the language's dictionary).

1. A first pass over the articles counts document frequencies, in a table whose slot is the top bits of a term's hash.
2. A second pass weighs each article's terms, and writes the heaviest as postings (see `postings.py`).
3. The postings are sorted by term into the arrays that `index.py` describes.

`groups` is always the Parquet row groups of the wiki's texts. `Terms` has some articles' term counts in CSR layout:
article `i` has the entries of `hashes` and `counts` from `starts[i]` to `starts[i + 1]`.
"""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_annotate.batches.counters import add_at, counting_into
from mboe_annotate.batches.sections import slices
from mboe_annotate.esa.postings import POSTING, Postings, index_arrays
from mboe_annotate.esa.terms import Terms, term_counts, tfidf_weights
from mboe_annotate.fits.fitting import Job, Manifest, Rows, keep_store, wiki_identity
from mboe_annotate.fits.stages import Stages
from mboe_core.arrays import mapped, mapped_zeros
from mboe_core.native.jit import Array, kernel
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.drafts import Draft
from mboe_core.tables.row_groups import Result, RowGroup, in_threads
from mboe_dictionaries.lexicon import Lexicon

# Raise this when the same wiki would give another index, so that saved fits count as out of date.
RULES_VERSION = 1
MAX_ARTICLE_TERMS = 1000  # an article keeps only its heaviest terms
# A stub's few terms weigh so much that it would outrank the articles that are about the text.
MIN_ARTICLE_TERMS = 50
MAX_SLOT_BITS = 27
_INDEX_DTYPES = {"terms": np.uint64, "idf": np.float32, "starts": np.int64, "entity": np.int32, "weight": np.float32}


def _text_bytes(groups: list[RowGroup]) -> int:
    return sum(group.size for group in groups)


def _slot_bits(groups: list[RowGroup]) -> int:
    """Return log2 of the number of document-frequency slots: one for every 2 to 4 bytes of text, within limits."""
    return min(max(_text_bytes(groups).bit_length() - 2, 16), MAX_SLOT_BITS)


def _map_articles(
    lexicon: Lexicon, groups: list[RowGroup], step: str, workers: int, process: Callable[[Terms, Array], Result]
) -> Iterator[Result]:
    """Yield `process(term counts, entity numbers)` for a few articles at a time, in order, computed in threads.

    Pages that are not entities of the lexicon are left out. `step` labels the progress bar.
    """

    def count_and_process(texts: pa.Table) -> Result:
        entities = lexicon.entities_of(texts["page_id"].to_numpy())
        is_entity = entities >= 0
        return process(term_counts(lexicon, texts["text"].filter(is_entity)), entities[is_entity])

    def parts() -> Iterator[pa.Table]:
        for group in groups:
            yield from slices(group.read())  # a few whole articles at a time
            advance(group.size)  # the progress bar, which is opened below

    with progress(f"{lexicon.lang}: {step}", _text_bytes(groups), "B") as advance:
        yield from in_threads(count_and_process, parts(), workers)


def _count_terms(lexicon: Lexicon, groups: list[RowGroup], folder: Path, resources: Resources) -> None:
    """Count the articles that have each term, and write the files that `DocumentFrequencies` reads to `folder`."""
    bits = _slot_bits(groups)
    totals = {"articles": 0, "terms": 0}  # the articles that have any term, and the sum of their distinct terms

    def slots_and_article_count(terms: Terms, _: Array) -> tuple[Array, int]:
        """Return the slot of each distinct term of each article, and the number of articles that have any term."""
        slots = (terms.hashes >> np.uint64(64 - bits)).astype(np.int32)
        return slots, int(np.count_nonzero(np.diff(terms.starts)))

    # This gives a zeroed array, and saves it as the file `counts`. It is memory-mapped if it exceeds the budget.
    with counting_into(folder, {"counts": 1 << bits}, resources.database_memory) as arrays:
        parts = _map_articles(lexicon, groups, "counting terms", resources.workers, slots_and_article_count)
        for slots, article_count in parts:
            add_at(arrays["counts"], slots)  # adds 1 to a slot each time that it is listed
            totals["articles"] += article_count
            totals["terms"] += len(slots)
    (folder / "totals.json").write_text(json.dumps(totals))


class DocumentFrequencies:
    """How many articles have each term. Terms that share a slot share a count, which only blurs rare ones."""

    def __init__(self, folder: Path) -> None:
        """Read what `_count_terms` wrote to `folder`."""
        self._counts = mapped(folder / "counts", np.int32, writable=False)
        slot_bits = len(self._counts).bit_length() - 1
        self._shift = np.uint64(64 - slot_bits)
        totals = json.loads((folder / "totals.json").read_text())
        articles = totals["articles"]
        self._idf_by_count = np.log((articles + 1) / np.arange(articles + 1).clip(min=1))
        # The fewest distinct terms that a concept may have. It is lower on a wiki of short articles.
        quarter_of_mean = totals["terms"] // max(4 * articles, 1)
        self.min_terms: int = max(min(MIN_ARTICLE_TERMS, quarter_of_mean), 1)

    def idf(self, hashes: Array) -> Array:
        """Return each term's inverse document frequency, log((articles + 1) / articles that have the term)."""
        counts = self._counts.take((hashes >> self._shift).view(np.int64))
        # The count of a shared slot may exceed the number of articles.
        return np.asarray(self._idf_by_count.take(counts, mode="clip"))


@kernel
def _list_postings(terms: Terms, weights: Array, entities: Array, cutoffs: Array, ties_left: Array, out: Array) -> int:
    """Write each article's heaviest terms to `out` as POSTING records, and return how many there are.

    Article `doc` keeps the terms that weigh more than `cutoffs[doc]`, and the first `ties_left[doc]` that weigh exactly
    that. To avoid a branch, every posting is written, and `total` moves on only if it is kept.
    """
    total = 0
    for doc, entity in enumerate(entities):
        for i in range(terms.starts[doc], terms.starts[doc + 1]):
            out[total].term = terms.hashes[i]
            out[total].weight = weights[i]
            out[total].entity = entity
            is_tie = weights[i] == cutoffs[doc]
            ties_left[doc] -= is_tie
            total += (weights[i] > cutoffs[doc]) | (is_tie & (ties_left[doc] >= 0))
    return total


def _weigh_terms(
    lexicon: Lexicon, groups: list[RowGroup], frequencies: DocumentFrequencies, folder: Path, workers: int
) -> None:
    """Write the concepts' postings to numbered files in `folder`, and a mask over the entities to `is_concept`."""
    is_concept = mapped_zeros(folder / "is_concept", len(lexicon.page_ids), np.bool_)

    def heaviest_postings(terms: Terms, entities: Array) -> Array:
        """Mark which of some articles are concepts, and return up to MAX_ARTICLE_TERMS postings for each of those."""
        weights = tfidf_weights(terms, frequencies.idf(terms.hashes))  # all positive, one for each entry of `terms`
        sizes = np.diff(terms.starts)
        is_concept[entities] = sizes >= frequencies.min_terms
        # A concept keeps all its terms unless the loop below raises its cutoff. Any other article keeps none.
        cutoffs = np.where(is_concept[entities], 0, np.inf)
        ties_to_keep = np.zeros_like(sizes)
        for doc in np.flatnonzero(is_concept[entities] & (sizes > MAX_ARTICLE_TERMS)):
            in_article = weights[terms.starts[doc] : terms.starts[doc + 1]]
            heaviest = np.partition(in_article, -MAX_ARTICLE_TERMS)[-MAX_ARTICLE_TERMS:]
            cutoff = heaviest[0]  # partitioning puts the lightest of them first
            cutoffs[doc] = cutoff
            ties_to_keep[doc] = np.count_nonzero(heaviest == cutoff)
        out = np.empty(len(weights), POSTING)
        count = _list_postings(terms, weights, entities, cutoffs, ties_to_keep, out)
        return out[:count]

    # This spreads the postings over files by term, and prunes each term's lightest. The size decides how many files.
    postings = Postings(folder, _text_bytes(groups))
    for part in _map_articles(lexicon, groups, "weighing terms", workers, heaviest_postings):
        postings.add(part)
    postings.flush()


def _write(job: Job, draft: Draft, stages: Stages) -> Manifest:
    """Build the index into `draft`, and return the manifest's summary. The two passes are stages that can resume."""
    # Pinning hard-links the build's files, so that a rebuild during the fit does not remove them.
    wiki = stages.pin(job.lang)
    resources = job.options.resources
    groups = wiki.texts()
    # The postings hold entity numbers, which a rebuild changes. So link the lexicon's file into the draft, and open it.
    lexicon = keep_store(wiki, draft)
    estimated_posting_bytes = int(1.5 * _text_bytes(groups))
    frequency_table_bytes = np.dtype(np.int32).itemsize << _slot_bits(groups)
    stages.check_space(estimated_posting_bytes + frequency_table_bytes)
    # `run` has a function fill a folder, unless a stopped run already did, and returns that folder.
    counted = stages.run("frequencies", lambda path: _count_terms(lexicon, groups, path, resources))
    frequencies = DocumentFrequencies(counted)
    weighed = stages.run("postings", lambda path: _weigh_terms(lexicon, groups, frequencies, path, resources.workers))
    files = sorted(weighed.glob("[0-9]*"))  # the numbered files of postings, in order of term

    for name, dtype in _INDEX_DTYPES.items():
        draft.start(name, dtype)
    with progress(f"{lexicon.lang}: sorting terms", len(files), "files") as advance:
        # Each file gives its piece of every array but `idf`: its sorted terms, and their heaviest postings.
        for part in index_arrays(files):
            part["idf"] = frequencies.idf(part["terms"])
            for name, values in part.items():
                draft.append(name, values)
            advance(1)
    draft.share(weighed / "is_concept", np.bool_)  # adds that file as an array, by a hard link
    articles = sum(group.rows for group in groups)
    concepts = int(draft["is_concept"].sum())
    inform(
        f"{lexicon.lang}: {concepts:,} of {articles:,} articles are concepts. "
        f"The rest are disambiguation pages, or have under {frequencies.min_terms} terms."
    )
    sizes = {"terms": len(draft["terms"]), "postings": len(draft["entity"])}
    return {"summary": [{"articles": articles, "concepts": concepts} | sizes]}


def fit_index(job: Job) -> Rows:
    """Build and save a language's ESA index, unless it is up to date. Return a row that gives its size."""
    # A hash of all that the index depends on. `save` skips the work if the saved index has the same one.
    identity = wiki_identity(RULES_VERSION, [job.lexicon(job.lang)])
    manifest = job.save(identity, write=partial(_write, job))
    return list(manifest["summary"])
