"""Build the link graph: for each entity, its inlinks, the articles that link to it. Relatedness is computed from these.

Several wikis can be pooled. Articles that have the same Wikidata QID are then one node. Nodes are numbered in a random
order, so the start of an entity's sorted inlinks is a fair sample of them all, and only that start is stored.
Entities go by their numbers in the lexicon, the dictionary of the language that is being fitted.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.fits.stages import Wiki
from mboe_annotate.wifi.settings import SETTINGS
from mboe_core import arrays
from mboe_core.native.jit import Array, kernel
from mboe_core.runtime.progress import progress
from mboe_core.tables.catalog import literal, parquet
from mboe_core.tables.database import BATCH_ROWS, Database
from mboe_dictionaries.lexicon import Lexicon


def sample_nodes(folder: Path) -> dict[int, int]:
    """Return the node of each sampled article that has links, by page id, as `build_graph` saved it."""
    pairs = np.fromfile(folder / "sample", np.int64).tolist()
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def _articles(tables: Path, lang: str) -> str:
    """Return a subquery of a wiki's articles, each with a `name` that is unique across wikis: its QID if it has one."""
    name = f"coalesce(qid, {literal(lang)} || ':' || page_id)"
    return f"(select page_id, qid, {name} as name from {parquet(tables / 'pages')} where redirect_title is null)"


def _entities(lexicon: Lexicon) -> pa.RecordBatchReader:
    """Stream the page id, QID and number of each of the lexicon's entities."""

    def batch(start: int) -> pa.Table:
        numbers = np.arange(start, min(start + BATCH_ROWS, len(lexicon.page_ids)), dtype=np.int32)
        return lexicon.describe(numbers).select("page_id", "qid", entity=pl.Series(numbers)).to_arrow()

    parts = (part for start in range(0, len(lexicon.page_ids), BATCH_ROWS) for part in batch(start).to_batches())
    return pa.RecordBatchReader.from_batches(batch(0).schema, parts)


def _number_articles(database: Database, wikis: Sequence[Wiki]) -> None:
    """Create the table `source`, with the node of each article that has links. Translations share a node."""
    linking = " union all ".join(
        f"""select {number} as wiki, page_id, qid, name from {_articles(wiki.tables, wiki.manifest["lang"])}
            where page_id in (select distinct source_id from {parquet(wiki.tables / "links")})"""
        for number, wiki in enumerate(wikis)
    )
    database.run(
        "numbering articles",
        f"""create table source as
            select wiki, page_id, qid, (dense_rank() over (order by md5_number(name)) - 1)::int as node
            from ({linking})""",
    )


def _edges(database: Database, wikis: Sequence[Wiki]) -> Iterator[pa.RecordBatch]:
    """Yield the edges, each as one number: the target entity in the high 32 bits, and the source node in the low.

    Links of the first wiki are matched to entities by page id, and those of the others by QID.
    """
    with progress(f"{database.label}: collecting inlinks", count_links(wikis), "links") as advance:
        for number, wiki in enumerate(wikis):
            sources = f"(select page_id as source_id, qid as source_qid, node from source where wiki = {number})"
            same = "entity.qid = link.qid" if number else "entity.page_id = target_id"
            # An article counts as linking to its own subject.
            for links in (
                f"select target_id, qid, node from {parquet(wiki.tables / 'links')} join {sources} using (source_id)",
                f"select source_id as target_id, source_qid as qid, node from {sources}",
            ):
                query = f"select entity * {1 << 32} + node as edge from ({links}) as link join entity on {same}"
                for batch in database.batches(query):
                    yield batch
                    advance(len(batch))


@kernel
def _keep_heads(edges: Array, limit: int, degree: Array) -> int:
    """Count each entity's distinct inlinks into `degree`, and keep the first `limit` of them.

    `edges` is sorted. The kept nodes overwrite its start, and their number is returned.
    """
    kept = 0
    previous = -1
    for at in range(len(edges)):
        edge = edges[at]
        if edge != previous:
            entity = edge >> 32
            previous = edge
            degree[entity] += 1
            if degree[entity] <= limit:
                edges[kept] = edge & 0xFFFFFFFF
                kept += 1
    return kept


def count_links(wikis: Sequence[Wiki]) -> int:
    return sum(wiki.manifest["totals"]["links"] for wiki in wikis)


def build_graph(database: Database, lexicon: Lexicon, wikis: Sequence[Wiki], sample: Array, folder: Path) -> None:
    """Write the graph of the `wikis` to `folder`, with the nodes of the articles whose page ids are in `sample`.

    The first of the wikis must be the lexicon's.
    """
    database.connection.register("stored", _entities(lexicon))
    database.run("listing entities", "create table entity as from stored")
    _number_articles(database, wikis)
    arrays.mapped_zeros(folder / "hidden", database.row("select coalesce(max(node) + 1, 0) from source")[0], np.bool_)
    database.connection.register("sample", pa.table({"page_id": sample}))
    nodes = database.connection.sql("select page_id, node from source join sample using (page_id) where wiki = 0")
    np.array(nodes.fetchall(), np.int64).tofile(folder / "sample")

    edges = arrays.spill(folder, _edges(database, wikis), {"edge": np.int64})["edge"]
    degree = arrays.mapped_zeros(folder / "degree", len(lexicon.page_ids), np.int32)
    with progress(f"{lexicon.lang}: sorting inlinks", None, "links"):
        edges.sort()
        heads = edges[: _keep_heads(edges, SETTINGS.context_inlinks, degree)]
        parts = ({"inlinks": heads[start : start + BATCH_ROWS]} for start in range(0, len(heads), BATCH_ROWS))
        arrays.spill(folder, parts, {"inlinks": np.int32})
    arrays.running_total(folder / "inlink_starts", degree.clip(max=SETTINGS.context_inlinks), np.int64)
    (folder / "edge").unlink()
