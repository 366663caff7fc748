"""Choosing among the matches in a text, and listing a row for each candidate entity of each chosen mention.

A *match* says that `tokens[first:last]` is a *key*, which is a folded phrase that the dictionary knows (`search.py`
describes the record). A key has a *link probability*, which is how often the phrase is a link, and *candidates*. A
candidate's *commonness* is the share of the phrase's links that lead to it.

A text is matched in windows of WINDOW tokens. In each window, the matches that pass the thresholds are put into a
linked list for each first token, from the longest to the shortest. The tokens are then read from left to right, and
each gives either its whole list, or only its longest match (leftmost-longest matching).

The kernels cannot allocate, so `detect` guesses the number of rows, and runs again if the guess was too small.

Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel
from mboe_core.native.random_access import prefetch
from mboe_core.native.strings import Strings
from mboe_dictionaries.matcher.index import Index, key_spelled_like, next_key_shares_hash
from mboe_dictionaries.matcher.matching import Matcher, find_matches, tokenise_text
from mboe_dictionaries.matcher.search import EXACT, WINDOW, WORD_FORM, SearchBuffers, inexact_probability
from mboe_dictionaries.matcher.tokens import in_capitals


class Candidates(NamedTuple):
    """Each key's link probabilities and candidates. The fields' names are also their names in the store.

    The candidates are in CSR layout: key `k` has those from `starts[k]` up to `starts[k + 1]`, the most common first.
    """

    link_probability: Array  # [keys]
    link_probability_caps: Array  # [keys]: for the key written in capitals, or NaN where that is unknown
    link_probability_inexact: Array  # [keys]: for the key's spelling variants and word forms
    starts: Array  # [keys + 1]
    entity: Array  # [candidates]: the entity's number in the store
    commonness: Array  # [candidates]


class Selection(NamedTuple):
    """Which matches and candidates to keep: the user's settings, in a form that a kernel can take."""

    longest: bool  # whether to keep only the leftmost-longest of overlapping matches
    min_commonness: float
    min_link_probability: float


class Detected(NamedTuple):
    """The columns of the result, with a row for each candidate of each mention."""

    doc: Array  # the position of the mention's text
    start: Array  # in code points, from the start of that text
    stop: Array
    first_byte: Array  # in the UTF-8 data of all the texts
    last_byte: Array  # exclusive
    entity: Array
    commonness: Array
    link_probability: Array
    is_word_form: Array


# The dtypes of the columns above, in order.
_DETECTED_TYPES = (np.uint32, np.int64, np.int64, np.int64, np.int64, np.int32, np.float64, np.float64, np.bool_)


@inlined
def link_probability(candidates: Candidates, key: int, is_in_capitals: bool) -> float:
    """Return a key's link probability.

    A mention in capitals has its own if that is higher, so WHO differs from who. A lower one only shows that editors
    do not link a name such as FRANCE where they quote it in capitals.
    """
    probability: float = candidates.link_probability[np.uint64(key)]
    if is_in_capitals and candidates.link_probability_caps[key] > probability:
        probability = candidates.link_probability_caps[key]
    return probability


@inlined
def has_candidate(candidates: Candidates, selection: Selection, key: int) -> bool:
    """Return whether a key's first candidate, which is its most common, reaches the minimum commonness."""
    return bool(candidates.commonness[np.uint64(candidates.starts[key])] >= selection.min_commonness)


@inlined
def chain_passing_matches(
    index: Index,
    candidates: Candidates,
    selection: Selection,
    text: Array,
    matches: Array,
    tokens: Array,
    longest_match: Array,
) -> None:
    """Put the matches of one window that pass the thresholds into a linked list for each first token.

    Afterwards `longest_match[token % WINDOW]` is the position in `matches` of the longest match that starts at that
    token, and each match's `next_shorter` is the position of the next. A position of -1 ends a list. `matches` is
    compacted in place, and each match gets its `probability`. `index` is the matcher's table of the keys' hashes.

    The work is split into several loops, so that each can prefetch what a later one reads.
    """
    # Give each match its link probability.
    for match in matches:
        prefetch(candidates.link_probability, match.key)
    for match in matches:
        first = signed(match.first)
        last = signed(match.last)
        key = signed(match.key)
        is_in_capitals = in_capitals(tokens, first, last)
        if match.kind != EXACT:  # a spelling variant or a word form
            # This is the key's entry, but lowered for a word form of a one-word key that stands for a longer title.
            match.probability = inexact_probability(candidates.link_probability_inexact, match)
            continue
        # Keys that differ only in spacing or punctuation share a hash, and are adjacent. Prefer the one that is spelled
        # like the text (`spelled_key` is -1 if none is), provided that it passes both thresholds.
        if next_key_shares_hash(index, key):
            start = signed(tokens[first].first_byte)
            stop = signed(tokens[last - 1].last_byte)
            spelled_key = key_spelled_like(index, key, text, start, stop)
            if (
                spelled_key >= 0
                and link_probability(candidates, spelled_key, is_in_capitals) >= selection.min_link_probability
            ):
                key = spelled_key if has_candidate(candidates, selection, spelled_key) else key
                match.key = key
        match.probability = link_probability(candidates, key, is_in_capitals)

    # Drop the matches with too low a link probability. Each is always written, and then counted or not, which avoids a
    # branch.
    kept_count = np.uint64(0)
    for match in matches:
        matches[kept_count] = match
        kept_count += np.uint64(match.probability >= selection.min_link_probability)

    # Find which of the rest have a common enough candidate.
    for match in matches[:kept_count]:
        prefetch(candidates.starts, match.key)
    for match in matches[:kept_count]:
        prefetch(candidates.commonness, candidates.starts[match.key])
        prefetch(candidates.entity, candidates.starts[match.key])
    for match in matches[:kept_count]:
        match.has_candidate = has_candidate(candidates, selection, match.key)

    # Build the lists. Exact matches and variants come shortest first, so each goes to the front of its list. Word forms
    # come after them all, so one may have to be inserted further down, behind any match that is as long.
    longest_match[:] = -1
    for i in range(signed(kept_count)):
        match = matches[i]
        slot = matches[i].first % WINDOW
        if not match.has_candidate:
            continue
        if match.kind != WORD_FORM or longest_match[slot] < 0 or matches[longest_match[slot]].last < match.last:
            match.next_shorter = longest_match[slot]
            longest_match[slot] = i
        else:
            longer = matches[longest_match[slot]]
            while longer.next_shorter >= 0 and matches[longer.next_shorter].last >= match.last:
                longer = matches[longer.next_shorter]
            match.next_shorter = longer.next_shorter
            longer.next_shorter = i


@kernel
def _detect(
    matcher: Matcher,
    candidates: Candidates,
    selection: Selection,
    texts: Strings,
    buffers: SearchBuffers,
    longest_match: Array,
    out: Detected,
) -> int:
    """Write the rows of all the texts to `out` while there is room, and return how many rows there are in all.

    `longest_match` is scratch space, for the heads of one window's linked lists. So is `buffers`: `tokenise_text` puts
    a whole text's tokens in it, and `find_matches` the matches that start in one window.
    """
    tokens = buffers.tokens
    row_count = np.uint64(0)
    for doc in range(len(texts.offsets) - 1):
        text_offset = texts.offsets[doc]
        # The next token at which a mention may start. A long match may carry it into the next window.
        next_token = 0
        text = texts.data[text_offset : texts.offsets[doc + 1]]
        token_count = tokenise_text(matcher, text, buffers)
        for window_start in range(0, token_count, WINDOW):
            match_count = find_matches(matcher, text, buffers, token_count, window_start)
            matches = buffers.matches[:match_count]
            chain_passing_matches(matcher.keys, candidates, selection, text, matches, tokens, longest_match)
            while next_token < min(window_start + WINDOW, token_count):
                match_position = longest_match[next_token - window_start]
                head = tokens[next_token]
                next_token = next_token + 1
                # Walk the list of the matches that start at this token.
                while match_position >= 0:
                    match = matches[match_position]
                    tail = tokens[match.last - 1]
                    for candidate in range(candidates.starts[match.key], candidates.starts[match.key + 1]):
                        if candidates.commonness[candidate] < selection.min_commonness:
                            break  # the later candidates are rarer still
                        if row_count < np.uint64(len(out.doc)):
                            out.doc[row_count] = doc
                            # A word form's prefix, such as Hebrew's "in", is no part of the mention.
                            out.start[row_count] = head.start + match.prefix_characters
                            out.stop[row_count] = tail.stop
                            out.first_byte[row_count] = text_offset + head.first_byte + match.prefix_bytes
                            out.last_byte[row_count] = text_offset + tail.last_byte
                            out.entity[row_count] = candidates.entity[candidate]
                            out.link_probability[row_count] = match.probability
                            out.commonness[row_count] = candidates.commonness[candidate]
                            out.is_word_form[row_count] = match.kind == WORD_FORM
                        row_count += np.uint64(1)
                    # With `longest`, skip the shorter matches and go on after this one.
                    match_position = np.int32(-1 if selection.longest else match.next_shorter)
                    next_token = signed(match.last) if selection.longest else next_token
    return signed(row_count)


def detect(matcher: Matcher, candidates: Candidates, selection: Selection, texts: Strings) -> Detected:
    """Return a row for each candidate of each mention in the texts, in the order of the texts and of their mentions."""
    buffers = SearchBuffers.of(longest_bytes=strings.longest(texts))
    # The first guess is a row for every two bytes.
    room = int(texts.offsets[-1] - texts.offsets[0]) // 2 + 16
    while True:
        out = Detected._make(np.empty(room, dtype) for dtype in _DETECTED_TYPES)
        longest_match = np.empty(WINDOW, np.int32)
        row_count = _detect(matcher, candidates, selection, texts, buffers, longest_match, out)
        if row_count <= room:
            return Detected._make(column[:row_count] for column in out)
        room = row_count
