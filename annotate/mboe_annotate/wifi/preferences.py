"""The priors that a user's gold links add to the wikifier. `adapting.py` fits them, with a few trees and a threshold.

The priors are counts of how the user's documents link each *cue*. A span has two cues. One is its phrase. The other is
its *usual entity*, the page with the highest prior, which carries a choice over to other forms of the name. For each
cue in turn, the model's probabilities are the mean of a Dirichlet prior, which the counts then update.

Entities are saved by their Wikidata items, so the counts outlast a rebuild of the wiki.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import hash_pairs, indexes_in
from mboe_annotate.entity_types.kinds import COMMON
from mboe_annotate.entity_types.saved import take_or
from mboe_annotate.linking.linker import FIRST_BORROWED, NO_ENTITY, is_borrowed
from mboe_annotate.wifi.candidates import (
    SPAN,
    Evidence,
    best_in_group,
    candidates_on,
    concatenated,
    group_starts,
    phrase_hashes,
)
from mboe_annotate.wifi.settings import ADAPTING, SETTINGS
from mboe_annotate.wifi.words import Knowledge, Reading, Text
from mboe_core.arrays import Array, equal_pairs
from mboe_dictionaries.entities.arrays import positions
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, Tokens


def entities_of_items(wiki: Knowledge, items: Array) -> Array:
    """Return the wiki's own or borrowed entity for each item, or NO_ENTITY if it has neither or the item is 0."""
    own = np.flatnonzero(np.isin(wiki.lexicon.items, items[items > 0]))
    lent = wiki.loan.entities.item if wiki.loan else own[:0]
    borrowed = np.flatnonzero(np.isin(lent, items))
    entities = np.concatenate([own, FIRST_BORROWED + borrowed, [NO_ENTITY]]).astype(np.int32)
    return entities[indexes_in(np.concatenate([wiki.lexicon.items[own], lent[borrowed]]), items)]


def phrase_cues(tokens: Tokens, spans: Array, has_capital: Array | None = None) -> Array:
    """Return the cue of each span's phrase, which tells "Bill" from "bill". `has_capital` overrides the text's case."""
    if has_capital is None:
        has_capital = (tokens.shape[spans["first"]] | tokens.shape[spans["last"] - 1]) & HAS_CAPITAL > 0
    return hash_pairs(has_capital, phrase_hashes(tokens, spans).view(np.int64))


def usual_entity_cues(wiki: Knowledge, candidates: Array) -> Array:
    """Return the cue of the usual entity of each merged candidate's span, which is its page id, or 0 if it has none."""
    prior = candidates["prior"] * (candidates["entity"] >= 0)
    usual = best_in_group(candidates, prior)
    is_firm = prior[usual] >= SETTINGS.firm_prior
    cues = np.zeros(len(candidates), np.int64)
    cues[is_firm] = wiki.lexicon.page_ids[candidates["entity"][usual[is_firm]]]
    return cues


class Tally(NamedTuple):
    """The counts of one sort of cue. A document counts once for a cue, however often it has it."""

    cue: Array  # sorted
    seen: Array  # the documents that have each
    linked_cue: Array  # sorted. The other two have an entry for each
    item: Array  # 0 for a name without a page
    links: Array  # the documents that link the cue to the item


class Priors(NamedTuple):
    """A `Tally`, with its items as the entities of one wiki."""

    tally: Tally
    entity: Array

    def candidates(self, wiki: Knowledge, spans: Array, cues: Array) -> Array:
        """Return a candidate on each span for each entity that its cue is linked to."""
        owners, rows = equal_pairs(self.tally.linked_cue, cues)
        has_page = self.entity[rows] != NO_ENTITY
        entities = self.entity[rows[has_page]]
        candidates = candidates_on(spans[owners[has_page]], entities, np.full(len(entities), COMMON))
        candidates["kind"][entities >= 0] = wiki.senses.kinds[entities[entities >= 0]]
        if wiki.loan:
            is_lent = is_borrowed(entities)
            candidates["kind"][is_lent] = wiki.loan.entities.kind[entities[is_lent] - FIRST_BORROWED]
        # The trees know nothing of such a candidate, so it starts as hopeless, and only the counts raise it.
        candidates["prior"] = candidates["evidence"][:, Evidence.GOLD_LINKS] = SETTINGS.min_prior
        return candidates

    def updated(self, cues: Array, entities: Array, probabilities: Array, weight: float, is_given: bool) -> Array:
        """Return each candidate's posterior, (weight * probability + links) / (weight + seen).

        So the model counts as `weight` documents. For a given span, those that leave the cue unlinked do not count.
        """
        tally = self.tally
        rows = indexes_in(hash_pairs(tally.linked_cue, self.entity), hash_pairs(cues, entities))
        links = np.append(tally.links, 0)[rows]
        if is_given:
            running = np.append(0, tally.links.cumsum(dtype=np.float64))
            seen = running[tally.linked_cue.searchsorted(cues, "right")] - running[tally.linked_cue.searchsorted(cues)]
        else:
            seen = take_or(tally.seen, positions(tally.cue, cues), 0)
        return np.asarray((weight * probabilities + links) / (weight + seen))


class Preferences(NamedTuple):
    """The user's priors."""

    by_phrase: Priors
    by_usual_entity: Priors
    openings: Array  # [linked phrases, 2]: the hash of each one's first word, sorted, and its length in tokens

    @classmethod
    def of(cls, wiki: Knowledge, arrays: Mapping[str, Array]) -> "Preferences":
        """Take the saved arrays."""
        tallies = [Tally._make(arrays[f"{sort}_{name}"] for name in Tally._fields) for sort in ("phrase", "usual")]
        entities = entities_of_items(wiki, np.concatenate([tally.item for tally in tallies]))
        by_phrase, by_usual_entity = map(Priors, tallies, np.split(entities, [len(tallies[0].item)]))
        return cls(by_phrase, by_usual_entity, arrays["openings"].reshape(-1, 2))

    def _phrases_in(self, tokens: Tokens) -> Array:
        """Return a SPAN for each run of tokens that starts as a linked phrase does, and is as long."""
        first_words, lengths = self.openings.T
        words = tokens.word.view(np.int64)
        first, rows = equal_pairs(first_words, words)
        last = np.minimum(first + lengths[rows], len(words))
        ends_before = np.append(0, np.cumsum(tokens.stop == 0))  # an empty token ends each text
        is_in_one_text = ends_before[last] == ends_before[first]
        spans = np.empty(np.count_nonzero(is_in_one_text), SPAN)
        spans["first"] = first[is_in_one_text]
        spans["last"] = last[is_in_one_text]
        return spans

    def _cues_of(self, text: Text, spans: Array) -> Array:
        """Return the cues of phrases. One that opens a sentence or a cell may be known only without its capital."""
        cues = phrase_cues(text.tokens, spans)
        is_unknown = positions(self.by_phrase.tally.cue, cues) < 0
        as_lower_case = phrase_cues(text.tokens, spans, np.zeros(len(spans), np.bool_))
        return np.where(is_unknown & ~text.words["is_inner"][spans["first"]], as_lower_case, cues)

    def propose(self, reading: Reading, candidates: Array) -> Array:
        """Propose what the user links the phrases to, and the usual entities of the merged `candidates`."""
        wiki = reading.wiki
        phrases = self._phrases_in(reading.text.tokens)
        starts = group_starts(candidates)
        usual = self.by_usual_entity.candidates(wiki, candidates[starts], usual_entity_cues(wiki, candidates)[starts])
        return concatenated([self.by_phrase.candidates(wiki, phrases, self._cues_of(reading.text, phrases)), usual])

    def updated(self, reading: Reading, candidates: Array, probabilities: Array, given: Array | None = None) -> Array:
        """Return the merged candidates' probabilities within their spans, updated by both sorts of cue.

        If the spans are the user's own, `given` has the SPAN of each candidate's phrase.
        """
        is_given = given is not None
        entities = candidates["entity"]
        cues = usual_entity_cues(reading.wiki, candidates)
        weight = ADAPTING.usual_entity_weight
        probabilities = self.by_usual_entity.updated(cues, entities, probabilities, weight, is_given)
        cues = self._cues_of(reading.text, candidates if given is None else given)
        return self.by_phrase.updated(cues, entities, probabilities, ADAPTING.phrase_weight, is_given)
