"""Validating a store's arrays, so that the matcher, which checks no bounds, cannot read outside them.

A *store* is a language's dictionary of mentions, saved as named flat arrays. The *matcher* is the compiled code that
searches texts with it (`mboe_dictionaries/matcher/`). These checks are for stores that no checksum of mboe's own
vouches for: those of earlier releases, and those in a *pack*, a download that anyone may have made.

The arrays, as far as the checks need them:

- A *key* is a normalised phrase. `forms` has the keys' sorted hashes, `directory` the offsets of the hash buckets in
  `forms`, and `filter` a Bloom filter of the hashes. `spellings` and `letters` have two stricter hashes of each key.
- `starts` has CSR offsets from each key to its *candidates*, which are rows of `entity` and `commonness`. `entity`
  indexes `page_id`, and the string columns `qid` and `title`.
- The `stem_` arrays are a second such index, of the keys' stems, which finds inflected *word forms*. `stem_keys` has
  the number of the key that each stem came from.
- A *word table* is a hash table with linear probing, flattened as `[hash, value, hash, value, ...]`. `prefixes`
  and `endings` hold a language's affixes, and `particles` what may follow a name inside a Korean word.
- An *alphabet* says what each character folds to. Its first `_CHARACTERS` entries are indexed by code point. Each is
  a *unit*: an int32 with a code point in bits 0 to 20, a kind in bits 21 to 23, and flags above them. A character
  that folds to several units has the flag `_EXPANDS`, and in place of a code point the position of its first unit,
  further on in the alphabet. There are two: `alphabet` also folds spelling variants together, and `exact` does not.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from mboe_core.arrays import Array

Arrays = Mapping[str, Array]

_BLOCK = 1 << 20  # how many values are compared at once, which bounds the memory used

# The matcher's constants are repeated here, since they are part of the stored format.
_CHARACTERS = 0x34000
_TOKENS_PER_BYTE = 3  # the matcher's buffer holds this many tokens for each byte of text
_LONGEST_EXPANSION = 64  # in units
_BOUNDARY_MASKS = 8 * 0x2000  # the length of `masks`: 8 places around a word boundary, by 0x2000 characters
_CASED_LETTERS = 0x2000  # `case_letters` has three rows of this many code points
# The parts of a unit.
_POINT = (1 << 21) - 1
_KIND_SHIFT = 21
_KIND_MASK = 0b111
_SYMBOL = 1 << 27  # from a sign such as ™, whose letters do not join the word beside it
_MORE = 1 << 28  # another unit of the same character follows
_EXPANDS = 1 << 29
# Three kinds of unit.
_WORD = 1  # a letter or a digit
_SPACE = 6
_OPTIONAL = 7  # a character that spelling variants may leave out, such as an accent
_END_OF_LIST = -1  # ends the list that an optional unit points to
# Two values in a word table.
_ABSENT = 0  # an empty slot
_PART_OF_ENDING = 0xFFFF  # the word is only the tail of a longer ending, and has no number of its own

# The dtype of each array of a store, by its name.
WORD_FORM_DTYPES = {
    **dict.fromkeys(("prefixes", "endings", "stem_filter", "stem_forms", "stem_endings"), "<u8"),
    **dict.fromkeys(("stem_directory", "stem_keys", "stem_links"), "<i4"),
    **dict.fromkeys(("allowed", "stem_traits"), "u1"),
    "ending_counts": "<i8",
}
TRUECASING_DTYPES = {"case_letters": "<u2", "case_words": "<u8", "case_pairs": "<u8"}
STORE_DTYPES = {
    **WORD_FORM_DTYPES,
    **TRUECASING_DTYPES,
    **dict.fromkeys(("alphabet", "exact", "directory", "starts", "entity"), "<i4"),
    **dict.fromkeys(("filter", "forms", "masks", "particles"), "<u8"),
    **dict.fromkeys(("spellings", "letters"), "<u4"),
    **dict.fromkeys(("page_id", "qid_offsets", "title_offsets"), "<i8"),
    **dict.fromkeys(("qid", "title"), "u1"),
    **dict.fromkeys(("link_probability", "link_probability_caps", "commonness"), "<f8"),
    "link_probability_inexact": "<f4",
}


def check_store(arrays: Arrays) -> None:
    """Raise a ValueError that names the first of a store's arrays that fails a check."""
    for name, is_sound in _checks(arrays):
        if not is_sound:
            raise ValueError(f"its {name} is damaged")


def _checks(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    """Yield an array's name and whether it is sound, for one check after another.

    Each check assumes that those before it have passed, so the caller must stop at the first failure.
    """
    for name, dtype in STORE_DTYPES.items():
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].ndim == 1
    key_count = len(arrays["forms"])
    entity_count = len(arrays["page_id"])
    for name in ("spellings", "letters", "link_probability", "link_probability_caps", "link_probability_inexact"):
        yield name, len(arrays[name]) == key_count
    for name in ("alphabet", "exact"):
        yield name, _is_alphabet(arrays[name])
    for name in ("forms", "page_id"):
        yield name, is_sorted(arrays[name])
    for name in ("particles", "prefixes", "endings"):
        yield name, _is_word_table(arrays[name])
    for name in ("qid", "title"):
        yield name, are_strings(arrays[name], arrays[f"{name}_offsets"], entity_count)
    # For truecasing, this has each character's kind, folded form and other case. Every value is below _CASED_LETTERS.
    case_letters = arrays["case_letters"]
    yield "case_letters", len(case_letters) in (0, 3 * _CASED_LETTERS) and is_within(case_letters, _CASED_LETTERS)
    yield "filter", len(arrays["filter"]) > 0
    yield "masks", len(arrays["masks"]) in (0, _BOUNDARY_MASKS)
    yield "directory", len(arrays["directory"]) > 1 and are_starts(arrays["directory"], key_count)
    starts = arrays["starts"]
    candidate_count = len(arrays["entity"])
    yield "starts", len(starts) == key_count + 1 and are_starts(starts, candidate_count)
    # Each key's start must itself be the index of a candidate.
    yield "starts", is_within(starts[:-1], candidate_count)
    yield "entity", is_within(arrays["entity"], entity_count)
    yield "commonness", len(arrays["commonness"]) == candidate_count
    if len(arrays["stem_forms"]):
        yield from _checks_of_word_forms(arrays)


def _checks_of_word_forms(arrays: Arrays) -> Iterator[tuple[str, bool]]:
    """Continue `_checks` with the arrays that find inflected forms of the keys."""
    stem_count = len(arrays["stem_forms"])
    for name in ("stem_endings", "stem_keys", "stem_links", "stem_traits"):
        yield name, len(arrays[name]) == stem_count
    yield "stem_filter", len(arrays["stem_filter"]) > 0
    yield "stem_directory", len(arrays["stem_directory"]) > 1 and are_starts(arrays["stem_directory"], stem_count)
    yield "stem_keys", is_within(arrays["stem_keys"], len(arrays["forms"]))
    yield "stem_links", is_within(arrays["stem_links"], 1 << 31)  # These link counts must not be negative.
    yield "ending_counts", len(arrays["ending_counts"]) == 2
    # `allowed` is a flattened matrix [endings of keys, endings of words in a text], and `ending_counts` is its shape.
    # It says where the column's ending may replace the row's.
    key_ending_count, text_ending_count = arrays["ending_counts"].tolist()
    yield "allowed", text_ending_count > 0 and len(arrays["allowed"]) == key_ending_count * text_ending_count
    # Each entry packs the numbers of four endings, in 16 bits each.
    yield "stem_endings", is_within(arrays["stem_endings"].view("<u2"), key_ending_count)
    ending_numbers = arrays["endings"][1::2]  # the values of this word table
    yield "endings", is_within(ending_numbers[ending_numbers != _PART_OF_ENDING], text_ending_count)


def is_within(values: Array, stop: int) -> bool:
    """Return whether every value lies in `range(stop)`."""
    return not len(values) or (int(values.min()) >= 0 and int(values.max()) < stop)


def is_sorted(values: Array) -> bool:
    """Return whether the values never decrease. The blocks overlap by one value, so every neighbour is compared."""
    blocks = (values[first : first + _BLOCK + 1] for first in range(0, len(values), _BLOCK))
    return all((block[:-1] <= block[1:]).all() for block in blocks)


def are_starts(starts: Array, total: int) -> bool:
    """Return whether `starts` are valid CSR offsets into `total` rows: sorted, from 0 to `total`."""
    return bool(starts[0] == 0 and starts[-1] == total) and is_sorted(starts)


def are_strings(data: Array, offsets: Array, count: int) -> bool:
    """Return whether `data` and `offsets` make a valid Arrow column of `count` UTF-8 strings."""
    if len(offsets) != count + 1 or not are_starts(offsets, len(data)):
        return False
    try:
        pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _is_word_table(table: Array) -> bool:
    """Return whether every lookup in a word table ends.

    The table must be empty, or have a length that is a power of two and at least one empty slot, where probing stops.
    """
    return not len(table) or (len(table).bit_count() == 1 and _ABSENT in table[1::2])


def _kinds(units: Array) -> Array:
    """Return the kind of each unit, such as `_WORD` or `_SPACE`."""
    return (units >> _KIND_SHIFT) & _KIND_MASK


def _tokens_per_character(alphabet: Array) -> Array | None:
    """Return the most tokens that each character can become [_CHARACTERS], or None if the alphabet is damaged.

    The expansions of all characters are followed together, one unit in each round. An expansion is damaged if it leaves
    the alphabet, holds an optional unit, or does not end.
    """
    points = np.flatnonzero(alphabet[:_CHARACTERS] & _EXPANDS)  # the characters whose expansions have units left
    tokens = np.ones(_CHARACTERS, np.int32)
    positions = alphabet[points] & _POINT  # where each expansion's next unit is in the alphabet
    previous = np.zeros(len(points), np.int32)  # each expansion's unit from the round before
    tokens[points] = 0
    for _ in range(_LONGEST_EXPANSION):
        if not is_within(positions, len(alphabet)):
            return None
        units = alphabet[positions]
        kinds = _kinds(units)
        if _OPTIONAL in kinds:
            return None
        # Every unit starts a token, unless it is a space or continues the word before it.
        has_same_symbol_flag = (units & _SYMBOL) == (previous & _SYMBOL)
        continues_word = (kinds == _WORD) & (_kinds(previous) == _WORD) & has_same_symbol_flag
        tokens[points] += ~continues_word & (kinds != _SPACE)
        has_more = (units & _MORE) != 0
        points = points[has_more]
        positions = positions[has_more] + 1
        previous = units[has_more]
        if not len(points):
            return tokens
    return None


def _is_alphabet(alphabet: Array) -> bool:
    """Return whether an alphabet points nowhere outside itself, and cannot overflow the matcher's token buffer."""
    table = alphabet[:_CHARACTERS]
    # Only the units of an expansion, which lie after this table, may have the flag `_MORE`.
    if len(table) < _CHARACTERS or (table & _MORE).any():
        return False
    tokens = _tokens_per_character(alphabet)
    if tokens is None:
        return False
    multi_token_points = np.flatnonzero(tokens > 1)
    # 0x80, 0x800 and 0x10000 are the first code points that take two, three and four bytes in UTF-8.
    utf8_bytes = 1 + np.searchsorted([0x80, 0x800, 0x10000], multi_token_points, "right")
    if (tokens[multi_token_points] > _TOKENS_PER_BYTE * utf8_bytes).any():
        return False
    # An optional unit points to a list of pairs: a base letter, and the letter that the two compose into.
    for start in np.unique(table[_kinds(table) == _OPTIONAL] & _POINT).tolist():
        ends = np.flatnonzero(alphabet[start::2] == _END_OF_LIST)
        if not len(ends):
            return False
        composed_letters = alphabet[start + 1 :: 2][: ends[0]]
        if not is_within(composed_letters, _CHARACTERS) or (tokens[composed_letters] > _TOKENS_PER_BYTE).any():
            return False
    return True
