"""M-BoE: an encoder's vector for a document, plus an attention-weighted bag of the document's entities.

The equations and symbols are those of "A Multilingual Bag-of-Entities Model for Zero-Shot Cross-Lingual Text
Classification". h is the text's vector, v an entity's vector, a the attention on each entity, and z the bag's vector.
All vectors have d dimensions. An entity's commonness is the share of its mention's links in Wikipedia that lead to it.
"""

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

    vectors: Tensor  # [U, W], from the table of entity vectors, whose width is W
    trained_rows: Tensor  # [U], the row in `EntityEmbedding.offsets`, or 0 for an entity that training never saw
    entities: Tensor  # [B, K], indexes among the U
    commonness: Tensor  # [B, K]
    entity_mask: Tensor  # [B, K], False for padding


class EntityEmbedding(nn.Module):
    """Maps a vector from the table of entity vectors, of any width, to the paper's v.

    Fine-tuning moves the entities of the training set by their `offsets`. All others keep the table's vector, and
    pass through the same projection.
    """

    # Training sets these two, which standardise the table's vectors.
    centre: Tensor  # [W]
    spread: Tensor  # a scalar

    def __init__(self, table_width: int, width: int, trained: int) -> None:
        """`width` is d, and `trained` is the number of entities that get an offset. Row 0 of `offsets` stays zero."""
        super().__init__()
        # An encoder's vectors all point much the same way. Centred, their cosines tell entities apart.
        self.register_buffer("centre", torch.zeros(table_width))
        self.register_buffer("spread", torch.ones(()))
        self.projection = nn.Linear(table_width, width, bias=False)
        nn.init.orthogonal_(self.projection.weight)
        self.offsets = nn.Embedding.from_pretrained(torch.zeros(trained + 1, width), freeze=False, padding_idx=0)

    def forward(self, vectors: Tensor, trained_rows: Tensor) -> Tensor:
        """Return v, [U, d], for the fields of `Bags` that have these names."""
        embedded: Tensor = self.projection((vectors.float() - self.centre) / self.spread) + self.offsets(trained_rows)
        return embedded


class MBoE(nn.Module):
    """The network. `read` encodes the text, and `forward` adds the bag of entities and classifies.

    `recipe` selects the variant. Its `text` is "first" (fine-tuning), "frozen" or "words", its `features` name the
    attention's inputs, and its `combine` says whether h and z are added or concatenated. `pooling` turns the encoder's
    token states into h. `labels` is the number of classes. Without `entities`, only the text is used.
    """

    def __init__(
        self, recipe: Recipe, encoder: Any, pooling: Pooling, labels: int, entities: EntityEmbedding | None
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = encoder
        self.pooling = pooling
        self.entities = entities
        width = pooling.width(encoder.config.hidden_size)
        # One weight for each attention feature.
        self.attention = nn.Parameter(torch.ones(len(recipe.features))) if entities and recipe.features else None
        self.dropout = nn.Dropout(DROPOUT)
        # Only the variant "frozen" has a hidden layer before the classifier.
        self.hidden: nn.Module = nn.Identity()
        if recipe.text in ("frozen", "words"):
            # Both variants freeze the transformer. "words" still trains its token embeddings.
            encoder.requires_grad_(False)
            encoder.get_input_embeddings().requires_grad_(recipe.text == "words")
        if recipe.text == "frozen":
            self.hidden = nn.Sequential(nn.Linear(width, FROZEN_HIDDEN_UNITS), nn.Tanh())
            width = FROZEN_HIDDEN_UNITS
        self.classifier = nn.Linear(width * (2 if recipe.combine == "concat" else 1), labels)

    def read(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Return h, [B, d], for one window of tokens per document, [B, T]. Callers average a long text's windows."""
        if self.recipe.text == "words":
            # This variant skips the transformer, and pools the normalised token embeddings.
            states = self.encoder.get_input_embeddings()(ids)
            states = layer_norm(states, states.shape[-1:])
        else:
            states = self.encoder(input_ids=ids, attention_mask=mask).last_hidden_state
        h: Tensor = self.pooling(states, mask)
        return h

    def bag(self, h: Tensor, bags: Bags) -> tuple[Tensor, Tensor]:
        """Return the bag's vector z, [B, d], and the attention a, [B, K]."""
        if self.entities is None or not len(bags.vectors):
            return torch.zeros_like(h), torch.zeros_like(bags.commonness)
        v = self.entities(bags.vectors, bags.trained_rows)  # [U, d]

        # Equation 3: an entity's features are its cosine with the document, and its commonness.
        cosine = (normalize(h, dim=1) @ normalize(v, dim=1).T).gather(1, bags.entities)  # [B, K]
        features = {"cosine": cosine.float(), "commonness": bags.commonness}

        # Equation 2: attention is a softmax of the weighted features. A document without entities has a = 0, so z = 0.
        scores = torch.zeros_like(bags.commonness)  # [B, K]
        if self.attention is not None:
            scores = (torch.stack([features[name] for name in self.recipe.features], dim=2) * self.attention).sum(2)
        a = scores.masked_fill(~bags.entity_mask, -1e9).softmax(dim=1) * bags.entity_mask  # [B, K]

        # Equation 1: z is the weighted sum of v. Summing a by distinct entity first avoids a tensor of [B, K, d].
        z = a.new_zeros(len(h), len(v)).scatter_add(1, bags.entities, a) @ v  # [B, U] @ [U, d]
        return z, a

    def forward(self, h: Tensor, bags: Bags) -> tuple[Tensor, Tensor]:
        """Equation 4: return the logits, [B, labels], and the attention on each entity, [B, K]."""
        z, a = self.bag(h, bags)
        document = torch.cat([h, z], dim=1) if self.recipe.combine == "concat" else h + z
        return self.classifier(self.dropout(self.hidden(document))), a
