"""Rule-based coreference of names within a document: "Curie" after "Marie Curie", or "WHO" after its full name.

Wikipedia's editors link only the full name, so the wikifier's models cannot learn this from their links. The rules here
revise the models' links instead.

A short form, such as a surname or an acronym, takes the entity of its antecedent, a full name in the same document. A
`Form` is one way to shorten a name. It has its text, any particle before it (such as "de "), and the share of names
like it that editors shorten in that way. Surnames and acronyms are strong forms, which take precedence over others. A
word with no antecedent may be linked to its bearer, the person whom the wiki most often means by it. All offsets are in
characters.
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
    """A span that looks like a name, such as "Senator Curie". `core` is where "Curie" starts, after the title."""

    start: int
    core: int
    stop: int
    name_like: float = 1.0  # the share of the core's first word's uses inside a sentence that have a capital
    is_plain: bool = True  # whether it is plainly written as a name, and not just capitalised to start a sentence
    has_parts: bool = False  # whether it has a space or a middle dot inside
    has_honorific: bool = False
    rival: float = 0.0  # the evidence that the core is something other than a person
    is_date: bool = False
    kind: int = COMMON  # the entity type that its words, and those beside it, suggest
    chance: float = 0.0  # the probability of that type
    bearer: int = NO_ENTITY  # the person whom the wiki most often means by the core
    bearer_chance: float = 0.0  # the probability that this person is meant


class _Antecedent(NamedTuple):
    """A full name's link, with one of the forms that may refer to it."""

    start: int
    form: Form
    is_strong: bool  # whether the form is a surname or an acronym
    link: Link


def _is_acronym(word: str) -> bool:
    return word.isupper() and bool(_ACRONYM.fullmatch(word))


@lru_cache(1 << 14)
def _forms(short_names: ShortNames, kind: str, name: str, is_inflected: bool) -> list[tuple[str, Form, bool]]:
    """Return the ways to refer again to a full name of the type `kind`, as (look-up key, form, whether it is strong).

    They are the short forms that were learned from the wiki, the whole name, and the acronym of a name that is not a
    person's and has three or more initials.
    """
    forms = [(form, kind == "PER" and form.is_usual) for form in short_names.forms(kind, name)]
    forms.append((Form(name, "", 0.0, False), False))
    initials = "".join(word[0] for word in re.split(r"[\s-]+", name) if word[:1].isupper())
    if kind != "PER" and len(initials) > 2:
        forms.append((Form(initials, "", float("inf"), True), True))
    return [(key, form, is_strong) for form, is_strong in forms for key in _keys(form.text, is_inflected)]


def _keys(text: str, is_inflected: bool) -> list[str]:
    """Return the look-up keys of a form: an acronym as it is, or else the case-folded text and its possible stems."""
    return [text] if _is_acronym(text) else stems_of(text, is_inflected)


class Document:
    """One text with its links, which the methods revise in place.

    The `links` stay in order, with no overlap. A name that has no page is a link to NO_ENTITY.
    """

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
        """Return the slice of `links` that overlaps the span."""
        return slice(bisect_right(self._stops, start), bisect_left(self._starts, stop))

    def overlapping(self, start: int, stop: int) -> list[Link]:
        return self.links[self._at(start, stop)]

    def is_covered(self, start: int, stop: int) -> bool:
        """Return whether one link contains the whole span."""
        return any(link.start <= start and stop <= link.stop for link in self.overlapping(start, stop))

    def put(self, link: Link) -> None:
        """Insert the link in place of those that it overlaps. Do nothing if one of them is a user's own name."""
        at = self._at(link.start, link.stop)
        if all(old.reason != Reason.OWN_NAME for old in self.links[at]):
            self.links[at] = [link]
            self._starts[at] = [link.start]
            self._stops[at] = [link.stop]

    def _is_full(self, name: WrittenName) -> bool:
        """Return whether the name has more than one part, not counting particles."""
        return len(parts_of(self.text[name.start : name.stop])) > 1

    def add_full_names(self, names: list[WrittenName], threshold: float) -> None:
        """Add links for the names of several parts that the models have not linked, so that they can be antecedents.

        Such a name goes to its bearer if that is likely enough, and otherwise to NO_ENTITY. A person's name replaces
        stray links on single words of it.
        """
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
        """Return whether the link is on one word of a person's name, and is probably a mistake.

        In "Nora Jordan" a link on the last word is one. In "Briton Nora Blair" a link on the first word is not.
        """
        is_inside = name.start <= link.start and link.stop <= name.stop
        is_word = len(parts_of(self.text[link.start : link.stop])) == 1
        return (
            is_inside and is_word and (link.type == "PER" or link.stop == name.stop) and name.chance > link.confidence
        )

    def _full_names(self, names: list[WrittenName]) -> Iterator[tuple[str, Form, bool, Link]]:
        """Yield (key, form, whether it is strong, link) for every way to refer to a typed link of the document.

        That includes an acronym that is defined in brackets, as in "World Health Organization (WHO)".
        """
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
        """Return the nearest matching full name before the name, or else the first after it, or None.

        Strong forms are tried first. A word that seldom has a capital is not looked up, unless it is an acronym or
        follows an honorific.
        """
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
        """Link the name to its antecedent's entity if the evidence allows, and return whether they corefer.

        A link to that entity that is already there is kept if it is at least as confident.
        """
        _, form, is_strong, full = antecedent
        found = self.overlapping(name.core, name.stop)
        start = name.core
        preceding = self.text[max(start - len(form.particle), 0) : start]
        if preceding.casefold() == form.particle.casefold():
            start -= len(form.particle)
        if any(link.stop > name.stop or link is full for link in found):
            return False
        # `lead` has the words of an existing link that come before the short form. That link is overridden only if they
        # are one honorific, or one word before an acronym: "Mr Blair" may have been linked to a song, and "the WHO" to
        # a band. But "General Motors" must not be read as a general called Motors.
        lead = self.text[found[0].start : start].split() if found else []
        if lead and not (is_strong and len(lead) == 1 and (name.has_honorific or form.text.isupper())):
            return False
        if is_strong or (full.type == "PER" and form.share):
            if name.rival > form.share * full.confidence:
                return False
        # A weak form needs more evidence, and never replaces a link to an entity. Where no capital marks a name, any
        # common word might match a part of an organisation's name.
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
        """Index the forms as antecedents. Each key's list stays in the order of the text."""
        for key, form, is_strong, link in forms:
            insort(self._antecedents[key, is_strong], _Antecedent(link.start, form, is_strong, link), key=_START)

    def _followed(self, names: list[WrittenName]) -> list[WrittenName]:
        """Link the short forms that corefer with an antecedent, and return the names for which none was found."""
        # A quick filter: most names do not even start with the same two letters as any key.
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
        """Link names to their bearers where that is likely enough, and yield those links as `_full_names` does.

        Each then serves as the antecedent of its word in the whole document.
        """
        for name in names:
            if name.bearer != NO_ENTITY and name.bearer_chance >= max(threshold, name.rival):
                found = self.overlapping(name.core, name.stop)
                word = self.text[name.core : name.stop]
                if all(link[:2] == (name.core, name.stop) and link.type != "PER" for link in found):
                    link = Link(name.core, name.stop, name.bearer, "PER", name.bearer_chance, Reason.KNOWN_BY_IT)
                    self.put(link)
                    yield from ((key, Form(word, "", 1, True), True, link) for key in _keys(word, self._is_inflected))

    def add_short_forms(self, names: list[WrittenName], threshold: float, keeps_new: bool = False) -> None:
        """Resolve coreference: link each short form to its antecedent's entity, or else to its bearer.

        With `keeps_new`, a name that is still unresolved gets a link to NO_ENTITY, if it clearly is a name.
        """
        self._remember(self._full_names(names))
        names = self._followed(names)
        if bearers := list(self._bearers(names, threshold)):
            self._remember(bearers)
            names = self._followed(names)
        for name in filter(_stands_alone, names) if keeps_new else ():
            if not self.overlapping(name.core, name.stop):
                self.put(Link(name.core, name.stop, NO_ENTITY, NAMES[name.kind], name.chance, Reason.NO_PAGE))


def _stands_alone(name: WrittenName) -> bool:
    """Return whether the span is clearly a name by itself, with no antecedent to support it."""
    is_name = name.is_plain and (name.name_like >= NAME_LIKE or name.has_honorific)
    return is_name and name.kind != COMMON and not name.is_date and name.start == name.core


def _meaning(link: Link) -> tuple[int, int]:
    """Return what the link refers to: its entity in the dictionary, and its row among the user's own names."""
    return link.entity, link.own
