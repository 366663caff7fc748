"""What the explorer shows of one entity."""

from typing import Any

import numpy as np
import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.neighbours import with_neighbours
from mboe_annotate.hub import page_url
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.qids import item_of
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import titles_of

SHOWN = 12


def _names(folder: DataFolder, own: EntityIndex, row: int, items: Array) -> list[dict[str, Any]]:
    pages = [(own, row)]
    for index in (open_index(folder, code) for code in folder.languages() if code != own.lang):
        pages += [(index, other) for other in index.by_item(items) if other >= 0]
    return [{"lang": index.lang, **name} for index, page in pages for name in index.names(page, SHOWN).to_dicts()]


def describe_entity(folder: DataFolder, key: str, lang: str | None) -> dict[str, Any] | None:
    found = best_first(look_up(folder, key, None), lang)
    if found.is_empty():
        return None
    entity = with_neighbours(folder, found.head(1), None, SHOWN).row(0, named=True)
    index = open_index(folder, entity["lang"])
    rows = index.by_page_id(np.array([entity["page_id"]]))
    items = np.array([item_of(entity["qid"])] if entity["qid"] else [], np.int64)
    titles = dict(pl.concat([index.langlinks(rows), titles_of(folder, items)])["lang", "title"].rows())
    titles[index.lang] = entity["title"]
    others = found.filter(pl.col("page_id") != entity["page_id"], lang=entity["lang"]).head(SHOWN)
    return entity | {
        "lead": index.leads(rows)[0].partition("\n")[0] or None,
        "names": _names(folder, index, rows[0], items),
        "titles": [
            {"lang": code, "title": title, "url": page_url(code, title)} for code, title in sorted(titles.items())
        ],
        "neighbours": entity.get("neighbours"),
        "links": index.pages(index.outlinks(rows[0])).to_dicts(),
        "others": others.to_dicts(),
    }
