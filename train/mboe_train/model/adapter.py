"""A linear model over character n-grams, whose logits are added to a classifier's for documents in one language.

`mboe adapt` fits it by self-training on that language's Wikipedia (see `training/adapting.py`). Its features are the
TF-IDF values of hashed n-grams.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mboe_core.arrays import Array

FEATURES = 1 << 20  # the number of hash buckets
MAX_CHARACTERS = 20_000  # the rest of a longer document is ignored


def count_ngrams(texts: Sequence[str], lengths: Array) -> Any:
    """Return the sublinear term frequency, 1 + log(count), of each hashed n-gram, as a CSR matrix [texts, FEATURES].

    `lengths` has the shortest and the longest n-gram length. N-grams do not cross word boundaries.
    """
    from sklearn.feature_extraction.text import HashingVectorizer

    analysis = {"analyzer": "char_wb", "ngram_range": tuple(lengths.tolist()), "strip_accents": "unicode"}
    hasher = HashingVectorizer(**analysis, n_features=FEATURES, alternate_sign=False, norm=None, dtype=np.float32)
    counts = hasher.transform([text[:MAX_CHARACTERS] for text in texts])
    counts.data = 1 + np.log(counts.data)
    return counts


class Adapter(NamedTuple):
    """One language's n-gram model. The fields are saved under these names."""

    lengths: Array  # [2], the shortest and the longest n-gram length
    known: Array  # [features], the hash buckets in use: those that recur in the sample of the wiki
    rarity: Array  # [features], the inverse document frequency (IDF)
    weights: Array  # [features, labels]

    def features(self, counts: Any) -> Any:
        """Turn a matrix from `count_ngrams` into L2-normalised TF-IDF rows, [texts, features]."""
        from sklearn.preprocessing import normalize

        return normalize(counts[:, self.known].multiply(self.rarity).tocsr())

    def logits(self, texts: Sequence[str]) -> Array:
        """Return what to add to the classifier's logits, [texts, labels]."""
        return np.asarray(self.features(count_ngrams(texts, self.lengths)) @ self.weights)
