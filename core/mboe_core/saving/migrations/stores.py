"""Older stores, which are upgraded in memory: they are large, shared by builds and fits, and may have no tables.

They have no checksums, and the matcher checks no bounds. So everything that it takes as a position is checked here.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_core.mapped import Array

Arrays = dict[str, Array]

_BLOCK = 1 << 20
# What formats 1 and 2 had of the matcher's constants.
_CHARACTERS, _TOKENS_PER_BYTE, _LONGEST_EXPANSION, _MASKS = 0x34000, 3, 64, 8 * 0x2000
_POINT, _KIND_SHIFT, _SYMBOL, _MORE, _EXPANDS = (1 << 21) - 1, 21, 1 << 27, 1 << 28, 1 << 29
_WORD, _SPACE, _OPTIONAL = 1, 6, 7
_END_OF_LIST, _ABSENT, _PART_OF_ENDING = -1, 0, 0xFFFF

_OF_WORD_FORMS = {
    **dict.fromkeys(("prefixes", "endings", "stem_filter", "stem_forms", "stem_endings"), "<u8"),
    **dict.fromkeys(("stem_directory", "stem_keys", "stem_links"), "<i4"),
    **dict.fromkeys(("allowed", "stem_traits"), "u1"),
    "ending_counts": "<i8",
}
_OF_CASE = {"case_letters": "<u2", "case_words": "<u8", "case_pairs": "<u8"}
_TYPES = {
    **_OF_WORD_FORMS,
    **dict.fromkeys(("alphabet", "exact", "directory", "starts", "entity"), "<i4"),
    **dict.fromkeys(("filter", "forms", "masks", "particles"), "<u8"),
    **dict.fromkeys(("spellings", "letters"), "<u4"),
    **dict.fromkeys(("page_id", "qid_offsets", "title_offsets"), "<i8"),
    **dict.fromkeys(("qid", "title"), "u1"),
    **dict.fromkeys(("link_probability", "link_probability_caps", "commonness"), "<f8"),
    "link_probability_inexact": "<f4",
}


def upgraded_store(manifest: dict[str, Any], arrays: Arrays, is_verified: bool) -> tuple[dict[str, Any], Arrays]:
    """In format 3. Unless it has been verified before, an older one that is damaged raises ValueError."""
    if manifest["format"] == 3:
        return manifest, arrays
    if manifest["format"] == 1:
        arrays = arrays | _without_spelling_rules(arrays)
    # Format 2 left these out for a language that has no word forms.
    arrays = {name: _zeros(0, dtype) for name, dtype in _OF_WORD_FORMS.items()} | arrays
    arrays |= {name: _zeros(0, dtype) for name, dtype in _OF_CASE.items()}
    if not is_verified:
        for name, is_sound in _checks(arrays):
            if not is_sound:
                raise ValueError(f"its {name} is damaged")
    return manifest | {"format": 3, "checksums": {}}, arrays


def _zeros(count: int, dtype: str) -> Array:
    """They take no memory, since they are never written."""
    array = np.zeros(count, dtype)
    array.flags.writeable = False
    return array


def _without_spelling_rules(arrays: Arrays) -> Arrays:
    """Its one alphabet reads no letter as another, so no match is a variant and no key's `letters` are compared."""
    keys = len(arrays["forms"])
    sizes = {"letters": keys, "link_probability_inexact": keys, "masks": 0, "particles": 0}
    return {"exact": arrays["alphabet"]} | {name: _zeros(size, _TYPES[name]) for name, size in sizes.items()}


def _checks(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    """Each array's name, and whether it is sound. A check relies on those before it."""
    for name, dtype in _TYPES.items():
        yield name, name in arrays and arrays[name].dtype == dtype
    keys, entities = len(arrays["forms"]), len(arrays["page_id"])
    for name in ("spellings", "letters", "link_probability", "link_probability_caps", "link_probability_inexact"):
        yield name, len(arrays[name]) == keys
    for name in ("alphabet", "exact"):
        yield name, _is_alphabet(arrays[name])
    for name in ("forms", "page_id"):
        yield name, _is_sorted(arrays[name])
    for name in ("particles", "prefixes", "endings"):
        yield name, _is_word_table(arrays[name])
    for name in ("qid", "title"):
        yield name, _are_strings(arrays[name], arrays[f"{name}_offsets"], entities)
    yield "filter", len(arrays["filter"]) > 0
    yield "masks", len(arrays["masks"]) in (0, _MASKS)
    yield "directory", len(arrays["directory"]) > 1 and _are_starts(arrays["directory"], keys)
    starts, candidates = arrays["starts"], len(arrays["entity"])
    yield "starts", len(starts) == keys + 1 and _are_starts(starts, candidates) and _is_within(starts[:-1], candidates)
    yield "entity", _is_within(arrays["entity"], entities)
    yield "commonness", len(arrays["commonness"]) == candidates
    if len(arrays["stem_forms"]):
        yield from _checks_of_word_forms(arrays)


def _checks_of_word_forms(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    stems = len(arrays["stem_forms"])
    for name in ("stem_endings", "stem_keys", "stem_links", "stem_traits"):
        yield name, len(arrays[name]) == stems
    yield "stem_filter", len(arrays["stem_filter"]) > 0
    yield "stem_directory", len(arrays["stem_directory"]) > 1 and _are_starts(arrays["stem_directory"], stems)
    yield "stem_keys", _is_within(arrays["stem_keys"], len(arrays["forms"]))
    yield "stem_links", _is_within(arrays["stem_links"], 1 << 31)
    yield "ending_counts", len(arrays["ending_counts"]) == 2
    of_keys, of_texts = arrays["ending_counts"].tolist()
    yield "allowed", of_texts > 0 and len(arrays["allowed"]) == of_keys * of_texts
    yield "stem_endings", _is_within(arrays["stem_endings"].view("<u2"), of_keys)
    numbers = arrays["endings"][1::2]
    yield "endings", _is_within(numbers[numbers != _PART_OF_ENDING], of_texts)


def _is_within(values: Array, stop: int) -> bool:
    return not len(values) or (int(values.min()) >= 0 and int(values.max()) < stop)


def _is_sorted(values: Array) -> bool:
    blocks = (values[first : first + _BLOCK + 1] for first in range(0, len(values), _BLOCK))
    return all((block[:-1] <= block[1:]).all() for block in blocks)


def _are_starts(starts: Array, total: int) -> bool:
    return bool(starts[0] == 0 and starts[-1] == total) and _is_sorted(starts)


def _are_strings(data: Array, offsets: Array, count: int) -> bool:
    if len(offsets) != count + 1 or not _are_starts(offsets, len(data)):
        return False
    try:
        pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _is_word_table(table: Array) -> bool:
    """A search goes round it until it meets an empty slot."""
    return not len(table) or (len(table).bit_count() == 1 and _ABSENT in table[1::2])


def _kinds(units: Array) -> Array:
    return units >> _KIND_SHIFT & 7


def _most_tokens(alphabet: Array) -> Array | None:
    """How many tokens each character can make, or None if the units of one do not end inside the alphabet."""
    points = np.flatnonzero(alphabet[:_CHARACTERS] & _EXPANDS)
    tokens, places, before = np.ones(_CHARACTERS, np.int32), alphabet[points] & _POINT, np.zeros(len(points), np.int32)
    tokens[points] = 0
    for _ in range(_LONGEST_EXPANSION):
        if not _is_within(places, len(alphabet)) or _OPTIONAL in _kinds(units := alphabet[places]):
            return None
        is_in_word = (_kinds(units) == _WORD) & (_kinds(before) == _WORD) & (units & _SYMBOL == before & _SYMBOL)
        tokens[points] += ~is_in_word & (_kinds(units) != _SPACE)
        goes_on = units & _MORE != 0
        points, places, before = points[goes_on], places[goes_on] + 1, units[goes_on]
        if not len(points):
            return tokens
    return None


def _is_alphabet(alphabet: Array) -> bool:
    """Its units lead nowhere outside it, and make no more tokens than the matcher has room for."""
    table = alphabet[:_CHARACTERS]
    if len(table) < _CHARACTERS or (table & _MORE).any() or (tokens := _most_tokens(alphabet)) is None:
        return False
    several = np.flatnonzero(tokens > 1)
    utf8_bytes = 1 + np.searchsorted([0x80, 0x800, 0x10000], several, "right")
    if (tokens[several] > _TOKENS_PER_BYTE * utf8_bytes).any():
        return False
    # An optional character leads to a list of pairs, of which the second is a letter that takes its place.
    for start in np.unique(table[_kinds(table) == _OPTIONAL] & _POINT).tolist():
        ends = np.flatnonzero(alphabet[start::2] == _END_OF_LIST)
        if not len(ends):
            return False
        letters = alphabet[start + 1 :: 2][: ends[0]]
        if not _is_within(letters, _CHARACTERS) or (tokens[letters] > _TOKENS_PER_BYTE).any():
            return False
    return True
