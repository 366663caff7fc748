"""Lower the confidence for texts that are unlike the training set, by temperature scaling.

The temperature rises with the Mahalanobis distance of the text's vector from the training vectors. Squared distances
are scaled so that a new text from the training distribution is at about 1. Up to that distance, logits are unchanged.
"""

from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array

# The temperature reaches 2, which halves the logits, when the squared distance exceeds 1 by this much.
HALVED_BEYOND = 1 / 3


class Distance(NamedTuple):
    """The Mahalanobis distance from a training set's text vectors. The fields are saved under these names."""

    text_centre: Array  # [d], the mean of the training vectors
    whitening: Array  # [d, d], maps a centred vector to one whose length is its Mahalanobis distance
    fading: Array  # a scalar: how steeply the temperature rises with distance, or 0 for no temperature scaling

    @classmethod
    def none(cls) -> "Distance":
        """Return a placeholder that leaves all logits unchanged."""
        return cls(np.zeros(1, np.float32), np.zeros((0, 0), np.float32), np.zeros((), np.float32))

    @classmethod
    def fitted(cls, vectors: Array, fades: bool) -> "Distance":
        """Fit the distance to the training texts' `vectors`, [documents, d]. `fades` turns on temperature scaling."""
        count = len(vectors)
        centred = vectors.astype(np.float64) - vectors.mean(0)

        # Whiten with a shrinkage estimate of the scatter matrix: the mean eigenvalue is added to every eigenvalue.
        eigenvalues, axes = np.linalg.eigh(centred.T @ centred)
        shrinkage = eigenvalues.sum() / max(len(eigenvalues), 1)
        whitening = axes / np.sqrt(np.maximum(eigenvalues, 0) + shrinkage + 1e-9)

        # A training vector is closer than a new one would be, since it helped to fit the matrix and the mean. So the
        # scale comes from each vector's leave-one-out squared distance, which follows from its leverage h (its squared
        # length once whitened): h / (1 - h - 1/n) * n / (n - 1), for n vectors. The mean of those is scaled to 1.
        leverage = ((centred @ whitening) ** 2).sum(1)
        leave_one_out = leverage / np.maximum(1 - leverage - 1 / count, 1e-6) * count / (count - 1)
        whitening = whitening / np.sqrt(max(leave_one_out.mean(), 1e-9))

        steepness = 1 / HALVED_BEYOND if fades else 0
        return cls(vectors.mean(0).astype(np.float32), whitening.astype(np.float32), np.array(steepness, np.float32))

    def of(self, vectors: Array) -> Array:
        """Return the squared Mahalanobis distance of each of `vectors` [documents, d], as [documents, 1]."""
        whitened = (vectors - self.text_centre) @ self.whitening
        return np.asarray((whitened**2).sum(1, keepdims=True))

    def faded(self, logits: Array, vectors: Array) -> Array:
        """Return each document's logits divided by its temperature, which never changes the likeliest label.

        `vectors` are those of the documents' texts, [documents, d].
        """
        steepness = self.fading
        if not steepness:
            return logits
        excess_distance = np.maximum(self.of(vectors) - 1, 0)
        temperature = 1 + (steepness * excess_distance) ** 2
        return np.asarray(logits / temperature)
