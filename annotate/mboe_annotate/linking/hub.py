"""Giving linked entities their titles and URLs in the hub language.

The *hub* is the language, such as English, whose titles are shown for entities that are found in other languages.
"""

from urllib.parse import quote

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.qids import items_of
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import knows_titles_in, titles_of


def page_url(lang: str, title: str) -> str:
    """Return the URL of a Wikipedia article."""
    return f"https://{quote(lang, safe='')}.wikipedia.org/wiki/{quote(title.replace(' ', '_'), safe='/:(),')}"


def check_hub(folder: DataFolder, hub: str) -> None:
    """Raise an error if the data folder has no source of titles in the hub language."""
    if not knows_titles_in(folder, hub):
        raise MboeError(
            f"No titles in the hub language '{hub}' are known in {folder.root}. "
            f"Run {folder.command(f'build {hub}')}, or {folder.command('wikidata')} for the titles of every language."
        )


def _hub_titles(folder: DataFolder, pages: pl.DataFrame, hub: str) -> list[str | None]:
    """Return each page's title in the hub language, or None. `pages` has lang, qid and title, all of one language.

    The title comes from the page's Wikidata item, or failing that from the page's own interlanguage link.
    """
    lang = pages["lang"][0]
    if lang == hub:
        return pages["title"].to_list()
    items = items_of(pages["qid"]).to_numpy()  # the numbers in the QIDs, or 0
    from_items = titles_of(folder, items, hub)
    titles = dict(from_items["at", "title"].rows())  # `at` is the position in `pages`
    if len(titles) < len(pages) and folder.is_built(lang):
        index = open_index(folder, lang)
        index_rows = index.by_title(pages["title"])  # -1 for a title that the index lacks
        indexed_pages = np.flatnonzero(index_rows >= 0)
        langlinks = index.langlinks(index_rows[indexed_pages], hub)  # (position in `indexed_pages`, lang, title)
        from_langlinks = {int(indexed_pages[position]): title for position, _, title in langlinks.rows()}
        titles = from_langlinks | titles  # the item's title wins
    return [titles.get(position) for position in range(len(pages))]


def with_hub(folder: DataFolder, rows: pl.DataFrame, hub: str) -> pl.DataFrame:
    """Add `hub_title` and `hub_url` to rows that have lang, qid and title. Both are null if the hub has no page."""
    pages = rows.select("lang", "qid", "title").drop_nulls("title").unique(["lang", "title"])
    found = []
    for in_language in pages.partition_by("lang"):
        hub_titles = _hub_titles(folder, in_language, hub)
        for (lang, title), hub_title in zip(in_language["lang", "title"].rows(), hub_titles, strict=True):
            if hub_title:
                found.append((lang, title, hub_title, page_url(hub, hub_title)))
    titles = pl.DataFrame(found, dict.fromkeys(("lang", "title", "hub_title", "hub_url"), pl.String), orient="row")
    return rows.join(titles, ["lang", "title"], "left", maintain_order="left")
