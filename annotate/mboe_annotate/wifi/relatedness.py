"""How well each candidate fits the context terms of its passage, from the articles that link to both.

A passage has up to 64 context terms, a bit for each. Every article that links to a term is marked with its bit.
One walk through a candidate's inlinks then gives its overlap with all of the terms at once.
"""

import math
from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.wifi.graph import Graph
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import readonly

CHECKS_BOUNDS = True
MAX_TERMS = 64
BEFORE, AFTER = range(2)
# A candidate is judged on this many of its inlinks, so the cost of a mention does not grow with the wiki.
CANDIDATE_INLINKS = 256
FEATURES = (
    "relatedness",  # the mean over the terms, by their weights
    "most_related",
    "related_before",  # to the nearest term on either side
    "related_after",
    "given_terms",  # the mean share of a term's inlinks that it has too
    "best_article",  # the most weight of terms that one article linking to it has
    "mean_article",
    "context_quality",  # the sum of the weights
    "generality",  # its inlinks
)
_ROW = np.dtype([(name, np.float32) for name in FEATURES])
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_AT = np.argsort([(int(_DE_BRUIJN) << bit) % (1 << 64) >> 58 for bit in range(64)])
_TERM = np.dtype([(name, np.float64) for name in ("degree", "horizon", "weight", "shared", "related")])


class Rows(NamedTuple):
    """Passage `p` has senses from `starts[p]` to `starts[p + 1]`, and terms from `starts[0, p]` to `starts[1, p]`."""

    starts: Array
    entity: Array
    key: Array


@inlined
def milne_witten(first: float, second: float, both: float, articles: float) -> float:
    """One minus the Google distance between two sets of inlinks."""
    distance = math.log(max(first, second) / both) / max(math.log(articles / min(first, second)), 1e-9)
    return max(1 - distance, 0.0)


@inlined
def inlinks_of(graph: Graph, entity: int) -> slice:
    return slice(graph.inlink_starts[entity], graph.inlink_starts[entity + 1])


@routine
def extent(graph: Graph, entity: int, nodes: Array) -> tuple[float, float]:
    """An entity's inlinks that are not held out, and the article number up to which `nodes` has all of them."""
    visible = 0
    for node in nodes:
        visible += not graph.hidden[node]
    if len(nodes) == graph.degree[entity]:
        return float(visible), float(len(graph.hidden))
    return visible * graph.degree[entity] / len(nodes), float(nodes[-1] + 1)


@routine
def relate(
    graph: Graph, limit: int, marks: Array, entity: int, mask: np.uint64, terms: Array
) -> tuple[float, float, float]:
    """Fill in `shared` and `related` for the terms in `mask`. Return the degree, and the best and mean article."""
    nodes = graph.inlinks[inlinks_of(graph, entity)][:limit]
    articles = float(len(graph.hidden))
    degree, horizon = extent(graph, entity, nodes)
    for term in terms:
        term.shared = term.related = 0.0
    best = total = visible = 0.0
    for node in nodes:
        if not graph.hidden[node]:
            bits = marks[node] & mask
            weight = 0.0
            while bits:
                lowest = bits & (~bits + np.uint64(1))
                term = terms[_BIT_AT[lowest * _DE_BRUIJN >> np.uint64(58)]]
                term.shared += 1
                bits = bits ^ lowest
                weight = weight + term.weight
            best = max(best, weight)
            total = total + weight
            visible = visible + 1
    for term in terms:
        if term.shared:
            term.shared = min(term.shared * articles / min(horizon, term.horizon), degree, term.degree)
            term.related = milne_witten(degree, term.degree, term.shared, articles)
    return degree, best, total / max(visible, 1)


@routine
def enter_passage(
    graph: Graph, limit: int, marks: Array, entities: Array, priors: Array, terms: Array, weights: Array
) -> None:
    """Mark the terms' inlinks, and weigh each by its link probability and its relatedness to the others."""
    for bit, entity in enumerate(entities):
        nodes = graph.inlinks[inlinks_of(graph, entity)]
        terms[bit].degree, terms[bit].horizon = extent(graph, entity, nodes)
        for node in nodes:
            marks[node] |= np.uint64(1) << np.uint64(bit)
    for bit, entity in enumerate(entities):
        relate(graph, limit, marks, entity, ~(np.uint64(1) << np.uint64(bit)), terms)
        related = 0.0
        for term in terms:
            related += term.related
        weights[bit] = priors[bit] * (0.1 + related / max(len(terms) - 1, 1))
    for bit, term in enumerate(terms):
        term.weight = weights[bit]


@kernel
def _measure(
    graph: Graph,
    limit: int,
    context: Rows,
    priors: Array,
    senses: Rows,
    beside: Array,
    room: tuple[Array, ...],
    out: Array,
) -> None:
    marks, all_terms, weights = room
    for passage in range(len(senses.starts) - 1):
        first = context.starts[0, passage]
        last = context.starts[1, passage]
        entities = context.entity[first:last]
        terms = all_terms[: last - first]
        enter_passage(graph, limit, marks, entities, priors[first:last], terms, weights)
        for row in range(senses.starts[passage], senses.starts[passage + 1]):
            entity = senses.entity[row]
            mask = np.uint64(0)
            quality = 0.0
            for bit, term in enumerate(terms):
                # A mention is no evidence for its own most common sense.
                if entities[bit] != entity and context.key[first + bit] != senses.key[row]:
                    mask = mask | np.uint64(1) << np.uint64(bit)
                    quality = quality + term.weight
            degree, best, mean = relate(graph, limit, marks, entity, mask, terms)
            features = out[row]
            related = 0.0
            most = 0.0
            given = 0.0
            for bit, term in enumerate(terms):
                if term.shared:
                    related = related + term.weight * term.related
                    most = max(most, term.related)
                    given += term.weight * term.shared / (term.degree + 1)
                if entities[bit] == beside[row, BEFORE]:
                    features.related_before = term.related
                if entities[bit] == beside[row, AFTER]:
                    features.related_after = term.related
            scale = 1 / max(quality, 1e-9)
            features.relatedness = related * scale
            features.given_terms = given * scale
            features.best_article = best * scale
            features.mean_article = mean * scale
            features.most_related = most
            features.context_quality = quality
            features.generality = degree
        for entity in entities:
            for node in graph.inlinks[inlinks_of(graph, entity)]:
                marks[node] = 0


def relatedness(graph: Graph, terms: Columns, senses: Columns, beside: Array) -> dict[str, Array]:
    """FEATURES for each of the `senses`. Both tables have passage, entity and key, and are sorted by passage.

    Terms have a `prior` weight. `beside` has the entities of the terms BEFORE and AFTER each sense, or -1.
    """
    passage = senses["passage"]
    is_first = np.ones(senses.size + 1, np.bool_)
    is_first[1:-1] = passage[1:] != passage[:-1]
    starts = is_first.nonzero()[0]
    bounds = np.array([terms["passage"].searchsorted(passage[starts[:-1]], side) for side in ("left", "right")])
    context = Rows(readonly(bounds), readonly(terms["entity"]), readonly(terms["key"]))
    judged = Rows(readonly(starts), readonly(senses["entity"]), readonly(senses["key"]))
    out = np.zeros(senses.size, _ROW)
    priors = readonly(terms["prior"].astype(np.float32))
    with borrowed_zeros(len(graph.hidden), np.uint64) as marks:
        room = marks, np.zeros(MAX_TERMS, _TERM), np.zeros(MAX_TERMS)
        _measure(
            Graph._make(map(readonly, graph)), CANDIDATE_INLINKS, context, priors, judged, readonly(beside), room, out
        )
    return {name: out[name] for name in FEATURES}
