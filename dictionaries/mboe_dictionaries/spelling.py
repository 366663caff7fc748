"""A language's rules of spelling, read from `spelling.toml`, which describes them."""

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
    ignore: str
    accents: str
    letters: str
    dots: str
    read: dict[str, str]
    alphabet: dict[str, str]
    no_start: list[str]
    no_end: list[str]
    particles: list[str]

    def replacement(self, character: str) -> str:
        converted = self.alphabet.get(character, character)
        if converted != character:
            return "".join(map(self.replacement, converted))
        if character in self.letters:
            return character
        return str(unicodedata.decimal(character)) if character.isdecimal() else self.read.get(character, character)

    @cached_property
    def compositions(self) -> dict[tuple[str, str], str]:
        """The letter that an accent makes with the one before it, where the accent counts. "" is no letter."""
        made = {("", ACUTE): "'"}
        for letter in (*self.letters, *self.read):
            parts = unicodedata.normalize("NFD", letter)
            for at in range(1, len(parts)):
                base = unicodedata.normalize("NFC", parts[:at] + parts[at + 1 :])
                if len(base) == 1 and self.is_accent(parts[at]):
                    made[self.replacement(base)[-1], parts[at]] = letter
        return made

    @cached_property
    def _classes(self) -> tuple[Any, Any]:
        return regex.compile(f"[{self.accents}]"), regex.compile(f"[{self.ignore}]")

    def is_accent(self, character: str) -> bool:
        return bool(self._classes[0].match(character))

    def is_ignored(self, character: str) -> bool:
        return character not in self.read and bool(self._classes[1].match(character))

    def loosen(self, key: str) -> str:
        """What a mention key has in common with its other spellings. The tokeniser does the same to any text."""
        loose = ""
        for character in unicodedata.normalize("NFKD", key):
            if self.is_accent(character):
                last = loose[-1] if loose and unicodedata.category(loose[-1])[0] in "LNM" else ""
                if letter := self.compositions.get((last, character)):
                    loose = loose.removesuffix(last) + self.replacement(letter)
            elif not self.is_ignored(character):
                loose += self.replacement(character)
        return loose

    def in_one_alphabet(self, title: str) -> str:
        return title.translate(self._alphabet_in_both_cases)

    @cached_property
    def _alphabet_in_both_cases(self) -> dict[int, str]:
        return str.maketrans(self.alphabet | {old.upper(): new.title() for old, new in self.alphabet.items()})


@cache
def spelling_of(lang: str) -> Spelling:
    table = tomllib.loads((files("mboe_dictionaries") / "spelling.toml").read_text("utf-8"))
    classes = {name: f"[{members}]" for name, members in table.pop("classes").items()}
    sections = [section for langs, section in table.items() if langs == "all" or lang in langs.split("|")]

    def joined(name: str) -> str:
        return "".join(section.get(name, "") for section in sections)

    def merged(name: str) -> dict[str, str]:
        return {old: new for section in sections for olds, new in section.get(name, {}).items() for old in olds}

    def places(name: str) -> list[str]:
        listed = (place for section in sections for key in (name, "no_break") for place in section.get(key, ()))
        return [place.format_map(classes) for place in listed]

    return Spelling(
        ignore=joined("ignore"),
        accents=joined("accents"),
        letters=joined("letters"),
        dots=joined("dots"),
        read=merged("read"),
        alphabet=merged("alphabet"),
        no_start=places("no_start"),
        no_end=places("no_end"),
        particles=joined("particles").split(),
    )
