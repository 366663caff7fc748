"""Run a user's SQL over the data folder's tables, for `mboe sql` and `KnowledgeBase.sql`.

DuckDB sees each table as a view of Parquet files. A *pulled* language was downloaded ready-made, perhaps without its
tables.
"""

from collections.abc import Iterator

import duckdb
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.tables.catalog import connect
from mboe_dictionaries.keys import mention_key

BATCH_ROWS = 1 << 16
# For each optional table, the mboe command that makes it.
_MADE_BY = {
    "sitelinks": "wikidata",
    "types": "fit types --lang L",
    **dict.fromkeys(("instance_of", "subclass_of"), "wikidata --classes"),
    **dict.fromkeys(("labels", "aliases", "descriptions"), "wikidata --labels L"),
}


def run_query(folder: DataFolder, query: str) -> Iterator[pl.DataFrame]:
    """Yield a query's result in batches. The first has no rows, so that even an empty result has its columns."""
    with connect(folder) as connection:
        table_names = ", ".join(name for (name,) in connection.sql("show tables").fetchall())
        # Let the query call mention_key(text, lang), which normalises a phrase as the tables' mentions are.
        connection.create_function("mention_key", mention_key, ["varchar", "varchar"], "varchar")
        try:
            result = connection.sql(query)
            if result is None:  # a statement with no result, such as COPY
                yield pl.DataFrame()
                return
            reader = result.to_arrow_reader(BATCH_ROWS)
            columns = _distinct_names(reader.schema.names)
            yield _to_polars(reader.schema.empty_table().rename_columns(columns))
            yield from (_to_polars(batch.rename_columns(columns)) for batch in reader)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise MboeError(_message_with_fix(folder, error, table_names)) from error


def _message_with_fix(folder: DataFolder, error: Exception, table_names: str) -> str:
    """Return the message for a failed query. If a table is missing, it names the command that gets the table."""
    # An error in a Python function, such as `mention_key`, ends with a traceback that starts with "At:".
    message = str(error).partition("\n\nAt:")[0].strip()
    is_table_missing = "Table with name" in message
    if is_table_missing and folder.languages() and not any(map(folder.has_tables, folder.languages())):
        # Every language was pulled without its tables.
        fix = folder.to_get_tables(folder.languages()[0])
        return f"{message.splitlines()[0]} The tables are {table_names}. {fix}"
    for table, command in _MADE_BY.items():
        if f"Table with name {table} does not exist" in message:
            return f"There is no table {table} yet. {folder.command(command)} makes it."
    return f"{message}\nThe tables are {table_names}. `describe pages` lists a table's columns."


def _distinct_names(names: list[str]) -> list[str]:
    """Add its position to each column name that is a repeat. SQL allows repeats, and polars does not."""
    return [f"{name}_{position}" if name in names[:position] else name for position, name in enumerate(names)]


def _to_polars(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Convert Arrow rows to a frame. Decimals become floats or integers, and intervals are refused."""
    columns = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if pa.types.is_decimal(column.type):
            # DuckDB's sums are 128-bit integers. They arrive as decimals, which JSON output would write as strings.
            has_fraction = column.type.scale != 0
            column = column.cast(pa.float64() if has_fraction else pa.int64())
        elif pa.types.is_interval(column.type):
            # polars has no type for these.
            raise MboeError(f"The column {name} is an interval. Cast it to text, as in {name}::varchar.")
        columns[name] = pl.Series(column)
    return pl.DataFrame(columns)
