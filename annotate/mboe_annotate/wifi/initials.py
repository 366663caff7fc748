"""Link people's names whose initials are written without full stops, such as "JK Rowling" and "George W Bush"."""

import re
from operator import attrgetter

from mboe_annotate.entity_types.kinds import PER
from mboe_annotate.linking.linker import Link, Reason
from mboe_annotate.linking.short_forms import Document, WrittenName
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.mentions import WEIGHT, ranked
from mboe_core.native.frames import arrow_strings

# One to three letters that may be initials, before another word.
_SHORT_WORD = re.compile(r"(?<!\S)[^\W\d_a-z]{1,3}(?= \w)")


def _with_stops(word: re.Match[str]) -> str:
    """Put a full stop after each letter of a word in capitals, so that "JK" becomes "J.K."."""
    return "".join(f"{letter}." for letter in word[0]) if word[0].isupper() else word[0]


def link_initials(counts: Counts, documents: list[Document], names: list[list[WrittenName]], threshold: float) -> None:
    """Add links to the documents for names that the dictionary knows once their initials have full stops.

    `names` has each document's name-like spans. A name is linked if no link covers it yet, and if its most common sense
    is a person with at least the share `threshold` of its links.
    """
    places = []
    spellings = []
    for document, found in zip(documents, names, strict=True):
        for name in filter(attrgetter("has_parts"), found):
            # A name's core is what follows its title. The initials "A" and "I" are mistaken for titles, so try the
            # whole name as well as its core.
            for start in {name.start, name.core}:
                text = document.text[start : name.stop]
                spelling = _SHORT_WORD.sub(_with_stops, text) if " " in text else text
                if spelling != text and not document.is_covered(start, name.stop):
                    places.append((document, start, name.stop))
                    spellings.append(spelling)
    if not places:
        return
    keys = counts.lexicon.keys_of(arrow_strings(spellings))
    known = (keys >= 0).nonzero()[0]
    candidates, totals = ranked(counts, keys[known])
    entities = counts.lexicon.candidates.entity[candidates[:, 0]]
    shares = counts.weights(candidates[:, 0]) / totals[:, WEIGHT].clip(min=1)
    for at, entity, kind, share in zip(known, entities.tolist(), counts.kinds(entities), shares.tolist(), strict=True):
        if kind == PER and share >= threshold:
            document, start, stop = places[at]
            document.put(Link(start, stop, entity, "PER", share, Reason.INITIALS))
