"""Giving every entity of a wiki a *kind*, which is the number of its type (see `kinds.py`).

Reliable sources go first: Wikidata, the teacher, and rules. The *teacher* is a larger wiki, usually English, whose
fitted types carry over by Wikidata item. The entities that those sources label are the training set of a
self-trained classifier, which labels the rest.

Entities are numbered from 0, and are read a batch at a time to bound the memory.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mboe_annotate.entity_types import kinds as k
from mboe_annotate.entity_types.classifier import TypeClassifier, feature_views
from mboe_annotate.entity_types.evidence import NAME_IN_LOWER_CASE, NAME_WITH_CAPITAL, EntityBatch
from mboe_annotate.entity_types.rules import by_rules
from mboe_annotate.entity_types.saved import EntityTypes
from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress

# The classifier trains on at most this many labelled entities of each kind, and this many unlabelled ones.
MAX_EXAMPLES = 30_000
MAX_UNLABELLED = 150_000
# A predicted kind with at least this confidence is reliable enough to learn from.
RELIABLE_CONFIDENCE = 0.8


@dataclass(frozen=True)
class TypeAssignment:
    """The kinds given so far, with an entry in each array for each entity. The arrays are saved under these names."""

    kinds: Array  # UNKNOWN until a source gives one
    sources: Array  # a position in `kinds.SOURCES`
    confidence: Array  # 1, unless the kind is a classifier's prediction

    def fill_unknown(self, entities: slice, source: int, kinds: Array, confidence: Array | float = 1.0) -> None:
        """Take a source's `kinds` for a range of entities, but only where no earlier source has given a kind."""
        is_new = (self.kinds[entities] == k.UNKNOWN) & (kinds != k.UNKNOWN)
        self.kinds[entities] = np.where(is_new, kinds, self.kinds[entities])
        self.sources[entities] = np.where(is_new, source, self.sources[entities])
        self.confidence[entities] = np.where(is_new, confidence, self.confidence[entities])


def _kinds_by_case(batch: EntityBatch) -> Array:
    """Return COMMON for each entity whose title is mostly in lower case where it is linked, and else UNKNOWN.

    COMMON is the kind of a common concept. `batch.link_contexts` has a record for each link, with the number of the
    `entity` that it leads to and the form of its `anchor`, the linked text.
    """
    rows = batch.link_contexts["entity"] - batch.entities.start
    anchor_forms = batch.link_contexts["anchor"]
    in_lower_case = np.bincount(rows[anchor_forms == NAME_IN_LOWER_CASE], minlength=len(batch.pages))
    with_capital = np.bincount(rows[anchor_forms == NAME_WITH_CAPITAL], minlength=len(batch.pages))
    return np.where(in_lower_case > with_capital, k.COMMON, k.UNKNOWN)


def _training_sample(kinds: Array, link_counts: Array) -> Array:
    """Return a mask of the entities to train on: a capped random sample of each kind, and of the unlabelled.

    An entity with more links is likelier to be drawn, since more is known of it and it matters more.
    """
    draws = np.random.default_rng(0).random(len(kinds), np.float32)
    order = np.argsort(draws / np.sqrt(link_counts + 1, dtype=np.float32))
    is_chosen = np.zeros(len(kinds), np.bool_)
    for kind in (k.UNKNOWN, *k.KINDS):
        limit = MAX_UNLABELLED if kind == k.UNKNOWN else MAX_EXAMPLES
        of_kind = order[kinds[order] == kind]
        is_chosen[of_kind[:limit]] = True
    return is_chosen


def assign_kinds(
    lang: str,
    read_batches: Callable[[str], Iterator[EntityBatch]],
    items: Array,
    link_counts: Array,
    from_wikidata: Array,
    teacher: EntityTypes | None,
) -> TypeAssignment:
    """Return the kind of every entity, with its source and confidence.

    `read_batches` makes a pass over all the entities, given a label for its progress bar. The arrays have an entry for
    each entity: the number in its QID, how often it is linked, and its kind by Wikidata's classes.
    """
    count = len(items)
    everything = slice(None)
    assignment = TypeAssignment(
        np.full(count, k.UNKNOWN, np.int8), np.zeros(count, np.int8), np.zeros(count, np.float32)
    )
    # `of_items` looks up each item in one of the teacher's arrays, and gives `missing` if that wiki has no page for it.
    teacher_kinds = teacher.of_items("kinds", items, missing=k.UNKNOWN) if teacher else np.full(count, k.UNKNOWN)
    teacher_confidence = teacher.of_items("confidence", items, missing=0) if teacher else np.zeros(count)

    # First, the sources that are certain. SHARED is the teacher, whose confidence is 1 for a kind from such a source.
    assignment.fill_unknown(everything, k.WIKIDATA, from_wikidata)
    assignment.fill_unknown(everything, k.SHARED, np.where(teacher_confidence == 1, teacher_kinds, k.UNKNOWN))
    for batch in read_batches("typing by rules"):
        for source, kinds in by_rules(lang, batch.pages, batch.categories):
            assignment.fill_unknown(batch.entities, source, kinds)
        assignment.fill_unknown(batch.entities, k.CASE, _kinds_by_case(batch))

    # Train on those, and on the teacher's confident predictions.
    takes_teachers_label = (assignment.kinds == k.UNKNOWN) & (teacher_confidence >= RELIABLE_CONFIDENCE)
    labels = np.where(takes_teachers_label, teacher_kinds, assignment.kinds)
    in_sample = _training_sample(labels, link_counts)
    # A view is a matrix of one family of features, with a row for each entity in the mask. `feature_views` takes all
    # the `labels` because one view holds the kinds of the entities that are linked next to each entity.
    views_by_batch = [
        feature_views(batch, labels, in_sample[batch.entities])
        for batch in read_batches("collecting examples of types")
    ]
    with progress(f"{lang}: learning types", None, "entities"):
        # Each view's rows from all the batches are stacked. The constructor trains the classifier.
        classifier = TypeClassifier(
            [sparse.vstack(view, "csr") for view in zip(*views_by_batch, strict=True)], labels[in_sample]
        )

    # Each remaining entity takes the more confident of the teacher's prediction and the classifier's.
    for batch in read_batches("typing the rest"):
        entities = batch.entities
        is_unknown = assignment.kinds[entities] == k.UNKNOWN
        predicted = np.full(len(is_unknown), k.UNKNOWN)
        confidence = np.zeros(len(is_unknown))
        predicted[is_unknown], confidence[is_unknown] = classifier.predict(feature_views(batch, labels, is_unknown))
        from_teacher = np.where(teacher_confidence[entities] >= confidence, teacher_kinds[entities], k.UNKNOWN)
        assignment.fill_unknown(entities, k.SHARED, from_teacher, teacher_confidence[entities])
        assignment.fill_unknown(entities, k.LEARNED, predicted, confidence)
    return assignment
