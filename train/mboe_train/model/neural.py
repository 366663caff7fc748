"""The predictor of the recipes that train a network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from mboe_core.mapped import Array
from mboe_train.devices import for_prediction, within_memory
from mboe_train.encoders import Encoder
from mboe_train.model.examples import Example
from mboe_train.model.network import Batch, EntityEmbedding, MBoE
from mboe_train.model.predictor import Predictor


@dataclass(kw_only=True)
class NeuralPredictor(Predictor):
    encoder: Encoder
    model: MBoE
    trained_items: Array  # sorted; entry i has row i + 1 of the model's offsets
    device: torch.device

    def arrays(self) -> dict[str, Array]:
        state = self.model.state_dict()
        head = {name: value.cpu().numpy() for name, value in state.items() if not name.startswith("encoder.")}
        return head | {"trained_items": self.trained_items}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        encoder, embeddings, trained = parts["encoder"], parts["embeddings"], arrays["trained_items"]
        entities = embeddings and EntityEmbedding(embeddings.table.width, encoder.width, len(trained))
        model = MBoE(parts["recipe"], encoder.network, len(parts["labels"].names), entities)
        head = {name: torch.tensor(array) for name, array in arrays.items() if name != "trained_items"}
        model.load_state_dict(encoder.network.state_dict(prefix="encoder.") | head)
        return cls(**parts, model=model.to(parts["device"]), trained_items=trained)

    def batch(self, examples: Sequence[Example]) -> Batch:
        """Only the vectors of this batch's entities leave the table."""
        items, positions = np.unique(np.concatenate([example.bag.items for example in examples]), return_inverse=True)
        sizes = np.array([len(example.bag.items) for example in examples])
        mask = np.arange(sizes.max()) < sizes[:, None]
        entities, commonness = np.zeros(mask.shape, np.int64), np.zeros(mask.shape, np.float32)
        entities[mask], commonness[mask] = positions, np.concatenate([example.bag.commonness for example in examples])
        vectors = self.embeddings.read(items) if self.embeddings else np.empty((0, 0), np.float16)
        after = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(after > np.searchsorted(self.trained_items, items), after, 0)
        windows, shares = self.encoder.split_windows([example.tokens for example in examples], self.settings.max_length)
        arrays = (shares, vectors, trained_rows, entities, commonness, mask)
        ids, token_mask = self.encoder.pad(windows, self.device)
        return Batch(ids, token_mask, *(torch.from_numpy(array).to(self.device) for array in arrays))

    @torch.inference_mode()
    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        self.model.eval()
        logits, attention = np.empty((len(examples), len(self.labels.names))), [np.empty(0)] * len(examples)
        order = sorted(range(len(examples)), key=lambda at: -len(examples[at].tokens))
        size = self.settings.batch_size // self.settings.accumulate
        for start in range(0, len(order), size):
            chosen = order[start : start + size]
            with (
                within_memory(self.device, "Use --device cpu, or train with more --accumulate."),
                for_prediction(self.device),
            ):
                scores, weights = self.model(self.batch([examples[at] for at in chosen]))
            logits[chosen] = scores.cpu().double().numpy()
            for at, row in zip(chosen, weights.float().cpu().numpy(), strict=True):
                attention[at] = row[: len(examples[at].bag.items)]
            advance(len(chosen))
        return logits, attention
