"""A language's rules of spelling, read from `spelling.toml`: which spellings count as one name.

The rules reduce a phrase to its *loose* form, which its spelling variants share: "são paulo" and "sao paulo" in
English, or "münchen" and "muenchen" in German. Accents are dropped, unless they make a letter of the language's own
alphabet. Other rules say where in a word a mention may start or end. The matcher compiles all of these into tables.
"""

import tomllib
import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import regex

# Some keyboards have only ´ for an apostrophe. NFKC turns it into a space and this accent.
ACUTE = "\u0301"


@dataclass(frozen=True)
class Spelling:
    """One language's rules. The fields are named as in `spelling.toml`, and their letters are in lower case."""

    ignore: str  # characters that do not count, as the inside of a regular expression's class
    accents: str  # likewise, marks that do not count unless they make one of `letters` or a key of `read`
    letters: str  # letters of the language's own alphabet, which never fold to another
    dots: str  # characters that separate the words of a foreign name, as a space would
    read: dict[str, str]  # what some characters are read as, such as "æ" as "ae"
    alphabet: dict[str, str]  # for a wiki with two alphabets, the transliteration of one into the other
    no_start: list[str]  # patterns of the places where no mention starts
    no_end: list[str]  # patterns of the places where no mention ends
    particles: list[str]  # in Korean, what the rest of a word may consist of if a mention ends inside it

    def replacement(self, character: str) -> str:
        """Return what a character becomes in the loose form, which may be itself or several characters."""
        transliterated = self.alphabet.get(character, character)
        if transliterated != character:
            return "".join(map(self.replacement, transliterated))
        if character in self.letters:
            return character
        if character.isdecimal():
            # The digits of every script become ASCII.
            return str(unicodedata.decimal(character))
        return self.read.get(character, character)

    @cached_property
    def compositions(self) -> dict[tuple[str, str], str]:
        """The accents that count: a map from (the preceding loose character, an accent) to the letter that they make.

        In Spanish, ("n", a combining tilde) gives "ñ". The character is "" for an accent that follows no letter.
        """
        composed = {("", ACUTE): "'"}  # a lone ´ stands for an apostrophe
        for letter in (*self.letters, *self.read):
            parts = unicodedata.normalize("NFD", letter)
            # A letter may have several accents, as in Vietnamese. Any of them may be the one that is added last.
            for i in range(1, len(parts)):
                accent = parts[i]
                base = unicodedata.normalize("NFC", parts[:i] + parts[i + 1 :])
                if len(base) == 1 and self.is_accent(accent):
                    # A base may be read as several characters, as æ is, and then the accent follows the last.
                    composed[self.replacement(base)[-1], accent] = letter
        return composed

    @cached_property
    def _accent_pattern(self) -> Any:
        return regex.compile(f"[{self.accents}]")

    @cached_property
    def _ignored_pattern(self) -> Any:
        return regex.compile(f"[{self.ignore}]")

    def is_accent(self, character: str) -> bool:
        """Return whether a character is one of the marks in `accents`."""
        return bool(self._accent_pattern.match(character))

    def is_ignored(self, character: str) -> bool:
        """Return whether the loose form leaves a character out. A rule in `read` overrides `ignore`."""
        return character not in self.read and bool(self._ignored_pattern.match(character))

    def loosen(self, key: str) -> str:
        """Return the loose form of a case-folded phrase. The matcher's tokeniser does the same to any text."""
        loose = ""
        for character in unicodedata.normalize("NFKD", key):
            if self.is_accent(character):
                # An accent is dropped, unless it composes with the letter, number or mark before it.
                has_base = bool(loose) and unicodedata.category(loose[-1])[0] in "LNM"
                base = loose[-1] if has_base else ""
                if letter := self.compositions.get((base, character)):
                    loose = loose.removesuffix(base) + self.replacement(letter)
            elif not self.is_ignored(character):
                loose += self.replacement(character)
        return loose

    def in_one_alphabet(self, title: str) -> str:
        """Transliterate a title by `alphabet`, keeping its case. In Serbian, Cyrillic becomes Latin."""
        return title.translate(self._alphabet_in_both_cases)

    @cached_property
    def _alphabet_in_both_cases(self) -> dict[int, str]:
        """`alphabet` with its capitals added, as a table for `str.translate`."""
        return str.maketrans(self.alphabet | {old.upper(): new.title() for old, new in self.alphabet.items()})


@cache
def spelling_of(lang: str) -> Spelling:
    """Return a language's rules, merged from the section "all" of `spelling.toml` and every section that names it."""
    table = tomllib.loads((files("mboe_dictionaries") / "spelling.toml").read_text("utf-8"))
    # The section "classes" names sets of characters. Each becomes a class of a regular expression.
    classes = {name: f"[{members}]" for name, members in table.pop("classes").items()}
    sections = [section for langs, section in table.items() if langs == "all" or lang in langs.split("|")]

    def joined(name: str) -> str:
        """Concatenate a setting's strings from all the sections."""
        return "".join(section.get(name, "") for section in sections)

    def merged(name: str) -> dict[str, str]:
        """Merge a setting's tables into one with a key for each character. In the file, a key may list several."""
        replacements: dict[str, str] = {}
        for section in sections:
            for characters, replacement in section.get(name, {}).items():
                replacements |= dict.fromkeys(characters, replacement)
        return replacements

    def boundary_patterns(name: str) -> list[str]:
        """List the patterns of `no_start` or `no_end`, and those of `no_break`, with each {class} written out."""
        patterns: list[str] = []
        for section in sections:
            patterns += section.get(name, ())
            patterns += section.get("no_break", ())
        return [pattern.format_map(classes) for pattern in patterns]

    return Spelling(
        ignore=joined("ignore"),
        accents=joined("accents"),
        letters=joined("letters"),
        dots=joined("dots"),
        read=merged("read"),
        alphabet=merged("alphabet"),
        no_start=boundary_patterns("no_start"),
        no_end=boundary_patterns("no_end"),
        particles=joined("particles").split(),
    )
