"""How far a text is from the training data, and the confidence that this costs it."""

from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array

# A text that is this much further than a usual one has its logits halved.
HALVED_BEYOND = 1 / 3


class Distance(NamedTuple):
    text_centre: Array  # [d]
    whitening: Array  # [d, d], after which a new document like the training ones is at a squared distance of 1
    fading: Array  # [], or 0 where confidence does not fade

    @classmethod
    def none(cls) -> "Distance":
        return cls(np.zeros(1, np.float32), np.zeros((0, 0), np.float32), np.zeros((), np.float32))

    @classmethod
    def fitted(cls, texts: Array, fades: bool) -> "Distance":
        count = len(texts)
        centred = texts.astype(np.float64) - texts.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        matrix = axes / np.sqrt(np.maximum(variances, 0) + variances.sum() / max(len(variances), 1) + 1e-9)
        leverage = ((centred @ matrix) ** 2).sum(1)
        # A row is also further from the mean of the others than from the mean of all.
        left_out = leverage / np.maximum(1 - leverage - 1 / count, 1e-6) * count / (count - 1)
        parts = texts.mean(0), matrix / np.sqrt(max(left_out.mean(), 1e-9)), np.array(fades / HALVED_BEYOND)
        return cls._make(part.astype(np.float32) for part in parts)

    def of(self, texts: Array) -> Array:
        return np.asarray((((texts - self.text_centre) @ self.whitening) ** 2).sum(1, keepdims=True))

    def faded(self, logits: Array, texts: Array) -> Array:
        """The likeliest label stays the same."""
        if not self.fading:
            return logits
        return np.asarray(logits / (1 + (self.fading * np.maximum(self.of(texts) - 1, 0)) ** 2))
