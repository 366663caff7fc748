"""Counting and weighting the terms of texts, for Explicit Semantic Analysis.

A text's *terms* are its words, apart from numbers. In scripts without spaces, they are its characters and its character
bigrams. A term is held as a 64-bit hash.

The kernels filter without a branch: each entry is always written, and the output's length then grows by 1 or 0.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import first_indexes
from mboe_core.native.hashing import MULTIPLIER
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.matcher.occurrences import IS_CHARACTER, IS_NUMBER, IS_WORD


class Terms(NamedTuple):
    """The term counts of some texts, in CSR layout: text `i` has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Array  # [texts + 1]
    hashes: Array  # each distinct term of each text
    counts: Array  # how often the term occurs in that text


@kernel
def _list_terms(words: Array, shapes: Array, bounds: Array, starts: Array, terms: Array) -> None:
    """Write each text's unigrams and then its bigrams to `terms`, with repeats, and their CSR offsets to `starts`.

    `words` and `shapes` have each token's hash and flags. Text `i` has the tokens from `bounds[i]` to `bounds[i + 1]`.
    The flag IS_CHARACTER marks a token that is one character of a script without spaces.
    """
    total = 0
    for doc in range(len(bounds) - 1):
        for i in range(bounds[doc], bounds[doc + 1]):
            is_character = (shapes[i] & IS_CHARACTER) != 0
            is_word_and_no_number = (shapes[i] & (IS_WORD | IS_NUMBER)) == IS_WORD
            terms[total] = words[i]
            total += is_character | is_word_and_no_number
        for i in range(bounds[doc], bounds[doc + 1] - 1):
            are_both_characters = (shapes[i] & shapes[i + 1] & IS_CHARACTER) != 0
            terms[total] = words[i] * MULTIPLIER + words[i + 1]  # the bigram's hash
            total += are_both_characters
        starts[doc + 1] = total


@kernel
def _merge_repeats(first_occurrence: Array, terms: Terms) -> None:
    """Compact `terms` in place, so that each text has each term once, with its count. The counts must start at zero.

    `first_occurrence[i]` is the index of the first entry of the same text that has the term of entry `i`.
    """
    for first in first_occurrence:
        terms.counts[first] += 1
    total = 0
    old_start = 0
    for doc in range(len(terms.starts) - 1):
        for i in range(old_start, terms.starts[doc + 1]):
            terms.hashes[total] = terms.hashes[i]
            terms.counts[total] = terms.counts[i]
            total += first_occurrence[i] == i
        old_start = terms.starts[doc + 1]
        terms.starts[doc + 1] = total


def term_counts(lexicon: Lexicon, texts: pl.Series | pa.Array) -> Terms:
    """Tokenise texts by the rules of a language's lexicon, and count each text's terms."""
    tokens = lexicon.scan(texts, with_keys=False).tokens  # only tokenises, and looks for no names
    # `tokens.doc` is the position of each token's text, so this finds where each text's tokens start.
    token_bounds = np.searchsorted(tokens.doc, np.arange(len(texts) + 1, dtype=np.int32))
    starts = np.zeros(len(token_bounds), np.int64)
    hashes = np.empty(2 * len(tokens.word), np.uint64)  # a token gives at most a unigram and a bigram
    _list_terms(tokens.word, tokens.shape, token_bounds, starts, hashes)
    occurrence_count = starts[-1]
    counts = np.zeros(occurrence_count, np.int32)
    # For each entry, find the first entry of the same text that has the same hash.
    first_occurrence = first_indexes(hashes[:occurrence_count], bounds=starts)
    _merge_repeats(first_occurrence, Terms(starts, hashes, counts))
    distinct_count = starts[-1]  # `_merge_repeats` has rewritten `starts`
    return Terms(starts, hashes[:distinct_count], counts[:distinct_count])


@kernel
def _weigh(starts: Array, counts: Array, tf: Array, idf: Array, out: Array) -> None:
    """Write each text's L2-normalised tf-idf weights to `out`. `tf[n - 1]` is the weight of a count of `n`."""
    for doc in range(len(starts) - 1):
        squares = 0.0
        for i in range(starts[doc], starts[doc + 1]):
            squares += (tf[counts[i] - 1] * idf[i]) ** 2
        length = np.sqrt(squares)
        for i in range(starts[doc], starts[doc + 1]):
            out[i] = tf[counts[i] - 1] * idf[i] / length


def tfidf_weights(terms: Terms, idf: Array) -> Array:
    """Return each entry's (1 + log count) × idf, scaled so that each text's vector has length 1.

    `idf` has a value for each entry of `terms`.
    """
    sublinear_tf = 1 + np.log(np.arange(terms.counts.max(initial=0)) + 1)  # for each count from 1 up
    out = np.empty(len(idf), np.float32)
    # The arrays of `terms` are always passed read-only, so that numba does not also compile for writable ones.
    _weigh(readonly(terms.starts), readonly(terms.counts), sublinear_tf, idf.astype(np.float64, copy=False), out)
    return out
