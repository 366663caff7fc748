"""Pages, and where their titles lead.

Pages that a dump has more than once, as samples that were cut and joined by hand often do.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import warn
from mboe_core.tables.catalog import parquet_files
from mboe_core.tables.database import Database
from mboe_dictionaries.keys import CHINESE, language_rule
from mboe_dictionaries.spelling import spelling_of

# MediaWiki follows one redirect, but a dump is not one moment, so chains and loops occur.
MAX_HOPS = 10

RESOLVE = f"""
create table item as select page_id, qid from page join interlanguage using (title);

create table titled as select title, max(page_id) as page_id from page group by title;

create table hop as
select page.page_id, titled.page_id as next_id, page.page_id in (select page_id from item) as has_item
from page left join titled on titled.title = page.redirect_title
where page.redirect_title is not null;

-- For each redirect that ends at an article: that article, and the first page on the way that has an item.
create table redirect as
with recursive walk as (
    select page_id, next_id, case when has_item then page_id end as owner_id, 1 as hops from hop
    union all
    select walk.page_id, hop.next_id, coalesce(owner_id, case when has_item then hop.page_id end), hops + 1
    from walk join hop on hop.page_id = walk.next_id
    where hops < {MAX_HOPS}
)
select page_id, next_id as article_id, coalesce(owner_id, next_id) as target_id
from walk anti join hop on hop.page_id = walk.next_id
where next_id is not null;

create table target as
with ends as (
    select page_id, page_id as article_id, page_id as target_id from page where redirect_title is null
    union all from redirect
)
select titled.title, article_id, target_id, item.qid
from titled join ends using (page_id) left join item on item.page_id = target_id;

create table entity as
select page_id, title, qid
from page left join item using (page_id)
where page_id in (select target_id from target) and not is_disambiguation;

drop table titled;
drop table hop;
"""


def load_pages(database: Database, pages: str) -> None:
    database.run("loading pages", f"create table page as {pages}")


def resolve_titles(database: Database, tables: Path) -> Counter[str]:
    """From `page` and `interlanguage`, make `target` (a title's candidate) and `entity`, and write `pages`."""
    database.run("following redirects", RESOLVE)
    database.write(
        tables,
        "pages",
        """
        select page_id, title, qid, article_id as redirect_to, is_disambiguation, redirect_title
        from page left join item using (page_id) left join redirect using (page_id)
        order by page_id
        """,
    )
    (broken,) = database.row("select count(redirect_title) - (select count(*) from redirect) from page")
    return Counter({"redirects that lead to no article (kept in pages)": broken})


def _variants(lang: str) -> dict[str, Callable[[str], str]]:
    if lang not in CHINESE:
        spelling = spelling_of(lang)
        return {"in_one_script": spelling.in_one_alphabet} if spelling.alphabet else {}

    import opencc

    rule = language_rule(lang)
    to_taiwanese = opencc.OpenCC("s2twp")
    return {
        "in_one_script": lambda title: title.translate(rule),
        "in_one_wording": lambda title: to_taiwanese.convert(title.translate(rule)).translate(rule),
    }


def add_variant_titles(database: Database, lang: str, links: str) -> None:
    """Let a missing title lead to the page that has it in the wiki's other script, or in another regional wording."""
    if not (variants := _variants(lang)):
        return
    database.run("listing link targets", f"create table missing as select distinct target as title from {links}")
    for name, function in variants.items():
        database.connection.create_function(name, function, ["varchar"], "varchar")
        database.run(
            "matching titles in other scripts",
            f"""
            delete from missing where title in (select title from page union all select title from target);
            insert into target
            select distinct on (missing.title) missing.title, article_id, target_id, qid
            from missing join target on {name}(missing.title) = {name}(target.title)
            order by missing.title, target.title
            """,
        )
        database.connection.remove_function(name)
    database.connection.execute("drop table missing")


# More than this is not a slip in one file, but files that overlap.
MAX_REPEATED = 1000
PAGE_COLUMN = {"pages": "page_id", "texts": "page_id", "links": "source_id"}
Files = dict[str, list[Path]]


def _refusal(count: int, page_id: int, how: str) -> MboeError:
    return MboeError(
        f"{'1 page comes' if count == 1 else f'{count:,} pages come'} twice{how}, such as page {page_id}. "
        "Give either the parts of a dump or its single file, and files of one date only."
    )


def _without_copies(database: Database, table: str, paths: list[Path], scratch: Path) -> list[Path]:
    """A page's copies are the same if each of its rows comes as often as the page does. The first copy's rows stay."""
    column = PAGE_COLUMN[table]
    database.connection.execute(f"""
        create or replace table copied as
        select contents, contents.{column} as page_id, copies, file, row,
               row_number() over (partition by contents.{column} order by file, row) as place,
               count(*) over (partition by contents.{column}) as page_rows
        from (
            select struct_pack(*columns(*)) as contents, filename as file, file_row_number as row
            from {parquet_files(paths)}
        ) join repeated on repeated.page_id = contents.{column}
    """)
    differing = "select page_id from copied group by contents, page_id, copies having count(*) % copies != 0"
    count, page_id = database.row(f"select count(distinct page_id), min(page_id) from ({differing})")
    if count:
        raise _refusal(count, page_id, ", with different contents")
    database.connection.execute("delete from copied where place * copies <= page_rows")
    touched = {Path(file) for (file,) in database.connection.execute("select distinct file from copied").fetchall()}
    kept = {path: scratch / f"{table}-{at}.parquet" if path in touched else path for at, path in enumerate(paths)}
    for path in touched:
        rows = f"from {parquet_files([path])} where (filename, file_row_number) not in (select file, row from copied)"
        database.copy(
            "leaving out repeated pages", f"{rows} order by file_row_number", kept[path], ", row_group_size 2048"
        )
    return list(kept.values())


def without_repeats(database: Database, files: Files, scratch: Path) -> tuple[Files, int]:
    """The shards' files of each table, with one copy of each page, and how many copies were left out."""
    database.run(
        "checking pages",
        f"""
        create table repeated as
        select page_id, count(*) as copies from {parquet_files(files["pages"])} group by all having copies > 1
        """,
    )
    count, extra, page_id = database.row("select count(*), sum(copies - 1), min(page_id) from repeated")
    if count > MAX_REPEATED:
        raise _refusal(count, page_id, "")
    if count:
        files = {table: _without_copies(database, table, paths, scratch) for table, paths in files.items()}
        warn(f"{database.label}: the dump repeats {count:,} of its pages, such as page {page_id}. One copy is kept.")
    return files, extra or 0
