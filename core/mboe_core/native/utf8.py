"""Searching, copying and decoding bytes inside kernels. Spans are half-open, and a failed search returns `stop`."""

import numpy as np
from numba import types

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine

_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.int32, types.intp))
_memmove = types.ExternalFunction("memmove", types.intp(types.intp, types.intp, types.intp))


def ascii_array(text: str) -> Array:
    """A constant that kernels can compare with."""
    return np.frombuffer(text.encode("ascii"), np.uint8)


@inlined
def byte_at(data: Array, at: int) -> int:
    """`data[at]`, without the steps that would let a negative position count from the end."""
    return signed(data[np.uint64(at)])


@inlined
def find(data: Array, byte: int, start: int, stop: int) -> int:
    if start >= stop:
        return stop
    if start < 0 or stop > len(data):
        raise IndexError("search outside the buffer")
    base = np.intp(data.ctypes.data)
    found: int = _memchr(base + start, np.int32(byte), stop - start)
    return int(found - base) if found else stop


@inlined
def starts_with(data: Array, word: Array, start: int, stop: int) -> bool:
    if start + len(word) > stop:
        return False
    matched = 0
    while matched < len(word) and byte_at(data, start + matched) == word[matched]:
        matched += 1
    return matched == len(word)


@routine
def find_word(data: Array, word: Array, start: int, stop: int) -> int:
    at = find(data, word[0], start, stop)
    while at < stop and not starts_with(data, word, at, stop):
        at = find(data, word[0], at + 1, stop)
    return at


@inlined
def copy(data: Array, start: int, stop: int, out: Array, at: int) -> int:
    """Copy a span to `out[at:]`, which may overlap it, and return where it ends there."""
    if start >= stop:
        return at
    if start < 0 or stop > len(data) or at < 0 or at + stop - start > len(out):
        raise IndexError("copy outside the buffer")
    _memmove(np.intp(out.ctypes.data) + at, np.intp(data.ctypes.data) + start, stop - start)
    return at + stop - start


@inlined
def decode(data: Array, at: int) -> tuple[int, int]:
    """The code point at a position in valid UTF-8, and the position after it."""
    lead = byte_at(data, at)
    if lead < 0x80:
        return lead, at + 1
    second = byte_at(data, at + 1) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    third = byte_at(data, at + 2) & 0x3F
    if lead < 0xF0:
        return (lead & 0xF) << 12 | second << 6 | third, at + 3
    return (lead & 7) << 18 | second << 12 | third << 6 | byte_at(data, at + 3) & 0x3F, at + 4


@inlined
def character_before(data: Array, at: int) -> int:
    """Where the character that ends at this position starts."""
    at -= 1
    while byte_at(data, at) & 0xC0 == 0x80:
        at -= 1
    return at


@inlined
def encode(point: int, out: Array, at: int) -> int:
    if point < 0x80:
        out[at] = point
        return at + 1
    size = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    for k in range(size - 1, 0, -1):
        out[at + k] = 0x80 | point & 0x3F
        point >>= 6
    out[at] = (0xF00 >> size) & 0xFF | point
    return at + size


@routine
def is_valid(data: Array, start: int, stop: int) -> bool:
    """Whether Python would decode the span as UTF-8."""
    at = start
    while at < stop:
        lead = data[at]
        if lead < 0x80:
            at += 1
            continue
        size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
        if lead < 0xC2 or lead > 0xF4 or at + size > stop:
            return False
        for k in range(1, size):
            if data[at + k] & 0xC0 != 0x80:
                return False
        point, at = decode(data, at)
        if (size == 3 and (point < 0x800 or 0xD800 <= point < 0xE000)) or (size == 4 and not 0xFFFF < point < 0x110000):
            return False
    return True


@routine
def hex_digit(byte: int) -> int:
    """The value of a hexadecimal digit, or -1."""
    if ord("0") <= byte <= ord("9"):
        return byte - ord("0")
    return (byte | 32) - ord("a") + 10 if ord("a") <= byte | 32 <= ord("f") else -1


@routine
def numeric_reference(data: Array, start: int, stop: int) -> tuple[int, int]:
    """The code point of `&#233;` or `&#xE9;` at `start` and the position after it, or -1 if it is no such thing."""
    base, first = (16, start + 3) if start + 2 < stop and data[start + 2] | 32 == ord("x") else (10, start + 2)
    at = first
    point = 0
    while at < stop and point < 0x110000 and 0 <= hex_digit(data[at]) < base:
        point = point * base + hex_digit(data[at])
        at += 1
    if at == first or at >= stop or data[at] != ord(";") or point >= 0x110000 or 0xD800 <= point < 0xE000:
        return -1, start
    return point, at + 1
