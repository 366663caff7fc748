"""The hashed index of a dictionary's keys. It says whether a run of tokens is a key, or the start of one.

A key is a folded phrase that the dictionary has candidates for. Its text is not stored, only three hashes of it (see
`tokens.py`). The *loose hash* is shared by spelling variants, the *letters hash* by phrases that differ only in spaces
and punctuation, and the *spelling hash* by none. Keys are numbered in the order of their loose hashes, so keys that
share one are neighbours, with the preferred key first. The names of arrays call the loose hash a "form".

A look-up has two steps:

1. A blocked Bloom filter rejects most runs with one memory access. The top bits of the loose hash choose a 64-bit word,
   and its low bits choose two bits in that word. Two other bits say that the run is a prefix of a key (its first few
   tokens), which tells the search to try a longer run.
2. The top bits also choose a bucket of `directory`, which gives the few keys whose loose hashes must be compared.

An equal 64-bit hash is taken as proof. With 30 million keys, a phrase that is none of them is mistaken for one about
once in 10^12 tries.

`tokenise` cuts a text into the buffer `tokens`, and returns their `count`. A token's `stop` is its end in characters.
A *state* is a rolling hash, which `append_token` extends by one token, and `scramble` mixes into a final hash.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.alphabet import build_alphabet, build_loose_alphabet
from mboe_dictionaries.matcher.tokens import (
    append_token,
    has_loose_letter,
    letters_hash,
    spelling_hash,
    token_buffer,
    tokenise,
)

# The two roles in which the Bloom filter holds a phrase. Each is the offset of the 12 hash bits that the role uses.
AS_KEY = 0
AS_PREFIX = 12
# The lowest bit of an entry of `Index.letters`: the key has a letter that the loose alphabet reads as another.
IS_LOOSE = 1
_ROWS_AHEAD = 16


class Index(NamedTuple):
    """The arrays of the index. The fields' names are also their names in the store."""

    alphabet: Array  # the loose alphabet (see `alphabet.py`)
    exact: Array  # the exact alphabet
    filter: Array  # the words of the Bloom filter
    directory: Array  # [buckets + 1]: bucket `b` has the keys from `directory[b]` up to `directory[b + 1]`
    forms: Array  # [keys]: the loose hashes, in ascending order
    spellings: Array  # [keys]: the spelling hashes
    letters: Array  # [keys]: the letters hashes, each with the flag IS_LOOSE


@routine
def bucket(loose_hash: np.uint64, bucket_count: int) -> int:
    """Map a hash to `range(bucket_count)`, by scaling its top 32 bits. A larger hash never gets an earlier bucket."""
    return signed((loose_hash >> np.uint64(32)) * np.uint64(bucket_count) >> np.uint64(32))


@routine
def bloom_bits(loose_hash: np.uint64, role: int) -> np.uint64:
    """Return a mask of the two bits of a Bloom filter's word that stand for a hash, AS_KEY or AS_PREFIX."""
    hash_bits = signed(loose_hash) >> role
    # Six bits of the hash choose each of the two positions.
    return np.uint64(1) << np.uint64(hash_bits & 63) | np.uint64(1) << np.uint64(hash_bits >> 6 & 63)


@inlined
def first_key(index: Index, loose_hash: np.uint64) -> int:
    """Return the first of the keys that have this loose hash, or -1."""
    bucket_number = bucket(loose_hash, len(index.directory) - 1)
    for key in range(index.directory[bucket_number], index.directory[bucket_number + 1]):
        if index.forms[key] == loose_hash:
            return key
    return -1


@inlined
def prefetch_ahead(index: Index, loose_hashes: Array, row: int) -> None:
    """Prefetch what `first_key` will read for later rows: the directory for a far one, and the keys for a near one."""
    bucket_count = len(index.directory) - 1
    last_row = len(loose_hashes) - 1
    prefetch(index.directory, bucket(loose_hashes[min(row + 2 * _ROWS_AHEAD, last_row)], bucket_count))
    bucket_start = index.directory[bucket(loose_hashes[min(row + _ROWS_AHEAD, last_row)], bucket_count)]
    prefetch(index.forms, bucket_start)
    prefetch(index.spellings, bucket_start)


@inlined
def next_key_shares_hash(index: Index, key: int) -> bool:
    """Return whether the next key has the same loose hash as this one."""
    return bool(key + 1 < len(index.forms) and index.forms[np.uint64(key + 1)] == index.forms[np.uint64(key)])


@inlined
def key_with_spelling_hash(index: Index, key: int, wanted_hash: np.uint32) -> int:
    """Among `key` and the later keys that share its loose hash, return the one with this spelling hash, or -1."""
    while index.spellings[key] != wanted_hash:
        if not next_key_shares_hash(index, key):
            return -1
        key += 1
    return key


@routine
def key_spelled_like(index: Index, key: int, data: Array, start: int, stop: int) -> int:
    """Among `key` and the later keys that share its loose hash, return the one spelled as `data[start:stop]`, or -1."""
    return key_with_spelling_hash(index, key, spelling_hash(index.exact, data, start, stop))


@routine
def key_with_letters_of(index: Index, key: int, data: Array, start: int, stop: int) -> int:
    """Among `key` and the later keys that share its loose hash, return the first with the span's letters, or -1.

    The span is `data[start:stop]`. Its spaces and punctuation may differ from the key's.
    """
    wanted_hash = letters_hash(index.exact, data, start, stop)
    while index.letters[key] & ~IS_LOOSE != wanted_hash:
        if not next_key_shares_hash(index, key):
            return -1
        key += 1
    return key


@routine
def state_of(tokens: Array, count: int) -> np.uint64:
    """Return the rolling hash of `tokens[:count]`, before it is scrambled."""
    state = np.uint64(0)
    for i in range(count):
        state = append_token(state, tokens[i])
    return state


@routine
def loose_hash_of(tokens: Array, count: int) -> np.uint64:
    """Return the loose hash of the phrase `tokens[:count]`."""
    return scramble(state_of(tokens, count))


@routine
def add_to_filter(bloom_filter: Array, tokens: Array, count: int) -> None:
    """Add the phrase `tokens[:count]` to a Bloom filter as a key, and each of its shorter beginnings as a prefix.

    A phrase of over MAX_KEY_CHARACTERS is left out, so it is never found in a text.
    """
    if count and tokens[count - 1].stop <= MAX_KEY_CHARACTERS:
        state = np.uint64(0)
        for i in range(count):
            state = append_token(state, tokens[i])
            role = AS_KEY if i == count - 1 else AS_PREFIX
            bloom_filter[bucket(scramble(state), len(bloom_filter))] |= bloom_bits(scramble(state), role)


@kernel
def _hash_texts(alphabet: Array, texts: Strings, tokens: Array, is_scrambled: bool, out: Array) -> None:
    """Write each text's rolling hash to `out`, scrambled or not. `tokens` is scratch space."""
    for row in range(len(out)):
        count = tokenise(alphabet, texts.data, texts.offsets[row], texts.offsets[row + 1], tokens)
        state = state_of(tokens, count)
        out[row] = scramble(state) if is_scrambled else state


@kernel
def _add_keys(index: Index, keys: Strings, tokens: Array, first_number: int) -> None:
    """Hash a batch of keys into the index, numbering them from `first_number`. `tokens` is scratch space.

    `directory` only gets the size of each bucket here. `build_index` then turns the sizes into offsets.
    """
    for row in range(len(keys.offsets) - 1):
        start = keys.offsets[row]
        stop = keys.offsets[row + 1]
        count = tokenise(index.alphabet, keys.data, start, stop, tokens)
        loose_hash = loose_hash_of(tokens, count)
        index.forms[first_number + row] = loose_hash
        index.spellings[first_number + row] = spelling_hash(index.exact, keys.data, start, stop)
        # A letters hash has 0 as its lowest bit, so `| is_loose` sets the flag IS_LOOSE there.
        is_loose = has_loose_letter(tokens, 0, count)
        index.letters[first_number + row] = letters_hash(index.exact, keys.data, start, stop) | is_loose
        index.directory[bucket(loose_hash, len(index.directory) - 1) + 1] += 1
        add_to_filter(index.filter, tokens, count)


def hashes_in(alphabet: Array, texts: Strings, is_scrambled: bool = False) -> Array:
    """Return the hash of each whole text in an alphabet.

    Unscrambled, the hash of a one-token text equals that token's `hash`. Scrambled, it is a hash as the index holds it.
    """
    out = np.empty(len(texts.offsets) - 1, np.uint64)
    _hash_texts(strings.readonly(alphabet), texts, token_buffer(strings.longest(texts)), is_scrambled, out)
    return out


def hashes_of(lang: str, texts: pa.Array, is_scrambled: bool = False) -> Array:
    """Return the hash of each whole text in a language's loose alphabet, as `hashes_in` does."""
    return hashes_in(build_loose_alphabet(lang), strings.from_arrow(texts), is_scrambled)


def forms_of(lang: str, keys: pa.Array) -> pa.Array:
    """Return the loose hash of each key. Keys must be sorted by it before `build_index` gets them."""
    return pa.array(hashes_of(lang, keys, is_scrambled=True))


def build_index(lang: str, count: int, keys: Iterable[pa.Array], zeros: Callable[[int, type], Array]) -> Index:
    """Index `count` keys, which arrive in batches, sorted by their loose hashes.

    Of the keys that share a loose hash, the first is preferred in matching. `zeros(length, dtype)` allocates each
    array, so that a large index can be built in mapped files.
    """
    # For about every two keys, there is one word of the filter and one bucket of the directory.
    index = Index(
        alphabet=build_loose_alphabet(lang),
        exact=build_alphabet(lang),
        filter=zeros(count // 2 + 1, np.uint64),
        directory=zeros(count // 2 + 2, np.int32),
        forms=zeros(count, np.uint64),
        spellings=zeros(count, np.uint32),
        letters=zeros(count, np.uint32),
    )
    keys_done = 0
    for batch in keys:
        packed = strings.from_arrow(batch)
        _add_keys(index, packed, token_buffer(strings.longest(packed)), keys_done)
        keys_done += len(batch)
    np.cumsum(index.directory, out=index.directory)  # turn the buckets' sizes into offsets
    return Index(*map(strings.readonly, index))
