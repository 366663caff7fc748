"""A model of how a language spells the lender's words: a stochastic edit distance (Ristad and Yianilos, 1998).

The *source* is a word of the lender, and the *target* is a word of this language. The target is made by a sequence of
*edits*, each of which turns up to two source letters into up to two target letters, and then by an *ending*, which is a
Markov chain of letters. `training/aligning.py` learns all this from titles, so nothing here knows any script.

A *ratio* is the probability of some target letters, divided by their probability if each were drawn by its frequency
alone. Each side's letters are numbered from 1. The number 0 is the edge of a word, or no letter, and the last number
stands for every rare letter.

A word's *sound* is a learned Soundex code: each letter is replaced by the lender's consonant that it mostly spells, or
by one sign for all vowels. The lender's words are indexed by their likely sounds, so that only a few are compared with
each target.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined
from mboe_core.native.utf8 import decode
from mboe_dictionaries.matcher.alphabet import HAS_NEXT, IGNORABLE, POINT_MASK, first_unit, kind_of

LONGEST_WORD = 24  # in letters
LONGEST_ENDING = 7
SHORTEST_STEM = 3
# The ratio of a true spelling grows about fivefold with each letter, so it easily keeps ahead of this.
_FLOOR_GROWTH = 3.0
SOURCE_BITS = 5
SOURCE_LETTERS = 1 << SOURCE_BITS
TARGET_LETTERS = 128
VOWEL = SOURCE_LETTERS - 1  # in a sound
# The edits are one array: [source, source, target] for those with up to one target letter, and then from here on
# [source, target, target].
FIRST_SPLIT = SOURCE_LETTERS * SOURCE_LETTERS * TARGET_LETTERS
EDIT_COUNT = FIRST_SPLIT + SOURCE_LETTERS * TARGET_LETTERS * TARGET_LETTERS


class Transliteration(NamedTuple):
    """The arrays of the model, which are saved under these names."""

    letter_of: Array  # the target letter of each code point. The last entry is for all the higher ones too
    letter_frequency: Array  # [TARGET_LETTERS]
    letter_sound: Array  # [TARGET_LETTERS]: the source consonant that the letter mostly spells, VOWEL, or 0
    edit_ratio: Array  # [EDIT_COUNT]
    # Two Markov chains, each [TARGET_LETTERS * TARGET_LETTERS], with the ratio of a letter after another.
    ending_chain: Array  # of the letters of endings
    word_chain: Array  # of the letters of whole words, which models a name that the lender lacks


@inlined
def fold_word(alphabet: Array, data: Array, start: int, stop: int, out: Array) -> int:
    """Write the code points of `data[start:stop]` as the matcher folds them, and return their number.

    A word of more than LONGEST_WORD gives 0.
    """
    length = 0
    while start < stop:
        point, start = decode(data, start)
        unit, position = first_unit(alphabet, point)
        while kind_of(unit) != IGNORABLE:
            if length == LONGEST_WORD:
                return 0
            out[length] = unit & POINT_MASK
            length += 1
            if not unit & HAS_NEXT:
                break
            position += 1
            unit = alphabet[position]
    return length


@inlined
def merge_at(first_source: int, second_source: int, target: int) -> np.uint64:
    """Return the number of the edit of up to two source letters and up to one target letter. A missing one is 0."""
    return np.uint64((first_source * SOURCE_LETTERS + second_source) * TARGET_LETTERS + target)


@inlined
def split_at(source: int, first_target: int, second_target: int) -> np.uint64:
    """Return the number of the edit of one source letter and two target letters."""
    return np.uint64(FIRST_SPLIT + (source * TARGET_LETTERS + first_target) * TARGET_LETTERS + second_target)


@inlined
def chain_ratio(chain: Array, letters: Array) -> float:
    """Return the ratio of some letters under a Markov chain, which starts and ends at the letter 0."""
    ratio = 1.0
    previous = 0
    for letter in letters:
        ratio *= chain[previous * TARGET_LETTERS + letter]
        previous = signed(letter)
    return float(ratio * chain[previous * TARGET_LETTERS])


@inlined
def ending_ratios(chain: Array, target: Array, out: Array) -> None:
    """Write to `out[j]` the ratio of `target[j:]` as an ending, which is 0 if it cannot be one."""
    out[: len(target)] = 0
    out[len(target)] = chain[0]
    rest = 1.0  # the ratio of what follows the ending's first letter
    following = 0
    for stem in range(len(target) - 1, max(SHORTEST_STEM, len(target) - LONGEST_ENDING) - 1, -1):
        rest *= chain[target[stem] * TARGET_LETTERS + following]
        following = signed(target[stem])
        out[stem] = chain[following] * rest


@inlined
def _fill_row(edits: Array, earlier: int, letter: int, target: Array, grid: Array, row: int) -> float:
    """Fill in a row of the grid, and return its highest ratio. Its source `letter` follows the `earlier` one."""
    deleted = edits[merge_at(0, letter, 0)]
    # These are the cells before the current one: in this row, and one and two back in the row above.
    diagonal = grid[row - 1, 1]
    far_diagonal = 0.0
    best = left = grid[row, 1] = diagonal * deleted
    before = 0
    for column in range(1, len(target) + 1):
        spelled = signed(target[np.uint64(column - 1)])
        above = grid[np.uint64(row - 1), np.uint64(column + 1)]
        ratio = above * deleted + diagonal * edits[merge_at(0, letter, spelled)]
        ratio += grid[np.uint64(row - 2), np.uint64(column)] * edits[merge_at(earlier, letter, spelled)]
        ratio += far_diagonal * edits[split_at(letter, before, spelled)]
        left = ratio + left * edits[merge_at(0, 0, spelled)]
        grid[np.uint64(row), np.uint64(column + 1)] = left
        far_diagonal = diagonal
        diagonal = above
        before = spelled
        best = left if left > best else best
    return float(best)


@inlined
def spelling_ratio(edits: Array, source: Array, target: Array, endings: Array, floor: float, grid: Array) -> float:
    """Return the ratio of the target as a spelling of the source, summed over the alignments by the forward algorithm.

    `endings` has the target's `ending_ratios`. `grid[i + 1, j + 1]` gets the ratio of `target[:j]` as a spelling of
    `source[:i]`. The result is 0 as soon as two rows are wholly under the `floor`, which rises with each letter of the
    source. So most wrong sources take only their first rows.
    """
    grid[1, 1] = 1
    for column in range(len(target)):
        grid[1, column + 2] = grid[1, column + 1] * edits[merge_at(0, 0, signed(target[column]))]
    earlier = 0
    was_over = True
    for row in range(len(source)):
        letter = signed(source[row])
        best = _fill_row(edits, earlier, letter, target, grid, row + 2)
        floor *= _FLOOR_GROWTH
        if best <= floor and not was_over:
            return 0.0
        was_over = best > floor
        earlier = letter
    total = 0.0
    for stem in range(len(target) + 1):
        total += grid[len(source) + 1, stem + 1] * endings[stem]
    return total


def alignment_grid() -> Array:
    """Return scratch space for `spelling_ratio`. Its first row and column stay 0, which spares the tests for edges."""
    return np.zeros((LONGEST_WORD + 2, LONGEST_WORD + 2))


@inlined
def with_sound(sound: np.uint64, letter_sound: int) -> np.uint64:
    """Return a sound with one more letter's. A repeated one, or 0 for a silent letter, changes nothing."""
    if not letter_sound or sound % np.uint64(SOURCE_LETTERS) == np.uint64(letter_sound):
        return sound
    return sound << np.uint64(SOURCE_BITS) | np.uint64(letter_sound)


@inlined
def without_last_vowel(sound: np.uint64) -> np.uint64:
    """Return a sound as it is indexed. A vowel at the end of a word is too often silent, or part of an ending."""
    return sound >> np.uint64(SOURCE_BITS) if sound % np.uint64(SOURCE_LETTERS) == np.uint64(VOWEL) else sound
