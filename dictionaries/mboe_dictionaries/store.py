"""The LMDB file behind a dictionary: a manifest and named arrays, which are mapped and never copied."""

import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import lmdb
import numpy as np

from mboe_core.artifacts import Format
from mboe_core.errors import MboeError
from mboe_core.mapped import Array
from mboe_core.native.strings import readonly

STORE = Format("store", 1)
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
                transaction.put(_MANIFEST, STORE.stamp({**fields, "arrays": layout}).encode())
    except lmdb.Error as error:
        raise MboeError(
            f"The store could not be written: {error}. Any earlier one is unchanged. "
            f"Check that the disk has {size / 1e6:,.0f} MB free, then run the same command again."
        ) from error


class Store:
    """An open store. LMDB is called only while opening, so threads and forked processes can share one."""

    def __init__(self, path: Path) -> None:
        try:
            self._environment = lmdb.open(str(path), subdir=False, readonly=True, lock=False)
            # Reading past the end of a mapped file would kill the process.
            needed = (self._environment.info()["last_pgno"] + 1) * self._environment.stat()["psize"]
            if path.stat().st_size < needed:
                raise lmdb.Error(f"it is cut off at {path.stat().st_size:,} of {needed:,} bytes")
            self._transaction = self._environment.begin(buffers=True)
            self.manifest = STORE.parse(bytes(self._value(_MANIFEST)), path)
            self._arrays = {name: self._array(name, **entry) for name, entry in self.manifest["arrays"].items()}
        except (lmdb.Error, MboeError) as error:
            if hasattr(self, "_environment"):
                self._environment.close()
            if isinstance(error, MboeError):
                raise
            if "already open" in str(error):
                raise MboeError(
                    f"{path} is open elsewhere in this process, and LMDB allows one handle. "
                    "Close the one from `lmdb.open`, or use a copy of the file."
                ) from error
            raise MboeError(
                f"{path} is not a whole mboe store: {str(error).removeprefix(f'{path}: ')}. "
                "Copy it again, or make it anew with `mboe build`."
            ) from error

    @property
    def arrays(self) -> dict[str, Array]:
        """New views that keep the store open. LMDB's own buffers do not, and reading one afterwards kills the process.

        The store cannot keep these itself: the garbage collector never frees a cycle that runs through an array.
        """
        return {
            name: np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__, store=self))
            for name, array in self._arrays.items()
        }

    def _value(self, key: bytes) -> bytes | memoryview:
        value = self._transaction.get(key)
        if value is None:
            raise lmdb.Error(f"it has no {key.decode()}")
        return value

    def _array(self, name: str, dtype: str, length: int) -> Array:
        value = self._value(name.encode())
        if len(value) != length * np.dtype(dtype).itemsize:
            raise lmdb.Error(f"its {name} has the wrong size")
        # Only values smaller than a page can be unaligned, so this copies next to nothing.
        return readonly(np.require(np.frombuffer(value, dtype), requirements="A"))


_open: weakref.WeakValueDictionary[tuple[int, int], Store] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def open_store(path: Path) -> Store:
    """The process's one handle on a file, since LMDB refuses a second. It closes when nothing uses it."""
    with _lock:
        while True:
            real = path.resolve()
            try:
                status = real.stat()
                store = _open.get((status.st_dev, status.st_ino)) or Store(real)
            except (FileNotFoundError, MboeError):
                # A rebuild may have been published, and this file removed, since the links were followed.
                if path.resolve() == real:
                    raise
            else:
                _open[status.st_dev, status.st_ino] = store
                return store
