"""The words on either side of a span, hashed alike when types are fitted and when they are used."""

import numpy as np

from mboe_core.mapped import Array
from mboe_dictionaries.matcher.occurrences import Tokens

WORDS = ("before", "two_before", "after", "two_after")


def words_beside(tokens: Tokens, first: Array, last: Array) -> dict[str, Array]:
    """Hashes of the one and the two tokens on each side of some spans."""

    def word(at: Array) -> Array:
        """Half of the token's hash, or 0 for one in another text."""
        at = at.clip(0, len(tokens.word) - 1)
        return np.asarray((tokens.word[at] >> np.uint64(32)).astype(np.uint32) * (tokens.doc[at] == tokens.doc[first]))

    before, after = word(first - 1), word(last)
    two_before = word(first - 2) * np.uint32(31) + before
    two_after = word(last + 1) * np.uint32(31) + after
    hashes = (before, two_before, after, two_after)
    # The same word has another hash in each of the four places.
    return {name: hashes[at] * np.uint32(len(WORDS)) + np.uint32(at) for at, name in enumerate(WORDS)}
