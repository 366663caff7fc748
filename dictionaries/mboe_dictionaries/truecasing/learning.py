"""Learning from a wiki's prose which words have a capital inside a sentence, alone and beside each other."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from mboe_core import arrays
from mboe_core.arrays import room_for
from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.utf8 import find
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

# A word starts at even odds, with the weight of half a sighting, and a pair at its word's, with that of one.
WORD_PRIOR = 0.5
PAIR_PRIOR = 1.0
# A pair is kept if it moves a word's odds by this factor's logarithm, unless the word is this sure of the same answer.
# On SIB-200's training sentences, tables three times the size restore no more.
LEAST_SHIFT = 3 * STEPS // 2
SURE = 3 * STEPS
_CASE_BITS = 4
# The endings are counted of the one word in four that has none of these bits.
_SAMPLED_WORDS = 0b110


@kernel
def _sight(letters: Array, texts: Strings, out: Array) -> int:
    """Write each pair of neighbours as one number: the second word, the first, the first's case, and the second's.

    Some words are written again, in the place of the first, with their ending as the second.
    """
    data = texts.data
    at = texts.offsets[0]
    total = 0
    for doc in range(1, len(texts.offsets)):
        while at < texts.offsets[doc]:
            stop = find(data, 10, at, texts.offsets[doc])
            before = 0
            case_before = NO_CASE
            opens = True
            has_ended = False
            while at < stop:
                start, end, word, case, size, ending = next_word(letters, data, at, stop)
                opens |= has_ended and start > at
                # The start of a sentence would explain one capital.
                case = NO_CASE if opens and case == CAPITALISED else case
                out[total] = (word << WORD_BITS | before) << _CASE_BITS | case_before << 2 | case
                total += case != NO_CASE or case_before != NO_CASE
                out[total] = (ending << WORD_BITS | word) << _CASE_BITS | NO_CASE << 2 | case
                total += (word & _SAMPLED_WORDS == 0) & (size > 3) & (case != NO_CASE)
                has_ended = not size and start < stop and (has_ended or data[start] in SENTENCE_ENDS)
                before = word
                case_before = case
                opens = opens and not size
                at = end
            at = min(stop + 1, texts.offsets[doc])
    return total


@routine
def _steps(capitals: float, uses: float) -> int:
    return min(max(round(STEPS * math.log(capitals / (uses - capitals))), -127), 127)


@routine
def _entry(key: np.uint64, first: int, second: int) -> np.uint64:
    return key << np.uint64(VALUE_BITS) | np.uint64((first & 255) << 8 | second & 255)


@routine
def _shift(words: Array, word: int, counts: Array) -> int:
    capitals = counts[CAPITALISED] + counts[IN_CAPITALS]
    uses = capitals + counts[LOWER_CASE]
    if not uses:
        return 0
    usual = look_up(words, key_of(word, 0))[1]
    if (usual > SURE and capitals == uses) or (usual < -SURE and not capitals):
        return 0
    here = _steps(capitals + PAIR_PRIOR / (1 + math.exp(-usual / STEPS)), uses + PAIR_PRIOR)
    says_nothing = abs(here - usual) < LEAST_SHIFT or min(here, usual) > SURE or max(here, usual) < -SURE
    return 0 if says_nothing else min(max(here - usual, -127), 127)


@kernel
def _count(sightings: Array, words: Array, counts: Array, out: Array) -> int:
    """List the entries of the words of sorted sightings. Once there is a table of `words`, list those of the pairs."""
    total = 0
    ignored = np.uint64(_CASE_BITS if len(words) else _CASE_BITS + WORD_BITS)
    for at, sighting in enumerate(sightings):
        pair = signed(sighting >> np.uint64(_CASE_BITS))
        seen = counts[1]
        word = pair >> WORD_BITS
        before = pair & (1 << WORD_BITS) - 1
        # An ending is for words that the wiki lacks, so a common word counts no more for it than a rare one.
        if word & 1 or (not len(words) and (not at or sightings[at - 1] != sighting)):
            counts[0, signed(sighting) >> 2 & 3] += 1
            seen[signed(sighting) & 3] += 1
        if at + 1 < len(sightings) and sightings[at + 1] >> ignored == sighting >> ignored:
            continue
        uses = seen[LOWER_CASE] + seen[CAPITALISED] + seen[IN_CAPITALS]
        if len(words):
            first = _shift(words, before, counts[0])
            second = _shift(words, word, seen)
            out[total] = _entry(key_of(word, before), first, second)
            total += first != 0 or second != 0
        elif uses:
            odds = _steps(uses - seen[LOWER_CASE] + WORD_PRIOR / 2, uses + WORD_PRIOR)
            out[total] = _entry(key_of(word, 0), odds, signed(seen[IN_CAPITALS] > seen[CAPITALISED]))
            total += 1
        for case in range(4):
            counts[0, case] = counts[1, case] = 0
    return total


def sightings_in(letters: Array, texts: pa.ChunkedArray) -> Array:
    packed = strings.from_arrow(texts)
    out = room_for(2 * len(packed.data) + 2, np.uint64)
    return out[: _sight(letters, packed, out)]


def learn_casing(letters: Array, sightings: Iterable[Array], scratch: Path) -> Casing:
    pairs = arrays.spill(scratch, ({"sightings": part} for part in sightings), {"sightings": np.uint64})["sightings"]
    pairs.sort()
    tables = [np.empty(0, np.uint64)]
    for _ in ("words", "pairs"):
        # Only the pages that are written take memory.
        out = np.empty(len(pairs) + 1, np.uint64)
        tables.append(as_table(out[: _count(pairs, tables[-1], np.zeros((2, 4), np.int64), out)]))
    (scratch / "sightings").unlink()
    return Casing(letters, *tables[1:])
