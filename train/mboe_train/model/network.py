"""M-BoE: an encoder's vector for a document, plus an attention-weighted bag of the document's entities."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, normalize

from mboe_train.model.recipes import Recipe

DROPOUT = 0.1
FROZEN_HIDDEN_UNITS = 128


class Batch(NamedTuple):
    """B documents of K entities each, in N windows of T tokens, padded. They have U distinct entities in all."""

    token_ids: Tensor  # [N, T]
    token_mask: Tensor  # [N, T]
    shares: Tensor  # [B, N], how much of each document each window is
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
    def __init__(self, recipe: Recipe, encoder: Any, labels: int, entities: EntityEmbedding | None) -> None:
        super().__init__()
        self.recipe, self.encoder, self.entities = recipe, encoder, entities
        width = encoder.config.hidden_size
        self.attention = nn.Parameter(torch.ones(len(recipe.features))) if entities and recipe.features else None
        self.dropout = nn.Dropout(DROPOUT)
        self.hidden: nn.Module = nn.Identity()
        if recipe.text in ("frozen", "words"):
            encoder.requires_grad_(False).get_input_embeddings().requires_grad_(recipe.text == "words")
        if recipe.text == "frozen":
            self.hidden, width = nn.Sequential(nn.Linear(width, FROZEN_HIDDEN_UNITS), nn.Tanh()), FROZEN_HIDDEN_UNITS
        self.classifier = nn.Linear(width * (2 if recipe.combine == "concat" else 1), labels)

    def _text(self, batch: Batch) -> Tensor:
        """The paper's h, [B, d]."""
        if self.recipe.text == "words":
            states = self.encoder.get_input_embeddings()(batch.token_ids)
            states = layer_norm(states, states.shape[-1:])
        else:
            self.encoder.train(self.training and self.recipe.text != "frozen")
            states = self.encoder(input_ids=batch.token_ids, attention_mask=batch.token_mask).last_hidden_state
        mask = batch.token_mask[..., None]
        h: Tensor = states[:, 0] if self.recipe.text == "first" else (states.float() * mask).sum(1) / mask.sum(1)
        return h if len(h) == len(batch.shares) else batch.shares @ h

    def _bag(self, h: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The paper's z, [B, d], and a, [B, K]."""
        if self.entities is None or not len(batch.vectors):
            return torch.zeros_like(h), torch.zeros_like(batch.commonness)
        v = self.entities(batch.vectors, batch.trained_rows)  # [U, d]

        # Equation 3: an entity's features are its cosine with the document, and its commonness.
        cosine = (normalize(h, dim=1) @ normalize(v, dim=1).T).gather(1, batch.entities)  # [B, K]
        features = {"cosine": cosine.float(), "commonness": batch.commonness}

        # Equation 2. A document without entities gets no weight anywhere, so its z is 0.
        scores = torch.zeros_like(batch.commonness)  # [B, K]
        if self.attention is not None:
            scores = (torch.stack([features[name] for name in self.recipe.features], dim=2) * self.attention).sum(2)
        a = scores.masked_fill(~batch.entity_mask, -1e9).softmax(dim=1) * batch.entity_mask  # [B, K]

        # Equation 1. Adding up each distinct entity's weight first avoids a tensor of [B, K, d].
        return a.new_zeros(len(h), len(v)).scatter_add(1, batch.entities, a) @ v, a

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Equation 4: the logits [B, labels]. With them comes the attention on each entity [B, K]."""
        h = self._text(batch)
        z, a = self._bag(h, batch)
        document = torch.cat([h, z], dim=1) if self.recipe.combine == "concat" else h + z
        return self.classifier(self.dropout(self.hidden(document))), a
