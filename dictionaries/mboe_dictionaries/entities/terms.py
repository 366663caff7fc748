"""Cutting titles and queries into search terms, and finding terms in a sorted vocabulary.

A *term* is a word of a text's mention key (its case-folded form), without accents. In a script without spaces, a title
has a term at every character, of up to UNSPACED_TERM characters. So any short part of a name is the prefix of a term.

`alphabet` is the matcher's table of characters, which gives each one's kind. `Strings` is a column of UTF-8 `data` with
`offsets`, and positions count bytes.
"""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode, encode
from mboe_dictionaries.matcher.alphabet import MARK, PUNCTUATION, SPACE, WORD, first_unit, kind_of
from mboe_dictionaries.matcher.bulk_keys import mention_keys

UNSPACED_TERM = 6
# The classes of character, which `script_of` returns.
SEPARATOR = 0  # punctuation or white space
SPACED = 1  # part of a word, in a script with spaces
UNSPACED = 2  # a character of a script such as Chinese, Korean or Thai
JOINING = 3  # a combining mark, which continues any term
# Latin, Greek and Cyrillic, whose accents people leave out when they search.
_ACCENTED = (*range(0xC0, 0x530), *range(0x1E00, 0x2000))


@cache
def _without_accents() -> Array:
    """Return a table from each code point, up to the last of _ACCENTED, to that of its base letter."""
    unaccented = np.arange(_ACCENTED[-1] + 1, dtype=np.int32)
    unaccented[list(_ACCENTED)] = [ord(unicodedata.normalize("NFD", chr(point))[0]) for point in _ACCENTED]
    return unaccented


@inlined
def script_of(alphabet: Array, point: int) -> int:
    """Return the class of a code point: SEPARATOR, SPACED, UNSPACED or JOINING."""
    # A character folds to *units*, each a code point packed with its kind. `first_unit` gives (unit, its position).
    kind = kind_of(first_unit(alphabet, point)[0])
    if kind == PUNCTUATION or kind == SPACE:  # noqa: SIM109
        return SEPARATOR
    if kind == MARK:
        return JOINING
    return SPACED if kind == WORD else UNSPACED


@routine
def write_term(alphabet: Array, unaccented: Array, key: Array, offset: int, script: int, out: Strings, row: int) -> int:
    """Write the term that starts at `key[offset]` as a row of `out`, and return where it ends in the key.

    `script` is the class of its first character, and `unaccented` is the table from `_without_accents`.
    """
    out_end = out.offsets[row]
    length = 0
    while offset < len(key) and (script == SPACED or length < UNSPACED_TERM):
        point, after = decode(key, offset)
        if script_of(alphabet, point) not in (script, JOINING):
            break
        out_end = encode(unaccented[point] if point < len(unaccented) else point, out.data, out_end)
        offset = after
        length = length + 1
    out.offsets[row + 1] = out_end
    return offset


@kernel
def _write_terms(alphabet: Array, unaccented: Array, keys: Strings, overlap: bool, out: Strings, owners: Array) -> int:
    """Write the terms of all the keys to `out`, and the position of each one's key to `owners`. Return their number.

    With `overlap`, a term starts at every character of a script without spaces. Otherwise each starts where the
    previous term ended.
    """
    count = 0
    for row in range(len(keys.offsets) - 1):
        key = keys.data[keys.offsets[row] : keys.offsets[row + 1]]
        offset = 0
        while offset < len(key):
            point, after = decode(key, offset)
            script = script_of(alphabet, point)
            if script in (SPACED, UNSPACED):
                end = write_term(alphabet, unaccented, key, offset, script, out, count)
                after = after if overlap and script == UNSPACED else end
                owners[count] = row
                count = count + 1
            offset = after
    return count


@kernel
def _script_of_kernel(alphabet: Array, point: int) -> int:
    """Return `script_of`, which Python cannot call directly."""
    return script_of(alphabet, point)


def is_unspaced_term(alphabet: Array, term: str) -> bool:
    """Return whether a term is in a script without spaces."""
    return _script_of_kernel(alphabet, ord(term[0])) == UNSPACED


def terms_of(alphabet: Array, lang: str, texts: pa.Array, is_title: bool) -> tuple[pa.Array, Array]:
    """Return the terms of all the texts, and for each term the position of its text.

    In a script without spaces, the terms of a title overlap, and those of a query do not.
    """
    keys = strings.from_arrow(mention_keys(texts, lang))
    key_bytes = int(keys.offsets[-1])
    # Room for the worst case: a term at every byte, and each character copied into UNSPACED_TERM terms, with slack.
    out = strings.allocate(count=key_bytes, size=2 * UNSPACED_TERM * key_bytes)
    owners = np.empty(key_bytes, np.int32)
    count = _write_terms(strings.readonly(alphabet), _without_accents(), keys, is_title, out, owners)
    return strings.to_arrow(out, count), owners[:count]


@routine
def terms_before(vocabulary: Strings, wanted: Array, with_longer: bool) -> int:
    """Return how many terms of a sorted vocabulary come before the bytes `wanted`, by binary search.

    `with_longer` also counts the terms that equal `wanted` or begin with it.
    """
    low = 0
    high = len(vocabulary.offsets) - 1
    while low < high:
        middle = (low + high) // 2
        term = vocabulary.data[vocabulary.offsets[middle] : vocabulary.offsets[middle + 1]]
        common_bytes = 0
        while common_bytes < min(len(term), len(wanted)) and term[common_bytes] == wanted[common_bytes]:
            common_bytes += 1
        if common_bytes == len(wanted):
            is_before = with_longer
        else:
            is_before = common_bytes == len(term) or term[common_bytes] < wanted[common_bytes]
        if is_before:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _write_ranges(vocabulary: Strings, wanted: Strings, is_prefix: bool, first: Array, last: Array) -> None:
    """Write the result of `term_ranges` to `first` and `last`."""
    for row in range(len(first)):
        term = wanted.data[wanted.offsets[row] : wanted.offsets[row + 1]]
        # The last argument is `with_longer`, so the terms between the two counts are those that begin with `term`.
        first[row] = terms_before(vocabulary, term, False)
        last[row] = terms_before(vocabulary, term, True)
        if first[row] < last[row] and not is_prefix:
            # Of the terms with this prefix, only the first can equal it.
            first_length = vocabulary.offsets[first[row] + 1] - vocabulary.offsets[first[row]]
            last[row] = first[row] + 1 if first_length == len(term) else first[row]


def term_ranges(vocabulary: Strings, wanted: pa.Array, is_prefix: bool) -> tuple[Array, Array]:
    """Return, for each wanted string, the range of the vocabulary that equals it, or with `is_prefix` begins with it.

    The ranges come as two arrays, `first` and `last`. `last` is exclusive, so they are equal if no term matches.
    """
    first, last = np.empty((2, len(wanted)), np.int64)
    _write_ranges(vocabulary, strings.from_arrow(wanted), is_prefix, first, last)
    return first, last
