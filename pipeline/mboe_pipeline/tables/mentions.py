"""Counting a wiki's mentions and their candidates, which gives the entity dictionary.

A *mention*, or *key*, is a case-folded phrase that is an *anchor* (the text of a link) or a *name* (a page's title
without any qualifier in brackets). Its *candidates* are the entities that it may refer to, and a candidate's
*commonness* is the prior p(entity | mention).

These DuckDB tables come from `pages.py`:

    page        every article and redirect, with its title
    target      title, article_id, target_id: the article that each title leads to, and the page that it stands for.
                They differ if a redirect on the way has a Wikidata item of its own
    entity      page_id, title, qid: the pages that may be candidates, which disambiguation pages may not

These are made here:

    name        article_id, target_id, name: a row for each title that leads to an entity
    phrase      mention, target_id, links, is_name: a row for each distinct anchor and target, and for each name
    candidate   mention, page_id, links, is_name, commonness
    key         mention, links, candidates (a count): a row for each mention that has a candidate
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_dictionaries.matcher.bulk_keys import mention_keys
from mboe_dictionaries.matcher.index import forms_of

# From `phrase` and `entity`, make `candidate`. Being a page's name counts as one link, so that a page that nothing
# links to is still a candidate. A link with no text has the empty mention.
COMMONNESS_SQL = """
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

# A title that ends in a qualifier, as "Mercury (planet)" does, in ASCII or full-width brackets. The group is the
# character before the qualifier, which ensures that something is left.
_QUALIFIER = r"(.)(?: \([^()]*\)| ?（[^（）]*）)$"


def define_functions(database: Database, lang: str) -> None:
    """Define two SQL functions: `mention_key(text)` folds a phrase to its key, and `form(key)` hashes a key.

    That hash is shared by a key's spelling variants, and the matcher needs its keys sorted by it.
    """
    # The arguments are the SQL name, the function, its parameters' types and its result's type. With "arrow", the
    # function gets a whole column at a time.
    create: Callable[..., object] = database.connection.create_function
    create("mention_key", lambda texts: mention_keys(texts, lang), ["varchar"], "varchar", type="arrow")
    create("form", lambda keys: forms_of(lang, keys), ["varchar"], "ubigint", type="arrow")


def count_phrases(database: Database, links: str) -> None:
    """Make the tables `name` and `phrase`. `links` is an SQL source with the columns `anchor` and `target_id`."""
    database.run(
        "counting anchors",
        rf"""
        -- A title that no page has, such as a variant in another script, is not a name.
        create table name as
        select article_id, target_id, regexp_replace(title, '{_QUALIFIER}', '\1') as name
        from target
        where target_id in (select page_id from entity) and title in (select title from page);

        -- Anchors are grouped before they are folded, so a repeated one is folded once. Names get 0 links here.
        create table phrase as
        select mention_key(anchor) as mention, target_id, links, false as is_name
        from (select anchor, target_id, count(*) as links from {links} group by all)
        union all
        select mention_key(name), target_id, 0, true from name
        """,
    )


def count_mentions(database: Database, tables: Path) -> Counter[str]:
    """Make `name`, `candidate` and `key` from the Parquet table `links`, and write the Parquet table `mention_entity`.

    A key's `rowid` is its number in the matcher. Return the numbers of links that give no candidate, by reason.
    """
    count_phrases(database, parquet(tables / "links"))
    database.run("computing commonness", COMMONNESS_SQL)
    # A key's links include those to pages that are not candidates. Of the keys that share a hash, which are spelling
    # variants, the most linked comes first.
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
    unused_by_reason = database.connection.execute(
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
    return Counter(dict(unused_by_reason))
