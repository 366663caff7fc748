"""The terms by which a title is searched for, and the ranges of a sorted vocabulary that a query covers.

A term is a word of the title's mention key, without accents. In a script without spaces, one starts at every
character and has up to UNSPACED_TERM of them, so any part of a name is the beginning of a term.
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
SEPARATOR, SPACED, UNSPACED, JOINING = range(4)
# Latin, Greek and Cyrillic, whose accents people leave out when they search.
_ACCENTED = (*range(0xC0, 0x530), *range(0x1E00, 0x2000))


@cache
def _without_accents() -> Array:
    plain = np.arange(_ACCENTED[-1] + 1, dtype=np.int32)
    plain[list(_ACCENTED)] = [ord(unicodedata.normalize("NFD", chr(point))[0]) for point in _ACCENTED]
    return plain


@inlined
def script_of(alphabet: Array, point: int) -> int:
    kind = kind_of(first_unit(alphabet, point)[0])
    if kind == PUNCTUATION or kind == SPACE:  # noqa: SIM109
        return SEPARATOR
    return JOINING if kind == MARK else SPACED if kind == WORD else UNSPACED


@routine
def write_term(alphabet: Array, plain: Array, key: Array, at: int, script: int, out: Strings, row: int) -> int:
    """Write the term that starts at `at` as this row of `out`, and return where it ends in the key."""
    end = out.offsets[row]
    length = 0
    while at < len(key) and (script == SPACED or length < UNSPACED_TERM):
        point, after = decode(key, at)
        if script_of(alphabet, point) not in (script, JOINING):
            break
        end = encode(plain[point] if point < len(plain) else point, out.data, end)
        at = after
        length = length + 1
    out.offsets[row + 1] = end
    return at


@kernel
def _cut(alphabet: Array, plain: Array, keys: Strings, overlap: bool, out: Strings, owners: Array) -> int:
    count = 0
    for row in range(len(keys.offsets) - 1):
        key = keys.data[keys.offsets[row] : keys.offsets[row + 1]]
        at = 0
        while at < len(key):
            point, after = decode(key, at)
            script = script_of(alphabet, point)
            if script in (SPACED, UNSPACED):
                end = write_term(alphabet, plain, key, at, script, out, count)
                after = after if overlap and script == UNSPACED else end
                owners[count] = row
                count = count + 1
            at = after
    return count


@kernel
def _script_of(alphabet: Array, point: int) -> int:
    return script_of(alphabet, point)


def is_unspaced_term(alphabet: Array, term: str) -> bool:
    return _script_of(alphabet, ord(term[0])) == UNSPACED


def terms_of(alphabet: Array, lang: str, texts: pa.Array, is_title: bool) -> tuple[pa.Array, Array]:
    """The terms, and the text that each is from. A query's terms do not overlap."""
    keys = strings.from_arrow(mention_keys(texts, lang))
    size = int(keys.offsets[-1])
    out = strings.allocate(size, 2 * UNSPACED_TERM * size)
    owners = np.empty(size, np.int32)
    count = _cut(strings.readonly(alphabet), _without_accents(), keys, is_title, out, owners)
    return strings.to_arrow(out, count), owners[:count]


@routine
def terms_before(vocabulary: Strings, wanted: Array, with_longer: bool) -> int:
    """How many terms sort before `wanted`. `with_longer` also counts those that begin with it."""
    low = 0
    high = len(vocabulary.offsets) - 1
    while low < high:
        middle = (low + high) // 2
        term = vocabulary.data[vocabulary.offsets[middle] : vocabulary.offsets[middle + 1]]
        same = 0
        while same < min(len(term), len(wanted)) and term[same] == wanted[same]:
            same += 1
        is_before = with_longer if same == len(wanted) else same == len(term) or term[same] < wanted[same]
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@kernel
def _ranges(vocabulary: Strings, wanted: Strings, is_prefix: bool, first: Array, last: Array) -> None:
    for row in range(len(first)):
        term = wanted.data[wanted.offsets[row] : wanted.offsets[row + 1]]
        first[row] = terms_before(vocabulary, term, False)
        last[row] = terms_before(vocabulary, term, True)
        if first[row] < last[row] and not is_prefix:
            last[row] = first[row] + (vocabulary.offsets[first[row] + 1] - vocabulary.offsets[first[row]] == len(term))


def term_ranges(vocabulary: Strings, wanted: pa.Array, is_prefix: bool) -> tuple[Array, Array]:
    """For each wanted string, the range of the terms that equal it, or with `is_prefix` begin with it."""
    first, last = np.empty((2, len(wanted)), np.int64)
    _ranges(vocabulary, strings.from_arrow(wanted), is_prefix, first, last)
    return first, last
