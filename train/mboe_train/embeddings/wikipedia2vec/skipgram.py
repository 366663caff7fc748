"""Skip-gram with negative sampling, as numba code, over Wikipedia2Vec's three kinds of training pair.

1. A word, and another word near it.
2. An entity, and a word in or near an anchor (the text of a link) that leads to it.
3. Two entities, where one's article links to the other's.

Words and entities are identified by their rows in `Vectors`. A pair (source, target) moves the source's input vector
towards the target's output vector, and away from those of NEGATIVES random rows. The pairs of one window share their
negatives, which then stay in the processor's cache. Threads update the vectors without locks (Hogwild).

`kernel` marks the compiled function that Python calls. `routine`, `inlined` and `vectorised` mark compiled helpers.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.native.hashing import scramble, signed
from mboe_core.native.jit import Array, inlined, kernel, routine, vectorised

WINDOW = 5  # the most context words on each side; each window draws its size from 1 to this
NEGATIVES = 5
LINKS_SHARING_NEGATIVES = 8
# The rows of `Scratch.negatives`.
WORD_NEGATIVES = 0
ENTITY_NEGATIVES = 1


class Vectors(NamedTuple):
    """The two matrices of skip-gram, each [words + entities, width]: a row for each word, then for each entity."""

    inputs: Array  # the embeddings that training is for
    outputs: Array  # the context vectors


class Noise(NamedTuple):
    """The unigram tables for negative sampling. Each row is repeated in proportion to its chance of being drawn."""

    words: Array
    entities: Array


class Corpus(NamedTuple):
    """A chunk of articles, with each word and entity given as its row in `Vectors`."""

    words: Array  # the articles' words, end to end
    offsets: Array  # article i has the words from offsets[i] up to offsets[i + 1]
    anchors: Array  # [N, 3]: the entity, and its anchor's start and stop in `words`; sorted by start
    links: Array  # [M, 2]: the entity of an article, and that of an article that it links to


class Scratch(NamedTuple):
    """Working memory for one call of `train`, so that the compiled code allocates nothing."""

    random: Array  # [1], the state of the random number generator: a counter
    gradient: Array  # [width], the update to a source's vector while it is added up
    negatives: Array  # [2, NEGATIVES], the current negative samples of words and of entities

    @classmethod
    def of(cls, seed: int, width: int) -> "Scratch":
        """Allocate the working memory for vectors of this width."""
        return cls(np.array([seed], np.uint64), np.empty(width, np.float32), np.empty((2, NEGATIVES), np.int32))


@routine
def _random_below(random: Array, limit: int) -> int:
    """Advance the counter `random[0]`, and return a random integer from 0 to `limit` - 1.

    The top 32 bits of the counter's hash are scaled to the range by a multiply and a shift, which avoids a division.
    """
    random[0] += np.uint64(1)
    return signed((scramble(random[0]) >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inlined
def _draw_negatives(random: Array, noise: Array, negatives: Array) -> None:
    """Fill `negatives` with random entries of the unigram table `noise`."""
    for index in range(len(negatives)):
        negatives[index] = noise[_random_below(random, len(noise))]


@vectorised
def _logistic_step(source: Array, target: Array, label: np.float32, rate: np.float32, gradient: Array) -> None:
    """Take a step of logistic regression on source · target, where `label` is 1 for a true pair and 0 for a negative.

    `target` is updated in place. The update for `source` is added to `gradient`, for the caller to apply.
    """
    dot = np.float32(0)
    for index in range(len(source)):
        dot += source[index] * target[index]
    probability = np.float32(1) / (np.float32(1) + np.exp(-dot))
    step = rate * (label - probability)
    for index in range(len(source)):
        gradient[index] += step * target[index]
        target[index] += step * source[index]


@routine
def train_pair(vectors: Vectors, source: int, target: int, negatives: Array, rate: np.float32, gradient: Array) -> None:
    """Take one step of gradient ascent on log σ(source · target) + Σ log σ(-source · negative), in place."""
    row = vectors.inputs[source]
    for index in range(len(row)):
        gradient[index] = 0
    _logistic_step(row, vectors.outputs[target], np.float32(1), rate, gradient)
    for negative in negatives:
        if negative != target:
            _logistic_step(row, vectors.outputs[negative], np.float32(0), rate, gradient)
    for index in range(len(row)):
        row[index] += gradient[index]


@routine
def _train_words(vectors: Vectors, noise: Noise, words: Array, rate: np.float32, scratch: Scratch) -> int:
    """Train each of an article's words as the target of those around it. Return the number of pairs."""
    pairs = 0
    for centre in range(len(words)):
        window = 1 + _random_below(scratch.random, WINDOW)
        _draw_negatives(scratch.random, noise.words, scratch.negatives[WORD_NEGATIVES])
        for index in range(max(centre - window, 0), min(centre + window + 1, len(words))):
            if index != centre:
                train_pair(
                    vectors, words[index], words[centre], scratch.negatives[WORD_NEGATIVES], rate, scratch.gradient
                )
                pairs += 1
    return pairs


@routine
def _train_anchor(vectors: Vectors, noise: Noise, entity: int, words: Array, rate: np.float32, scratch: Scratch) -> int:
    """Train an entity and the words in and around its anchor to predict each other. Return the number of pairs."""
    _draw_negatives(scratch.random, noise.words, scratch.negatives[WORD_NEGATIVES])
    _draw_negatives(scratch.random, noise.entities, scratch.negatives[ENTITY_NEGATIVES])
    for word in words:
        train_pair(vectors, entity, word, scratch.negatives[WORD_NEGATIVES], rate, scratch.gradient)
        train_pair(vectors, word, entity, scratch.negatives[ENTITY_NEGATIVES], rate, scratch.gradient)
    return 2 * len(words)


@routine
def _train_links(vectors: Vectors, noise: Noise, links: Array, rate: np.float32, scratch: Scratch) -> int:
    """Train the two entities of each link, [links, 2], to predict each other. Return the number of pairs."""
    for index in range(len(links)):
        if index % LINKS_SHARING_NEGATIVES == 0:
            _draw_negatives(scratch.random, noise.entities, scratch.negatives[ENTITY_NEGATIVES])
        source = links[index, 0]
        target = links[index, 1]
        train_pair(vectors, source, target, scratch.negatives[ENTITY_NEGATIVES], rate, scratch.gradient)
        train_pair(vectors, target, source, scratch.negatives[ENTITY_NEGATIVES], rate, scratch.gradient)
    return 2 * len(links)


@kernel
def train(vectors: Vectors, noise: Noise, corpus: Corpus, rate: np.float32, scratch: Scratch) -> int:
    """Make one pass over the corpus at the learning rate `rate`, and return the number of pairs trained on.

    For each article, train on its words, then on its anchors, and then on an equal share of the corpus's links.
    """
    pairs = 0
    anchor = 0  # the next row of `corpus.anchors`
    article_count = len(corpus.offsets) - 1
    link_count = len(corpus.links)
    for article in range(article_count):
        start = corpus.offsets[article]
        stop = corpus.offsets[article + 1]
        pairs += _train_words(vectors, noise, corpus.words[start:stop], rate, scratch)
        # Take the anchors that start before this article ends.
        while anchor < len(corpus.anchors) and corpus.anchors[anchor, 1] < stop:
            entity, anchor_start, anchor_stop = corpus.anchors[anchor]
            window = 1 + _random_below(scratch.random, WINDOW)
            context = corpus.words[max(anchor_start - window, start) : min(anchor_stop + window, stop)]
            pairs += _train_anchor(vectors, noise, entity, context, rate, scratch)
            anchor += 1
        links_start = link_count * article // article_count
        links_stop = link_count * (article + 1) // article_count
        pairs += _train_links(vectors, noise, corpus.links[links_start:links_stop], rate, scratch)
    return pairs
