"""The leading topics of a collection, and how much of each language covers them."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from mboe_annotate.engine import ENTITY, Engine
from mboe_core.errors import check_top
from mboe_core.readers.documents import Document


def topics(engine: Engine, batches: Iterable[list[Document]], top: int) -> pl.DataFrame:
    """A topic's score is the sum, over the documents, of its greatest confidence in each."""
    check_top(top)
    names = ["qid", "title", *(["hub_title", "hub_url"] if engine.linking.hub else [])]
    sizes: Counter[str] = Counter()
    totals: list[pl.DataFrame] = []
    for batch, rows in engine.stream(batches):
        sizes.update(document.lang for document in batch)
        by_document = (
            rows.drop_nulls("page_id")
            .group_by("doc", ENTITY, "lang", *names)
            .agg(score=pl.max("confidence"), documents=pl.lit(1, pl.Int64))
            .drop("doc")
        )
        totals = [pl.concat([*totals, by_document]).group_by("entity", "lang", *names).sum()]
    shares = [
        (pl.col("documents").filter(pl.col("lang") == lang).sum() / size).alias(lang)
        for lang, size in sorted(sizes.items())
    ]
    return (
        totals[0]
        # English titles are the most widely read. Failing one, the language that covers the topic most names it.
        .sort(pl.col("lang") != "en", -pl.col("documents"), "lang")
        .group_by("entity")
        .agg(
            pl.col(names).drop_nulls().first(),
            pl.sum("documents"),
            pl.sum("score").round(9),
            coverage=pl.struct(shares) if shares else pl.lit(None),
        )
        .sort(-pl.col("score"), "entity")
        .drop("entity")
        .head(top)
    )
