"""Frames from arrays in one step. Polars' own constructors cost more than a sentence takes to match."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array

_arrow_type = cache(pa.from_numpy_dtype)


def _bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def as_arrow(values: Array, present: Array | None = None) -> pa.Array:
    """Numbers are not copied. They are null where they are not `present`."""
    data = _bits(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if present is None else _bits(present)
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), [validity, data])


def frame(columns: Mapping[str, Array | pa.Array]) -> pl.DataFrame:
    """It needs none of polars' threads, which a forked process lacks."""
    arrays = [as_arrow(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    return pl.DataFrame(pa.RecordBatch.from_arrays(arrays, list(columns)))


@lru_cache(1 << 10)
def _one(name: str, value: str) -> pl.Series:
    return pl.Series(name, [value])


def constant(name: str, value: str, count: int) -> pl.Series:
    return _one(name, value).new_from_index(0, count)


def texts_of(values: Sequence[str | None]) -> pa.Array:
    """`pa.array` would import pandas where it is installed, which slows every short command."""
    encoded = [value.encode() if value else b"" for value in values]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(encoded) + 1)
    validity = _bits(np.array([value is not None for value in values])) if None in values else None
    return pa.LargeStringArray.from_buffers(
        len(values), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)), validity
    )
