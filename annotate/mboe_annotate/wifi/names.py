"""Where a reader wants other links than editors make: none on dates, and more on names."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.context_words import words_beside
from mboe_annotate.entity_types.kinds import CALENDAR, COMMON, LOC, ORG, PER
from mboe_annotate.wifi.counts import Counts
from mboe_annotate.wifi.lines import line_numbers, share_in_document
from mboe_annotate.wifi.scripts import PLAIN, code_points, is_in_katakana_name, scripts_of
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import (
    HAS_CAPITAL,
    IN_CAPITALS,
    IS_NUMBER,
    IS_WORD,
    LOWER_CASE,
    OPENS_SENTENCE,
    Tokens,
)

# The share of a word's uses inside sentences that must have a capital for it to be a name.
NAME_LIKE = 0.8
RUNS_ON = 0.4
# Editors leave well-known names unlinked. The odds that a name is right are this many times those that they link it.
NAME_ODDS = 10
# An encyclopaedia explains its terms, and so links "orchestra" where a reader of other text wants no link.
COMMON_ODDS = 1 / 3


def _is_in_calendar(lexicon: Lexicon, texts: pl.Series) -> Array:
    """The wiki tells "May 13" from "Apollo 13" in any language: it knows a May 28, and no May 32."""
    twenty_eighth, thirty_second = (texts.str.replace(r"[0-9]+([^0-9]*)$", f"{day}${{1}}") for day in (28, 32))
    return np.asarray((lexicon.keys_of(twenty_eighth) >= 0) & (lexicon.keys_of(thirty_second) < 0))


def is_date(lexicon: Lexicon, scan: Scan) -> Array:
    """Which occurrences are a day of a month, or a number with at most one word in lower case after it."""
    found, is_number = scan.occurrences, scan.tokens.shape & IS_NUMBER > 0
    length = found.last - found.first
    dates = is_number[found.first] & (length <= 2) & (found.case == LOWER_CASE)
    days = np.flatnonzero((is_number[found.first] | is_number[found.last - 1]) & (length <= 4) & ~dates)
    dates[days] = _is_in_calendar(lexicon, scan.spans(found.first[days], found.last[days])["text"])
    return np.asarray(dates)


def is_beside_person(counts: Counts, tokens: Tokens, first: Array, last: Array) -> Array:
    """Whether the words on either side of some spans are those that stand beside people, such as "Senator"."""
    sides = words_beside(tokens, first, last).values()
    return np.asarray(np.any([counts.types.tells_of_person(words) for words in sides], 0))


def _is_whole_without_capitals(scan: Scan, rows: pl.DataFrame) -> Array:
    """There only the type tells of a name. A single character is too often part of another word."""
    points, first, last = code_points(scan), rows["first"].to_numpy(), rows["last"].to_numpy()
    scripts = scripts_of(scan, points)
    runs_on = is_in_katakana_name(points, scripts, first, -1) | is_in_katakana_name(points, scripts, last - 1, 1)
    is_long = scan.tokens.stop[last - 1] - scan.tokens.start[first] > 1
    return np.asarray(
        (scripts[first] != PLAIN) & is_long & ~runs_on & np.isin(rows["kind"].to_numpy(), (PER, ORG, LOC))
    )


def name_features(counts: Counts, scan: Scan, rows: pl.DataFrame) -> pl.DataFrame:
    """Add how likely a name is to run on at either side of each mention, and whether it `is_whole_name`."""
    tokens, first, last = scan.tokens, rows["first"].to_numpy(), rows["last"].to_numpy()
    is_capital, is_inner = tokens.shape & HAS_CAPITAL > 0, tokens.shape & OPENS_SENTENCE == 0
    is_name = is_capital.copy()
    is_name[is_capital] = counts.capitalised_share(tokens.word[is_capital]) >= NAME_LIKE
    bridging, lines = counts.bridging(tokens), line_numbers(scan)
    before = np.where((is_name | is_capital & is_inner)[first - 1], 1, bridging[first - 1])
    after = np.where((is_capital & is_inner)[last], 1, bridging[last])
    rows = rows.with_columns(
        runs_on_before=before * (lines[first - 1] == lines[first]),
        runs_on_after=after * (lines[last - 1] == lines[last]),
    )
    runs_on = pl.max_horizontal("runs_on_before", "runs_on_after")
    ends = np.where(last - first == 1, is_name[first], is_capital[first] & (tokens.shape[last - 1] != IS_WORD))
    ends |= rows["case"].to_numpy() == IN_CAPITALS
    is_whole = pl.Series(ends) & (runs_on < RUNS_ON) & (pl.col("runs_on_elsewhere") < 0.5)
    is_whole &= ~pl.col("kind").is_in([COMMON, CALENDAR])
    is_whole |= pl.Series(_is_whole_without_capitals(scan, rows))
    rows = rows.with_columns(runs_on_elsewhere=share_in_document(runs_on >= RUNS_ON))
    return rows.with_columns(is_whole_name=is_whole)


def favouring_names(rows: pl.DataFrame) -> pl.DataFrame:
    """Raise the `confidence` of whole names, at most to the `certainty` of their sense. Drop weekdays and the like."""
    rows = rows.filter(pl.col("kind") != CALENDAR)
    linked = (pl.col("confidence") / pl.col("certainty")).clip(0, 1)
    raised = pl.col("certainty") * NAME_ODDS * linked / (1 + (NAME_ODDS - 1) * linked)
    return rows.with_columns(confidence=pl.max_horizontal("confidence", pl.when("is_whole_name").then(raised)))


def doubting_common_concepts(rows: pl.DataFrame) -> pl.DataFrame:
    confidence = pl.col("confidence")
    lowered = COMMON_ODDS * confidence / (1 + (COMMON_ODDS - 1) * confidence)
    return rows.with_columns(confidence=pl.when(pl.col("kind") == COMMON).then(lowered).otherwise(confidence))
