"""Texts as runs of hashed words: the matcher's tokens, without punctuation."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.hashing import scramble
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import PUNCTUATION, first_unit, kind_of
from mboe_dictionaries.matcher.tokens import TOKENS_PER_BYTE, token_buffer, tokenise


class Words(NamedTuple):
    """The words of text `i` are entries `offsets[i]` to `offsets[i + 1]`."""

    hashes: Array
    starts: Array  # in code points
    offsets: Array


@kernel
def _split(alphabet: Array, texts: Strings, tokens: Array, words: Words) -> None:
    total = 0
    for row in range(len(texts.offsets) - 1):
        origin = texts.offsets[row]
        for token in tokens[: tokenise(alphabet, texts.data, origin, texts.offsets[row + 1], tokens)]:
            if kind_of(first_unit(alphabet, decode(texts.data, origin + token.first_byte)[0])[0]) != PUNCTUATION:
                words.hashes[total], words.starts[total] = scramble(token.hash), token.start
                total += 1
        words.offsets[row + 1] = total


def split_words(alphabet: Array, texts: pa.Array | pa.ChunkedArray) -> Words:
    packed = strings.from_arrow(texts)
    room = TOKENS_PER_BYTE * int(packed.offsets[-1] - packed.offsets[0])
    words = Words(np.empty(room, np.uint64), np.empty(room, np.int32), np.zeros(len(texts) + 1, np.int64))
    _split(alphabet, packed, token_buffer(strings.longest(packed)), words)
    return Words(words.hashes[: words.offsets[-1]], words.starts[: words.offsets[-1]], words.offsets)
