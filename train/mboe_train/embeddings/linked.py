"""The items that titles lead to, and those that are linked often enough to get a vector or to be a neighbour."""

from collections.abc import Sequence

import polars as pl

from mboe_core.catalog import connect
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.qids import ITEM_IN_SQL
from mboe_dictionaries.entities.index import EntityIndex


def titled_items(index: EntityIndex, titles: Sequence[str]) -> tuple[Array, Array]:
    """The item that each title leads to, or 0, and whether it is that of a page further along its redirects."""
    rows = index.by_title(pl.Series(titles, dtype=pl.String).str.replace_all("_", " ", literal=True))
    candidates = index.candidates(rows)
    return index.items(candidates), candidates != rows


def by_links(folder: DataFolder, langs: list[str], min_links: int = 0, articles: bool = False) -> Array:
    """The items that are candidates in these languages, with at least `min_links` links to them, the most linked first.

    With `articles`, the links from an item's own article count too.
    """
    for lang in filter(folder.is_built, langs):
        folder.tables(lang)
    outgoing = (
        "union all select page.qid, count(*) from links join pages as page on page.lang = links.lang "
        "and page_id = source_id where list_contains($langs, links.lang) and not is_disambiguation group by all"
    )
    with connect(folder) as connection:
        items: Array = connection.sql(
            f"""
            select {ITEM_IN_SQL} as item
            from (select qid, links from mention_entity where list_contains($langs, lang) {outgoing * articles})
            where qid is not null group by qid having sum(links) >= $least order by sum(links) desc, item
            """,
            params={"langs": langs, "least": min_links},
        ).fetchnumpy()["item"]
    return items


def linked_items(folder: DataFolder, langs: list[str], min_links: int, articles: bool = False) -> Array:
    """The same, for a table that needs at least one."""
    if not len(items := by_links(folder, langs, min_links, articles)):
        raise MboeError(
            f"No entity with a QID has {min_links} or more links. Lower --min-links, or see {folder.command('info')}."
        )
    return items
