"""Turning the sitelinks of many Wikidata entities from JSON text into columns.

A *sitelink* names an entity's article on one wiki. An entity's sitelinks look like this, and are known to be
well-formed JSON:

    {"enwiki": {"site": "enwiki", "title": "Cat", "badges": []}, "frwiki": {...}}

An entity may have hundreds. Making a Python object of each site and title would take longer than all the rest of
loading Wikidata, so a kernel parses them. `Strings` is a column of UTF-8 strings, as `data` and `offsets`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import ascii_array, encode, hex_digit, starts_with

QUOTE = ord('"')
BACKSLASH = ord("\\")
COLON = ord(":")
BRACE_BIT = 0x20  # setting it turns a square bracket into a brace
MIN_SITELINK_BYTES = len('""{"title":""}')
_TITLE_KEY = ascii_array('"title"')
# For each byte, what it means after a backslash.
_UNESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)
# UTF-16 writes a code point above U+FFFF as a high and a low surrogate, which hold ten bits each.
FIRST_HIGH_SURROGATE = 0xD800
FIRST_LOW_SURROGATE = 0xDC00


@routine
def _code_unit(data: Array, position: int) -> int:
    r"""Return the UTF-16 code unit of the `\uXXXX` escape at `position`."""
    unit = 0
    for digit in data[position + 2 : position + 6]:
        unit = (unit << 4) | (hex_digit(digit) & 0xF)  # each digit gives four bits
    return unit


@routine
def _read_string(data: Array, position: int, out: Strings, row: int) -> int:
    """Decode the JSON string that opens at `position` into a row of `out`. Return the position of its closing quote."""
    position = position + 1
    out_end = out.offsets[row]
    while data[position] != QUOTE:
        if data[position] != BACKSLASH:
            out.data[out_end] = data[position]
            position = position + 1
            out_end = out_end + 1
        elif data[position + 1] != ord("u"):
            out.data[out_end] = _UNESCAPED[data[position + 1]]
            position = position + 2
            out_end = out_end + 1
        else:
            code_point = _code_unit(data, position)
            position = position + 6
            is_high_surrogate = FIRST_HIGH_SURROGATE <= code_point < FIRST_LOW_SURROGATE
            if is_high_surrogate and data[position] == BACKSLASH and data[position + 1] == ord("u"):
                high_bits = code_point - FIRST_HIGH_SURROGATE
                low_bits = _code_unit(data, position) & 0x3FF  # the ten bits that the low surrogate holds
                code_point = 0x10000 + (high_bits << 10 | low_bits)
                position = position + 6
            out_end = encode(code_point, out.data, out_end)
    out.offsets[row + 1] = out_end
    return position


@kernel
def _parse_sitelinks(json_texts: Strings, sites: Strings, titles: Strings, counts: Array) -> int:
    """Write a row of `sites` and `titles` for each sitelink, and the number of each entity's sitelinks to `counts`.

    Return the number of rows, or `-1 - i` if entity `i` has a sitelink that is not like `"site": {"title": "…"}`.
    """
    data = json_texts.data
    title_count = 0
    for entity in range(len(counts)):
        position = json_texts.offsets[entity]
        depth = 0  # 1 among the sites, and 2 among the fields of one sitelink
        first_row = title_count
        site_count = title_count  # this is one ahead of `title_count` while a site awaits its title
        follows_colon = key_is_title = False
        while position < json_texts.offsets[entity + 1]:
            byte = data[position]
            if byte == QUOTE:
                if depth == 1:
                    # This must be a site, and the site before it must have had a title.
                    if follows_colon or site_count > title_count:
                        return -1 - entity
                    position = _read_string(data, position, sites, title_count)
                    site_count = title_count + 1
                elif depth == 2 and follows_colon and key_is_title and site_count > title_count:
                    position = _read_string(data, position, titles, title_count)
                    title_count = title_count + 1
                elif site_count == first_row:
                    # No other string may come before the entity's first site.
                    return -1 - entity
                else:
                    # Skip any other string, but note whether it is the key "title".
                    key_is_title = not follows_colon and starts_with(data, _TITLE_KEY, position, len(data))
                    position += 1
                    while data[position] != QUOTE:
                        position += 2 if data[position] == BACKSLASH else 1
            elif byte > ord(" "):  # anything but whitespace
                # Without a branch, add 1 for "{" or "[", and subtract 1 for "}" or "]".
                depth += (byte | BRACE_BIT == ord("{")) - (byte | BRACE_BIT == ord("}"))
                follows_colon = byte == COLON
            position += 1
        if site_count > title_count:
            return -1 - entity
        counts[entity] = title_count - first_row
    return title_count


def sitelink_columns(ids: Sequence[str], json_texts: Sequence[bytes]) -> tuple[list[pa.Array], int]:
    """Return the columns QID, site and title, with a row for each sitelink, and the number of entities that have none.

    `json_texts` has the "sitelinks" of each entity in `ids`. Raises ValueError for a malformed sitelink.
    """
    # Viewing the bytes as strings skips the check for valid UTF-8, which is made on the results below.
    packed = strings.from_arrow(pa.array(json_texts, pa.large_binary()).view(pa.large_string()))
    max_rows = len(packed.data) // MIN_SITELINK_BYTES + 1
    sites = strings.allocate(max_rows, len(packed.data))
    titles = strings.allocate(max_rows, len(packed.data))
    counts = np.empty(len(ids), np.int64)
    row_count = _parse_sitelinks(packed, sites, titles, counts)
    if row_count < 0:
        bad_entity = -1 - row_count
        raise ValueError(f"a sitelink of {ids[bad_entity]} has no title")
    columns = [strings.to_arrow(column, row_count) for column in (sites, titles)]
    for column in columns:
        column.validate(full=True)  # refuses invalid UTF-8
    entity_of_row = np.repeat(np.arange(len(ids)), counts)
    qids = pa.array([qid.upper() for qid in ids], pa.large_string()).take(entity_of_row)
    return [qids, *columns], int((counts == 0).sum())
