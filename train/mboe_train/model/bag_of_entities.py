"""Equations 1 to 3 of M-BoE as a torch module, and the padded tensors that it reads.

The symbols are those of "A Multilingual Bag-of-Entities Model for Zero-Shot Cross-Lingual Text Classification". h is
a text's vector, v an entity's vector, a the attention on each entity, and z the bag's vector. All have d dimensions.
An entity's commonness is the share of its mention's links in Wikipedia that lead to it.

Both `network.py` and users' own models, through `mboe.torch`, are built on this module.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from mboe_core.arrays import Array
from mboe_core.errors import MboeError
from mboe_train.model.bags import EMPTY, Bag

FEATURES = ("cosine", "commonness")
# The initial standard deviation of v in each dimension. That of an encoder's h is about 1.
ENTITY_SCALE = 0.5


class PaddedBags(NamedTuple):
    """B documents' bags, each padded to K entries. They have U distinct entities in all."""

    entities: Tensor  # [B, K], indexes among the U
    commonness: Tensor  # [B, K]
    mask: Tensor  # [B, K], False for padding


def pad_bags(bags: Sequence[Bag]) -> tuple[Array, PaddedBags]:
    """Return the items (QID numbers) of the bags' distinct entities, [U], and the bags as padded tensors."""
    items, indexes = np.unique(np.concatenate([bag.items for bag in (EMPTY, *bags)]), return_inverse=True)
    sizes = np.array([len(bag.items) for bag in bags], np.int64)
    mask = np.arange(sizes.max(initial=0)) < sizes[:, None]
    entities = np.zeros(mask.shape, np.int64)
    commonness = np.zeros(mask.shape, np.float32)
    entities[mask] = indexes
    commonness[mask] = np.concatenate([bag.commonness for bag in (EMPTY, *bags)])
    return items, PaddedBags._make(map(torch.from_numpy, (entities, commonness, mask)))


class BagOfEntities(nn.Module):
    """Pools a document's candidate entities into one vector, by attention. These are equations 1 to 3 of M-BoE.

    Add the result to your encoder's vector for the text, and classify the sum. A learned projection takes the entities'
    vectors to your encoder's width. Its initial scale suits vectors of length 1, as `EntityCollator` gives them.

    Args:
        width: The number of dimensions of your encoder's vector for a text.
        entity_width: The number of dimensions of an entity's vector, which is `EntityCollator.width`.
        features: What an entity's attention depends on: "cosine", its similarity to the text, and "commonness". With
            neither, all entities count equally.

    Example:
        >>> bag = BagOfEntities(768, collator.width)
        >>> z = bag(h, **collator(["Japan beat France."], "en"))
    """

    # These two standardise the entities' vectors.
    centre: Tensor  # [entity_width]
    spread: Tensor  # a scalar

    def __init__(self, width: int, entity_width: int, features: Sequence[str] = FEATURES) -> None:
        super().__init__()
        if isinstance(features, str) or not set(features) <= set(FEATURES):
            raise MboeError(f"The features are {features!r}. Give a list that has any of {', '.join(FEATURES)}.")
        self.features = tuple(features)
        self.register_buffer("centre", torch.zeros(entity_width))
        # An orthogonal projection spreads a length of 1 over the larger of the two widths.
        self.register_buffer("spread", torch.tensor(max(width, entity_width) ** -0.5 / ENTITY_SCALE))
        self.projection = nn.Linear(entity_width, width, bias=False)
        nn.init.orthogonal_(self.projection.weight)
        self.attention = nn.Parameter(torch.ones(len(features))) if features else None  # a weight for each feature

    def project(self, vectors: Tensor) -> Tensor:
        """Return v, [..., width], for entities' vectors, [..., entity_width]."""
        v: Tensor = self.projection((vectors - self.centre) / self.spread)
        return v

    def attend(self, h: Tensor, v: Tensor, bags: PaddedBags) -> tuple[Tensor, Tensor]:
        """Return z, [B, d], and a, [B, K], from h, [B, d], and the v of the batch's distinct entities, [U, d]."""
        # Equation 3: an entity's features are its cosine with the document, and its commonness.
        cosine = (normalize(h, dim=1) @ normalize(v, dim=1).T).gather(1, bags.entities)  # [B, K]
        features = {"cosine": cosine.float(), "commonness": bags.commonness.float()}

        # Equation 2: attention is a softmax of the weighted features. A document without entities has a = 0, so z = 0.
        scores = torch.zeros_like(features["commonness"])  # [B, K]
        if self.attention is not None:
            scores = (torch.stack([features[name] for name in self.features], dim=2) * self.attention).sum(2)
        a = scores.masked_fill(~bags.mask, -1e9).softmax(dim=1) * bags.mask  # [B, K]

        # Equation 1: z is the weighted sum of v. Summing a by distinct entity first avoids a tensor of [B, K, d].
        z = a.new_zeros(len(h), len(v)).scatter_add(1, bags.entities, a).to(v.dtype) @ v  # [B, U] @ [U, d]
        return z, a

    def forward(self, h: Tensor, entity_vectors: Tensor, commonness: Tensor, entity_mask: Tensor) -> Tensor:
        """Return each document's bag as one vector.

        Args:
            h: Your encoder's vector for each text, [documents, width].
            entity_vectors: From `EntityCollator`, [documents, entities, entity_width].
            commonness: From `EntityCollator`, [documents, entities].
            entity_mask: From `EntityCollator`, [documents, entities]. It is false for padding.

        Returns:
            z, [documents, width]. It is zero for a document with no entities.

        Example:
            >>> logits = classifier(h + bag(h, entity_vectors, commonness, entity_mask))
        """
        mask = entity_mask.bool()
        v = self.project(entity_vectors.to(self.centre.dtype)).flatten(0, 1)
        entities = torch.arange(mask.numel(), device=mask.device).view(mask.shape)
        z, _attention = self.attend(h.to(v.dtype), v, PaddedBags(entities, commonness, mask))
        return z.to(h.dtype)
