"""Documents in any language as vectors of their entities, and the nearest to those that someone has read."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import polars as pl

from mboe_annotate.engine import ENTITY, Engine
from mboe_core.errors import MboeError, check_top
from mboe_core.languages import split_language
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches
from mboe_core.results.rows import with_ids
from mboe_core.runtime.progress import warn

# Doubtful links say something of a subject too, so they are kept here, at the weight of their confidence.
THRESHOLD = 0.0
SHOWN_ENTITIES = 5


def vectors(engine: Engine, batches: Iterable[list[Document]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The documents (`at`, doc, lang), and the tf-idf `weight` of each entity in each, scaled to length 1."""
    count = 0
    listed = []
    parts = []
    title = pl.coalesce("hub_title", "title") if engine.linking.hub else pl.col("title")
    for batch, rows in engine.stream(batches, THRESHOLD):
        at = (pl.col("doc") + count).alias("at")
        counted = rows.with_columns(ENTITY).drop_nulls("entity").group_by(at, "entity", maintain_order=True)
        parts.append(counted.agg(title=title.first(), weight=pl.sum("confidence")))
        listed.append(
            with_ids(
                pl.select(doc=pl.int_range(len(batch)), lang=pl.Series([text.lang for text in batch], dtype=pl.String)),
                batch,
            )
        )
        count += len(batch)
    idf = np.log(count + 1) - pl.len().over("entity").log()
    weights = pl.concat(parts).with_columns(weight=pl.col("weight").sqrt() * idf)
    weights = weights.with_columns(pl.col("weight") / pl.col("weight").pow(2).sum().over("at").sqrt())
    return pl.concat(listed, how="diagonal").with_columns(at=pl.int_range(pl.len())), weights


def nearest(documents: pl.DataFrame, weights: pl.DataFrame, read: list[int], top: int) -> pl.DataFrame:
    """The unread documents by their cosine with the sum of the read ones, and the entities that add most to it."""
    is_read = pl.col("at").is_in(read)
    profile = weights.filter(is_read).group_by("entity").agg(interest=pl.sum("weight"))
    if profile.is_empty():
        warn("No entity was found in what was read, so nothing is near it.")
    profile = profile.with_columns(pl.col("interest") / pl.col("interest").pow(2).sum().sqrt())
    shares = weights.filter(~is_read).join(profile, "entity").with_columns(share=pl.col("weight") * pl.col("interest"))
    return (
        shares.sort(-pl.col("share"), "entity")
        .group_by("at")
        .agg(similarity=pl.sum("share").round(9), entities=pl.col("title").head(SHOWN_ENTITIES))
        .join(documents, "at")
        .sort(-pl.col("similarity"), "at")
        .select("doc", "lang", "similarity", "entities", pl.exclude("at", "doc", "lang", "similarity", "entities"))
        .head(top)
    )


def _position(documents: pl.DataFrame, name: str) -> int:
    found = documents.filter(doc=name)
    if found.is_empty() and "=" in name:
        lang, rest = split_language(name)
        found = documents.filter(doc=rest, lang=lang)
    if found.is_empty():
        ids = ", ".join(map(repr, documents["doc"].unique(maintain_order=True).head(3))) or "none"
        raise MboeError(f"No document has the id {name!r}. The first ids in the input: {ids}.")
    if len(found) > 1:
        fix = f"Write {found['lang'][0]}={name}" if found["lang"].n_unique() > 1 else "Give each an id of its own"
        raise MboeError(f"{len(found)} documents have the id {name!r}. {fix}.")
    return int(found["at"][0])


def similar(
    engine: Engine, documents: Iterable[Document], read: Sequence[str], others: Sequence[Document], top: int
) -> pl.DataFrame:
    """Someone has read the documents whose ids are `read`, and the `others`, which are no part of the collection."""
    check_top(top)
    if not read and not others:
        raise MboeError("Say what was read: --read ID for a document of the input, or --read-from FILE for others.")
    listed, weights = vectors(engine, chain(in_batches(others), in_batches(documents)))
    positions = [*range(len(others)), *(_position(listed[len(others) :], name) for name in read)]
    return nearest(listed, weights, positions, top)
