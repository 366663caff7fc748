"""A wiki's entities, a part at a time, with all that tells of their types."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.entity_types.link_contexts import PART, LinkContexts
from mboe_core.mapped import Array
from mboe_core.progress import progress
from mboe_core.walking import ByPage, table_batches
from mboe_dictionaries.lexicon import Lexicon


@dataclass(frozen=True)
class Part:
    entities: slice
    pages: pl.DataFrame  # page_id, qid, title, infobox
    categories: pl.DataFrame  # row, which is a page's position here, and category
    uses: Array


def parts_of(lexicon: Lexicon, tables: Path, contexts: LinkContexts, step: str) -> Iterator[Part]:
    """A table that the build lacks counts as empty."""

    def by_page(table: str, column: str) -> ByPage:
        schema = pa.schema({"page_id": pa.int64(), column: pa.large_string()})
        return ByPage(table_batches(tables / table, schema.names), schema)

    count, categories, infoboxes = (
        len(lexicon.page_ids),
        by_page("categories", "category"),
        by_page("infoboxes", "infobox"),
    )
    with progress(f"{lexicon.lang}: {step}", count, "entities") as advance:
        for first in range(0, count, PART):
            pages = lexicon.describe(np.arange(first, min(first + PART, count)))
            boxes, filed = (pl.DataFrame(table.through(pages["page_id"][-1])) for table in (infoboxes, categories))
            yield Part(
                slice(first, first + len(pages)),
                pages.join(boxes.unique("page_id", keep="first"), "page_id", "left", maintain_order="left"),
                filed.join(pages.select("page_id").with_row_index("row"), "page_id", maintain_order="left"),
                contexts.of_part(first),
            )
            advance(len(pages))
