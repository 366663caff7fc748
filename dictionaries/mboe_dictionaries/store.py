"""The store: the LMDB file that holds one language's dictionary, as named arrays that are memory-mapped.

The file has a value for each array, and two more:

- The *manifest* is JSON. It says where the store came from, and has each array's dtype, length and checksum.
- The *stamp* is the inode and the modification time that the file had when it was written.

A file that no longer matches its stamp, as after a copy, is read through and compared with the checksums. If it is
intact and not small, an empty marker file in the user's cache records that, so the check is made only once.

py-lmdb writes the file, but does not read it. It touches every page of a value that it returns, so opening the English
store through it would read gigabytes. `lmdb_values` reads only the few pages of the B-tree, as LMDB 0.9 lays them out
on 64-bit machines.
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
from mboe_core.saving.checksums import SMALL_FILE_BYTES
from mboe_core.saving.drafts import manifest_text
from mboe_core.saving.files import fingerprint
from mboe_core.saving.migrations.dictionaries import upgraded_store
from mboe_core.saving.open_files import through_link

MAGIC = 0xBEEFC0DE
VERSION = 1
# A page's flags, and the end of the list of 16-bit node offsets that follows the header.
PAGE_HEADER = struct.Struct("<10xHH2x")
# The size of a node's value, its flags, and the size of its key. The key follows, and then the value.
NODE = struct.Struct("<IHH")
# Pages 0 and 1 each have: magic, version, page size, root page, last page, and transaction id.
META = struct.Struct("<16xII16xI84xQQQ")
PAGE_NUMBER = struct.Struct("<Q")
IS_BRANCH = 1  # a page's flag: its nodes point to other pages of the tree
IS_ON_OVERFLOW_PAGES = 1  # a node's flag: in place of its value, it has the number of the page where that begins
MAX_DEPTH = 4  # a store has few keys, so a deeper tree is damaged, and may have a cycle


class DamagedError(Exception):
    """The file is not an intact store. The message is a clause, which `Store` puts into an error for the user."""


def _entries(file: Array, page_size: int, page: int, depth: int) -> Iterator[tuple[bytes, Array]]:
    """Yield each key and value in the B-tree under a page. `file` is the file's bytes, and values are views of it."""
    if depth > MAX_DEPTH:
        raise DamagedError("its tree has no end")
    page_start = page * page_size
    page_flags, offsets_end = PAGE_HEADER.unpack_from(file.data, page_start)
    node_offsets = file[page_start + PAGE_HEADER.size : page_start + offsets_end].view("<u2")
    for node_offset in node_offsets.tolist():
        size, flags, key_size = NODE.unpack_from(file.data, page_start + node_offset)
        if page_flags & IS_BRANCH:
            # A branch's node uses these two fields for the low and high bits of its child's page number.
            child_page = size | flags << 32
            yield from _entries(file, page_size, child_page, depth + 1)
            continue
        key_start = page_start + node_offset + NODE.size
        value_start = key_start + key_size
        if flags & IS_ON_OVERFLOW_PAGES:
            overflow_page = PAGE_NUMBER.unpack_from(file.data, value_start)[0]
            value_start = overflow_page * page_size + PAGE_HEADER.size
        yield file[key_start : key_start + key_size].tobytes(), file[value_start : value_start + size]


def lmdb_values(file: Array) -> dict[bytes, Array]:
    """Return every value of a mapped LMDB file by its key, as views of `file`. Raise DamagedError if it is unsound."""
    try:
        magic, version, page_size, *_ = META.unpack_from(file.data)
        if (magic, version) != (MAGIC, VERSION):
            raise DamagedError("it is not an LMDB file")
        metas = [META.unpack_from(file.data, page * page_size) for page in range(2)]
        # The meta page with the later transaction id is the current one.
        *_, root, last_page, _ = max(metas, key=lambda meta: meta[-1])
        needed = (last_page + 1) * page_size
        if len(file) < needed:
            raise DamagedError(f"it is cut off at {len(file):,} of {needed:,} bytes")
        return dict(_entries(file, page_size, root, depth=1))
    except (struct.error, ValueError, OverflowError) as error:
        raise DamagedError("it is cut off, or is not an LMDB file") from error


STORE = Kind("store", 3)  # the name and the format version that a store's manifest declares
_MANIFEST = b"manifest"
_STAMP = b"stamp"
# Room for LMDB's own pages, and for rounding each array up to a whole page.
_OVERHEAD = 16 << 20


def _checksum(array: Array) -> int:
    """Return the CRC-32 of an array's dtype and bytes."""
    return isal_zlib.crc32(array.view(np.uint8).data, isal_zlib.crc32(array.dtype.str.encode()))


def _stamp(inode: int, modified_ns: int) -> bytes:
    """Return a value that changes when a file is copied or modified."""
    return f"{inode}-{modified_ns}".encode()


def write_store(path: Path, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write one-dimensional arrays to a new store, with a manifest that has `fields` and describes the arrays."""
    layout = {name: {"dtype": array.dtype.str, "length": len(array)} for name, array in arrays.items()}
    checksums = {name: _checksum(array) for name, array in arrays.items()}
    # `STORE.stamp` adds the kind and the format version. It has nothing to do with the file's stamp, below.
    manifest = STORE.stamp({**fields, "arrays": layout, "checksums": checksums})
    # The stamp must hold the file's final modification time, so that time is chosen now, and set after the last write.
    # It is in whole seconds, which every file system keeps, and in the past, so that any later write changes it.
    modified_ns = (int(time.time()) - 1) * 10**9
    size = sum(array.nbytes for array in arrays.values()) + _OVERHEAD
    try:
        # Version 0 of LMDB's file format is the one that every build of py-lmdb can read.
        with lmdb.open(str(path), subdir=False, lock=False, map_size=size, mode=0o666, lib_version=0) as environment:
            # LMDB holds a transaction's pages in memory, so each array gets its own transaction.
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
    # If the time cannot be set, the file will not match its stamp, and readers will compare the checksums instead.
    with suppress(OSError):
        os.utime(path, ns=(modified_ns, modified_ns))


class Store:
    """An open store. Threads and forked processes can share one, and each array keeps the file mapped.

    `manifest` and `arrays` are in the current format, even if the file is older. `origin` names the dump and the
    settings that the store was built from.
    """

    def __init__(self, path: Path) -> None:
        """Open the file. Any sign of damage becomes an MboeError that says how to replace the store."""
        try:
            self._read(path)
        except (DamagedError, ValueError, KeyError, TypeError, SyntaxError) as error:
            # A damaged manifest may lack a field, have one of the wrong type, or give a dtype that numpy cannot parse.
            cause = error if isinstance(error, DamagedError | ValueError) else "its manifest is damaged"
            raise MboeError(
                f"{path} is not a whole mboe store: {cause}. Copy or pull it again, or make it anew with `mboe build`."
            ) from error

    def _read(self, path: Path) -> None:
        """Map the file and set the attributes. Compare the checksums, unless the file is known to be intact."""
        status = path.stat()
        self._values = lmdb_values(mapped(path, np.uint8, writable=False))
        self._manifest_as_written = STORE.parse(self._value(_MANIFEST).tobytes(), path)
        arrays = {name: self._array(name, **entry) for name, entry in self._manifest_as_written["arrays"].items()}

        stamp = _stamp(status.st_ino, status.st_mtime_ns)
        marker = user_cache() / "verified" / fingerprint(status.st_dev, status.st_size, stamp.decode())
        is_original_file = bytes(self._values.get(_STAMP, b"")) == stamp
        # `Path.exists` would raise if the cache is unreadable.
        is_verified = is_original_file or os.path.exists(marker)  # noqa: PTH110

        # An older format has no checksums. Unless `is_verified`, the upgrade validates such a store's arrays instead.
        self.manifest, self.arrays = upgraded_store(self._manifest_as_written, arrays, is_verified)
        self.lang: str = self.manifest["lang"]
        self.origin: dict[str, Any] = {key: self.manifest[key] for key in ("wiki", "date", "inputs", "settings")}
        if is_verified:
            return
        if changed := self.changed_arrays():
            raise DamagedError(f"its {changed[0]} is not what was written")
        # A small file gets no marker, since checking the file again is faster than finding a marker.
        if status.st_size > SMALL_FILE_BYTES:
            with suppress(OSError):
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def changed_arrays(self) -> list[str]:
        """Read every array, and return the names of those that do not match their checksums."""
        checksums = self.manifest["checksums"]
        return [name for name, checksum in checksums.items() if _checksum(self.arrays[name]) != checksum]

    @property
    def identity(self) -> str:
        """A fingerprint of the manifest, the QIDs and the number of candidates.

        Fitted annotators and trained models record it. So it uses the manifest as written, which an upgrade of the
        format does not change.
        """
        qid_checksum = isal_zlib.crc32(self.arrays["qid"].data)
        candidate_count = len(self.arrays["commonness"])  # a candidate is one page that one phrase may link to
        return fingerprint(self._manifest_as_written, qid_checksum, candidate_count)

    def _value(self, key: bytes) -> Array:
        """Return the bytes that the file has under a key, or raise DamagedError."""
        if key not in self._values:
            raise DamagedError(f"it has no {key.decode()}")
        return self._values[key]

    def _array(self, name: str, dtype: str, length: int) -> Array:
        """Return a named value as a read-only array, after checking its size against the manifest's."""
        value = self._value(name.encode())
        if len(value) != length * np.dtype(dtype).itemsize:
            raise DamagedError(f"its {name} has the wrong size")
        # "A" copies an array that is not aligned. Only values smaller than a page can be, so little is copied.
        array = np.require(value.view(dtype), requirements="A")
        array.flags.writeable = False
        return array


def open_store(path: Path) -> Store:
    """Open the store that a path or a link leads to. If a rebuild replaces it meanwhile, open the new one."""
    # This calls `Store(target)`, and tries again if the target is gone and the link now leads elsewhere.
    return through_link(path, Store, failure=FileNotFoundError)
