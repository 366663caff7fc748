"""Loading a wiki's pages into DuckDB, and finding the page that each title leads to.

An *item* is a Wikidata item, and `qid` is its id. A link to a title stands for that title's *target*: the first page in
its chain of redirects that has an item, or else the article at the end of the chain. So a redirect that has an item of
its own is an entity apart from its article. The DuckDB tables are:

    page            page_id, title, redirect_title (null for an article), is_disambiguation
    interlanguage   qid, title: each title that has an item (made by `items.py`)
    item            page_id, qid
    redirect        page_id, article_id, target_id: each redirect that ends at an article
    target          title, article_id, target_id, qid (the target's): each title that leads to an article
    entity          page_id, title, qid: each page that is a target, other than disambiguation pages

The end of this file handles pages that a dump has more than once, as samples that were cut and joined by hand often do.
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

# MediaWiki follows only one redirect. But a dump is written while the wiki is edited, so chains and loops occur.
MAX_HOPS = 10

# From `page` and `interlanguage`, make `item`, `redirect`, `target` and `entity`.
RESOLVE_TITLES_SQL = f"""
create table item as select page_id, qid from page join interlanguage using (title);

-- Of two pages with one title, the higher page id wins.
create table page_of_title as select title, max(page_id) as page_id from page group by title;

-- One step from each redirect. next_id is null if no page has the title that the redirect names.
create table hop as
select page.page_id, page_of_title.page_id as next_id, page.page_id in (select page_id from item) as has_item
from page left join page_of_title on page_of_title.title = page.redirect_title
where page.redirect_title is not null;

-- Walk from each redirect, a hop at a time, and remember the first redirect on the way that has an item.
-- Keep the step that arrives at a page which is not a redirect. A loop, or too long a chain, has no such step.
create table redirect as
with recursive walk as (
    select page_id, next_id, case when has_item then page_id end as first_with_item, 1 as hops from hop
    union all
    select walk.page_id, hop.next_id, coalesce(first_with_item, case when has_item then hop.page_id end), hops + 1
    from walk join hop on hop.page_id = walk.next_id
    where hops < {MAX_HOPS}
)
select page_id, next_id as article_id, coalesce(first_with_item, next_id) as target_id
from walk anti join hop on hop.page_id = walk.next_id
where next_id is not null;

-- An article leads to itself, and a redirect to where its walk ended.
create table target as
with destination as (
    select page_id, page_id as article_id, page_id as target_id from page where redirect_title is null
    union all from redirect
)
select page_of_title.title, article_id, target_id, item.qid
from page_of_title join destination using (page_id) left join item on item.page_id = target_id;

create table entity as
select page_id, title, qid
from page left join item using (page_id)
where page_id in (select target_id from target) and not is_disambiguation;

drop table page_of_title;
drop table hop;
"""


def load_pages(database: Database, query: str) -> None:
    """Make the table `page` from a query for its four columns."""
    database.run("loading pages", f"create table page as {query}")


def resolve_titles(database: Database, tables: Path) -> Counter[str]:
    """Follow the redirects to make `item`, `redirect`, `target` and `entity`, and write the Parquet table `pages`.

    It goes in the folder `tables`. Return the number of broken redirects, keyed by their label in the build's summary.
    """
    database.run("following redirects", RESOLVE_TITLES_SQL)
    database.write(
        tables,
        "pages",
        """
        select page_id, title, qid, article_id as redirect_to, is_disambiguation, redirect_title
        from page left join item using (page_id) left join redirect using (page_id)
        order by page_id
        """,
    )
    # All the redirects, less those that end at an article.
    (broken_count,) = database.row("select count(redirect_title) - (select count(*) from redirect) from page")
    return Counter({"redirects that lead to no article (kept in pages)": broken_count})


def _title_normalisers(lang: str) -> dict[str, Callable[[str], str]]:
    """Return the functions that map a title's variants to one spelling, by their names in SQL, the strictest first.

    A wiki that is written in two alphabets has one. Chinese has one for simplified and traditional characters, and a
    second that also unifies regional vocabulary. Other languages have none.
    """
    if lang not in CHINESE:
        # `spelling.alphabet` is a transliteration, such as Serbian's from Cyrillic to Latin. Most languages have none.
        spelling = spelling_of(lang)
        return {"in_one_script": spelling.in_one_alphabet} if spelling.alphabet else {}

    import opencc

    one_script = language_rule(lang)  # a table for `str.translate`, from traditional characters to simplified
    to_taiwanese = opencc.OpenCC("s2twp")  # from simplified characters to Taiwan's characters and phrases
    return {
        "in_one_script": lambda title: title.translate(one_script),
        # Convert to Taiwan's vocabulary, and then back to simplified characters.
        "in_one_wording": lambda title: to_taiwanese.convert(title.translate(one_script)).translate(one_script),
    }


def add_variant_titles(database: Database, lang: str, links: str) -> None:
    """Add to `target` the linked titles that no page has, but that are a page's title in another script or wording.

    `links` is an SQL source whose column `target` has the titles that links name.
    """
    normalisers = _title_normalisers(lang)
    if not normalisers:
        return
    database.run("listing link targets", f"create table missing as select distinct target as title from {links}")
    for sql_name, normalise in normalisers.items():
        database.connection.create_function(sql_name, normalise, ["varchar"], "varchar")
        database.run(
            "matching titles in other scripts",
            f"""
            -- Keep only the titles that no page has, and that an earlier normaliser has not matched.
            delete from missing where title in (select title from page union all select title from target);

            -- If several known titles match a missing one, the first in sorted order wins.
            insert into target
            select distinct on (missing.title) missing.title, article_id, target_id, qid
            from missing join target on {sql_name}(missing.title) = {sql_name}(target.title)
            order by missing.title, target.title
            """,
        )
        database.connection.remove_function(sql_name)
    database.connection.execute("drop table missing")


# More repeated pages than this are not a slip in one file, but a sign that the user has given files that overlap.
MAX_REPEATED_PAGES = 1000
# The scanned tables from which copies are removed, and the column of each that says which page a row comes from.
PAGE_ID_COLUMNS = {"pages": "page_id", "texts": "page_id", "links": "source_id"}
# The Parquet files of each of those tables.
FilesByTable = dict[str, list[Path]]


def without_repeats(database: Database, files: FilesByTable, scratch: Path) -> tuple[FilesByTable, int]:
    """Return the files of each table with only one copy of each page, and the number of copies that were left out.

    A file that loses rows is replaced in the result by a new one in `scratch`. Raise MboeError if too many pages are
    repeated, or if a page's copies differ.
    """
    database.run(
        "checking pages",
        f"""
        create table repeated as
        select page_id, count(*) as copies from {parquet_files(files["pages"])} group by all having copies > 1
        """,
    )
    count, extra_copies, example_id = database.row("select count(*), sum(copies - 1), min(page_id) from repeated")
    if count > MAX_REPEATED_PAGES:
        raise _repeated_pages_error(count, example_id, detail="")
    if count:
        files = {table: _without_copies(database, table, paths, scratch) for table, paths in files.items()}
        warn(f"{database.label}: the dump repeats {count:,} of its pages, such as page {example_id}. One copy is kept.")
    # In SQL, the sum of no rows is null.
    return files, extra_copies or 0


def _without_copies(database: Database, table: str, paths: list[Path], scratch: Path) -> list[Path]:
    """Return one table's files, with only the rows of the first copy of each page that is in the table `repeated`.

    `repeated` has `page_id` and `copies`. A file that loses rows is written anew in `scratch`.
    """
    page_column = PAGE_ID_COLUMNS[table]
    # `copied` has every row of the repeated pages. `contents` is the whole row as one struct, `file` and `row` say
    # where it is, and `place` numbers a page's rows from 1 to `page_rows`. `filename` and `file_row_number` are
    # DuckDB's virtual columns of a Parquet file, which `columns(*)` leaves out.
    database.connection.execute(f"""
        create or replace table copied as
        select contents, contents.{page_column} as page_id, copies, file, row,
               row_number() over (partition by contents.{page_column} order by file, row) as place,
               count(*) over (partition by contents.{page_column}) as page_rows
        from (
            select struct_pack(*columns(*)) as contents, filename as file, file_row_number as row
            from {parquet_files(paths)}
        ) join repeated on repeated.page_id = contents.{page_column}
    """)

    # If a page's copies are identical, each distinct row occurs a multiple of `copies` times.
    differing = "select page_id from copied group by contents, page_id, copies having count(*) % copies != 0"
    differing_count, example_id = database.row(f"select count(distinct page_id), min(page_id) from ({differing})")
    if differing_count:
        raise _repeated_pages_error(differing_count, example_id, detail=", with different contents")

    # The first copy is the first `page_rows / copies` rows. Delete those, so `copied` has the rows to leave out.
    database.connection.execute("delete from copied where place * copies <= page_rows")
    file_names = database.connection.execute("select distinct file from copied").fetchall()
    with_copies = {Path(file) for (file,) in file_names}
    new_paths = {
        path: scratch / f"{table}-{number}.parquet" if path in with_copies else path
        for number, path in enumerate(paths)
    }
    for path in with_copies:
        rows = f"from {parquet_files([path])} where (filename, file_row_number) not in (select file, row from copied)"
        # Texts are later read a whole row group at a time, so the groups are kept small.
        database.copy(
            "leaving out repeated pages",
            f"{rows} order by file_row_number",
            new_paths[path],
            options=", row_group_size 2048",
        )
    return list(new_paths.values())


def _repeated_pages_error(count: int, example_id: int, detail: str) -> MboeError:
    """Return the error for `count` pages that the dump repeats. `detail` is a clause for the message, or is empty."""
    pages_come = "1 page comes" if count == 1 else f"{count:,} pages come"
    return MboeError(
        f"{pages_come} twice{detail}, such as page {example_id}. "
        "Give either the parts of a dump or its single file, and files of one date only."
    )
