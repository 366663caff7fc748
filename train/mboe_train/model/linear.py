"""The linear model: one linear classifier of the text's vector and one of the bag's mean entity vector, stacked.

The text's vector comes from any of the text sides in `text_encoders.py`. A bag holds a document's candidate entities.
Each has an item (17 for Q17) and a commonness, the share of its mention's links in Wikipedia that lead to it.
`training/closed_form.py` fits the two classifiers, and the predictor's calibrator stacks their scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document
from mboe_train.model.bag_weighting import BagWeighting
from mboe_train.model.calibration import Scores
from mboe_train.model.examples import Example
from mboe_train.model.predictor import Outcome, Predictor

# The most entity scores (entities times labels) that are held in memory at a time.
SCORES_AT_ONCE = 1 << 24


class Head(NamedTuple):
    """The two classifiers' weights, for d dimensions of text, W dimensions of entities and L labels."""

    text: Array  # [d, L]
    centre: Array  # [W], the average entity's vector
    entities: Array  # [W, L]
    weighting: Array  # the fields of the `BagWeighting` by which the entities are averaged

    @property
    def label_count(self) -> int:
        return int(self.text.shape[1])

    def entity_scores(self, vectors: Array) -> Array:
        """Return each entity's scores for the labels, [entities, L], from its vector, [entities, W]."""
        return np.asarray((vectors.astype(np.float32) - self.centre) @ self.entities)


@dataclass(kw_only=True)
class LinearPredictor(Predictor):
    """The predictor of the recipes that are fitted in closed form."""

    head: Head

    def arrays(self) -> dict[str, Array]:
        return {name: np.asarray(array) for name, array in self.head._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        return cls(**parts, head=Head._make(arrays[name] for name in Head._fields))

    def explanations(self, documents: list[Document], outcome: Outcome, top: int) -> list[pl.Series]:
        """Return the explaining columns, with any that say which parts of the text most favour the top label."""
        directions = self.head.text.T[outcome.logits.argmax(1)]
        of_text = self.reader.text.explanations(documents, directions, top)
        return [*super().explanations(documents, outcome, top), *of_text]

    def scores(self, examples: Sequence[Example], text_vectors: Array) -> tuple[Scores, list[Array]]:
        """Return the scores, and each bag's attention: each entry's share in the bag's effect on the scores."""
        text_scores = text_vectors.astype(np.float64) @ self.head.text  # [examples, L]
        bags = BagWeighting(*self.head.weighting.tolist()).of([example.bag for example in examples])
        items = bags.items

        # Sum the entities' scores over each bag, a block of entities at a time.
        sums = np.zeros_like(text_scores)
        strength = np.empty(len(items))
        columns = bags.weights.tocsc()
        step = SCORES_AT_ONCE // self.head.label_count
        for part in (slice(start, start + step) for start in range(0, len(items), step)):
            assert self.embeddings  # a model without them has empty bags
            entity_scores = self.head.entity_scores(self.embeddings.read(items[part]))
            sums += columns[:, part] @ entity_scores
            strength[part] = entity_scores.std(1)
        return Scores(text_scores, sums / bags.totals, text_vectors), bags.attention(strength)
