"""The predictor of the recipes that train a network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mboe_core.arrays import Array
from mboe_train.devices import within_memory
from mboe_train.encoders import Encoder
from mboe_train.model.distance import Distance
from mboe_train.model.examples import Example
from mboe_train.model.network import Bags, EntityEmbedding, MBoE
from mboe_train.model.predictor import Predictor
from mboe_train.model.wiki_statistics import UsualBags

# What is saved of it with the encoder.
_OF_ENCODER = ("encoder.", "pooling.")


@dataclass(kw_only=True)
class NeuralPredictor(Predictor):
    encoder: Encoder
    model: MBoE
    trained_items: Array  # sorted; entry i has row i + 1 of the model's offsets
    distance: Distance = field(default_factory=Distance.none)
    centres_bags: bool = False  # on the mean of their own language

    @cached_property
    def _usual_bags(self) -> UsualBags:
        assert self.embeddings
        return UsualBags(self.folder, self.embeddings, self.settings.detection, self.lang)

    def arrays(self) -> dict[str, Array]:
        state = self.model.state_dict()
        head = {name: value.cpu().numpy() for name, value in state.items() if not name.startswith(_OF_ENCODER)}
        return (
            head
            | self.distance._asdict()
            | {"trained_items": self.trained_items, "centres_bags": np.array(self.centres_bags)}
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        encoder = parts["encoder"]
        embeddings = parts["embeddings"]
        trained = arrays["trained_items"]
        entities = embeddings and EntityEmbedding(embeddings.table.width, encoder.width, len(trained))
        model = MBoE(parts["recipe"], encoder.network, encoder.pooling, len(parts["labels"].names), entities)
        head = {
            name: torch.tensor(array)
            for name, array in arrays.items()
            if name not in ("trained_items", "centres_bags", *Distance._fields)
        }
        model.load_state_dict(
            {name: value for name, value in model.state_dict().items() if name.startswith(_OF_ENCODER)} | head
        )
        distance = Distance._make(arrays[name] for name in Distance._fields)
        return cls(
            **parts,
            model=model.to(parts["device"]),
            trained_items=trained,
            distance=distance,
            centres_bags=bool(arrays["centres_bags"]),
        )

    def bags(self, examples: Sequence[Example]) -> Bags:
        """Only the vectors of this batch's entities leave the table."""
        items, positions = np.unique(np.concatenate([example.bag.items for example in examples]), return_inverse=True)
        sizes = np.array([len(example.bag.items) for example in examples])
        mask = np.arange(sizes.max()) < sizes[:, None]
        entities = np.zeros(mask.shape, np.int64)
        commonness = np.zeros(mask.shape, np.float32)
        entities[mask] = positions
        commonness[mask] = np.concatenate([example.bag.commonness for example in examples])
        vectors = self.embeddings.read(items) if self.embeddings else np.empty((0, 0), np.float16)
        after = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(after > np.searchsorted(self.trained_items, items), after, 0)
        arrays = (vectors, trained_rows, entities, commonness, mask)
        return Bags._make(torch.from_numpy(array).to(self.device) for array in arrays)

    def encode(self, examples: Sequence[Example]) -> Array:
        return self.encoder.vectors([example.tokens for example in examples], self.device, self.model.read)

    def random_window(self, example: Example, random: np.random.Generator) -> Array:
        """The one in which a random token lies."""
        start = int(random.integers(max(len(example.tokens), 1))) // self.encoder.length * self.encoder.length
        return example.tokens[start : start + self.encoder.length]

    def in_batches(self, examples: Sequence[Example], texts: Array) -> Iterator[tuple[slice, Tensor, Bags]]:
        """Some of the examples at a time, with their h and their bags."""
        size = self.settings.batch_size // self.settings.accumulate
        for part in (slice(start, start + size) for start in range(0, len(examples), size)):
            yield part, torch.from_numpy(texts[part]).to(self.device), self.bags(examples[part])

    def _centre(self, logits: Array, examples: Sequence[Example]) -> None:
        """A shift of every entity's vector shifts z, and so the logits, by a constant."""
        entities = self.model.entities
        assert entities is not None
        to_logits = self.model.classifier.weight @ entities.projection.weight / entities.spread
        langs = np.array([one.lang if len(one.bag.items) and not one.bag.is_given else self.lang for one in examples])
        for lang in set(langs.tolist()):
            if (shift := self._usual_bags.shift(lang)) is not None:
                logits[langs == lang] -= to_logits.detach().cpu().numpy() @ shift

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        texts = self.text_vectors(examples, advance)
        logits = np.empty((len(examples), len(self.labels.names)))
        attention = list[Array]()
        self.model.eval()
        with torch.inference_mode(), within_memory(self.device, "Use --device cpu, or train with more --accumulate."):
            for part, h, bags in self.in_batches(examples, texts):
                scores, weights = self.model(h, bags)
                logits[part] = scores.cpu().double().numpy()
                rows = zip(weights.cpu().numpy(), examples[part], strict=True)
                attention += [row[: len(example.bag.items)] for row, example in rows]
        if self.centres_bags:
            self._centre(logits, examples)
        return self.distance.faded(logits, texts), attention
