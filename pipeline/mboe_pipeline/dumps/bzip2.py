"""Reading a bzip2 file from the middle.

A bzip2 file is a series of blocks that decompress independently, each behind a 48-bit mark at any bit position.
Finding those marks lets workers share a file with no index, whether it has one stream or many.
"""

import bz2
import io
from collections.abc import Callable, Iterator
from contextlib import closing

import indexed_bzip2
import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel
from mboe_core.native.utf8 import byte_at

BLOCK = 0x314159265359
END_OF_STREAM = 0x177245385090
MARK_BITS = 48
CHECKSUM_BITS = 32
HEADER = b"BZh9"
# A block holds 900,000 bytes before entropy coding, so it is never near this.
MAX_BLOCK_BYTES = 2 << 20
# The reader that lets go of the GIL is slow to start. A smaller block than this is done in about a millisecond.
MIN_BYTES_WITHOUT_GIL = 48 << 10

# Wherever in a byte a mark starts, it fills the next five. So of every fourth pair of bytes, one lies inside it.
STRIDE = 4
_PAIRS = np.zeros(1 << 16, np.bool_)
_PAIRS[[mark >> shift & 0xFFFF for mark in (BLOCK, END_OF_STREAM) for shift in range(8 * STRIDE)]] = True


@kernel
def _next_mark(data: Array, pairs: Array, bit: int) -> tuple[int, bool]:
    """The first mark at or after a bit position, or -1, and whether it starts a block."""
    for pair in range((bit >> 3) + 1, len(data) - 2, STRIDE):
        if not pairs[byte_at(data, pair) << 8 | byte_at(data, pair + 1)]:
            continue
        for at in range(max(pair - STRIDE, 0), min(pair, len(data) - 6)):
            window = 0
            for byte in data[at : at + 7]:
                window = window << 8 | signed(byte)
            for shift in range(8):
                mark = window >> (8 - shift) & (1 << MARK_BITS) - 1
                if at * 8 + shift >= bit and (mark == BLOCK or mark == END_OF_STREAM):  # noqa: SIM109
                    return at * 8 + shift, mark == BLOCK
    return -1, False


def _aligned(data: Array, start: int, stop: int) -> Array:
    """The bits from one mark to the end of the next, moved to the start of a byte."""
    shift = start & 7
    span = data[start >> 3 : (stop + MARK_BITS >> 3) + 1]
    # NumPy multiplies bytes many at a time, but shifts them left one by one.
    return span[:-1] * (1 << shift) | span[1:] >> (8 - shift) if shift else span


def _as_stream(block: Array, bits: int) -> bytes:
    """A file of this one block, whose CRC is then also the file's."""
    whole, spare = divmod(bits, 8)
    checksum = int.from_bytes(block[MARK_BITS // 8 : (MARK_BITS + CHECKSUM_BITS) // 8].tobytes())
    last_bits = int(block[whole]) >> (8 - spare)
    padding = -spare % 8
    ending = ((last_bits << MARK_BITS | END_OF_STREAM) << CHECKSUM_BITS | checksum) << padding
    return b"".join([HEADER, block[:whole].data, ending.to_bytes((spare + MARK_BITS + CHECKSUM_BITS + padding) // 8)])


def _decompress_quickly(stream: bytes, room: memoryview) -> bytes:
    """Empty for a block that fills `room`, is damaged, or is of the obsolete randomised kind."""
    # The library's public `open` holds the GIL or starts a pool of threads. So pyproject.toml bounds its version.
    if len(stream) < MIN_BYTES_WITHOUT_GIL:
        reader = indexed_bzip2._IndexedBzip2File(io.BytesIO(stream))
    else:
        reader = indexed_bzip2._IndexedBzip2FileParallel(io.BytesIO(stream), 1)
    with closing(reader):
        size = 0
        try:
            while size < len(room) and (more := reader.readinto(room[size:])):
                size += more
        except (ValueError, RuntimeError):
            return b""
    return bytes(room[:size]) if size < len(room) else b""


def _decompress(data: Array, start: int, stop: int, room: memoryview) -> bytes:
    """The block between two marks, checked against its own CRC. Empty if it does not end there.

    indexed_bzip2 is about four times as fast as libbz2, which has the last word on a block that it gives up.
    """
    aligned = _aligned(data, start, stop)
    if block := _decompress_quickly(_as_stream(aligned, stop - start), room):
        return block
    decompressor = bz2.BZ2Decompressor()
    parts = [decompressor.decompress(HEADER + aligned.tobytes())]
    while parts[-1]:
        parts.append(decompressor.decompress(b""))
    return b"".join(parts)


def blocks(file: io.BufferedIOBase, offset: int, reached: Callable[[int], bool]) -> Iterator[bytes | None]:
    """Decompress every block from a byte offset on, raising OSError for damage and EOFError for a cut.

    `reached` is told each block's offset beforehand. When it answers True, None is yielded first.
    """
    file.seek(offset)
    window = np.empty(MAX_BLOCK_BYTES * 3 // 2, np.uint8)
    room = np.empty(MAX_BLOCK_BYTES, np.uint8).data
    data = window[:0]
    bit = 0
    has_more = True
    expected = len(HEADER) * 8 if offset == 0 else None
    while True:
        if (kept := len(data) - (bit >> 3)) < MAX_BLOCK_BYTES and has_more:
            # One buffer serves throughout, since fresh memory costs a fault for every page.
            window.data[:kept] = data[bit >> 3 :].data
            data = window[: kept + file.readinto(window[kept:].data)]
            has_more = len(data) == len(window)
            offset = offset + (bit >> 3)
            bit = bit & 7
        start, is_block = _next_mark(data, _PAIRS, bit)
        if start < 0:
            return
        if expected not in (None, offset * 8 + start):
            raise OSError(f"the bzip2 data is broken before byte {offset + (start >> 3):,}")
        if not is_block:
            bit = start + MARK_BITS
            expected = (offset + (bit + CHECKSUM_BITS + 7 >> 3) + len(HEADER)) * 8
            continue
        if reached(offset + (start >> 3)):
            yield None
        # Once in 2^48 bits a block holds a mark by chance. It then yields nothing, and the next mark is tried.
        bit = start
        block = b""
        while not block:
            bit, _ = _next_mark(data, _PAIRS, bit + MARK_BITS)
            if bit < 0:
                raise EOFError
            block = _decompress(data, start, bit, room)
        expected = offset * 8 + bit
        yield block
