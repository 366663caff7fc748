"""Names whose initials have lost their stops, as in "JK Rowling" and "George W Bush"."""

import re
from operator import attrgetter

from mboe_annotate.entity_types.kinds import PER
from mboe_annotate.linking.linker import Link, Reason
from mboe_annotate.linking.short_forms import Document, WrittenName
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.mentions import WEIGHT, ranked
from mboe_core.native.frames import texts_of

_SHORT_WORD = re.compile(r"(?<!\S)[^\W\d_a-z]{1,3}(?= \w)")


def _with_stops(word: re.Match[str]) -> str:
    return "".join(f"{letter}." for letter in word[0]) if word[0].isupper() else word[0]


def link_initials(counts: Counts, documents: list[Document], names: list[list[WrittenName]], threshold: float) -> None:
    """Give each the person whom the wiki has under it with stops, if no link covers it as it is."""
    places = []
    spellings = []
    for document, found in zip(documents, names, strict=True):
        for name in filter(attrgetter("has_parts"), found):
            # "A" and "I" are taken for titles, so the name may begin before its core.
            for start in {name.start, name.core}:
                text = document.text[start : name.stop]
                spelling = _SHORT_WORD.sub(_with_stops, text) if " " in text else text
                if spelling != text and not document.is_covered(start, name.stop):
                    places.append((document, start, name.stop))
                    spellings.append(spelling)
    if not places:
        return
    keys = counts.lexicon.keys_of(texts_of(spellings))
    known = (keys >= 0).nonzero()[0]
    candidates, totals = ranked(counts, keys[known])
    entities = counts.lexicon.candidates.entity[candidates[:, 0]]
    shares = counts.weights(candidates[:, 0]) / totals[:, WEIGHT].clip(min=1)
    for at, entity, kind, share in zip(known, entities.tolist(), counts.kinds(entities), shares.tolist(), strict=True):
        if kind == PER and share >= threshold:
            document, start, stop = places[at]
            document.put(Link(start, stop, entity, "PER", share, Reason.INITIALS))
