"""Giving each page its Wikidata *item*, whose id (`qid`, such as Q17) joins an entity's pages across languages.

A title takes its item from the first of these sources that has one:

1. `page_props`: the wiki's own SQL table, dumped with the articles.
2. `sitelinks`: Wikidata's list of each item's pages, if `mboe wikidata` has loaded it.
3. `langlinks`: a language link, in either direction, with a page of another language that is built in this data folder.

The result is the DuckDB table `interlanguage` (qid, title, source). The functions here read the DuckDB table `page`
(page_id, title, redirect_title, is_disambiguation), and the published Parquet tables of the other languages. In the
SQL, an `anti join` keeps only the rows on the left that have no match on the right.
"""

from pathlib import Path

from mboe_core.folder import DataFolder
from mboe_core.languages import ALIASES
from mboe_core.tables.catalog import BUILD, SITELINKS, literal, parquet
from mboe_core.tables.database import Database


def _published_table(folder: DataFolder, table: str, lang: str) -> str | None:
    """Return an SQL source for a language's Parquet table, or None if the data folder has no such table."""
    path = folder.table(table, lang)
    return parquet(path) if any(path.glob("*.parquet")) else None


def _sitelinks(folder: DataFolder, lang: str) -> str:
    """Return an SQL source for a language's sitelinks (qid, title), which is empty if none are loaded."""
    return _published_table(folder, "sitelinks", lang) or "(select '' as qid, '' as title where false)"


def source_identities(folder: DataFolder, lang: str) -> dict[str, str]:
    """Return the identity of each outside source of a language's items: every other built language, and "wikidata".

    An identity is a hash of the source's inputs and settings. A build records these, so that a later run can tell
    whether its items may be out of date.
    """
    # `BUILD.read` and `SITELINKS.read` return the manifest of a build and of the loaded sitelinks.
    identities = {other: BUILD.read(folder.current(other))["identity"] for other in folder.languages() if other != lang}
    if (folder.wikidata / "current").exists():
        identities["wikidata"] = SITELINKS.read(folder.wikidata / "current")["identity"]
    return identities


def write_langlinks(database: Database, tables: Path, langlinks: str) -> int:
    """Write the Parquet table `langlinks`, and return how many links were left out because their page is not in `page`.

    `langlinks` is an SQL source with page_id, to_lang and to_title. An alias in `to_lang`, such as "be-x-old",
    becomes the code that mboe uses for that wiki, and underscores in titles become spaces.
    """
    alias_cases = " ".join(f"when {literal(alias)} then {literal(lang)}" for alias, lang in ALIASES.items())
    database.write(
        tables,
        "langlinks",
        f"""
        select page_id, title, case to_lang {alias_cases} else to_lang end as to_lang,
               replace(to_title, '_', ' ') as to_title
        from {langlinks} join page using (page_id)
        order by page_id, to_lang
        """,
    )
    written = parquet(tables / "langlinks")
    (left_out,) = database.row(f"select (select count(*) from {langlinks}) - (select count(*) from {written})")
    return int(left_out)


def _items_through_langlinks(folder: DataFolder, lang: str, langlinks: str) -> str:
    """Return a query for (title, qid): this wiki's titles, with the items of their pages in other languages.

    `langlinks` is an SQL source for this wiki's language links. A title has a row for each link, and they may disagree.
    """
    # The first query has no rows. It names the columns, and is all there is if no other language is built.
    queries = ["select null::varchar as title, null::varchar as qid where false"]
    for other_lang in folder.languages():
        if other_lang == lang:
            continue
        their_interlanguage = _published_table(folder, "interlanguage", other_lang)
        if not their_interlanguage:
            continue
        # An item that the other wiki itself got from a language link is not passed on. So the result does not depend
        # on the order of the builds.
        stated = f"select title, qid from {their_interlanguage} where source = 'page_props'"
        # Its other titles take their items from its sitelinks.
        from_sitelinks = (
            f"select title, qid from {_sitelinks(folder, other_lang)} anti join ({stated}) as stated using (title)"
        )
        their_items = f"({stated} union all {from_sitelinks}) as theirs"
        # Links from this wiki to the other.
        queries.append(f"""
            select link.title, qid from {langlinks} as link join {their_items} on theirs.title = to_title
            where to_lang = {literal(other_lang)}
        """)
        # Links from the other wiki to this one.
        if their_langlinks := _published_table(folder, "langlinks", other_lang):
            queries.append(f"""
                select to_title, qid from {their_langlinks} join {their_items} using (title)
                where to_lang = {literal(lang)}
            """)
    return " union all ".join(queries)


def assign_items(database: Database, folder: DataFolder, lang: str, stated_items: str, langlinks: str) -> None:
    """Make the table `interlanguage` from the three sources, the most reliable first.

    `stated_items` is a query for the qid and title that the wiki's `page_props` gives, and `langlinks` is an SQL source
    for the wiki's language links.
    """
    database.run(
        "finding items",
        f"""
        create table interlanguage as select qid, title, 'page_props' as source from ({stated_items});

        -- An item has one page in a wiki, so a source adds a row only if both its title and its item are still free.
        -- If the sitelinks give a title several items, `min` picks the same one on every run.
        insert into interlanguage
        select min(qid), title, 'sitelinks'
        from {_sitelinks(folder, lang)}
        anti join interlanguage using (title) anti join interlanguage as placed using (qid)
        group by title;

        -- The titles that have no item yet, and whose language links all point to the same one.
        create table agreed as
        select title, min(qid) as qid
        from ({_items_through_langlinks(folder, lang, langlinks)}) anti join interlanguage using (title)
        group by title having count(distinct qid) = 1;

        -- Such a title gets the item if it has a page, the item is free, and no other title claims the item.
        -- A redirect to a disambiguation page is left out: it names no one thing, whatever another wiki links to it.
        insert into interlanguage
        select qid, min(claim.title), 'langlinks'
        from (select distinct title, agreed.qid, redirect_title from agreed join page using (title)) as claim
        anti join interlanguage using (qid)
        anti join (select title from page where is_disambiguation) as ambiguous on ambiguous.title = redirect_title
        group by qid having count(distinct claim.title) = 1;

        drop table agreed;
        """,
    )
