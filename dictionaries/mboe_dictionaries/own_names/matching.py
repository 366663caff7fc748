"""Finding a user's names in text, by the rules of the language's store, and laying them over other rows."""

from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_core.native import strings
from mboe_core.native.frames import texts_of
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
# Names such as `a`, `a a` and `a a a` can fit 50 times at each word, and each match takes memory.
MATCHES_PER_TOKEN = 4
SPARE_MATCHES = 100_000


class NameMatcher:
    """`names` has a row for each name that applies in the language. `own` is its position."""

    def __init__(self, indexed: IndexedNames, lexicon: Lexicon) -> None:
        self.names = indexed.rows.with_row_index("own")
        self.warnings = indexed.warnings
        self._lexicon = lexicon
        self._matcher = Matcher.of(indexed.matcher_arrays)
        self._link_probability = strings.readonly(np.ones(len(self._matcher.keys.forms), np.float32))
        # Rows that fit the same spans are found as one, the first, or the work would be rows times occurrences.
        alike = ["key", "needs", "blocks_a_sense", pl.col("action") == FALLBACK]
        rows = self.names.with_columns(pl.col("key").cast(pl.Int32), blocks_a_sense=BLOCKS_A_SENSE)
        rows = rows.with_columns(pl.col("own").min().over(alike))
        self._by_key = rows.unique("own", keep="first").select("key", "own", "action", "needs", "blocks_a_sense")
        self._blocked = rows.filter("blocks_a_sense").select("own", *SENSE_COLUMNS)

    def has(self, phrase: str) -> bool:
        return bool(look_up(self._matcher.keys, strings.from_arrow(texts_of([phrase])))[0] >= 0)

    def find(self, texts: pa.Array) -> "NameMatches":
        packed = strings.from_arrow(texts)
        scanned = Scan(packed.data, *scan(self._matcher, self._link_probability, packed))
        found = scanned.occurrences
        case = pl.col("case")
        needs = pl.col("needs")
        if len(found.key) > MATCHES_PER_TOKEN * len(scanned.tokens.doc) + SPARE_MATCHES:
            raise MboeError(
                f"Your names match {len(found.key):,} times in this text, which is over {MATCHES_PER_TOKEN} times "
                "for each word. Remove the names that only repeat a shorter one."
            )
        rows = scanned.mention_spans(found.first, found.last, found.skipped).with_columns(
            doc=scanned.tokens.doc[found.first].astype(np.int64),
            key=found.key,
            case=found.case,
            tokens=found.last - found.first,
        )
        has_case = (needs == ANY_CASE) | (case == IN_CAPITALS) | ((needs == A_CAPITAL) & (case != LOWER_CASE))
        # Any word has a capital there, and a fallback was not chosen with this text in mind.
        is_doubtful = (pl.col("action") == FALLBACK) & (case == INITIAL) & (pl.col("tokens") == 1)
        rows = rows.join(self._by_key, "key").filter(has_case & ~is_doubtful)
        rows = self._without_needless_fallbacks(rows)
        return NameMatches(
            rows.select(pl.col(_SPAN).cast(pl.Int64), "text", "own", "action", "blocks_a_sense"), self._blocked
        )

    def _without_needless_fallbacks(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop a fallback's match if the dictionary has the matched text as a name.

        Otherwise a fallback `Nas` would take NASA, which looks like one of its word forms.
        """
        is_needless = (rows["action"] == FALLBACK).to_numpy(writable=True)
        if not is_needless.any():
            return rows
        is_needless[is_needless] = self._lexicon.keys_of(rows["text"].filter(is_needless)) >= 0
        return rows.filter(~is_needless)


@lru_cache(16)
def _kept_matcher(names: AnyNames, lexicon: Lexicon) -> NameMatcher:
    indexed = names.indexed(lexicon) if isinstance(names, HashedNames) else index_names(names, lexicon)
    return NameMatcher(indexed, lexicon)


def name_matcher(names: AnyNames, lexicon: Lexicon) -> NameMatcher:
    """Return the matcher for a language. It is made once, but its warnings are for every caller."""
    matcher = _kept_matcher(names, lexicon)
    for warning in matcher.warnings:
        warn_once(warning)
    return matcher


def _longest(rows: pl.DataFrame) -> pl.DataFrame:
    """From left to right, as detection reads."""
    rows = rows.sort("doc", "start", -pl.col("stop"), "own")
    # Places are huge numbers. Their ranks overlap in the same way, and need little memory.
    _, ranks = np.unique(np.concatenate(spans_of(rows)), return_inverse=True)
    return rows.filter(select_greedily(ranks[: len(rows)], ranks[len(rows) :]))


class NameMatches:
    """Where the names are in some texts. Rows that are given to it have doc, start, stop and text."""

    def __init__(self, rows: pl.DataFrame, blocked: pl.DataFrame) -> None:
        self._senses = rows.filter("blocks_a_sense")
        self._blocked = blocked
        self._names = rows.filter(~pl.col("blocks_a_sense")).sort("own").unique(_SPAN, keep="first")

    def with_capitals(self) -> list[tuple[int, int, int, str]]:
        """The doc, start, stop and text of each match that has a capital, in order."""
        rows = self._names.filter(pl.col("text") != pl.col("text").str.to_lowercase())
        return rows.select(*_SPAN, "text").sort("doc", "start", -pl.col("stop")).rows()

    def may_be_blocked(self, rows: pl.DataFrame) -> Array:
        return np.isin(places(rows, "start"), places(self._senses, "start"))

    def is_blocked(self, rows: pl.DataFrame) -> Array:
        """Which rows have a sense that is blocked for their span. They have qid and title."""
        is_blocked = np.zeros(len(rows), np.bool_)
        numbered = rows.select(pl.col(_SPAN).cast(pl.Int64), "qid", "title").with_row_index("row")
        numbered = numbered.join(self._senses.select(*_SPAN, "own"), _SPAN)
        numbered = numbered.with_columns(title_hashes(numbered["title"]))
        for column in SENSE_COLUMNS:
            is_blocked[numbered.join(self._blocked, ["own", column], "semi")["row"].to_numpy()] = True
        return is_blocked

    def _is_on(self, rows: pl.DataFrame, names: pl.DataFrame) -> Array:
        """Which rows have the span of one of the names."""
        at = np.flatnonzero(np.isin(places(rows, "start"), places(names, "start")))
        spans = rows[at].select(pl.col(_SPAN).cast(pl.Int64)).with_columns(row=at)
        return np.isin(np.arange(len(rows)), spans.join(names, _SPAN, "semi")["row"].to_numpy())

    def blocked_names(self) -> list[tuple[int, int, int]]:
        return self._names.filter(action=BLOCK).select(_SPAN).rows()

    def without_blocked_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(~self._is_on(rows, self._names.filter(action=BLOCK)))

    def over(self, rows: pl.DataFrame, may_overlap: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The rows that stay, and the names' own links: rows of doc, start, stop, text and `own`.

        A name takes the place of what it overlaps, unless it is only part of a longer name.
        """
        rows = rows.filter(~self._is_on(rows, self._names))
        links = self._names.filter(pl.col("action") != BLOCK)
        if not may_overlap:
            names = rows.filter(~pl.col("text").str.contains(r"^\p{Changes_When_Titlecased}"))
            links = _longest(links.filter(~lies_inside_any(spans_of(links), spans_of(names))))
            rows = rows.filter(~overlaps_any(spans_of(rows), spans_of(links)))
        return rows, links.select(*_SPAN, "text", "own")


def with_own_names(rows: pl.DataFrame, texts: pa.Array, matcher: NameMatcher, may_overlap: bool) -> pl.DataFrame:
    """For the rows of detection. An own name has one candidate, whose commonness and link probability are 1."""
    found = matcher.find(texts)
    kept, links = found.over(rows.filter(~found.is_blocked(rows)), may_overlap)
    pages = matcher.names.select("qid", "title", "page_id")[links["own"]]
    added = links.drop("own").hstack(pages).with_columns(commonness=1.0, link_probability=1.0, is_word_form=False)
    # Hashed names have no title, so the mention stands in for it.
    added = added.with_columns(title=pl.coalesce("title", "text"))
    both = pl.concat([kept.cast({"doc": pl.Int64}), added], how="diagonal").sort(_SPAN, maintain_order=True)
    return both.cast({"doc": rows["doc"].dtype})
