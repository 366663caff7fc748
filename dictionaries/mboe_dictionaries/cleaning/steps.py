"""The steps of cleaning, in order."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np
import pyarrow as pa

from mboe_core.native import strings
from mboe_core.native.frames import texts_of
from mboe_dictionaries.casing.restoring import recased
from mboe_dictionaries.cleaning import screening
from mboe_dictionaries.cleaning.edits import Cleaned, Edit, applied, edited, replaced
from mboe_dictionaries.lexicon import Lexicon
from mboe_dictionaries.own_names.matching import NameMatcher

# It gives the start, stop and replacement of each of its edits to one text, in order.
Cleaner = Callable[[str], Iterable[tuple[int, int, str]]]


def _cleaners(lexicon: Lexicon, own_names: NameMatcher | None) -> Iterator[tuple[int, Cleaner]]:
    """Each with the hint that a text needs it. Plain text never gets here, so it does not wait for the patterns."""
    from mboe_dictionaries.cleaning.addresses import without_addresses
    from mboe_dictionaries.cleaning.layout import unescaped, unwrapped, without_invisibles, without_mail
    from mboe_dictionaries.cleaning.markup import without_markup

    @cache
    def is_name(phrase: str) -> bool:
        return bool(lexicon.keys_of(texts_of([phrase]))[0] >= 0)

    def is_own_name(phrase: str) -> bool:
        return own_names is not None and own_names.has(phrase)

    @cache
    def in_usual_case(words: str) -> str:
        changed = recased(lexicon.casing, strings.from_arrow(texts_of([words])))
        return words if changed is None else str(changed[0].as_py())

    yield screening.LAYOUT, unescaped
    yield screening.MARKUP, without_markup
    yield screening.INVISIBLES, without_invisibles
    yield screening.LAYOUT, without_mail
    yield screening.LAYOUT, partial(unwrapped, is_name=is_name)
    yield (
        screening.ADDRESSES,
        partial(without_addresses, is_name=is_name, is_own_name=is_own_name, in_usual_case=in_usual_case),
    )


def _with_own_capitals(own_names: NameMatcher, before: pa.Array, after: pa.Array) -> pa.Array:
    """The user's names keep the case in which they were found, since the wiki does not know how they are written."""
    kept, done = [], (0, 0)
    for doc, start, stop, text in own_names.find(before).with_capitals():
        if (doc, start) >= done:
            kept.append(Edit(doc, start, stop, text))
            done = doc, stop
    return edited(after, kept) if kept else after


def cleaned(lexicon: Lexicon, own_names: NameMatcher | None, texts: pa.Array) -> Cleaned:
    originals, packed = texts, strings.from_arrow(texts)
    rounds, is_changed = list[list[Edit]](), np.zeros(len(texts), np.bool_)
    hints = screening.hints_of(packed)
    current = {doc: texts[doc].as_py() for doc in hints.nonzero()[0].tolist()}
    for hint, cleaner in _cleaners(lexicon, own_names) if current else ():
        edits = []
        # An edit may bring to light what the screening did not see.
        for doc in ((hints & hint > 0) | is_changed).nonzero()[0].tolist():
            if of_doc := [Edit(doc, *edit) for edit in cleaner(current[doc])]:
                current[doc], is_changed[doc] = applied(current[doc], of_doc), True
                edits += of_doc
        rounds += [edits] if edits else []
    if rounds:
        texts = replaced(texts, {doc: text for doc, text in current.items() if is_changed[doc]})
        packed = strings.from_arrow(texts)
    if (changed := recased(lexicon.casing, packed, is_changed)) is not None:
        texts = _with_own_capitals(own_names, texts, changed) if own_names else changed
    return Cleaned(texts, originals, rounds, is_changed)
