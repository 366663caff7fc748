"""A name's parts, and the patterns by which some of them stand for the whole."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

# For each shape of name and each pattern, the number of entities that editors link so. "2" is the third part alone,
# "1 0" the second and then the first, and ":2" the first two characters.
Patterns = Mapping[str, Mapping[str, float]]

# A pattern that is rarer than this among those of its size is an editor's slip.
MIN_SHARE = 0.05
# In a language with endings, a word may lose this many letters, down to the shortest stem. Russian's -ого and -ыми
# are its longest case endings, and with a stem of three letters Иван would meet Ивар.
LONGEST_ENDING = 3
SHORTEST_STEM = 4
_WORD = re.compile(r"[^\s・·,]+")
_UNSPACED = re.compile("[\u3400-\u9fff\uac00-\ud7a3々ノヶ]{3,6}")
_JOINED_PARTICLE = re.compile(r"[^\W\d_]+[-'’](?=.)")


class NamePart(NamedTuple):
    word: str
    particle: str  # as it stands before the word: "de ", "al-", or nothing


class Form(NamedTuple):
    text: str
    particle: str
    share: float  # among the patterns of its size
    is_usual: bool  # no pattern of its size is more common


def is_small(letter: str) -> bool:
    """Unicode calls Georgian letters lower case, though no name there has a capital."""
    return letter.title() != letter


def parts_of(name: str) -> list[NamePart]:
    """Words in lower case belong to the next that is not. Those at the end, as in Абылай хан, are a part."""
    parts = list[NamePart]()
    particle = ""
    for word in _WORD.findall(name):
        if is_small(word[0]) and parts:
            joined = _JOINED_PARTICLE.match(word)
            if not joined or is_small(word[joined.end()]):
                particle += f"{word} "
                continue
            word = word[joined.end() :]
            particle = particle + joined[0]
        parts.append(NamePart(word, particle))
        particle = ""
    return [*parts, NamePart(particle.strip(), "")] if particle else parts


def _look(word: str) -> str:
    traits = {".": word.endswith("."), "0": word[0].isdigit(), "X": word.isupper(), "l": is_small(word[0]), "x": True}
    return next(look for look, holds in traits.items() if holds)


def shapes_of(kind: str, name: str, parts: list[NamePart]) -> tuple[str, ...]:
    """From the general to the particular: the number of parts, and then what each is like, as in Henry VIII."""
    if len(parts) < 2:
        return (f"{kind} {len(name)} characters",) if _UNSPACED.fullmatch(name) else ()
    looks = (particle + _look(word) for word, particle in parts)
    general = f"{kind} {len(parts)}{',' * (f'{parts[0].word},' in name)}"
    return general, f"{general} {' '.join(looks)}"


def stems_of(word: str, is_inflected: bool) -> list[str]:
    """The folded word, and then what is left without each length of ending."""
    folded = word.casefold()
    most = min(LONGEST_ENDING, len(folded.rpartition(" ")[2]) - SHORTEST_STEM) if is_inflected else 0
    return [folded, *(folded[:-cut] for cut in range(1, 1 if word.isupper() else most + 1))]


def is_sound(patterns: Patterns) -> bool:
    """Whether each pattern fits its shape, as those from a stranger may not."""
    for shape, counts in patterns.items():
        size = re.match(r"[A-Z]{3} (\d+)( characters$)?", shape)
        form = r":[1-9]" if size and size[2] else r"\d+( \d+)?"
        if not size or not all(re.fullmatch(form, pattern) for pattern in counts):
            return False
        if any(int(place) >= int(size[1]) for pattern in counts for place in pattern.lstrip(":").split()):
            return False
    return True


def _guesses(shape: str, parts: int) -> dict[str, float]:
    """Before a wiki has shown anything: either end of a name, or for a person two parts in the orders that exist."""
    guesses = {"0": 0.5, str(parts - 1): 0.5} if parts > 1 else {"none": 1.0}
    if shape.startswith("PER") and shape.endswith(","):
        return {"0": 1.0, "1 0": 1.0}
    return guesses | dict.fromkeys(("0 2", "1 0", "0 1") if shape == "PER 3" else (), 1 / 3)


class ShortNames:
    """The short forms that a wiki's patterns give a name."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns
        self.forms = lru_cache(1 << 14)(self._forms)
        self._shares = lru_cache(1 << 10)(self._shares_of)
        # The numbers of characters that a name without spaces is usually cut to.
        unspaced = (self._shares((shape,), 1) for shape in patterns if re.fullmatch(r"PER \d characters", shape))
        self.lengths = sorted({int(key[1:]) for shares in unspaced for key, _, is_usual in shares if is_usual})

    def _shares_of(self, shapes: tuple[str, ...], parts: int) -> list[tuple[str, float, bool]]:
        """The guesses count as one entity, and what is known of the general shape as five of the particular one."""
        shares = _guesses(shapes[0], parts)
        for shape, weight in zip(shapes, (1, 5), strict=False):
            seen = self.patterns.get(shape, {})
            counts = {key: weight * shares.get(key, 0) + seen.get(key, 0) for key in {*shares, *seen}}
            totals = [sum(count for key, count in counts.items() if (" " in key) == size) for size in (False, True)]
            shares = {key: count / totals[" " in key] for key, count in counts.items()}
        most = [max((share for key, share in shares.items() if (" " in key) == size), default=0) for size in (0, 1)]
        # One character is too often part of another word.
        kept = (key for key in sorted(shares) if shares[key] >= MIN_SHARE and key not in ("none", ":1"))
        return [(key, shares[key], shares[key] == most[" " in key]) for key in kept]

    def _forms(self, kind: str, name: str) -> list[Form]:
        parts = parts_of(name)
        forms = []
        shapes = shapes_of(kind, name, parts) if kind in ("PER", "ORG", "LOC") else ()
        for pattern, share, is_usual in self._shares(shapes, len(parts)) if shapes else ():
            if pattern.startswith(":"):
                forms += [Form(name[: int(pattern[1:])], "", share, True)] * is_usual
                continue
            first, *rest = (parts[int(at)] for at in pattern.split())
            space = "・" if "・" in name else " "
            text = space.join([first.word, *(particle + word for word, particle in rest)])
            if len(text.rstrip(".")) > 1 and not is_small(text[0]):
                forms.append(Form(text, first.particle, share, is_usual))
        return forms
