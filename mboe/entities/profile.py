"""Describe entities: the answers of the explorer's entity and search routes.

The *explorer* is the web page and JSON API of `mboe serve`. A *QID* is a Wikidata id such as Q17, and its number is an
*item*. Each built language has an `EntityIndex`, which identifies a page by its *row* number, with -1 for no page.
A page's *lead* is the start of its prose, and its *names* are the mentions that refer to it, such as links' texts.
"""

from typing import Any

import numpy as np
import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.searching import search_entities
from mboe.entities.vectors import with_neighbours
from mboe_annotate.entity_types.saved import with_types
from mboe_annotate.linking.hub import page_url
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_code
from mboe_core.qids import item_of
from mboe_dictionaries.entities.index import EntityIndex
from mboe_dictionaries.entities.indexing import LEAD_CHARACTERS, MAX_OUTLINKS
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import known_titles

# The explorer shows this many neighbours, names in each language, and other meanings of a key.
MAX_SHOWN = 12


def _names_by_language(folder: DataFolder, own_index: EntityIndex, row: int, items: Array) -> dict[str, pl.DataFrame]:
    """Return an entity's most linked names, as rows of `mention` and `links`, in each built language that has it.

    The entity is the page `row` of `own_index`. `items` holds its item, or is empty if it has none. One name more than
    is shown is fetched, so that the caller can tell whether the list goes on.
    """
    names = {own_index.lang: own_index.names(np.array([row]), MAX_SHOWN + 1).drop("at")}
    for lang in folder.languages():
        if lang == own_index.lang:
            continue
        index = open_index(folder, lang)
        for other_row in index.by_item(items):
            if other_row >= 0:
                names[index.lang] = index.names(np.array([other_row]), MAX_SHOWN + 1).drop("at")
    return names


def describe_entity(folder: DataFolder, key: str, lang: str | None) -> dict[str, Any] | None:
    """Return the explorer's profile of the entity that a key most likely names, or None if it names none.

    `key` is a QID, title, page id, URL or mention. Every built language is searched, and a page in `lang` is preferred.
    The result has the fields of `mboe.explorer.schemas.Entity`.
    """
    # A row for each page that the key may name in any language, with the likeliest first.
    found = best_first(look_up(folder, key, lang=None), lang)
    if found.is_empty():
        return None
    entity = with_neighbours(folder, found.head(1), embeddings=None, count=MAX_SHOWN).row(0, named=True)
    index = open_index(folder, entity["lang"])
    # The index takes arrays. `rows` has one element, and so does `items` unless the page has no QID.
    rows = index.by_page_id(np.array([entity["page_id"]]))
    items = np.array([item_of(entity["qid"])] if entity["qid"] else [], np.int64)

    # Titles come from the page's interlanguage links, then from the pages that share its item, then from the page
    # itself. A later source overrides an earlier one.
    titles = {known.lang: known.title for known in (*index.langlinks(rows), *known_titles(folder, items))}
    titles[index.lang] = entity["title"]
    other_meanings = found.filter(pl.col("page_id") != entity["page_id"], lang=entity["lang"])
    names = _names_by_language(folder, index, rows[0], items)
    linked_rows = index.outlinks(rows[0])
    first_paragraph = index.leads(rows)[0].partition("\n")[0]

    shown_names: list[dict[str, Any]] = []
    may_be_truncated = {}
    for code, language_names in names.items():
        shown_names += [{"lang": code, **name} for name in language_names.head(MAX_SHOWN).to_dicts()]
        may_be_truncated[f"names.{code}"] = len(language_names) > MAX_SHOWN
    may_be_truncated["lead"] = len(first_paragraph) >= LEAD_CHARACTERS  # as much as the index keeps
    may_be_truncated["others"] = len(other_meanings) > MAX_SHOWN
    # The index keeps an article's MAX_OUTLINKS most frequent links. One may lead to the article itself, and
    # `outlinks` leaves that out, so a list that is one shorter may have been cut too.
    may_be_truncated["links"] = len(linked_rows) >= MAX_OUTLINKS - 1
    return entity | {
        "lead": first_paragraph or None,
        "names": shown_names,
        "titles": [
            {"lang": code, "title": title, "url": page_url(code, title)} for code, title in sorted(titles.items())
        ],
        "neighbours": entity.get("neighbours"),
        "links": index.pages(linked_rows).to_dicts(),
        "others": other_meanings.head(MAX_SHOWN).to_dicts(),
        "cut": [part for part, is_truncated in may_be_truncated.items() if is_truncated],
    }


def search_results(folder: DataFolder, text: str, lang: str | None, top: int) -> dict[str, Any]:
    """Return the explorer's answer to a search: the `top` matches with their types, and whether there are more."""
    # One more than `top` is fetched, to tell whether there are more.
    found = search_entities(folder, text, wiki_code(lang) if lang else None, top + 1)
    return {"matches": with_types(folder, found.head(top)).to_dicts(), "has_more": len(found) > top}
