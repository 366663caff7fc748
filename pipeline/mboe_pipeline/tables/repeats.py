"""Pages that a dump has more than once, as samples that were cut and joined by hand often do."""

from pathlib import Path

from mboe_core.catalog import parquet_files
from mboe_core.database import Database
from mboe_core.errors import MboeError
from mboe_core.progress import warn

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
