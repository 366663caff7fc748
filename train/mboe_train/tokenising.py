"""Tokenise texts of any length in bounded memory.

A tokenizer uses some hundred bytes for each character of its input, so a very long text is tokenised in pieces.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mboe_core.arrays import Array

PIECE_CHARACTERS = 1 << 17


def _pieces(text: str) -> Iterator[str]:
    """Split a text into pieces of at most PIECE_CHARACTERS.

    To keep words whole, a piece ends before the last space in its second half, if there is one.
    """
    start = 0
    while len(text) - start > PIECE_CHARACTERS:
        space = text.rfind(" ", start + PIECE_CHARACTERS // 2, start + PIECE_CHARACTERS)
        stop = space if space > 0 else start + PIECE_CHARACTERS
        yield text[start:stop]
        start = stop
    yield text[start:]


def token_ids(tokenizer: Any, texts: Sequence[str]) -> list[Array]:
    """Return each text's token ids, without special tokens. `tokenizer` is a `tokenizers.Tokenizer`."""

    def encode(batch: list[str]) -> list[Array]:
        encodings = tokenizer.encode_batch_fast(batch, add_special_tokens=False)
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    # The short texts go in one batch. Each long text goes a piece at a time.
    short_ids = iter(encode([text for text in texts if len(text) <= PIECE_CHARACTERS]))
    ids = []
    for text in texts:
        if len(text) <= PIECE_CHARACTERS:
            ids.append(next(short_ids))
        else:
            ids.append(np.concatenate([encode([piece])[0] for piece in _pieces(text)]))
    return ids
