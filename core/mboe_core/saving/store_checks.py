"""Checking all that the matcher takes from a store as a position. It checks no bounds itself.

This is for stores that no checksum of mboe's own vouches for: those of earlier releases, and those in a pack.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array

Arrays = Mapping[str, Array]

_BLOCK = 1 << 20
# The matcher's constants, which are part of the format.
_CHARACTERS = 0x34000
_TOKENS_PER_BYTE = 3
_LONGEST_EXPANSION = 64
_MASKS = 8 * 0x2000
_POINT = (1 << 21) - 1
_KIND_SHIFT = 21
_SYMBOL = 1 << 27
_MORE = 1 << 28
_EXPANDS = 1 << 29
_CASED_LETTERS = 0x2000
_WORD = 1
_SPACE = 6
_OPTIONAL = 7
_END_OF_LIST = -1
_ABSENT = 0
_PART_OF_ENDING = 0xFFFF

OF_WORD_FORMS = {
    **dict.fromkeys(("prefixes", "endings", "stem_filter", "stem_forms", "stem_endings"), "<u8"),
    **dict.fromkeys(("stem_directory", "stem_keys", "stem_links"), "<i4"),
    **dict.fromkeys(("allowed", "stem_traits"), "u1"),
    "ending_counts": "<i8",
}
OF_CASE = {"case_letters": "<u2", "case_words": "<u8", "case_pairs": "<u8"}
TYPES = {
    **OF_WORD_FORMS,
    **OF_CASE,
    **dict.fromkeys(("alphabet", "exact", "directory", "starts", "entity"), "<i4"),
    **dict.fromkeys(("filter", "forms", "masks", "particles"), "<u8"),
    **dict.fromkeys(("spellings", "letters"), "<u4"),
    **dict.fromkeys(("page_id", "qid_offsets", "title_offsets"), "<i8"),
    **dict.fromkeys(("qid", "title"), "u1"),
    **dict.fromkeys(("link_probability", "link_probability_caps", "commonness"), "<f8"),
    "link_probability_inexact": "<f4",
}


def check_store(arrays: Arrays) -> None:
    for name, is_sound in _checks(arrays):
        if not is_sound:
            raise ValueError(f"its {name} is damaged")


def _checks(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    """Each array's name, and whether it is sound. A check relies on those before it."""
    for name, dtype in TYPES.items():
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].ndim == 1
    keys = len(arrays["forms"])
    entities = len(arrays["page_id"])
    for name in ("spellings", "letters", "link_probability", "link_probability_caps", "link_probability_inexact"):
        yield name, len(arrays[name]) == keys
    for name in ("alphabet", "exact"):
        yield name, _is_alphabet(arrays[name])
    for name in ("forms", "page_id"):
        yield name, is_sorted(arrays[name])
    for name in ("particles", "prefixes", "endings"):
        yield name, _is_word_table(arrays[name])
    for name in ("qid", "title"):
        yield name, are_strings(arrays[name], arrays[f"{name}_offsets"], entities)
    letters = arrays["case_letters"]
    yield "case_letters", len(letters) in (0, 3 * _CASED_LETTERS) and is_within(letters, _CASED_LETTERS)
    yield "filter", len(arrays["filter"]) > 0
    yield "masks", len(arrays["masks"]) in (0, _MASKS)
    yield "directory", len(arrays["directory"]) > 1 and are_starts(arrays["directory"], keys)
    starts = arrays["starts"]
    candidates = len(arrays["entity"])
    yield "starts", len(starts) == keys + 1 and are_starts(starts, candidates) and is_within(starts[:-1], candidates)
    yield "entity", is_within(arrays["entity"], entities)
    yield "commonness", len(arrays["commonness"]) == candidates
    if len(arrays["stem_forms"]):
        yield from _checks_of_word_forms(arrays)


def _checks_of_word_forms(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    stems = len(arrays["stem_forms"])
    for name in ("stem_endings", "stem_keys", "stem_links", "stem_traits"):
        yield name, len(arrays[name]) == stems
    yield "stem_filter", len(arrays["stem_filter"]) > 0
    yield "stem_directory", len(arrays["stem_directory"]) > 1 and are_starts(arrays["stem_directory"], stems)
    yield "stem_keys", is_within(arrays["stem_keys"], len(arrays["forms"]))
    yield "stem_links", is_within(arrays["stem_links"], 1 << 31)
    yield "ending_counts", len(arrays["ending_counts"]) == 2
    of_keys, of_texts = arrays["ending_counts"].tolist()
    yield "allowed", of_texts > 0 and len(arrays["allowed"]) == of_keys * of_texts
    yield "stem_endings", is_within(arrays["stem_endings"].view("<u2"), of_keys)
    numbers = arrays["endings"][1::2]
    yield "endings", is_within(numbers[numbers != _PART_OF_ENDING], of_texts)


def is_within(values: Array, stop: int) -> bool:
    return not len(values) or (int(values.min()) >= 0 and int(values.max()) < stop)


def is_sorted(values: Array) -> bool:
    blocks = (values[first : first + _BLOCK + 1] for first in range(0, len(values), _BLOCK))
    return all((block[:-1] <= block[1:]).all() for block in blocks)


def are_starts(starts: Array, total: int) -> bool:
    return bool(starts[0] == 0 and starts[-1] == total) and is_sorted(starts)


def are_strings(data: Array, offsets: Array, count: int) -> bool:
    if len(offsets) != count + 1 or not are_starts(offsets, len(data)):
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
    tokens = np.ones(_CHARACTERS, np.int32)
    places = alphabet[points] & _POINT
    before = np.zeros(len(points), np.int32)
    tokens[points] = 0
    for _ in range(_LONGEST_EXPANSION):
        if not is_within(places, len(alphabet)) or _OPTIONAL in _kinds(units := alphabet[places]):
            return None
        is_in_word = (_kinds(units) == _WORD) & (_kinds(before) == _WORD) & (units & _SYMBOL == before & _SYMBOL)
        tokens[points] += ~is_in_word & (_kinds(units) != _SPACE)
        goes_on = units & _MORE != 0
        points = points[goes_on]
        places = places[goes_on] + 1
        before = units[goes_on]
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
        if not is_within(letters, _CHARACTERS) or (tokens[letters] > _TOKENS_PER_BYTE).any():
            return False
    return True
