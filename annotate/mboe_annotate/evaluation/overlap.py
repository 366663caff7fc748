"""`mboe compare`: evaluating linking methods on a parallel corpus, with no gold links.

This is the framework of Zhang et al., "A Comparative Evaluation of Cross-lingual Text Annotation Techniques". Every
link is mapped to its article in one *hub* language. A good method gives a document and its translation into the hub
language the same set of articles, so the measure is the overlap of those two sets.

A `Corpus` has each document by language and id, and a document's translations share its id. `judging`, if given,
collects links for a person to judge.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from mboe_annotate.engine import Engine, excerpts
from mboe_annotate.evaluation.corpus import Corpus, documents_of
from mboe_annotate.evaluation.judging import Judging
from mboe_annotate.fits.measures import percent
from mboe_core.errors import MboeError
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime.progress import progress, warn

COMPARISON = pl.Schema(
    {"method": pl.String, "lang": pl.String, "documents": pl.Int64}
    | dict.fromkeys(("links", "hub_links", "common", "overlap", "jaccard", "chance"), pl.Float64)
    | {"note": pl.String}
)


def aligned_ids(corpus: Corpus, hub: str, langs: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each language, the ids of the documents that it shares with the hub. The hub comes first.

    If `langs` is empty, every language of the corpus is taken. Unpaired documents are left out with a warning, and a
    language that shares none with the hub is an error.
    """
    if missing := [lang for lang in (hub, *langs) if not corpus.get(lang)]:
        flag = "--hub" if missing[0] == hub else "--lang"
        raise MboeError(f"The corpus has no documents in '{missing[0]}'. Choose a {flag} among: {', '.join(corpus)}.")
    ids = {}
    for lang in (hub, *(langs or sorted(corpus))):
        ids[lang] = [doc_id for doc_id in corpus[hub] if doc_id in corpus[lang]]
    if len(ids) == 1:
        warn(f"The only language is the hub, '{hub}', so links are counted and there is no overlap.")
    for lang, common_ids in ids.items():
        if not common_ids:
            raise MboeError(
                f"No document in '{lang}' has the id of one in '{hub}', so the corpus is not aligned: "
                f"the first ids are {next(iter(corpus[lang]))!r} and {next(iter(corpus[hub]))!r}. "
                "Give a document and its translations the same id."
            )
        if unpaired := len(corpus[lang]) + len(corpus[hub]) - 2 * len(common_ids):
            warn(f"'{lang}': left out documents that are in only one of it and '{hub}': {unpaired:,}.")
    return ids


def _link_sets(
    engine: Engine, corpus: Corpus, lang: str, ids: list[str], shared: tuple[str, ...], judging: Judging | None
) -> dict[str, frozenset[str]]:
    """Link one language's documents, and return the hub titles that each links to, by the document's id.

    If `shared` names any languages, only the entities that all of them have are linked.
    """
    sets = dict.fromkeys(ids, frozenset[str]())
    with progress(f"{engine.linking.method}: {lang}", len(ids), "documents") as advance:
        for batch in in_batches(documents_of(corpus, lang, ids)):
            # Each row is a link. `doc` is a position in `batch`, and `hub_title` is null if the hub has no such page.
            rows = engine.annotate(batch, shared).drop_nulls("hub_title")
            rows = rows.unique(["doc", "hub_title"], keep="first", maintain_order=True)
            if judging:
                # A judge needs the text around each link, and the document's id in place of its position.
                judging.offer(engine.linking.method, with_ids(rows.with_columns(excerpts(rows, batch)), batch))
            for doc, titles in rows.group_by("doc").agg("hub_title").rows():
                sets[batch[doc].id] = frozenset(titles)
            advance(len(batch))
    return sets


def _count_common(link_sets: list[frozenset[str]], other_sets: list[frozenset[str]]) -> int:
    """Return the sum of the sizes of the intersections of corresponding sets."""
    return sum(len(first & second) for first, second in zip(link_sets, other_sets, strict=True))


def overlap(link_sets: list[frozenset[str]], hub_sets: list[frozenset[str]]) -> dict[str, Any]:
    """Compare the articles that each document links to with those that its translation in the hub language links to.

    `links`, `hub_links` and `common` are means over the documents. `overlap` is the percentage of the hub's links that
    are found again. `chance` is its baseline: the same measure when each document is paired with an unrelated one in
    the hub language, half the corpus away.
    """
    document_count = len(link_sets)
    links = sum(map(len, link_sets))
    hub_links = sum(map(len, hub_sets))
    common = _count_common(link_sets, hub_sets)
    half = document_count // 2
    common_by_chance = _count_common(link_sets, hub_sets[half:] + hub_sets[:half])
    return {
        "links": links / document_count,
        "hub_links": hub_links / document_count,
        "common": common / document_count,
        "overlap": percent(common, hub_links),
        "jaccard": percent(common, links + hub_links - common),
        "chance": percent(common_by_chance, hub_links) if half else None,
    }


def compare_method(
    engine: Engine, corpus: Corpus, ids: dict[str, list[str]], is_shared: bool, judging: Judging | None
) -> pl.DataFrame:
    """Return a row of COMPARISON for each language of `ids`, which is the result of `aligned_ids`.

    With `is_shared`, each language and the hub link only the entities that both have. A language in which the method
    cannot run gets only a `note` that says why.
    """
    hub = next(iter(ids))
    rows = []
    refusals = {lang: engine.refusal(lang) for lang in ids}  # why the method cannot run there, or None
    in_hub = {} if refusals[hub] else _link_sets(engine, corpus, hub, ids[hub], shared=(), judging=judging)
    for lang, doc_ids in ids.items():
        row: dict[str, Any] = {"method": engine.linking.method, "lang": lang, "documents": len(doc_ids)}
        if refusals[lang]:
            row["note"] = refusals[lang]
        elif lang == hub or refusals[hub]:
            # There is nothing to compare with, so the links are only counted. `in_hub` is empty if the hub cannot run.
            link_sets = in_hub or _link_sets(engine, corpus, lang, doc_ids, shared=(), judging=judging)
            row["links"] = sum(map(len, link_sets.values())) / len(doc_ids)
        else:
            shared = (hub, lang) if is_shared else ()
            link_sets = _link_sets(engine, corpus, lang, doc_ids, shared, judging)
            # Shared entities differ for each pair of languages, so the hub is linked again. `judging` has seen it once.
            hub_sets = _link_sets(engine, corpus, hub, doc_ids, shared, judging=None) if shared else in_hub
            row |= overlap([link_sets[doc_id] for doc_id in doc_ids], [hub_sets[doc_id] for doc_id in doc_ids])
        rows.append(row)
    return pl.DataFrame(rows, COMPARISON)
