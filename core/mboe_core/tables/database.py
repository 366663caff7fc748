"""The DuckDB connection for heavy jobs, such as building a wiki's tables or fitting an annotator on them.

It keeps within the job's memory and threads, shows each statement's progress, and writes tables as Parquet.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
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
GROUP_ROWS = 122_880  # in a Parquet row group
GROUPS_PER_FILE = 4
# The options of DuckDB's COPY. Dictionary encoding is limited, because for columns such as titles and anchors it costs
# time and, under zstd, saves no space.
PARQUET = "format parquet, compression zstd, compression_level 1, dictionary_size_limit 1000"


def part_name(number: int, count: int) -> str:
    """Return the name of file `number` of a table's `count` files. The names sort in the order of the rows."""
    return f"part-{number:05}.parquet" if count > 1 else "part-0.parquet"


def row_ranges(count: int) -> Iterator[slice]:
    """Cut `count` rows into ranges of BATCH_ROWS. There is always one, so that a stream of batches has its columns."""
    return (slice(first, min(first + BATCH_ROWS, count)) for first in range(0, max(count, 1), BATCH_ROWS))


class Database:
    """A DuckDB connection that reports progress. `label`, such as a language's code, starts each progress line."""

    def __init__(self, connection: "DuckDBPyConnection", label: str) -> None:
        self.connection = connection
        self.label = label

    def run(self, step: str, sql: str) -> None:
        """Execute SQL, and show its progress under the description `step`."""

        def percent_done() -> float:
            return max(self.connection.query_progress(), 0)  # DuckDB gives -1 when it has no estimate.

        with progress(f"{self.label}: {step}", total=100, unit="%", poll=percent_done):
            self.connection.execute(sql)

    def row(self, sql: str) -> tuple[Any, ...]:
        """Return the first row of a query, or an empty tuple if it has none."""
        return next(iter(self.connection.execute(sql).fetchall()), ())

    def batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Yield a query's rows as Arrow batches."""
        yield from self.connection.sql(sql).to_arrow_reader(BATCH_ROWS)

    def stream(self, name: str, batches: Iterator[pa.RecordBatch]) -> None:
        """Let one statement read some batches, of which there must be at least one, as the table `name`."""
        first = next(batches)
        self.connection.register(name, pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)))

    def write(self, tables: Path, table: str, sql: str) -> None:
        """Write a query's rows, in order, as Parquet files in the folder `tables/table`.

        A large table is split into several files, so that a later change to a few rows rewrites only their files.
        """
        tables.mkdir(parents=True, exist_ok=True)
        options = f", row_group_size {GROUP_ROWS}, row_groups_per_file {GROUPS_PER_FILE}, preserve_order true"
        self.copy(f"writing {table}", sql, tables / table, options)
        # DuckDB names the files data_0, data_1, ..., data_10, which do not sort as text.
        files = sorted((tables / table).iterdir(), key=lambda path: int(path.stem.rpartition("_")[2]))
        for number, path in enumerate(files):
            path.rename(path.with_name(part_name(number, len(files))))

    def write_batches(self, tables: Path, table: str, batches: Iterator[pa.RecordBatch]) -> None:
        """Write some batches, of which there must be at least one, as `write` does."""
        self.stream("batches", batches)
        self.write(tables, table, "from batches")

    def copy(self, step: str, sql: str, path: Path, options: str = "") -> None:
        """Write a query's rows to `path` as Parquet. `options` are further options of COPY, each after a comma."""
        self.run(step, f"copy ({sql}) to {literal(path)} ({PARQUET}{options})")


@contextmanager
def open_database(label: str, resources: Resources, scratch: Path) -> Iterator[Database]:
    """Yield an in-memory database that keeps within `resources`, and spills to disk under the folder `scratch`.

    Running out of memory becomes an error that tells the user which flags to change.
    """
    import duckdb

    settings: dict[str, Any] = {
        "threads": resources.workers,
        "memory_limit": f"{resources.database_memory}B",
        "temp_directory": str(scratch / "spill"),
        # The arrays of a language's dictionary are read from tables, and rely on the order in which those were filled.
        "preserve_insertion_order": True,
        "arrow_large_buffer_size": True,  # 64-bit offsets, so that a batch may have over 2 GB of strings
    }
    try:
        with duckdb.connect(config=settings) as connection:
            # DuckDB tracks progress only while its own bar is enabled, so enable the bar but do not print it.
            connection.execute("set enable_progress_bar = true; set enable_progress_bar_print = false")
            yield Database(connection, label)
    except duckdb.OutOfMemoryException as error:
        # DuckDB raises the same exception when it is the disk for spilling that is full.
        if "max_temp_directory_size" in str(error):
            # `errors.writing_to` recognises this wording, and reports a full disk.
            raise OSError("No space left on device") from error
        raise MboeError(
            f"{resources.memory / 1e9:.1f} GB of memory is too little for this wiki at --workers {resources.workers}. "
            "Run the same command with more --memory or fewer --workers. Finished work is kept."
        ) from error
