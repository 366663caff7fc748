"""What the explorer shows of one entity.

The entities whose vectors are nearest to an entity's own.
"""

from typing import Any

import numpy as np
import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.searching import search_entities
from mboe_annotate.entity_types.saved import with_types
from mboe_annotate.linking.hub import page_url
from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.languages import wiki_code
from mboe_core.qids import item_of, items_of
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.indexing import KEPT, LEAD_CHARACTERS
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import best_titles, titles_of
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

NEIGHBOURS = pl.List(pl.Struct({"qid": pl.String, "title": pl.String, "cosine": pl.Float64}))
MAX_NEIGHBOURS = 1000


def _table(folder: DataFolder, name: str | None) -> VectorTable | None:
    """Without a name: the newest table that was made whole, else the newest that an encoder fills."""
    names = folder.names("embeddings")
    if name == "encoder" and (filled := [other for other in names if other.startswith("encoder-")]):
        name = max(filled, key=lambda other: (folder.embeddings(other) / MANIFEST).stat().st_mtime_ns)
    if name and name not in names:
        there = f"It has {', '.join(names)}" if names else f"{folder.command('embed')} makes some"
        raise MboeError(f"There are no embeddings '{name}' in {folder.root}. {there}.")
    ranked = [
        (method != "encoder", (path / MANIFEST).stat().st_mtime_ns, path)
        for path in map(folder.embeddings, [name] if name else names)
        if (method := EMBEDDINGS.read(path)["settings"]["method"]) != "random" or name
    ]
    return VectorTable(max(ranked)[2]) if ranked else None


def with_neighbours(folder: DataFolder, found: pl.DataFrame, embeddings: str | None, count: int) -> pl.DataFrame:
    """Add the column `neighbours` if there are vectors. It is null for an entity that has none."""
    if not 0 <= count <= MAX_NEIGHBOURS:
        raise MboeError(f"The number of neighbours is {count}. Give one from 0 to {MAX_NEIGHBOURS:,}.")
    if not count or (table := _table(folder, embeddings)) is None:
        return found
    items = items_of(found["qid"].drop_nulls()).unique().to_numpy()
    items = items[table.rows(items) >= 0]
    nearest, cosines = table.nearest(items, count) if len(items) else (np.empty((0, 0), np.int64), np.empty((0, 0)))
    titles = {lang: best_titles(folder, np.unique(nearest), lang) for lang in found["lang"].drop_nulls().unique()}
    places = {f"Q{item}": at for at, item in enumerate(items.tolist())}

    def neighbours(lang: str, at: int) -> list[dict[str, Any]]:
        pairs = zip(nearest[at].tolist(), cosines[at].tolist(), strict=True)
        return [{"qid": f"Q{item}", "title": titles[lang].get(item), "cosine": cosine} for item, cosine in pairs]

    rows = [neighbours(lang, places[qid]) if qid in places else None for lang, qid in found["lang", "qid"].rows()]
    return found.with_columns(pl.Series("neighbours", rows, NEIGHBOURS))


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
    names = _names(folder, index, rows[0], items)
    links = index.outlinks(rows[0])
    start = index.leads(rows)[0]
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
