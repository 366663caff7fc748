"""Finding a user's own names in text, and laying them over the rows that detection or a linker found.

A name's action is LINK (to a given entity), FALLBACK (link it only if the dictionary lacks the name) or BLOCK. A block
with a QID or a title blocks only that *sense*: one of the entities that the name may refer to. `needs` is the case that
a mention of the name must have. A `Lexicon` is one language's dictionary, whose rules of spelling the names follow.

In the frames here, a *span* is `doc` (a text's position), `start` and `stop`. The column `own` is the number of a row
of `NameMatcher.names`, and of the rows that fit one span, the lowest wins. `places` and `spans_of` pack `doc` and an
offset into one integer, so that the spans of all the texts can be compared at once.
"""

from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.native import strings
from mboe_core.native.spans import lies_inside_any, overlaps_any, select_greedily
from mboe_core.results.rows import places, spans_of
from mboe_core.runtime.progress import warn_once
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.matching import Matcher
from mboe_dictionaries.matcher.occurrences import IN_CAPITALS, INITIAL, LOWER_CASE, look_up, scan
from mboe_dictionaries.own_names.hashed import HashedNames
from mboe_dictionaries.own_names.indexing import (
    A_CAPITAL,
    ANY_CASE,
    BLOCKS_A_SENSE,
    SENSE_COLUMNS,
    IndexedNames,
    index_names,
    title_hashes,
)
from mboe_dictionaries.own_names.reading import BLOCK, FALLBACK, OwnNames

AnyNames = OwnNames | HashedNames
_SPAN = ["doc", "start", "stop"]
# The limit on matches, which take memory. Names such as `a`, `a a` and `a a a` could match 50 times at each word.
MATCHES_PER_TOKEN = 4
SPARE_MATCHES = 100_000


class NameMatcher:
    """Finds the user's names in one language. `names` has a row for each name that applies there, numbered by `own`."""

    def __init__(self, indexed: IndexedNames, lexicon: Lexicon) -> None:
        self.names = indexed.rows.with_row_index("own")
        self.warnings = indexed.warnings  # about blocks of senses that a name does not have
        self._lexicon = lexicon
        self._matcher = Matcher.of(indexed.matcher_arrays)
        # A *key* is a distinct normalised name, and `forms` has a hash for each. A probability of 1 for every key makes
        # `scan` keep all spelling variants and word forms.
        self._link_probability = strings.readonly(np.ones(len(self._matcher.keys.forms), np.float32))
        # Rows that agree in these columns match the same spans, so they share the `own` of the first. Otherwise the
        # work would be the number of rows times the number of occurrences.
        alike = ["key", "needs", "blocks_a_sense", pl.col("action") == FALLBACK]
        rows = self.names.with_columns(pl.col("key").cast(pl.Int32), blocks_a_sense=BLOCKS_A_SENSE)
        rows = rows.with_columns(pl.col("own").min().over(alike))
        # One row for each group of alike rows, to join to the occurrences of its key.
        self._by_key = rows.unique("own", keep="first").select("key", "own", "action", "needs", "blocks_a_sense")
        # Every blocked sense, by its qid or the hash of its title, under the `own` of its group.
        self._blocked_senses = rows.filter("blocks_a_sense").select("own", *SENSE_COLUMNS)

    def has(self, phrases: pa.Array) -> Array:
        """Return whether each whole phrase is one of the names, in any case or as a spelling variant."""
        return np.asarray(look_up(self._matcher.keys, strings.from_arrow(phrases)) >= 0)

    def find(self, texts: pa.Array) -> "NameMatches":
        """Find every occurrence of the names that is written in the case that its name needs."""
        packed = strings.from_arrow(texts)  # `packed.data` is the UTF-8 of all the texts
        # Tokenise the texts, and find every occurrence of a key. Both results have an array for each of their fields.
        tokens, found = scan(self._matcher, self._link_probability, packed)
        scanned = Scan(packed.data, tokens, found)
        if len(found.key) > MATCHES_PER_TOKEN * len(tokens.doc) + SPARE_MATCHES:
            raise MboeError(
                f"Your names match {len(found.key):,} times in this text, which is over {MATCHES_PER_TOKEN} times "
                "for each word. Remove the names that only repeat a shorter one."
            )
        # An occurrence covers the tokens from `first` up to `last`, less the `skipped` characters of any prefix.
        # `mention_spans` gives its start, stop and text, and `case` says how it is capitalised.
        rows = scanned.mention_spans(found.first, found.last, found.skipped).with_columns(
            doc=tokens.doc[found.first].astype(np.int64),
            key=found.key,
            case=found.case,
            tokens=found.last - found.first,
        )
        case = pl.col("case")
        needs = pl.col("needs")
        # A mention in capitals meets every need, and is the only way to meet a need for all capitals.
        has_needed_case = (needs == ANY_CASE) | (case == IN_CAPITALS) | ((needs == A_CAPITAL) & (case != LOWER_CASE))
        # Any word has a capital at the start of a sentence (INITIAL), so that capital is no sign of a name. A fallback
        # was not chosen with this text in mind, so a fallback of one word does not match there.
        is_doubtful = (pl.col("action") == FALLBACK) & (case == INITIAL) & (pl.col("tokens") == 1)
        rows = rows.join(self._by_key, "key").filter(has_needed_case & ~is_doubtful)
        rows = self._without_needless_fallbacks(rows)
        rows = rows.select(pl.col(_SPAN).cast(pl.Int64), "text", "own", "action", "blocks_a_sense")
        return NameMatches(rows, self._blocked_senses)

    def _without_needless_fallbacks(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop a fallback's match if the dictionary has the matched text as a name.

        Otherwise a fallback `Nas` would take NASA, which looks like one of its word forms.
        """
        is_fallback = (rows["action"] == FALLBACK).to_numpy()
        if not is_fallback.any():
            return rows
        is_needless = np.zeros(len(rows), np.bool_)
        dictionary_keys = self._lexicon.keys_of(rows["text"].filter(is_fallback))  # -1 for a text that it lacks
        is_needless[is_fallback] = dictionary_keys >= 0
        return rows.filter(~is_needless)


@lru_cache(16)
def _cached_matcher(names: AnyNames, lexicon: Lexicon) -> NameMatcher:
    """Build the matcher of some names for a lexicon. Hashed names, from an exported model, are already indexed."""
    indexed = names.indexed(lexicon) if isinstance(names, HashedNames) else index_names(names, lexicon)
    return NameMatcher(indexed, lexicon)


def name_matcher(names: AnyNames, lexicon: Lexicon) -> NameMatcher:
    """Return the matcher of some names for a lexicon, and show its warnings, even if it comes from the cache."""
    matcher = _cached_matcher(names, lexicon)
    for warning in matcher.warnings:
        warn_once(warning)
    return matcher


def _leftmost_longest(rows: pl.DataFrame) -> pl.DataFrame:
    """Return rows that do not overlap, reading from left to right and taking the longest, as detection does."""
    rows = rows.sort("doc", "start", -pl.col("stop"), "own")
    # `select_greedily` keeps each span that overlaps none kept before it. Its memory grows with the greatest offset,
    # and packed offsets are huge. So each offset is replaced by its rank, which leaves the same spans overlapping.
    _, ranks = np.unique(np.concatenate(spans_of(rows)), return_inverse=True)
    start_ranks = ranks[: len(rows)]
    stop_ranks = ranks[len(rows) :]
    return rows.filter(select_greedily(start_ranks, stop_ranks))


class NameMatches:
    """The occurrences of the user's names in some texts.

    The methods take `rows` that something else found in the same texts, with the columns doc, start, stop and text.
    """

    def __init__(self, rows: pl.DataFrame, blocked_senses: pl.DataFrame) -> None:
        """`rows` has the occurrences. `blocked_senses` has the `own`, qid and title_hash of each blocked sense."""
        self._sense_blocks = rows.filter("blocks_a_sense")  # the occurrences of names that have a blocked sense
        self._blocked_senses = blocked_senses
        # The links, and the blocks of whole names: for each span, the one that wins.
        self._names = rows.filter(~pl.col("blocks_a_sense")).sort("own").unique(_SPAN, keep="first")

    def with_capitals(self) -> list[tuple[int, int, int, str]]:
        """Return the doc, start, stop and text of each occurrence that has a capital, by start and longest first."""
        rows = self._names.filter(pl.col("text") != pl.col("text").str.to_lowercase())
        return rows.select(*_SPAN, "text").sort("doc", "start", -pl.col("stop")).rows()

    def may_be_blocked(self, rows: pl.DataFrame) -> Array:
        """Return whether each row starts where a sense is blocked. This is a cheap test to make before `is_blocked`."""
        return np.isin(places(rows, "start"), places(self._sense_blocks, "start"))

    def is_blocked(self, rows: pl.DataFrame) -> Array:
        """Return whether each row's sense is blocked for its span. The rows also need the columns qid and title."""
        is_blocked = np.zeros(len(rows), np.bool_)
        numbered = rows.select(pl.col(_SPAN).cast(pl.Int64), "qid", "title").with_row_index("row")
        numbered = numbered.join(self._sense_blocks.select(*_SPAN, "own"), _SPAN)
        numbered = numbered.with_columns(title_hashes(numbered["title"]))  # adds the column title_hash
        # A sense is blocked if either its qid or the hash of its title is listed for that name.
        for column in SENSE_COLUMNS:
            blocked_rows = numbered.join(self._blocked_senses, on=["own", column], how="semi")
            is_blocked[blocked_rows["row"].to_numpy()] = True
        return is_blocked

    def _has_span_of(self, rows: pl.DataFrame, names: pl.DataFrame) -> Array:
        """Return whether each row has exactly the span of one of `names`."""
        # Few rows start where a name does, and only those need the join.
        same_start = np.flatnonzero(np.isin(places(rows, "start"), places(names, "start")))
        spans = rows[same_start].select(pl.col(_SPAN).cast(pl.Int64)).with_columns(row=same_start)
        return np.isin(np.arange(len(rows)), spans.join(names, on=_SPAN, how="semi")["row"].to_numpy())

    def without_blocked_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop the rows that have exactly the span of a name that is blocked in all its senses."""
        return rows.filter(~self._has_span_of(rows, self._names.filter(action=BLOCK)))

    def over(self, rows: pl.DataFrame, may_overlap: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Lay the user's names over `rows`. Return the rows that remain, and the links that the names add.

        The links have doc, start, stop, text and `own`. A row with exactly the span of a name is always dropped. Unless
        `may_overlap`, a link also replaces every row that it overlaps. The exception is a link inside a longer row that
        looks like a name, such as Apple in "Apple Records": that link is dropped instead.
        """
        rows = rows.filter(~self._has_span_of(rows, self._names))
        links = self._names.filter(pl.col("action") != BLOCK)
        if not may_overlap:
            starts_in_lower_case = pl.col("text").str.contains(r"^\p{Changes_When_Titlecased}")
            name_like_rows = rows.filter(~starts_in_lower_case)
            is_part_of_name = lies_inside_any(spans_of(links), spans_of(name_like_rows))
            links = _leftmost_longest(links.filter(~is_part_of_name))
            rows = rows.filter(~overlaps_any(spans_of(rows), spans_of(links)))
        return rows, links.select(*_SPAN, "text", "own")


def with_own_names(rows: pl.DataFrame, texts: pa.Array, matcher: NameMatcher, may_overlap: bool) -> pl.DataFrame:
    """Apply the user's names to the rows of detection, which has a row for each candidate entity of each mention.

    Blocked and replaced rows are dropped. A linked name gets one candidate, whose commonness and link probability are
    both 1.
    """
    found = matcher.find(texts)
    kept, links = found.over(rows.filter(~found.is_blocked(rows)), may_overlap)
    pages = matcher.names.select("qid", "title", "page_id")[links["own"]]
    added = links.drop("own").hstack(pages).with_columns(commonness=1.0, link_probability=1.0, is_word_form=False)
    # Hashed names have no title, so the mention stands in for it.
    added = added.with_columns(title=pl.coalesce("title", "text"))
    # Detection's `doc` is a string. It is an integer here, so that the rows sort in the order of the texts.
    both = pl.concat([kept.cast({"doc": pl.Int64}), added], how="diagonal").sort(_SPAN, maintain_order=True)
    return both.cast({"doc": rows["doc"].dtype})
