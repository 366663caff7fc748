"""Unicode properties as boolean tables indexed by code point, which numba kernels can read."""

from functools import cache
from typing import Literal

import numpy as np
import regex

from mboe_core.arrays import Array

# The length of each table. There are no letters past this code point.
CHARACTERS = 0x34000
# The scripts in which a run of letters may be several words, or a word and its particles, such as Thai, Chinese,
# Japanese and Korean. This goes inside the brackets of a `regex` character class.
UNSPACED = r"\p{Line_Break=SA}\p{Line_Break=ID}\p{Line_Break=CJ}\p{Hangul}\p{Tibetan}"


@cache
def every_character() -> str:
    """Return the string of all code points below CHARACTERS, in which each character's index is its code point."""
    # UTF-32 is just the code points as 32-bit numbers. Surrogates are let through, so that no index is skipped.
    return np.arange(CHARACTERS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def character_class_table(character_class: str) -> Array:
    """Return a table [CHARACTERS] of whether each code point matches a `regex` character class, such as "[a-z]"."""
    table = np.zeros(CHARACTERS, np.bool_)
    for run in regex.finditer(f"{character_class}+", every_character()):
        table[run.start() : run.end()] = True
    return table


@cache
def unstable_under(form: Literal["NFC", "NFKC"]) -> Array:
    """Return a table of the code points that this normalisation may replace, reorder, or join to the one before."""
    # `\P` negates: these fail Unicode's quick check for the form, or have a combining class other than 0.
    return character_class_table(rf"[\P{{{form}_Quick_Check=Yes}}\P{{Canonical_Combining_Class=0}}]")
