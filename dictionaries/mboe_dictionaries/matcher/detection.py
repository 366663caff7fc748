"""Choosing among the matches in a text, and listing their candidates."""

from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_dictionaries.matcher.index import Index, is_shared, key_spelled
from mboe_dictionaries.matcher.matching import Matcher, find_matches, read_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, WORD_FORM, Search, inexact_probability
from mboe_dictionaries.matcher.tokens import in_capitals


class Candidates(NamedTuple):
    """Key `k` has the candidates from `starts[k]` to `starts[k + 1]`, the most common first."""

    link_probability: Array
    link_probability_caps: Array  # NaN where there is none
    link_probability_inexact: Array  # of its variants and word forms
    starts: Array
    entity: Array
    commonness: Array


class Choice(NamedTuple):
    longest: bool
    min_commonness: float
    min_link_probability: float


class Detected(NamedTuple):
    """A row for each candidate of each mention."""

    doc: Array
    start: Array
    stop: Array
    first_byte: Array  # in the data of all the texts
    last_byte: Array
    entity: Array
    commonness: Array
    link_probability: Array
    is_word_form: Array


_DETECTED_TYPES = (np.uint32, np.int64, np.int64, np.int64, np.int64, np.int32, np.float64, np.float64, np.bool_)


@inlined
def link_probability(candidates: Candidates, key: int, capitals: bool) -> float:
    probability: float = candidates.link_probability[np.uint64(key)]
    if capitals and not np.isnan(candidates.link_probability_caps[key]):
        probability = candidates.link_probability_caps[key]
    return probability


@inlined
def has_candidate(candidates: Candidates, choice: Choice, key: int) -> bool:
    return bool(candidates.commonness[np.uint64(candidates.starts[key])] >= choice.min_commonness)


@inlined
def chain_passing(
    index: Index, candidates: Candidates, choice: Choice, text: Array, matches: Array, tokens: Array, longest: Array
) -> None:
    """Chain the matches that pass the thresholds: `longest` leads from a token to one, and that to a `shorter` one."""
    for match in matches:
        prefetch(candidates.link_probability, match.key)
    for match in matches:
        first = signed(match.first)
        last = signed(match.last)
        key = signed(match.key)
        capitals = in_capitals(tokens, first, last)
        if match.kind != EXACT:
            match.probability = inexact_probability(candidates.link_probability_inexact, match)
            continue
        if is_shared(index, key):
            start = signed(tokens[first].first_byte)
            stop = signed(tokens[last - 1].last_byte)
            spelled = key_spelled(index, key, text, start, stop)
            if spelled >= 0 and link_probability(candidates, spelled, capitals) >= choice.min_link_probability:
                key = spelled if has_candidate(candidates, choice, spelled) else key
                match.key = key
        match.probability = link_probability(candidates, key, capitals)
    kept = np.uint64(0)
    for match in matches:
        matches[kept] = match
        kept += np.uint64(match.probability >= choice.min_link_probability)
    for match in matches[:kept]:
        prefetch(candidates.starts, match.key)
    for match in matches[:kept]:
        prefetch(candidates.commonness, candidates.starts[match.key])
        prefetch(candidates.entity, candidates.starts[match.key])
    for match in matches[:kept]:
        match.has_candidate = has_candidate(candidates, choice, match.key)
    longest[:] = -1
    for at in range(signed(kept)):
        match = matches[at]
        place = matches[at].first % WINDOW
        if not match.has_candidate:
            continue
        if match.kind != WORD_FORM or longest[place] < 0 or matches[longest[place]].last < match.last:
            match.shorter = longest[place]
            longest[place] = at
        else:
            longer = matches[longest[place]]
            while longer.shorter >= 0 and matches[longer.shorter].last >= match.last:
                longer = matches[longer.shorter]
            match.shorter = longer.shorter
            longer.shorter = at


@kernel
def _detect(
    matcher: Matcher,
    candidates: Candidates,
    choice: Choice,
    texts: Strings,
    search: Search,
    longest: Array,
    out: Detected,
) -> int:
    """Write rows while there is room, and return how many there are."""
    tokens = search.tokens
    rows = np.uint64(0)
    for doc in range(len(texts.offsets) - 1):
        origin = texts.offsets[doc]
        first = 0
        text = texts.data[origin : texts.offsets[doc + 1]]
        count = read_text(matcher, text, search)
        for window in range(0, count, WINDOW):
            matches = search.matches[: find_matches(matcher, text, search, count, window)]
            chain_passing(matcher.keys, candidates, choice, text, matches, tokens, longest)
            while first < min(window + WINDOW, count):
                at = longest[first - window]
                head = tokens[first]
                first = first + 1
                while at >= 0:
                    match = matches[at]
                    tail = tokens[match.last - 1]
                    for candidate in range(candidates.starts[match.key], candidates.starts[match.key + 1]):
                        if candidates.commonness[candidate] < choice.min_commonness:
                            break
                        if rows < np.uint64(len(out.doc)):
                            out.doc[rows] = doc
                            out.start[rows] = head.start + match.skipped
                            out.stop[rows] = tail.stop
                            out.first_byte[rows] = origin + head.first_byte + match.skipped_bytes
                            out.last_byte[rows] = origin + tail.last_byte
                            out.entity[rows] = candidates.entity[candidate]
                            out.link_probability[rows] = match.probability
                            out.commonness[rows] = candidates.commonness[candidate]
                            out.is_word_form[rows] = match.kind == WORD_FORM
                        rows += np.uint64(1)
                    at = np.int32(-1 if choice.longest else match.shorter)
                    first = signed(match.last) if choice.longest else first
    return signed(rows)


def detect(matcher: Matcher, candidates: Candidates, choice: Choice, texts: Strings) -> Detected:
    search = Search.of(strings.longest(texts))
    room = int(texts.offsets[-1] - texts.offsets[0]) // 2 + 16
    while True:
        out = Detected._make(np.empty(room, kind) for kind in _DETECTED_TYPES)
        rows = _detect(matcher, candidates, choice, texts, search, np.empty(WINDOW, np.int32), out)
        if rows <= room:
            return Detected._make(column[:rows] for column in out)
        room = rows
