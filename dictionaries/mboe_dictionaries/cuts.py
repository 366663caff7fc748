"""Where a long text can be cut without changing what is detected in it."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from mboe_dictionaries.dictionary import Dictionary
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS

PIECE_CHARACTERS = 1 << 20
# A place is judged by this much text on each side. Spaces may stretch a mention to any length, so the text must have
# more letters than a key can be made from: three Hangul letters fold to one character.
CONTEXT_CHARACTERS, CONTEXT_LETTERS = 2000, 4 * MAX_KEY_CHARACTERS
PLACES_TRIED = 100


def _is_harmless(dictionary: Dictionary, text: str, cut: int, settings: Mapping[str, Any]) -> bool:
    """Whether the two sides have, between them, the very mentions that they have together."""
    left, right = text[max(cut - CONTEXT_CHARACTERS, 0) : cut], text[cut : cut + CONTEXT_CHARACTERS]
    if any(sum(map(str.isalnum, side)) < CONTEXT_LETTERS for side in (left, right)):
        return False
    rows = dictionary.detect([left + right, left, right], **{**settings, "overlap": "all"})
    rows = rows.with_columns(pl.col("start", "stop") + (pl.col("doc") == "2").cast(pl.Int64) * len(left))
    is_together = pl.col("doc") == "0"
    return rows.filter(is_together).drop("doc").equals(rows.filter(~is_together).drop("doc"))


def cuts(dictionary: Dictionary, text: str, settings: Mapping[str, Any]) -> Iterator[int]:
    """Places about PIECE_CHARACTERS apart, or further where none is harmless. `settings` are those of `detect`."""
    for first in range(PIECE_CHARACTERS, len(text), PIECE_CHARACTERS):
        for cut in range(first, first + min(PLACES_TRIED, PIECE_CHARACTERS)):
            if _is_harmless(dictionary, text, cut, settings):
                yield cut
                break
