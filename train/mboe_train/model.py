"""M-BoE: an encoder's vector for a document, plus an attention-weighted bag of the document's entities."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

DROPOUT = 0.1


class Batch(NamedTuple):
    """B documents of T tokens and K entities each, padded. Between them they have U distinct entities."""

    token_ids: Tensor  # [B, T]
    token_mask: Tensor  # [B, T]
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
        if table_width == width:
            # The vectors may lie in the encoder's own space. They start there, at about the size of its states.
            self.projection.weight.data = torch.eye(width) / 2
        self.offsets = nn.Embedding.from_pretrained(torch.zeros(trained + 1, width), freeze=False, padding_idx=0)

    def forward(self, vectors: Tensor, trained_rows: Tensor) -> Tensor:
        embedded: Tensor = self.projection((vectors - self.centre) / self.spread) + self.offsets(trained_rows)
        return embedded


class MBoE(nn.Module):
    def __init__(self, encoder: Any, labels: int, entities: EntityEmbedding | None) -> None:
        super().__init__()
        self.encoder, self.entities = encoder, entities
        self.attention = nn.Parameter(torch.ones(2))
        self.dropout = nn.Dropout(DROPOUT)
        self.classifier = nn.Linear(encoder.config.hidden_size, labels)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The logits [B, labels], and the attention on each entity [B, K]."""
        h = self.encoder(input_ids=batch.token_ids, attention_mask=batch.token_mask).last_hidden_state[:, 0]  # [B, d]
        if self.entities is None or not len(batch.vectors):
            return self.classifier(self.dropout(h)), torch.zeros_like(batch.commonness)
        v = self.entities(batch.vectors, batch.trained_rows)  # [U, d]

        # Equation 3: an entity's features are its cosine with the document, and its commonness.
        cosine = (normalize(h, dim=1) @ normalize(v, dim=1).T).gather(1, batch.entities)  # [B, K]
        features = torch.stack([cosine.float(), batch.commonness], dim=2)  # [B, K, 2]

        # Equation 2. A document without entities gets no weight anywhere, so its z is 0.
        scores = (features * self.attention).sum(2).masked_fill(~batch.entity_mask, -1e9)
        a = scores.softmax(dim=1) * batch.entity_mask  # [B, K]

        # Equation 1. Adding up each distinct entity's weight first avoids a tensor of [B, K, d].
        z = a.new_zeros(len(h), len(v)).scatter_add(1, batch.entities, a) @ v  # [B, d]

        # Equation 4.
        return self.classifier(self.dropout(h + z)), a
