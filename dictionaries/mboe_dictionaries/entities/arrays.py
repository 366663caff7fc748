"""Columns of strings among an artifact's arrays, and look-ups in arrays that are sorted.

Row `i` of a column of strings is in `NAME`, between entries `i` and `i + 1` of `NAME_offsets`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.strings import Strings, from_arrow
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.drafts import Draft


def start_columns(draft: Draft, **types: Any) -> None:
    """Begin empty arrays. The type `str` makes a column of strings."""
    for name, dtype in types.items():
        draft.start(name, np.uint8 if dtype is str else dtype)
        if dtype is str:
            draft.add({f"{name}_offsets": np.zeros(1, np.int64)})


def append_columns(draft: Draft, **columns: Any) -> None:
    """Strings come as Arrow arrays."""
    for name, values in columns.items():
        if f"{name}_offsets" in draft.manifest["arrays"]:
            data, offsets = from_arrow(values)
            draft.append(f"{name}_offsets", offsets[1:] - offsets[0] + (draft.path / name).stat().st_size)
            values = data[offsets[0] : offsets[-1]]
        draft.append(name, values)


def string_column(arrays: Artifact | Draft | Mapping[str, Array], name: str) -> Strings:
    return Strings(arrays[name], arrays[f"{name}_offsets"])


def positions(known: Array, wanted: Array) -> Array:
    """Where each wanted value first is in a sorted array, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    found = np.minimum(known.searchsorted(wanted), len(known) - 1)
    return np.where(known[found] == wanted, found, -1)
