"""The title and lead that stand for an item, for an encoder to read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mboe_core.catalog import connect, parquet
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import progress

LEAD_CHARACTERS = 400
# In an exported table of vectors, it takes the place of the wikis' own tables.
DESCRIPTIONS = "descriptions.parquet"
_SCHEMA = pa.schema({"item": pa.int64(), "description": pa.string()})
_ROWS_AT_ONCE = 8192


def _described(folder: DataFolder, items: Array) -> Iterator[dict[int, str]]:
    """Each item's English page, else its page in the largest built wiki that has one. Items with none are absent."""
    langs = sorted(folder.languages(), key=lambda lang: (lang != "en", -folder.store(lang).stat().st_size, lang))
    if not langs:
        return
    with connect(folder) as connection:
        for lang in langs:
            connection.register("wanted", pa.table({"item": items}))
            pages = connection.sql(
                f"select page_id, item, title from {parquet(folder.table('pages', lang))} "
                "join wanted on qid = 'Q' || item"
            ).to_arrow_table()
            if not len(pages):
                continue
            connection.register("found", pages)
            # Spelling out a few ids lets DuckDB skip the row groups that have none of them.
            ids = (
                ", ".join(map(str, pages["page_id"].to_pylist())) if len(pages) <= 1000 else "select page_id from found"
            )
            leads = f"select page_id, left(text, {LEAD_CHARACTERS}) as lead from {parquet(folder.table('texts', lang))}"
            rows = connection.sql(
                f"select item, title, lead from found left join ({leads} where page_id in ({ids})) using (page_id) "
                "order by item"
            )
            for batch in rows.to_arrow_reader(_ROWS_AT_ONCE):
                found = zip(*batch.to_pydict().values(), strict=True)
                yield {
                    item: title if lead is None else f"{title}: {' '.join(lead.split())}" for item, title, lead in found
                }
            items = np.setdiff1d(items, pages["item"].to_numpy())


def describe(folder: DataFolder, table: Path, items: Array) -> dict[int, str]:
    if (table / DESCRIPTIONS).exists():
        rows = pq.read_table(table / DESCRIPTIONS, filters=[("item", "in", items.tolist())])
        return dict(zip(*rows.to_pydict().values(), strict=True))
    return {item: text for batch in _described(folder, items) for item, text in batch.items()}


def write_descriptions(folder: DataFolder, items: Array, path: Path) -> None:
    with (
        pq.ParquetWriter(path, _SCHEMA, compression="zstd") as file,
        progress("describing", len(items), "entities") as advance,
    ):
        for batch in _described(folder, items):
            file.write_table(pa.table([list(batch), list(batch.values())], schema=_SCHEMA))
            advance(len(batch))
