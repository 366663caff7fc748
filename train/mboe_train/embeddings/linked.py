"""Which items are linked often enough to get a vector."""

from mboe_core.catalog import connect
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.mapped import Array
from mboe_core.qids import ITEM_IN_SQL


def linked_items(folder: DataFolder, langs: list[str], min_links: int, articles: bool = False) -> Array:
    """The items that are candidates in these languages, with at least `min_links` links to them in all.

    With `articles`, the links from an item's own article count too.
    """
    outgoing = (
        "union all select page.qid, count(*) from links join pages as page on page.lang = links.lang "
        "and page_id = source_id where list_contains($langs, links.lang) and not is_disambiguation group by all"
    )
    with connect(folder) as connection:
        items: Array = connection.sql(
            f"""
            select {ITEM_IN_SQL} as item
            from (select qid, links from mention_entity where list_contains($langs, lang) {outgoing * articles})
            where qid is not null group by qid having sum(links) >= $least
            """,
            params={"langs": langs, "least": min_links},
        ).fetchnumpy()["item"]
    if not len(items):
        raise MboeError(f"No entity with a QID has {min_links} or more links. Lower --min-links, or see `mboe info`.")
    return items
