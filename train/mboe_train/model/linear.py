"""The linear model: one linear classifier of the text's vector and one of the bag's mean entity vector, stacked.

The text's vector comes from a frozen sentence encoder, or in a static model from token embeddings alone, which need no
torch. A bag holds a document's candidate entities. Each has an item (17 for Q17) and a commonness, the share of its
mention's links in Wikipedia that lead to it. `training/closed_form.py` fits the weights, and the stacking weights that
combine the two classifiers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document
from mboe_train.embeddings.static import unit_length
from mboe_train.model.bags import EMPTY, Bag
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Outcome, Predictor

# A bag's mean is shrunk towards the average entity, which gets this weight as a pseudo-count. So a bag with few
# entities (from a short text or a small wiki) has little effect, and a long document's bag has its full effect.
PRIOR_ENTITIES = 3
# The text has its full weight up to a squared Mahalanobis distance of USUAL_DISTANCE from the training set, and half
# of its weight at HALF_TRUST_BEYOND past that.
USUAL_DISTANCE = 1.1
HALF_TRUST_BEYOND = 0.3
# A static model's temperature scaling uses the text's projection on `Head.common`, which is 0 for the wiki's average
# text. As the projection falls from 0 to STRANGE, the factor on the logits falls linearly from 1 to LEAST_CONFIDENCE.
STRANGE = -0.3
LEAST_CONFIDENCE = 0.4
# The most entity scores (entities times labels) that are held in memory at a time.
SCORES_AT_ONCE = 1 << 24


class Head(NamedTuple):
    """The model's weights, for d dimensions of text, W dimensions of entities and L labels. Either d or W may be 0."""

    text: Array  # [d, L], the weights of the text's classifier
    text_centre: Array  # [d], the mean of the training texts' vectors
    whitening: Array  # [d, d], for the Mahalanobis distance, scaled so that a typical new text is at a distance of 1
    centre: Array  # [W], the average entity's vector
    entities: Array  # [W, L], the weights of the bag's classifier
    bag_bias: Array  # [L], the bias of the bag's classifier when it is used alone
    bag_share: Array  # a scalar: the stacking weight of the bag's scores when they are added to the text's
    bias: Array  # [L], the bias of the stacked model
    fading: Array  # a scalar: how steeply the temperature rises with the distance, or 0 for no temperature scaling
    common: Array  # [d, 1]: the training texts' centroid, scaled so that the median text scores 1; [d, 0] if unused

    def logits(self, texts: Array, bags: Array | None) -> Array:
        """Return the logits [documents, L], from text vectors [documents, d] and bags' mean scores [documents, L].

        The result mixes the stacked model with the bag's classifier alone. The stacked model's share, `trust`, falls
        with the text's Mahalanobis distance from the training set, because the vectors of a language that the encoder
        hardly knows lie far from the training ones. Temperature scaling then lowers the confidence for unusual texts.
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
        """The columns of `text` and `common` side by side: every projection that a static model takes of a text."""
        return np.hstack([self.text, self.common])

    def folded(self) -> "Head":
        """Return the equivalent head for token embeddings that have already been multiplied by `text_weights`.

        The text vectors then hold the projections themselves, so the new weights only select columns.
        """
        labels = len(self.bias)
        identity = np.eye(self.text_weights.shape[1], dtype=np.float32)
        return self._replace(
            text=identity[:, :labels],
            text_centre=self.text_centre @ self.text_weights,
            whitening=identity[:, :0],
            common=identity[:, labels:],
        )

    def entity_scores(self, vectors: Array) -> Array:
        """Return each entity's scores for the labels, [entities, L], from its vector, [entities, W]."""
        return np.asarray((vectors.astype(np.float32) - self.centre) @ self.entities)


def bag_weights(bags: Sequence[Bag]) -> tuple[Any, Array]:
    """Return a CSR matrix of weights [bags, distinct entities], and the item of each column, in ascending order.

    An entity's weight is the square root of its commonness, summed over its mentions in the bag.
    """
    items, columns = np.unique(np.concatenate([bag.items for bag in (EMPTY, *bags)]), return_inverse=True)
    rows = np.repeat(np.arange(len(bags)), [len(bag.items) for bag in bags])
    commonness = np.concatenate([bag.commonness for bag in (EMPTY, *bags)])
    return sparse.csr_array((commonness, (rows, columns)), (len(bags), len(items))).sqrt(), items


def shrunk_mean(weights: Any, values: Array) -> Array:
    """Return each bag's weighted mean of `values` [entities, n], shrunk towards 0. `weights` are from `bag_weights`."""
    return np.asarray(weights @ values / (weights.sum(1)[:, None] + PRIOR_ENTITIES))


def _attention(bags: Sequence[Bag], weights: Any, items: Array, strength: Array) -> list[Array]:
    """Return, for each bag, each entry's share in the bag's effect on the scores. A bag's shares add up to 1.

    An entity's effect is its weight times its `strength`, the standard deviation of its scores over the labels. That is
    divided among its mentions in proportion to their commonness. `weights` and `items` are from `bag_weights`.
    """
    sizes = [len(bag.items) for bag in bags]
    rows = np.repeat(np.arange(len(bags)), sizes)
    if not len(rows):
        return [np.empty(0)] * len(bags)
    columns = np.searchsorted(items, np.concatenate([bag.items for bag in bags]))
    pull = strength[columns] * np.concatenate([bag.commonness for bag in bags]) / weights[rows, columns]
    return np.split(pull / np.maximum(np.bincount(rows, pull), 1e-12)[rows], np.cumsum(sizes)[:-1])


@dataclass(kw_only=True)
class LinearPredictor(Predictor):
    """The predictor of the recipes that are fitted in closed form."""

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
        """Return text vectors [examples, d] from the sentence encoder or token embeddings. With neither, d is 0."""
        if self.encoder:
            return super().text_vectors(examples, advance, remember)
        advance(len(examples))
        if words := self.reader.words:
            return words.vectors([example.tokens for example in examples], [example.lang for example in examples])
        return np.empty((len(examples), 0), np.float32)

    def explanations(self, documents: list[Document], outcome: Outcome, top: int) -> list[pl.Series]:
        """Return the explaining columns. A static model adds `words`, the tokens that most favour the top label."""
        columns = super().explanations(documents, outcome, top)
        if words := self.reader.words:
            toward = self.head.text.T[outcome.logits.argmax(1)]
            strongest = [words.strongest(*pair, top) for pair in zip(documents, toward, strict=True)]
            columns.append(pl.Series("words", strongest, pl.List(pl.String)))
        return columns

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        """Return the logits [examples, L], and each bag's attention: each entry's share in its effect on the scores."""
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
