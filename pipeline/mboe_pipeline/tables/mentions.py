"""The mentions that links and titles make."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import forms_of

CANDIDATES = """
create table candidate as
select mention, page_id, links, is_name,
       (links + is_name::int) / sum(links + is_name::int) over (partition by mention) as commonness
from (
    select mention, target_id as page_id, sum(links)::bigint as links, bool_or(is_name) as is_name
    from phrase
    where mention != '' and target_id in (select page_id from entity)
    group by all
)
"""


def define_functions(database: Database, lang: str) -> None:
    create: Callable[..., object] = database.connection.create_function
    create("mention_key", lambda texts: mention_keys(texts, lang), ["varchar"], "varchar", type="arrow")
    create("form", lambda keys: forms_of(lang, keys), ["varchar"], "ubigint", type="arrow")


def count_phrases(database: Database, links: str) -> None:
    """From `page`, `target`, `entity` and the links, make `name` and `phrase`."""
    database.run(
        "counting anchors",
        rf"""
        create table name as
        select article_id, target_id, regexp_replace(title, '(.)(?: \([^()]*\)| ?（[^（）]*）)$', '\1') as name
        from target
        where target_id in (select page_id from entity) and title in (select title from page);

        create table phrase as
        select mention_key(anchor) as mention, target_id, links, false as is_name
        from (select anchor, target_id, count(*) as links from {links} group by all)
        union all
        select mention_key(name), target_id, 0, true from name
        """,
    )


def count_mentions(database: Database, tables: Path) -> Counter[str]:
    """Make `name`, `candidate` and `key`, whose row ids are the matcher's key numbers, and write mention_entity."""
    count_phrases(database, parquet(tables / "links"))
    database.run("computing commonness", CANDIDATES)
    database.run(
        "numbering mentions",
        """
        create table key as
        select mention, links, candidates
        from (select mention, count(*) as candidates from candidate group by all)
        join (select mention, sum(links)::bigint as links from phrase group by all) using (mention)
        order by form(mention), links desc, mention
        """,
    )
    database.write(
        tables,
        "mention_entity",
        """
        select mention, page_id, title, qid, links, is_name, commonness
        from candidate join entity using (page_id)
        order by mention, commonness desc, page_id
        """,
    )
    unused = database.connection.execute(
        """
        select case when target_id is null then 'links to missing pages (kept in links)'
                    when mention = '' then 'links with no text, or with text that a template hides (kept in links)'
                    else 'links to disambiguation pages (kept in links)' end, sum(links)::bigint
        from phrase
        where mention = '' or target_id is null or target_id not in (select page_id from entity)
        group by all
        """
    ).fetchall()
    database.connection.execute("drop table phrase")
    return Counter(dict(unused))
