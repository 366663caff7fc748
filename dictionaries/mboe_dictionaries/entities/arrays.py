"""Columns of strings among saved arrays, and look-ups in sorted arrays.

An `Artifact` is a saved folder of named arrays, and a `Draft` is one that is being written. Each array is a file of raw
values, and `draft.manifest["arrays"]` lists their names. A column of strings NAME is two arrays, as in Arrow: `NAME`
has the UTF-8 bytes, and row `i` lies between entries `i` and `i + 1` of `NAME_offsets`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.strings import Strings, from_arrow
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.drafts import Draft


def start_columns(draft: Draft, **types: Any) -> None:
    """Begin an empty array for each `name=dtype`. The type `str` begins a column of strings."""
    for name, dtype in types.items():
        draft.start(name, np.uint8 if dtype is str else dtype)
        if dtype is str:
            draft.add({f"{name}_offsets": np.zeros(1, np.int64)})  # the first string starts at byte 0


def append_columns(draft: Draft, **columns: Any) -> None:
    """Append values to each named column that `start_columns` began. Strings must come as Arrow arrays."""
    for name, values in columns.items():
        if f"{name}_offsets" in draft.manifest["arrays"]:  # a column of strings
            # If the batch is a slice of a larger Arrow array, `data` is all of that, and `offsets` need not start at 0.
            data, offsets = from_arrow(values)
            bytes_written = (draft.path / name).stat().st_size
            # Append each string's end, counted from the start of the whole column and not of this batch.
            draft.append(f"{name}_offsets", offsets[1:] - offsets[0] + bytes_written)
            values = data[offsets[0] : offsets[-1]]
        draft.append(name, values)


def spill_columns(draft: Draft, batches: Iterable[Any], **types: Any) -> None:
    """Write a whole column for each `name=dtype`, from batches that give their values as `batch[name]`."""
    start_columns(draft, **types)
    for batch in batches:
        append_columns(draft, **{name: batch[name] for name in types})


def string_column(arrays: Artifact | Draft | Mapping[str, Array], name: str) -> Strings:
    """Return the bytes and the offsets of a column of strings."""
    return Strings(arrays[name], arrays[f"{name}_offsets"])


def positions(known: Array, wanted: Array) -> Array:
    """Return the first position of each `wanted` value in the sorted array `known`, or -1 if it is missing."""
    if not len(known):
        return np.full(len(wanted), -1)
    found = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[found] == wanted, found, -1)
