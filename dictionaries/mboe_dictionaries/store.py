"""The LMDB file behind a dictionary: a manifest and named arrays, which are mapped and never copied.

The manifest has a checksum of each array. A store is read through once when it is opened as another file than the one
that was written, as after a copy, and that verdict is kept in the user's cache.

Where the values lie in a mapped LMDB file.

py-lmdb touches every page of a value that it returns, so opening English's store through it would read gigabytes
before the first answer. This reads only the few pages of the B-tree, as LMDB 0.9 lays them out on 64-bit machines.
"""

import os
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import lmdb
import numpy as np
from isal import isal_zlib

from mboe_core.arrays import Array, mapped
from mboe_core.errors import MboeError
from mboe_core.folder import user_cache
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.checksums import SMALL
from mboe_core.saving.drafts import manifest_text
from mboe_core.saving.files import fingerprint
from mboe_core.saving.migrations.dictionaries import upgraded_store
from mboe_core.saving.open_files import through_link

MAGIC = 0xBEEFC0DE
VERSION = 1
PAGE_HEADER = struct.Struct("<10xHH2x")  # flags, and the end of the list of its nodes
NODE = struct.Struct("<IHH")  # the size of its value or the number of its child, flags, and the size of its key
META = struct.Struct("<16xII16xI84xQQQ")  # magic, version, page size, root, last page, transaction
PAGE_NUMBER = struct.Struct("<Q")
IS_BRANCH = IS_ON_OTHER_PAGES = 1
MAX_DEPTH = 4


class DamagedError(Exception):
    pass


def _entries(file: Array, page_size: int, page: int, depth: int) -> Iterator[tuple[bytes, Array]]:
    if depth > MAX_DEPTH:
        raise DamagedError("its tree has no end")
    start = page * page_size
    page_flags, end = PAGE_HEADER.unpack_from(file.data, start)
    for place in file[start + PAGE_HEADER.size : start + end].view("<u2").tolist():
        size, flags, key_size = NODE.unpack_from(file.data, start + place)
        if page_flags & IS_BRANCH:
            yield from _entries(file, page_size, size | flags << 32, depth + 1)
            continue
        key = start + place + NODE.size
        value = key + key_size
        if flags & IS_ON_OTHER_PAGES:
            value = PAGE_NUMBER.unpack_from(file.data, value)[0] * page_size + PAGE_HEADER.size
        yield file[key : key + key_size].tobytes(), file[value : value + size]


def lmdb_values(file: Array) -> dict[bytes, Array]:
    try:
        magic, version, page_size, *_ = META.unpack_from(file.data)
        if (magic, version) != (MAGIC, VERSION):
            raise DamagedError("it is not an LMDB file")
        metas = [META.unpack_from(file.data, page * page_size) for page in range(2)]
        *_, root, last_page, _ = max(metas, key=lambda meta: meta[-1])
        if len(file) < (needed := (last_page + 1) * page_size):
            raise DamagedError(f"it is cut off at {len(file):,} of {needed:,} bytes")
        return dict(_entries(file, page_size, root, 1))
    except (struct.error, ValueError, OverflowError) as error:
        raise DamagedError("it is cut off, or is not an LMDB file") from error


STORE = Kind("store", 3)
_MANIFEST = b"manifest"
_STAMP = b"stamp"
# Room for LMDB's own pages, and for rounding each array up to a whole page.
_OVERHEAD = 16 << 20


def _checksum(array: Array) -> int:
    return isal_zlib.crc32(array.view(np.uint8).data, isal_zlib.crc32(array.dtype.str.encode()))


def _stamp(inode: int, modified_ns: int) -> bytes:
    return f"{inode}-{modified_ns}".encode()


def write_store(path: Path, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    layout = {name: {"dtype": array.dtype.str, "length": len(array)} for name, array in arrays.items()}
    checksums = {name: _checksum(array) for name, array in arrays.items()}
    manifest = STORE.stamp({**fields, "arrays": layout, "checksums": checksums})
    # A file can hold its own time only by being given it afterwards. Every file system keeps whole seconds.
    modified_ns = (int(time.time()) - 1) * 10**9
    size = sum(array.nbytes for array in arrays.values()) + _OVERHEAD
    try:
        # Version 0 of LMDB's file format is the one that every build of py-lmdb can read.
        with lmdb.open(str(path), subdir=False, lock=False, map_size=size, mode=0o666, lib_version=0) as environment:
            # LMDB holds a transaction's pages in memory, so each array gets its own.
            for name, array in arrays.items():
                with environment.begin(write=True) as transaction:
                    transaction.put(name.encode(), array.data.cast("B") if len(array) else b"")
            with environment.begin(write=True) as transaction:
                transaction.put(_MANIFEST, manifest_text(manifest).encode())
                transaction.put(_STAMP, _stamp(path.stat().st_ino, modified_ns))
    except lmdb.Error as error:
        raise MboeError(
            f"The store could not be written: {error}. Any earlier one is unchanged. "
            f"Check that the disk has {size / 1e6:,.0f} MB free, then run the same command again."
        ) from error
    with suppress(OSError):
        os.utime(path, ns=(modified_ns, modified_ns))


class Store:
    """An open store. Threads and forked processes can share one, and each array keeps the file mapped."""

    def __init__(self, path: Path) -> None:
        try:
            self._read(path)
        except (DamagedError, ValueError, KeyError, TypeError, SyntaxError) as error:
            cause = error if isinstance(error, DamagedError | ValueError) else "its manifest is damaged"
            raise MboeError(
                f"{path} is not a whole mboe store: {cause}. Copy or pull it again, or make it anew with `mboe build`."
            ) from error

    def _read(self, path: Path) -> None:
        status = path.stat()
        self._values = lmdb_values(mapped(path, np.uint8, writable=False))
        self._manifest_as_written = STORE.parse(self._value(_MANIFEST).tobytes(), path)
        arrays = {name: self._array(name, **entry) for name, entry in self._manifest_as_written["arrays"].items()}
        stamp = _stamp(status.st_ino, status.st_mtime_ns)
        verdict = user_cache() / "verified" / fingerprint(status.st_dev, status.st_size, stamp.decode())
        # Path's own `exists` raises where the cache is unreadable.
        is_verified = bytes(self._values.get(_STAMP, b"")) == stamp or os.path.exists(verdict)  # noqa: PTH110
        self.manifest, self.arrays = upgraded_store(self._manifest_as_written, arrays, is_verified)
        self.lang: str = self.manifest["lang"]
        self.origin: dict[str, Any] = {key: self.manifest[key] for key in ("wiki", "date", "inputs", "settings")}
        if is_verified:
            return
        if changed := self.changed_arrays():
            raise DamagedError(f"its {changed[0]} is not what was written")
        if status.st_size > SMALL:
            with suppress(OSError):
                verdict.parent.mkdir(parents=True, exist_ok=True)
                verdict.touch()

    def changed_arrays(self) -> list[str]:
        checksums = self.manifest["checksums"]
        return [name for name, checksum in checksums.items() if _checksum(self.arrays[name]) != checksum]

    @property
    def identity(self) -> str:
        """Fits and models record it, so an upgrade must not change it."""
        qids = isal_zlib.crc32(self.arrays["qid"].data)
        return fingerprint(self._manifest_as_written, qids, len(self.arrays["commonness"]))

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
