"""Find a text's mentions, the phrases that could be links, and their senses, the entities that they may mean.

A key is a normalised phrase in the dictionary, and a candidate pairs a key with an entity that it may mean. All three
go by their numbers in the lexicon, the language's dictionary. A phrase's link probability is the share of the articles
with it that link it. A sense's commonness is its share of the phrase's links. Both come from `Counts`, and not from the
dictionary, so that articles can be held out.

The column `phrase` identifies a key within one document. Tokens are numbered across all the texts that were scanned
together, and a span from token `first` to `last` excludes `last`.
"""

from typing import NamedTuple

import numpy as np

from mboe_annotate.batches.columns import Columns, groups_of, hash_pairs, heads, sum_over
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.dates import is_date
from mboe_annotate.wifi.words import TokenTraits
from mboe_core.arrays import expand_ranges
from mboe_core.native.jit import Array, kernel
from mboe_core.native.spans import max_over_overlapping
from mboe_core.native.strings import readonly
from mboe_dictionaries.matcher.occurrences import CASES

CHECKS_BOUNDS = True  # makes `kernel` compile this module's kernels with bounds checks
# These two limits bound the running time. The second is half of the default for `mboe detect`.
MAX_SENSES = 16
MIN_LINK_PROBABILITY = 0.005
# Only phrases with this link probability count in the feature `longest_around`: by how many tokens the longest
# overlapping phrase exceeds a mention.
STRONG_LINK_PROBABILITY = 0.1
# Two mentions are copies if this many tokens on each side are the same, within their lines. That is half a short line.
CONTEXT_TOKENS = 5
WEIGHT, SENSES = range(2)  # the columns of `totals`
_DISTANCES = np.arange(1, CONTEXT_TOKENS + 1)
_MIXERS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, 2 * CONTEXT_TOKENS + 1, dtype=np.uint64)


@kernel
def _rank(starts: Array, entity: Array, links: Array, is_name: Array, keys: Array, best: Array, totals: Array) -> None:
    """Put each key's MAX_SENSES heaviest candidates in its row of `best`, by insertion sort, and fill in `totals`.

    Key `k` has the candidates from `starts[k]` to `starts[k + 1]`, and one with a weight of 0 is skipped. Ties go by
    the entity's number, because the dictionary's own order would leak the links of held-out articles.
    """
    for row, key in enumerate(keys):
        for candidate in range(starts[key], starts[key + 1]):
            weight = links[candidate] + is_name[candidate]
            if weight:
                place = min(totals[row, SENSES], MAX_SENSES)
                totals[row, WEIGHT] += weight
                totals[row, SENSES] += 1
                while place:
                    other = best[row, place - 1]
                    ahead = links[other] + is_name[other] - weight
                    if ahead > 0 or (ahead == 0 and entity[other] < entity[candidate]):
                        break
                    best[row, place] = other
                    place = place - 1
                best[row, place] = candidate


def ranked(counts: Counts, keys: Array) -> tuple[Array, Array]:
    """Return each key's most common candidates in order, [keys, MAX_SENSES + 1], and its totals, [keys, 2].

    The totals are the summed WEIGHT and the number of SENSES, over all the key's candidates. The last column of the
    candidates is scratch space.
    """
    stored = counts.lexicon.candidates
    groups = groups_of(keys)
    distinct = heads(groups)
    best = np.zeros((len(distinct), MAX_SENSES + 1), np.int32)
    totals = np.zeros((len(distinct), 2), np.int64)
    counted = readonly(counts.arrays["links"]), readonly(counts.arrays["is_name"])
    _rank(stored.starts, stored.entity, *counted, readonly(keys[distinct]), best, totals)
    rows = distinct.searchsorted(groups)
    return best[rows], totals[rows]


class Mentions(NamedTuple):
    """The mentions in a batch of texts.

    `rows` is in the order of the text. Its `occurrence` is the mention's index in the scan, and its `entity` is the
    most common sense.
    """

    words: TokenTraits
    rows: Columns
    candidates: Array  # each mention's most common candidates, from `ranked`


def _weights(words: TokenTraits, rows: Columns) -> Array:
    """Return each mention's weight, so that its copies share a total of 1.

    Copies are mentions of one phrase with the same surrounding words, as in a menu or a running header.
    """
    first = rows["first"]
    last = rows["last"]
    weights = np.ones(rows.size)
    repeated = (np.bincount(rows["phrase"])[rows["phrase"]] > 1).nonzero()[0]
    if len(repeated):
        at = np.hstack([first[repeated, None] - _DISTANCES, last[repeated, None] - 1 + _DISTANCES])
        is_near = words.line.take(at, mode="clip") == words.line[first[repeated], None]
        context = (words.scan.tokens.word.take(at, mode="clip") * is_near) @ _MIXERS
        copies = groups_of(hash_pairs(rows["phrase"][repeated], context))
        weights[repeated] = 1 / np.bincount(copies)[copies]
    return weights


def count_in_document(rows: Columns, groups: Array) -> Array:
    """Return the number of mentions in each mention's group, with copies counted once."""
    return np.asarray(sum_over(groups, rows["weight"]).round(6))


def share_in_document(rows: Columns, holds: Array) -> Array:
    """Return the share of each phrase's mentions in its document for which `holds` is true. Copies count once."""
    return np.asarray(sum_over(rows["phrase"], rows["weight"] * holds) / sum_over(rows["phrase"], rows["weight"]))


def find_mentions(counts: Counts, words: TokenTraits, also: Array | None = None) -> Mentions:
    """Return the occurrences of keys that have a sense and a high enough link probability.

    Those that the mask `also` marks are kept even if their link probability is too low, with `is_likely` false. A date
    serves as context for other mentions, but its `is_linkable` is false.
    """
    scan = words.scan
    found = words.scan.occurrences
    seen, linked = (counts.arrays[name].reshape(-1, len(CASES)).take(found.key, 0) for name in ("seen", "linked"))
    all_seen = seen.sum(1)
    in_own_case = (np.arange(len(seen)), found.case)
    # Additive smoothing. A phrase's link probability has a prior of 0.5, with the weight of half an article. That for
    # one letter case has the phrase's as its prior, with the weight of one article.
    probability = (linked.sum(1) + 0.25) / (all_seen + 0.5)
    in_case = (linked[in_own_case] + probability) / (seen[in_own_case] + 1)
    # Do not match a name across two list items. If a match starts a line and goes on to the next, the line break is not
    # word wrap.
    line = words.line[found.first]
    joins_entries = (line != words.line[found.last - 1]) & (line != words.line[found.first - 1])
    is_likely = (in_case >= MIN_LINK_PROBABILITY) & ~joins_entries
    kept = (is_likely if also is None else is_likely | also).nonzero()[0]
    kept = kept[(found.first[kept].astype(np.int64) << 32 | found.last[kept]).argsort(kind="stable")]
    candidates, totals = ranked(counts, found.key[kept])
    has_senses = totals[:, SENSES].nonzero()[0]
    kept = kept[has_senses]
    candidates = candidates[has_senses]
    totals = totals[has_senses]

    first, last, key, case, skipped = (column[kept] for column in found)
    doc = scan.tokens.doc[first]
    length = last - first
    in_case = in_case[kept]
    is_likely = is_likely[kept]
    rows = Columns(
        occurrence=kept,
        doc=doc,
        first=first,
        last=last,
        key=key,
        case=case,
        skipped=skipped,
        tokens=length,
        phrase=groups_of(hash_pairs(doc, key)),
        passage=words.passage[first],
        link_probability=probability[kept],
        case_link_probability=in_case,
        seen=all_seen[kept],
        case_seen=seen[kept, case],
        case_linked=linked[kept, case],
        key_links=totals[:, WEIGHT],
        senses=totals[:, SENSES],
        entity=counts.lexicon.candidates.entity[candidates[:, 0]],
        commonness=counts.weights(candidates[:, 0]) / totals[:, WEIGHT],
        is_likely=is_likely,
        is_date=is_date(counts.lexicon, scan, first, last, case),
        longest_around=max_over_overlapping(first, last, length * (in_case >= STRONG_LINK_PROBABILITY)) - length,
    )
    rows["is_linkable"] = is_likely & ~rows["is_date"]
    rows["weight"] = _weights(words, rows)
    return Mentions(words, rows, candidates)


def senses_of(counts: Counts, mentions: Mentions, wanted: Array) -> Columns:
    """Return a row for each sense of the mentions whose indexes are `wanted`.

    A mention's rows are adjacent, and `rank` numbers them from 0, the most common first.
    """
    sizes = np.minimum(mentions.rows["senses"][wanted], MAX_SENSES)
    row, rank = expand_ranges(np.zeros(len(wanted), np.int64), sizes)
    mention = wanted[row]
    candidate = mentions.candidates[mention, rank]
    entity = counts.lexicon.candidates.entity[candidate]
    return Columns(
        mention=mention,
        rank=rank,
        entity=entity,
        commonness=counts.weights(candidate) / mentions.rows["key_links"][mention],
        kind=counts.kinds(entity),
        **{name: counts.arrays[name][candidate] for name in ("links", "is_name", "capitalised")},
    )
