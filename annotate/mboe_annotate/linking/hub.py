"""An entity's title and address in the hub language."""

from urllib.parse import quote

import numpy as np
import polars as pl

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.qids import items_of
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import knows_titles_in, titles_of


def page_url(lang: str, title: str) -> str:
    return f"https://{quote(lang, safe='')}.wikipedia.org/wiki/{quote(title.replace(' ', '_'), safe='/:(),')}"


def check_hub(folder: DataFolder, hub: str) -> None:
    if not knows_titles_in(folder, hub):
        raise MboeError(
            f"No titles in the hub language '{hub}' are known in {folder.root}. "
            f"Run {folder.command(f'build {hub}')}, or {folder.command('wikidata')} for the titles of every language."
        )


def _hub_titles(folder: DataFolder, pages: pl.DataFrame, hub: str) -> list[str | None]:
    """For pages of one language: by the item, else by the page's language link."""
    if (lang := pages["lang"][0]) == hub:
        return pages["title"].to_list()
    titles = dict(titles_of(folder, items_of(pages["qid"]).to_numpy(), hub)["at", "title"].rows())
    if len(titles) < len(pages) and folder.is_built(lang):
        index = open_index(folder, lang)
        rows = index.by_title(pages["title"])
        found = np.flatnonzero(rows >= 0)
        titles = {int(found[at]): title for at, _, title in index.langlinks(rows[found], hub).rows()} | titles
    return [titles.get(at) for at in range(len(pages))]


def with_hub(folder: DataFolder, rows: pl.DataFrame, hub: str) -> pl.DataFrame:
    """Add `hub_title` and `hub_url` to rows of lang, qid and title."""
    pages = rows.select("lang", "qid", "title").drop_nulls("title").unique(["lang", "title"])
    found = [
        (*page, title, page_url(hub, title))
        for part in pages.partition_by("lang")
        for page, title in zip(part["lang", "title"].rows(), _hub_titles(folder, part, hub), strict=True)
        if title
    ]
    titles = pl.DataFrame(found, dict.fromkeys(("lang", "title", "hub_title", "hub_url"), pl.String), orient="row")
    return rows.join(titles, ["lang", "title"], "left", maintain_order="left")
