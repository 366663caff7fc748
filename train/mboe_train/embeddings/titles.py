"""From titles to items."""

from mboe_core.catalog import parquet
from mboe_core.folder import DataFolder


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
