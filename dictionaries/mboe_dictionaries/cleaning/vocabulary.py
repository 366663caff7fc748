"""What the steps of cleaning ask a dictionary: whether a phrase, such as a hashtag's words, is a name."""

from typing import NamedTuple

import numpy as np

from mboe_core.native.jit import Array, routine
from mboe_core.native.strings import readonly
from mboe_core.native.utf8 import copy
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.index import Index
from mboe_dictionaries.matcher.occurrences import key_of_phrase
from mboe_dictionaries.matcher.tokens import token_buffer

MAX_PHRASE_BYTES = 4 * MAX_KEY_CHARACTERS
# An index with no keys, for a text that is cleaned without a dictionary.
NO_INDEX = Index(
    alphabet=readonly(np.empty(0, np.int32)),
    exact=readonly(np.empty(0, np.int32)),
    filter=readonly(np.empty(0, np.uint64)),
    directory=readonly(np.empty(0, np.int32)),
    forms=readonly(np.empty(0, np.uint64)),
    spellings=readonly(np.empty(0, np.uint32)),
    letters=readonly(np.empty(0, np.uint32)),
)


class Vocabulary(NamedTuple):
    """A dictionary's index of keys, with the scratch space in which a kernel looks up a phrase."""

    keys: Index
    phrase: Array
    tokens: Array

    @classmethod
    def of(cls, keys: Index) -> "Vocabulary":
        return cls(keys, np.empty(MAX_PHRASE_BYTES, np.uint8), token_buffer(MAX_PHRASE_BYTES))


@routine
def is_name(vocabulary: Vocabulary, first: Array, between: Array, second: Array) -> bool:
    """Return whether the dictionary has the phrase that three pieces of UTF-8 make."""
    if not len(vocabulary.keys.forms) or len(first) + len(between) + len(second) > MAX_PHRASE_BYTES:
        return False
    size = copy(first, 0, len(first), vocabulary.phrase, 0)
    size = copy(between, 0, len(between), vocabulary.phrase, size)
    size = copy(second, 0, len(second), vocabulary.phrase, size)
    return key_of_phrase(vocabulary.keys, vocabulary.phrase, 0, size, vocabulary.tokens) >= 0
