"""The LMDB file behind a dictionary: a manifest and named arrays, which are mapped and never copied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from mboe_core.errors import MboeError
from mboe_core.mapped import Array, mapped
from mboe_core.open_files import through_link
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import changed_files, has_checksums
from mboe_core.saving.drafts import manifest_text
from mboe_dictionaries.lmdb_file import DamagedError, lmdb_values

STORE = Kind("store", 2)
_MANIFEST = b"manifest"
# Room for LMDB's own pages, and for rounding each array up to a whole page.
_OVERHEAD = 16 << 20


def write_store(path: Path, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    layout = {name: {"dtype": array.dtype.str, "length": len(array)} for name, array in arrays.items()}
    size = sum(array.nbytes for array in arrays.values()) + _OVERHEAD
    try:
        # Version 0 of LMDB's file format is the one that every build of py-lmdb can read.
        with lmdb.open(str(path), subdir=False, lock=False, map_size=size, mode=0o666, lib_version=0) as environment:
            # LMDB holds a transaction's pages in memory, so each array gets its own.
            for name, array in arrays.items():
                with environment.begin(write=True) as transaction:
                    transaction.put(name.encode(), array.data.cast("B") if len(array) else b"")
            with environment.begin(write=True) as transaction:
                transaction.put(_MANIFEST, manifest_text(STORE.stamp({**fields, "arrays": layout})).encode())
    except lmdb.Error as error:
        raise MboeError(
            f"The store could not be written: {error}. Any earlier one is unchanged. "
            f"Check that the disk has {size / 1e6:,.0f} MB free, then run the same command again."
        ) from error


class Store:
    """An open store. Threads and forked processes can share one, and each array keeps the file mapped."""

    def __init__(self, path: Path) -> None:
        try:
            self._values = lmdb_values(mapped(path, np.uint8, writable=False))
            self.manifest = STORE.parse(self._value(_MANIFEST).tobytes(), path)
            self.arrays = {name: self._array(name, **entry) for name, entry in self.manifest["arrays"].items()}
            # It lies in a build or a fit, or in the `stores` of an export.
            if any(has_checksums(home) and path in changed_files(home) for home in path.parents[:2]):
                raise DamagedError("it is not what was written")
        except DamagedError as error:
            raise MboeError(
                f"{path} is not a whole mboe store: {error}. Copy it again, or make it anew with `mboe build`."
            ) from error

    def _value(self, key: bytes) -> Array:
        if key not in self._values:
            raise DamagedError(f"it has no {key.decode()}")
        return self._values[key]

    def _array(self, name: str, dtype: str, length: int) -> Array:
        value = self._value(name.encode())
        if len(value) != length * np.dtype(dtype).itemsize:
            raise DamagedError(f"its {name} has the wrong size")
        # Only values smaller than a page can be unaligned, so this copies next to nothing.
        array = np.require(value.view(dtype), requirements="A")
        array.flags.writeable = False
        return array


def open_store(path: Path) -> Store:
    return through_link(path, Store, FileNotFoundError)
