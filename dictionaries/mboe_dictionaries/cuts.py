"""Where a long text can be cut without changing what is detected in it."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from mboe_dictionaries.finding import NameFinder
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.thresholds import Detection

PIECE_CHARACTERS = 1 << 20
# A place is judged by this much text on each side. Spaces may stretch a mention to any length, so the text must have
# more letters than a key can be made from: three Hangul letters fold to one character.
CONTEXT_CHARACTERS, CONTEXT_LETTERS = 2000, 4 * MAX_KEY_CHARACTERS
PLACES_TRIED = 100


def _is_harmless(finder: NameFinder, text: str, cut: int, detection: Detection) -> bool:
    """Whether the two sides have, between them, the very mentions that they have together."""
    left, right = text[max(cut - CONTEXT_CHARACTERS, 0) : cut], text[cut : cut + CONTEXT_CHARACTERS]
    if any(sum(map(str.isalnum, side)) < CONTEXT_LETTERS for side in (left, right)):
        return False
    rows = finder.candidates([left + right, left, right], replace(detection, overlap="all"))
    rows = rows.with_columns(pl.col("start", "stop") + (pl.col("doc") == "2").cast(pl.Int64) * len(left))
    is_together = pl.col("doc") == "0"
    return rows.filter(is_together).drop("doc").equals(rows.filter(~is_together).drop("doc"))


def cuts(finder: NameFinder, text: str, detection: Detection) -> Iterator[int]:
    """Places about PIECE_CHARACTERS apart, or further where none is harmless."""
    for first in range(PIECE_CHARACTERS, len(text), PIECE_CHARACTERS):
        for cut in range(first, first + min(PLACES_TRIED, PIECE_CHARACTERS)):
            if _is_harmless(finder, text, cut, detection):
                yield cut
                break
