"""What the tables say about one entity. A request's words reach DuckDB only as parameters."""

from typing import Any

import polars as pl

from mboe.entities.lookup import best_first, look_up
from mboe.entities.neighbours import with_neighbours
from mboe_annotate.hub import page_url
from mboe_core.catalog import connect
from mboe_core.folder import DataFolder

SHOWN = 12
_OWN = "lang = $lang and page_id = $page_id"
_LEAD = f"select left(split_part(text, chr(10), 1), 600) from texts where {_OWN}"
_NAMES = f"""
select lang, mention, links from mention_entity where qid = $qid or {_OWN}
qualify row_number() over (partition by lang order by links desc, mention) <= {SHOWN}
order by lang != $lang, lang, links desc, mention
"""
_TITLES = f"""
select lang, first(title order by rank, title) as title from (
    select lang, title, 0 as rank from pages where {_OWN}
    union all select lang, title, 1 from interlanguage where qid = $qid
    union all select to_lang, to_title, 2 from langlinks where {_OWN}
) where title != '' group by lang order by lang
"""
_LINKS = f"""
select page.qid, title from (
    select target_id as page_id, count(*) as links, min(start) as start from links
    where lang = $lang and source_id = $page_id and target_id != source_id group by all
) join (from pages where lang = $lang) as page using (page_id)
order by links desc, start, title limit {SHOWN}
"""


def describe_entity(folder: DataFolder, key: str, lang: str | None) -> dict[str, Any] | None:
    found = best_first(look_up(folder, key, None), lang)
    if found.is_empty():
        return None
    entity = with_neighbours(folder, found.head(1), None, SHOWN).row(0, named=True)
    page = {"lang": entity["lang"], "page_id": entity["page_id"]}
    with connect(folder) as connection:
        lead = connection.execute(_LEAD, page).fetchall()
        names, titles = (connection.sql(sql, params=page | {"qid": entity["qid"]}).pl() for sql in (_NAMES, _TITLES))
        links = connection.sql(_LINKS, params=page).pl()
    others = found.filter(pl.col("page_id") != entity["page_id"], lang=entity["lang"]).head(SHOWN)
    return entity | {
        "lead": lead[0][0] if lead else None,
        "names": names.to_dicts(),
        "titles": [{"lang": code, "title": title, "url": page_url(code, title)} for code, title in titles.rows()],
        "neighbours": entity.get("neighbours"),
        "links": links.to_dicts(),
        "others": others.to_dicts(),
    }
