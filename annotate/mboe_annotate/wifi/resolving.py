"""Score the candidates of given spans with the wikifier's model, and select at most one for each span."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import within_spans
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, KINDS, NAMES, PER, UNKNOWN, kind_of_label, standard_type
from mboe_annotate.entity_types.saved import has_chosen_type
from mboe_annotate.linking.linker import NO_ENTITY, Links, Resolved
from mboe_annotate.wifi.candidates import Evidence, group_numbers, span_keys
from mboe_annotate.wifi.counts import LEFT, WORD_IN_LOWER_CASE, count_of
from mboe_annotate.wifi.given.features import given_features
from mboe_annotate.wifi.given.placing import Placed
from mboe_annotate.wifi.given.proposing import Proposal
from mboe_annotate.wifi.model import Forest, tree_scores
from mboe_annotate.wifi.preferences import Preferences
from mboe_annotate.wifi.settings import GIVEN
from mboe_annotate.wifi.words import Reading, Text
from mboe_core.arrays import Array, equal_pairs, expand_ranges
from mboe_core.native.jit import kernel
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL


def _type_likelihoods() -> Array:
    """Return [given kind, entity's kind]: the likelihood of the user's type. UNKNOWN is -1, so it has the last row."""
    # Each assignment overrides the earlier ones.
    table = np.full((len(KINDS) + 1, len(KINDS)), GIVEN.other_type)
    table[PER] = table[:, PER] = GIVEN.other_type_than_person
    np.fill_diagonal(table, 1)
    table[CALENDAR] = 0  # a number or a date is no entity
    table[UNKNOWN] = 1
    return table


def _kinds_of(tags: Sequence[str | None]) -> Array:
    return np.array([kind_of_label(tag) for tag in tags], np.int64)


class Scored(NamedTuple):
    """The candidates that have pages, for each given span in turn. A span that is repeated has them again."""

    span: Array  # the given span's position
    candidates: Array
    probability: Array  # what a span's probabilities leave of 1 is for a name that has no page


@kernel
def _doubt_everyday_words(word_counts: Array, text: Text, candidates: Array, odds: Array) -> None:
    """Lower the odds on a span of one word that has far more uses than links to the entity, as "he" has.

    The trees cannot learn this, since every span that they learn from is an editor's link.
    """
    for row, candidate in enumerate(candidates):
        token = candidate.first
        has_capital = text.tokens.shape[token] & HAS_CAPITAL
        if candidate.last > token + 1 or (has_capital and text.words[token].is_inner):
            continue
        links = candidate.evidence[Evidence.LINKS]
        if not has_capital:
            links *= (1 - candidate.evidence[Evidence.CAPITALISED_SHARE]) * (candidate.kind == COMMON)
        uses_per_link = GIVEN.uses_per_concept_link if candidate.kind == COMMON else GIVEN.uses_per_name_link
        uses = count_of(word_counts, WORD_IN_LOWER_CASE, text.tokens.word[token], LEFT, 0)
        odds[row] *= min(1, uses_per_link * (links + 1) / (uses + 1)) ** 2


def odds_of(
    model: Forest, for_columns: Forest | None, preferences: Preferences | None, reading: Reading, proposal: Proposal
) -> Array:
    """Return the odds that each candidate is right, against no link. `for_columns` are the trees that a column adds."""
    candidates = proposal.candidates
    first_pass = partial(tree_scores, model) if for_columns else None
    forest = model.then(for_columns) if for_columns else model
    scores = [tree_scores(forest, features) for features in given_features(reading, proposal, first_pass)]
    odds = candidates["prior"] * np.exp(np.concatenate([np.empty(0), *scores]))
    if not for_columns:
        _doubt_everyday_words(reading.wiki.counts.words, reading.text, candidates, odds)
    if not preferences:
        return np.asarray(odds)
    span = group_numbers(candidates)
    probability = preferences.updated(reading, candidates, within_spans(odds, span), given=proposal.gold_phrases())
    return np.asarray(probability / (1 - np.bincount(span, probability)).clip(min=1e-6)[span])


def scored(spans: Array, tags: Sequence[str | None], types: tuple[str, ...], candidates: Array, odds: Array) -> Scored:
    """Give each SPAN its candidates, the likeliest first. Its tag is evidence, and only the `types` are kept."""
    span, rows = equal_pairs(span_keys(candidates), span_keys(spans))
    kinds = candidates["kind"][rows]
    given_kinds = _kinds_of(tags)
    likelihood = _type_likelihoods()[given_kinds[span], kinds] * has_chosen_type(NAMES, types)[kinds]
    # A name without a page may be of any type, so a type that fits is evidence against that too.
    has_type = (given_kinds[span] != UNKNOWN) | bool(types)
    likelihood /= np.where(has_type, GIVEN.type_of_new_name, 1)
    has_page = candidates["entity"][rows] != NO_ENTITY
    odds = odds[rows] * np.where(has_page, likelihood, 1)
    probability = within_spans(odds, span)
    order = np.lexsort((-probability, span))
    order = order[(has_page & (probability > 0))[order]]
    return Scored(span[order], candidates.take(rows[order]), probability[order])


def select_for_spans(placed: Placed, tags: Sequence[str | None], senses: Links, threshold: float) -> Resolved:
    """Link each span to its first sense, if that reaches the threshold. The `doc` of a sense is its span's position."""
    is_chosen = (np.diff(senses.doc, prepend=-1) > 0) & (senses.confidence >= threshold)
    chosen = senses.take(is_chosen)
    count = len(tags)
    # A span without a link keeps the type that the user gave it.
    types = np.array([tag and standard_type(tag) for tag in tags], object)
    links = Links(
        placed.doc, placed.start, placed.stop, np.full(count, NO_ENTITY, np.int32), types, np.full(count, np.nan)
    )
    _assign(links, chosen.doc, chosen)
    return Resolved(links, senses.take(~is_chosen))


def _assign(links: Links, rows: Array, meanings: Links) -> None:
    """Give some rows of the links the entities, types and confidences of the `meanings`."""
    for name in ("entity", "type", "confidence"):
        getattr(links, name)[rows] = getattr(meanings, name)


def with_own_names(resolved: Resolved, names: Links, tags: Sequence[str | None], types: tuple[str, ...]) -> Resolved:
    """Give each span the longest of the own `names` in it that is over half of it, and has one of the `types`."""
    links = resolved.links
    names = names.take(has_chosen_type(names.type, types))
    names = names.take(np.lexsort((names.start, names.doc)))
    starts = names.doc << 32 | names.start
    origins = links.doc << 32
    span, rows = expand_ranges(starts.searchsorted(origins | links.start), starts.searchsorted(origins | links.stop))
    length = (names.stop - names.start)[rows]
    is_most = (names.stop[rows] <= links.stop[span]) & (2 * length > (links.stop - links.start)[span])
    matches = np.flatnonzero(is_most & (_kinds_of(tags)[span] != CALENDAR))
    matches = matches[(-length[matches]).argsort(kind="stable")]
    longest = matches[np.unique(span[matches], return_index=True)[1]]
    _assign(links, span[longest], names.take(rows[longest]))
    return resolved
