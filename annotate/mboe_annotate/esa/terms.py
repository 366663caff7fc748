"""The terms of a text: its words, and in scripts without spaces, its characters and each pair of them."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import first_places
from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import IS_CHARACTER, IS_NUMBER, IS_WORD


class Terms(NamedTuple):
    """Text `i` has the distinct terms from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    term: Array  # a 64-bit hash
    times: Array


@kernel
def _list_terms(words: Array, shapes: Array, bounds: Array, starts: Array, terms: Array) -> None:
    """Each text's single terms, and then its pairs."""
    total = 0
    for doc in range(len(bounds) - 1):
        for at in range(bounds[doc], bounds[doc + 1]):
            terms[total] = words[at]
            total += (shapes[at] & IS_CHARACTER != 0) | (shapes[at] & (IS_WORD | IS_NUMBER) == IS_WORD)
        for at in range(bounds[doc], bounds[doc + 1] - 1):
            terms[total] = words[at] * MULTIPLIER + words[at + 1]
            total += shapes[at] & shapes[at + 1] & IS_CHARACTER != 0
        starts[doc + 1] = total


@kernel
def _merge_repeats(earliest: Array, terms: Terms) -> None:
    """Count each term at its first place, and close up the others."""
    for first in earliest:
        terms.times[first] += 1
    total = start = 0
    for doc in range(len(terms.starts) - 1):
        for at in range(start, terms.starts[doc + 1]):
            terms.term[total] = terms.term[at]
            terms.times[total] = terms.times[at]
            total += earliest[at] == at
        start = terms.starts[doc + 1]
        terms.starts[doc + 1] = total


def term_counts(lexicon: Lexicon, texts: pl.Series | pa.Array) -> Terms:
    tokens = lexicon.scan(texts, with_keys=False).tokens
    bounds = np.searchsorted(tokens.doc, np.arange(len(texts) + 1, dtype=np.int32))
    starts = np.zeros(len(bounds), np.int64)
    term = np.empty(2 * len(tokens.word), np.uint64)
    _list_terms(tokens.word, tokens.shape, bounds, starts, term)
    times = np.zeros(starts[-1], np.int32)
    _merge_repeats(first_places(term[: starts[-1]], starts), Terms(starts, term, times))
    return Terms(starts, term[: starts[-1]], times[: starts[-1]])


@kernel
def _weigh(starts: Array, times: Array, tf: Array, idf: Array, out: Array) -> None:
    for doc in range(len(starts) - 1):
        squares = 0.0
        for at in range(starts[doc], starts[doc + 1]):
            squares += (tf[times[at] - 1] * idf[at]) ** 2
        length = np.sqrt(squares)
        for at in range(starts[doc], starts[doc + 1]):
            out[at] = tf[times[at] - 1] * idf[at] / length


def weights_of(terms: Terms, idf: Array) -> Array:
    """Each term's tf-idf, scaled so that a text's vector has length 1."""
    tf = 1 + np.log(np.arange(terms.times.max(initial=0)) + 1)
    out = np.empty(len(idf), np.float32)
    _weigh(readonly(terms.starts), readonly(terms.times), tf, idf.astype(np.float64, copy=False), out)
    return out
