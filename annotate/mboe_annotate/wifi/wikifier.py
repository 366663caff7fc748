"""Link texts with a fitted wikifier: propose candidates, score them with one model, and select among them.

`Wikifier.decide` has the three steps. A user's own names claim their short forms and block candidates before the
selection, and are laid over the links after it. Nothing else changes what the model decides.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import hash_pairs, indexes_in
from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.kinds import CALENDAR, MISC
from mboe_annotate.entity_types.saved import NO_TYPES, types_missing_error
from mboe_annotate.fits.saved import open_fitted
from mboe_annotate.linking.linker import LAST_BORROWED, NO_ENTITY, Links, SpanLinker, is_own
from mboe_annotate.linking.own_links import OwnLinks
from mboe_annotate.wifi.borrowing.loan import Loan
from mboe_annotate.wifi.candidates import Decision, Evidence, as_links, merged, of_links, span_keys
from mboe_annotate.wifi.counts import Counts, Graph
from mboe_annotate.wifi.explaining import explained
from mboe_annotate.wifi.features import features_of
from mboe_annotate.wifi.generators import known_phrases, propose
from mboe_annotate.wifi.model import Forest, confidences, model_of, span_probabilities
from mboe_annotate.wifi.words import Knowledge, Reading, read
from mboe_core.arrays import Array
from mboe_core.native.spans import overlaps_any, select_greedily
from mboe_core.saving.migrations.fits import runs_without_types
from mboe_dictionaries.cleaning.edits import Cleaned
from mboe_dictionaries.matcher.occurrences import Tokens

WIKIFIER = "wifi"
BASELINE = "most common sense"
# Features are computed for about this many candidates at a time, which bounds their memory.
_SLICE_CANDIDATES = 4096


def _whole_passages(reading: Reading, candidates: Array) -> Iterator[Array]:
    """Yield the merged candidates in slices of whole passages. There is at least one slice."""
    if len(candidates) <= _SLICE_CANDIDATES:
        yield candidates
        return
    passages = reading.text.words["passage"][candidates["first"]]
    starts = np.unique(passages.searchsorted(passages[::_SLICE_CANDIDATES]))
    yield from np.split(candidates, starts[1:])


def score(model: Forest, reading: Reading, candidates: Array) -> Array:
    """Return the probability that each of the merged candidates is right and wanted."""
    slices = _whole_passages(reading, candidates)
    probabilities = np.concatenate([span_probabilities(model, part, features_of(reading, part)) for part in slices])
    return confidences(candidates, probabilities, len(reading.text.words))


def _without_overlaps(candidates: Array, order: Array) -> Array:
    """Take some candidates in `order`, and return the sorted indexes of those that overlap none already taken.

    Numbers and dates are never taken.
    """
    order = order[candidates["kind"][order] != CALENDAR]
    return np.sort(order[select_greedily(candidates["first"][order], candidates["last"][order])])


def select(candidates: Array, confidence: Array, is_open: Array) -> Array:
    """Return the indexes of the most confident candidates that do not overlap, among those that `is_open` marks."""
    rows = is_open.nonzero()[0]
    return _without_overlaps(candidates, rows[(-confidence[rows]).argsort(kind="stable")])


def _selected_links(tokens: Tokens, candidates: Array, confidence: Array, is_open: Array) -> Links:
    chosen = select(candidates, confidence, is_open)
    return as_links(tokens, candidates.take(chosen), confidence[chosen])


def select_most_common_senses(candidates: Array, threshold: float) -> Array:
    """Select as the baseline does: the leftmost longest phrases over a link probability, in their most common sense."""
    evidence = candidates["evidence"]
    rows = (evidence[:, Evidence.LINK_PROBABILITY] >= threshold).nonzero()[0]
    order = np.lexsort((-evidence[rows, Evidence.COMMONNESS], -candidates["last"][rows], candidates["first"][rows]))
    return _without_overlaps(candidates, rows[order])


def _with_own_antecedents(tokens: Tokens, own: OwnLinks, own_names: Array, candidates: Array) -> Array:
    """Return the candidates that short forms may refer to: those that the user allows, and the `own_names`."""
    is_replaced = np.isin(span_keys(candidates), span_keys(own_names))
    is_blocked = own.is_blocked(as_links(tokens, candidates, candidates["prior"]))
    return merged([candidates[~is_replaced & ~is_blocked], own_names])


def _pooled_for_own_names(own_names: Array, candidates: Array, confidence: Array) -> Array:
    """Return the confidences, with each short form of an own name given those of its span's candidates that agree.

    A candidate agrees if it says that the wiki lacks the name, or if it is an entity that the own name replaces.
    """
    spans = span_keys(candidates)
    entity = candidates["entity"]
    # A word from the name of a work or a product mostly names something else, such as its maker.
    may_claim = (candidates["kind"] != MISC) | (candidates["evidence"][:, Evidence.ACRONYM] > 0)
    short_forms = np.flatnonzero(is_own(entity) & may_claim)
    short_forms = short_forms[(-confidence[short_forms]).argsort(kind="stable")]
    rows = np.flatnonzero(np.isin(spans, spans[short_forms]) & ~is_own(entity))
    owners = short_forms[indexes_in(spans[short_forms], spans[rows])]

    replaced = candidates[np.isin(spans, span_keys(own_names))]
    is_replaced = np.isin(
        hash_pairs(candidates["antecedent"][owners], entity[rows]), hash_pairs(replaced["first"], replaced["entity"])
    )
    agrees = is_replaced | (entity[rows] == NO_ENTITY)
    pooled = confidence.copy()
    np.add.at(pooled, owners[agrees], confidence[rows[agrees]])
    pooled[rows[agrees]] = 0
    return pooled


def _hides_own_name(own_names: Array, candidates: Array) -> Array:
    """Return whether each candidate is a name without a page that overlaps one of the `own_names`."""
    overlaps = overlaps_any((candidates["first"], candidates["last"]), (own_names["first"], own_names["last"]))
    return np.asarray(overlaps & (candidates["entity"] == NO_ENTITY))


class Wikifier(SpanLinker):
    """The `Linker` of the method `wifi`, for one language."""

    def __init__(self, engine: Engine, lang: str) -> None:
        fitted = open_fitted(engine.folder, lang, WIKIFIER)
        super().__init__(engine.finder(fitted.lexicon))
        types = engine.types(lang) or (NO_TYPES if runs_without_types(fitted.manifest) else None)
        if not types:
            raise types_missing_error(engine.folder, lang)
        counts = Counts.of(fitted.arrays)
        self.wiki = Knowledge.of(fitted.lexicon, counts, Graph.of(fitted.arrays), types, Loan.of(fitted))
        self.model = model_of(fitted, borrows=bool(self.wiki.loan))
        self._thresholds = fitted.manifest["thresholds"]
        self._linking = engine.linking

    def borrowed_items(self) -> Array:
        return self.wiki.loan.entities.item if self.wiki.loan else super().borrowed_items()

    def pages(self, entities: Array) -> dict[str, pa.Array]:
        columns = super().pages(entities)
        return self.wiki.loan.with_pages(columns, entities) if self.wiki.loan else columns

    def page_of(self, entity: int) -> tuple[str | None, str | None, int | None]:
        return self.wiki.loan.page_of(entity) if self.wiki.loan and entity < LAST_BORROWED else super().page_of(entity)

    def decide(self, clean: Cleaned, threshold: float | None) -> Decision:
        """Propose, score and select. With no `threshold` for the confidence, the default is used."""
        threshold = self._thresholds[WIKIFIER] if threshold is None else threshold
        reading = read(self.wiki, clean)
        if self.finder.own_names:
            return self._decide_with(OwnLinks(self, self.finder.own_names, clean), reading, threshold)
        tokens = reading.text.tokens
        candidates = propose(reading)
        confidence = score(self.model, reading, candidates)
        links = _selected_links(tokens, candidates, confidence, confidence >= threshold)
        return Decision(tokens, candidates, confidence, np.zeros(len(candidates), np.bool_), threshold, links)

    def _decide_with(self, own: OwnLinks, reading: Reading, threshold: float) -> Decision:
        """Take the same three steps for texts in which the user's own names apply."""
        tokens = reading.text.tokens
        own_names = of_links(tokens, own.alone())  # as candidates
        candidates = propose(reading, partial(_with_own_antecedents, tokens, own, own_names))
        confidence = _pooled_for_own_names(own_names, candidates, score(self.model, reading, candidates))
        # Blocking comes after scoring, so that blocking one sense does not make the next one more confident.
        is_blocked = own.is_blocked(as_links(tokens, candidates, confidence))
        is_open = (confidence >= threshold) & ~is_blocked & ~_hides_own_name(own_names, candidates)
        links = own.laid_over(_selected_links(tokens, candidates, confidence, is_open))
        return Decision(tokens, candidates, confidence, is_blocked, threshold, links)

    def links(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> Links:
        links = self.decide(clean, threshold).links
        if allowed is not None:
            return links.take(links.is_allowed(allowed))
        return links if self._linking.unlinked else links.take(links.entity != NO_ENTITY)

    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        if not self._linking.explain:
            return super().link(clean, threshold, allowed)
        return explained(self, clean, self.decide(clean, threshold), allowed, self._linking)

    def link_most_common_senses(self, clean: Cleaned) -> pl.DataFrame:
        """Link by the baseline, whose confidence is the phrase's link probability."""
        reading = read(self.wiki, clean)
        candidates = known_phrases(reading)
        chosen = candidates[select_most_common_senses(candidates, self._thresholds[BASELINE])]
        link_probability = chosen["evidence"][:, Evidence.LINK_PROBABILITY]
        return self.as_rows(clean, as_links(reading.text.tokens, chosen, link_probability))
