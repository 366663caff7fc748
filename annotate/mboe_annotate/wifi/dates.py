"""Bare numbers and days of the year, which editors link and readers do not want linked."""

import re

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.frames import texts_of
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import IS_NUMBER, LOWER_CASE

_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
# As in 5月13日.
_LONGEST_DAY = 4


def _is_in_calendar(lexicon: Lexicon, texts: list[str]) -> Array:
    """The wiki tells "May 13" from "Apollo 13" in any language: it knows a May 28, and no May 32."""
    days = [_LAST_NUMBER.sub(day, text) for day in ("28", "32") for text in texts]
    twenty_eighth, thirty_second = lexicon.keys_of(texts_of(days)).reshape(2, -1)
    return np.asarray((twenty_eighth >= 0) & (thirty_second < 0))


def is_date(lexicon: Lexicon, scan: Scan, first: Array, last: Array, case: Array) -> Array:
    """Which spans are a day of a month, or a number with at most one word in lower case after it."""
    is_number = scan.tokens.shape & IS_NUMBER > 0
    length = last - first
    dates = is_number[first] & (length <= 2) & (case == LOWER_CASE)
    days = ((is_number[first] | is_number[last - 1]) & (length <= _LONGEST_DAY) & ~dates).nonzero()[0]
    if len(days):
        dates[days] = _is_in_calendar(lexicon, scan.texts(first[days], last[days]).to_pylist())
    return np.asarray(dates)
