"""Giving every entity of a wiki a kind: first those that some source is sure of, and from them the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mboe_annotate.entity_types import kinds as k
from mboe_annotate.entity_types.classifier import TypeClassifier, feature_groups
from mboe_annotate.entity_types.evidence import NAME_IN_LOWER_CASE, NAME_WITH_CAPITAL, EntityBatch
from mboe_annotate.entity_types.rules import by_rules
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress

# The classifier learns from at most this many entities of each kind, and this many whose kind it has to guess.
MAX_EXAMPLES = 30_000
MAX_GUESSES = 150_000
# Another wiki's guess is an example to learn from if it is this sure. It stands unless the wiki's own is surer.
SURE = 0.8


@dataclass(frozen=True)
class Typed:
    """Each array has an entry for each entity."""

    kinds: Array
    sources: Array
    confidence: Array

    def offer(self, entities: slice, source: int, kinds: Array, confidence: Array | float = 1.0) -> None:
        """Take the kinds of the entities that have none yet."""
        is_new = (self.kinds[entities] == k.UNKNOWN) & (kinds != k.UNKNOWN)
        for column, values in ((self.kinds, kinds), (self.sources, source), (self.confidence, confidence)):
            column[entities] = np.where(is_new, values, column[entities])


def _in_lower_case(part: EntityBatch) -> Array:
    """What editors mostly write without a capital is no name."""
    rows = part.uses["entity"] - part.entities.start
    anchors = part.uses["anchor"]
    lower, upper = (
        np.bincount(rows[anchors == kind], minlength=len(part.pages))
        for kind in (NAME_IN_LOWER_CASE, NAME_WITH_CAPITAL)
    )
    return np.where(lower > upper, k.COMMON, k.UNKNOWN)


def _sample(kinds: Array, links: Array) -> Array:
    """The more linked are the likelier to be drawn, since more is known of them and they matter more."""
    is_chosen = np.zeros(len(kinds), np.bool_)
    order = np.argsort(np.random.default_rng(0).random(len(kinds), np.float32) / np.sqrt(links + 1, dtype=np.float32))
    for kind in (k.UNKNOWN, *k.KINDS):
        is_chosen[order[kinds[order] == kind][: MAX_GUESSES if kind == k.UNKNOWN else MAX_EXAMPLES]] = True
    return is_chosen


def assign_kinds(
    lang: str,
    parts: Callable[[str], Iterator[EntityBatch]],
    items: Array,
    links: Array,
    from_wikidata: Array,
    shared: EntityTypes | None,
) -> Typed:
    count = len(items)
    typed = Typed(np.full(count, k.UNKNOWN, np.int8), np.zeros(count, np.int8), np.zeros(count, np.float32))
    theirs = shared.of_items("kinds", items, k.UNKNOWN) if shared else np.full(count, k.UNKNOWN)
    trust = shared.of_items("confidence", items, 0) if shared else np.zeros(count)
    typed.offer(slice(None), k.WIKIDATA, from_wikidata)
    typed.offer(slice(None), k.SHARED, np.where(trust == 1, theirs, k.UNKNOWN))
    for part in parts("typing by rules"):
        for source, kinds in (*by_rules(lang, part.pages, part.categories), (k.CASE, _in_lower_case(part))):
            typed.offer(part.entities, source, kinds)

    known = np.where((typed.kinds == k.UNKNOWN) & (trust >= SURE), theirs, typed.kinds)
    is_chosen = _sample(known, links)
    examples = [feature_groups(part, known, is_chosen[part.entities]) for part in parts("collecting examples of types")]
    with progress(f"{lang}: learning types", None, "entities"):
        classifier = TypeClassifier(
            [sparse.vstack(group, "csr") for group in zip(*examples, strict=True)], known[is_chosen]
        )
    for part in parts("typing the rest"):
        entities = part.entities
        is_open = typed.kinds[part.entities] == k.UNKNOWN
        guesses = np.full(len(is_open), k.UNKNOWN)
        confidence = np.zeros(len(is_open))
        guesses[is_open], confidence[is_open] = classifier.predict(feature_groups(part, known, is_open))
        typed.offer(
            entities, k.SHARED, np.where(trust[entities] >= confidence, theirs[entities], k.UNKNOWN), trust[entities]
        )
        typed.offer(entities, k.LEARNED, guesses, confidence)
    return typed
