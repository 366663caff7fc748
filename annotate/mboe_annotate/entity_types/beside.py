"""The words on either side of a span, hashed alike when types are fitted and when they are used."""

import numpy as np

from mboe_core.mapped import Array
from mboe_dictionaries.matcher.occurrences import Tokens

WORDS = ("before", "two_before", "after", "two_after")


def words_beside(tokens: Tokens, first: Array, last: Array) -> dict[str, Array]:
    """Hashes of the one and the two tokens on each side of some spans."""

    def word(at: Array, own: Array) -> Array:
        at = at.clip(0, len(tokens.word) - 1)
        return np.asarray((tokens.word[at] >> np.uint64(32)).astype(np.uint32) * (tokens.doc[at] == tokens.doc[own]))

    before, after = word(first - 1, first), word(last, first)
    two_before, two_after = (
        word(first - 2, first) * np.uint32(31) + before,
        word(last + 1, first) * np.uint32(31) + after,
    )
    hashes = (before, two_before, after, two_after)
    return {name: own * np.uint32(4) + np.uint32(at) for at, (name, own) in enumerate(zip(WORDS, hashes, strict=True))}
