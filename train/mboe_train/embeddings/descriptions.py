"""What the tables say about items: which there are, and the title and lead that stand for each."""

import pyarrow as pa

from mboe_core.catalog import connect, parquet
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array

LEAD_CHARACTERS = 400


def describe(folder: DataFolder, items: Array) -> dict[int, str]:
    """Each item's English page, else its page in the largest built wiki that has one. Items with none are absent."""
    found: dict[int, str] = {}
    langs = sorted(folder.languages(), key=lambda lang: (lang != "en", -folder.store(lang).stat().st_size, lang))
    if not langs:
        return found
    with connect(folder) as connection:
        for lang in langs:
            wanted = [f"Q{item}" for item in items.tolist() if item not in found]
            connection.register("wanted", pa.table({"qid": pa.array(wanted, pa.string())}))
            pages = connection.sql(
                f"select page_id, qid, title from {parquet(folder.table('pages', lang))} semi join wanted using (qid)"
            ).fetchall()
            if not pages:
                continue
            # Spelling out a few ids lets DuckDB skip the row groups that have none of them.
            ids = ", ".join(str(page_id) for page_id, _, _ in pages) if len(pages) <= 1000 else "select unnest($ids)"
            leads = dict(
                connection.sql(
                    f"select page_id, left(text, {LEAD_CHARACTERS}) from {parquet(folder.table('texts', lang))} "
                    f"where page_id in ({ids})",
                    params={"ids": [page[0] for page in pages]} if "$ids" in ids else None,
                ).fetchall()
            )
            for page_id, qid, title in sorted(pages):
                found[int(qid[1:])] = f"{title}: {' '.join(leads[page_id].split())}" if page_id in leads else title
    return found


def titled_items(folder: DataFolder, lang: str, rows: str) -> str:
    """SQL for those of the `rows` whose `title` leads to an item: the page's own, else that of its redirect's end."""
    pages = parquet(folder.table("pages", lang))
    return f"""(
        select wanted.*, coalesce(page.qid, final.qid)[2:]::bigint as item, page.qid is null as is_redirect
        from ({rows}) as wanted
        join {pages} as page on page.title = replace(wanted.title, '_', ' ')
        left join {pages} as final on final.page_id = page.redirect_to
        where coalesce(page.qid, final.qid) is not null
    )"""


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
            select qid[2:]::bigint as item
            from (select qid, links from mention_entity where list_contains($langs, lang) {outgoing * articles})
            where qid is not null group by qid having sum(links) >= $least
            """,
            params={"langs": langs, "least": min_links},
        ).fetchnumpy()["item"]
    if not len(items):
        raise MboeError(f"No entity with a QID has {min_links} or more links. Lower --min-links, or see `mboe info`.")
    return items
