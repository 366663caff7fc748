"""The matcher's character tables: what each character folds to, and how it joins its neighbours in a token.

A character folds to one or more *units*. These are the code points of its mention key in decomposed form (NFKD), so "É"
folds to two units: "e" and a combining acute accent. Decomposing lets each character fold by itself, whether or not the
text was composed. A unit is an int32:

    bits 0-20   the code point
    bits 21-23  its kind, such as WORD or SPACE
    bits 24-30  flags, such as UPPER

An *alphabet* is an int32 array with up to three parts:

1. An entry for each code point. It is the character's only unit, or else EXPANDS and a position in part 2.
2. The units of the characters that fold to several. All but a character's last unit have HAS_NEXT.
3. Composition lists, in the loose alphabet only.

Each language has two alphabets. The *exact* one makes every distinction that mention keys make. The *loose* one also
applies the rules of `spelling.toml`, so that spelling variants such as "São" and "Sao" fold alike.

In the loose alphabet, an accent or an invisible character is an IGNORABLE unit. In place of a code point, that unit has
the position of its composition list: pairs of a base letter and the letter that the accent makes of it, and then
END_OF_LIST. So in Spanish, "n" and a combining tilde read as "ñ", just as the composed character does.

The alphabets are saved in the store, so detection does not depend on the Unicode version of the Python that runs it.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

import unicodedata
from functools import cache

import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.unicode import CHARACTERS, character_class_table
from mboe_dictionaries.keys import fold, language_rule
from mboe_dictionaries.spelling import spelling_of

POINT_MASK = (1 << 21) - 1
KIND_SHIFT = 21
KIND_MASK = 0b111

# The kinds of unit. Their order matters, because the tokeniser tests ranges of them.
PUNCTUATION = 0  # anything that is of no other kind
WORD = 1  # a letter or digit of a script that puts spaces between words
HANGUL = 2
UNSPACED = 3  # a letter of a script without spaces, such as Chinese or Thai, which is a token by itself
KATAKANA = 4
MARK = 5  # a character that belongs to the one before it
SPACE = 6
IGNORABLE = 7  # an accent or an invisible character, in the loose alphabet

# The flags of a unit.
COMBINING = 1 << 24  # a combining mark that Unicode normalisation may reorder among its neighbours
UPPER = 1 << 25  # the character was a capital before it was folded
LOWER = 1 << 26  # the character was a lower-case letter
SYMBOL = 1 << 27  # from a symbol. ™ and ² fold to letters and digits, but do not belong to the word beside them
HAS_NEXT = 1 << 28  # another unit of the same character follows
EXPANDS = 1 << 29  # the entry is not a unit: its low bits are the position of the character's first unit
LOOSE = 1 << 30  # from a letter that the loose alphabet reads as another, or leaves out

END_OF_LIST = -1
# A dot between the parts of a name reads as a space. In Japanese such a dot also separates the items of a list, so it
# has the SYMBOL flag, which tells the tokeniser not to ignore it between two ideographs.
SIGNIFICANT_DOT = SPACE << KIND_SHIFT | SYMBOL

# The characters of each kind. Later classes override earlier ones.
_KINDS = (
    (WORD, r"[\p{L}\p{Nd}\p{Nl}]"),
    (UNSPACED, r"[\p{Han}\p{Hiragana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Tai_Tham}〆]"),
    (HANGUL, r"\p{Hangul}"),
    (KATAKANA, r"\p{Katakana}"),
    (UNSPACED, "[ヵヶ]"),
    # Beside true marks: what cannot start a syllable in Korean, katakana, Thai or Lao; soft hyphens; joiners.
    (MARK, r"[\p{M}\u1160-\u11ff\ud7b0-\ud7ffーァィゥェォッャュョヮะาๅະາ\u00ad\u200d]"),
    (SPACE, r"[\s\x1c-\x1f]"),
)


@cache
def plain_units() -> tuple[Array, Array]:
    """Return two arrays that are indexed by code point, before any folding.

    The first has each code point as a unit, with its kind. The second has the flags (UPPER, LOWER and SYMBOL) that the
    character passes on to the units that it folds to.
    """
    kinds = np.zeros(CHARACTERS, np.int32)
    for kind, characters in _KINDS:
        kinds[character_class_table(characters)] = kind
    units = np.arange(CHARACTERS, dtype=np.int32) | kinds << KIND_SHIFT
    units[character_class_table(r"\P{Canonical_Combining_Class=0}")] |= COMBINING

    source_flags = np.zeros(CHARACTERS, np.int32)
    for flag, characters in ((UPPER, r"\p{Lu}"), (LOWER, r"\p{Ll}"), (SYMBOL, r"[\p{S}\p{No}]")):
        source_flags[character_class_table(characters)] |= flag
    return units, source_flags


@cache
def folded_characters(lang: str) -> dict[int, str]:
    """Return the decomposed mention key of each code point that folding may change, such as "ss" for "ß"."""
    # The characters that case folding or NFKD changes. `language_rule` adds those that only this language folds.
    changing = np.flatnonzero(character_class_table(r"[\p{Changes_When_Casefolded}\P{NFKD_Quick_Check=Yes}]")).tolist()
    return {point: unicodedata.normalize("NFKD", fold(chr(point), lang)) for point in (*changing, *language_rule(lang))}


def _assemble_alphabet(folded: dict[int, str], units: Array, source_flags: Array) -> Array:
    """Return the first two parts of an alphabet: an entry for each code point, and then the expansions.

    `folded` has the text that each changing code point folds to. `units` and `source_flags` are as in `plain_units`.
    """
    points = np.array(list(folded))
    sizes = np.array([len(text) for text in folded.values()])
    starts = np.cumsum(sizes) - sizes
    # UTF-32 gives the code points of all the folded texts, end to end.
    folded_points = np.frombuffer("".join(folded.values()).encode("utf-32-le"), "<u4")
    expansions = units[folded_points] | HAS_NEXT
    # All of a character's units get its SYMBOL and LOOSE flags, but only the first gets its case.
    expansions |= np.repeat(source_flags[points] & (SYMBOL | LOOSE), sizes)
    expansions[starts] |= source_flags[points]
    expansions[starts + sizes - 1] &= ~HAS_NEXT

    # A character that folds to one unit holds it in its own entry. Any other points to its units, after the table.
    table = units | source_flags
    pointers = (CHARACTERS + starts) | EXPANDS
    table[points] = np.where(sizes == 1, expansions[starts], pointers)
    return np.concatenate([table, expansions])


@cache
def build_alphabet(lang: str) -> Array:
    """Return a language's exact alphabet, which makes every distinction that mention keys make."""
    return _assemble_alphabet(folded_characters(lang), *plain_units())


@inlined
def first_unit(alphabet: Array, point: int) -> tuple[int, int]:
    """Return a character's first unit, and that unit's position in the alphabet.

    While a unit has HAS_NEXT, the character's next unit is at the next position.
    """
    if point >= CHARACTERS:
        # There are no letters beyond the table. A bare code point is a unit of the kind PUNCTUATION, with no flags.
        return point, 0
    unit = signed(alphabet[np.uint64(point)])
    if unit & EXPANDS:
        return signed(alphabet[unit & POINT_MASK]), unit & POINT_MASK
    return unit, point


@routine
def kind_of(unit: int) -> int:
    """Return a unit's kind, such as WORD or SPACE."""
    return (unit >> KIND_SHIFT) & KIND_MASK


@cache
def build_loose_alphabet(lang: str) -> Array:
    """Return a language's loose alphabet, in which the spelling variants of a name fold to the same units."""
    rules = spelling_of(lang)
    exact = folded_characters(lang)
    units, source_flags = (array.copy() for array in plain_units())
    for dot in rules.dots:  # these separate the parts of a foreign name, and read as a space
        units[ord(dot)] = SIGNIFICANT_DOT if lang == "ja" else SPACE << KIND_SHIFT

    # Find the characters that any rule changes. `rules.ignore` and `rules.accents` are the insides of regex classes,
    # and `rules.read` and `rules.alphabet` map characters to replacements. Digits of other scripts are read as 0 to 9.
    replaced = "".join(f"\\U{ord(character):08x}" for character in (*rules.read, *rules.alphabet))
    is_affected = character_class_table(rf"[{rules.ignore}{rules.accents}{replaced}\p{{Nd}}]")
    affected = set(map(chr, np.flatnonzero(is_affected).tolist()))

    # Apply the rules to each character whose exact key has an affected character.
    exact_keys = {ord(character): character for character in sorted(affected)} | exact
    loose = dict(exact)  # the text that each changing code point folds to
    ignorable = {}  # for each code point that becomes an IGNORABLE unit, the accent or invisible character that it is
    for point, key in exact_keys.items():
        if affected.isdisjoint(key):
            continue
        # `loosen` applies the replacements, and drops ignored characters and the accents that compose with nothing.
        # The key of ´ is a space and an accent. Drop the space, so that the boundary rules see a plain apostrophe.
        loose[point] = rules.loosen(key).replace(" '", "'")
        # An accent by itself is IGNORABLE even if something is left of it, since it may compose with the letter before.
        if not loose[point] or rules.is_accent(key[0]):
            ignorable[point] = key[0]
            del loose[point]
        if _letters_digits_and_marks(loose.get(point, "")) != _letters_digits_and_marks(key):
            source_flags[point] |= LOOSE

    alphabet = _assemble_alphabet(loose, units, source_flags)
    # Point each IGNORABLE unit at its composition list. The lists go after the rest of the alphabet.
    lists, list_starts = _composition_lists(rules.compositions)
    for point, character in ignorable.items():
        flags = LOOSE if rules.is_accent(character) else 0
        list_position = len(alphabet) + list_starts.get(character, 0)
        alphabet[point] = IGNORABLE << KIND_SHIFT | flags | list_position
    return np.concatenate([alphabet, np.array(lists, np.int32)])


def _composition_lists(compositions: dict[tuple[str, str], str]) -> tuple[list[int], dict[str, int]]:
    """Return the accents' composition lists, end to end, and the position at which each accent's list starts.

    `compositions` maps a base letter and an accent to the letter that they make. The list at position 0 is empty, and
    serves every character that composes with nothing.
    """
    lists = [END_OF_LIST]
    starts = {}
    for accent in dict.fromkeys(accent for _, accent in compositions):
        starts[accent] = len(lists)
        for (base, mark), letter in compositions.items():
            if mark == accent:
                lists += [ord(base or "\0"), ord(letter)]  # the base 0 means that the accent follows no letter
        lists.append(END_OF_LIST)
    return lists, starts


def _letters_digits_and_marks(text: str) -> list[str]:
    """Return a text's letters, digits and marks, decomposed. Only a change to these gives a character LOOSE."""
    return [
        character for character in unicodedata.normalize("NFD", text) if unicodedata.category(character)[0] in "LNM"
    ]


@routine
def composed_letter(alphabet: Array, accent: int, base_letter: int) -> int:
    """Return the code point of the letter that an accent makes of `base_letter`, or 0 if they do not compose.

    `accent` is an IGNORABLE unit. `base_letter` is the code point before it, or 0 if the accent follows no letter.
    """
    position = accent & POINT_MASK
    while alphabet[position] != END_OF_LIST:
        if alphabet[position] == base_letter:
            return signed(alphabet[position + 1])
        position += 2
    return 0
