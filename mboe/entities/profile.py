"""What the explorer shows of one entity."""

from typing import Any

import numpy as np
import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.neighbours import with_neighbours
from mboe.entities.searching import search_entities
from mboe_annotate.entity_types.saved import with_types
from mboe_annotate.hub import page_url
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.mapped import Array
from mboe_core.qids import item_of
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.indexing import LEAD_CHARACTERS
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.outlinks import KEPT
from mboe_dictionaries.entities.translations import titles_of

SHOWN = 12


def _names(folder: DataFolder, home: EntityIndex, row: int, items: Array) -> dict[str, pl.DataFrame]:
    """By language, with one more than is shown if there is one."""
    pages = [(home, row)]
    for index in (open_index(folder, code) for code in folder.languages() if code != home.lang):
        pages += [(index, other) for other in index.by_item(items) if other >= 0]
    return {index.lang: index.names(page, SHOWN + 1) for index, page in pages}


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
    others = found.filter(pl.col("page_id") != entity["page_id"], lang=entity["lang"])
    names, links, start = _names(folder, index, rows[0], items), index.outlinks(rows[0]), index.leads(rows)[0]
    is_cut = {f"names.{code}": len(listed) > SHOWN for code, listed in names.items()}
    is_cut |= {"lead": len(start.partition("\n")[0]) >= LEAD_CHARACTERS, "others": len(others) > SHOWN}
    # The index keeps an article's most frequent links, of which the one to itself is not shown.
    is_cut["links"] = len(links) >= KEPT - 1
    return entity | {
        "lead": start.partition("\n")[0] or None,
        "names": [{"lang": code, **name} for code, listed in names.items() for name in listed.head(SHOWN).to_dicts()],
        "titles": [
            {"lang": code, "title": title, "url": page_url(code, title)} for code, title in sorted(titles.items())
        ],
        "neighbours": entity.get("neighbours"),
        "links": index.pages(links).to_dicts(),
        "others": others.head(SHOWN).to_dicts(),
        "cut": [part for part in is_cut if is_cut[part]],
    }


def matches(folder: DataFolder, text: str, lang: str | None, top: int) -> dict[str, Any]:
    found = search_entities(folder, text, wiki_code(lang) if lang else None, top + 1)
    return {"matches": with_types(folder, found.head(top)).to_dicts(), "has_more": len(found) > top}
