"""DuckDB views over the published tables."""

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
from mboe_core.runtime.progress import say, warn, warn_once
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import locked, replacing

# Annotation needs only the names here, so it does not wait for DuckDB.
if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BUILD = Kind("build", 2)
SITELINKS = Kind("sitelinks", 2)
STORE_FILE = "store.lmdb"
# What each version of the rules adds. Make a new one when the same dump would give other rows, so that earlier shards
# and builds are not reused.
RULES = {
    2: "spelling variants, word forms and fuller prose",
    3: "categories and infoboxes",
    4: "the usual case of words",
}
RULES_VERSION = max(RULES)


def literal(text: str | Path) -> str:
    """`text` as an SQL string, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def parquet(folder: Path, pattern: str = "*.parquet") -> str:
    """An SQL source for the Parquet files in `folder`, whatever characters its path holds."""
    return f"read_parquet({literal(f'{glob.escape(str(folder))}/{pattern}')}, hive_partitioning = false)"


def parquet_files(paths: Iterable[Path]) -> str:
    listed = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def every_language(table: Path) -> str:
    """A query for the rows of a table's `lang=` folders, with `lang` first."""
    if "=" in str(table):
        # Hive partitioning makes a column of every `name=value` in the path, even above the data folder.
        return f"select parse_path(filename)[-2][6:] as lang, * from {parquet(table, 'lang=*/*.parquet')}"
    files = literal(f"{glob.escape(str(table))}/*/*.parquet")
    source = f"read_parquet({files}, hive_partitioning = true, hive_types_autocast = false)"
    return f"select lang, * exclude (lang) from {source}"


def create_views(connection: "DuckDBPyConnection", folder: DataFolder) -> list[str]:
    """Add a view for each table that has files, and return their names."""
    import duckdb

    for lang in folder.languages():
        BUILD.read(folder.current(lang))
    if (folder.wikidata / "current").exists():
        SITELINKS.read(folder.wikidata / "current")
    tables = sorted({path.parents[1].name for path in folder.root.glob("tables/*/lang=*/*.parquet")})
    queries = {table: every_language(folder.root / "tables" / table) for table in tables}
    # Wikidata's classes are of no language.
    queries |= {path.parent.name: f"from {parquet(path.parent)}" for path in folder.root.glob("tables/*/*.parquet")}
    for table, query in queries.items():
        name = table.replace('"', '""')
        try:
            connection.execute(f'create view "{name}" as {query}')
        except duckdb.Error as error:
            raise MboeError(
                f"The table {table} in {folder.root} cannot be read: {str(error).splitlines()[0]} "
                f"{folder.command('info --verify')} names the files that are damaged."
            ) from error
    return list(queries)


def write_catalog(folder: DataFolder) -> None:
    import duckdb

    # Users open it with whatever DuckDB they have.
    config: dict[str, Any] = {"storage_compatibility_version": "v1.0.0"}
    # DuckDB reads some characters in a database's path as options, so the file is made elsewhere.
    with locked(folder.root / "builds"), replacing(folder.catalog) as draft, tempfile.TemporaryDirectory() as scratch:
        with duckdb.connect(Path(scratch, "catalog.duckdb"), config=config) as connection:
            create_views(connection, folder)
        shutil.copyfile(Path(scratch, "catalog.duckdb"), draft)


def catalog_fault(folder: DataFolder) -> str | None:
    """What is wrong with the folder's catalog, if it has one. Its views hold absolute paths, which a copy keeps."""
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
    own = literal(glob.escape(f"{folder.root}/tables/")).removesuffix("'")
    ours = [sql for (sql,) in views if "/tables/" in sql]
    if any(own not in sql for sql in ours):
        return "reads the tables of the folder that it was copied or moved from"
    return "has views in a syntax that DuckDB has deprecated" if any("struct_pack" in sql for sql in ours) else None


def mend_catalog(folder: DataFolder) -> None:
    """For every command that writes to a data folder. None of them needs the catalog, so none fails over it."""
    if not os.access(folder.root, os.W_OK) or not (fault := catalog_fault(folder)):
        return
    try:
        write_catalog(folder)
    except (MboeError, OSError) as error:
        warn(f"{folder.catalog} {fault}, and could not be written again: {error}")
    else:
        say(f"{folder.catalog} was written again, for the tables of this folder.")


@contextmanager
def connect(folder: DataFolder) -> Iterator["DuckDBPyConnection"]:
    """A connection with the views in memory, which locks nothing and leaves nothing in the data folder."""
    import duckdb

    refuse_if_forked()
    # These are DuckDB's own defaults, but it looks for limits only in its own cgroup, and not in those above.
    limits: dict[str, Any] = {"threads": worker_count(None), "memory_limit": f"{physical_memory() * 4 // 5}B"}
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
        for lang in filterfalse(folder.has_tables, folder.languages()):
            warn_once(
                f"Of the tables of '{lang}', only interlanguage and langlinks were pulled. {folder.to_get_tables(lang)}"
            )
        yield connection
