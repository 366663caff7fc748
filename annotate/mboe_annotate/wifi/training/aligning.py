"""Learn a `Transliteration` from pairs of words, of which only some are spellings of each other.

This is transliteration mining (Sajjad et al., 2012). The pairs are every word of a page's title with every word of its
title in the lender. EM fits a mixture, in which a pair is either made by the model's edits or is two unrelated words.

A *word matrix* has a row for each word, with its folded code points or its letters, and then zeros.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_annotate.wifi.borrowing.transliteration import (
    EDIT_COUNT,
    FIRST_SPLIT,
    LONGEST_WORD,
    SOURCE_LETTERS,
    TARGET_LETTERS,
    VOWEL,
    Transliteration,
    alignment_grid,
    ending_ratios,
    fold_word,
    merge_at,
    spelling_ratio,
    split_at,
    with_sound,
    without_last_vowel,
)
from mboe_core.native import strings
from mboe_core.native.hashing import signed
from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.strings import Strings

# The numbers of source letters and of target letters in each kind of edit.
_STEPS = ((1, 1), (1, 0), (0, 1), (2, 1), (1, 2))
_ROUNDS = 12
_SIMPLE_ROUNDS = 4  # the first ones, which have no edits of two letters, since those would learn the words by heart
_SOUNDS_PER_WORD = 24
_MIN_SOUND_PROBABILITY = 0.001
_MIN_VOWEL_SHARE = 0.25  # of its uses, with which a letter is a vowel and not silent
_EMISSIONS = 8  # for each run of source letters, the likeliest ways for it to sound
_SOUND = np.dtype([("sound", np.uint64), ("probability", np.float64)])
_EMISSION = np.dtype([("first", np.int64), ("second", np.int64), ("probability", np.float64)])


@kernel
def _fold_words(alphabet: Array, words: Strings, out: Array) -> None:
    for row in range(len(out)):
        length = fold_word(alphabet, words.data, words.offsets[row], words.offsets[row + 1], out[row])
        out[row, length:] = 0


def folded(alphabet: Array, words: pl.Series) -> Array:
    """Return the word matrix of some words' code points. A word that is too long is empty."""
    out = np.empty((len(words), LONGEST_WORD), np.int32)
    _fold_words(alphabet, strings.from_arrow(words.to_arrow()), out)
    return out


class Alphabet(NamedTuple):
    """One side's letters."""

    letter_of: Array  # as in `Transliteration`
    points: Array  # each letter's code point
    frequency: Array

    @classmethod
    def of(cls, words: Array, size: int) -> "Alphabet":
        """Number the most frequent code points of a word matrix."""
        counts = np.bincount(words[words > 0], minlength=1)
        frequent = (-counts).argsort(kind="stable")[: min(size - 2, np.count_nonzero(counts))]
        letter_of = np.full(frequent.max(initial=0) + 2, size - 1, np.uint8)
        letter_of[frequent] = np.arange(1, len(frequent) + 1)
        letter_of[0] = 0
        points = np.zeros(size, np.int64)
        points[1 : len(frequent) + 1] = frequent
        frequency = (counts[points] + 1) / (counts.sum() + len(frequent) + 1)
        frequency[0] = 1  # no letter is certain
        frequency[-1] = 1 / size  # each of the rare ones is taken to be as likely as a usual one
        return cls(letter_of, points, frequency)

    def letters(self, words: Array) -> Array:
        """Turn a word matrix of code points into one of letters."""
        return self.letter_of.take(words, mode="clip")


def _bigram_counts(words: Array, size: int) -> Array:
    """Return [size, size]: how often each letter follows each other in a word matrix, with 0 for a word's edges."""
    padded = np.pad(words.astype(np.int32), ((0, 0), (1, 1)))
    bigrams = padded[:, :-1] * size + padded[:, 1:]
    return np.bincount(bigrams[bigrams > 0], minlength=size * size).reshape(size, size).astype(np.float64)


def _consonants(words: Array) -> Array:
    """Return whether each source letter is a consonant, by a spectral cut of the letters that stand side by side.

    Vowels and consonants alternate, so the eigenvector with the lowest eigenvalue has a sign for each (Thaine and Penn,
    2017). The vowels are the side with fewer letters.
    """
    beside = _bigram_counts(words, SOURCE_LETTERS)[1:, 1:]
    beside += beside.T
    np.fill_diagonal(beside, 0)
    scale = 1 / np.sqrt(beside.sum(1) + 1)
    side = np.linalg.eigh(beside * np.outer(scale, scale))[1][:, 0]
    is_vowel = min(side > 1e-9, side < -1e-9, key=np.count_nonzero)
    return np.append(False, ~is_vowel)


def _chain(counts: Array, frequency: Array, stop: float, smoothing: float) -> Array:
    """Return the ratios of a Markov chain from its counts, smoothed towards the letters' own `frequency`."""
    usual = np.append(stop, (1 - stop) * frequency[1:])
    probability = (counts + smoothing * usual) / (counts.sum(1, keepdims=True) + smoothing)
    return np.asarray((probability / frequency).astype(np.float32).ravel())


@inlined
def _length(word: Array) -> int:
    """Return the length of a row of a word matrix without its zeros."""
    length = 0
    while length < len(word) and word[length]:
        length += 1
    return length


@inlined
def _edit_at(source: Array, row: int, target: Array, column: int, step: tuple[int, int]) -> np.uint64:
    """Return the edit that takes one of the _STEPS to the ends of `source[:row]` and `target[:column]`."""
    source_count, target_count = step
    letter = signed(source[row - 1]) if source_count else 0
    spelled = signed(target[column - 1]) if target_count else 0
    if target_count == 2:
        return split_at(letter, signed(target[column - 2]), spelled)
    return merge_at(signed(source[row - 2]) if source_count == 2 else 0, letter, spelled)


@routine
def _count_edits(edits: Array, source: Array, target: Array, forward: Array, backward: Array, counts: Array) -> None:
    """Add one pair's expected edits to `counts`, by the backward algorithm. `backward` starts with its last row."""
    for row in range(len(source), -1, -1):
        for column in range(len(target), -1, -1):
            for step in _STEPS:
                if row >= step[0] and column >= step[1]:
                    edit = _edit_at(source, row, target, column, step)
                    flow = backward[row, column] * edits[edit]
                    backward[row - step[0], column - step[1]] += flow
                    counts[edit] += flow * forward[row - step[0], column - step[1]]


class _Expected(NamedTuple):
    """The results of one E-step."""

    edits: Array  # their expected counts
    endings: Array  # [letters, letters]: those of the bigrams in endings
    posterior: Array  # for each pair, the probability that it is a transliteration


@kernel
def _expect(
    edits: Array, ending_chain: Array, sources: Array, targets: Array, odds: float, grids: Array, out: _Expected
) -> None:
    """Take an E-step. `odds` are the prior ones of a transliteration, and `grids` is scratch space for three."""
    forward = grids[0, 1:, 1:]
    backward = grids[1]
    endings = grids[2, 0]
    for pair in range(len(sources)):
        source = sources[pair, : _length(sources[pair])]
        target = targets[pair, : _length(targets[pair])]
        ending_ratios(ending_chain, target, endings)
        ratio = spelling_ratio(edits, source, target, endings, 0.0, grids[0])
        if not ratio:  # the pair has a letter that is too rare to learn
            continue
        scale = odds / (1 + odds * ratio)
        out.posterior[pair] = ratio * scale
        backward[: len(source) + 1] = 0
        for stem in range(len(target) + 1):
            backward[len(source), stem] = endings[stem] * scale
            share = forward[len(source), stem] * endings[stem] * scale
            previous = 0
            for letter in target[stem:]:
                out.endings[previous, letter] += share
                previous = letter
            out.endings[previous, 0] += share
        _count_edits(edits, source, target, forward, backward, out.edits)


def _parts(edits: Array) -> tuple[Array, Array]:
    """Return views of the edits as [source, source, target] and [source, target, target]."""
    merges = edits[:FIRST_SPLIT].reshape(SOURCE_LETTERS, SOURCE_LETTERS, TARGET_LETTERS)
    return merges, edits[FIRST_SPLIT:].reshape(SOURCE_LETTERS, TARGET_LETTERS, TARGET_LETTERS)


def _edit_probabilities(counts: Array, source: Alphabet, target: Alphabet) -> Array:
    """Take an M-step for the edits. Those of two letters are discounted, and the others are smoothed."""
    probabilities = (counts - 0.75).clip(min=0)
    merges, _ = _parts(probabilities)
    # A letter may stand for any other or for none, and more readily for itself, though the titles never show that.
    unseen = np.outer(np.append(0.1, source.frequency[1:]), np.append(0.1, target.frequency[1:]))
    is_same = (source.points[:, None] == target.points) & (target.points > 0)
    merges[0] = _parts(counts)[0][0] + (10 + 0.005 * counts.sum()) * unseen + is_same
    merges[0, 0, 0] = merges[0, -1] = merges[0, :, -1] = 0
    return np.asarray(probabilities / probabilities.sum())


def _by_chance(source: Alphabet, target: Alphabet) -> Array:
    """Return the probability of each edit's letters, if each is drawn by its frequency."""
    merges = np.einsum("a,b,c", source.frequency, source.frequency, target.frequency)
    splits = np.einsum("a,b,c", source.frequency, target.frequency, target.frequency)
    return np.concatenate([merges.ravel(), splits.ravel()])


def _letter_sounds(probabilities: Array, is_consonant: Array) -> Array:
    """Return the first consonant of the source letters that each target letter mostly spells, or VOWEL, or 0."""
    merges, splits = _parts(probabilities)
    sound = np.where(is_consonant, np.arange(SOURCE_LETTERS), VOWEL)
    sound[0] = 0
    of_pairs = np.where(is_consonant[:, None], sound[:, None], sound)
    votes = np.zeros((SOURCE_LETTERS, TARGET_LETTERS))
    np.add.at(votes, of_pairs, merges)
    # Of two letters that spell one, the second adds no sound of its own.
    np.add.at(votes, sound, splits.sum(2))
    votes[0] += splits.sum((0, 1))
    consonants = votes[1:VOWEL]
    is_vowel = votes[VOWEL] > _MIN_VOWEL_SHARE * votes.sum(0)
    sounds = np.where(consonants.sum(0) > votes[0] + votes[VOWEL], consonants.argmax(0) + 1, VOWEL * is_vowel)
    sounds[0] = 0
    return np.asarray(sounds.astype(np.uint8))


def _emissions(probabilities: Array, source: Alphabet, letter_sound: Array) -> Array:
    """Return [source, source, _EMISSIONS]: the likeliest pairs of sounds that one or two source letters give."""
    merges, splits = _parts(probabilities)
    has_sound = np.eye(SOURCE_LETTERS)[letter_sound]  # [target letters, sounds]
    by_sound = np.zeros((SOURCE_LETTERS,) * 4)  # [first source letter, second one, first sound, second sound]
    by_sound[:, :, 0] = merges @ has_sound
    by_sound[0] += has_sound.T @ splits @ has_sound
    # A sound that is followed by silence is the same as silence that is followed by it.
    by_sound[0, :, 0] += by_sound[0, :, :, 0] * (np.arange(SOURCE_LETTERS) > 0)
    by_sound[0, :, 1:, 0] = 0
    given_letters = by_sound.reshape(SOURCE_LETTERS, SOURCE_LETTERS, -1)
    given_letters /= np.outer(source.frequency, source.frequency)[..., None]
    likeliest = (-given_letters).argsort(2, kind="stable")[..., :_EMISSIONS]
    out = np.empty(likeliest.shape, _EMISSION)
    out["first"], out["second"] = np.divmod(likeliest, SOURCE_LETTERS)
    out["probability"] = np.take_along_axis(given_letters, likeliest, 2)
    return out


@inlined
def _add_to_beam(beam: Array, sound: np.uint64, probability: float) -> None:
    """Add to a sound's probability, or else let it replace the least likely one."""
    least = 0
    for place, entry in enumerate(beam):
        if entry.sound == sound:
            entry.probability += probability
            return
        least = place if entry.probability < beam[least].probability else least
    if probability > beam[least].probability:
        beam[least].sound = sound
        beam[least].probability = probability


@kernel
def _list_sounds(emissions: Array, words: Array, beams: Array, out: Array) -> None:
    """Write each word's likeliest sounds to its row of `out`, by a beam search with one of `beams` for each letter."""
    for row in range(len(words)):
        word = words[row, : _length(words[row])]
        for end in range(len(word) + 1):
            for entry in beams[end]:
                entry.sound = 0
                entry.probability = 0
        beams[0, 0].probability = 1
        for end in range(1, len(word) + 1):
            for length in range(1, min(end, 2) + 1):
                first_letter = word[end - 2] * (length == 2)
                for begun in beams[end - length]:
                    for emission in emissions[first_letter, word[end - 1]]:
                        probability = begun.probability * emission.probability
                        if probability > 0:
                            sound = with_sound(with_sound(begun.sound, emission.first), emission.second)
                            _add_to_beam(beams[end], sound, probability)
        for whole in beams[len(word)]:
            _add_to_beam(out[row], without_last_vowel(whole.sound), whole.probability)


class Learned(NamedTuple):
    """A transliteration, with what only a fit needs of it."""

    model: Transliteration
    source: Alphabet
    emissions: Array
    posterior: Array  # for each pair that it was learned from, the probability that it is a transliteration

    def sounds(self, words: Array) -> pl.DataFrame:
        """Return a row of word, sound and probability for the likely sounds of each row of a matrix of letters."""
        out = np.zeros((len(words), _SOUNDS_PER_WORD), _SOUND)
        _list_sounds(self.emissions, words, np.empty((LONGEST_WORD + 1, _SOUNDS_PER_WORD), _SOUND), out)
        probability = out["probability"] / out["probability"].sum(1, keepdims=True).clip(min=1e-30)
        rows, places = np.nonzero((probability >= _MIN_SOUND_PROBABILITY) & (out["sound"] > 0))
        return pl.DataFrame(
            {"word": rows, "sound": out["sound"][rows, places], "probability": probability[rows, places]}
        )


def _seed_two_letter_edits(edit_ratio: Array) -> None:
    """Give each edit of two letters the ratio of the two simple edits that it may replace."""
    merges, splits = _parts(edit_ratio)
    simple = merges[0].copy()  # [source letter, target letter], where 0 is no letter
    merges[1:, 1:, 1:] = simple[1:, None, 1:] * simple[None, 1:, :1] + simple[1:, :1, None] * simple[1:, 1:]
    splits[1:, 1:, 1:] = simple[1:, 1:, None] * simple[0, 1:] + simple[0, 1:, None] * simple[1:, None, 1:]


def learn_transliteration(sources: Array, targets: Array, lender_words: Array, own_words: Array) -> Learned:
    """Learn from the pairs of rows of `sources` and `targets`. All four arguments are word matrices of code points.

    `lender_words` and `own_words` are the words of names in each language, which show what its letters are like.
    """
    source = Alphabet.of(lender_words, SOURCE_LETTERS)
    target = Alphabet.of(own_words, TARGET_LETTERS)
    pairs = source.letters(sources), target.letters(targets)
    by_chance = _by_chance(source, target)
    grids = np.stack([alignment_grid()] * 3)
    expected = _Expected(np.zeros(EDIT_COUNT), np.zeros((TARGET_LETTERS, TARGET_LETTERS)), np.zeros(len(sources)))
    odds = 1e9  # at first every pair counts, so that the edits start from the letters that occur together
    # This is EM. The first rounds have only edits of single letters, and no endings. The last has only its M step.
    for number in range(_ROUNDS + 1):
        probabilities = _edit_probabilities(expected.edits, source, target)
        edit_ratio = (probabilities / by_chance).astype(np.float32)
        if number < _SIMPLE_ROUNDS:
            expected.endings[:] = 0
        ending_chain = _chain(expected.endings, target.frequency, stop=0.8, smoothing=2)
        if number == _ROUNDS:
            break
        if number == _SIMPLE_ROUNDS:
            _seed_two_letter_edits(edit_ratio)
        expected = _Expected._make(map(np.zeros_like, expected))
        _expect(edit_ratio, ending_chain, *pairs, odds, grids, expected)
        odds = (expected.posterior.sum() + 1) / ((1 - expected.posterior).sum() + 1) if number else 1.0
    letter_sound = _letter_sounds(probabilities, _consonants(source.letters(lender_words)))
    bigrams = _bigram_counts(target.letters(own_words), TARGET_LETTERS)
    model = Transliteration(
        letter_of=target.letter_of,
        letter_frequency=target.frequency.astype(np.float32),
        letter_sound=letter_sound,
        edit_ratio=edit_ratio,
        ending_chain=ending_chain,
        word_chain=_chain(bigrams, target.frequency, stop=0.15, smoothing=20),
    )
    return Learned(model, source, _emissions(probabilities, source, letter_sound), expected.posterior)
