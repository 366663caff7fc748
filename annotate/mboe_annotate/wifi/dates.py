"""Recognise bare numbers and days of the year, which Wikipedia's editors link but users do not want linked.

Tokens are numbered across all the texts that were scanned together, and a span from token `first` to `last` excludes
`last`.
"""

import re

import numpy as np

from mboe_core.arrays import Array
from mboe_core.native.frames import arrow_strings
from mboe_dictionaries.lexicon import Lexicon, Scan
from mboe_dictionaries.matcher.occurrences import IS_NUMBER, LOWER_CASE

_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
# The most tokens in a day of a month, as in 5月13日.
_LONGEST_DAY = 4


def _is_in_calendar(lexicon: Lexicon, texts: list[str]) -> Array:
    """Return whether each text is a day of a month, in any language.

    It is if the dictionary has the same phrase with the number 28, and not with 32. So "May 13" is one, and "Apollo 13"
    is not.
    """
    days = [_LAST_NUMBER.sub(day, text) for day in ("28", "32") for text in texts]
    twenty_eighth, thirty_second = lexicon.keys_of(arrow_strings(days)).reshape(2, -1)
    return np.asarray((twenty_eighth >= 0) & (thirty_second < 0))


def is_date(lexicon: Lexicon, scan: Scan, first: Array, last: Array, case: Array) -> Array:
    """Return whether each span is a day of a month, or a number with at most one lower-case word after it.

    `case` is each span's letter case, such as LOWER_CASE.
    """
    is_number = scan.tokens.shape & IS_NUMBER > 0
    length = last - first
    dates = is_number[first] & (length <= 2) & (case == LOWER_CASE)
    days = ((is_number[first] | is_number[last - 1]) & (length <= _LONGEST_DAY) & ~dates).nonzero()[0]
    if len(days):
        dates[days] = _is_in_calendar(lexicon, scan.texts(first[days], last[days]).to_pylist())
    return np.asarray(dates)
