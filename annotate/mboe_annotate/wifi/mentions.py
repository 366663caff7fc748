"""The phrases of a text that could be links, with their senses, as the counts have them."""

import numpy as np
import polars as pl

from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.lines import with_weights
from mboe_annotate.wifi.names import is_date
from mboe_annotate.wifi.spans import best_around
from mboe_core.native.jit import Array, kernel
from mboe_core.native.strings import readonly
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import CASES

CHECKS_BOUNDS = True
MAX_SENSES = 16
MIN_LINK_PROBABILITY = 0.005
# A phrase that is linked this often shadows the shorter ones inside it.
STRONG_LINK_PROBABILITY = 0.1
# Link probability is smoothed: a phrase starts at the prior, which counts as this many articles.
PRIOR, PRIOR_ARTICLES = 0.5, 0.5
PASSAGE_TOKENS = 400
WEIGHT, SENSES = range(2)  # the columns of `totals`


@kernel
def _rank(starts: Array, entity: Array, links: Array, is_name: Array, keys: Array, best: Array, totals: Array) -> None:
    """Put each key's heaviest candidates in its row of `best`, which starts as -1, and sum and count all of them.

    The store's order would tell of the articles that are held out, so ties go by the entity's number.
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
                    best[row, place], place = other, place - 1
                best[row, place] = candidate


def senses_of(counts: Counts, keys: Array) -> pl.DataFrame:
    """A row for each of the most common senses of each key, in order."""
    arrays, stored = counts.arrays, counts.lexicon.candidates
    best, totals = np.full((len(keys), MAX_SENSES + 1), -1, np.int32), np.zeros((len(keys), 2), np.int64)
    counted = readonly(arrays["links"]), readonly(arrays["is_name"])
    _rank(stored.starts, stored.entity, *counted, readonly(keys), best, totals)
    row, rank = np.nonzero(best[:, :MAX_SENSES] >= 0)
    candidate = best[row, rank]
    links, is_name = arrays["links"][candidate], arrays["is_name"][candidate]
    return pl.DataFrame(
        {
            "key": keys[row],
            "rank": rank,
            "entity": stored.entity[candidate],
            "links": links,
            "is_name": is_name,
            "commonness": (links + is_name) / totals[row, WEIGHT],
            "capitalised": arrays["capitalised"][candidate],
            "key_links": totals[row, WEIGHT],
            "senses": totals[row, SENSES],
            "kind": counts.types.kinds(counts.lexicon.page_ids[stored.entity[candidate]]),
        }
    )


def find_mentions(counts: Counts, scan: Scan, also: Array | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The occurrences that are linked often enough, in the order of the text, and the senses of their keys.

    `mention` is the number of the occurrence. Those that `also` marks are kept in any case, as not `is_likely`.
    A date is context for the others, and not `is_linkable` itself.
    """
    found = scan.occurrences
    seen, linked = (counts.arrays[name].reshape(-1, len(CASES))[found.key] for name in ("seen", "linked"))
    all_seen, all_linked = seen.sum(1), linked.sum(1)
    case_seen, case_linked = (np.take_along_axis(array, found.case[:, None], 1)[:, 0] for array in (seen, linked))
    probability = (all_linked + PRIOR * PRIOR_ARTICLES) / (all_seen + PRIOR_ARTICLES)
    in_case = (case_linked + probability) / (case_seen + 1)
    mentions = pl.DataFrame(
        {
            "mention": np.arange(len(found.key), dtype=np.int32),
            "doc": scan.tokens.doc[found.first],
            **found._asdict(),
            "link_probability": probability,
            "case_link_probability": in_case,
            "seen": all_seen,
            "case_seen": case_seen,
            "case_linked": case_linked,
            "is_likely": in_case >= MIN_LINK_PROBABILITY,
            "is_linkable": (in_case >= MIN_LINK_PROBABILITY) & ~is_date(counts.lexicon, scan),
        }
    ).filter(pl.col("is_likely") | pl.lit(False if also is None else pl.Series(also)))
    senses = senses_of(counts, mentions["key"].unique().to_numpy())
    mentions = with_weights(scan, mentions.join(senses, "key", "semi").sort("first", "last"))

    doc, first, last = (mentions[name].to_numpy() for name in ("doc", "first", "last"))
    origin, end = (np.searchsorted(scan.tokens.doc, doc, side).astype(np.int32) for side in ("left", "right"))
    # The empty token before the first text is not its own, any more than the one before a later text is.
    origin = origin.clip(min=1)
    # Passages of one document are of equal length, so that its last is not a few words with no context.
    length = (end - origin) / np.ceil((end - origin) / PASSAGE_TOKENS)
    is_strong = mentions["case_link_probability"].to_numpy() >= STRONG_LINK_PROBABILITY
    return mentions.with_columns(
        passage=(origin + (first - origin) // length).astype(np.int32),
        doc_tokens=end - origin,
        position=(first - origin) / (end - origin),
        tokens=last - first,
        longest_around=best_around(first, last, (last - first) * is_strong) - (last - first),
    ), senses
