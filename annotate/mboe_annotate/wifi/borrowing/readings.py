"""Read one word of a text as words of the lender: as itself, as a translation, or as a transliteration.

This is a noisy channel. A *reading* is a word of the lender, and its weight is that word's frequency times the ratio of
the text's word as its spelling. The readings compete with each other, and with two other hypotheses: that the word is a
common one of this language, and that it is unknown. `transliteration.py` explains ratios and sounds.
"""

import math
from typing import NamedTuple

import numpy as np

from mboe_annotate.wifi.borrowing.loan import SAME_WORD, Loan, rows_of
from mboe_annotate.wifi.borrowing.transliteration import (
    LONGEST_WORD,
    SHORTEST_STEM,
    alignment_grid,
    chain_ratio,
    ending_ratios,
    spelling_ratio,
    with_sound,
    without_last_vowel,
)
from mboe_annotate.wifi.counts import LEFT, WORD_IN_LOWER_CASE, count_of
from mboe_annotate.wifi.settings import BORROWING
from mboe_core.native.hashing import extend, scramble
from mboe_core.native.jit import Array, inlined

MOST_READINGS = 8  # of a word
# A word is marked as a name by katakana, or by a capital inside a sentence. Nothing marks one in a caseless script.
# INITIALS are marked too, but they are not spelled by their sound: VPN is no way to write UPN.
LOWER_CASE, UNMARKED, MARKED, INITIALS = range(4)

# These bounds only save time. An ending, and the start of a stem, must have these ratios.
_MIN_ENDING_RATIO = 0.001
_MIN_STEM_RATIO = 0.1
_MIN_RATIO = 10.0  # of a whole transliteration
# A lender's word is not compared if it would stay under this posterior, even with each letter spelled this surely.
_MIN_POSTERIOR = 0.03
_BEST_PROBABILITIES = 0.7 ** np.arange(LONGEST_WORD + 1)
_SECOND_READING = 0.3  # a reading may be this much further behind the best, since the next word may decide
_HIGHEST_FREQUENCY = 0.003  # few of the lender's words have more, and those are known by their translations

# A reading of one word, or of several words that may begin a name.
READING = np.dtype(
    [
        ("state", np.uint64),  # the lender's word, or a hash of its words
        ("posterior", np.float32),  # the probability of the reading, if each word is taken alone
        ("lift", np.float32),  # how much likelier the text's words make the lender's than they are by chance
        ("cost", np.float32),  # the highest -log P(text's word | lender's word)
        ("common_uses", np.float32),  # the fewest times that this wiki has one of the text's words in lower case
        ("is_translated", np.bool_),
    ],
    align=True,
)


class Word(NamedTuple):
    """Scratch space for the word that is being read. The last four have an entry for each length of its stem."""

    points: Array  # its folded code points
    letters: Array
    grid: Array
    hashes: Array
    sounds: Array
    by_frequency: Array  # the stem's probability, if each letter were drawn by its frequency
    endings: Array  # the ratio of the rest as an ending

    @classmethod
    def empty(cls) -> "Word":
        stems = LONGEST_WORD + 1
        return cls(
            points=np.empty(LONGEST_WORD, np.int32),
            letters=np.empty(LONGEST_WORD, np.uint8),
            grid=alignment_grid(),
            hashes=np.zeros(stems, np.uint64),
            sounds=np.zeros(stems, np.uint64),
            by_frequency=np.ones(stems),
            endings=np.empty(stems),
        )


@inlined
def _add_reading(loan: Loan, source: int, ratio: float, is_translated: bool, out: Array, count: int) -> int:
    """Insert a reading in order, and return the new count. For now `posterior` has its weight, and `lift` its ratio."""
    weight = ratio * loan.word_frequency[source]
    place = count
    for row in range(count):
        if out[row].state == source:
            place = row
    if weight <= (out[place].posterior if place < count else 0):
        return count
    count = min(max(count, place + 1), MOST_READINGS)
    while place and out[place - 1].posterior < weight:
        out[place] = out[place - 1]
        place -= 1
    out[place].state = source
    out[place].posterior = weight
    out[place].lift = ratio
    out[place].is_translated = is_translated
    return count


@inlined
def _list_known_spellings(loan: Loan, word: Word, length: int, out: Array) -> int:
    """Write the readings of a word that is a known spelling, with or without an ending. Return their number."""
    spellings = loan.spellings
    count = 0
    for stem in range(1, length + 1):
        if word.endings[stem] >= _MIN_ENDING_RATIO:
            for row in rows_of(spellings.keys, word.hashes[stem]):
                ratio = spellings.probability[row] * word.endings[stem] / word.by_frequency[stem]
                count = _add_reading(loan, spellings.word[row], ratio, spellings.origin[row] != SAME_WORD, out, count)
    return count


@inlined
def _add_transliterations(loan: Loan, word: Word, length: int, rivals: float, out: Array, count: int) -> int:
    """Add the readings that have the sound of a word's stem, and return the new count.

    `rivals` is the weight of the hypotheses that the word is none of the lender's.
    """
    target = word.letters[:length]
    sound = np.uint64(0)
    for stem in range(1, length + 1):
        sound = with_sound(sound, loan.model.letter_sound[target[stem - 1]])
        word.sounds[stem] = without_last_vowel(sound)
    best_ratio = 0.0  # the most that a stem with the current sound could give
    # The longest stem comes first, since a good reading of it rules out most others.
    for stem in range(length, SHORTEST_STEM - 1, -1):
        best_ratio = max(best_ratio, _BEST_PROBABILITIES[stem] * word.endings[stem] / word.by_frequency[stem])
        if stem > SHORTEST_STEM and word.sounds[stem - 1] == word.sounds[stem]:
            continue
        if best_ratio * _HIGHEST_FREQUENCY >= _MIN_POSTERIOR * rivals:
            for row in rows_of(loan.sounds.keys, word.sounds[stem]):
                best_rival = max(rivals, out[0].posterior * _SECOND_READING if count else 0)
                if best_ratio * loan.sounds.frequency[row] < _MIN_POSTERIOR * best_rival:
                    break
                letters = loan.sounds.letters[loan.sounds.starts[row] : loan.sounds.starts[row + 1]]
                ratio = spelling_ratio(loan.model.edit_ratio, letters, target, word.endings, _MIN_STEM_RATIO, word.grid)
                if ratio >= _MIN_RATIO:
                    count = _add_reading(loan, loan.sounds.word[row], ratio, False, out, count)
        best_ratio = 0.0
    return count


@inlined
def _as_common_word(loan: Loan, word_counts: Array, word: Word, length: int) -> tuple[float, float]:
    """Return a word's ratio as one that this wiki has without a capital, or as such a word with an ending.

    Also return the most uses of any such word.
    """
    ratio = most_uses = 0.0
    for stem in range(min(SHORTEST_STEM + 1, length), length + 1):
        if word.endings[stem] >= _MIN_ENDING_RATIO:
            uses = count_of(word_counts, WORD_IN_LOWER_CASE, scramble(word.hashes[stem]), LEFT, 0)
            most_uses = max(most_uses, uses)
            # One use may be a collision in the table, or a name that editors left alone.
            ratio += max(uses - 1, 0) / loan.prose_words[0] * word.endings[stem] / word.by_frequency[stem]
    return ratio, most_uses


@inlined
def list_readings(loan: Loan, word_counts: Array, word: Word, length: int, marking: int, out: Array) -> int:
    """Write the readings of `word.points[:length]` to `out`, the likeliest first, and return their number.

    `out` needs room for one more than MOST_READINGS. A word in lower case or in capitals is no transliteration.
    """
    model = loan.model
    target = word.letters[:length]
    for position in range(length):
        target[position] = model.letter_of[min(word.points[position], len(model.letter_of) - 1)]
        word.hashes[position + 1] = extend(word.hashes[position], word.points[position])
        word.by_frequency[position + 1] = word.by_frequency[position] * model.letter_frequency[target[position]]
    ending_ratios(model.ending_chain, target, word.endings)
    count = _list_known_spellings(loan, word, length, out)
    may_be_transliterated = marking in (UNMARKED, MARKED) and length >= SHORTEST_STEM
    if not count and not may_be_transliterated:
        return 0

    as_common, common_uses = _as_common_word(loan, word_counts, word, length)
    as_unknown = BORROWING.unknown_letter_odds**length * chain_ratio(model.word_chain, target)
    if marking in (MARKED, INITIALS):
        as_no_name = as_unknown + as_common * BORROWING.marked_common_odds
    else:
        as_no_name = (as_unknown + as_common) * BORROWING.unmarked_common_odds
    if may_be_transliterated:
        count = _add_transliterations(loan, word, length, as_no_name, out, count)
    as_lent = 0.0
    for reading in out[:count]:
        as_lent += reading.posterior
    for reading in out[:count]:
        reading.cost = max(-math.log(reading.lift * word.by_frequency[length]), 0)
        reading.common_uses = common_uses
        reading.posterior /= as_lent + as_no_name
        # Beside another word of a name, a word needs no mark of its own.
        reading.lift /= as_lent + as_unknown + as_common
    return count
