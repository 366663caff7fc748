"""Reading a bzip2 file from any offset, so that several workers can share it without an index.

A bzip2 file has one or many *streams*. A stream is a 4-byte header, a series of *blocks* that decompress independently,
and an ending. Each block begins with a 48-bit *mark* and the block's 32-bit CRC. The ending is another mark and the
stream's CRC, padded to a whole byte. Nothing else is aligned to bytes, so marks are searched for at every bit position.
Bits are counted from the most significant one of the first byte, so `bit >> 3` is a byte and `bit & 7` a place in it.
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

# The two marks.
BLOCK = 0x314159265359
END_OF_STREAM = 0x177245385090
MARK_BITS = 48
MARK_MASK = (1 << MARK_BITS) - 1
CHECKSUM_BITS = 32
HEADER = b"BZh9"  # the 9 declares the largest block size, so this header suits a block from any stream
# A block holds at most 900,000 bytes before entropy coding, so a compressed block is never near this size.
MAX_BLOCK_BYTES = 2 << 20
# The reader that releases the GIL is slow to start. A smaller block than this is done in about a millisecond.
MIN_BYTES_WITHOUT_GIL = 48 << 10

# Wherever in a byte a mark starts, it fills the next five bytes. So if we sample a pair of bytes at every fourth byte,
# one of the pairs lies inside the mark. `_PAIRS` says which 16-bit values such a pair can have.
STRIDE = 4
_PAIRS = np.zeros(1 << 16, np.bool_)
_PAIRS[[(mark >> shift) & 0xFFFF for mark in (BLOCK, END_OF_STREAM) for shift in range(8 * STRIDE)]] = True


@kernel
def _next_mark(data: Array, pairs: Array, start_bit: int) -> tuple[int, bool]:
    """Return the bit position of the first mark at or after `start_bit`, or -1, and whether that mark starts a block.

    `pairs` is the filter `_PAIRS`, which rules out nearly every position cheaply.
    """
    for pair_start in range((start_bit >> 3) + 1, len(data) - 2, STRIDE):
        if not pairs[byte_at(data, pair_start) << 8 | byte_at(data, pair_start + 1)]:
            continue
        # A mark may start in one of the four bytes before the pair. Seven bytes hold it at any of the eight shifts.
        for first_byte in range(max(pair_start - STRIDE, 0), min(pair_start, len(data) - 6)):
            seven_bytes = 0
            for byte in data[first_byte : first_byte + 7]:
                seven_bytes = seven_bytes << 8 | signed(byte)  # `signed` casts to int64
            for shift in range(8):
                bits = (seven_bytes >> (8 - shift)) & MARK_MASK
                if first_byte * 8 + shift >= start_bit and (bits == BLOCK or bits == END_OF_STREAM):  # noqa: SIM109
                    return first_byte * 8 + shift, bits == BLOCK
    return -1, False


def _byte_aligned(data: Array, start_bit: int, stop_bit: int) -> Array:
    """Return the bits from the mark at `start_bit` through the mark at `stop_bit`, shifted to start on a whole byte."""
    shift = start_bit & 7
    last_byte = (stop_bit + MARK_BITS) >> 3
    span = data[start_bit >> 3 : last_byte + 1]
    if not shift:
        return span
    # The product is a left shift. NumPy multiplies bytes many at a time, but shifts them left one by one.
    shifted: Array = span[:-1] * (1 << shift) | span[1:] >> (8 - shift)
    return shifted


def _as_stream(block: Array, bit_count: int) -> bytes:
    """Return a whole bzip2 file that holds only one block, which is the first `bit_count` bits of `block`."""
    whole_bytes, spare_bit_count = divmod(bit_count, 8)
    # With only one block, the stream's CRC is that of the block.
    checksum = int.from_bytes(block[MARK_BITS // 8 : (MARK_BITS + CHECKSUM_BITS) // 8].tobytes())
    # The ending is built as one integer: the block's spare bits, the mark, the CRC, and zeros up to a whole byte.
    padding = -spare_bit_count % 8
    ending = int(block[whole_bytes]) >> (8 - spare_bit_count)
    ending = ending << MARK_BITS | END_OF_STREAM
    ending = ending << CHECKSUM_BITS | checksum
    ending <<= padding
    ending_bytes = (spare_bit_count + MARK_BITS + CHECKSUM_BITS + padding) // 8
    return b"".join([HEADER, block[:whole_bytes].data, ending.to_bytes(ending_bytes)])


def _decompress_quickly(stream: bytes, scratch: memoryview) -> bytes:
    """Decompress a bzip2 file of one block with indexed_bzip2, by way of the buffer `scratch`.

    Return no bytes if the block fills `scratch`, is damaged, or is of the obsolete randomised kind.
    """
    # The library's public `open` either holds the GIL or starts a pool of threads. So we use its private classes, and
    # pyproject.toml bounds its version.
    if len(stream) < MIN_BYTES_WITHOUT_GIL:
        # This reader holds the GIL, but starts quickly.
        reader = indexed_bzip2._IndexedBzip2File(io.BytesIO(stream))
    else:
        # This reader releases the GIL. The 1 is its number of threads.
        reader = indexed_bzip2._IndexedBzip2FileParallel(io.BytesIO(stream), 1)
    with closing(reader):
        size = 0
        try:
            while size < len(scratch):
                bytes_read = reader.readinto(scratch[size:])
                if not bytes_read:
                    break
                size += bytes_read
        except (ValueError, RuntimeError):
            return b""
    return bytes(scratch[:size]) if size < len(scratch) else b""


def _decompress(data: Array, start_bit: int, stop_bit: int, scratch: memoryview) -> bytes:
    """Decompress the block between two marks, and check its CRC. Return no bytes if the block runs past the second.

    indexed_bzip2 is about four times as fast as libbz2, so it is tried first. If it gives up, libbz2 either decodes the
    block or raises OSError for damage.
    """
    aligned = _byte_aligned(data, start_bit, stop_bit)
    if block := _decompress_quickly(_as_stream(aligned, stop_bit - start_bit), scratch):
        return block
    # libbz2 gets no ending. If the block is incomplete, it therefore waits for more input, and gives no output.
    decompressor = bz2.BZ2Decompressor()
    parts = [decompressor.decompress(HEADER + aligned.tobytes())]
    while parts[-1]:  # collect the output that the decompressor still holds
        parts.append(decompressor.decompress(b""))
    return b"".join(parts)


def blocks(file: io.BufferedIOBase, offset: int, reached: Callable[[int], bool]) -> Iterator[bytes | None]:
    """Yield each decompressed block that starts at or after a byte offset, up to the end of the file.

    `reached` is called with each block's byte offset. If it returns True, None is yielded before that block, which is
    how a caller learns where its share of the file ends. Raises OSError for damage, and EOFError for a cut-off block.
    """
    file.seek(offset)
    # One buffer of each kind serves throughout, since fresh memory costs a fault for every page.
    window = np.empty(MAX_BLOCK_BYTES * 3 // 2, np.uint8)
    scratch = np.empty(MAX_BLOCK_BYTES, np.uint8).data
    data = window[:0]  # the filled part of the window, which holds the file from the byte `offset` on
    bit = 0  # how far `data` has been read
    has_more = True
    # The bit of the file at which the next mark must be. This is not known at first, if we start in the middle.
    expected_mark = len(HEADER) * 8 if offset == 0 else None
    while True:
        # Slide the window and refill it, unless a whole block is sure to be in it.
        unread_bytes = len(data) - (bit >> 3)
        if unread_bytes < MAX_BLOCK_BYTES and has_more:
            window.data[:unread_bytes] = data[bit >> 3 :].data
            data = window[: unread_bytes + file.readinto(window[unread_bytes:].data)]
            has_more = len(data) == len(window)
            offset = offset + (bit >> 3)
            bit = bit & 7

        mark, is_block = _next_mark(data, _PAIRS, bit)
        if mark < 0:  # no mark is left
            return
        if expected_mark not in (None, offset * 8 + mark):
            raise OSError(f"the bzip2 data is broken before byte {offset + (mark >> 3):,}")
        if not is_block:
            # A stream ends here. Any next mark comes after its CRC, its padding, and the next stream's header.
            bit = mark + MARK_BITS
            stream_end = offset + ((bit + CHECKSUM_BITS + 7) >> 3)  # rounded up to a whole byte
            expected_mark = (stream_end + len(HEADER)) * 8
            continue

        if reached(offset + (mark >> 3)):
            yield None
        # The block ends at the next mark. But once in 2^48 bits, a block holds a mark by chance. It then decompresses
        # to nothing, and the mark after that is tried.
        bit = mark
        block = b""
        while not block:
            bit, _ = _next_mark(data, _PAIRS, bit + MARK_BITS)
            if bit < 0:
                raise EOFError
            block = _decompress(data, mark, bit, scratch)
        expected_mark = offset * 8 + bit
        yield block
