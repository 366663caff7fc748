"""The features that the candidates of given spans have, beside the usual ones.

Most say how well a candidate agrees with those of the other given spans in its passage, its *peers*.
A column holds things of one sort. They have one type, their titles have one pattern, such as "X County" or "X (film)",
and some article lists them. Each feature is a share of the peers. Where a peer counts by *weight*, that is the share of
its prior which agrees, and otherwise it counts wholly if any of its candidates does.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mboe_annotate.batches.columns import groups_of, hash_pairs, within_spans
from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.wifi.candidates import Evidence, concatenated, group_numbers, group_starts, opens_span, span_keys
from mboe_annotate.wifi.counts import Graph
from mboe_annotate.wifi.features import LONGEST_TITLE_BYTES, features_of, whole_passages
from mboe_annotate.wifi.given.proposing import MATCH_FEATURES, Proposal
from mboe_annotate.wifi.relatedness import inlinks_of
from mboe_annotate.wifi.settings import SETTINGS
from mboe_annotate.wifi.words import Reading, Text
from mboe_core.native.hashing import scramble
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import PUNCTUATION, first_unit, kind_of
from mboe_dictionaries.matcher.tokens import token_buffer, tokenise

CHECKS_BOUNDS = True  # makes `kernel` compile this module's kernels with bounds checks
_COMPARED = ("same_kind", "same_pattern", "listed_together", "often_together")
_AGREEMENT_FEATURES = (
    "peers",  # their number
    "same_kind",  # by weight
    *("same_pattern", "same_pattern_by_weight"),
    "listed_together",  # the most peers that one of the entity's inlinks also links to
    "often_together",  # the mean of that over its inlinks
    # How far each of four features is under the best of its span, and under the best of its passage.
    *(f"{name}_gap_in_span" for name in _COMPARED),
    *(f"{name}_gap_in_passage" for name in _COMPARED),
    "is_plain_title",  # whether the title has no word that the span lacks
    "added_pattern",  # the highest same_pattern in the passage of a title that has one
    "known_peers",  # those that are phrases of the dictionary
)
# A column is scored twice, as in iterative classification. These come from the first pass, and are 0 until then.
_SECOND_PASS_FEATURES = ("first_probability", "same_kind_at_first", "same_pattern_at_first", "linked_peers")
# These follow the usual features. Only the general model's trees for given spans and for columns test them.
GIVEN_FEATURES = (*MATCH_FEATURES, "share_outside_prose", *_AGREEMENT_FEATURES, *_SECOND_PASS_FEATURES)
_BITS = 64  # of a mark. Further spans of a passage share them


@kernel
def _list_patterns(alphabet: Array, titles: Strings, text: Text, candidates: Array, title: Array, out: Array) -> None:
    """Write the hash of the last word of each title that its span lacks, if there is one. `title` is scratch space."""
    for row, candidate in enumerate(candidates):
        if candidate.entity < 0:
            continue
        start = titles.offsets[candidate.entity]
        stop = min(titles.offsets[candidate.entity + 1], start + LONGEST_TITLE_BYTES)
        for part in title[: tokenise(alphabet, titles.data, start, stop, title)]:
            word = scramble(part.hash)
            is_added = kind_of(first_unit(alphabet, decode(titles.data, start + part.first_byte)[0])[0]) != PUNCTUATION
            for token in range(candidate.first, candidate.last):
                is_added &= text.tokens.word[token] != word
            if is_added:
                out[row] = word


@inlined
def _bit_count(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits ^= np.uint64(1) << np.uint64(trailing_zeros(bits))
        count += 1
    return count


@kernel
def _count_together(graph: Graph, entities: Array, bits: Array, bounds: Array, marks: Array, out: Array) -> None:
    """Write to `out[row]` the most and the mean number of peers that the inlinks of a row's entity link to.

    Passage `p` has the rows from `bounds[p]` to `bounds[p + 1]`, and each row has the bit of its span. `marks` must be
    zeros, and is left so.
    """
    for passage in range(len(bounds) - 1):
        rows = range(bounds[passage], bounds[passage + 1])
        for row in rows:
            for node in graph.inlinks[inlinks_of(graph, entities[row], SETTINGS.candidate_inlinks)]:
                if not len(graph.hidden) or not graph.hidden[node]:
                    marks[node] |= bits[row]
        for row in rows:
            nodes = graph.inlinks[inlinks_of(graph, entities[row], SETTINGS.candidate_inlinks)]
            for node in nodes:
                peers = _bit_count(marks[node] & ~bits[row])
                out[row, 0] = max(out[row, 0], peers)
                out[row, 1] += peers / (len(nodes) + 1)
        for row in rows:
            for node in graph.inlinks[inlinks_of(graph, entities[row], SETTINGS.candidate_inlinks)]:
                marks[node] = 0


def _together(graph: Graph, entities: Array, span: Array, passage: Array) -> Array:
    """Return [candidates, 2]: the numbers behind `listed_together` and `often_together`."""
    rows = np.flatnonzero(entities >= 0)
    bounds = np.append(np.unique(passage[rows], return_index=True)[1], len(rows))
    bits = np.uint64(1) << (span[rows] % _BITS).astype(np.uint64)
    counts = np.zeros((len(rows), 2))
    with borrowed_zeros(graph.node_count, np.uint64) as marks:
        _count_together(graph, entities[rows], bits, bounds, marks, counts)
    out = np.zeros((len(entities), 2))
    out[rows] = counts
    return out


def _totals(keys: Array, weights: Array) -> Array:
    """Return, for each row, the sum of the weights of the rows that have its key."""
    groups = groups_of(keys)
    return np.asarray(np.bincount(groups, weights)[groups])


class _Peers:
    """The merged candidates of the given spans of some whole passages, of which there is at least one."""

    def __init__(self, reading: Reading, candidates: Array) -> None:
        lexicon = reading.wiki.lexicon
        self.candidates = candidates
        self.has_page = candidates["entity"] >= 0
        self.span = group_numbers(candidates)
        self.passage = reading.text.words["passage"][candidates["first"]]
        self.count = _totals(self.passage, opens_span(candidates)) - 1
        self.patterns = np.zeros(len(candidates), np.uint64)
        title = token_buffer(LONGEST_TITLE_BYTES)
        _list_patterns(lexicon.matcher.keys.alphabet, lexicon.titles, reading.text, candidates, title, self.patterns)

    def share(self, weights: Array, values: Array | None = None) -> Array:
        """Return the weight of the peers' candidates, per span. With `values`, only those with the same one count."""
        values = np.zeros_like(self.span) if values is None else values
        total = _totals(hash_pairs(self.passage, values), weights) - _totals(hash_pairs(self.span, values), weights)
        return np.asarray(total / (self.count + 1))

    def best_in_span(self, values: Array) -> Array:
        return np.asarray(np.maximum.reduceat(values, group_starts(self.candidates))[self.span])

    def best_in_passage(self, values: Array) -> Array:
        _, firsts, numbers = np.unique(self.passage, return_index=True, return_inverse=True)
        return np.asarray(np.maximum.reduceat(values, firsts)[numbers])


def _share_outside_prose(peers: _Peers, matches: Array) -> Array:
    """Return each sense's share of its span's links that are in tables and templates, or in lower case."""
    links = peers.candidates["evidence"][:, Evidence.LINKS]
    capitalised = peers.candidates["evidence"][:, Evidence.CAPITALISED_SHARE] * (links + 1) - 0.5  # without smoothing
    outside = (links - capitalised).clip(0, links) * matches["coverage"]
    return np.asarray(outside / (_totals(peers.span, outside) + 1))


def _agreement_features(graph: Graph, peers: _Peers, matches: Array) -> Array:
    """Return [candidates, _AGREEMENT_FEATURES]."""
    candidates = peers.candidates
    prior = candidates["prior"] * peers.has_page
    weight = prior / _totals(peers.span, prior).clip(min=1e-9)
    once = peers.has_page / _totals(hash_pairs(peers.span, peers.patterns), peers.has_page).clip(min=1)
    same_kind = peers.share(weight, candidates["kind"]) * peers.has_page
    same_pattern = peers.share(once, peers.patterns) * peers.has_page
    by_weight = peers.share(weight, peers.patterns) * peers.has_page
    together = _together(graph, candidates["entity"], peers.span, peers.passage) / (peers.count + 1)[:, None]
    listed_together, often_together = together.T
    is_plain = peers.patterns == 0
    is_phrase = peers.best_in_span((matches["coverage"] == 1) & peers.has_page)
    features = {
        "same_kind": same_kind,
        "same_pattern": same_pattern,
        "listed_together": listed_together,
        "often_together": often_together,
        "peers": peers.count,
        "same_pattern_by_weight": by_weight,
        "is_plain_title": is_plain,
        "added_pattern": peers.best_in_passage(same_pattern * ~is_plain),
        "known_peers": peers.share(is_phrase & opens_span(candidates)),
    }
    for name in _COMPARED:
        values = features[name]
        features[f"{name}_gap_in_span"] = peers.best_in_span(values) - values
        features[f"{name}_gap_in_passage"] = peers.best_in_passage(values) - values
    return np.column_stack([features[name] for name in _AGREEMENT_FEATURES])


def _second_pass_features(peers: _Peers, scores: Array) -> Array:
    """Return [candidates, _SECOND_PASS_FEATURES], given the trees' `scores` in the first pass."""
    probability = within_spans(peers.candidates["prior"] * np.exp(scores), peers.span) * peers.has_page
    same = (peers.share(probability, values) for values in (peers.candidates["kind"], peers.patterns, None))
    return np.column_stack([probability, *same])


def given_features(
    reading: Reading, proposal: Proposal, first_pass: Callable[[Array], Array] | None
) -> Iterator[Array]:
    """Yield the usual features and the GIVEN_FEATURES of a proposal's candidates, a few passages at a time.

    For a column, `first_pass` gives the trees' scores of some features.
    """
    both = concatenated([proposal.candidates, proposal.context])
    order = span_keys(both).argsort(kind="stable")
    both = both.take(order)
    for part in whole_passages(reading, both):
        is_given = order[part] < len(proposal.candidates)
        if not is_given.any():
            continue
        rows = order[part][is_given]
        matches = proposal.matches[rows]
        peers = _Peers(reading, proposal.candidates.take(rows))
        columns = (
            features_of(reading, both[part])[is_given],
            *(matches[name] for name in MATCH_FEATURES),
            _share_outside_prose(peers, matches),
            _agreement_features(reading.wiki.graph, peers, matches),
            np.zeros((len(rows), len(_SECOND_PASS_FEATURES))),
        )
        features = np.column_stack(columns).astype(np.float32)
        if first_pass:
            features[:, -len(_SECOND_PASS_FEATURES) :] = _second_pass_features(peers, first_pass(features))
        yield features
