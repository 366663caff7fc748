"""How many links each method makes in each language, and how many of the hub language's it finds again."""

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
    """For the hub and each language, the documents that both have."""
    if missing := [lang for lang in (hub, *langs) if not corpus.get(lang)]:
        flag = "--hub" if missing[0] == hub else "--lang"
        raise MboeError(f"The corpus has no documents in '{missing[0]}'. Choose a {flag} among: {', '.join(corpus)}.")
    ids = {lang: [name for name in corpus[hub] if name in corpus[lang]] for lang in (hub, *(langs or sorted(corpus)))}
    if len(ids) == 1:
        warn(f"The only language is the hub, '{hub}', so links are counted and there is no overlap.")
    for lang, names in ids.items():
        if not names:
            raise MboeError(
                f"No document in '{lang}' has the id of one in '{hub}', so the corpus is not aligned: "
                f"the first ids are {next(iter(corpus[lang]))!r} and {next(iter(corpus[hub]))!r}. "
                "Give a document and its translations the same id."
            )
        if alone := len(corpus[lang]) + len(corpus[hub]) - 2 * len(names):
            warn(f"'{lang}': left out documents that are in only one of it and '{hub}': {alone:,}.")
    return ids


def _link_sets(
    engine: Engine, corpus: Corpus, lang: str, ids: list[str], shared: tuple[str, ...], judging: Judging | None
) -> dict[str, frozenset[str]]:
    """The articles of the hub that each document links to."""
    sets = dict.fromkeys(ids, frozenset[str]())
    with progress(f"{engine.linking.method}: {lang}", len(ids), "documents") as advance:
        for batch in in_batches(documents_of(corpus, lang, ids)):
            rows = engine.annotate(batch, shared).drop_nulls("hub_title")
            rows = rows.unique(["doc", "hub_title"], keep="first", maintain_order=True)
            if judging:
                judging.offer(engine.linking.method, with_ids(rows.with_columns(excerpts(rows, batch)), batch))
            sets |= {batch[at].id: frozenset(titles) for at, titles in rows.group_by("doc").agg("hub_title").rows()}
            advance(len(batch))
    return sets


def overlap(linked: list[frozenset[str]], hub: list[frozenset[str]]) -> dict[str, Any]:
    """`chance` is the overlap with the document half the corpus away, which a translation has to beat."""
    links = sum(map(len, linked))
    hub_links = sum(map(len, hub))
    half = len(linked) // 2
    common, by_chance = (
        sum(len(a & b) for a, b in zip(linked, others, strict=True)) for others in (hub, hub[half:] + hub[:half])
    )
    return {
        "links": links / len(linked),
        "hub_links": hub_links / len(linked),
        "common": common / len(linked),
        "overlap": percent(common, hub_links),
        "jaccard": percent(common, links + hub_links - common),
        "chance": percent(by_chance, hub_links) if half else None,
    }


def compare_method(
    engine: Engine, corpus: Corpus, ids: dict[str, list[str]], is_shared: bool, judging: Judging | None
) -> pl.DataFrame:
    """A row of COMPARISON for each language of `ids`, whose first is the hub."""
    hub = next(iter(ids))
    rows = []
    refusals = {lang: engine.refusal(lang) for lang in ids}
    in_hub = {} if refusals[hub] else _link_sets(engine, corpus, hub, ids[hub], (), judging)
    for lang, names in ids.items():
        row: dict[str, Any] = {"method": engine.linking.method, "lang": lang, "documents": len(names)}
        if refusals[lang]:
            row["note"] = refusals[lang]
        elif lang == hub or refusals[hub]:
            linked = in_hub or _link_sets(engine, corpus, lang, names, (), judging)
            row["links"] = sum(map(len, linked.values())) / len(names)
        else:
            shared = (hub, lang) if is_shared else ()
            linked = _link_sets(engine, corpus, lang, names, shared, judging)
            theirs = _link_sets(engine, corpus, hub, names, shared, None) if shared else in_hub
            row |= overlap([linked[name] for name in names], [theirs[name] for name in names])
        rows.append(row)
    return pl.DataFrame(rows, COMPARISON)
