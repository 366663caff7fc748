"""A folder of flat arrays that are written as they stream past, and mapped when they are read.

Row `i` of a column of strings is in `NAME`, between entries `i` and `i + 1` of `NAME_offsets`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_core import mapped
from mboe_core.mapped import Array
from mboe_core.native import strings
from mboe_core.native.strings import Strings
from mboe_core.native.views import taken_views
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import MANIFEST
from mboe_core.saving.old import damaged_files, record_checksums, write


class ArrayWriter:
    """Threads may write different arrays at once."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._types: dict[str, str] = {}

    def start(self, **types: Any) -> None:
        """Begin empty arrays. The type `str` makes a column of strings."""
        for name, kind in types.items():
            self._types[name] = np.dtype(np.uint8 if kind is str else kind).str
            (self.folder / name).write_bytes(b"")
            if kind is str:
                self.zeros(f"{name}_offsets", 1, np.int64)

    def add(self, **columns: Any) -> None:
        for name, values in columns.items():
            if f"{name}_offsets" in self._types:
                data, offsets = strings.from_arrow(values)
                self.append(f"{name}_offsets", offsets[1:] - offsets[0] + (self.folder / name).stat().st_size)
                values = data[offsets[0] : offsets[-1]]
            self.append(name, values)

    def append(self, name: str, values: Any) -> None:
        """Add to one file as it is, with no offsets."""
        with (self.folder / name).open("ab") as file:
            file.write(np.ascontiguousarray(values, self._types[name]).data)

    def zeros(self, name: str, count: int, dtype: Any) -> Array:
        """An array to fill in place."""
        self._types[name] = np.dtype(dtype).str
        return mapped.zeros(self.folder / name, count, dtype)

    def share(self, source: "Arrays", name: str) -> None:
        """Take an array over from another folder, at no cost."""
        self._types[name] = source.manifest["arrays"][name]
        (self.folder / name).hardlink_to(source.folder / name)

    def read(self, name: str) -> Array:
        return mapped.mapped(self.folder / name, self._types[name], writable=False)

    def strings(self, name: str) -> Strings:
        return Strings(self.read(name), self.read(f"{name}_offsets"))

    def finish(self, kind: Kind, fields: Mapping[str, Any]) -> None:
        sizes = {name: (self.folder / name).stat().st_size for name in sorted(self._types)}
        record_checksums(self.folder, [self.folder / name for name in sizes])
        write(kind, self.folder, {**fields, "arrays": dict(sorted(self._types.items())), "sizes": sizes})


class Arrays:
    """Every array is mapped at once, so they outlast the removal of their folder."""

    def __init__(self, folder: Path, kind: Kind) -> None:
        self.folder, self.manifest = folder, kind.read(folder)
        types = self.manifest["arrays"]
        self._arrays = {name: mapped.mapped(folder / name, dtype, writable=False) for name, dtype in types.items()}

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def strings(self, name: str) -> Strings:
        return Strings(self[name], self[f"{name}_offsets"])

    def take(self, name: str, rows: Array) -> pa.Array:
        return taken_views(self.strings(name), rows)


def is_whole(folder: Path, kind: Kind) -> bool:
    return (folder / MANIFEST).exists() and not damaged_files(folder, kind.read(folder))


def positions(known: Array, wanted: Array) -> Array:
    """Where each wanted value first is in a sorted array, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    found = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[found] == wanted, found, -1)


def spread(first: Array, last: Array) -> tuple[Array, Array]:
    """For every place in some ranges: the number of its range, and the place itself."""
    sizes = last - first
    ranges = np.repeat(np.arange(len(sizes)), sizes)
    return ranges, np.arange(len(ranges)) + (first - (sizes.cumsum() - sizes))[ranges]
