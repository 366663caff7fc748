"""Writing CSV that is safe to open in a spreadsheet, by guarding against formula injection."""

import json
from typing import Any

import polars as pl

from mboe_core.runtime.progress import warn_once

_FORMULA = r"^[=+\-@\t\r]"  # the first characters that can make a spreadsheet run a cell
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def _is_formula(column: pl.Series) -> pl.Series:
    """Return whether a spreadsheet might run each string as a formula. A signed number, such as -1.5, is safe."""
    return column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Return the column with an apostrophe before each formula, which makes a spreadsheet show it as text."""
    # `a.zip_with(mask, b)` takes `a` where the mask is true, and `b` elsewhere.
    return ("'" + column).zip_with(_is_formula(column), column).alias(column.name)


def as_csv(frame: pl.DataFrame, has_header: bool) -> bytes:
    """Return a frame as CSV, with formulas escaped in both the values and the column names.

    Nested and binary columns, which CSV cannot hold, are written as JSON. A warning names each column that was escaped.
    """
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
    safe = flat.with_columns(_escape_formulas(flat[name]) for name in altered)
    safe.columns = _escape_formulas(pl.Series(safe.columns, dtype=pl.String)).to_list()
    return safe.write_csv(include_header=has_header).encode()


def _as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)
