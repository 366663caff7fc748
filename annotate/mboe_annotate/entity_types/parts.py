"""A wiki's entities, a part at a time, with all that tells of their types."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.entity_types.link_contexts import PART, LinkContexts
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.progress import progress
from mboe_core.walking import ByPage, table_batches
from mboe_dictionaries.casing.restoring import recased
from mboe_dictionaries.lexicon import Lexicon


@dataclass(frozen=True)
class Part:
    entities: slice
    pages: pl.DataFrame  # page_id, qid, title, infobox, lead, and the title as prose would have it, `in_prose`
    categories: pl.DataFrame  # row, which is a page's position here, and category
    uses: Array


def parts_of(lexicon: Lexicon, tables: Path, contexts: LinkContexts, step: str) -> Iterator[Part]:
    """A table that the build lacks counts as empty."""

    def by_page(table: Path, column: str) -> ByPage:
        schema = pa.schema({"page_id": pa.int64(), column: pa.large_string()})
        return ByPage(table_batches(table, schema.names), schema)

    count, leads = len(lexicon.page_ids), by_page(contexts.leads, "lead")
    categories, infoboxes = by_page(tables / "categories", "category"), by_page(tables / "infoboxes", "infobox")
    with progress(f"{lexicon.lang}: {step}", count, "entities") as advance:
        for first in range(0, count, PART):
            pages = lexicon.describe(np.arange(first, min(first + PART, count)))
            last = pages["page_id"][-1]
            boxes, filed, openings = (pl.DataFrame(table.through(last)) for table in (infoboxes, categories, leads))
            for more in (boxes.unique("page_id", keep="first"), openings):
                pages = pages.join(more, "page_id", "left", maintain_order="left")
            lowered = pages["title"].str.to_lowercase().to_arrow()
            in_prose = recased(lexicon.casing, strings.from_arrow(lowered)) or lowered
            yield Part(
                slice(first, first + len(pages)),
                pages.with_columns(in_prose=pl.Series(in_prose)),
                filed.join(pages.select("page_id").with_row_index("row"), "page_id", maintain_order="left"),
                contexts.of_part(first),
            )
            advance(len(pages))
