"""The linear model: the text's vector and the mean of the bag, each under its own weights.

The text's vector comes from a frozen sentence encoder, or from token embeddings alone, which need no torch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Outcome, Predictor

# A bag is averaged together with this much of the average entity. So a few entities count for little, as in a short
# text or a language with a small wiki, and a whole talk's count in full.
PRIOR_ENTITIES = 3
USUAL_DISTANCE = 1.1
HALF_TRUST_BEYOND = 0.3
# A static model's logits shrink once a text is less like the training data than the wiki is, and are multiplied by
# LEAST_CONFIDENCE when it has STRANGE of what is common.
STRANGE = -0.3
LEAST_CONFIDENCE = 0.4
SCORES_AT_ONCE = 1 << 24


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
    fading: Array  # [], as in `Distance`
    common: Array  # [d, 1] or [d, 0]: what the training texts have in common, of which a usual one has 1

    def logits(self, texts: Array, bags: Array | None) -> Array:
        """`bags` are the mean scores of the entities. As far as the text is not trusted, they count alone.

        The vectors of a language that the encoder hardly knows lie far from the training ones.
        """
        distance = Distance(self.text_centre, self.whitening, self.fading)
        logits = (texts - self.text_centre) @ self.text + self.bias
        if bags is not None:
            trust = 1 / (1 + (np.maximum(distance.of(texts) - USUAL_DISTANCE, 0) / HALF_TRUST_BEYOND) ** 2)
            logits = trust * (logits + self.bag_share * bags) + (1 - trust) * (bags + self.bag_bias)
        if self.common.size:
            logits *= np.interp(texts @ self.common, [STRANGE, 0], [LEAST_CONFIDENCE, 1])
        return distance.faded(logits, texts)

    @property
    def text_weights(self) -> Array:
        """All that a static model's text vectors are multiplied by."""
        return np.hstack([self.text, self.common])

    def folded(self) -> "Head":
        """The head for token embeddings that have been multiplied by `text_weights`."""
        labels = len(self.bias)
        identity = np.eye(self.text_weights.shape[1], dtype=np.float32)
        return self._replace(
            text=identity[:, :labels],
            text_centre=self.text_centre @ self.text_weights,
            whitening=identity[:, :0],
            common=identity[:, labels:],
        )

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


def _attention(bags: Sequence[Bag], weights: Any, items: Array, strength: Array) -> list[Array]:
    """An entity's pull is its weight times its strength, which its mentions share by their commonness."""
    sizes = [len(bag.items) for bag in bags]
    rows = np.repeat(np.arange(len(bags)), sizes)
    if not len(rows):
        return [np.empty(0)] * len(bags)
    columns = np.searchsorted(items, np.concatenate([bag.items for bag in bags]))
    pull = strength[columns] * np.concatenate([bag.commonness for bag in bags]) / weights[rows, columns]
    return np.split(pull / np.maximum(np.bincount(rows, pull), 1e-12)[rows], np.cumsum(sizes)[:-1])


@dataclass(kw_only=True)
class LinearPredictor(Predictor):
    head: Head

    def arrays(self) -> dict[str, Array]:
        return {name: np.asarray(array) for name, array in self.head._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        return cls(**parts, head=Head(**arrays))

    def encode(self, examples: Sequence[Example]) -> Array:
        assert self.encoder
        return unit_length(self.encoder.vectors([example.tokens for example in examples], self.device))

    def text_vectors(
        self, examples: Sequence[Example], advance: Callable[[float], None], remember: bool = False
    ) -> Array:
        if self.encoder:
            return super().text_vectors(examples, advance, remember)
        advance(len(examples))
        if words := self.reader.words:
            return words.vectors([example.tokens for example in examples], [example.lang for example in examples])
        return np.empty((len(examples), 0), np.float32)

    def explanations(self, documents: list[Document], outcome: Outcome, top: int) -> list[pl.Series]:
        """A static model also gives the tokens that pull hardest toward the likeliest label."""
        columns = super().explanations(documents, outcome, top)
        if words := self.reader.words:
            toward = self.head.text.T[outcome.logits.argmax(1)]
            strongest = [words.strongest(*pair, top) for pair in zip(documents, toward, strict=True)]
            columns.append(pl.Series("words", strongest, pl.List(pl.String)))
        return columns

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        """An entity's attention is its share in how far the bag moves the scores."""
        texts = self.text_vectors(examples, advance).astype(np.float64)
        if self.embeddings is None:
            return self.head.logits(texts, None), [np.empty(0)] * len(examples)
        weights, items = bag_weights([example.bag for example in examples])
        bags = np.zeros((len(examples), len(self.head.bias)))
        strength = np.empty(len(items))
        columns = weights.tocsc()
        step = SCORES_AT_ONCE // len(self.head.bias)
        for part in (slice(start, start + step) for start in range(0, len(items), step)):
            scores = self.head.entity_scores(self.embeddings.read(items[part]))
            bags += columns[:, part] @ scores
            strength[part] = scores.std(1)
        attention = _attention([example.bag for example in examples], weights, items, strength)
        return self.head.logits(texts, bags / (weights.sum(1)[:, None] + PRIOR_ENTITIES)), attention
