"""Learning a truecasing model from a wiki's prose: which words have a capital inside a sentence.

The model is a unigram table with bigram corrections. The table of *words* has each word's log odds of a capital. It
also has those of three-letter *endings*, for words that the wiki lacks. The table of *pairs* has the *shifts* that two
neighbours add to each other's log odds, as in "New York". Log odds are signed bytes, in units of 1 / STEPS of a nat.
`case_tables.py` describes the tables and the tokeniser. A word is known by its hash, which is odd. An ending's is even.
`look_up` returns whether a table has a key, and the key's two values, or zeros. For a word, whose key is
`key_of(word, 0)`, they are its log odds and whether it is an acronym. For a pair, they are the two words' shifts.

Learning sorts and then counts *observations*. Each is a pair of neighbours, packed into 64 bits from the top down:

    the second word (30 bits) | the first word (30) | the first's case (2) | the second's case (2)

The first word is 0 at the start of a line. An observation of an ending has the ending in the place of the second word,
and the word that it ends in the place of the first.
"""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core import arrays
from mboe_core.arrays import scratch_array
from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import LINE_FEED, find
from mboe_dictionaries.truecasing.case_tables import (
    CAPITALISED,
    IN_CAPITALS,
    LOWER_CASE,
    NO_CASE,
    SENTENCE_ENDS,
    STEPS,
    VALUE_BITS,
    WORD_BITS,
    Casing,
    as_table,
    key_of,
    look_up,
    next_word,
)

# The weights of the priors, in observations. A word's prior is even odds, and a pair's is the odds of the word alone.
WORD_PRIOR = 0.5
PAIR_PRIOR = 1.0
# A pair is kept if it shifts a word's log odds by at least MIN_SHIFT, unless they are beyond SURE, on the same side,
# both with it and without it. On SIB-200's training sentences, tables three times the size restore no more.
MIN_SHIFT = 3 * STEPS // 2
SURE = 3 * STEPS
_MAX_LOG_ODDS = 127  # the most that a signed byte holds
_CASE_BITS = 4  # of an observation, for its two cases
# Endings are counted for one word in four: those whose hash has none of these bits.
_ENDING_SAMPLE_MASK = 0b110
_ENDING_LETTERS = 3


@kernel
def _observe(letters: Array, texts: Strings, out: Array) -> int:
    """Write the observations of pairs and of endings in the texts to `out`, and return their number.

    `letters` is the model's table of characters. `next_word` skips white space, and reads a word or a sign from byte
    `start` to `end`. Both are `line_end` if none is left. `word` and `ending` are hashes. `letter_count` is 0 for a
    sign or a number, and -1 for a word in a script without case.

    To avoid branches, an observation is always written, and a condition then adds 1 or 0 to `total`.
    """
    data = texts.data
    offset = texts.offsets[0]
    total = 0
    for doc in range(1, len(texts.offsets)):
        while offset < texts.offsets[doc]:
            line_end = find(data, LINE_FEED, offset, texts.offsets[doc])
            previous_word = 0
            previous_case = NO_CASE
            opens_sentence = True
            after_full_stop = False  # whether one of SENTENCE_ENDS has come since the last letter
            while offset < line_end:
                start, end, word, case, letter_count, ending = next_word(letters, data, offset, line_end)
                follows_space = start > offset
                opens_sentence |= after_full_stop and follows_space
                # Any word has a capital at the start of a sentence, so such a capital is not counted.
                case = NO_CASE if opens_sentence and case == CAPITALISED else case

                # The pair, which is kept if either word has a case.
                out[total] = (word << WORD_BITS | previous_word) << _CASE_BITS | previous_case << 2 | case
                total += case != NO_CASE or previous_case != NO_CASE
                # The ending, which is kept for a sample of the words that are longer than an ending.
                out[total] = (ending << WORD_BITS | word) << _CASE_BITS | NO_CASE << 2 | case
                total += (word & _ENDING_SAMPLE_MASK == 0) & (letter_count > _ENDING_LETTERS) & (case != NO_CASE)

                # `after_full_stop` and `opens_sentence` last through signs and numbers, and a word clears both.
                after_full_stop = (
                    not letter_count and start < line_end and (after_full_stop or data[start] in SENTENCE_ENDS)
                )
                previous_word = word
                previous_case = case
                opens_sentence = opens_sentence and not letter_count
                offset = end
            offset = min(line_end + 1, texts.offsets[doc])
    return total


@routine
def _log_odds(capitals: float, uses: float) -> int:
    """Return the log odds of `capitals` in `uses`, in steps, clipped to fit a signed byte."""
    steps = round(STEPS * math.log(capitals / (uses - capitals)))
    return min(max(steps, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)


@routine
def _entry(key: np.uint64, first: int, second: int) -> np.uint64:
    """Pack a 48-bit key and two signed bytes into an entry of a table."""
    return key << np.uint64(VALUE_BITS) | np.uint64((first & 255) << 8 | second & 255)


@routine
def _shift(word_table: Array, word: int, counts: Array) -> int:
    """Return what one pair adds to the log odds of one of its words, or 0 if that is not worth keeping.

    `counts` has how often the word had each case in this pair.
    """
    capitals = counts[CAPITALISED] + counts[IN_CAPITALS]
    uses = capitals + counts[LOWER_CASE]
    if not uses:
        return 0
    _, alone, _ = look_up(word_table, key_of(word, 0))  # the word's log odds without the pair
    # The pair only confirms what is already sure.
    if (alone > SURE and capitals == uses) or (alone < -SURE and not capitals):
        return 0
    # Smooth the pair's counts towards the word's own probability of a capital, which is the sigmoid of `alone`.
    prior_capitals = PAIR_PRIOR / (1 + math.exp(-alone / STEPS))
    in_pair = _log_odds(capitals + prior_capitals, uses + PAIR_PRIOR)
    is_sure_either_way = min(in_pair, alone) > SURE or max(in_pair, alone) < -SURE
    if abs(in_pair - alone) < MIN_SHIFT or is_sure_either_way:
        return 0
    return min(max(in_pair - alone, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)


@kernel
def _list_entries(observations: Array, word_table: Array, counts: Array, out: Array) -> int:
    """Count sorted observations, write the entries of a table to `out`, and return their number.

    If `word_table` is empty, they are the entries of words and endings. Otherwise they are those of pairs. `counts` is
    [2, 4] and starts as zeros. It counts each case of the first word and of the second, in the current group.
    """
    total = 0
    is_for_pairs = len(word_table) > 0
    # Observations are in one group if they agree above these low bits: in both words, or only in the second.
    ignored_bits = np.uint64(_CASE_BITS if is_for_pairs else _CASE_BITS + WORD_BITS)
    for i, observation in enumerate(observations):
        pair = signed(observation >> np.uint64(_CASE_BITS))
        word_counts = counts[1]
        word = pair >> WORD_BITS
        previous_word = pair & ((1 << WORD_BITS) - 1)
        # An ending is for words that the wiki lacks, so a common word counts no more for it than a rare one: repeats
        # of an observation are skipped. The table of pairs has no endings.
        is_ending = word & 1 == 0
        if not is_ending or (not is_for_pairs and (i == 0 or observations[i - 1] != observation)):
            counts[0, signed(observation) >> 2 & 3] += 1  # the first word's case
            word_counts[signed(observation) & 3] += 1  # the second word's case
        if i + 1 < len(observations) and observations[i + 1] >> ignored_bits == observation >> ignored_bits:
            continue

        # This is the last observation of its group.
        uses = word_counts[LOWER_CASE] + word_counts[CAPITALISED] + word_counts[IN_CAPITALS]
        if is_for_pairs:
            first_shift = _shift(word_table, previous_word, counts[0])
            second_shift = _shift(word_table, word, word_counts)
            out[total] = _entry(key_of(word, previous_word), first_shift, second_shift)
            total += first_shift != 0 or second_shift != 0  # otherwise the next entry overwrites this one
        elif uses:
            log_odds = _log_odds(uses - word_counts[LOWER_CASE] + WORD_PRIOR / 2, uses + WORD_PRIOR)
            is_acronym = word_counts[IN_CAPITALS] > word_counts[CAPITALISED]
            out[total] = _entry(key_of(word, 0), log_odds, signed(is_acronym))
            total += 1
        for case in range(4):
            counts[0, case] = counts[1, case] = 0
    return total


def case_observations(letters: Array, texts: pa.ChunkedArray) -> Array:
    """Return the observations in a batch of texts, for `learn_casing`. `letters` comes from `letter_table`."""
    packed = strings.from_arrow(texts)
    # A word has at least one byte, and gives at most two observations.
    out = scratch_array(2 * len(packed.data) + 2, np.uint64)  # like `np.empty`, but it may reuse a pooled buffer
    return out[: _observe(letters, packed, out)]


def _count_into_table(observations: Array, word_table: Array) -> Array:
    """Return the table of words if `word_table` is empty, and otherwise the table of pairs."""
    # This is room for the worst case, but only the pages that are written take memory.
    entries = np.empty(len(observations) + 1, np.uint64)
    entry_count = _list_entries(observations, word_table, np.zeros((2, 4), np.int64), entries)
    return as_table(entries[:entry_count])  # laid out as the hash table that `look_up` searches


def learn_casing(letters: Array, batches: Iterable[Array], scratch: Path) -> Casing:
    """Learn the model from batches of observations, which are joined and sorted in a file in the folder `scratch`."""
    name = "sightings"  # `spill` joins named columns, each in a file of that name, and maps the files
    observations = arrays.spill(scratch, ({name: batch} for batch in batches), {name: np.uint64})[name]
    observations.sort()
    word_table = _count_into_table(observations, word_table=np.empty(0, np.uint64))
    pair_table = _count_into_table(observations, word_table)
    (scratch / name).unlink()
    return Casing(letters, word_table, pair_table)
