"""DuckDB views over the Parquet tables in a data folder, and helpers for writing SQL about Parquet files.

A *build* is the tables made from one Wikipedia's dump. Each table of each language appears in the data folder as
`tables/TABLE/lang=LANG/*.parquet`, and a table's view joins all its languages. The *catalog* is a DuckDB file that
holds only these views, for users to open with their own DuckDB.
"""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.runtime.machine import physical_memory, refuse_if_forked, worker_count
from mboe_core.runtime.progress import inform, warn, warn_once
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import locked, replacing

# Annotation imports this module only for its constants, so DuckDB, which is slow to load, is imported where it is used.
if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BUILD = Kind("build", 2)
SITELINKS = Kind("sitelinks", 2)  # a load of Wikidata, which says which pages in different wikis share an entity
STORE_FILE = "store.lmdb"  # a build's dictionary of mentions
# What each version of the rules for building adds. Add a version whenever the same dump would give different rows, so
# that earlier builds, and the partial results of unfinished ones, are not reused.
RULES = {
    2: "spelling variants, word forms and fuller prose",
    3: "categories and infoboxes",
    4: "the usual case of words",
}
RULES_VERSION = max(RULES)


def literal(text: str | Path) -> str:
    """Quote `text` as an SQL string literal, for statements that cannot take parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def parquet(folder: Path, pattern: str = "*.parquet") -> str:
    """Return an SQL table expression for the Parquet files in `folder`, whatever characters its path holds.

    Hive partitioning is off, so that a `name=value` in the path adds no column.
    """
    files = literal(f"{glob.escape(str(folder))}/{pattern}")
    return f"read_parquet({files}, hive_partitioning = false)"


def parquet_files(paths: Iterable[Path]) -> str:
    """Return an SQL table expression for exactly these Parquet files."""
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def every_language(table: Path) -> str:
    """Return a query for the rows in all the `lang=LANG` folders of a table, with `lang` as the first column."""
    if "=" in str(table):
        # Hive partitioning makes a column of every `name=value` in the path, even above the data folder. So take
        # the language from the name of each file's folder instead: `[-2]` is that folder, and `[6:]`, which counts
        # from 1, is what follows `lang=`.
        return f"select parse_path(filename)[-2][6:] as lang, * from {parquet(table, 'lang=*/*.parquet')}"
    files = literal(f"{glob.escape(str(table))}/*/*.parquet")
    # Without autocast, `lang` is always read as text.
    source = f"read_parquet({files}, hive_partitioning = true, hive_types_autocast = false)"
    return f"select lang, * exclude (lang) from {source}"


def create_views(connection: "DuckDBPyConnection", folder: DataFolder) -> list[str]:
    """Create a view for each table that has files, and return the views' names."""
    import duckdb

    # Reading a manifest upgrades an older format, and refuses one that is too new.
    for lang in folder.languages():
        BUILD.read(folder.current(lang))
    if (folder.wikidata / "current").exists():
        SITELINKS.read(folder.wikidata / "current")
    # `parents[1]` is the table's folder, above `lang=LANG`.
    tables = sorted({path.parents[1].name for path in folder.root.glob("tables/*/lang=*/*.parquet")})
    queries = {table: every_language(folder.root / "tables" / table) for table in tables}
    # The tables of Wikidata's classes belong to no language, so they have no `lang=` folders.
    queries |= {path.parent.name: f"from {parquet(path.parent)}" for path in folder.root.glob("tables/*/*.parquet")}
    for table, query in queries.items():
        escaped_name = table.replace('"', '""')
        try:
            connection.execute(f'create view "{escaped_name}" as {query}')
        except duckdb.Error as error:
            raise MboeError(
                f"The table {table} in {folder.root} cannot be read: {str(error).splitlines()[0]} "
                f"{folder.command('info --verify')} names the files that are damaged."
            ) from error
    return list(queries)


def write_catalog(folder: DataFolder) -> None:
    """Write or replace the data folder's catalog, atomically."""
    import duckdb

    # Users open the catalog with whatever DuckDB they have, so it is written in an old storage format.
    config: dict[str, Any] = {"storage_compatibility_version": "v1.0.0"}
    # DuckDB reads some characters in a database's path as options, so the file is made in `scratch` and copied.
    # The lock keeps two processes from writing the catalog at once. `draft` is a temporary path, whose file replaces
    # the catalog if the block succeeds.
    with locked(folder.root / "builds"), replacing(folder.catalog) as draft, tempfile.TemporaryDirectory() as scratch:
        with duckdb.connect(Path(scratch, "catalog.duckdb"), config=config) as connection:
            create_views(connection, folder)
        shutil.copyfile(Path(scratch, "catalog.duckdb"), draft)


def catalog_fault(folder: DataFolder) -> str | None:
    """Return a phrase that says what is wrong with the catalog, or None if it is sound or does not exist.

    The usual fault is that the data folder was copied or moved, since the views hold absolute paths.
    """
    import duckdb

    if not folder.catalog.is_file():
        return None
    try:
        # A copy can be read while a user's own DuckDB has the file locked.
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copyfile(folder.catalog, Path(scratch, "catalog.duckdb"))
            with duckdb.connect(copy, read_only=True, config={"threads": 1}) as connection:
                views = connection.sql("select sql from duckdb_views() where not internal").fetchall()
    except (duckdb.Error, OSError):
        return "cannot be read"
    # This is how a path into this folder's tables begins in SQL: an opening quote, but no closing one.
    expected_path_prefix = literal(glob.escape(f"{folder.root}/tables/")).removesuffix("'")
    table_views = [sql for (sql,) in views if "/tables/" in sql]
    if any(expected_path_prefix not in sql for sql in table_views):
        return "reads the tables of the folder that it was copied or moved from"
    # Earlier releases gave `hive_types` a struct, which DuckDB saved in the view as a call of `struct_pack`.
    if any("struct_pack" in sql for sql in table_views):
        return "has views in a syntax that DuckDB has deprecated"
    return None


def mend_catalog(folder: DataFolder) -> None:
    """Write the catalog again if it has a fault and the folder is writable.

    Every command that writes to a data folder calls this. None of them needs the catalog, so a failure is only a
    warning.
    """
    if not os.access(folder.root, os.W_OK):
        return
    fault = catalog_fault(folder)
    if not fault:
        return
    try:
        write_catalog(folder)
    except (MboeError, OSError) as error:
        warn(f"{folder.catalog} {fault}, and could not be written again: {error}")
    else:
        inform(f"{folder.catalog} was written again, for the tables of this folder.")


@contextmanager
def connect(folder: DataFolder) -> Iterator["DuckDBPyConnection"]:
    """Yield an in-memory DuckDB connection with a view of each table. It locks and writes nothing in the folder."""
    import duckdb

    refuse_if_forked()  # Raise an error in a forked process in which polars would hang.
    # These are DuckDB's own defaults: every core, and 80% of the memory. They are set here because DuckDB sees only the
    # limits of its own cgroup, and not those of the cgroup's ancestors.
    limits: dict[str, Any] = {"threads": worker_count(asked=None), "memory_limit": f"{physical_memory() * 4 // 5}B"}
    with (
        tempfile.TemporaryDirectory() as spill,
        duckdb.connect(config=limits | {"temp_directory": spill}) as connection,
    ):
        # DuckDB draws its progress bar on standard output, among the results.
        connection.execute("set enable_progress_bar = false")
        if not create_views(connection, folder):
            raise MboeError(
                f"There are no tables in {folder.root}. "
                f"Run {folder.command('build LANG')}, or name another folder with --data."
            )
        # A language that was downloaded with `mboe pull` may have come without most of its tables.
        for lang in filterfalse(folder.has_tables, folder.languages()):
            warn_once(
                f"Of the tables of '{lang}', only interlanguage and langlinks were pulled. {folder.to_get_tables(lang)}"
            )
        yield connection
