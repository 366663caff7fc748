"""Finding the keys in a run of tokens.

Nearly all of the time would go in waiting for memory, and in branches that cannot be foreseen. So a window of tokens
goes through one stage at a time. Each entry is always written, and counted only if it passes, which lets the
processor fetch for many entries at once.
"""

from typing import Any, NamedTuple

import numpy as np

from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.random_access import prefetch
from mboe_dictionaries.keys import MAX_KEY_CHARACTERS
from mboe_dictionaries.matcher.index import (
    AS_KEY,
    AS_PREFIX,
    IS_LOOSE,
    Index,
    bits,
    bucket,
    is_shared,
    key_spelled,
    key_with_letters,
)
from mboe_dictionaries.matcher.stems import CUT, MAX_CUTS
from mboe_dictionaries.matcher.tokens import (
    AFTER_BLANK_LINE,
    IN_KATAKANA,
    NO_END,
    NO_START,
    NOT_IN_KEYS,
    append,
    has_loose_letter,
    token_buffer,
)

WINDOW = 256
# A window has no more word forms than this, and no more runs that may become one. With the rest, they fit in `shorter`.
MAX_WORD_FORMS = 16 * WINDOW
# How a match differs from its key.
EXACT, VARIANT, WORD_FORM = range(3)
# One word that stands for a longer title has that sense from its context, as "лесная" did for Лесная соня. Its forms
# get this share of their link probability.
DOUBTFUL_SHARE = 0.05
# A shorter key inside a run of katakana is nearly always an accident, like イラン in ハイランド.
MIN_INSIDE_KATAKANA = 4

# The tokens from `first` up to `last`. The last three fields are for whoever chooses among the matches.
RUN = np.dtype(
    [
        ("hash", np.uint64),
        ("first", np.uint32),
        ("last", np.uint32),
        ("key", np.uint32),
        ("kind", np.uint8),
        ("skipped", np.uint8),  # the characters of a prefix, which is no part of the mention
        ("skipped_bytes", np.uint8),
        ("is_doubtful", np.bool_),
        ("links", np.int32),  # of a word form's key
        ("shorter", np.int16),  # the position of the next shorter match that has the same first token, or -1
        ("has_candidate", np.uint16),
        ("probability", np.float64),
    ]
)
GROWING = np.dtype(
    [("state", np.uint64), ("form", np.uint64), ("first", np.uint32), ("is_key", np.uint16), ("goes_on", np.uint16)]
)
GROWING_STEMS = np.dtype(
    [
        *((name, np.uint64) for name in ("state", "form", "endings")),
        ("first", np.uint32),
        *((name, np.uint8) for name in ("skipped", "skipped_bytes", "is_key", "goes_on")),
    ]
)


class Search(NamedTuple):
    tokens: Array
    growing: Array  # the runs that some key may begin with
    matches: Array
    # For word forms:
    cuts: Array  # MAX_CUTS for each token that a run in the window may reach
    cut_counts: Array
    stems: Array  # two rows of runs, for one length and the next
    lengths: Array  # for each token, a bit for the length of each key that starts there

    @classmethod
    def of(cls, longest: int) -> "Search":
        """Room for texts of up to this many bytes."""
        reach = WINDOW + MAX_KEY_CHARACTERS + 1
        return cls(
            token_buffer(longest),
            np.empty(WINDOW, GROWING),
            np.empty(WINDOW * MAX_KEY_CHARACTERS + MAX_WORD_FORMS, RUN),
            np.empty(reach * MAX_CUTS, CUT),
            np.empty(reach, np.int64),
            np.empty((2, MAX_WORD_FORMS), GROWING_STEMS),
            np.empty(WINDOW, np.uint64),
        )


@inlined
def _filter(index: Index, search: Search, count: int, start: int, stop: int) -> int:
    """List the runs that the Bloom filter takes for keys: those of one token, then those of two, and so on."""
    tokens = search.tokens
    growing = search.growing
    matches = search.matches
    alive = found = np.uint64(0)
    for first in range(np.uint64(start), np.uint64(stop)):
        growing[alive].state = tokens[first].hash
        growing[alive].first = first
        alive += np.uint64(tokens[first].gap & NO_START == 0)
    length = np.uint64(1)
    while alive and length <= MAX_KEY_CHARACTERS:
        before = alive
        alive = np.uint64(0)
        for at in range(before):
            growing[at].form = form = scramble(growing[at].state)
            prefetch(index.filter, bucket(form, len(index.filter)))
        for at in range(before):
            run = growing[at]
            last = run.first + length
            form = run.form
            gap = tokens[last].gap
            word = index.filter[np.uint64(bucket(form, len(index.filter)))]
            goes_on = (word & bits(form, AS_PREFIX) == bits(form, AS_PREFIX)) | (gap & NOT_IN_KEYS != 0)
            run.is_key = (word & bits(form, AS_KEY) == bits(form, AS_KEY)) & (gap & NO_END == 0)
            run.state = append(run.state, tokens[last])
            run.goes_on = goes_on & (last < np.uint64(count)) & (gap & AFTER_BLANK_LINE == 0)
        for at in range(before):
            state = growing[at].state
            form = growing[at].form
            first = growing[at].first
            is_key = growing[at].is_key
            goes_on = growing[at].goes_on
            matches[found].hash = form
            matches[found].first = first
            matches[found].last = first + length
            growing[alive].state = state
            growing[alive].first = first
            found = found + np.uint64(is_key)
            alive = alive + np.uint64(goes_on)
        length += np.uint64(1)
    return np.int64(found)  # type: ignore[return-value]


@inlined
def compare_letters(index: Index, match: Any, tokens: Array, text: Array) -> None:
    first = signed(match.first)
    last = signed(match.last)
    key = signed(match.key)
    if has_loose_letter(tokens, first, last) | (index.letters[np.uint64(key)] & IS_LOOSE != 0):
        start = signed(tokens[first].first_byte)
        stop = signed(tokens[last - 1].last_byte)
        exact_key = key_with_letters(index, key, text, start, stop)
        match.key = max(key, exact_key)
        match.kind = EXACT if exact_key >= 0 else VARIANT


@inlined
def splits_part_of_name(tokens: Array, first: int, last: int) -> bool:
    """Whether a run goes over a dot or a space and only a short way into katakana, as ホセア would in ホセ・アルセ."""
    head = tokens[np.uint64(first)]
    tail = tokens[np.uint64(last - 1)]
    starts_inside = head.gap & IN_KATAKANA != 0
    ends_inside = tokens[np.uint64(last)].gap & IN_KATAKANA != 0
    for number in range(first + 1, last if starts_inside | ends_inside else 0):
        before = tokens[number - 1].stop
        after = tokens[number].start
        is_short_head = before - head.start < MIN_INSIDE_KATAKANA
        is_short_tail = tail.stop - after < MIN_INSIDE_KATAKANA
        if before < after and ((starts_inside and is_short_head) or (ends_inside and is_short_tail)):
            return True
    return False


@inlined
def inexact_probability(probabilities: Array, match: Any) -> float:
    probability: float = probabilities[np.uint64(match.key)]
    return probability * DOUBTFUL_SHARE if match.kind == WORD_FORM and match.is_doubtful else probability


@routine
def find_keys(index: Index, search: Search, text: Array, count: int, start: int) -> int:
    """Fill `matches` with the keys that begin in the WINDOW from token `start`, shortest first. Return their number.

    Where keys share a form, the match has the first with its letters, or as a VARIANT the first of all.
    """
    tokens = search.tokens
    matches = search.matches
    if not len(index.forms):
        return 0
    possible = _filter(index, search, count, start, min(start + WINDOW, count))
    final = np.uint64(len(index.forms) - 1)
    for at in range(possible):
        prefetch(index.directory, bucket(matches[at].hash, len(index.directory) - 1))
    for at in range(possible):
        matches[at].key = index.directory[np.uint64(bucket(matches[at].hash, len(index.directory) - 1))]
        prefetch(index.forms, matches[at].key)
        prefetch(index.forms, matches[at].key + 3)
    for at in range(possible):
        # The forms are sorted, and a bucket seldom has more than a few.
        near = key = np.uint64(matches[at].key)
        for step in range(4):
            key += np.uint64(index.forms[min(near + np.uint64(step), final)] < matches[at].hash)
        matches[at].key = min(key, final)
    found = 0
    for at in range(possible):
        form = matches[at].hash
        first = matches[at].first
        last = matches[at].last
        key = np.uint64(matches[at].key)
        while index.forms[key] < form and key < final:
            key += np.uint64(1)
        is_short = tokens[last - 1].stop - tokens[first].start < MIN_INSIDE_KATAKANA
        is_accident = is_short & ((tokens[first].gap | tokens[last].gap) & IN_KATAKANA != 0)
        match = matches[found]
        match.first = first
        match.last = last
        match.key = key
        match.kind = EXACT
        match.skipped = 0
        match.skipped_bytes = 0
        found += (index.forms[key] == form) & ~is_accident
        prefetch(index.letters, key)
    kept = 0
    for match in matches[:found]:
        compare_letters(index, match, tokens, text)
        matches[np.uint64(kept)] = match
        kept += not splits_part_of_name(tokens, signed(match.first), signed(match.last))
    return kept


@inlined
def key_as_spelled(index: Index, match: Any, tokens: Array, text: Array) -> int:
    """Of the keys that share a match's form, the one spelled like the text, else the match's own."""
    key = signed(match.key)
    if match.kind != EXACT or not is_shared(index, key):
        return key
    start = tokens[signed(match.first)].first_byte
    stop = tokens[signed(match.last) - 1].last_byte
    return max(key, key_spelled(index, key, text, signed(start), signed(stop)))
