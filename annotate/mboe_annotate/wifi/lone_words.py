"""The words of a text that could be a name by themselves, as "Curie" is in "Then Curie left"."""

import numpy as np
import polars as pl

from mboe_annotate.entity_types.saved import EntityTypes
from mboe_annotate.wifi.counts import WORD_CAPITALISED, Counts
from mboe_annotate.wifi.lines import line_numbers
from mboe_annotate.wifi.names import RUNS_ON, is_beside_person
from mboe_annotate.wifi.scripts import HAN, HANGUL, PLAIN, code_points, is_in_katakana_name, scripts_of
from mboe_core.mapped import Array
from mboe_dictionaries.lexicon import Scan
from mboe_dictionaries.matcher.occurrences import HAS_CAPITAL, IS_CHARACTER, OPENS_SENTENCE

# A word that has a capital this often is taken for a given name, and not for a title such as "Senator".
GIVEN_NAME_LIKE = 0.95
HAN_SURNAME, LONGEST_PARTICLE = 2, 2
_BRACKETS = (ord("("), 0xFF08)


def _with_capitals(counts: Counts, types: EntityTypes, scan: Scan) -> dict[str, Array]:
    tokens, runs_on = scan.tokens, counts.bridging(scan.tokens) >= RUNS_ON
    is_capital = tokens.shape & HAS_CAPITAL > 0
    is_inner = is_capital & (tokens.shape & OPENS_SENTENCE == 0)
    first = np.flatnonzero(is_capital[1:-1] & ~is_inner[2:] & ~runs_on[2:]) + 1
    # The word before may be shortened, as in "Mr. Kirby" and "W. Kirby".
    has_dot = (scan.data[tokens.first_byte[first - 1]] == ord(".")) & (tokens.stop[first - 1] > 0)
    before = first - 1 - has_dot
    is_honorific, share = types.is_honorific(tokens.word[before]), counts.capitalised_share(tokens.word[before])
    is_given = (share >= GIVEN_NAME_LIKE) | (types.is_given_name(tokens.word[before]) & (share >= 0.5))
    is_given = np.where(has_dot, tokens.stop[before] - tokens.start[before] == 1, is_given)
    lines = line_numbers(scan)
    follows_name = ((is_capital[before] & is_given) | runs_on[first - 1]) & (lines[before] == lines[first])
    return {
        "first": first,
        "last": first + 1,
        "ends_other_name": follows_name & ~is_honorific,
        "has_honorific": is_honorific,
        "name_like": counts.capitalised_share(tokens.word[first]),
        "capitalised": counts.of_words(WORD_CAPITALISED, tokens.word[first]),
        "has_capital": np.ones(len(first), np.bool_),
        "is_inner": is_inner[first],
    }


def _without_capitals(scan: Scan, points: Array) -> dict[str, Array]:
    """A word, or a run of characters in one script. A surname is the start of such a run in Han and in Hangul."""
    tokens, scripts = scan.tokens, scripts_of(scan, points)
    joins_next = (
        (scripts[:-1] == scripts[1:]) & (tokens.stop[:-1] == tokens.start[1:]) & (tokens.shape[1:] & IS_CHARACTER > 0)
    )
    first = np.flatnonzero((scripts[1:] != PLAIN) & ~joins_next) + 1
    last = np.flatnonzero((scripts[:-1] != PLAIN) & ~joins_next) + 1
    last = np.where(scripts[first] == HAN, np.minimum(last, first + HAN_SURNAME), last)
    cuts = [(scripts[first] == HANGUL) & (last - cut > first + 1) for cut in range(1, LONGEST_PARTICLE + 1)]
    last = np.concatenate([last, *(last[can_lose] - cut for cut, can_lose in enumerate(cuts, 1))])
    first = np.concatenate([first, *(first[can_lose] for can_lose in cuts)])
    ends_name = ~is_in_katakana_name(points, scripts, last - 1, 1)
    first, last = first[ends_name], last[ends_name]
    return {
        "first": first,
        "last": last,
        "ends_other_name": is_in_katakana_name(points, scripts, first, -1),
        "name_like": np.ones(len(first), np.float32),
        "capitalised": np.zeros(len(first), np.float32),
        **dict.fromkeys(("has_honorific", "has_capital", "is_inner"), np.zeros(len(first), np.bool_)),
    }


def lone_words(counts: Counts, types: EntityTypes, scan: Scan) -> pl.DataFrame:
    """Rows of doc, start, stop and text, and of what speaks for and against each being a name by itself."""
    points = code_points(scan)
    cased, caseless = _with_capitals(counts, types, scan), _without_capitals(scan, points)
    columns = {name: np.concatenate([cased[name], caseless[name]]) for name in cased}
    first, last = columns.pop("first"), columns.pop("last")
    opening = np.maximum(points[first - 1], scan.data[scan.tokens.first_byte[first - 1]])
    return scan.spans(first, last).with_columns(
        **columns,
        doc=scan.tokens.doc[first],
        beside_person=is_beside_person(counts, scan.tokens, first, last) | columns["has_honorific"],
        is_in_brackets=np.isin(opening, _BRACKETS) & (scan.tokens.stop[first - 1] > 0),
    )
