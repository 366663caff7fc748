"""Leaving out the pages that a dump has more than once, as samples that were cut and joined by hand often do."""

from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.runtime.progress import warn
from mboe_core.tables.catalog import parquet_files
from mboe_core.tables.database import Database
from mboe_core.tables.row_groups import SMALL_ROW_GROUPS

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
        database.copy(
            "leaving out repeated pages",
            f"{rows} order by file_row_number",
            new_paths[path],
            options=SMALL_ROW_GROUPS,
        )
    return list(new_paths.values())


def _repeated_pages_error(count: int, example_id: int, detail: str) -> MboeError:
    """Return the error for `count` pages that the dump repeats. `detail` is a clause for the message, or is empty."""
    pages_come = "1 page comes" if count == 1 else f"{count:,} pages come"
    return MboeError(
        f"{pages_come} twice{detail}, such as page {example_id}. "
        "Give either the parts of a dump or its single file, and files of one date only."
    )
