"""Skip-gram with negative sampling, over three kinds of pair.

A pair (source, target) moves the source's input vector towards the target's output vector, and away from those of
`NEGATIVES` random rows. The pairs of one window share their negatives, which then stay in the processor's cache.
Threads update the vectors without locks.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine, vectorised

WINDOW = 5
NEGATIVES = 5
LINKS_SHARING_NEGATIVES = 8


class Vectors(NamedTuple):
    """A row for each word, then one for each entity."""

    inputs: Array
    outputs: Array


class Noise(NamedTuple):
    """Rows to draw negatives from, each as often as it should be drawn."""

    words: Array
    entities: Array


class Corpus(NamedTuple):
    """Some articles, as rows of the vectors."""

    words: Array
    offsets: Array  # article i has the words from offsets[i] to offsets[i + 1]
    anchors: Array  # [N, 3]: the entity, the first word of its anchor, and the word after the last; in order
    links: Array  # [M, 2]: the entities of an article and of one that it links


class Scratch(NamedTuple):
    random: Array  # one counter
    gradient: Array
    negatives: Array  # [2, NEGATIVES]

    @classmethod
    def of(cls, seed: int, width: int) -> "Scratch":
        return cls(np.array([seed], np.uint64), np.empty(width, np.float32), np.empty((2, NEGATIVES), np.int32))


@routine
def _below(random: Array, limit: int) -> int:
    random[0] += np.uint64(1)
    return signed((scramble(random[0]) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inlined
def _draw(random: Array, noise: Array, negatives: Array) -> None:
    for at in range(len(negatives)):
        negatives[at] = noise[_below(random, len(noise))]


@vectorised
def _contrast(source: Array, target: Array, truth: np.float32, rate: np.float32, gradient: Array) -> None:
    dot = np.float32(0)
    for at in range(len(source)):
        dot += source[at] * target[at]
    step = rate * (truth - np.float32(1) / (np.float32(1) + np.exp(-dot)))
    for at in range(len(source)):
        gradient[at] += step * target[at]
        target[at] += step * source[at]


@routine
def train_pair(vectors: Vectors, source: int, target: int, negatives: Array, rate: np.float32, gradient: Array) -> None:
    """One step up log σ(source · target) + Σ log σ(-source · negative)."""
    row = vectors.inputs[source]
    for at in range(len(row)):
        gradient[at] = 0
    _contrast(row, vectors.outputs[target], np.float32(1), rate, gradient)
    for negative in negatives:
        if negative != target:
            _contrast(row, vectors.outputs[negative], np.float32(0), rate, gradient)
    for at in range(len(row)):
        row[at] += gradient[at]


@routine
def _train_words(vectors: Vectors, noise: Noise, words: Array, rate: np.float32, scratch: Scratch) -> int:
    """Each word is predicted by those round it."""
    pairs = 0
    for centre in range(len(words)):
        reach = 1 + _below(scratch.random, WINDOW)
        _draw(scratch.random, noise.words, scratch.negatives[0])
        for at in range(max(centre - reach, 0), min(centre + reach + 1, len(words))):
            if at != centre:
                train_pair(vectors, words[at], words[centre], scratch.negatives[0], rate, scratch.gradient)
                pairs += 1
    return pairs


@routine
def _train_anchor(vectors: Vectors, noise: Noise, entity: int, words: Array, rate: np.float32, scratch: Scratch) -> int:
    """An entity predicts the words in and round its anchor, and they predict it."""
    _draw(scratch.random, noise.words, scratch.negatives[0])
    _draw(scratch.random, noise.entities, scratch.negatives[1])
    for word in words:
        train_pair(vectors, entity, word, scratch.negatives[0], rate, scratch.gradient)
        train_pair(vectors, word, entity, scratch.negatives[1], rate, scratch.gradient)
    return 2 * len(words)


@routine
def _train_links(vectors: Vectors, noise: Noise, links: Array, rate: np.float32, scratch: Scratch) -> int:
    """The two ends of a link predict each other."""
    for at in range(len(links)):
        if at % LINKS_SHARING_NEGATIVES == 0:
            _draw(scratch.random, noise.entities, scratch.negatives[1])
        train_pair(vectors, links[at, 0], links[at, 1], scratch.negatives[1], rate, scratch.gradient)
        train_pair(vectors, links[at, 1], links[at, 0], scratch.negatives[1], rate, scratch.gradient)
    return 2 * len(links)


@kernel
def train(vectors: Vectors, noise: Noise, corpus: Corpus, rate: np.float32, scratch: Scratch) -> int:
    """Go through the corpus once, with a share of the links after each article. Return the number of pairs."""
    pairs = anchor = 0
    articles = len(corpus.offsets) - 1
    links = len(corpus.links)
    for article in range(articles):
        start = corpus.offsets[article]
        stop = corpus.offsets[article + 1]
        pairs += _train_words(vectors, noise, corpus.words[start:stop], rate, scratch)
        while anchor < len(corpus.anchors) and corpus.anchors[anchor, 1] < stop:
            entity, first, last = corpus.anchors[anchor]
            reach = 1 + _below(scratch.random, WINDOW)
            context = corpus.words[max(first - reach, start) : min(last + reach, stop)]
            pairs += _train_anchor(vectors, noise, entity, context, rate, scratch)
            anchor += 1
        share = corpus.links[links * article // articles : links * (article + 1) // articles]
        pairs += _train_links(vectors, noise, share, rate, scratch)
    return pairs
