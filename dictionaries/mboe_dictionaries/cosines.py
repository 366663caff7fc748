"""The vectors that point most nearly the same way as others."""

import numpy as np

from mboe_core.mapped import Array

# A block of rows fits in the processor's cache. A score for each query and each candidate is held at once.
SCANNED_ROWS, QUERIES_AT_ONCE = 512, 256


def _directions(vectors: Array, centre: Array) -> Array:
    centred: Array = vectors.astype(np.float32)
    centred -= centre
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred)).clip(1e-12)[:, None]
    return centred


def _highest(scores: Array, count: int) -> Array:
    """The positions of the highest scores, from the top down. Of equal ones the earlier is first."""
    contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def most_similar(
    items: Array, vectors: Array, others: Array, other_vectors: Array, centre: Array, count: int
) -> tuple[Array, Array]:
    """For each item, the `count` of `others` with the highest cosine about `centre`, itself aside, and the cosines."""
    best, cosines = np.empty((len(items), count), np.int64), np.empty((len(items), count), np.float32)
    others = np.ascontiguousarray(others)
    for first in range(0, len(items) if count else 0, QUERIES_AT_ONCE):
        queries = _directions(vectors[first : first + QUERIES_AT_ONCE], centre)
        scores = np.empty((len(queries), len(others)), np.float32)
        for start in range(0, len(others), SCANNED_ROWS):
            block = slice(start, start + SCANNED_ROWS)
            scores[:, block] = queries @ _directions(other_vectors[block], centre).T
        for at, row in enumerate(scores, first):
            row[others == items[at]] = -np.inf
            top = _highest(row, count)
            best[at], cosines[at] = others[top], row[top]
    return best, cosines
