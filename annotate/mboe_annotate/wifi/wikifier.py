"""Link texts with a fitted wikifier: propose candidates, score them with one model, and select among them.

`Wikifier.decide` has the three steps. A user's own names claim their short forms and block candidates before the
selection, and are laid over the links after it. Nothing else changes what the model decides.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_annotate.batches.columns import hash_pairs, indexes_in
from mboe_annotate.engine import Engine
from mboe_annotate.entity_types.kinds import CALENDAR, MISC
from mboe_annotate.entity_types.saved import NO_TYPES, has_chosen_type, types_missing_error
from mboe_annotate.fits.saved import open_fitted, open_saved
from mboe_annotate.linking.linker import LAST_BORROWED, NO_ENTITY, Links, Resolved, SpanLinker, is_own
from mboe_annotate.linking.own_links import OwnLinks
from mboe_annotate.methods import named_fit
from mboe_annotate.wifi.borrowing.loan import Loan
from mboe_annotate.wifi.candidates import Decision, Evidence, as_links, merged, of_links, span_keys
from mboe_annotate.wifi.counts import Counts, Graph
from mboe_annotate.wifi.explaining import explained
from mboe_annotate.wifi.features import features_of, whole_passages
from mboe_annotate.wifi.generators import known_phrases, propose
from mboe_annotate.wifi.given.placing import Placed, placed_cells, placed_spans
from mboe_annotate.wifi.given.proposing import propose_for
from mboe_annotate.wifi.model import (
    COLUMNS,
    GIVEN_SPANS,
    Forest,
    confidences,
    general_model,
    model_of,
    span_probabilities,
)
from mboe_annotate.wifi.preferences import Preferences
from mboe_annotate.wifi.resolving import odds_of, scored, select_for_spans, with_own_names
from mboe_annotate.wifi.settings import GIVEN
from mboe_annotate.wifi.words import Knowledge, Reading, read
from mboe_core.arrays import Array, equal_pairs
from mboe_core.native.spans import overlaps_any, select_greedily
from mboe_core.readers.spans import GivenSpan
from mboe_core.saving.migrations.fits import runs_without_types
from mboe_dictionaries.cleaning.cleaned import Cleaned
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.matcher.occurrences import Tokens

WIKIFIER = "wifi"
BASELINE = "most common sense"


def score(model: Forest, reading: Reading, candidates: Array, preferences: Preferences | None = None) -> Array:
    """Return the probability that each of the merged candidates is right and wanted."""
    slices = (candidates[part] for part in whole_passages(reading, candidates))
    probabilities = np.concatenate([span_probabilities(model, part, features_of(reading, part)) for part in slices])
    if preferences:
        probabilities = preferences.updated(reading, candidates, probabilities)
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


def selected_links(tokens: Tokens, candidates: Array, confidence: Array, is_open: Array) -> Links:
    """Return the links that `select` chooses."""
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


def _runners_up(decision: Decision, links: Links) -> Links:
    """Return the other pages that were proposed for the links' spans, as `SpanLinker.alternatives` takes them."""
    senses = as_links(decision.tokens, decision.candidates, decision.confidence)
    spans = (hash_pairs(hash_pairs(each.doc, each.start), each.stop) for each in (links, senses))
    rows = indexes_in(*spans)
    is_other = (rows < len(links.doc)) & (senses.entity != np.append(links.entity, NO_ENTITY)[rows])
    senses = senses._replace(doc=rows).take(is_other & (senses.entity != NO_ENTITY) & ~decision.is_blocked)
    return senses.take(np.lexsort((-senses.confidence, senses.doc)))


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
        self.lender = fitted.manifest["lender"]
        self._thresholds = fitted.manifest["thresholds"]
        self.threshold: float = self._thresholds[WIKIFIER]
        self.preferences: Preferences | None = None
        self._linking = engine.linking
        self._folder = engine.folder
        # Given spans need no more trees on what deserves a link, so they take only a named fit's priors.
        self._span_model = self.model.then(general_model(GIVEN_SPANS))
        self._column_trees = general_model(COLUMNS)
        named = open_saved(engine.folder, lang, named_fit(engine.linking.fit).name) if engine.linking.fit else None
        if named and named.manifest["is_adapted"]:
            self.model = self.model.then(Forest.of_saved(named.manifest["features"], named.arrays))
            self.threshold = named.manifest["threshold"]
            self.preferences = Preferences.of(self.wiki, named.arrays)

    def borrowed_items(self) -> Array:
        return self.wiki.loan.entities.item if self.wiki.loan else super().borrowed_items()

    def borrowed_page(self, name: str) -> tuple[str, str] | None:
        return self.wiki.loan.page_named(name) if self.wiki.loan else None

    def pages(self, entities: Array) -> dict[str, pa.Array]:
        columns = super().pages(entities)
        return self.wiki.loan.with_pages(columns, entities) if self.wiki.loan else columns

    def page_of(self, entity: int) -> tuple[str | None, str | None, int | None]:
        return self.wiki.loan.page_of(entity) if self.wiki.loan and entity < LAST_BORROWED else super().page_of(entity)

    def decide(self, clean: Cleaned, threshold: float | None) -> Decision:
        """Propose, score and select. With no `threshold` for the confidence, the default is used."""
        threshold = self.threshold if threshold is None else threshold
        reading = read(self.wiki, clean)
        if self.finder.own_names:
            return self._decide_with(OwnLinks(self, self.finder.own_names, clean), reading, threshold)
        tokens = reading.text.tokens
        candidates = propose(reading, preferences=self.preferences)
        confidence = score(self.model, reading, candidates, self.preferences)
        links = selected_links(tokens, candidates, confidence, confidence >= threshold)
        return Decision(tokens, candidates, confidence, np.zeros(len(candidates), np.bool_), threshold, links)

    def _decide_with(self, own: OwnLinks, reading: Reading, threshold: float) -> Decision:
        """Take the same three steps for texts in which the user's own names apply."""
        tokens = reading.text.tokens
        own_names = of_links(tokens, own.alone())  # as candidates
        candidates = propose(reading, partial(_with_own_antecedents, tokens, own, own_names), self.preferences)
        confidence = score(self.model, reading, candidates, self.preferences)
        confidence = _pooled_for_own_names(own_names, candidates, confidence)
        # Blocking comes after scoring, so that blocking one sense does not make the next one more confident.
        is_blocked = own.is_blocked(as_links(tokens, candidates, confidence))
        is_open = (confidence >= threshold) & ~is_blocked & ~_hides_own_name(own_names, candidates)
        links = own.laid_over(selected_links(tokens, candidates, confidence, is_open))
        return Decision(tokens, candidates, confidence, is_blocked, threshold, links)

    def _kept(self, links: Links, allowed: Array | None) -> Links:
        if allowed is not None:
            return links.take(links.is_allowed(allowed))
        return links if self._linking.unlinked else links.take(links.entity != NO_ENTITY)

    def links(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> Links:
        return self._kept(self.decide(clean, threshold).links, allowed)

    def link(self, clean: Cleaned, threshold: float | None, allowed: Array | None) -> pl.DataFrame:
        decision = self.decide(clean, threshold)
        if self._linking.explain:
            return explained(self, clean, decision, allowed, self._linking)
        links = self._kept(decision.links, allowed)
        rows = self.as_rows(clean, links)
        if self._linking.alternatives:
            runners_up = self._kept(_runners_up(decision, links), allowed)
            runners_up = runners_up.take(has_chosen_type(runners_up.type, self._linking.types))
            rows = rows.with_columns(self.alternatives(runners_up, len(rows), self._linking.alternatives))
        return rows

    def _decide_given(
        self, placed: Placed, tags: Sequence[str | None], is_column: bool, threshold: float, allowed: Array | None
    ) -> Resolved:
        """Propose, score and select for given spans. The links have the spans' places in the cleaned texts."""
        # A store that was copied alone has no index.
        lang = self.lexicon.lang
        index = open_index(self._folder, lang) if self._folder.is_built(lang) else None
        reading = read(replace(self.wiki, index=index), placed.clean)
        tokens = reading.text.tokens
        own = OwnLinks(self, self.finder.own_names, placed.clean) if self.finder.own_names else None
        as_antecedents = partial(_with_own_antecedents, tokens, own, of_links(tokens, own.alone())) if own else None
        spans = placed.in_tokens(tokens)
        generate = partial(propose, as_antecedents=as_antecedents, preferences=self.preferences)
        proposal = propose_for(reading, spans, is_column, generate)
        odds = odds_of(self._span_model, self._column_trees if is_column else None, self.preferences, reading, proposal)
        found = scored(spans, tags, self._linking.types, proposal.candidates, odds)
        senses = as_links(tokens, found.candidates, found.probability)
        is_open = ~own.is_blocked(senses) if own else np.ones(len(found.span), np.bool_)
        if allowed is not None:
            is_open &= senses.is_allowed(allowed)
        resolved = select_for_spans(placed, tags, senses._replace(doc=found.span).take(is_open), threshold)
        return with_own_names(resolved, own.every_link(), tags, self._linking.types) if own else resolved

    def resolve(
        self, texts: Sequence[str], spans: Sequence[Sequence[GivenSpan]], threshold: float | None, allowed: Array | None
    ) -> Resolved:
        """Link each text's given spans, and return a link for each, in their order and with the user's own offsets."""
        given = [span for of_text in spans for span in of_text]
        docs = np.repeat(np.arange(len(texts)), [len(of_text) for of_text in spans])
        start, stop = np.array([span[:2] for span in given], np.int64).reshape(-1, 2).T
        placed = placed_spans(self.finder, texts, docs, start, stop)
        threshold = GIVEN.threshold if threshold is None else threshold
        links, runners_up = self._decide_given(placed, [span.type for span in given], False, threshold, allowed)
        return Resolved(links._replace(doc=docs, start=start, stop=stop), runners_up)

    def reconcile(self, cells: Sequence[str], threshold: float | None, allowed: Array | None) -> Resolved:
        """Link the cells of a column, and return a link for each, as if it were a text. Equal cells are linked once."""
        numbers = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
        threshold = GIVEN.column_threshold if threshold is None else threshold
        placed = placed_cells(self.finder, list(numbers))
        links, runners_up = self._decide_given(placed, [None] * len(numbers), True, threshold, allowed)
        rows = np.array([numbers[cell] for cell in cells], np.int64)
        docs, repeated = equal_pairs(runners_up.doc, rows)
        stop = np.array([len(cell) for cell in cells], np.int64)
        links = links.take(rows)._replace(doc=np.arange(len(cells)), start=np.zeros_like(stop), stop=stop)
        return Resolved(links, runners_up.take(repeated)._replace(doc=docs))

    def link_most_common_senses(self, clean: Cleaned) -> pl.DataFrame:
        """Link by the baseline, whose confidence is the phrase's link probability."""
        reading = read(self.wiki, clean)
        candidates = known_phrases(reading)
        chosen = candidates[select_most_common_senses(candidates, self._thresholds[BASELINE])]
        link_probability = chosen["evidence"][:, Evidence.LINK_PROBABILITY]
        return self.as_rows(clean, as_links(reading.text.tokens, chosen, link_probability))
