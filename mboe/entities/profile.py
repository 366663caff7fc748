"""Describe entities: their nearest neighbours by vector, and the answers of the explorer's entity and search routes.

The *explorer* is the web page and JSON API of `mboe serve`. A *QID* is a Wikidata id such as Q17, and its number is an
*item*. Each built language has an `EntityIndex`, which identifies a page by its *row* number, with -1 for no page.
A page's *lead* is the start of its prose, and its *names* are the mentions that refer to it, such as links' texts.
"""

from pathlib import Path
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
from mboe_dictionaries.entities.indexing import LEAD_CHARACTERS, MAX_OUTLINKS
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import best_titles, titles_of
from mboe_dictionaries.vectors import EMBEDDINGS, VectorTable

NEIGHBOURS_DTYPE = pl.List(pl.Struct({"qid": pl.String, "title": pl.String, "cosine": pl.Float64}))
MAX_NEIGHBOURS = 1000
# The explorer shows this many neighbours, names in each language, and other meanings of a key.
MAX_SHOWN = 12


def _saved_time(table_path: Path) -> int:
    """Return when a table of vectors was saved, in nanoseconds."""
    return (table_path / MANIFEST).stat().st_mtime_ns


def _vector_table(folder: DataFolder, name: str | None) -> VectorTable | None:
    """Open the entity vectors called `name`, or choose a table if it is None. Return None if there is none to choose.

    The method "encoder" fills its table on demand, so that table may hold few entities. The choice is therefore the
    newest table of another method, or else the newest encoder's. Random vectors are used only if they are named.
    """
    names = folder.names("embeddings")
    # Each encoder has its own table, `encoder-...`. The bare name stands for the newest.
    encoder_tables = [table for table in names if table.startswith("encoder-")]
    if name == "encoder" and encoder_tables:
        name = max(encoder_tables, key=lambda table: _saved_time(folder.embeddings(table)))
    if name and name not in names:
        hint = f"It has {', '.join(names)}" if names else f"{folder.command('embed')} makes some"
        raise MboeError(f"There are no embeddings '{name}' in {folder.root}. {hint}.")
    choices = []
    for table in [name] if name else names:
        path = folder.embeddings(table)
        method = EMBEDDINGS.read(path)["settings"]["method"]
        if name or method != "random":
            is_complete = method != "encoder"
            choices.append((is_complete, _saved_time(path), path))
    if not choices:
        return None
    _, _, best_path = max(choices)
    return VectorTable(best_path)


def with_neighbours(folder: DataFolder, found: pl.DataFrame, embeddings: str | None, count: int) -> pl.DataFrame:
    """Add the column `neighbours`, each entity's `count` nearest by cosine, to rows that have `lang` and `qid`.

    `embeddings` names the table of vectors, or is None to choose one. The column is null for an entity that has no
    vector. It is not added if `count` is 0, or if the data folder has no vectors.
    """
    if not 0 <= count <= MAX_NEIGHBOURS:
        raise MboeError(f"The number of neighbours is {count}. Give one from 0 to {MAX_NEIGHBOURS:,}.")
    table = _vector_table(folder, embeddings) if count else None
    if table is None:
        return found
    items = items_of(found["qid"].drop_nulls()).unique().to_numpy()
    items = items[table.rows(items) >= 0]  # those that have a vector
    # Both arrays are [items, neighbours].
    if len(items):
        nearest, cosines = table.nearest(items, count)
    else:
        nearest = np.empty((0, 0), np.int64)
        cosines = np.empty((0, 0))
    titles = {lang: best_titles(folder, np.unique(nearest), lang) for lang in found["lang"].drop_nulls().unique()}
    positions = {f"Q{item}": position for position, item in enumerate(items.tolist())}

    def neighbours_of(qid: str, lang: str) -> list[dict[str, Any]]:
        """Return an entity's neighbours, each with its title in `lang`, else in English, else in any language."""
        position = positions[qid]
        pairs = zip(nearest[position].tolist(), cosines[position].tolist(), strict=True)
        return [{"qid": f"Q{item}", "title": titles[lang].get(item), "cosine": cosine} for item, cosine in pairs]

    column = [neighbours_of(qid, lang) if qid in positions else None for lang, qid in found["lang", "qid"].rows()]
    return found.with_columns(pl.Series("neighbours", column, NEIGHBOURS_DTYPE))


def _names_by_language(folder: DataFolder, own_index: EntityIndex, row: int, items: Array) -> dict[str, pl.DataFrame]:
    """Return an entity's most linked names, as rows of `mention` and `links`, in each built language that has it.

    The entity is the page `row` of `own_index`. `items` holds its item, or is empty if it has none. One name more than
    is shown is fetched, so that the caller can tell whether the list goes on.
    """
    names = {own_index.lang: own_index.names(row, MAX_SHOWN + 1)}
    for lang in folder.languages():
        if lang == own_index.lang:
            continue
        index = open_index(folder, lang)
        for other_row in index.by_item(items):
            if other_row >= 0:
                names[index.lang] = index.names(other_row, MAX_SHOWN + 1)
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
    translations = pl.concat([index.langlinks(rows), titles_of(folder, items)])
    titles = dict(translations["lang", "title"].rows())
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
