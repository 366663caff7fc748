"""Searching a tokenised text for word forms: keys that have a prefix, or other endings than the dictionary knows.

A *key* is a phrase of the dictionary. `stems.py` has an *entry* for each key, under the hash of its words' stems. Each
token of the text has a few *splits* into a stem and an ending, of which the first is the whole token.

A *run* here is a sequence of consecutive tokens, with one split chosen for each. Its `state` is the rolling hash of the
stems, and its `endings` packs the numbers of the endings. A run starts at each split of each token, and again after
each prefix that the token has. While the Bloom filter of the stems says that some entry may begin that way, the run
branches into a longer one for each split of the next token. A run that has an entry's stems, with endings that the
entry allows, becomes a match.

Appending a piece of text turns a rolling hash `h` into `h * multiplier + hash`, modulo 2**64, with that piece's own
*multiplier* and hash. A run's `loose_hash` is its `state` with the bits mixed by `scramble`. It is *loose* because the
`alphabet` folds spelling variants together. `stems.stem_forms` has the loose hash of each entry, and
`stems.stem_directory` [buckets + 1] has the first entry of each bucket of those hashes.

A run covers `tokens[first:last]`. A token's `flags` describe the boundary before it: NO_START and NO_END say that no
mention may start or end there. So `tokens[last]` describes a run's end, and a spare record follows the last token.

As in `search.py`, which describes the records, a window of tokens goes through one stage at a time. To avoid branches,
a record is always written, and then a condition adds 1 or 0 to the length of its list. Indexes are cast to `np.uint64`,
which spares numba its test for a negative index.
"""

from typing import Any

import numpy as np

from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.random_access import prefetch
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import LOWER, first_unit
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of
from mboe_dictionaries.matcher.index import bucket
from mboe_dictionaries.matcher.search import (
    MAX_WORD_FORMS,
    MAY_BE_KEY,
    MAY_CONTINUE,
    WINDOW,
    WORD_FORM,
    Runs,
    SearchBuffers,
    ask_filter,
    runs_in,
)
from mboe_dictionaries.matcher.stems import (
    IS_DOUBTFUL,
    MAX_SPLITS,
    NEEDS_CAPITAL,
    PARTIAL_AFFIX,
    Affixes,
    Stems,
    endings_are_allowed,
    hash_character,
    push_ending,
    split_endings,
)
from mboe_dictionaries.matcher.tokens import (
    AFTER_BLANK_LINE,
    NO_END,
    NO_START,
    after_any_space,
)

MAX_PREFIX = 8  # in characters
MIN_AFTER_PREFIX = 2  # the characters that a token must have after its prefix
MAX_TOKENS = 16  # of a word form
MAX_LENGTH_BIT = 63  # in `key_lengths`, this bit stands for every longer key too


@inlined
def _start_run(
    buffers: SearchBuffers, token_number: int, scaled_prefix: np.uint64, prefix_size: tuple[int, int], run_count: int
) -> int:
    """Append a run of no tokens, which starts at a token, to the first `run_count` runs. Return their new number.

    To leave out a prefix, `prefix_size` is its length in characters and in bytes, and `scaled_prefix` is its hash times
    the inverse of its multiplier. Both are zero otherwise.
    """
    run = buffers.stem_runs[0, np.uint64(run_count)]
    # A stem's multiplier includes its prefix's, so appending the stem subtracts just what the prefix adds to its hash.
    run.state = np.uint64(0) - scaled_prefix
    run.endings = 0
    run.first = token_number
    run.prefix_characters, run.prefix_bytes = prefix_size
    # When the buffer is full, further runs overwrite its last slot, and are lost.
    return run_count + (run_count < MAX_WORD_FORMS - 1)


@routine
def _start_runs_after_prefixes(
    alphabet: Array,
    prefixes: Array,
    buffers: SearchBuffers,
    text: Array,
    token_number: int,
    run_count: int,
) -> int:
    """Append the runs that start after each prefix that a token has, and return the new number of runs.

    `prefixes` is a hash table of the language's prefixes, and of their beginnings. The token is read one character at a
    time, until no prefix begins that way.
    """
    token = buffers.tokens[token_number]
    prefix_hash = np.uint64(0)
    inverse = np.uint64(1)  # of the prefix's multiplier
    offset = signed(token.first_byte)
    prefix_characters = 0
    longest_prefix = min(token.stop - token.start - MIN_AFTER_PREFIX, MAX_PREFIX)
    while prefix_characters < longest_prefix:
        point, offset = decode(text, offset)
        letter_hash, letter_multiplier, letter_inverse = hash_character(alphabet, point)
        prefix_hash = prefix_hash * letter_multiplier + letter_hash
        inverse *= letter_inverse
        prefix_characters += 1
        value = value_of(prefixes, prefix_hash)
        if value == ABSENT:
            break
        if value != PARTIAL_AFFIX:  # a whole prefix, and not just the start of one
            next_point = decode(text, offset)[0]
            # An ignorable character, such as a Hebrew vowel point, has the hash 0. If one comes next, it belongs to the
            # prefix, so the runs start only after it has been read.
            if hash_character(alphabet, next_point)[0]:
                prefix_size = (prefix_characters, offset - token.first_byte)
                run_count = _start_run(buffers, token_number, prefix_hash * inverse, prefix_size, run_count)
    return run_count


@inlined
def _add_match(
    buffers: SearchBuffers, stems: Stems, run: Any, last: int, entry: int, first_word_form: int, match_count: int
) -> int:
    """Record that a run, which ends before token `last`, is a word form of an entry. Return the new number of matches.

    A span gets one match, with the most linked of the keys that it may be a form of. The runs of one span come one
    after another, so only the latest match can have the same span. The word forms among the matches begin at position
    `first_word_form`. If the buffer is full, the match is dropped.
    """
    match = buffers.matches[match_count - 1]  # With no matches yet, this is an unused record, which is not read.
    is_same_span = (
        match_count > first_word_form
        and match.first == run.first
        and match.last == last
        and match.prefix_characters == run.prefix_characters
    )
    if not is_same_span:
        if match_count == len(buffers.matches):
            return match_count
        match = buffers.matches[match_count]
        match_count = match_count + 1
        match.first = run.first
        match.last = last
        match.kind = WORD_FORM
        match.links = -1  # below any entry's, so that the test below sets the key
        match.prefix_characters = run.prefix_characters
        match.prefix_bytes = run.prefix_bytes
    if stems.stem_links[entry] > match.links:
        match.key = stems.stem_keys[entry]
        match.links = stems.stem_links[entry]
        # IS_DOUBTFUL marks a one-word key that stands for a longer title. `needs_context` lowers the link probability
        # of such a key's word forms, except for those that have a prefix.
        match.needs_context = stems.stem_traits[entry] & IS_DOUBTFUL != 0 and not run.prefix_characters
    return match_count


@inlined
def _best_entry(affixes: Affixes, stems: Stems, run: Any, loose_hash: np.uint64, forbidden_traits: int) -> int:
    """Return the most linked entry that has the run's stems, allows its endings and has no forbidden trait, or -1."""
    bucket_number = bucket(loose_hash, len(stems.stem_directory) - 1)
    # Entries with the same hash are sorted with the most linked first.
    for entry in range(
        np.uint64(stems.stem_directory[bucket_number]), np.uint64(stems.stem_directory[bucket_number + 1])
    ):
        if stems.stem_forms[entry] == loose_hash:
            traits = signed(stems.stem_traits[entry])
            if not traits & forbidden_traits and endings_are_allowed(
                affixes, stems.stem_endings[entry], run.endings, traits
            ):
                return signed(np.int64(entry))
    return -1


@routine
def _branch(buffers: SearchBuffers, runs: Array, token_offset: int, longer: Runs) -> int:
    """Extend each STEM_RUN by every split of its next token, into the columns `longer`. Return how many that makes.

    The next token's place in the window is the run's `first` plus `token_offset`. A longer run's `source` has the
    position of its run in the high half, and that of its split in the low half.
    """
    count = 0
    for position, run in enumerate(runs):
        in_window = run.first + token_offset
        state = run.state
        # Each token has MAX_SPLITS slots in `buffers.splits`. To avoid a branch, even the unused ones are tried.
        for i in range(MAX_SPLITS):
            slot = in_window * MAX_SPLITS + i
            split = buffers.splits.records[np.uint64(slot)]
            longer.state[np.uint64(count + i)] = state * split.multiplier + split.hash
            longer.source[np.uint64(count + i)] = position << 32 | slot
        # When the buffer is full, further runs are lost.
        count = min(count + buffers.splits.counts[np.uint64(in_window)], MAX_WORD_FORMS - 1)
    return count


@routine
def _keep_accepted(longer: Runs, count: int) -> int:
    """Move the runs that the Bloom filter has accepted in any role to the front, and return their number."""
    kept_count = np.uint64(0)
    for i in range(count):
        answer = longer.answer[i]
        longer.state[kept_count] = longer.state[i]
        longer.source[kept_count] = longer.source[i]
        longer.answer[kept_count] = answer
        kept_count += np.uint64(answer != 0)
    return signed(kept_count)


@inlined
def _write_run(runs: Array, position: int, shorter: Any, state: np.uint64, endings: np.uint64) -> None:
    """Write a STEM_RUN that starts where `shorter` does."""
    runs[np.uint64(position)] = shorter
    runs[np.uint64(position)].state = state
    runs[np.uint64(position)].endings = endings


@routine
def find_word_forms(
    alphabet: Array,
    affixes: Affixes,
    stems: Stems,
    buffers: SearchBuffers,
    text: Array,
    window: tuple[int, int],
    match_count: int,
) -> int:
    """Append a window's word forms to the `match_count` matches of `find_keys`, and return the new number of matches.

    `find_keys` has already found the keys that stand in the window as they are. Such a span is not read as a word form,
    unless a prefix is taken off it. `window` is the window's first token and the number of tokens in the text.
    """
    window_start, token_count = window
    tokens = buffers.tokens
    first_word_form = match_count

    # Note which spans are keys: for each first token, a bit for each length.
    buffers.key_lengths[:] = 0
    for match in buffers.matches[:match_count]:
        length_bit = np.uint64(min(match.last - match.first, MAX_LENGTH_BIT))
        buffers.key_lengths[match.first - window_start] |= np.uint64(1) << length_bit

    # Split every token that a run from this window may reach.
    reachable = tokens[window_start : min(window_start + WINDOW + MAX_TOKENS, token_count)]
    split_endings(alphabet, affixes.endings, text, reachable, buffers.splits)

    # Start the runs: first with no prefix left out, and then after each prefix.
    run_count = 0
    for token_number in range(window_start, min(window_start + WINDOW, token_count)):
        if not tokens[np.uint64(token_number)].flags & NO_START:
            run_count = _start_run(buffers, token_number, np.uint64(0), (0, 0), run_count)
            if len(affixes.prefixes):
                run_count = _start_runs_after_prefixes(
                    alphabet, affixes.prefixes, buffers, text, token_number, run_count
                )

    longer = runs_in(buffers)
    runs = buffers.stem_runs[0]
    for length in range(1, MAX_TOKENS + 1):
        # Stage 1: extend the runs by a token, and keep those that may be all of an entry's stems, or its first few.
        longer_count = _branch(buffers, runs[:run_count], length - 1 - window_start, longer)
        ask_filter(stems.stem_filter, longer, longer_count)
        longer_count = _keep_accepted(longer, longer_count)

        # Stage 2: list those that may be an entry, and those that may continue. The first two rows of `stem_runs` take
        # turns to hold the runs of this length and those of the next.
        shorter_runs = runs
        runs = buffers.stem_runs[length % 2]
        whole_runs = buffers.stem_runs[2]
        run_count = whole_count = 0
        for i in range(longer_count):
            answer = signed(longer.answer[i])
            source = longer.source[i]
            shorter = shorter_runs[source >> np.uint64(32)]
            endings = push_ending(shorter.endings, buffers.splits.records[np.uint32(source)].ending)
            last = signed(shorter.first) + length
            flags = tokens[np.uint64(last)].flags
            # Test bit `length` of the first token's `key_lengths`.
            is_already_key = signed(buffers.key_lengths[np.uint64(shorter.first - window_start)]) >> length & 1 != 0
            is_new = (not is_already_key) | (shorter.prefix_characters > 0)
            _write_run(whole_runs, whole_count, shorter, longer.state[i], endings)
            whole_count += (answer & MAY_BE_KEY != 0) & (flags & NO_END == 0) & is_new
            _write_run(runs, run_count, shorter, after_any_space(longer.state[i], flags), endings)
            run_count += (answer & MAY_CONTINUE != 0) & (last < token_count) & (flags & AFTER_BLANK_LINE == 0)

        # Stage 3: prefetch the entries of their buckets, and then look them up.
        for run in whole_runs[:whole_count]:
            bucket_start = stems.stem_directory[np.uint64(bucket(scramble(run.state), len(stems.stem_directory) - 1))]
            prefetch(stems.stem_forms, bucket_start)
            prefetch(stems.stem_endings, bucket_start)
            prefetch(stems.stem_traits, bucket_start)
        for run in whole_runs[:whole_count]:
            # A mention that starts in lower case cannot be a form of a key that is always linked with a capital.
            # `first_unit(...)[0]` is the alphabet's code for a character, which has flags such as LOWER.
            first_point = decode(text, tokens[run.first].first_byte + run.prefix_bytes)[0]
            forbidden_traits = NEEDS_CAPITAL if first_unit(alphabet, first_point)[0] & LOWER else 0
            entry = _best_entry(affixes, stems, run, scramble(run.state), forbidden_traits)
            if entry >= 0:
                last = signed(run.first) + length
                match_count = _add_match(buffers, stems, run, last, entry, first_word_form, match_count)
        if not run_count:
            break
    return match_count
