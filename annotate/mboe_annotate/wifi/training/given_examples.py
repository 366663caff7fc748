"""Make the examples from which the general model learns to link given spans, which are the labels of held-out articles.

Editors' anchors are tidier than users' spans. So some are widened over a neighbouring word, some are misspelt, and the
pages of some are hidden, which leaves only their namesakes. Only `benchmarks/general_model.py` uses this module.
"""

from collections.abc import Callable

import numpy as np

from mboe_annotate.batches.sections import Section
from mboe_annotate.wifi.candidates import group_numbers, group_starts, opens_span, spans_at
from mboe_annotate.wifi.given.features import given_features
from mboe_annotate.wifi.given.proposing import Proposal, propose_for
from mboe_annotate.wifi.training.articles import Articles
from mboe_annotate.wifi.training.boosting import Examples
from mboe_annotate.wifi.training.examples import (
    pieces_of,
    right_by_editors,
    span_weights,
    unhide,
    with_hidden_pages,
    without_pages,
)
from mboe_annotate.wifi.training.labels import DISPUTED, Labels, Proposed, labels_of, read_pieces
from mboe_annotate.wifi.words import Knowledge, Reading, Text
from mboe_core.arrays import Array
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, IS_WORD

# The shares of the spans that are changed in each way, where they can be, and of the pages that are hidden.
_WIDENED = 0.15
_MISSPELT = 0.02
_HIDDEN = 0.1
_FREQUENT_WORDS = 3  # before a span, which in most languages are an article or a preposition


def _misspelt(piece: Section, places: Array, random: np.random.Generator) -> Section:
    """Swap two letters at each of some places, or write one of them twice. Neither moves any other letter."""
    letters = list(piece.text)
    for offset in (places - (piece.source << 32 | piece.offset)).tolist():
        if 0 <= offset < len(letters) - 1 and letters[offset].islower() and letters[offset + 1].islower():
            pair = letters[offset + 1], letters[offset + random.integers(2)]
            letters[offset : offset + 2] = pair
    return piece._replace(text="".join(letters))


def _widened(text: Text, spans: Array, random: np.random.Generator) -> Array:
    """Widen some spans over a title or a frequent word before them, or over a possessive after them."""
    tokens = text.tokens
    before = spans["first"] - 1
    after = spans["last"]
    words, counts = np.unique(tokens.word[before][tokens.shape[before] & IS_WORD > 0], return_counts=True)
    is_frequent = np.isin(tokens.word[before], words[counts.argsort()[-_FREQUENT_WORDS:]])
    following = np.minimum(after + 1, len(tokens.word) - 1)
    has_clitic = (tokens.start[following] == tokens.stop[after - 1] + 1) & (
        tokens.stop[following] - tokens.start[following] == 1
    )
    has_clitic &= tokens.shape[following] & (IS_WORD | HAS_CAPITAL) == IS_WORD
    draws = random.random(len(spans))
    widened = spans.copy()
    widened["first"] -= is_frequent & (draws < _WIDENED) | text.words["is_title"][before] & (draws < 3 * _WIDENED)
    widened["last"] += 2 * (has_clitic & (draws < 3 * _WIDENED))
    return widened


def examples_on(
    reading: Reading,
    proposal: Proposal,
    spans: Array,
    entities: Array,
    wiki: Knowledge,
    first_pass: Callable[[Array], Array] | None = None,
) -> Examples:
    """Return the examples of a proposal for some SPAN records, which mean these `entities` of the `wiki`, or MISSING.

    `first_pass` is as in `given_features`.
    """
    features = np.concatenate(list(given_features(reading, proposal, first_pass)))
    candidates = proposal.candidates
    unhide(wiki, candidates)
    # The spans' tokens serve as their places.
    shown = Proposed(reading, candidates, candidates["first"].astype(np.int64), candidates["last"].astype(np.int64))
    is_right = right_by_editors(shown, Labels(spans["first"], spans["last"], entities))
    weight = np.maximum.reduceat(span_weights(shown) * is_right, group_starts(candidates)).clip(1, 10)
    link_rate = np.ones(len(candidates))
    return Examples(
        features, candidates["prior"], opens_span(candidates), is_right, link_rate, weight[group_numbers(candidates)]
    )


def given_examples_of(wiki: Knowledge, articles: Articles, first_view: int) -> Examples:
    """Return the examples in some articles that are held out. The first article is shown in the view `first_view`."""
    random = np.random.default_rng(first_view)
    labels = labels_of(Proposed.of_whole(wiki, articles), articles)
    labels = Labels._make(column[labels.entity != DISPUTED] for column in labels)
    places = random.integers(labels.start, labels.stop)[random.random(len(labels.start)) < _MISSPELT]
    pieces = [_misspelt(piece, places, random) for piece in pieces_of(articles, first_view)]
    is_rare = wiki.graph.degree <= np.quantile(wiki.graph.degree, 0.99)
    hidden = np.flatnonzero(is_rare & (random.random(len(is_rare)) < _HIDDEN))
    reading = read_pieces(without_pages(with_hidden_pages(wiki, seed=first_view), hidden), pieces)

    origins = np.array([piece.source << 32 | piece.offset for piece in pieces], np.int64)
    docs = origins.searchsorted(labels.start, "right") - 1
    spans = spans_at(reading.text.tokens, docs, labels.start - origins[docs], labels.stop - origins[docs])
    has_tokens = spans["last"] > spans["first"]
    spans = _widened(reading.text, spans[has_tokens], random)
    # The index of titles still has the hidden pages.
    proposal = propose_for(reading, spans, is_column=False).without(hidden)
    return examples_on(reading, proposal, spans, labels.entity[has_tokens], wiki)
