"""M-BoE: an encoder's vector for a document, plus an attention-weighted bag of the document's entities.

The equations and symbols are those of "A Multilingual Bag-of-Entities Model for Zero-Shot Cross-Lingual Text
Classification". h is the text's vector, v an entity's vector, a the attention on each entity, and z the bag's vector.
All vectors have d dimensions. `bag_of_entities.py` has equations 1 to 3, which give z, and this file has equation 4.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from mboe_train.model.bag_of_entities import BagOfEntities, PaddedBags
from mboe_train.model.recipes import Recipe
from mboe_train.pooling import Pooling

DROPOUT = 0.1
FROZEN_HIDDEN_UNITS = 128


class Bags(NamedTuple):
    """A batch's padded bags, with what is known of their U distinct entities."""

    padded: PaddedBags
    vectors: Tensor  # [U, W], from the table of entity vectors, whose width is W
    trained_rows: Tensor  # [U], the row in `MBoE.offsets`, or 0 for an entity that training never saw


class MBoE(nn.Module):
    """The network. `read` encodes the text, and `forward` adds the bag of entities and classifies.

    `recipe` selects the variant. Its `text` is "first" (fine-tuning), "frozen" or "words", its `features` name the
    attention's inputs, and its `combine` says whether h and z are added or concatenated. `pooling` turns the encoder's
    token states into h. `labels` is the number of classes. Without `entities`, only the text is used.

    Fine-tuning moves `trained` entities of the training set by their `offsets`. All others keep the table's vector.
    """

    def __init__(
        self, recipe: Recipe, encoder: Any, pooling: Pooling, labels: int, entities: BagOfEntities | None, trained: int
    ) -> None:
        super().__init__()
        self.recipe = recipe
        self.encoder = encoder
        self.pooling = pooling
        self.entities = entities
        width = pooling.width(encoder.config.hidden_size)
        if entities is not None:
            # Row 0 stays zero.
            self.offsets = nn.Embedding.from_pretrained(torch.zeros(trained + 1, width), freeze=False, padding_idx=0)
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
            return torch.zeros_like(h), torch.zeros_like(bags.padded.commonness)
        v = self.entities.project(bags.vectors.float()) + self.offsets(bags.trained_rows)  # [U, d]
        return self.entities.attend(h, v, bags.padded)

    def classify(self, h: Tensor, z: Tensor) -> Tensor:
        """Equation 4: return the logits, [B, labels]."""
        document = torch.cat([h, z], dim=1) if self.recipe.combine == "concat" else h + z
        logits: Tensor = self.classifier(self.dropout(self.hidden(document)))
        return logits

    def forward(self, h: Tensor, bags: Bags) -> tuple[Tensor, Tensor]:
        """Return the logits, [B, labels], and the attention on each entity, [B, K]."""
        z, a = self.bag(h, bags)
        return self.classify(h, z), a
