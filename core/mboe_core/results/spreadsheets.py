"""CSV that is safe to open in a spreadsheet."""

import json
from typing import Any

import polars as pl

from mboe_core.runtime.progress import warn_once

_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def _is_formula(column: pl.Series) -> pl.Series:
    return column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)


def _defused(column: pl.Series) -> pl.Series:
    return ("'" + column).zip_with(_is_formula(column), column).alias(column.name)


def as_csv(frame: pl.DataFrame, has_header: bool) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. A plain number is none."""
    flat = frame.with_columns(
        pl.Series(column.name, [_as_json(value) for value in column.to_list()], pl.String)
        for column in frame
        if column.dtype.is_nested() or column.dtype == pl.Binary
    )
    altered = [column.name for column in flat if column.dtype == pl.String and _is_formula(column).any()]
    for name in altered:
        warn_once(
            f"In the CSV, values of '{name}' that begin with =, +, - or @ have an apostrophe in front, so that a "
            "spreadsheet does not run them. JSON Lines and Parquet keep them as they are."
        )
    safe = flat.with_columns(_defused(flat[name]) for name in altered)
    safe.columns = _defused(pl.Series(safe.columns, dtype=pl.String)).to_list()
    return safe.write_csv(include_header=has_header).encode()


def _as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)
