"""Searching, copying and decoding UTF-8 inside numba kernels.

`data` and `out` are contiguous uint8 arrays, and positions count bytes. Spans are half-open, and a failed search
returns `stop`. A `point` is a Unicode code point.

In UTF-8, a character's lead byte gives its size: 0xxxxxxx has one byte, 110xxxxx two, 1110xxxx three and 11110xxx four.
Each continuation byte is 10xxxxxx, and carries six more bits.
"""

import numpy as np
from numba import types

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine

MAX_CODE_POINT = 0x10FFFF
FIRST_SURROGATE = 0xD800
LAST_SURROGATE = 0xDFFF
ASCII_SPACE = ord(" ")
LINE_FEED = ord("\n")
LOWER_CASE_BIT = 0x20  # setting this bit makes an ASCII letter lower case
_LOWEST_BITS = np.uint64(0x0101010101010101)  # of eight bytes

# The C library's functions. Their pointers are passed as integers.
_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.int32, types.intp))
_memmove = types.ExternalFunction("memmove", types.intp(types.intp, types.intp, types.intp))


def ascii_array(text: str) -> Array:
    """Return ASCII text as a uint8 array, a constant that kernels can search for or compare with."""
    return np.frombuffer(text.encode("ascii"), np.uint8)


@inlined
def byte_at(data: Array, position: int) -> int:
    """Return `data[position]` as an int64. The unsigned index spares numba its test for a negative one."""
    return signed(data[np.uint64(position)])


@inlined
def find(data: Array, byte: int, start: int, stop: int) -> int:
    """Return the position of the first `byte` in `data[start:stop]`, or `stop` if there is none."""
    if start >= stop:
        return stop
    if start < 0 or stop > len(data):
        raise IndexError("search outside the buffer")
    data_address = np.intp(data.ctypes.data)
    found_address: int = _memchr(data_address + start, np.int32(byte), stop - start)
    return int(found_address - data_address) if found_address else stop


@inlined
def starts_with(data: Array, word: Array, start: int, stop: int) -> bool:
    """Return whether `data[start:stop]` begins with the bytes of `word`."""
    if start + len(word) > stop:
        return False
    matched = 0
    while matched < len(word) and byte_at(data, start + matched) == word[matched]:
        matched += 1
    return matched == len(word)


@routine
def find_word(data: Array, word: Array, start: int, stop: int) -> int:
    """Return where the bytes of `word` first occur in `data[start:stop]`, or `stop`. Word boundaries are ignored."""
    position = find(data, word[0], start, stop)
    while position < stop and not starts_with(data, word, position, stop):
        position = find(data, word[0], position + 1, stop)
    return position


@inlined
def copy(data: Array, start: int, stop: int, out: Array, position: int) -> int:
    """Copy `data[start:stop]` to `out[position:]`, and return the position after it in `out`. The two may overlap."""
    if start >= stop:
        return position
    if start < 0 or stop > len(data) or position < 0 or position + stop - start > len(out):
        raise IndexError("copy outside the buffer")
    _memmove(np.intp(out.ctypes.data) + position, np.intp(data.ctypes.data) + start, stop - start)
    return position + stop - start


@inlined
def decode(data: Array, position: int) -> tuple[int, int]:
    """Return the code point that starts at `position` in valid UTF-8, and the position after it."""
    lead = byte_at(data, position)
    # The lead byte is below 0x80, 0xE0 or 0xF0 for one, two or three bytes. Each mask keeps a byte's payload bits.
    if lead < 0x80:
        return lead, position + 1
    second = byte_at(data, position + 1) & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, position + 2
    third = byte_at(data, position + 2) & 0x3F
    if lead < 0xF0:
        return (lead & 0xF) << 12 | second << 6 | third, position + 3
    fourth = byte_at(data, position + 3) & 0x3F
    return (lead & 7) << 18 | second << 12 | third << 6 | fourth, position + 4


@inlined
def character_before(data: Array, position: int) -> int:
    """Return the start of the character that ends just before `position`, by stepping back over continuation bytes."""
    position -= 1
    while byte_at(data, position) & 0xC0 == 0x80:
        position -= 1
    return position


@inlined
def eight_bytes_at(data: Array, position: int) -> np.uint64:
    """Return eight bytes as a little-endian integer. LLVM makes one load of this."""
    word = np.uint64(0)
    for byte in range(8):
        word |= np.uint64(data[np.uint64(position) + np.uint64(byte)]) << np.uint64(8 * byte)
    return word


@inlined
def character_count(data: Array, start: int, stop: int) -> int:
    """Return the number of characters in `data[start:stop]`, which is that of its bytes other than continuations."""
    count = max(stop - start, 0)
    while start + 8 <= stop:
        word = eight_bytes_at(data, start)
        # This has the lowest bit of each byte 10xxxxxx set, and the product adds those up in its top byte.
        continuations = word >> np.uint64(7) & ~(word >> np.uint64(6)) & _LOWEST_BITS
        count -= signed(continuations * _LOWEST_BITS >> np.uint64(56))
        start += 8
    for position in range(start, stop):
        count -= byte_at(data, position) & 0xC0 == 0x80
    return count


@inlined
def encode(point: int, out: Array, position: int) -> int:
    """Write a code point as UTF-8 at `out[position:]`, and return the position after it."""
    if point < 0x80:
        out[position] = point
        return position + 1
    if point < 0x800:
        size = 2
    elif point < 0x10000:
        size = 3
    else:
        size = 4
    # Fill the continuation bytes from the last, six bits at a time. The bits that remain go in the lead byte.
    for continuation in range(size - 1, 0, -1):
        out[position + continuation] = 0x80 | (point & 0x3F)
        point >>= 6
    lead_prefix = (0xF00 >> size) & 0xFF  # a byte whose top `size` bits are set
    out[position] = lead_prefix | point
    return position + size


@routine
def is_valid(data: Array, start: int, stop: int) -> bool:
    """Return whether `data[start:stop]` is valid UTF-8, by the same rules as Python's decoder."""
    position = start
    while position < stop:
        lead = data[position]
        if lead < 0x80:
            position += 1
            continue
        if lead < 0xE0:
            size = 2
        elif lead < 0xF0:
            size = 3
        else:
            size = 4
        # A lead below 0xC2 is a continuation byte or starts an overlong form, and one above 0xF4 lies past Unicode.
        if lead < 0xC2 or lead > 0xF4 or position + size > stop:
            return False
        for continuation in range(1, size):
            if data[position + continuation] & 0xC0 != 0x80:
                return False
        point, position = decode(data, position)
        # Refuse overlong forms, surrogates, and code points past the end of Unicode.
        if size == 3 and (point < 0x800 or FIRST_SURROGATE <= point <= LAST_SURROGATE):
            return False
        if size == 4 and not 0x10000 <= point <= MAX_CODE_POINT:
            return False
    return True


@routine
def hex_digit(byte: int) -> int:
    """Return the value of an ASCII hexadecimal digit in either case, or -1 if the byte is not one."""
    if ord("0") <= byte <= ord("9"):
        return byte - ord("0")
    lower = byte | LOWER_CASE_BIT
    return lower - ord("a") + 10 if ord("a") <= lower <= ord("f") else -1


@routine
def numeric_reference(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Parse a numeric character reference, such as `&#233;` or `&#xE9;`. The caller has seen the `&#` at `start`.

    Return the code point and the position after the semicolon, or `(-1, start)` if the reference is not valid.
    """
    is_hexadecimal = start + 2 < stop and (data[start + 2] | LOWER_CASE_BIT) == ord("x")
    base = 16 if is_hexadecimal else 10
    first_digit = start + 3 if is_hexadecimal else start + 2
    position = first_digit
    point = 0
    # Stopping once the value is past Unicode keeps a long run of digits from overflowing.
    while position < stop and point <= MAX_CODE_POINT and 0 <= hex_digit(data[position]) < base:
        point = point * base + hex_digit(data[position])
        position += 1
    if position == first_digit or position >= stop or data[position] != ord(";"):
        return -1, start
    if point > MAX_CODE_POINT or FIRST_SURROGATE <= point <= LAST_SURROGATE:
        return -1, start
    return point, position + 1
