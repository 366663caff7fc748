"""Tokenising texts of any length. A tokenizer takes some hundred bytes of memory for each character that it holds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mboe_core.arrays import Array

PIECE_CHARACTERS = 1 << 17


def _pieces(text: str) -> Iterator[str]:
    """Cut before a space, where there is one."""
    start = 0
    while len(text) - start > PIECE_CHARACTERS:
        space = text.rfind(" ", start + PIECE_CHARACTERS // 2, start + PIECE_CHARACTERS)
        stop = space if space > 0 else start + PIECE_CHARACTERS
        yield text[start:stop]
        start = stop
    yield text[start:]


def token_ids(tokenizer: Any, texts: Sequence[str]) -> list[Array]:
    """Each text's tokens, with no special ones. The tokenizer is one of the library `tokenizers`."""

    def of(pieces: list[str]) -> list[Array]:
        return [np.array(row.ids, np.int32) for row in tokenizer.encode_batch_fast(pieces, add_special_tokens=False)]

    short = iter(of([text for text in texts if len(text) <= PIECE_CHARACTERS]))
    return [
        next(short) if len(text) <= PIECE_CHARACTERS else np.concatenate([of([piece])[0] for piece in _pieces(text)])
        for text in texts
    ]
