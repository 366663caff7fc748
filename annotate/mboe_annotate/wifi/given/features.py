"""The features that the candidates of given spans have, beside the usual ones.

Most say how well a candidate agrees with those of the other given spans in its passage, its *peers*.
A column holds things of one sort. They have one type, their titles have one pattern, such as "X County" or "X (film)",
and some article lists them. Each feature is a share of the peers. Where a peer counts by *weight*, that is the share of
its prior which agrees, and otherwise it counts wholly if any of its candidates does.
"""

from collections.abc import Iterator

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mboe_annotate.batches.columns import groups_of, hash_pairs
from mboe_annotate.batches.counters import borrowed_zeros
from mboe_annotate.wifi.candidates import concatenated, group_numbers, group_starts, opens_span, span_keys
from mboe_annotate.wifi.counts import Graph
from mboe_annotate.wifi.features import LONGEST_TITLE_BYTES, features_of, whole_passages
from mboe_annotate.wifi.given.proposing import FIT, Proposal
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
_AGREEMENT_FEATURES = (
    "peers",  # their number
    "same_kind",  # by weight
    *("same_pattern", "same_pattern_by_weight"),
    "listed_together",  # the most peers that one of the entity's inlinks also links to
    "often_together",  # the mean of that over its inlinks
    *("same_kind_behind", "same_pattern_behind", "listed_together_behind", "often_together_behind"),  # the span's best
    *("same_kind_short", "same_pattern_short", "listed_together_short", "often_together_short"),  # the passage's best
    "is_plain_title",  # whether the title has no word that the span lacks
    "added_pattern",  # the highest same_pattern in the passage of a title that has one
    "known_peers",  # those that are phrases of the dictionary
)
# These follow the usual features. Only the general model's trees for given spans and for columns test them.
GIVEN_FEATURES = (*(FIT.names or ()), *_AGREEMENT_FEATURES)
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


def _agreement_features(reading: Reading, candidates: Array, fits: Array) -> Array:
    """Return [candidates, _AGREEMENT_FEATURES] for the merged candidates of given spans, of which there is at least one."""
    lexicon = reading.wiki.lexicon
    starts = group_starts(candidates)
    span = group_numbers(candidates)
    passage = reading.text.words["passage"][candidates["first"]]
    peers = _totals(passage, opens_span(candidates)) - 1
    has_page = candidates["entity"] >= 0
    prior = candidates["prior"] * has_page
    weight = prior / _totals(span, prior).clip(min=1e-9)
    patterns = np.zeros(len(candidates), np.uint64)
    title = token_buffer(LONGEST_TITLE_BYTES)
    _list_patterns(lexicon.matcher.keys.alphabet, lexicon.titles, reading.text, candidates, title, patterns)

    def among_peers(values: Array, weights: Array) -> Array:
        return np.asarray(_totals(hash_pairs(passage, values), weights) - _totals(hash_pairs(span, values), weights))

    once = has_page / _totals(hash_pairs(span, patterns), has_page).clip(min=1)
    counts = [among_peers(candidates["kind"], weight), among_peers(patterns, once), among_peers(patterns, weight)]
    together = _together(reading.wiki.graph, candidates["entity"], span, passage)
    shares = np.column_stack([*counts, together]) * (has_page / (peers + 1))[:, None]
    compared = shares[:, [0, 1, 3, 4]]
    behind_span = np.maximum.reduceat(compared, starts)[span] - compared

    def best_in_passage(values: Array) -> Array:
        _, firsts, numbers = np.unique(passage, return_index=True, return_inverse=True)
        return np.asarray(np.maximum.reduceat(values, firsts)[numbers])

    is_plain = patterns == 0
    is_phrase = np.maximum.reduceat((fits["coverage"] == 1) & has_page, starts)[span] & opens_span(candidates)
    known_peers = among_peers(np.zeros_like(span), is_phrase) / (peers + 1)
    of_passage = [best_in_passage(compared) - compared, is_plain, best_in_passage(shares[:, 1] * ~is_plain), known_peers]
    return np.column_stack([peers, shares, behind_span, *of_passage]).astype(np.float32)


def given_features(reading: Reading, proposal: Proposal) -> Iterator[Array]:
    """Yield the usual features and the GIVEN_FEATURES of a proposal's candidates, a few passages at a time."""
    both = concatenated([proposal.candidates, proposal.context])
    order = span_keys(both).argsort(kind="stable")
    both = both.take(order)
    for part in whole_passages(reading, both):
        is_given = order[part] < len(proposal.candidates)
        if is_given.any():
            rows = order[part][is_given]
            fits = proposal.fits[rows].view(np.float32).reshape(len(rows), -1)
            usual = features_of(reading, both[part])[is_given]
            yield np.hstack([usual, fits, _agreement_features(reading, proposal.candidates.take(rows), proposal.fits[rows])])
