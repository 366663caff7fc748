"""Users' SQL."""

from collections.abc import Iterator

import duckdb
import polars as pl
import pyarrow as pa

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.tables.catalog import connect
from mboe_dictionaries.keys import mention_key

BATCH_ROWS = 1 << 16
_MADE_BY = {
    "sitelinks": "wikidata",
    "types": "fit types --lang L",
    **dict.fromkeys(("instance_of", "subclass_of"), "wikidata --classes"),
    **dict.fromkeys(("labels", "aliases", "descriptions"), "wikidata --labels L"),
}


def run_query(folder: DataFolder, query: str) -> Iterator[pl.DataFrame]:
    """The result in pieces, of which there is always at least one."""
    with connect(folder) as connection:
        tables = ", ".join(name for (name,) in connection.sql("show tables").fetchall())
        connection.create_function("mention_key", mention_key, ["varchar", "varchar"], "varchar")
        try:
            result = connection.sql(query)
            if result is None:
                yield pl.DataFrame()
                return
            reader = result.to_arrow_reader(BATCH_ROWS)
            names = _distinct(reader.schema.names)
            yield _frame(reader.schema.empty_table().rename_columns(names))
            yield from (_frame(batch.rename_columns(names)) for batch in reader)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            message = str(error).partition("\n\nAt:")[0].strip()
            is_missing = "Table with name" in message
            if is_missing and folder.languages() and not any(map(folder.has_tables, folder.languages())):
                fix = folder.to_get_tables(folder.languages()[0])
                raise MboeError(f"{message.splitlines()[0]} The tables are {tables}. {fix}") from error
            for table, command in _MADE_BY.items():
                if f"Table with name {table} does not exist" in message:
                    raise MboeError(f"There is no table {table} yet. {folder.command(command)} makes it.") from error
            raise MboeError(f"{message}\nThe tables are {tables}. `describe pages` lists a table's columns.") from error


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{position}" if name in names[:position] else name for position, name in enumerate(names)]


def _frame(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """DuckDB's sums are 128-bit and arrive as decimals, which JSON would quote. Intervals have no polars type."""
    columns = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64() if column.type.scale else pa.int64())
        elif pa.types.is_interval(column.type):
            raise MboeError(f"The column {name} is an interval. Cast it to text, as in {name}::varchar.")
        columns[name] = pl.Series(column)
    return pl.DataFrame(columns)
