"""Computing `mention_key` for a whole column of texts, at the speed that a dump needs.

A mention key is a text in NFKC, case-folded, with single spaces. Most characters fold to one character whatever their
neighbours, so a kernel folds them through a table. The few texts that have any other character are then redone in
Python, by `mention_key` itself.
"""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.unicode import CHARACTERS, character_class_table, unstable_under
from mboe_core.native.utf8 import decode, encode
from mboe_dictionaries.keys import fold, language_rule, mention_key

# In the table: the character folds to several characters, or its folding depends on its neighbours.
NEEDS_PYTHON = -1
SPACE = ord(" ")
LAST_WHITE_SPACE = 0x3000  # the ideographic space


@cache
def _fold_table(lang: str) -> Array:
    """Return the code point that each code point folds to, or NEEDS_PYTHON. All white space folds to SPACE.

    The table has CHARACTERS entries. It leaves out the higher code points, among which there are no letters.
    """
    # These are the characters that NFKC may change, alone or together with a neighbour.
    is_unstable = unstable_under("NFKC")
    table = np.where(is_unstable, NEEDS_PYTHON, np.arange(CHARACTERS)).astype(np.int32)
    changes_case = np.flatnonzero(character_class_table(r"\p{Changes_When_Casefolded}") & ~is_unstable).tolist()
    # `language_rule` has the code points that only this language folds, such as traditional Chinese characters.
    for point in [*changes_case, *language_rule(lang)]:
        folded = fold(chr(point), lang)
        table[point] = ord(folded) if len(folded) == 1 else NEEDS_PYTHON
    white_space = [point for point in range(LAST_WHITE_SPACE + 1) if chr(point).isspace()]
    table[white_space] = SPACE

    # An unstable character that normalises to one stable character can use the table too. This matters because
    # full-width letters and brackets are common in Japanese and Chinese, and the Python path holds the GIL.
    for point in np.flatnonzero(is_unstable).tolist():
        normalised = unicodedata.normalize("NFKC", chr(point))
        if len(normalised) == 1 and not is_unstable[ord(normalised)]:
            table[point] = table[ord(normalised)]
    return table


@kernel
def _fold_by_table(fold_table: Array, texts: Strings, out: Strings, needs_python: Array) -> None:
    """Write each text's mention key to `out`, or else set its `needs_python` and leave its key unfinished.

    A `Strings` holds UTF-8 bytes in `data`, where string i runs from `offsets[i]` to `offsets[i + 1]`. `decode` reads a
    code point and `encode` writes one, and each returns the position after it.
    """
    for row in range(len(needs_python)):
        offset = texts.offsets[row]
        key_start = out.offsets[row]
        key_end = key_start
        while offset < texts.offsets[row + 1] and not needs_python[row]:
            point, offset = decode(texts.data, offset)
            point = fold_table[point] if point < len(fold_table) else NEEDS_PYTHON
            needs_python[row] = point == NEEDS_PYTHON
            # A space is written only after a character that is not a space.
            if point != NEEDS_PYTHON and (point != SPACE or (key_end > key_start and out.data[key_end - 1] != SPACE)):
                key_end = encode(point, out.data, key_end)
        has_trailing_space = key_end > key_start and out.data[key_end - 1] == SPACE
        out.offsets[row + 1] = key_end - 1 if has_trailing_space else key_end


def mention_keys(texts: pa.Array | pa.ChunkedArray, lang: str) -> pa.Array:
    """Return `mention_key(text, lang)` for each text."""
    packed = strings.from_arrow(texts)
    # A folded character may take more bytes than the original, so there is room for twice as many.
    out = strings.allocate(len(texts), 2 * len(packed.data))
    needs_python = np.zeros(len(texts), np.bool_)
    _fold_by_table(_fold_table(lang), packed, out, needs_python)
    # Replace the unfinished key of each text in `needs_python` with the result of `mention_key`.
    return strings.recompute_flagged(strings.to_arrow(out), needs_python, texts, lambda text: mention_key(text, lang))
