"""`mention_key` for a whole column, at the speed that a dump needs."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.unicode import CHARACTERS, matching, unstable_under
from mboe_core.native.utf8 import decode, encode
from mboe_dictionaries.keys import fold, language_rule, mention_key

HARD = -1


@cache
def _folds(lang: str) -> Array:
    """What each character folds to, or HARD if that is several characters or depends on its neighbours."""
    unstable = unstable_under("NFKC")
    table = np.where(unstable, HARD, np.arange(CHARACTERS)).astype(np.int32)
    for point in [*np.flatnonzero(matching(r"\p{Changes_When_Casefolded}") & ~unstable).tolist(), *language_rule(lang)]:
        folded = fold(chr(point), lang)
        table[point] = ord(folded) if len(folded) == 1 else HARD
    table[[point for point in range(0x3001) if chr(point).isspace()]] = 32
    # Full-width letters and brackets are common in Japanese and Chinese, and a hard text holds the GIL.
    for point in np.flatnonzero(unstable).tolist():
        plain = unicodedata.normalize("NFKC", chr(point))
        if len(plain) == 1 and not unstable[ord(plain)]:
            table[point] = table[ord(plain)]
    return table


@kernel
def _fold_easy(folds: Array, texts: Strings, out: Strings, hard: Array) -> None:
    for row in range(len(hard)):
        at = texts.offsets[row]
        first = out.offsets[row]
        end = first
        while at < texts.offsets[row + 1] and not hard[row]:
            point, at = decode(texts.data, at)
            point = folds[point] if point < len(folds) else HARD
            hard[row] = point == HARD
            if point != HARD and (point != 32 or (end > first and out.data[end - 1] != 32)):
                end = encode(point, out.data, end)
        out.offsets[row + 1] = end - (end > first and out.data[end - 1] == 32)


def mention_keys(texts: pa.Array | pa.ChunkedArray, lang: str) -> pa.Array:
    packed = strings.from_arrow(texts)
    out = strings.allocate(len(texts), 2 * len(packed.data))
    hard = np.zeros(len(texts), np.bool_)
    _fold_easy(_folds(lang), packed, out, hard)
    return strings.redo(strings.to_arrow(out), hard, texts, lambda text: mention_key(text, lang))
