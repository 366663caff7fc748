"""The arrays that say whether a run of tokens is a key, or the start of one.

Keys are numbered in the order of their forms. A Bloom filter answers for most runs with one memory access, and
`directory` leads from a form's top bits to its place among `forms`. The 64-bit form is then taken as proof: with
30 million keys, a phrase that is none of them is mistaken for one about once in 10^12 tries.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.alphabet import build_alphabet, build_loose_alphabet
from mboe_dictionaries.matcher.tokens import append, has_loose_letter, letters, spelling, token_buffer, tokenise

AS_KEY = 0
AS_PREFIX = 12
IS_LOOSE = 1  # in `letters`: the key has a letter that the loose alphabet reads as another


class Index(NamedTuple):
    alphabet: Array  # the loose one, in which forms are hashed
    exact: Array
    filter: Array
    directory: Array
    forms: Array
    spellings: Array
    letters: Array


@routine
def bucket(form: np.uint64, buckets: int) -> int:
    return signed((form >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32))


@routine
def bits(form: np.uint64, role: int) -> np.uint64:
    """The two bits of a filter word that stand for this form as a key, or as a prefix."""
    low = signed(form) >> role
    return np.uint64(1) << np.uint64(low & 63) | np.uint64(1) << np.uint64(low >> 6 & 63)


@inlined
def first_key(index: Index, form: np.uint64) -> int:
    """The first of the keys that have this form, or -1."""
    place = bucket(form, len(index.directory) - 1)
    for key in range(index.directory[place], index.directory[place + 1]):
        if index.forms[key] == form:
            return key
    return -1


@inlined
def is_shared(index: Index, key: int) -> bool:
    """Whether the next key has the same form."""
    return bool(key + 1 < len(index.forms) and index.forms[np.uint64(key + 1)] == index.forms[np.uint64(key)])


@inlined
def key_with_spelling(index: Index, key: int, wanted: np.uint32) -> int:
    while index.spellings[key] != wanted:
        if not is_shared(index, key):
            return -1
        key += 1
    return key


@routine
def key_spelled(index: Index, key: int, data: Array, start: int, stop: int) -> int:
    """Among `key` and the later keys of its form, the one spelled like the span, or -1."""
    return key_with_spelling(index, key, spelling(index.exact, data, start, stop))


@routine
def key_with_letters(index: Index, key: int, data: Array, start: int, stop: int) -> int:
    """Among `key` and the later keys of its form, the first with the letters of the span, or -1."""
    wanted = letters(index.exact, data, start, stop)
    while index.letters[key] & ~IS_LOOSE != wanted:
        if not is_shared(index, key):
            return -1
        key += 1
    return key


@routine
def whole_hash(tokens: Array, count: int) -> np.uint64:
    state = np.uint64(0)
    for number in range(count):
        state = append(state, tokens[number])
    return state


@routine
def whole_form(tokens: Array, count: int) -> np.uint64:
    return scramble(whole_hash(tokens, count))


@routine
def add_to_filter(filter: Array, tokens: Array, count: int) -> None:
    if count and tokens[count - 1].stop <= MAX_KEY_CHARACTERS:
        state = np.uint64(0)
        for number in range(count):
            state = append(state, tokens[number])
            role = AS_KEY if number == count - 1 else AS_PREFIX
            filter[bucket(scramble(state), len(filter))] |= bits(scramble(state), role)


@kernel
def _hash(alphabet: Array, keys: Strings, tokens: Array, is_scrambled: bool, out: Array) -> None:
    for row in range(len(out)):
        state = whole_hash(tokens, tokenise(alphabet, keys.data, keys.offsets[row], keys.offsets[row + 1], tokens))
        out[row] = scramble(state) if is_scrambled else state


@kernel
def _add_keys(index: Index, keys: Strings, tokens: Array, first: int) -> None:
    for row in range(len(keys.offsets) - 1):
        start = keys.offsets[row]
        stop = keys.offsets[row + 1]
        count = tokenise(index.alphabet, keys.data, start, stop, tokens)
        form = whole_form(tokens, count)
        index.forms[first + row] = form
        index.spellings[first + row] = spelling(index.exact, keys.data, start, stop)
        index.letters[first + row] = letters(index.exact, keys.data, start, stop) | has_loose_letter(tokens, 0, count)
        index.directory[bucket(form, len(index.directory) - 1) + 1] += 1
        add_to_filter(index.filter, tokens, count)


def hashes_in(alphabet: Array, texts: Strings, is_scrambled: bool = False) -> Array:
    out = np.empty(len(texts.offsets) - 1, np.uint64)
    _hash(strings.readonly(alphabet), texts, token_buffer(strings.longest(texts)), is_scrambled, out)
    return out


def hashes_of(lang: str, texts: pa.Array, is_scrambled: bool = False) -> Array:
    return hashes_in(build_loose_alphabet(lang), strings.from_arrow(texts), is_scrambled)


def forms_of(lang: str, keys: pa.Array) -> pa.Array:
    """What the keys must be sorted by before they are indexed."""
    return pa.array(hashes_of(lang, keys, is_scrambled=True))


def build_index(lang: str, count: int, keys: Iterable[pa.Array], zeros: Callable[[int, type], Array]) -> Index:
    """Index `count` keys, which arrive in batches, sorted by form. Of those that share one, the first is preferred."""
    index = Index(
        build_loose_alphabet(lang),
        build_alphabet(lang),
        zeros(count // 2 + 1, np.uint64),
        zeros(count // 2 + 2, np.int32),
        zeros(count, np.uint64),
        zeros(count, np.uint32),
        zeros(count, np.uint32),
    )
    done = 0
    for batch in keys:
        packed = strings.from_arrow(batch)
        _add_keys(index, packed, token_buffer(strings.longest(packed)), done)
        done += len(batch)
    np.cumsum(index.directory, out=index.directory)
    return Index(*map(strings.readonly, index))
