"""Measure how well each candidate fits its context, by Milne and Witten's (2008) link-based relatedness.

Two entities are related if the same articles link to both. A candidate is compared with the *terms* of its passage: up
to 64 entities that the passage almost certainly mentions. Each term gets one bit, and `marks` has, for each article,
the bits of the terms that it links to. One walk through a candidate's inlinks then gives all its overlaps.

Articles are numbered at random, and only the start of a long list of inlinks is read, so overlaps are estimated from
that sample. An entity's *degree* is its number of inlinks, and its *horizon* is the article number up to which its list
is complete. Hidden articles are held out, and do not count.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.wifi.candidates import Evidence, phrase_hash
from mboe_annotate.wifi.counts import Graph
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.words import Text
from mboe_core.native.jit import Array, inlined, kernel, routine

CHECKS_BOUNDS = True  # makes `kernel` compile this module's kernels with bounds checks
RELATEDNESS_FEATURES = (
    "relatedness",  # the weighted mean of the entity's relatedness to the terms
    "most_related",  # the highest relatedness to any term
    "related_beside",  # the higher relatedness to the nearest term on each side
    "given_terms",  # the weighted mean share of a term's inlinks that also link to the entity
    "best_article",  # the largest share of the terms' weight that one of the entity's inlinks also links to
    "context_quality",  # the sum of the terms' weights
    "generality",  # the entity's degree
)
_MOST_TERMS = 64  # the bits of a mark
# `shared` (the inlinks in common) and `related` refer to the entity that `_relate` last compared.
_TERM = np.dtype(
    [("entity", np.int64), ("phrase", np.uint64)]
    + [(name, np.float64) for name in ("prior", "degree", "horizon", "weight", "shared", "related")]
)
_NO_TERM = -1


@inlined
def milne_witten(first: float, second: float, both: float, articles: float) -> float:
    """Return Milne and Witten's relatedness, from 0 to 1: one minus the normalised Google distance.

    `first` and `second` are two entities' numbers of inlinks, `both` is the number that they share, and `articles` is
    the size of the graph.
    """
    distance = math.log(max(first, second) / both) / max(math.log(articles / min(first, second)), 1e-9)
    return max(1 - distance, 0.0)


@inlined
def inlinks_of(graph: Graph, entity: int, limit: int) -> slice:
    """Return the slice of `graph.inlinks` that has an entity's first `limit` inlinks."""
    start = graph.inlink_starts[entity]
    return slice(start, min(graph.inlink_starts[entity + 1], start + limit))


@inlined
def _extent(graph: Graph, entity: int, nodes: Array) -> tuple[float, float]:
    """Return the entity's degree without the hidden articles, and its horizon.

    `nodes` is the start of its inlinks. If that is not all of them, the degree is an estimate.
    """
    visible = len(nodes)
    if len(graph.hidden):
        for node in nodes:
            visible -= graph.hidden[node]
    if not len(nodes) or len(nodes) == graph.degree[entity]:
        return float(visible), float(graph.node_count)
    return visible * graph.degree[entity] / len(nodes), float(nodes[-1] + 1)


@routine
def _relate(graph: Graph, marks: Array, entity: int, mask: np.uint64, terms: Array) -> tuple[float, float]:
    """Compare an entity with the terms whose bits are in `mask`, and set each term's `shared` and `related`.

    Return the entity's degree, and the highest summed weight of the terms that one of its inlinks also links to.
    """
    nodes = graph.inlinks[inlinks_of(graph, entity, SETTINGS.candidate_inlinks)]
    degree, horizon = _extent(graph, entity, nodes)
    for term in terms:
        term.shared = term.related = 0.0
    best = 0.0
    for node in nodes:
        bits = marks[np.uint32(node)] & mask
        weight = 0.0
        while bits:
            term = terms[trailing_zeros(bits)]
            term.shared += 1
            weight += term.weight
            bits &= bits - np.uint64(1)
        best = max(best, weight)
    for term in terms:
        if term.shared:
            # Scale the overlap up from the articles below both horizons to the whole graph.
            term.shared = min(term.shared * graph.node_count / min(horizon, term.horizon), degree, term.degree)
            term.related = milne_witten(degree, term.degree, term.shared, graph.node_count)
    return degree, best


@routine
def _choose_terms(text: Text, candidates: Array, terms: Array, term_of: Array) -> int:
    """Fill in a passage's terms, and return their number. `term_of` gets each candidate's term, or _NO_TERM.

    A term is an entity that is likely to be both a link and its phrase's meaning, and is inside no longer such phrase.
    """
    count = 0
    covered = 0  # the end of the firm candidates so far
    for row, candidate in enumerate(candidates):
        term_of[row] = _NO_TERM
        prior = candidate.evidence[Evidence.DICTIONARY] * candidate.evidence[Evidence.COMMONNESS]
        prior = max(prior, candidate.evidence[Evidence.SHORT_FORM] / 2)
        if candidate.entity < 0 or prior < SETTINGS.firm_prior or candidate.last < covered:
            continue
        is_inside = False
        for later in candidates[row + 1 :]:
            if later.first != candidate.first:
                break
            is_inside |= later.last > candidate.last and later.evidence[Evidence.DICTIONARY] >= SETTINGS.firm_prior
        if is_inside:
            continue
        covered = candidate.last
        bit = 0
        while bit < count and terms[bit].entity != candidate.entity:
            bit += 1
        if bit == count and count < _MOST_TERMS:
            terms[bit].entity = candidate.entity
            terms[bit].phrase = phrase_hash(text.tokens, candidate.first, candidate.last)
            terms[bit].prior = 0
            count += 1
        if bit < count:
            terms[bit].prior = max(terms[bit].prior, prior)
            term_of[row] = bit
    return count


@routine
def _enter_passage(graph: Graph, marks: Array, terms: Array) -> None:
    """Mark the terms' inlinks, and weigh each term by its prior and by its mean relatedness to the others."""
    for bit, term in enumerate(terms):
        nodes = graph.inlinks[inlinks_of(graph, term.entity, SETTINGS.context_inlinks)]
        term.degree, term.horizon = _extent(graph, term.entity, nodes)
        for node in nodes:
            if not len(graph.hidden) or not graph.hidden[node]:
                marks[np.uint32(node)] |= np.uint64(1) << np.uint64(bit)
    for bit, term in enumerate(terms):
        _relate(graph, marks, term.entity, ~(np.uint64(1) << np.uint64(bit)), terms)
        related = 0.0
        for other in terms:
            related += other.related
        term.weight = term.prior * (0.1 + related / max(len(terms) - 1, 1))


@routine
def _describe(graph: Graph, marks: Array, terms: Array, entity: int, phrase: np.uint64, features: Any) -> None:
    """Write an entity's features, all but `related_beside`."""
    mask = np.uint64(0)
    quality = 0.0
    for bit, term in enumerate(terms):
        # Leave out the terms that are this entity or come from this phrase: a mention is no evidence for itself.
        if term.entity != entity and term.phrase != phrase:
            mask |= np.uint64(1) << np.uint64(bit)
            quality += term.weight
    degree, best = _relate(graph, marks, entity, mask, terms)
    related = most = given = 0.0
    for term in terms:
        related += term.weight * term.related
        most = max(most, term.related)
        given += term.weight * term.shared / (term.degree + 1)
    scale = 1 / max(quality, 1e-9)
    features.relatedness = related * scale
    features.given_terms = given * scale
    features.best_article = best * scale
    features.most_related = most
    features.context_quality = quality
    features.generality = degree


@inlined
def _related_beside(candidates: Array, term_of: Array, terms: Array, row: int) -> float:
    """Return the higher `related` of the nearest terms before and after a candidate."""
    related = 0.0
    for step in (-1, 1):
        other = row + step
        while 0 <= other < len(candidates):
            is_apart = (
                candidates[other].last <= candidates[row].first or candidates[other].first >= candidates[row].last
            )
            if term_of[other] != _NO_TERM and is_apart:
                related = max(related, terms[term_of[other]].related)
                break
            other += step
    return related


@kernel
def _measure(
    graph: Graph, text: Text, candidates: Array, marks: Array, all_terms: Array, term_of: Array, out: Array
) -> None:
    """Write the features to `out`, a passage at a time. `marks` must be zeros, and is left so."""
    start = 0
    while start < len(candidates):
        stop = start + 1
        passage = text.words[candidates[start].first].passage
        while stop < len(candidates) and text.words[candidates[stop].first].passage == passage:
            stop += 1
        in_passage = candidates[start:stop]
        terms = all_terms[: _choose_terms(text, in_passage, all_terms, term_of)]
        _enter_passage(graph, marks, terms)
        for row, candidate in enumerate(in_passage):
            if candidate.entity >= 0:
                features = out[start + row]
                phrase = phrase_hash(text.tokens, candidate.first, candidate.last)
                _describe(graph, marks, terms, candidate.entity, phrase, features)
                features.related_beside = _related_beside(in_passage, term_of, terms, row)
        for term in terms:
            for node in graph.inlinks[inlinks_of(graph, term.entity, SETTINGS.context_inlinks)]:
                marks[np.uint32(node)] = 0
        start = stop


def add_relatedness(graph: Graph, text: Text, candidates: Array, out: Array) -> None:
    """Write the RELATEDNESS_FEATURES of the merged candidates of some whole passages to the records `out`."""
    with borrowed_zeros(graph.node_count, np.uint64) as marks:
        _measure(graph, text, candidates, marks, np.zeros(_MOST_TERMS, _TERM), np.empty(len(candidates), np.int8), out)
