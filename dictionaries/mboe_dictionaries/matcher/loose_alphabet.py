"""The alphabet in which the spellings of a name are the same, by the rules of `spelling.toml`.

A character that does not count is an OPTIONAL unit. In the place of a code point, it has the position of a list of
pairs: a letter, and the letter that it makes together with that one. So decomposed text reads as composed text does.
"""

import unicodedata
from functools import cache

import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, routine
from mboe_core.native.unicode import matching
from mboe_dictionaries.matcher.alphabet import (
    KIND_SHIFT,
    LOOSE,
    OPTIONAL,
    POINT,
    SPACE,
    SYMBOL,
    alphabet_of,
    folded_characters,
    plain_units,
)
from mboe_dictionaries.spelling import spelling_of

END_OF_LIST = -1
# A dot between two ideographs counts in Japanese, where it also parts the items of a list.
COUNTING_DOT = SPACE << KIND_SHIFT | SYMBOL


@cache
def build_loose_alphabet(lang: str) -> Array:
    rules, exact = spelling_of(lang), folded_characters(lang)
    units, traits = (array.copy() for array in plain_units())
    for dot in rules.dots:
        units[ord(dot)] = COUNTING_DOT if lang == "ja" else SPACE << KIND_SHIFT
    listed = "".join(f"\\U{ord(character):08x}" for character in (*rules.read, *rules.alphabet))
    is_affected = matching(rf"[{rules.ignore}{rules.accents}{listed}\p{{Nd}}]")
    affected = set(map(chr, np.flatnonzero(is_affected).tolist()))

    loose, optional = dict(exact), {}
    for point, key in ({ord(character): character for character in affected} | exact).items():
        if affected.isdisjoint(key):
            continue
        # ´ is a space and an accent in a key, and must be an apostrophe at once for the rules of boundaries.
        loose[point] = rules.loosen(key).replace(" '", "'")
        if not loose[point] or rules.is_accent(key[0]):
            optional[point] = key[0]
            del loose[point]
        if _letters(loose.get(point, "")) != _letters(key):
            traits[point] |= LOOSE

    alphabet, lists = alphabet_of(loose, units, traits), [END_OF_LIST]
    starts = {}
    for accent in dict.fromkeys(accent for _, accent in rules.compositions):
        starts[accent] = len(lists)
        for (base, mark), letter in rules.compositions.items():
            lists += [ord(base or "\0"), ord(letter)] if mark == accent else []
        lists.append(END_OF_LIST)
    for point, character in optional.items():
        flags = LOOSE if rules.is_accent(character) else 0
        alphabet[point] = OPTIONAL << KIND_SHIFT | flags | len(alphabet) + starts.get(character, 0)
    return np.concatenate([alphabet, np.array(lists, np.int32)])


def _letters(text: str) -> list[str]:
    """Its letters, digits and marks. The rest can differ between two spellings that are both exact."""
    return [
        character for character in unicodedata.normalize("NFD", text) if unicodedata.category(character)[0] in "LNM"
    ]


@routine
def composed(alphabet: Array, optional: int, last: int) -> int:
    """The letter that an OPTIONAL unit makes with the code point before it, or 0. With none before it, `last` is 0."""
    at = optional & POINT
    while alphabet[at] != END_OF_LIST:
        if alphabet[at] == last:
            return signed(alphabet[at + 1])
        at += 2
    return 0
