"""Facts about characters, as tables."""

from functools import cache
from typing import Literal

import numpy as np
import regex

from mboe_core.arrays import Array

# The planes past this hold no letters.
CHARACTERS = 0x34000
# For a character class: the scripts in which a run of letters may be several words, or a word and its particles.
UNSPACED = r"\p{Line_Break=SA}\p{Line_Break=ID}\p{Line_Break=CJ}\p{Hangul}\p{Tibetan}"


@cache
def every_character() -> str:
    return np.arange(CHARACTERS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def matching(characters: str) -> Array:
    """For each code point, whether it is in a regular expression's character class."""
    table = np.zeros(CHARACTERS, np.bool_)
    for run in regex.finditer(f"{characters}+", every_character()):
        table[run.start() : run.end()] = True
    return table


@cache
def unstable_under(form: Literal["NFC", "NFKC"]) -> Array:
    """The characters that normalisation may replace, reorder, or join to the one before."""
    return matching(rf"[\P{{{form}_Quick_Check=Yes}}\P{{Canonical_Combining_Class=0}}]")
