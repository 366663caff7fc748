"""Choosing among the matches in a text, and listing their candidates."""

from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import copy
from mboe_dictionaries.matcher.index import Index, is_shared, key_spelled, match_buffer, matches_from
from mboe_dictionaries.matcher.tokens import NO_START, in_capitals, token_buffer, tokenise


class Candidates(NamedTuple):
    """Key `k` has the candidates from `starts[k]` to `starts[k + 1]`, the most common first."""

    link_probability: Array
    link_probability_caps: Array  # NaN where there is none
    starts: Array
    entity: Array
    commonness: Array


class Choice(NamedTuple):
    longest: bool
    min_commonness: float
    min_link_probability: float


class Found(NamedTuple):
    """A row for each candidate of each mention."""

    doc: Array
    start: Array
    stop: Array
    entity: Array
    commonness: Array
    link_probability: Array
    text: Strings


@inlined
def strength(candidates: Candidates, choice: Choice, key: int, capitals: bool) -> float:
    """The key's link probability, or -1 if the thresholds leave nothing of it."""
    probability: float = candidates.link_probability[key]
    if capitals and not np.isnan(candidates.link_probability_caps[key]):
        probability = candidates.link_probability_caps[key]
    if (
        probability < choice.min_link_probability
        or candidates.commonness[candidates.starts[key]] < choice.min_commonness
    ):
        return -1.0
    return probability


@inlined
def write_rows(
    candidates: Candidates, choice: Choice, key: int, data: Array, span: tuple[int, int], out: Found, used: Array
) -> int:
    """Write the key's candidates if there is room, add to the rows and bytes `used`, and return the first row."""
    first: int = used[0]
    for candidate in range(candidates.starts[key], candidates.starts[key + 1]):
        if candidates.commonness[candidate] < choice.min_commonness:
            break
        row, used[0], used[1] = used[0], used[0] + 1, used[1] + span[1] - span[0]
        if row < len(out.doc) and used[1] <= len(out.text.data):
            out.entity[row], out.commonness[row] = candidates.entity[candidate], candidates.commonness[candidate]
            out.text.offsets[row + 1] = copy(data, span[0], span[1], out.text.data, out.text.offsets[row])
    return first


@kernel
def _detect(
    index: Index,
    candidates: Candidates,
    choice: Choice,
    texts: Strings,
    scratch: tuple[Array, Array, Array],
    out: Found,
) -> None:
    tokens, found, used = scratch
    for doc in range(len(texts.offsets) - 1):
        origin = texts.offsets[doc]
        count = tokenise(index.alphabet, texts.data, origin, texts.offsets[doc + 1], tokens)
        first = 0
        while first < count:
            following = first + 1
            matches = 0 if tokens[first].gap & NO_START else matches_from(index, tokens, count, first, found)
            for match in range(matches - 1, -1, -1):
                last, key = found[match, 0], found[match, 1]
                span = origin + tokens[first].first_byte, origin + tokens[last - 1].last_byte
                capitals = in_capitals(tokens, first, last)
                if is_shared(index, key):
                    own = key_spelled(index, key, texts.data, span[0], span[1])
                    key = own if own >= 0 and strength(candidates, choice, own, capitals) >= 0 else key
                probability = strength(candidates, choice, key, capitals)
                if probability < 0:
                    continue
                written = write_rows(candidates, choice, key, texts.data, span, out, used)
                for row in range(written, min(used[0], len(out.doc))):
                    out.doc[row], out.start[row], out.stop[row] = doc, tokens[first].start, tokens[last - 1].stop
                    out.link_probability[row] = probability
                if choice.longest:
                    following = last
                    break
            first = following


def detect(index: Index, candidates: Candidates, choice: Choice, texts: Strings) -> Found:
    size = int(texts.offsets[-1] - texts.offsets[0])
    rows, room = size // 2 + 16, size * 4 + 256
    tokens = token_buffer(strings.longest(texts))
    while True:
        kinds = (np.uint32, np.int64, np.int64, np.int32, np.float64, np.float64)
        columns, text, used = (
            [np.empty(rows, kind) for kind in kinds],
            strings.allocate(rows, room),
            np.zeros(2, np.int64),
        )
        _detect(index, candidates, choice, texts, (tokens, match_buffer(), used), Found._make([*columns, text]))
        if used[0] <= rows and used[1] <= room:
            kept = [column[: used[0]] for column in columns]
            return Found._make([*kept, Strings(text.data, text.offsets[: used[0] + 1])])
        rows, room = used.tolist()
