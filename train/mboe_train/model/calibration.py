"""Turn the scores of a document's text and of its bag of entities into calibrated logits. Every recipe does it here.

The two sets of scores are *stacked*: each gets a weight, and a bias is added. A frozen sentence encoder also gives
confident scores to a text in a language that it does not know. Such a text's vector lies far from those of the training
set. So a linear model over such an encoder has a second stacking to fall back on, and mixes the two:

    trust  = sigmoid(intercept - slope * the text's squared Mahalanobis distance)
    logits = trust * stacking + (1 - trust) * fallback

A fine-tuned encoder has no fallback, because it puts every other language far away, even those that it reads well.
`training/calibrating.py` fits all of these numbers on held-out scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array

PREFIX = "calibrator."  # of the names under which a calibrator's arrays are saved


class Scores(NamedTuple):
    """What a model makes of a batch of documents, before calibration."""

    text: Array  # [documents, labels], or zeros if the model reads no text
    bag: Array  # [documents, labels], or zeros if the model uses no entities
    text_vectors: Array  # [documents, d]


def compressed(scores: Array, compression: Array | float) -> Array:
    """Divide each row of `scores` [documents, labels] by its standard deviation to the power `compression`."""
    return np.asarray(scores / np.maximum(scores.std(1, keepdims=True), 1e-9) ** compression)


class Stacking(NamedTuple):
    """A weighted sum of the text's scores and the bag's, with a temperature for each document.

    Scores shrink in another language more than accuracy does. So a `compression` above 0 lets the confidence depend
    more on which labels lead, and less on the size of the scores.
    """

    weights: Array  # [2], for the text and for the bag
    usual: Array  # [labels], which is subtracted from the sum
    compression: Array  # a scalar, from 0 to 1
    bias: Array  # [labels]

    def logits(self, scores: Scores) -> Array:
        text_weight, bag_weight = self.weights
        total = text_weight * scores.text + bag_weight * scores.bag - self.usual
        return np.asarray(compressed(total, self.compression) + self.bias)


class Distance(NamedTuple):
    """The squared Mahalanobis distance from some texts' vectors. A new text like them is at about 1."""

    centre: Array  # [d], the mean of the vectors
    whitening: Array  # [d, d], maps a centred vector to one whose squared length is the distance

    def of(self, vectors: Array) -> Array:
        """Return the distance of each of `vectors` [documents, d], as [documents]."""
        whitened = (vectors - self.centre) @ self.whitening
        return np.asarray((whitened**2).sum(1))


def trust_at(distances: Array, gate: Array) -> Array:
    """Return the module's `trust`, as [documents, 1]. `gate` is its intercept and its slope."""
    intercept, slope = gate
    return np.asarray((1 + np.tanh((intercept - slope * distances[:, None]) / 2)) / 2)  # a sigmoid that cannot overflow


class Fallback(NamedTuple):
    """The stacking for texts that are far from the training set, and the gate that decides how much it counts."""

    stacking: Stacking
    distance: Distance
    gate: Array  # [2], the intercept and the slope


@dataclass(frozen=True)
class Calibrator:
    """Computes the module's formula. Without a `fallback`, the trust is 1."""

    stacking: Stacking
    fallback: Fallback | None = None

    @classmethod
    def plain_sum(cls, label_count: int) -> "Calibrator":
        """Return a calibrator that only adds the two sets of scores, for a model with nothing to fit one on."""
        return cls(Stacking(np.ones(2), np.zeros(label_count), np.zeros(()), np.zeros(label_count)))

    def logits(self, scores: Scores) -> Array:
        """Return the calibrated logits, [documents, labels]."""
        logits = self.stacking.logits(scores)
        if self.fallback is None:
            return logits
        trust = trust_at(self.fallback.distance.of(scores.text_vectors), self.fallback.gate)
        return np.asarray(trust * logits + (1 - trust) * self.fallback.stacking.logits(scores))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays to save, by name."""
        arrays = self.stacking._asdict()
        if fallback := self.fallback:
            arrays |= {f"fallback_{name}": array for name, array in fallback.stacking._asdict().items()}
            arrays |= fallback.distance._asdict() | {"gate": fallback.gate}
        return {PREFIX + name: array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, Array]) -> "Calibrator":
        """Rebuild a calibrator from a model's saved arrays, which include those that `arrays` returned."""
        arrays = {name.removeprefix(PREFIX): array for name, array in saved.items() if name.startswith(PREFIX)}
        calibrator = cls(Stacking._make(arrays[name] for name in Stacking._fields))
        if "gate" not in arrays:
            return calibrator
        stacking = Stacking._make(arrays[f"fallback_{name}"] for name in Stacking._fields)
        distance = Distance(arrays["centre"], arrays["whitening"])
        return replace(calibrator, fallback=Fallback(stacking, distance, arrays["gate"]))
