"""Building polars frames and Arrow arrays with little overhead.

Polars' own constructors take longer than finding the mentions in a sentence does, which matters for short texts.
"""

from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.native.strings import bitmap

_arrow_type = cache(pa.from_numpy_dtype)


def as_arrow(values: Array, present: Array | None = None) -> pa.Array:
    """Wrap a NumPy array for Arrow, with nulls where `present` is False. Contiguous numbers are not copied."""
    data = bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if present is None else bitmap(present)
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), [validity, data])


def frame(columns: Mapping[str, Array | pa.Array]) -> pl.DataFrame:
    """Return a polars frame of these columns, built without polars' threads, which a forked process lacks."""
    arrays = [as_arrow(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    return pl.DataFrame(pa.RecordBatch.from_arrays(arrays, list(columns)))


@lru_cache(1 << 10)
def _single_value_series(name: str, value: str) -> pl.Series:
    return pl.Series(name, [value])


def constant(name: str, value: str, count: int) -> pl.Series:
    """Return a column called `name` that has `value` in each of its `count` rows."""
    # Repeating row 0 of a cached series is faster than constructing a new series.
    return _single_value_series(name, value).new_from_index(0, count)
