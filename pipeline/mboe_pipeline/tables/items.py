"""Which Wikidata item each page has, and on whose word."""

from pathlib import Path

from mboe_core.folder import DataFolder
from mboe_core.languages import ALIASES
from mboe_core.tables.catalog import BUILD, SITELINKS, literal, parquet
from mboe_core.tables.database import Database


def _published(folder: DataFolder, table: str, lang: str) -> str | None:
    path = folder.table(table, lang)
    return parquet(path) if any(path.glob("*.parquet")) else None


def _sitelinks(folder: DataFolder, lang: str) -> str:
    return _published(folder, "sitelinks", lang) or "(select '' as qid, '' as title where false)"


def sources(folder: DataFolder, lang: str) -> dict[str, str]:
    """The identities of everything outside a wiki's own dump that its items may come from."""
    found = {other: BUILD.read(folder.current(other))["identity"] for other in folder.languages() if other != lang}
    if (folder.wikidata / "current").exists():
        found["wikidata"] = SITELINKS.read(folder.wikidata / "current")["identity"]
    return found


def write_langlinks(database: Database, tables: Path, langlinks: str) -> int:
    """Write the articles' language links, with `to_lang` as mboe names languages. Return how many are left out."""
    aliases = " ".join(f"when {literal(code)} then {literal(lang)}" for code, lang in ALIASES.items())
    database.write(
        tables,
        "langlinks",
        f"""
        select page_id, title, case to_lang {aliases} else to_lang end as to_lang,
               replace(to_title, '_', ' ') as to_title
        from {langlinks} join page using (page_id)
        order by page_id, to_lang
        """,
    )
    written = parquet(tables / "langlinks")
    return int(database.row(f"select (select count(*) from {langlinks}) - (select count(*) from {written})")[0])


def _partner_items(folder: DataFolder, lang: str, langlinks: str) -> str:
    """SQL for the titles here that are linked with a page elsewhere, either way, and that page's own item."""
    claims = ["select null::varchar as title, null::varchar as qid where false"]
    for other in folder.languages():
        if other == lang or not (interlanguage := _published(folder, "interlanguage", other)):
            continue
        # Only first-hand items are passed on, so the result does not depend on the order of the builds.
        stated = f"select title, qid from {interlanguage} where source = 'page_props'"
        others = f"select title, qid from {_sitelinks(folder, other)} anti join ({stated}) as stated using (title)"
        theirs = f"({stated} union all {others}) as theirs"
        claims.append(f"""
            select link.title, qid from {langlinks} as link join {theirs} on theirs.title = to_title
            where to_lang = {literal(other)}
        """)
        if inward := _published(folder, "langlinks", other):
            claims.append(f"""
                select to_title, qid from {inward} join {theirs} using (title)
                where to_lang = {literal(lang)}
            """)
    return " union all ".join(claims)


def assign_items(database: Database, folder: DataFolder, lang: str, stated_items: str, langlinks: str) -> None:
    """Make `interlanguage` from `page` and three sources, in order of trust. `stated_items` has qid and title."""
    database.run(
        "finding items",
        f"""
        create table interlanguage as select qid, title, 'page_props' as source from ({stated_items});

        -- An item has one page in a wiki, so a source adds only items that no better source has placed.
        insert into interlanguage
        select min(qid), title, 'sitelinks'
        from {_sitelinks(folder, lang)}
        anti join interlanguage using (title) anti join interlanguage as placed using (qid)
        group by title;

        create table agreed as
        select title, min(qid) as qid
        from ({_partner_items(folder, lang, langlinks)}) anti join interlanguage using (title)
        group by title having count(distinct qid) = 1;

        -- A redirect to a disambiguation page is about no one thing, whatever another wiki links to it.
        insert into interlanguage
        select qid, min(claim.title), 'langlinks'
        from (select distinct title, agreed.qid, redirect_title from agreed join page using (title)) as claim
        anti join interlanguage using (qid)
        anti join (select title from page where is_disambiguation) as ambiguous on ambiguous.title = redirect_title
        group by qid having count(distinct claim.title) = 1;

        drop table agreed;
        """,
    )
