"""Searching a tokenised text for the keys of the index.

A *run* is a sequence of consecutive tokens, `tokens[first:last]`. Every token starts a run, which grows by one token at
a time for as long as the index's Bloom filter says that some key may begin that way. A run that the filter takes for a
whole key is then verified among the index's sorted hashes, and becomes a *match*.

Runs are compared by their *loose hash*, which spelling variants share ("São Paulo" and "Sao Paulo"). Its running value
is a *state*. Keys are numbered in the order of that hash, which the index stores as `forms`, so the keys that share one
are neighbours. A token's `flags` describe the boundary before it, so `tokens[last].flags` describes a run's end.
Its `start` and `stop` count characters, and its `first_byte` and `last_byte` (which is exclusive) count bytes.

Written plainly, the search would spend nearly all its time on cache misses and mispredicted branches. Three devices
here avoid them:

- A *window* of tokens goes through one stage at a time. A stage is a short loop over columns, so the processor overlaps
  its cache misses, and LLVM can use SIMD instructions.
- Lists are filtered without a branch. Each entry is always written, and the list's length then grows by 1 or 0, as in
  `count += passes`. Conditions are joined with `&` and `|` for the same reason.
- Indexes are cast to `np.uint64`, which spares numba its test for a negative index. `signed` casts to int64.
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
    bloom_bits,
    bucket,
    key_spelled_like,
    key_with_letters_of,
    next_key_shares_hash,
)
from mboe_dictionaries.matcher.stems import MAX_SPLITS, Splits
from mboe_dictionaries.matcher.tokens import (
    AFTER_BLANK_LINE,
    IN_KATAKANA,
    NO_END,
    NO_START,
    NOT_IN_KEYS,
    append_token,
    has_loose_letter,
    token_buffer,
)

WINDOW = 256  # in tokens
# The most word forms in a window, and the most runs that may become one. It is small enough that the position of every
# match fits in the int16 `next_shorter`.
MAX_WORD_FORMS = 16 * WINDOW

# The kinds of match.
EXACT = 0  # the text has the key's letters
VARIANT = 1  # the text is a spelling variant of the key, such as one without its accents
WORD_FORM = 2  # the text is the key with a prefix or other endings (see `word_forms.py`)

# A one-word key that stands for a longer title has that sense from its context, as "лесная" did for Лесная соня. The
# word forms of such a key get this share of their link probability.
CONTEXT_DEPENDENT_SHARE = 0.05
# A shorter key inside a run of katakana is nearly always an accident, like イラン in ハイランド.
MIN_INSIDE_KATAKANA = 4

# A match of `tokens[first:last]` with a key.
MATCH = np.dtype(
    [
        ("first", np.uint32),
        ("last", np.uint32),
        ("key", np.uint32),
        ("kind", np.uint8),
        ("prefix_characters", np.uint8),  # the length of a word form's prefix, which is no part of the mention
        ("prefix_bytes", np.uint8),
        ("needs_context", np.bool_),  # of a word form: whether CONTEXT_DEPENDENT_SHARE applies
        ("links", np.int32),  # of a word form: how often its key is linked
        # `detection.py` fills the rest when it chooses among the matches.
        ("next_shorter", np.int16),  # the position of the next shorter match with the same first token, or -1
        ("has_candidate", np.uint16),
        ("probability", np.float64),  # the link probability
    ]
)
# A growing run of stems, in the search for word forms.
STEM_RUN = np.dtype(
    [
        ("state", np.uint64),
        ("endings", np.uint64),  # the numbers of the endings that were cut from its last four tokens, packed
        ("first", np.uint32),
        ("prefix_characters", np.uint16),
        ("prefix_bytes", np.uint16),
    ]
)
# The Bloom filter's answers about a run, as flags.
MAY_BE_KEY = 1
MAY_CONTINUE = 2  # the run may be the first few tokens of a key


class Runs(NamedTuple):
    """The runs of one length, as columns of uint64."""

    state: Array
    source: Array  # what the run was made from. In the search for keys, this is its first token
    loose_hash: Array
    answer: Array  # of the Bloom filter


class Possible(NamedTuple):
    """The runs that the Bloom filter takes for keys, as columns of uint64."""

    loose_hash: Array
    first: Array
    last: Array
    key: Array


class SearchBuffers(NamedTuple):
    """The scratch arrays of a search. Compiled code allocates nothing, so Python makes these beforehand."""

    tokens: Array  # the TOKEN records of one whole text
    runs: Array  # [4, MAX_WORD_FORMS + MAX_SPLITS]: the columns of `Runs`
    possible: Array  # [4, matches]: the columns of `Possible`
    matches: Array  # the MATCH records of one window
    # The rest are for word forms.
    splits: Splits  # the stems and endings of each token that the window's runs may reach
    stem_runs: Array  # [3, MAX_WORD_FORMS]: the runs of this length, those of the next, and those that may be whole
    key_lengths: Array  # for each token of the window, bit `n` is set if a key of `n` tokens starts there

    @classmethod
    def of(cls, longest_bytes: int) -> "SearchBuffers":
        """Allocate the buffers for texts of up to this many bytes."""
        reachable_tokens = WINDOW + MAX_KEY_CHARACTERS + 1
        # Each token of a window may start a key of every length.
        most_matches = WINDOW * MAX_KEY_CHARACTERS + MAX_WORD_FORMS
        return cls(
            tokens=token_buffer(longest_bytes),
            runs=np.empty((len(Runs._fields), MAX_WORD_FORMS + MAX_SPLITS), np.uint64),
            possible=np.empty((len(Possible._fields), most_matches), np.uint64),
            matches=np.empty(most_matches, MATCH),
            splits=Splits.with_room(reachable_tokens),
            stem_runs=np.empty((3, MAX_WORD_FORMS), STEM_RUN),
            key_lengths=np.empty(WINDOW, np.uint64),
        )


@inlined
def runs_in(buffers: SearchBuffers) -> Runs:
    return Runs(buffers.runs[0], buffers.runs[1], buffers.runs[2], buffers.runs[3])


@routine
def ask_filter(bloom_filter: Array, runs: Runs, count: int) -> None:
    """Give the first `count` runs their `loose_hash` and the filter's `answer`, from their `state`."""
    for i in range(count):
        runs.loose_hash[i] = scramble(runs.state[i])
    for i in range(count):
        runs.answer[i] = bloom_filter[np.uint64(bucket(runs.loose_hash[i], len(bloom_filter)))]
    # A role may be in the filter only if the hash's word has both of that role's bits.
    for i in range(count):
        key_bits = bloom_bits(runs.loose_hash[i], AS_KEY)
        prefix_bits = bloom_bits(runs.loose_hash[i], AS_PREFIX)
        word = runs.answer[i]
        runs.answer[i] = MAY_BE_KEY * (word & key_bits == key_bits) | MAY_CONTINUE * (word & prefix_bits == prefix_bits)


@inlined
def _list_possible_matches(
    index: Index, buffers: SearchBuffers, possible: Possible, token_count: int, start: int
) -> int:
    """Fill `possible` with the runs that the Bloom filter takes for keys, and return their number.

    The runs begin in the window at the token `start`. Those of one token are listed first, then those of two, and so
    on. `key` is not set, and some of the runs are false positives.
    """
    tokens = buffers.tokens
    runs = runs_in(buffers)
    run_count = possible_count = np.uint64(0)

    # Start a run at each token where a mention may start.
    for first in range(np.uint64(start), np.uint64(min(start + WINDOW, token_count))):
        runs.state[run_count] = tokens[first].hash
        runs.source[run_count] = first
        run_count += np.uint64(tokens[first].flags & NO_START == 0)

    length = np.uint64(1)
    while run_count and length <= MAX_KEY_CHARACTERS:  # `length` is in tokens, and each has a character at least
        previous_count = signed(run_count)
        run_count = np.uint64(0)
        ask_filter(index.filter, runs, previous_count)
        for i in range(previous_count):
            first = runs.source[i]
            answer = signed(runs.answer[i])
            following = tokens[first + length]
            flags = following.flags
            possible.loose_hash[possible_count] = runs.loose_hash[i]
            possible.first[possible_count] = first
            possible.last[possible_count] = first + length
            possible_count += np.uint64((answer & MAY_BE_KEY != 0) & (flags & NO_END == 0))
            # NOT_IN_KEYS marks a boundary that no key has, as in "Apple™". The filter has no prefix there.
            may_continue = (answer & MAY_CONTINUE != 0) | (flags & NOT_IN_KEYS != 0)
            can_continue = (first + length < np.uint64(token_count)) & (flags & AFTER_BLANK_LINE == 0)
            runs.state[run_count] = append_token(runs.state[i], following)
            runs.source[run_count] = first
            run_count += np.uint64(may_continue & can_continue)
        length += np.uint64(1)
    return signed(possible_count)


@routine
def _seek_keys(index: Index, possible: Possible, count: int) -> None:
    """Give each possible match a `key` that is at or just before the first with its hash, if there is such a key."""
    # `bucket` scales a hash to a bucket's number, keeping the hashes' order. `index.directory` has the first key of
    # each bucket, and one more entry for the end.
    for i in range(count):
        possible.key[i] = index.directory[np.uint64(bucket(possible.loose_hash[i], len(index.directory) - 1))]
        # These two cover the four hashes that are read next.
        prefetch(index.forms, possible.key[i])
        prefetch(index.forms, signed(possible.key[i]) + 3)
    # Move up to four keys towards the wanted hash. The hashes are sorted, and a bucket seldom has more than a few.
    last_key = np.uint64(len(index.forms) - 1)
    for i in range(count):
        bucket_start = key = possible.key[i]
        for step in range(4):
            key += np.uint64(index.forms[min(bucket_start + np.uint64(step), last_key)] < possible.loose_hash[i])
        possible.key[i] = min(key, last_key)
        prefetch(index.letters, key)


@inlined
def resolve_variant(index: Index, match: Any, tokens: Array, text: Array, is_key: bool) -> None:
    """Decide whether a match is EXACT or a VARIANT, and update it in place. Do nothing unless it `is_key`.

    The match comes as EXACT, with the first key that has its loose hash. If that key or a later one with the same hash
    has the very letters of the text, the match takes it. Otherwise the match keeps its key, and becomes a VARIANT.
    """
    first = signed(match.first)
    last = signed(match.last)
    key = signed(match.key)
    # The loose hash folds some letters together, such as ã and a. If neither the text nor the key (IS_LOOSE) has such a
    # letter, their letters are already known to be equal. `index.letters` has that flag for each key.
    if is_key & (has_loose_letter(tokens, first, last) | (index.letters[np.uint64(key)] & IS_LOOSE != 0)):
        start = signed(tokens[first].first_byte)
        stop = signed(tokens[last - 1].last_byte)
        exact_key = key_with_letters_of(index, key, text, start, stop)
        match.key = max(key, exact_key)  # `exact_key` is -1, or else no less than `key`
        match.kind = EXACT if exact_key >= 0 else VARIANT


@inlined
def is_katakana_accident(tokens: Array, first: int, last: int) -> bool:
    """Return whether a match takes only a short piece of a katakana word, alone or beyond a dot or a space.

    For example, the key ホセア (Hosea) must not match in ホセ・アルセ (José Arce).
    """
    head = tokens[np.uint64(first)]
    tail = tokens[np.uint64(last - 1)]
    starts_inside = head.flags & IN_KATAKANA != 0
    ends_inside = tokens[np.uint64(last)].flags & IN_KATAKANA != 0
    if not (starts_inside | ends_inside):
        return False
    if tail.stop - head.start < MIN_INSIDE_KATAKANA:
        return True
    # Look at each gap between two tokens.
    for i in range(first + 1, last):
        gap_start = tokens[i - 1].stop
        gap_stop = tokens[i].start
        is_short_head = gap_start - head.start < MIN_INSIDE_KATAKANA
        is_short_tail = tail.stop - gap_stop < MIN_INSIDE_KATAKANA
        if gap_start < gap_stop and ((starts_inside and is_short_head) or (ends_inside and is_short_tail)):
            return True
    return False


@inlined
def inexact_probability(probabilities: Array, match: Any) -> float:
    """Return the link probability of a variant or a word form. `probabilities` has each key's, for inexact matches."""
    probability: float = probabilities[np.uint64(match.key)]
    if match.kind == WORD_FORM and match.needs_context:
        return probability * CONTEXT_DEPENDENT_SHARE
    return probability


@routine
def find_keys(index: Index, buffers: SearchBuffers, text: Array, token_count: int, window_start: int) -> int:
    """Fill `buffers.matches` with the keys that begin in the window at token `window_start`, and return their number.

    `buffers.tokens` holds the tokens of the UTF-8 `text`. Matches with fewer tokens come first. Where several keys
    share a loose hash, a match has the first one with the text's letters. If there is none, it is a VARIANT of the
    first key.
    """
    tokens = buffers.tokens
    matches = buffers.matches
    if not len(index.forms):  # the index has no keys
        return 0
    possible = Possible(buffers.possible[0], buffers.possible[1], buffers.possible[2], buffers.possible[3])
    possible_count = _list_possible_matches(index, buffers, possible, token_count, window_start)
    _seek_keys(index, possible, possible_count)

    # Finish each search, and drop the Bloom filter's false positives.
    match_count = 0
    for i in range(possible_count):
        key = possible.key[i]
        while index.forms[key] < possible.loose_hash[i] and key < np.uint64(len(index.forms) - 1):
            key += np.uint64(1)
        match = matches[np.uint64(match_count)]
        match.first = possible.first[i]
        match.last = possible.last[i]
        match.key = key
        match.kind = EXACT
        match.prefix_characters = 0
        match.prefix_bytes = 0
        is_key = index.forms[key] == possible.loose_hash[i]
        resolve_variant(index, match, tokens, text, is_key)
        match_count += is_key & (not is_katakana_accident(tokens, signed(match.first), signed(match.last)))
    return match_count


@inlined
def key_as_spelled(index: Index, match: Any, tokens: Array, text: Array) -> int:
    """Return the key that is spelled just like a match's text, among those that share its loose hash.

    Several keys may have an EXACT match's letters, and differ in spaces and punctuation. Here those must agree too.
    If there is no such key, or if the match is not EXACT, return the match's own key.
    """
    key = signed(match.key)
    if match.kind != EXACT or not next_key_shares_hash(index, key):
        return key
    start = tokens[signed(match.first)].first_byte
    stop = tokens[signed(match.last) - 1].last_byte
    # The look-up gives -1, or else a key that is no less than `key`.
    return max(key, key_spelled_like(index, key, text, signed(start), signed(stop)))
