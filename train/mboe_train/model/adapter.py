"""What `mboe adapt` adds to a model for one language: scores for the labels from a text's character n-grams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mboe_core.arrays import Array

FEATURES = 1 << 20
MAX_CHARACTERS = 20_000  # of a document


def count_ngrams(texts: Sequence[str], lengths: Array) -> Any:
    """A sparse row for each text, of one plus the logarithm of each hashed n-gram's count."""
    from sklearn.feature_extraction.text import HashingVectorizer

    reading = {"analyzer": "char_wb", "ngram_range": tuple(lengths.tolist()), "strip_accents": "unicode"}
    hasher = HashingVectorizer(**reading, n_features=FEATURES, alternate_sign=False, norm=None, dtype=np.float32)
    counts = hasher.transform([text[:MAX_CHARACTERS] for text in texts])
    counts.data = 1 + np.log(counts.data)
    return counts


class Adapter(NamedTuple):
    lengths: Array  # of the shortest and the longest n-gram
    known: Array  # the hashes that the wiki has
    rarity: Array  # for each of them, the inverse document frequency
    weights: Array  # for each of them, a row of scores

    def features(self, counts: Any) -> Any:
        from sklearn.preprocessing import normalize

        return normalize(counts[:, self.known].multiply(self.rarity).tocsr())

    def logits(self, texts: Sequence[str]) -> Array:
        return np.asarray(self.features(count_ngrams(texts, self.lengths)) @ self.weights)
