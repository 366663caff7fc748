"""Reading a document's names in the light of each other: "Curie" after "Marie Curie", "WHO" after its full name.

Editors link only the full name, so the models cannot learn this from their links.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from mboe_annotate.entity_types.kinds import COMMON, NAMES, PER
from mboe_annotate.entity_types.name_parts import Form, ShortNames, parts_of, stems_of
from mboe_annotate.linking.linker import NO_ENTITY, Link, Reason

# The least share of a word's uses that must have a capital, for it to be a surname and for it to be any other short
# form. In English the first lies between "he" and "cook", and the second between "council" and "united".
SURNAME_LIKE = 0.02
NAME_LIKE = 0.8
_START = attrgetter("start")
_ACRONYM = re.compile(r"[^\W\d_]{2,8}")


class WrittenName(NamedTuple):
    """What looks like a name, as "Senator Curie" does. Its core is "Curie"."""

    start: int
    core: int
    stop: int
    name_like: float = 1.0
    is_plain: bool = True  # no sentence's start would explain its capital
    has_parts: bool = False
    has_honorific: bool = False
    rival: float = 0.0  # how well it reads as something other than a person
    is_date: bool = False
    kind: int = COMMON  # what its words and those beside it suggest, and how surely
    chance: float = 0.0
    bearer: int = NO_ENTITY  # the person who is best known by it, and how surely that is meant
    bearer_chance: float = 0.0


class _Antecedent(NamedTuple):
    start: int
    form: Form
    is_strong: bool  # a surname or an acronym, which comes before any other short form
    link: Link


def _is_acronym(word: str) -> bool:
    return word.isupper() and bool(_ACRONYM.fullmatch(word))


@lru_cache(1 << 14)
def _forms(short_names: ShortNames, kind: str, name: str, is_inflected: bool) -> list[tuple[str, Form, bool]]:
    """The keys by which a name is known again, each with its form and whether that is strong."""
    forms = [(form, kind == "PER" and form.is_usual) for form in short_names.forms(kind, name)]
    forms.append((Form(name, "", 0.0, False), False))
    initials = "".join(word[0] for word in re.split(r"[\s-]+", name) if word[:1].isupper())
    if kind != "PER" and len(initials) > 2:
        forms.append((Form(initials, "", float("inf"), True), True))
    return [(key, form, is_strong) for form, is_strong in forms for key in _keys(form.text, is_inflected)]


def _keys(text: str, is_inflected: bool) -> list[str]:
    return [text] if _is_acronym(text) else stems_of(text, is_inflected)


class Document:
    """Its `links` stay in order, with no overlap. A name that has no page is a link to NO_ENTITY."""

    def __init__(self, text: str, links: list[Link], short_names: ShortNames, is_inflected: bool) -> None:
        self.text = text
        self.links = links
        self._short_names = short_names
        self._is_inflected = is_inflected
        self._starts = [link.start for link in links]
        self._stops = [link.stop for link in links]
        # The key is a short form, and whether that form is strong.
        self._antecedents: dict[tuple[str, bool], list[_Antecedent]] = defaultdict(list)

    def _at(self, start: int, stop: int) -> slice:
        return slice(bisect_right(self._stops, start), bisect_left(self._starts, stop))

    def overlapping(self, start: int, stop: int) -> list[Link]:
        return self.links[self._at(start, stop)]

    def is_covered(self, start: int, stop: int) -> bool:
        return any(link.start <= start and stop <= link.stop for link in self.overlapping(start, stop))

    def put(self, link: Link) -> None:
        """It takes the place of what it overlaps, unless that is one of the user's own names."""
        at = self._at(link.start, link.stop)
        if all(old.reason != Reason.OWN_NAME for old in self.links[at]):
            self.links[at] = [link]
            self._starts[at] = [link.start]
            self._stops[at] = [link.stop]

    def _is_full(self, name: WrittenName) -> bool:
        return len(parts_of(self.text[name.start : name.stop])) > 1

    def add_full_names(self, names: list[WrittenName], threshold: float) -> None:
        """Those that the model has not linked. A person's takes the place of links on single words of it."""
        for name in names:
            if not name.has_parts or self.is_covered(name.core, name.stop) or not self._is_full(name):
                continue
            found = self.overlapping(name.start, name.stop)
            is_known = name.bearer_chance >= threshold and name.bearer != NO_ENTITY
            if is_known and len(parts_of(self.text[name.core : name.stop])) > 1:
                self.put(Link(name.core, name.stop, name.bearer, "PER", name.bearer_chance, Reason.KNOWN_BY_IT))
            elif name.kind != COMMON and (name.is_plain or name.start < name.core):
                is_person = name.kind == PER and name.start == name.core
                if not found or (is_person and all(self._is_stray_word(link, name) for link in found)):
                    self.put(Link(name.start, name.stop, NO_ENTITY, NAMES[name.kind], name.chance, Reason.NO_PAGE))

    def _is_stray_word(self, link: Link, name: WrittenName) -> bool:
        """In "Briton Nora Blair" the first word is rightly linked, and in "Nora Jordan" the last is not."""
        is_inside = name.start <= link.start and link.stop <= name.stop
        is_word = len(parts_of(self.text[link.start : link.stop])) == 1
        return (
            is_inside and is_word and (link.type == "PER" or link.stop == name.stop) and name.chance > link.confidence
        )

    def _full_names(self, names: list[WrittenName]) -> Iterator[tuple[str, Form, bool, Link]]:
        for link in self.links:
            if link.type:
                text = self.text[link.start : link.stop]
                yield from ((*form, link) for form in _forms(self._short_names, link.type, text, self._is_inflected))
        for name in names:
            if self.text[name.core - 1 : name.core] in ("(", "（") and _is_acronym(
                word := self.text[name.core : name.stop]
            ):
                for link in self.overlapping(name.core - 3, name.core - 1)[-1:]:
                    if link.type in ("ORG", "LOC", "MISC") and not self.text[link.stop : name.core - 1].strip():
                        yield word, Form(word, "", float("inf"), True), True, link

    def _antecedent(self, name: WrittenName) -> _Antecedent | None:
        """The nearest full name before it, or else after it. One whose surname it is comes before any other."""
        word = self.text[name.core : name.stop]
        keys = [*_keys(word, self._is_inflected), word.casefold()]
        for is_strong, least in ((True, SURNAME_LIKE), (False, NAME_LIKE)):
            if name.name_like < least and not _is_acronym(word) and not name.has_honorific:
                break
            for key in keys:
                if known := self._antecedents.get((key, is_strong)):
                    return known[max(bisect_left(known, name.core, key=_START) - 1, 0)]
        return None

    def _follow(self, name: WrittenName, antecedent: _Antecedent) -> bool:
        """Whether the name is a short form of that."""
        _, form, is_strong, full = antecedent
        found = self.overlapping(name.core, name.stop)
        start = name.core
        preceding = self.text[max(start - len(form.particle), 0) : start]
        if preceding.casefold() == form.particle.casefold():
            start -= len(form.particle)
        if any(link.stop > name.stop or link is full for link in found):
            return False
        # "Mr Blair" may be a song and "the WHO" a band, but "General Motors" is no general.
        lead = self.text[found[0].start : start].split() if found else []
        if lead and not (is_strong and len(lead) == 1 and (name.has_honorific or form.text.isupper())):
            return False
        if is_strong or (full.type == "PER" and form.share):
            if name.rival > form.share * full.confidence:
                return False
        # With no capital to show a name, any common word might be part of an organisation's.
        elif (
            name.is_date
            or not (name.is_plain or form.is_usual or not form.share)
            or not all(link.is_unlinked for link in found)
        ):
            return False
        same = [link for link in found if _meaning(link) == _meaning(full) and link.start == start]
        if not same or same[0].confidence < full.confidence:
            self.put(full._replace(start=start, stop=name.stop, reason=Reason.SHORT_FORM))
        return True

    def _remember(self, forms: Iterable[tuple[str, Form, bool, Link]]) -> None:
        for key, form, is_strong, link in forms:
            insort(self._antecedents[key, is_strong], _Antecedent(link.start, form, is_strong, link), key=_START)

    def _followed(self, names: list[WrittenName]) -> list[WrittenName]:
        """Link the short forms, and return the names that have no fuller one."""
        # Most names share not even two letters with any short form, which is quick to see.
        rest = []
        done = 0
        openings = {key[:2].casefold() for key, _ in self._antecedents}
        for name in names:
            if name.core >= done:
                is_near = self.text[name.core : name.core + 2].casefold() in openings
                if not is_near or not (antecedent := self._antecedent(name)):
                    rest.append(name)
                elif self._follow(name, antecedent):
                    done = name.stop
        return rest

    def _bearers(self, names: list[WrittenName], threshold: float) -> Iterator[tuple[str, Form, bool, Link]]:
        """Link words to the people who are best known by them. Each then stands for its word in the whole document."""
        for name in names:
            if name.bearer != NO_ENTITY and name.bearer_chance >= max(threshold, name.rival):
                found = self.overlapping(name.core, name.stop)
                word = self.text[name.core : name.stop]
                if all(link[:2] == (name.core, name.stop) and link.type != "PER" for link in found):
                    link = Link(name.core, name.stop, name.bearer, "PER", name.bearer_chance, Reason.KNOWN_BY_IT)
                    self.put(link)
                    yield from ((key, Form(word, "", 1, True), True, link) for key in _keys(word, self._is_inflected))

    def add_short_forms(self, names: list[WrittenName], threshold: float, keeps_new: bool = False) -> None:
        """A word with no full name in the document is the person who is best known by it, or else a new name."""
        self._remember(self._full_names(names))
        names = self._followed(names)
        if bearers := list(self._bearers(names, threshold)):
            self._remember(bearers)
            names = self._followed(names)
        for name in filter(_stands_alone, names) if keeps_new else ():
            if not self.overlapping(name.core, name.stop):
                self.put(Link(name.core, name.stop, NO_ENTITY, NAMES[name.kind], name.chance, Reason.NO_PAGE))


def _stands_alone(name: WrittenName) -> bool:
    is_name = name.is_plain and (name.name_like >= NAME_LIKE or name.has_honorific)
    return is_name and name.kind != COMMON and not name.is_date and name.start == name.core


def _meaning(link: Link) -> tuple[int, int]:
    return link.entity, link.own
