"""Link targets, normalised as MediaWiki does."""

import numpy as np

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import ascii_array, byte_at, copy, decode, encode, find, hex_digit, is_valid, starts_with
from mboe_pipeline.wikitext.html import entity
from mboe_pipeline.wikitext.names import ABSENT, FILE_TYPE, PREFIX, Names, look_up
from mboe_pipeline.wikitext.page import HOLE, byte_set, is_alphanumeric, trimmed
from mboe_pipeline.wikitext.syntax import (
    ARTICLE,
    CATEGORY,
    COMPUTED,
    FILE,
    INTERWIKI,
    INVALID,
    LANGUAGE,
    LOCAL,
    NAMESPACE,
    SAME_PAGE,
)

MAX_TITLE_BYTES = 255
ILLEGAL = byte_set(b"<>[]{}|" + bytes(range(32)))
SUSPECT = byte_set(b"<>[]{}|%&~.\x7f\xef" + bytes(range(32)))
PLAIN = byte_set(bytes(byte for byte in range(128) if byte not in b" _&"))
TILDES = ascii_array("~~~")


@routine
def percent_escape(data: Array, at: int, stop: int) -> int:
    """The byte that `%XX` stands for, or -1."""
    if data[at] != ord("%") or at + 2 >= stop or hex_digit(data[at + 1]) < 0 or hex_digit(data[at + 2]) < 0:
        return -1
    return hex_digit(data[at + 1]) * 16 + hex_digit(data[at + 2])


@routine
def is_title_space(point: int) -> bool:
    if point < 0x80:
        return point == 32 or point == ord("_")
    return point in (0xA0, 0x1680, 0x180E, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000) or 0x2000 <= point <= 0x200A


@routine
def clean(names: Names, data: Array, start: int, stop: int, out: Array) -> int:
    """Decode %XX and entities, drop direction marks and collapse spaces. The length written, or -1 for bad UTF-8."""
    if find(data, ord("%"), start, stop) < stop:
        first = last = len(out) - (stop - start)
        while start < stop:
            byte = percent_escape(data, start, stop)
            out[last] = data[start] if byte < 0 else byte
            start = start + (1 if byte < 0 else 3)
            last = last + 1
        if not is_valid(out, first, last):
            return -1
        data = out
        start = first
        stop = last
    end = 0
    while start < stop:
        byte = byte_at(data, start)
        if PLAIN[byte]:
            out[np.uint64(end)] = byte
            start = start + 1
            end = end + 1
            continue
        points, after = entity(names, data, start, stop) if data[start] == ord("&") else (ABSENT, start)
        if points == ABSENT:
            points, after = decode(data, start)
        point = points & 0xFFFFFFFF
        start = after
        if is_title_space(point):
            if end and out[end - 1] != 32:
                end = encode(32, out, end)
        elif not (0x200E <= point <= 0x200F or 0x202A <= point <= 0x202E):
            end = encode(point, out, end)
        if points >> 32:
            end = encode(points >> 32, out, end)
    return end


@routine
def verdict(title: Array, start: int, stop: int) -> int:
    """ARTICLE if MediaWiki accepts the title, COMPUTED if a template made part of it, else INVALID."""
    if title[start] == ord(":") or stop - start > MAX_TITLE_BYTES:
        return INVALID
    for at in range(start, stop):
        byte = byte_at(title, at)
        if not SUSPECT[byte]:
            continue
        if byte == HOLE:
            return COMPUTED
        after = at + 1
        if byte == ord("&"):
            while after < stop and (is_alphanumeric(title[after]) or title[after] >= 0x80):
                after += 1
            bad = at + 1 < after < stop and title[after] == ord(";")
        elif byte == ord("."):
            after += after < stop and title[after] == ord(".")
            bad = (at == start or title[at - 1] == ord("/")) and (after == stop or title[after] == ord("/"))
        else:
            bad = ILLEGAL[byte] or percent_escape(title, at, stop) >= 0 or starts_with(title, TILDES, at, stop)
        if bad or decode(title, at)[0] == 0xFFFD:
            return INVALID
    return ARTICLE


@routine
def names_a_file(names: Names, title: Array, start: int, stop: int) -> bool:
    dot = stop - 1
    while dot > start and title[dot] != ord("."):
        dot -= 1
    return dot > start and look_up(names, FILE_TYPE, title, dot + 1, stop) != ABSENT


@routine
def parse_title(names: Names, data: Array, start: int, stop: int, out: Array) -> tuple[int, int, int]:
    """What a target leads to, and for an article or a category the span of its name in `out`, before capitalisation.

    A leading colon turns a file, category or language link into an ordinary link to that namespace or wiki.
    """
    end = clean(names, data, start, stop, out)
    if end < 0:
        return INVALID, 0, 0
    at = 0
    inline = end > 0 and out[0] == ord(":")
    at += inline
    while True:
        colon = find(out, ord(":"), at, end)
        kind = look_up(names, PREFIX, out, at, colon) if colon < end else ABSENT
        if kind != LOCAL:
            break
        at = colon + 1
        inline = True
    if kind == ABSENT and colon < end and names_a_file(names, out, colon + 1, end):
        # The wiki's settings may lack an alias of its file namespace.
        kind = FILE
    if kind != ABSENT:
        if inline:
            kind = INTERWIKI if kind == LANGUAGE else NAMESPACE if kind in (FILE, CATEGORY) else kind
        if kind != CATEGORY:
            return kind, 0, 0
        first, last = trimmed(out, colon + 1, find(out, ord("#"), colon, end))
        return kind, first, last if first < last and verdict(out, first, last) == ARTICLE else first
    fragment = find(out, ord("#"), at, end)
    first, last = trimmed(out, at, fragment) if find(out, 10, at, fragment) == fragment else (at, fragment)
    if first == last:
        return SAME_PAGE if fragment < end else NAMESPACE if at > 1 else INVALID, 0, 0
    return verdict(out, first, last), first, last


@routine
def write_title(initials: Array, title: Array, start: int, stop: int, out: Array, at: int) -> int:
    point, rest = decode(title, start)
    return copy(title, rest, stop, out, encode(initials[point] if point < len(initials) else point, out, at))
