"""What the matcher knows about each character: what it folds to, and how it joins its neighbours.

A character folds to one or more units, which are the code points of its key, decomposed. Decomposing is what lets
each character fold by itself, whether or not the text was composed. The alphabet is saved in the store, so
detection does not depend on the Unicode version of the Python that runs it.

The alphabet in which the spellings of a name are the same, by the rules of `spelling.toml`.

A character that does not count is an OPTIONAL unit. In the place of a code point, it has the position of a list of
pairs: a letter, and the letter that it makes together with that one. So decomposed text reads as composed text does.
"""

import unicodedata
from functools import cache

import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import CHARACTERS, matching
from mboe_dictionaries.keys import fold, language_rule
from mboe_dictionaries.spelling import spelling_of

# A unit holds a code point, a kind, and flags.
POINT = (1 << 21) - 1
KIND_SHIFT = 21
PUNCTUATION, WORD, HANGUL, SOLO, KATAKANA, MARK, SPACE, OPTIONAL = range(8)
UNORDERED = 1 << 24  # a mark that normalisation may move among its neighbours
UPPER = 1 << 25
LOWER = 1 << 26
SYMBOL = 1 << 27  # from ™ or ², which fold to letters and digits but do not belong to the word beside them
MORE = 1 << 28  # another unit of the same character follows
EXPANDS = 1 << 29  # not a unit: the code point's place holds the position of the character's units
LOOSE = 1 << 30  # from a letter that the loose alphabet reads as another, or leaves out

# Later classes override earlier ones.
_KINDS = (
    (WORD, r"[\p{L}\p{Nd}\p{Nl}]"),
    (SOLO, r"[\p{Han}\p{Hiragana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}〆]"),
    (HANGUL, r"\p{Hangul}"),
    (KATAKANA, r"\p{Katakana}"),
    (SOLO, "[ヵヶ]"),
    # Beside true marks: what cannot start a syllable in Korean, katakana, Thai or Lao; soft hyphens; joiners.
    (MARK, r"[\p{M}\u1160-\u11ff\ud7b0-\ud7ffーァィゥェォッャュョヮะาๅະາ\u00ad\u200d]"),
    (SPACE, r"[\s\x1c-\x1f]"),
)


@cache
def plain_units() -> tuple[Array, Array]:
    """Each code point as a unit, and the flags that it gives to what it folds to."""
    kinds = np.zeros(CHARACTERS, np.int32)
    for kind, characters in _KINDS:
        kinds[matching(characters)] = kind
    units = np.arange(CHARACTERS, dtype=np.int32) | kinds << KIND_SHIFT
    units[matching(r"\P{Canonical_Combining_Class=0}")] |= UNORDERED
    traits = np.zeros(CHARACTERS, np.int32)
    for flag, characters in ((UPPER, r"\p{Lu}"), (LOWER, r"\p{Ll}"), (SYMBOL, r"[\p{S}\p{No}]")):
        traits[matching(characters)] |= flag
    return units, traits


@cache
def folded_characters(lang: str) -> dict[int, str]:
    """The decomposed key of each character that is not its own."""
    changing = np.flatnonzero(matching(r"[\p{Changes_When_Casefolded}\P{NFKD_Quick_Check=Yes}]")).tolist()
    return {point: unicodedata.normalize("NFKD", fold(chr(point), lang)) for point in (*changing, *language_rule(lang))}


def alphabet_of(folded: dict[int, str], units: Array, traits: Array) -> Array:
    """A unit for each code point, followed by the units of the characters that have several."""
    points = np.array(list(folded))
    sizes = np.array([len(text) for text in folded.values()])
    starts = np.cumsum(sizes) - sizes
    expansions = units[np.frombuffer("".join(folded.values()).encode("utf-32-le"), "<u4")] | MORE
    expansions |= np.repeat(traits[points] & (SYMBOL | LOOSE), sizes)
    expansions[starts] |= traits[points]
    expansions[starts + sizes - 1] &= ~MORE

    table = units | traits
    table[points] = np.where(sizes == 1, expansions[starts], CHARACTERS + starts | EXPANDS)
    return np.concatenate([table, expansions])


@cache
def build_alphabet(lang: str) -> Array:
    """The exact alphabet, which tells apart all that mention keys do."""
    return alphabet_of(folded_characters(lang), *plain_units())


@inlined
def first_unit(alphabet: Array, point: int) -> tuple[int, int]:
    """A character's first unit, and its position, after which any others lie."""
    if point >= CHARACTERS:
        return point, 0
    unit = signed(alphabet[np.uint64(point)])
    if unit & EXPANDS:
        return signed(alphabet[unit & POINT]), unit & POINT
    return unit, point


@routine
def kind_of(unit: int) -> int:
    return unit >> KIND_SHIFT & 7


END_OF_LIST = -1
# A dot between two ideographs counts in Japanese, where it also parts the items of a list.
COUNTING_DOT = SPACE << KIND_SHIFT | SYMBOL


@cache
def build_loose_alphabet(lang: str) -> Array:
    rules = spelling_of(lang)
    exact = folded_characters(lang)
    units, traits = (array.copy() for array in plain_units())
    for dot in rules.dots:
        units[ord(dot)] = COUNTING_DOT if lang == "ja" else SPACE << KIND_SHIFT
    listed = "".join(f"\\U{ord(character):08x}" for character in (*rules.read, *rules.alphabet))
    is_affected = matching(rf"[{rules.ignore}{rules.accents}{listed}\p{{Nd}}]")
    affected = set(map(chr, np.flatnonzero(is_affected).tolist()))

    loose = dict(exact)
    optional = {}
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

    alphabet = alphabet_of(loose, units, traits)
    lists = [END_OF_LIST]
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
