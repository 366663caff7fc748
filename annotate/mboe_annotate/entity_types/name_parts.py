"""Splitting a name into parts, and generating the short forms that may stand for it, such as "Curie" for "Marie Curie".

The wikifier's table of surnames is made from these forms. Which parts are used alone differs by language, so it is
learned from each wiki's links (see `name_statistics.py`).

- A *part* is a capitalised word, with any *particle* that comes before it: "van Beethoven".
- A *shape* is a class of names. "PER 2" is a person's name of two parts, and "PER 2," one with a comma after the first.
  "PER 2 x X" also gives each part's word shape, as for "Henry VIII". "PER 3 characters" is for scripts without spaces.
- A *pattern* says which parts make a short form. "2" is the third part alone, "1 0" is the second and then the first,
  and ":2" is the first two characters. A pattern's *size* is whether it has one part or two.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

# For each shape and each pattern, the number of entities that editors link by that short form.
Patterns = Mapping[str, Mapping[str, float]]

# A pattern that is rarer than this among those of its size is an editor's slip.
MIN_SHARE = 0.05
# In a language with endings, a word may lose this many letters, down to the shortest stem. Russian's -ого and -ыми
# are its longest case endings, and with a stem of three letters Иван would meet Ивар.
LONGEST_ENDING = 3
SHORTEST_STEM = 4
# In smoothing, the default shares count as this many entities of the general shape, and the general shape's shares as
# this many of the particular one.
PRIOR_WEIGHTS = (1, 5)
_NO_SHORT_FORM = "none"  # a pseudo-pattern
_WORD = re.compile(r"[^\s・·,]+")
_UNSPACED = re.compile("[\u3400-\u9fff\uac00-\ud7a3々ノヶ]{3,6}")  # a name in Chinese characters or Hangul
UNSPACED_LENGTHS = range(3, 7)  # of such a name
_JOINED_PARTICLE = re.compile(r"[^\W\d_]+[-'’](?=.)")  # such as "al-" or "d'"


class NamePart(NamedTuple):
    word: str
    particle: str  # as it stands before the word: "de ", "al-", or nothing


class Form(NamedTuple):
    """A short form of a name."""

    text: str  # without the particle of its first part
    is_usual: bool  # whether no pattern of its size is more common


def is_lower_case(letter: str) -> bool:
    """Return whether a letter has another form at the start of a name.

    `str.islower` would not do: Unicode calls Georgian letters lower case, though no Georgian name has a capital.
    """
    return letter.title() != letter


def parts_of(name: str) -> list[NamePart]:
    """Split a name into parts: "Ludwig van Beethoven" gives "Ludwig", and "Beethoven" with the particle "van ".

    Words in lower case are the particle of the next word that is not. The first word is always a part, and so are
    lower-case words at the end, as in Абылай хан.
    """
    parts = list[NamePart]()
    particle = ""
    for word in _WORD.findall(name):
        if is_lower_case(word[0]) and parts:
            joined = _JOINED_PARTICLE.match(word)
            if not joined or is_lower_case(word[joined.end()]):
                particle += f"{word} "  # the whole word is a particle
                continue
            # A particle is joined to a capitalised word, as in "al-Rashid".
            word = word[joined.end() :]
            particle += joined[0]
        parts.append(NamePart(word, particle))
        particle = ""
    return [*parts, NamePart(particle.strip(), "")] if particle else parts


def _word_shape(word: str) -> str:
    """Return one character that says how a word is written.

    It is . for an abbreviation, 0 for a number, X for all capitals, l for lower case, and x for anything else.
    """
    if word.endswith("."):
        return "."
    if word[0].isdigit():
        return "0"
    if word.isupper():
        return "X"
    if is_lower_case(word[0]):
        return "l"
    return "x"


def is_inverted(name: str, parts: list[NamePart]) -> bool:
    """Return whether a comma follows a name's first part, as in "Putin, Vladimir"."""
    return f"{parts[0].word}," in name


def shapes_of(kind: str, name: str, parts: list[NamePart]) -> tuple[str, ...]:
    """Return a name's shapes, the general before the particular: ("PER 2", "PER 2 x X") for "Henry VIII".

    `kind` is the entity's type, such as "PER". A name of one part has no shape, unless its script has no spaces.
    """
    if len(parts) < 2:
        return (f"{kind} {len(name)} characters",) if _UNSPACED.fullmatch(name) else ()
    comma = "," if is_inverted(name, parts) else ""
    general = f"{kind} {len(parts)}{comma}"
    word_shapes = " ".join(particle + _word_shape(word) for word, particle in parts)
    return general, f"{general} {word_shapes}"


def stems_of(word: str, is_inflected: bool) -> list[str]:
    """Return the case-folded word, and then each stem that it would have without an ending, the longest first.

    Stems are only made in an inflected language, and never for a word in capitals. `word` may also be a phrase, of
    which only the last word is cut.
    """
    folded = word.casefold()
    if not is_inflected or word.isupper():
        return [folded]
    last_word = folded.rpartition(" ")[2]
    longest_cut = min(LONGEST_ENDING, len(last_word) - SHORTEST_STEM)
    return [folded, *(folded[:-cut] for cut in range(1, longest_cut + 1))]


def _default_shares(shape: str, part_count: int) -> dict[str, float]:
    """Return the prior share of each pattern for a general shape, before any links are counted.

    Either end of a name may stand for it. A person's name of three parts may also be cut to two, in any order that some
    language uses. An inverted name, such as "Putin, Vladimir", gives its surname, or is turned round. A name without
    spaces, which is one part, is presumed to have no short form.
    """
    if shape.startswith("PER") and shape.endswith(","):
        return {"0": 1.0, "1 0": 1.0}
    shares = {"0": 0.5, str(part_count - 1): 0.5} if part_count > 1 else {_NO_SHORT_FORM: 1.0}
    if shape == "PER 3":
        shares |= dict.fromkeys(("0 2", "1 0", "0 1"), 1 / 3)
    return shares


def _size(pattern: str) -> int:
    """Return the number of parts in a pattern's short form, which is 1 or 2."""
    return 2 if " " in pattern else 1


def _of_size(values: Mapping[str, float], size: int) -> list[float]:
    """Return the values of the patterns of one size."""
    return [value for pattern, value in values.items() if _size(pattern) == size]


class ShortNames:
    """Generates the short forms of people's names from one wiki's patterns."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns
        self._likely_patterns = lru_cache(1 << 10)(self._find_likely_patterns)

    def shortened_lengths(self) -> list[int]:
        """Return the lengths of the people's names without spaces that have a short form: 4 in Japanese, for one."""
        return [
            length
            for length in UNSPACED_LENGTHS
            if any(is_usual for _, is_usual in self._likely_patterns((f"PER {length} characters",), 1))
        ]

    def _find_likely_patterns(self, shapes: tuple[str, ...], part_count: int) -> list[tuple[str, bool]]:
        """Return (pattern, whether it is the most common of its size) for the patterns of a name's shapes.

        The shares are smoothed by backing off: the defaults are the prior of the general shape, and the result is the
        prior of the particular one. The shares of each size add up to 1, before the rare patterns are dropped.
        """
        shares = _default_shares(shapes[0], part_count)
        # A name without spaces has only a general shape, so the second weight may go unused.
        for shape, prior_weight in zip(shapes, PRIOR_WEIGHTS, strict=False):
            seen = self.patterns.get(shape, {})
            counts = {
                pattern: prior_weight * shares.get(pattern, 0) + seen.get(pattern, 0) for pattern in {*shares, *seen}
            }
            totals = {size: sum(_of_size(counts, size)) for size in (1, 2)}
            shares = {pattern: count / totals[_size(pattern)] for pattern, count in counts.items()}
        top_shares = {size: max(_of_size(shares, size), default=0) for size in (1, 2)}
        # ":1" is left out because one character is too often part of another word.
        return [
            (pattern, share == top_shares[_size(pattern)])
            for pattern, share in sorted(shares.items())
            if share >= MIN_SHARE and pattern not in (_NO_SHORT_FORM, ":1")
        ]

    def forms(self, name: str) -> list[Form]:
        """Return the short forms of a person's name."""
        parts = parts_of(name)
        shapes = shapes_of("PER", name, parts)
        if not shapes:
            return []
        forms = []
        for pattern, is_usual in self._likely_patterns(shapes, len(parts)):
            if pattern.startswith(":"):
                # A name without spaces is cut only to its usual number of characters.
                if is_usual:
                    forms.append(Form(name[: int(pattern[1:])], is_usual=True))
                continue
            first, *rest = (parts[int(position)] for position in pattern.split())
            separator = "・" if "・" in name else " "  # Japanese writes ・ between the parts of a foreign name
            text = separator.join([first.word, *(particle + word for word, particle in rest)])
            # An initial, or a word in lower case, cannot stand for a name.
            if len(text.rstrip(".")) > 1 and not is_lower_case(text[0]):
                forms.append(Form(text, is_usual))
        return forms
