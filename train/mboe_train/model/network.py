"""M-BoE: an encoder's vector for a document, plus an attention-weighted bag of the document's entities."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from mboe_train.model.recipes import Recipe
from mboe_train.pooling import Pooling

DROPOUT = 0.1
FROZEN_HIDDEN_UNITS = 128


class Bags(NamedTuple):
    """B documents of K entities each, padded. They have U distinct entities in all."""

    vectors: Tensor  # [U, W], as the table has them
    trained_rows: Tensor  # [U], the row of `offsets`, or 0 for an entity that training never saw
    entities: Tensor  # [B, K], positions among the U
    commonness: Tensor  # [B, K]
    entity_mask: Tensor  # [B, K]


class EntityEmbedding(nn.Module):
    """From a vector in the table, of any width, to the paper's v.

    Fine-tuning moves the entities of the training set by their `offsets`. All others keep the table's vector, and
    pass through the same projection.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, table_width: int, width: int, trained: int) -> None:
        super().__init__()
        # An encoder's vectors all point much the same way. Centred, their cosines tell entities apart.
        self.register_buffer("centre", torch.zeros(table_width))
        self.register_buffer("spread", torch.ones(()))
        self.projection = nn.Linear(table_width, width, bias=False)
        nn.init.orthogonal_(self.projection.weight)
        self.offsets = nn.Embedding.from_pretrained(torch.zeros(trained + 1, width), freeze=False, padding_idx=0)

    def forward(self, vectors: Tensor, trained_rows: Tensor) -> Tensor:
        embedded: Tensor = self.projection((vectors.float() - self.centre) / self.spread) + self.offsets(trained_rows)
        return embedded


class MBoE(nn.Module):
    def __init__(
        self, recipe: Recipe, encoder: Any, pooling: Pooling, labels: int, entities: EntityEmbedding | None
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = encoder
        self.pooling = pooling
        self.entities = entities
        width = pooling.width(encoder.config.hidden_size)
        self.attention = nn.Parameter(torch.ones(len(recipe.features))) if entities and recipe.features else None
        self.dropout = nn.Dropout(DROPOUT)
        self.hidden: nn.Module = nn.Identity()
        if recipe.text in ("frozen", "words"):
            encoder.requires_grad_(False).get_input_embeddings().requires_grad_(recipe.text == "words")
        if recipe.text == "frozen":
            self.hidden = nn.Sequential(nn.Linear(width, FROZEN_HIDDEN_UNITS), nn.Tanh())
            width = FROZEN_HIDDEN_UNITS
        self.classifier = nn.Linear(width * (2 if recipe.combine == "concat" else 1), labels)

    def read(self, ids: Tensor, mask: Tensor) -> Tensor:
        """The paper's h, [B, d], for a window of each document, [B, T]. A longer document's is its windows' mean."""
        if self.recipe.text == "words":
            states = self.encoder.get_input_embeddings()(ids)
            states = layer_norm(states, states.shape[-1:])
        else:
            states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        h: Tensor = self.pooling(states, mask)
        return h

    def bag(self, h: Tensor, bags: Bags) -> tuple[Tensor, Tensor]:
        """The paper's z, [B, d], and a, [B, K]."""
        if self.entities is None or not len(bags.vectors):
            return torch.zeros_like(h), torch.zeros_like(bags.commonness)
        v = self.entities(bags.vectors, bags.trained_rows)  # [U, d]

        # Equation 3: an entity's features are its cosine with the document, and its commonness.
        cosine = (normalize(h, dim=1) @ normalize(v, dim=1).T).gather(1, bags.entities)  # [B, K]
        features = {"cosine": cosine.float(), "commonness": bags.commonness}

        # Equation 2. A document without entities gets no weight anywhere, so its z is 0.
        scores = torch.zeros_like(bags.commonness)  # [B, K]
        if self.attention is not None:
            scores = (torch.stack([features[name] for name in self.recipe.features], dim=2) * self.attention).sum(2)
        a = scores.masked_fill(~bags.entity_mask, -1e9).softmax(dim=1) * bags.entity_mask  # [B, K]

        # Equation 1. Adding up each distinct entity's weight first avoids a tensor of [B, K, d].
        return a.new_zeros(len(h), len(v)).scatter_add(1, bags.entities, a) @ v, a

    def forward(self, h: Tensor, bags: Bags) -> tuple[Tensor, Tensor]:
        """Equation 4: the logits [B, labels]. With them comes the attention on each entity [B, K]."""
        z, a = self.bag(h, bags)
        document = torch.cat([h, z], dim=1) if self.recipe.combine == "concat" else h + z
        return self.classifier(self.dropout(self.hidden(document))), a
