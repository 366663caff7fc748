"""Measure how well each sense of a mention fits its context, by Milne and Witten's (2008) link-based relatedness.

Two entities are related if the same articles link to both. A sense is an entity that a mention may mean. It is compared
with the context terms of its passage: up to 64 entities that the passage almost certainly mentions.

Each term gets one bit, and `marks` has, for each article, the bits of the terms that it links to. One walk through a
sense's inlinks then gives its overlap with all the terms at once.

Articles are numbered at random, and only the start of a long list of inlinks is read, so overlaps are estimated from
that sample. An entity's degree is its number of inlinks, and its horizon is the article number up to which its list is
complete. Hidden articles are held out, and do not count.
"""

import math
from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import Columns
from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.wifi.graph import Graph
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import readonly

CHECKS_BOUNDS = True  # makes `kernel` compile this module's kernels with bounds checks
MAX_TERMS = 64
BEFORE, AFTER = range(2)
# Only this many of a sense's inlinks are read, so that the cost of a mention does not grow with the wiki.
CANDIDATE_INLINKS = 256
FEATURES = (
    "relatedness",  # the weighted mean of the sense's relatedness to the terms
    "most_related",  # the highest relatedness to any term
    "related_before",  # the relatedness to the nearest term on each side
    "related_after",
    "given_terms",  # the weighted mean share of a term's inlinks that also link to the sense
    "best_article",  # the largest share of the terms' weight that one of the sense's inlinks also links to
    "mean_article",  # the mean of that share over the inlinks
    "context_quality",  # the sum of the terms' weights
    "generality",  # the sense's number of inlinks
)
_ROW = np.dtype([(name, np.float32) for name in FEATURES])
# De Bruijn multiplication finds the position of a single set bit: it is `_BIT_AT[bit * _DE_BRUIJN >> 58]`.
_DE_BRUIJN = np.uint64(0x03F79D71B4CB0A89)
_BIT_AT = np.argsort([(int(_DE_BRUIJN) << bit) % (1 << 64) >> 58 for bit in range(64)])
# A context term. `shared` (the inlinks in common) and `related` refer to the entity that `relate` last compared.
_TERM = np.dtype([(name, np.float64) for name in ("degree", "horizon", "weight", "shared", "related")])


class Rows(NamedTuple):
    """Senses or context terms, grouped by passage, each with its entity and its phrase's key in the dictionary.

    Passage `p` has the senses from `starts[p]` to `starts[p + 1]`, or the terms from `starts[0, p]` to `starts[1, p]`.
    """

    starts: Array
    entity: Array
    key: Array


@inlined
def milne_witten(first: float, second: float, both: float, articles: float) -> float:
    """Return Milne and Witten's relatedness, from 0 to 1: one minus the normalised Google distance.

    `first` and `second` are two entities' numbers of inlinks, `both` is the number that they share, and `articles` is
    the size of the graph.
    """
    distance = math.log(max(first, second) / both) / max(math.log(articles / min(first, second)), 1e-9)
    return max(1 - distance, 0.0)


@inlined
def inlinks_of(graph: Graph, entity: int) -> slice:
    """Return the entity's slice of `graph.inlinks`."""
    return slice(graph.inlink_starts[entity], graph.inlink_starts[entity + 1])


@routine
def extent(graph: Graph, entity: int, nodes: Array) -> tuple[float, float]:
    """Return the entity's degree without the hidden articles, and its horizon.

    `nodes` is the start of its inlinks. If that is not all of them, the degree is an estimate.
    """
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
    """Compare an entity with the terms whose bits are in `mask`, and set each term's `shared` and `related`.

    At most `limit` of the entity's inlinks are read. Each of those articles scores the summed weight of the terms that
    it links to. Return the entity's degree, the best of those scores, and their mean.
    """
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
            # Scale the overlap up from the articles below both horizons to the whole graph.
            term.shared = min(term.shared * articles / min(horizon, term.horizon), degree, term.degree)
            term.related = milne_witten(degree, term.degree, term.shared, articles)
    return degree, best, total / max(visible, 1)


@routine
def enter_passage(
    graph: Graph, limit: int, marks: Array, entities: Array, priors: Array, terms: Array, weights: Array
) -> None:
    """Set up a passage's context terms, which are `entities`: mark their inlinks, and fill in the records `terms`.

    As in Milne and Witten, a term's weight comes from its prior, which reflects its link probability, and from its mean
    relatedness to the other terms. `weights` is scratch space.
    """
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
    """Write each sense's FEATURES to `out`, a passage at a time.

    `beside` is as for `relatedness`. `room` is scratch space: the marks, which must be zero and are left so, the terms'
    records, and their weights.
    """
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
                # Leave out the terms that are this entity or come from this phrase: a mention is no evidence for its
                # own most common sense.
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
    """Return the FEATURES of each of the `senses`, by name.

    Both tables have `passage`, `entity` and `key`, and are sorted by passage. The terms also have a `prior` weight.
    `beside` is [senses, 2]: the entities of the nearest terms BEFORE and AFTER each sense's mention, or -1.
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
