"""The index of what `mboe wikidata` loaded: an item's titles, in the languages that are not built too."""

from pathlib import Path

import numpy as np

from mboe_core.catalog import every_language
from mboe_core.database import Database
from mboe_core.progress import progress
from mboe_core.qids import ITEM_IN_SQL
from mboe_core.saving.artifacts import Kind
from mboe_dictionaries.entities.arrays import append_columns, start_columns
from mboe_dictionaries.entities.indexing import numbered

SITELINK_INDEX = Kind("sitelink index", 1)


def index_sitelinks(database: Database, tables: Path, folder: Path) -> None:
    out, languages = SITELINK_INDEX.draft(folder), dict[str, int]()
    start_columns(out, item=np.int64, sitelink_language=np.int16, sitelink_title=str)
    sitelinks = f"select try({ITEM_IN_SQL}) as item, lang, title from ({every_language(tables / 'sitelinks')})"
    with progress("wikidata: indexing", None, "sitelinks") as advance:
        for batch in database.batches(f"from ({sitelinks}) where item is not null order by item"):
            numbers = numbered(batch["lang"], languages)
            append_columns(out, item=batch["item"], sitelink_language=numbers, sitelink_title=batch["title"])
            advance(len(batch))
    out.finish({"languages": list(languages)})
