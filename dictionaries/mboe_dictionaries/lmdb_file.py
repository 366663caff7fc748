"""Where the values lie in a mapped LMDB file.

py-lmdb touches every page of a value that it returns, so opening English's store through it would read gigabytes
before the first answer. This reads only the few pages of the B-tree, as LMDB 0.9 lays them out on 64-bit machines.
"""

import struct
from collections.abc import Iterator

from mboe_core.mapped import Array

MAGIC, VERSION = 0xBEEFC0DE, 1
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
