"""Giving linked entities their titles and URLs in the hub language.

The *hub* is the language, such as English, whose titles are shown for entities that are found in other languages.
"""

from collections.abc import Callable, Collection
from urllib.parse import quote

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native.strings import arrow_strings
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


Page = tuple[str | None, str, int | None]  # a link's QID, title and page id


def hub_pages(
    folder: DataFolder, lang: str, pages: Collection[Page], hub: str, lender: str | None
) -> dict[Page, tuple[str, str]]:
    """Map some pages to their titles and URLs in the hub, leaving out those that the hub lacks.

    The hub's title comes from the page's Wikidata item, or failing that from the page's own interlanguage link. An
    entity without a page id has the title of the `lender`, the language whose names `lang` borrows, or else the user's.
    """
    listed = list(pages)
    items = np.array([item_of(qid) if qid and is_qid(qid) else 0 for qid, _, _ in listed], np.int64)
    is_page = np.array([page_id is not None for _, _, page_id in listed], np.bool_)
    is_hubs_own = np.where(is_page, lang == hub, lender == hub)
    in_hub = {at: listed[at][1] for at in np.flatnonzero(is_hubs_own & (is_page | (items > 0))).tolist()}
    asked = np.flatnonzero(~(is_hubs_own & is_page))
    if len(asked):
        in_hub |= {int(asked[found.at]): found.title for found in known_titles(folder, items[asked], hub)}
    if len(in_hub) < len(listed) and folder.is_built(lang):
        index = open_index(folder, lang)
        rows = index.by_title(arrow_strings([title for _, title, _ in listed]))  # -1 for a title that the index lacks
        indexed = np.flatnonzero((rows >= 0) & is_page)
        in_hub = {int(indexed[found.at]): found.title for found in index.langlinks(rows[indexed], hub)} | in_hub
    return {listed[at]: (title, page_url(hub, title)) for at, title in in_hub.items() if title}


def with_hub(
    folder: DataFolder, rows: pl.DataFrame, hub: str, lender_of: Callable[[str], str | None] = lambda _: None
) -> pl.DataFrame:
    """Add `hub_title` and `hub_url` to rows of lang, qid, title and page_id. Both are null if the hub has no page."""
    keys = {"lang": pl.String, "qid": pl.String, "title": pl.String, "page_id": pl.Int64}
    pages = rows.select(*keys).drop_nulls("title").unique()
    found = [
        (lang, *page, *in_hub)
        for (lang,), in_language in pages.partition_by("lang", as_dict=True).items()
        for page, in_hub in hub_pages(folder, lang, in_language.drop("lang").rows(), hub, lender_of(lang)).items()
    ]
    titles = pl.DataFrame(found, keys | {"hub_title": pl.String, "hub_url": pl.String}, orient="row")
    return rows.join(titles, list(keys), "left", maintain_order="left", nulls_equal=True)
