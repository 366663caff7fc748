"""Giving linked entities their titles and URLs in the hub language.

The *hub* is the language, such as English, whose titles are shown for entities that are found in other languages.
"""

from collections.abc import Collection
from urllib.parse import quote

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native.frames import arrow_strings
from mboe_core.qids import is_qid, item_of
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import known_titles, knows_titles_in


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


def hub_pages(
    folder: DataFolder, lang: str, pages: Collection[tuple[str | None, str]], hub: str
) -> dict[str, tuple[str, str]]:
    """Map the titles of some pages to their titles and URLs in the hub, leaving out those that the hub lacks.

    `pages` has the QID and title of each. The hub's title comes from the page's Wikidata item, or failing that from the
    page's own interlanguage link.
    """
    titles = [title for _, title in pages]
    in_hub = dict(enumerate(titles))
    if lang != hub:
        items = np.array([item_of(qid) if qid and is_qid(qid) else 0 for qid, _ in pages], np.int64)
        in_hub = {found.at: found.title for found in known_titles(folder, items, hub)}
    if len(in_hub) < len(titles) and folder.is_built(lang):
        index = open_index(folder, lang)
        rows = index.by_title(arrow_strings(titles))  # -1 for a title that the index lacks
        indexed = np.flatnonzero(rows >= 0)
        in_hub = {int(indexed[found.at]): found.title for found in index.langlinks(rows[indexed], hub)} | in_hub
    return {titles[at]: (title, page_url(hub, title)) for at, title in in_hub.items() if title}


def with_hub(folder: DataFolder, rows: pl.DataFrame, hub: str) -> pl.DataFrame:
    """Add `hub_title` and `hub_url` to rows that have lang, qid and title. Both are null if the hub has no page."""
    pages = rows.select("lang", "qid", "title").drop_nulls("title").unique(["lang", "title"])
    found = [
        (lang, title, *in_hub)
        for (lang,), in_language in pages.partition_by("lang", as_dict=True).items()
        for title, in_hub in hub_pages(folder, lang, in_language["qid", "title"].rows(), hub).items()
    ]
    titles = pl.DataFrame(found, dict.fromkeys(("lang", "title", "hub_title", "hub_url"), pl.String), orient="row")
    return rows.join(titles, ["lang", "title"], "left", maintain_order="left")
