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

- A *window* of tokens goes through one stage at a time, and each stage prefetches what the next will read.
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
from mboe_dictionaries.matcher.stems import MAX_SPLITS, SPLIT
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
        ("loose_hash", np.uint64),  # only set while the match is being verified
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
# A run that is still growing. The last two fields are the Bloom filter's answers.
RUN = np.dtype(
    [
        ("state", np.uint64),
        ("loose_hash", np.uint64),
        ("first", np.uint32),
        ("may_be_key", np.uint16),
        ("may_continue", np.uint16),
    ]
)
# A growing run of stems, in the search for word forms.
STEM_RUN = np.dtype(
    [
        ("state", np.uint64),
        ("loose_hash", np.uint64),
        ("endings", np.uint64),  # the numbers of the endings that were cut from its last four tokens, packed
        ("first", np.uint32),
        ("prefix_characters", np.uint8),
        ("prefix_bytes", np.uint8),
        ("may_be_key", np.uint8),
        ("may_continue", np.uint8),
    ]
)


class SearchBuffers(NamedTuple):
    """The scratch arrays of a search. Compiled code allocates nothing, so Python makes these beforehand."""

    tokens: Array  # the TOKEN records of one whole text
    runs: Array  # RUN records: the runs that some key may begin with
    matches: Array  # the MATCH records of one window
    # The rest are for word forms.
    splits: Array  # [tokens that the window's runs may reach, MAX_SPLITS], flattened: each token's stems and endings
    split_counts: Array  # for each of those tokens, how many splits it has
    stem_runs: Array  # [2, MAX_WORD_FORMS]: the runs of the current length, and those of the next
    key_lengths: Array  # for each token of the window, bit `n` is set if a key of `n` tokens starts there

    @classmethod
    def of(cls, longest_bytes: int) -> "SearchBuffers":
        """Allocate the buffers for texts of up to this many bytes."""
        reachable_tokens = WINDOW + MAX_KEY_CHARACTERS + 1
        return cls(
            tokens=token_buffer(longest_bytes),
            runs=np.empty(WINDOW, RUN),
            # Each token of a window may start a key of every length.
            matches=np.empty(WINDOW * MAX_KEY_CHARACTERS + MAX_WORD_FORMS, MATCH),
            splits=np.empty(reachable_tokens * MAX_SPLITS, SPLIT),
            split_counts=np.empty(reachable_tokens, np.int64),
            stem_runs=np.empty((2, MAX_WORD_FORMS), STEM_RUN),
            key_lengths=np.empty(WINDOW, np.uint64),
        )


@inlined
def _list_possible_matches(index: Index, buffers: SearchBuffers, token_count: int, start: int, stop: int) -> int:
    """Fill `buffers.matches` with the runs that the Bloom filter takes for keys, and return their number.

    The runs begin at the tokens from `start` up to `stop`. Those of one token are listed first, then those of two, and
    so on. Only `loose_hash`, `first` and `last` are set, and some of the matches are false positives.
    """
    tokens = buffers.tokens
    runs = buffers.runs
    matches = buffers.matches
    run_count = match_count = np.uint64(0)

    # Start a run at each token where a mention may start.
    for first in range(np.uint64(start), np.uint64(stop)):
        runs[run_count].state = tokens[first].hash
        runs[run_count].first = first
        run_count += np.uint64(tokens[first].flags & NO_START == 0)

    length = np.uint64(1)
    while run_count and length <= MAX_KEY_CHARACTERS:  # `length` is in tokens, and each has a character at least
        previous_count = run_count
        run_count = np.uint64(0)
        # Stage 1: finish each run's hash, and prefetch its word of the filter.
        for i in range(previous_count):
            runs[i].loose_hash = loose_hash = scramble(runs[i].state)
            prefetch(index.filter, bucket(loose_hash, len(index.filter)))
        # Stage 2: ask the filter about each run, and add the next token to the run's state.
        for i in range(previous_count):
            run = runs[i]
            last = run.first + length
            loose_hash = run.loose_hash
            end_flags = tokens[last].flags
            filter_word = index.filter[np.uint64(bucket(loose_hash, len(index.filter)))]
            # A role, AS_PREFIX or AS_KEY, may be in the filter only if both of its `bloom_bits` are set. NOT_IN_KEYS
            # marks a boundary that no key has, as in "Apple™". The filter has no prefix there, so the run continues.
            may_continue = (filter_word & bloom_bits(loose_hash, AS_PREFIX) == bloom_bits(loose_hash, AS_PREFIX)) | (
                end_flags & NOT_IN_KEYS != 0
            )
            run.may_be_key = (filter_word & bloom_bits(loose_hash, AS_KEY) == bloom_bits(loose_hash, AS_KEY)) & (
                end_flags & NO_END == 0
            )
            run.state = append_token(run.state, tokens[last])
            run.may_continue = may_continue & (last < np.uint64(token_count)) & (end_flags & AFTER_BLANK_LINE == 0)
        # Stage 3: list the possible keys, and keep only the runs that may continue.
        for i in range(previous_count):
            state = runs[i].state
            loose_hash = runs[i].loose_hash
            first = runs[i].first
            may_be_key = runs[i].may_be_key
            may_continue = runs[i].may_continue
            matches[match_count].loose_hash = loose_hash
            matches[match_count].first = first
            matches[match_count].last = first + length
            runs[run_count].state = state
            runs[run_count].first = first
            match_count = match_count + np.uint64(may_be_key)
            run_count = run_count + np.uint64(may_continue)
        length += np.uint64(1)
    return np.int64(match_count)  # type: ignore[return-value]


@inlined
def resolve_variant(index: Index, match: Any, tokens: Array, text: Array) -> None:
    """Decide whether a match is EXACT or a VARIANT, and update it in place.

    The match comes as EXACT, with the first key that has its loose hash. If that key or a later one with the same hash
    has the very letters of the text, the match takes it. Otherwise the match keeps its key, and becomes a VARIANT.
    """
    first = signed(match.first)
    last = signed(match.last)
    key = signed(match.key)
    # The loose hash folds some letters together, such as ã and a. If neither the text nor the key (IS_LOOSE) has such a
    # letter, their letters are already known to be equal. `index.letters` has that flag for each key.
    if has_loose_letter(tokens, first, last) | (index.letters[np.uint64(key)] & IS_LOOSE != 0):
        start = signed(tokens[first].first_byte)
        stop = signed(tokens[last - 1].last_byte)
        exact_key = key_with_letters_of(index, key, text, start, stop)
        match.key = max(key, exact_key)  # `exact_key` is -1, or else no less than `key`
        match.kind = EXACT if exact_key >= 0 else VARIANT


@inlined
def splits_part_of_name(tokens: Array, first: int, last: int) -> bool:
    """Return whether a match crosses a dot or a space, and takes only a short piece of the katakana word beyond it.

    For example, the key ホセア (Hosea) must not match in ホセ・アルセ (José Arce).
    """
    head = tokens[np.uint64(first)]
    tail = tokens[np.uint64(last - 1)]
    starts_inside = head.flags & IN_KATAKANA != 0
    ends_inside = tokens[np.uint64(last)].flags & IN_KATAKANA != 0
    # Look at each gap between two tokens. The range is empty if neither end of the match is inside katakana.
    for i in range(first + 1, last if starts_inside | ends_inside else 0):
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
    possible_count = _list_possible_matches(
        index, buffers, token_count, window_start, min(window_start + WINDOW, token_count)
    )

    # `bucket` scales a hash to a bucket's number, keeping the hashes' order. `index.directory` has the first key of
    # each bucket, and one more entry for the end. Start each possible match at its bucket's first key. The two
    # prefetches of `index.forms` cover the four hashes that are read next.
    last_key = np.uint64(len(index.forms) - 1)
    for i in range(possible_count):
        prefetch(index.directory, bucket(matches[i].loose_hash, len(index.directory) - 1))
    for i in range(possible_count):
        matches[i].key = index.directory[np.uint64(bucket(matches[i].loose_hash, len(index.directory) - 1))]
        prefetch(index.forms, matches[i].key)
        prefetch(index.forms, matches[i].key + 3)

    # Move up to four keys towards the wanted hash, without a branch. The hashes are sorted, and a bucket seldom has
    # more than a few.
    for i in range(possible_count):
        bucket_start = key = np.uint64(matches[i].key)
        for step in range(4):
            key += np.uint64(index.forms[min(bucket_start + np.uint64(step), last_key)] < matches[i].loose_hash)
        matches[i].key = min(key, last_key)

    # Finish each search, and drop the Bloom filter's false positives and the short matches inside katakana.
    verified_count = 0
    for i in range(possible_count):
        loose_hash = matches[i].loose_hash
        first = matches[i].first
        last = matches[i].last
        key = np.uint64(matches[i].key)
        while index.forms[key] < loose_hash and key < last_key:
            key += np.uint64(1)
        is_short = tokens[last - 1].stop - tokens[first].start < MIN_INSIDE_KATAKANA
        is_accident = is_short & ((tokens[first].flags | tokens[last].flags) & IN_KATAKANA != 0)
        match = matches[verified_count]
        match.first = first
        match.last = last
        match.key = key
        match.kind = EXACT
        match.prefix_characters = 0
        match.prefix_bytes = 0
        verified_count += (index.forms[key] == loose_hash) & ~is_accident
        prefetch(index.letters, key)

    # Tell exact matches from variants, and drop the matches that split a part of a katakana name.
    match_count = 0
    for match in matches[:verified_count]:
        resolve_variant(index, match, tokens, text)
        matches[np.uint64(match_count)] = match
        match_count += not splits_part_of_name(tokens, signed(match.first), signed(match.last))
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
