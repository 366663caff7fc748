"""The DuckDB connection that a build or a fit works in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress
from mboe_core.tables.catalog import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BATCH_ROWS = 1 << 18
GROUP_ROWS = 122_880
GROUPS_PER_FILE = 4
# Dictionaries of titles and anchors cost time and, under zstd, save no space.
PARQUET = "format parquet, compression zstd, compression_level 1, dictionary_size_limit 1000"


def part_name(number: int, count: int) -> str:
    """A table's files sort by name in the order of their rows."""
    return f"part-{number:05}.parquet" if count > 1 else "part-0.parquet"


class Database:
    def __init__(self, connection: "DuckDBPyConnection", label: str) -> None:
        self.connection = connection
        self.label = label

    def run(self, step: str, sql: str) -> None:
        with progress(f"{self.label}: {step}", 100, "%", lambda: max(self.connection.query_progress(), 0)):
            self.connection.execute(sql)

    def row(self, sql: str) -> tuple[Any, ...]:
        """The first row, or an empty one."""
        return next(iter(self.connection.execute(sql).fetchall()), ())

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        yield from self.connection.sql(sql).to_arrow_reader(BATCH_ROWS)

    def write(self, tables: Path, table: str, sql: str) -> None:
        """In several files if it is large, so that a change of a few rows rewrites only their own."""
        tables.mkdir(parents=True, exist_ok=True)
        options = f", row_group_size {GROUP_ROWS}, row_groups_per_file {GROUPS_PER_FILE}, preserve_order true"
        self.copy(f"writing {table}", sql, tables / table, options)
        files = sorted((tables / table).iterdir(), key=lambda path: int(path.stem.rpartition("_")[2]))
        for number, path in enumerate(files):
            path.rename(path.with_name(part_name(number, len(files))))

    def copy(self, step: str, sql: str, path: Path, options: str = "") -> None:
        self.run(step, f"copy ({sql}) to {literal(path)} ({PARQUET}{options})")


@contextmanager
def open_database(label: str, resources: Resources, scratch: Path) -> Iterator[Database]:
    import duckdb

    settings: dict[str, Any] = {
        "threads": resources.workers,
        "memory_limit": f"{resources.database_memory}B",
        "temp_directory": str(scratch / "spill"),
        # The store's arrays are read from tables in the order in which they were filled.
        "preserve_insertion_order": True,
        "arrow_large_buffer_size": True,
    }
    try:
        with duckdb.connect(config=settings) as connection:
            connection.execute("set enable_progress_bar = true; set enable_progress_bar_print = false")
            yield Database(connection, label)
    except duckdb.OutOfMemoryException as error:
        if "max_temp_directory_size" in str(error):
            raise OSError("No space left on device") from error
        raise MboeError(
            f"{resources.memory / 1e9:.1f} GB of memory is too little for this wiki at --workers {resources.workers}. "
            "Run the same command with more --memory or fewer --workers. Finished work is kept."
        ) from error
