"""The linear model: a frozen sentence encoder's vector and the mean of the bag, each under its own weights.

With no text encoder it needs no torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from mboe_core.mapped import Array
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Predictor

# A bag is averaged together with this much of the average entity. So a few entities count for little, as in a short
# text or a language with a small wiki, and a whole talk's count in full.
PRIOR_ENTITIES = 3
USUAL_DISTANCE, HALF_TRUST_BEYOND = 1.1, 0.3
DOCUMENTS_AT_ONCE, SCORES_AT_ONCE = 128, 1 << 24


class Head(NamedTuple):
    """For d dimensions of text, W of entities and L labels. Either d or W may be 0."""

    text: Array  # [d, L]
    text_centre: Array  # [d]
    whitening: Array  # [d, d], after which a new document like the training ones is at a squared distance of 1
    centre: Array  # [W], the average entity
    entities: Array  # [W, L], for the bag alone
    bag_bias: Array  # [L], likewise
    bag_share: Array  # [], what the bag's scores are multiplied by beside the text
    bias: Array  # [L]

    def trust_in(self, texts: Array) -> Array:
        """From 1 down to 0. The vectors of a language that the encoder hardly knows lie far from the training ones."""
        distance = (((texts - self.text_centre) @ self.whitening) ** 2).sum(1, keepdims=True)
        return np.asarray(1 / (1 + (np.maximum(distance - USUAL_DISTANCE, 0) / HALF_TRUST_BEYOND) ** 2))

    def logits(self, texts: Array, bags: Array) -> Array:
        """`bags` are the mean scores of the entities. As far as the text is not trusted, they count alone."""
        trust, together = (
            self.trust_in(texts),
            (texts - self.text_centre) @ self.text + self.bag_share * bags + self.bias,
        )
        return np.asarray(trust * together + (1 - trust) * (bags + self.bag_bias))

    def entity_scores(self, vectors: Array) -> Array:
        return np.asarray((vectors.astype(np.float32) - self.centre) @ self.entities)


def unit_length(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def bag_weights(bags: Sequence[Bag]) -> tuple[Any, Array]:
    """A sparse row for each bag, and the item of each column. The weight is the root of the summed commonness."""
    items, columns = np.unique(np.concatenate([bag.items for bag in (EMPTY, *bags)]), return_inverse=True)
    rows = np.repeat(np.arange(len(bags)), [len(bag.items) for bag in bags])
    commonness = np.concatenate([bag.commonness for bag in (EMPTY, *bags)])
    return sparse.csr_array((commonness, (rows, columns)), (len(bags), len(items))).sqrt(), items


def shrunk_mean(weights: Any, values: Array) -> Array:
    return np.asarray(weights @ values / (weights.sum(1)[:, None] + PRIOR_ENTITIES))


@dataclass(kw_only=True)
class LinearPredictor(Predictor):
    head: Head
    device: Any  # torch's, if there is an encoder

    def arrays(self) -> dict[str, Array]:
        return {name: np.asarray(array) for name, array in self.head._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        return cls(**parts, head=Head(**arrays))

    def text_vectors(self, examples: Sequence[Example], advance: Callable[[float], None]) -> Array:
        vectors = np.empty((len(examples), self.encoder.width if self.encoder else 0), np.float32)
        order = np.argsort([len(example.tokens) for example in examples], kind="stable")
        for start in range(0, len(order), DOCUMENTS_AT_ONCE):
            chosen = order[start : start + DOCUMENTS_AT_ONCE]
            if self.encoder:
                tokens = [examples[at].tokens for at in chosen]
                windows, shares = self.encoder.split_windows(tokens, self.settings.max_length)
                vectors[chosen] = unit_length(shares @ self.encoder.mean_states(windows, self.device))
            advance(len(chosen))
        return vectors

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        """An entity's attention is its share in how far the bag moves the scores."""
        texts = self.text_vectors(examples, advance).astype(np.float64)
        if self.embeddings is None:
            return self.head.logits(texts, np.zeros(1)), [np.empty(0)] * len(examples)
        weights, items = bag_weights([example.bag for example in examples])
        bags, strength, attention = np.zeros((len(examples), len(self.head.bias))), np.empty(len(items)), []
        columns, step = weights.tocsc(), SCORES_AT_ONCE // len(self.head.bias)
        for part in (slice(start, start + step) for start in range(0, len(items), step)):
            scores = self.head.entity_scores(self.embeddings.read(items[part]))
            bags += columns[:, part] @ scores
            strength[part] = scores.std(1)
        for example in examples:
            _, distinct = np.unique(example.bag.items, return_inverse=True)
            summed = np.bincount(distinct, example.bag.commonness)[distinct]
            pull = strength[np.searchsorted(items, example.bag.items)] * example.bag.commonness / np.sqrt(summed)
            attention.append(pull / (pull.sum() or 1))
        return self.head.logits(texts, bags / (weights.sum(1)[:, None] + PRIOR_ENTITIES)), attention
