"""`mboe similar`: content-based recommendation of documents across languages.

Each document is a tf-idf vector of the entities that it links. Entities go by QID, so the vectors of all languages lie
in one space. Unread documents are ranked by their cosine with the sum of those that someone has read.

In the tables here, `at` is a document's position in the whole input, and `doc` is the id that the user gave it.
"""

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
SHOWN_ENTITIES = 5  # how many shared entities are listed for each result


def vectors(engine: Engine, batches: Iterable[list[Document]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Link documents, and return a table of them (at, doc, lang) and one of their vectors (at, entity, title, weight).

    The term frequency is the square root of the sum of the entity's confidences. Each vector has length 1.
    """
    document_count = 0
    document_parts = []
    weight_parts = []
    # The user may choose a hub language. Its titles are then preferred, so that all languages name an entity alike.
    title = pl.coalesce("hub_title", "title") if engine.linking.hub else pl.col("title")
    for batch, rows in engine.stream(batches, THRESHOLD):
        # The engine gives a row for each link, in which `doc` is the document's position in the batch.
        position = (pl.col("doc") + document_count).alias("at")
        # ENTITY adds the column `entity`: the QID, or "LANG:PAGE_ID" for a page that has none.
        by_entity = rows.with_columns(ENTITY).drop_nulls("entity").group_by(position, "entity", maintain_order=True)
        weight_parts.append(by_entity.agg(title=title.first(), weight=pl.sum("confidence")))
        langs = pl.Series([document.lang for document in batch], dtype=pl.String)
        # `with_ids` turns positions into the user's ids, and adds any columns that the user asked to keep.
        document_parts.append(with_ids(pl.select(doc=pl.int_range(len(batch)), lang=langs), batch))
        document_count += len(batch)
    document_frequency = pl.len().over("entity")  # the weights have one row for each entity of each document
    idf = np.log(document_count + 1) - document_frequency.log()
    weights = pl.concat(weight_parts).with_columns(weight=pl.col("weight").sqrt() * idf)
    norm = pl.col("weight").pow(2).sum().over("at").sqrt()
    weights = weights.with_columns(pl.col("weight") / norm)
    documents = pl.concat(document_parts, how="diagonal").with_columns(at=pl.int_range(pl.len()))
    return documents, weights


def nearest(documents: pl.DataFrame, weights: pl.DataFrame, read: list[int], top: int) -> pl.DataFrame:
    """Return the `top` unread documents by cosine with the sum of the read ones, and the entities that add most to it.

    `documents` and `weights` come from `vectors`, and `read` has positions among those documents.
    """
    is_read = pl.col("at").is_in(read)
    profile = weights.filter(is_read).group_by("entity").agg(interest=pl.sum("weight"))
    if profile.is_empty():
        warn("No entity was found in what was read, so nothing is near it.")
    profile = profile.with_columns(pl.col("interest") / pl.col("interest").pow(2).sum().sqrt())
    # A `share` is one entity's term of the dot product.
    shares = weights.filter(~is_read).join(profile, "entity").with_columns(share=pl.col("weight") * pl.col("interest"))
    # The similarity is rounded so that the order in which it was summed cannot break a tie.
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
    """Return the position of the one document that a user names, by its id or as LANG=ID."""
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
    """Return the `top` documents that are most like what someone has read.

    What was read is the `documents` whose ids are in `read`, and all of `others`, which lie outside that collection.
    """
    check_top(top)  # refuses a number below 1
    if not read and not others:
        raise MboeError("Say what was read: --read ID for a document of the input, or --read-from FILE for others.")
    listed, weights = vectors(engine, chain(in_batches(others), in_batches(documents)))
    # `others` came first. The rows after them keep their positions in `at`.
    collection = listed[len(others) :]
    read_positions = [*range(len(others)), *(_position(collection, name) for name in read)]
    return nearest(listed, weights, read_positions, top)
