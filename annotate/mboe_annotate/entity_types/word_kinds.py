"""What a name's own words, and those beside it, say of its type: naive Bayes over the wiki's titles and links."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.context_words import words_inside
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, ODDS_STEPS
from mboe_annotate.entity_types.parts import Part
from mboe_annotate.entity_types.rules import BRACKETS
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Lexicon

# A word starts at the shares of the kinds among all words, with the weight of one sighting for each kind.
_KINDS = CALENDAR


class WordKinds:
    """Add each part once its kinds are settled. The tables' size is bounded."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon, slots = lexicon, 1 << min(len(lexicon.page_ids).bit_length() + 3, 21)
        self._inside, self._beside = np.zeros((2, slots, _KINDS), np.int32)

    def add(self, part: Part, kinds: Array) -> None:
        def count(table: Array, hashes: Array, of_rows: Array) -> None:
            np.add.at(table, (hashes % len(table), np.where(of_rows == CALENDAR, COMMON, of_rows)[:, None]), 1)

        titles = part.pages.select(pl.col("title").str.replace(BRACKETS, "").str.replace("^(.+), (.+)$", "$2 $1"))
        data, tokens, _ = self._lexicon.scan(titles["title"], with_keys=False)
        edges = np.flatnonzero(tokens.stop == 0)
        has_words = edges[:-1] + 1 < edges[1:]
        inside = words_inside(tokens, data, edges[:-1][has_words] + 1, edges[1:][has_words])
        count(self._inside, inside, kinds[part.entities][has_words])
        uses = part.uses[part.uses["in_prose"]]
        count(self._beside, np.column_stack([uses["before"], uses["after"]]), kinds[uses["entity"]])

    def arrays(self) -> dict[str, Array]:
        return {"kinds_inside": _log_lifts(self._inside), "kinds_beside": _log_lifts(self._beside)}


def _log_lifts(counts: Array) -> Array:
    """How much likelier each slot makes each kind. One that was seen once says nothing, as it may be another word's."""
    totals, shares = counts.sum(1), (counts.sum(0) + 1) / (counts.sum() + _KINDS)
    lifts, seen = np.zeros(counts.shape, np.int8), np.flatnonzero(totals > 1)
    smoothed = (counts[seen] + _KINDS * shares) / (totals[seen, None] + _KINDS)
    lifts[seen] = np.rint(ODDS_STEPS * np.log(smoothed / shares)).clip(-127, 127)
    return lifts.ravel()
