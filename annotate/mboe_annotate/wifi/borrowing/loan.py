"""The *loan*: all that a fit keeps of the lender, so that it links with no other language installed.

The lender's names are sequences of *words*, which are numbered. A word of a text is read as one of those in two ways.
It may be a *spelling*, which is the word itself or a translation that the two wikis' titles show. Or it may have one of
the word's *sounds*, and be a likely transliteration. A name is indexed under several *forms*, such as "University of
Texas", "University Texas" and "Texas University".
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.linking.linker import FIRST_BORROWED, is_borrowed
from mboe_annotate.wifi.borrowing.transliteration import Transliteration
from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.string_views import taken_views
from mboe_core.native.strings import Strings, readonly
from mboe_core.qids import is_qid, item_of
from mboe_core.saving.artifacts import Artifact
from mboe_dictionaries.matcher.index import bucket

# The `origin` of a spelling that is not a translation from the title of one entity.
SAME_WORD = -2
MANY_TITLES = -1


class HashIndex(NamedTuple):
    """A hash table of the rows of some columns, in which several rows may have one key.

    A hash's top bits choose a bucket, whose rows start at `starts[bucket]`. They are sorted by the `checks`, which are
    the low bits.
    """

    starts: Array
    checks: Array


@inlined
def rows_of(index: HashIndex, key: np.uint64) -> range:
    """Return the rows that have a key."""
    hashed = scramble(key)
    number = bucket(hashed, len(index.starts) - 1)
    first = np.int64(index.starts[number])
    end = index.starts[number + 1]
    while first < end and index.checks[first] != np.uint32(hashed):
        first += 1
    last = first
    while last < end and index.checks[last] == np.uint32(hashed):
        last += 1
    return range(first, last)


@kernel
def _place(keys: Array, bucket_count: int, out: Array) -> None:
    for row, key in enumerate(keys):
        out[row] = bucket(scramble(key), bucket_count) << 32 | np.uint32(scramble(key))


def hash_index(keys: Array) -> tuple[HashIndex, Array]:
    """Index some keys. Return the index, and the order that their rows must be put in, which is stable."""
    bucket_count = len(keys) // 2 + 1
    places = np.empty(len(keys), np.int64)
    _place(readonly(keys), bucket_count, places)
    order = places.argsort(kind="stable")
    starts = (places[order] >> 32).searchsorted(np.arange(bucket_count + 1))
    return HashIndex(starts.astype(np.int32), places[order].astype(np.uint32)), order


class Spellings(NamedTuple):
    """The ways to write a word that are known whole, by the hash of their code points."""

    keys: HashIndex
    word: Array
    probability: Array  # that the word is written this way
    origin: Array  # the entity whose title shows the translation, or SAME_WORD, or MANY_TITLES


class Sounds(NamedTuple):
    """The words that may have each sound, the likeliest first. Their letters lie in that order, to be read at once."""

    keys: HashIndex
    word: Array
    frequency: Array  # the word's, times the probability that it has this sound
    letters: Array  # row `r` has the source letters from `starts[r]` to `starts[r + 1]`
    starts: Array


class Forms(NamedTuple):
    """The senses of the forms of names, by the hash of their words' numbers."""

    keys: HashIndex
    beginnings: Array  # the bytes of a Bloom filter of the hashes that a longer form starts with
    entity: Array
    frequency: Array  # the share of the links to all the names that have this form and entity
    commonness: Array  # in the lender's dictionary, in 255ths
    link_probability: Array  # likewise
    is_title: Array


class Entities(NamedTuple):
    """The lender's entities."""

    item: Array
    kind: Array
    share: Array  # of the links to all of them
    local: Array  # the entity's number in this wiki's lexicon, or NO_ENTITY
    title: Array  # UTF-8
    title_offsets: Array


@inlined
def beginning_bit(beginnings: Array, state: np.uint64) -> tuple[int, int]:
    """Return the byte of the Bloom filter that holds a hash, and the mask of its bit."""
    hashed = scramble(state)
    return bucket(hashed, len(beginnings)), 1 << signed(hashed & np.uint64(7))


class Loan(NamedTuple):
    """All the arrays. Each is saved under its path, such as `loan_forms_keys_starts`."""

    model: Transliteration
    word_frequency: Array  # the share of the links to all the names that have each word
    spellings: Spellings
    sounds: Sounds
    forms: Forms
    entities: Entities
    prose_words: Array  # [1]: about how many words this wiki's articles have

    @classmethod
    def of(cls, fit: Artifact) -> "Loan | None":
        """Return a fit's loan, or None if it borrows no names."""
        return cls.of_arrays(fit.arrays) if fit.manifest["lender"] else None

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> "Loan":
        loan: Loan = _nested(cls, "loan", arrays)
        return loan

    def arrays(self) -> dict[str, Array]:
        """Return the arrays to save."""
        return _flattened(self, "loan")

    def local_entities(self, entities: Array) -> Array:
        """Replace each borrowed entity by this wiki's own, or by NO_ENTITY if it has none."""
        local = entities.copy()
        local[is_borrowed(entities)] = self.entities.local[entities[is_borrowed(entities)] - FIRST_BORROWED]
        return local

    def with_pages(self, columns: dict[str, pa.Array], entities: Array) -> dict[str, pa.Array]:
        """Fill in the columns qid and title of those `entities` that are borrowed."""
        if not is_borrowed(entities).any():
            return columns
        rows = np.where(is_borrowed(entities), entities - FIRST_BORROWED, -1)
        lent = pl.DataFrame({"item": self.entities.item[rows], "is_lent": rows >= 0}).select(
            qid=pl.when("is_lent").then(pl.format("Q{}", "item")),
            title=pl.Series(taken_views(Strings(self.entities.title, self.entities.title_offsets), rows, True)),
        )
        return columns | {column.name: column.fill_null(pl.Series(columns[column.name])).to_arrow() for column in lent}

    def page_of(self, entity: int) -> tuple[str, str, None]:
        """Return the QID and the title of a borrowed entity, and None for its page id."""
        row = entity - FIRST_BORROWED
        start, stop = self.entities.title_offsets[row : row + 2]
        return f"Q{self.entities.item[row]}", self.entities.title[start:stop].tobytes().decode(), None

    def page_named(self, name: str) -> tuple[str, str] | None:
        """Return the QID and the title of the entity that has `name` as either, if there is one."""
        entities = self.entities
        if is_qid(name.upper()):
            rows = np.flatnonzero(entities.item == item_of(name.upper()))
        else:
            titles = taken_views(Strings(entities.title, entities.title_offsets), np.arange(len(entities.item)))
            rows = np.flatnonzero(pl.Series(titles) == name)
        return self.page_of(FIRST_BORROWED + int(rows[0]))[:2] if len(rows) else None


def _nested(kind: Any, path: str, arrays: Mapping[str, Array]) -> Any:
    """Return the named tuple of this `kind` whose arrays are saved under `path`."""
    if not hasattr(kind, "_fields"):
        return readonly(arrays[path])
    return kind._make(_nested(kind.__annotations__[name], f"{path}_{name}", arrays) for name in kind._fields)


def _flattened(part: Any, path: str) -> dict[str, Array]:
    if isinstance(part, np.ndarray):
        return {path: part}
    return {
        key: array for name in part._fields for key, array in _flattened(getattr(part, name), f"{path}_{name}").items()
    }
