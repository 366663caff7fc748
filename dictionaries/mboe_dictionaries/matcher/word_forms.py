"""Finding the runs of tokens that are a key with a prefix, or with other endings, in stages as `search` does."""

from typing import Any

import numpy as np

from mboe_core.native.hashing import extend, scramble, signed
from mboe_core.native.jit import Array, inlined, routine
from mboe_core.native.random_access import prefetch
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import LOWER, first_unit
from mboe_dictionaries.matcher.hashed_words import ABSENT, value_of
from mboe_dictionaries.matcher.index import AS_KEY, AS_PREFIX, bits, bucket
from mboe_dictionaries.matcher.search import MAX_WORD_FORMS, WINDOW, WORD_FORM, Search
from mboe_dictionaries.matcher.stems import (
    IS_DOUBTFUL,
    MAX_CUTS,
    NEEDS_CAPITAL,
    PART_OF_ONE,
    Affixes,
    Stems,
    are_allowed,
    cut_endings,
    hash_character,
    with_ending,
)
from mboe_dictionaries.matcher.tokens import AFTER_BLANK_LINE, AFTER_SPACE, NO_END, NO_START

# in characters
MAX_PREFIX = 8
MIN_AFTER_PREFIX = 2
MAX_TOKENS = 16  # of a word form


@inlined
def _begin(search: Search, number: int, start: int, prefix: np.uint64, skipped: tuple[int, int], alive: int) -> int:
    """Add a run for each stem of a token. `prefix` is the hash of what is skipped, divided by its shift."""
    place = number - start
    for at in range(place * MAX_CUTS, place * MAX_CUTS + search.cut_counts[place]):
        cut = search.cuts[np.uint64(at)]
        run = search.stems[0, np.uint64(alive)]
        run.state = cut.hash - prefix * cut.shift
        run.endings = cut.ending
        run.first = number
        run.skipped, run.skipped_bytes = skipped
        alive += alive < MAX_WORD_FORMS - 1
    return alive


@routine
def _begin_after_prefixes(
    alphabet: Array, prefixes: Array, search: Search, text: Array, number: int, start: int, alive: int
) -> int:
    token = search.tokens[number]
    hashed = np.uint64(0)
    inverse = np.uint64(1)
    at = signed(token.first_byte)
    skipped = 0
    most = min(token.stop - token.start - MIN_AFTER_PREFIX, MAX_PREFIX)
    while skipped < most:
        point, at = decode(text, at)
        letter_hash, letter_shift, letter_inverse = hash_character(alphabet, point)
        hashed = hashed * letter_shift + letter_hash
        inverse *= letter_inverse
        skipped += 1
        value = value_of(prefixes, hashed)
        if value == ABSENT:
            break
        # A vowel point belongs to the prefix.
        if value != PART_OF_ONE and hash_character(alphabet, decode(text, at)[0])[0]:
            alive = _begin(search, number, start, hashed * inverse, (skipped, at - token.first_byte), alive)
    return alive


@inlined
def _add_match(search: Search, stems: Stems, run: Any, last: int, entry: int, first_form: int, found: int) -> int:
    """Of the keys that one span may be a form of, the most linked is kept. A span's runs come one after another."""
    match = search.matches[found - 1]
    if not (found > first_form and match.first == run.first and match.last == last and match.skipped == run.skipped):
        if found == len(search.matches):
            return found
        match = search.matches[found]
        found = found + 1
        match.first = run.first
        match.last = last
        match.kind = WORD_FORM
        match.links = -1
        match.skipped = run.skipped
        match.skipped_bytes = run.skipped_bytes
    if stems.stem_links[entry] > match.links:
        match.key = stems.stem_keys[entry]
        match.links = stems.stem_links[entry]
        match.is_doubtful = stems.stem_traits[entry] & IS_DOUBTFUL != 0 and not run.skipped
    return found


@inlined
def _entry_of(affixes: Affixes, stems: Stems, run: Any, forbidden: int) -> int:
    """The most linked entry that the run may be a form of, and that lacks the `forbidden` trait; or -1."""
    place = bucket(run.form, len(stems.stem_directory) - 1)
    for at in range(np.uint64(stems.stem_directory[place]), np.uint64(stems.stem_directory[place + 1])):
        if stems.stem_forms[at] == run.form:
            traits = signed(stems.stem_traits[at])
            if not traits & forbidden and are_allowed(affixes, stems.stem_endings[at], run.endings, traits):
                return signed(np.int64(at))
    return -1


@routine
def find_word_forms(
    alphabet: Array, affixes: Affixes, stems: Stems, search: Search, text: Array, window: tuple[int, int], found: int
) -> int:
    """Add to the `found` matches of `find_keys`, and return their new number. A run that is a key is no word form.

    `window` has the first token of the window, and the number of tokens in the text.
    """
    (start, count) = window
    tokens = search.tokens
    first_form = found
    filter = stems.stem_filter
    search.lengths[:] = 0
    for match in search.matches[:found]:
        search.lengths[match.first - start] |= np.uint64(1) << np.uint64(min(match.last - match.first, 63))
    for number in range(start, min(start + WINDOW + MAX_TOKENS, count)):
        place = number - start
        search.cut_counts[place] = cut_endings(
            alphabet, affixes.endings, text, tokens[number], search.cuts, place * MAX_CUTS
        )
    alive = 0
    for number in range(start, min(start + WINDOW, count)):
        if not tokens[number].gap & NO_START:
            alive = _begin(search, number, start, np.uint64(0), (0, 0), alive)
            if len(affixes.prefixes):
                alive = _begin_after_prefixes(alphabet, affixes.prefixes, search, text, number, start, alive)

    for length in range(1, MAX_TOKENS + 1):
        runs = search.stems[(length - 1) % 2, :alive]
        longer = search.stems[length % 2]
        kept = 0
        for run in runs:
            run.form = scramble(run.state)
            prefetch(filter, bucket(run.form, len(filter)))
        for run in runs:
            form = run.form
            last = signed(run.first) + length
            word = filter[np.uint64(bucket(form, len(filter)))]
            is_known = (search.lengths[np.uint64(run.first - start)] >> np.uint64(length) & np.uint64(1)) != 0
            is_key = (word & bits(form, AS_KEY) == bits(form, AS_KEY)) & (tokens[np.uint64(last)].gap & NO_END == 0)
            is_key &= ~is_known | (run.skipped > 0)
            goes_on = (word & bits(form, AS_PREFIX) == bits(form, AS_PREFIX)) & (last < count)
            goes_on &= tokens[np.uint64(last)].gap & AFTER_BLANK_LINE == 0
            runs[np.uint64(kept)] = run
            runs[np.uint64(kept)].is_key = is_key
            runs[np.uint64(kept)].goes_on = goes_on
            kept += is_key | goes_on
            prefetch(stems.stem_directory, bucket(form, len(stems.stem_directory) - 1) * is_key)
        for run in runs[:kept]:
            near = stems.stem_directory[np.uint64(bucket(run.form, len(stems.stem_directory) - 1) * run.is_key)]
            prefetch(stems.stem_forms, near)
            prefetch(stems.stem_endings, near)
            prefetch(stems.stem_traits, near)
        alive = 0
        for run in runs[:kept]:
            last = signed(run.first) + length
            if run.is_key:
                initial = decode(text, tokens[run.first].first_byte + run.skipped_bytes)[0]
                at = _entry_of(affixes, stems, run, NEEDS_CAPITAL if first_unit(alphabet, initial)[0] & LOWER else 0)
                if at >= 0:
                    found = _add_match(search, stems, run, last, at, first_form, found)
            if run.goes_on:
                state = extend(run.state, 32) if tokens[last].gap & AFTER_SPACE else run.state
                place = last - start
                for at in range(place * MAX_CUTS, place * MAX_CUTS + search.cut_counts[place]):
                    cut = search.cuts[np.uint64(at)]
                    longer[np.uint64(alive)] = run
                    grown = longer[np.uint64(alive)]
                    grown.state = state * cut.shift + cut.hash
                    grown.endings = with_ending(run.endings, cut.ending)
                    alive += alive < MAX_WORD_FORMS - 1
        if not alive:
            break
    return found
