"""Classifying the target of a wikilink, and normalising it into a title, as MediaWiki does.

A target's *kind* is one of the constants of `syntax.py`, such as ARTICLE, CATEGORY or INVALID. Its *prefix* is what
stands before a colon, as in "Category:Cats" or "fr:Chat", and its *fragment* is what follows a "#". All arrays hold
UTF-8, in which the byte HOLE marks where the preprocessor removed something, such as an unknown template. `find`
returns the end of its span if the byte is not there.

`names` is the table of known names. In it, `look_up` gives the kind of target for a PREFIX, and ABSENT for an unknown
name. `decode` reads one code point and `encode` writes one, and both return the position after it.
"""

import numpy as np

from mboe_core.native.jit import Array, routine
from mboe_core.native.name_table import ABSENT, NameTable, look_up
from mboe_core.native.utf8 import ascii_array, byte_at, copy, decode, encode, find, hex_digit, is_valid, starts_with
from mboe_pipeline.wikitext.html import parse_entity
from mboe_pipeline.wikitext.names import FILE_TYPE, PREFIX
from mboe_pipeline.wikitext.page import FIRST_NON_ASCII, HOLE, NEWLINE, SPACE, byte_set, is_alphanumeric, trimmed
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
REPLACEMENT_CHARACTER = 0xFFFD
ILLEGAL = byte_set(b"<>[]{}|" + bytes(range(32)))
# The bytes at which `check_title` may find a fault. 0x7F is HOLE, and 0xEF begins the replacement character.
SUSPECT = byte_set(b"<>[]{}|%&~.\x7f\xef" + bytes(range(32)))
# The bytes that `decode_target` copies unchanged.
PLAIN = byte_set(bytes(byte for byte in range(128) if byte not in b" _&"))
TILDES = ascii_array("~~~")


@routine
def percent_escape(data: Array, start: int, stop: int) -> int:
    """Return the byte that the `%XX` at `start` stands for, or -1 if there is no such escape."""
    if data[start] != ord("%") or start + 2 >= stop or hex_digit(data[start + 1]) < 0 or hex_digit(data[start + 2]) < 0:
        return -1
    return hex_digit(data[start + 1]) * 16 + hex_digit(data[start + 2])


@routine
def is_title_space(code_point: int) -> bool:
    """Return whether MediaWiki reads a character in a title as a space: "_", or one of Unicode's spaces."""
    if code_point < FIRST_NON_ASCII:
        return code_point == SPACE or code_point == ord("_")
    return (
        code_point in (0xA0, 0x1680, 0x180E, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000) or 0x2000 <= code_point <= 0x200A
    )


@routine
def decode_target(names: NameTable, data: Array, start: int, stop: int, out: Array) -> int:
    """Copy a target to the start of `out`, decoding %XX and entities, dropping direction marks and collapsing spaces.

    Return the length written, or -1 if the %XX escapes do not make valid UTF-8. `out` must have room for the result
    and a copy of the target side by side, so that writing the one never overwrites the other.
    """
    # If there may be escapes, first decode them into the far end of `out`, and then read from there.
    if find(data, ord("%"), start, stop) < stop:
        unescaped_start = unescaped_stop = len(out) - (stop - start)
        while start < stop:
            byte = percent_escape(data, start, stop)
            out[unescaped_stop] = data[start] if byte < 0 else byte
            start = start + (1 if byte < 0 else 3)
            unescaped_stop = unescaped_stop + 1
        if not is_valid(out, unescaped_start, unescaped_stop):
            return -1
        data = out
        start = unescaped_start
        stop = unescaped_stop

    length = 0
    while start < stop:
        byte = byte_at(data, start)
        if PLAIN[byte]:
            out[np.uint64(length)] = byte  # an unsigned index spares numba its test for a negative one
            start = start + 1
            length = length + 1
            continue
        # An entity has one code point in the low 32 bits, and rarely a second in the high ones.
        code_points, end = parse_entity(names, data, start, stop) if data[start] == ord("&") else (ABSENT, start)
        if code_points == ABSENT:
            code_points, end = decode(data, start)
        code_point = code_points & 0xFFFFFFFF
        start = end
        if is_title_space(code_point):
            if length and out[length - 1] != SPACE:
                length = encode(SPACE, out, length)
        elif not (0x200E <= code_point <= 0x200F or 0x202A <= code_point <= 0x202E):  # the marks of text direction
            length = encode(code_point, out, length)
        if code_points >> 32:
            length = encode(code_points >> 32, out, length)
    return length


@routine
def check_title(title: Array, start: int, stop: int) -> int:
    """Return ARTICLE if MediaWiki accepts a decoded title, COMPUTED if a template made part of it, or else INVALID."""
    if title[start] == ord(":") or stop - start > MAX_TITLE_BYTES:
        return INVALID
    for i in range(start, stop):
        byte = byte_at(title, i)
        if not SUSPECT[byte]:
            continue
        if byte == HOLE:
            return COMPUTED
        end = i + 1
        if byte == ord("&"):
            # Nothing that looks like an entity may be left.
            while end < stop and (is_alphanumeric(title[end]) or title[end] >= FIRST_NON_ASCII):
                end += 1
            is_illegal = i + 1 < end < stop and title[end] == ord(";")
        elif byte == ord("."):
            # No part between slashes may be "." or "..", which a browser would read as a relative path.
            end += end < stop and title[end] == ord(".")  # past a second dot, if there is one
            is_illegal = (i == start or title[i - 1] == ord("/")) and (end == stop or title[end] == ord("/"))
        else:
            # A forbidden character, a %XX that is left after decoding, or the "~~~" of a signature.
            is_illegal = ILLEGAL[byte] or percent_escape(title, i, stop) >= 0 or starts_with(title, TILDES, i, stop)
        if is_illegal or decode(title, i)[0] == REPLACEMENT_CHARACTER:
            return INVALID
    return ARTICLE


@routine
def has_file_extension(names: NameTable, title: Array, start: int, stop: int) -> bool:
    """Return whether a title ends in the extension of a media file, such as ".jpg"."""
    dot = stop - 1
    while dot > start and title[dot] != ord("."):
        dot -= 1
    return dot > start and look_up(names, FILE_TYPE, title, dot + 1, stop) != ABSENT


@routine
def parse_title(names: NameTable, data: Array, start: int, stop: int, out: Array) -> tuple[int, int, int]:
    """Decode the target `data[start:stop]` into `out`. Return its kind, and the start and stop of its name in `out`.

    The span has a meaning only for an article or a category, and is empty for a category whose name is invalid. The
    name has no prefix or fragment, and is not yet capitalised.

    A leading colon turns a file, category or interlanguage link into an ordinary link to that namespace or wiki.
    """
    end = decode_target(names, data, start, stop, out)
    if end < 0:
        return INVALID, 0, 0

    # Skip a leading colon, and any prefixes by which the wiki names itself, which have the same effect.
    position = 0
    is_ordinary_link = end > 0 and out[0] == ord(":")
    position += is_ordinary_link  # by 1 or 0
    while True:
        colon = find(out, ord(":"), position, end)
        kind = look_up(names, PREFIX, out, position, colon) if colon < end else ABSENT
        if kind != LOCAL:  # LOCAL is the wiki's own prefix, such as "en:" on the English one
            break
        position = colon + 1
        is_ordinary_link = True

    if kind == ABSENT and colon < end and has_file_extension(names, out, colon + 1, end):
        # An unknown prefix before a name such as "Cat.jpg" is taken for an alias of "File" that the settings lack.
        kind = FILE
    if kind != ABSENT:
        if is_ordinary_link and kind == LANGUAGE:
            kind = INTERWIKI
        elif is_ordinary_link and kind in (FILE, CATEGORY):
            kind = NAMESPACE
        if kind != CATEGORY:
            return kind, 0, 0
        name_start, name_stop = trimmed(out, colon + 1, find(out, ord("#"), colon, end))
        is_valid_name = name_start < name_stop and check_title(out, name_start, name_stop) == ARTICLE
        return kind, name_start, name_stop if is_valid_name else name_start

    # There is no known prefix. A newline is not trimmed away, because it must make the title invalid.
    fragment = find(out, ord("#"), position, end)
    has_newline = find(out, NEWLINE, position, fragment) != fragment
    name_start, name_stop = (position, fragment) if has_newline else trimmed(out, position, fragment)
    if name_start == name_stop:
        if fragment < end:
            return SAME_PAGE, 0, 0
        # The wiki's own prefix with no name, as in [[en:]], is a valid link, but not to an article. Without such a
        # prefix, at most a leading colon was skipped.
        return NAMESPACE if position > 1 else INVALID, 0, 0
    return check_title(out, name_start, name_stop), name_start, name_stop


@routine
def write_title(initials: Array, title: Array, start: int, stop: int, out: Array, out_start: int) -> int:
    """Copy `title[start:stop]` to `out[out_start:]` with its first letter capitalised, and return its end in `out`.

    `initials` maps each code point to what it becomes as a first letter on this wiki.
    """
    first_letter, rest_start = decode(title, start)
    initial = initials[first_letter] if first_letter < len(initials) else first_letter
    return copy(title, rest_start, stop, out, encode(initial, out, out_start))
