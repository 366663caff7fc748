"""The predictor for recipes that train a torch network. It batches examples for `MBoE`, and corrects its logits.

As in the paper, h is a document's text vector, and z is the attention-weighted mean of its bag's entity vectors. An
entity is identified by its item, the number of its Wikidata QID.
"""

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
from mboe_train.model.mean_bags import MeanBags
from mboe_train.model.network import Bags, EntityEmbedding, MBoE
from mboe_train.model.predictor import Predictor

# Entries of the model's state dict that have these prefixes are saved with the encoder, and not in `arrays`.
_ENCODER_PREFIXES = ("encoder.", "pooling.")


@dataclass(kw_only=True)
class NeuralPredictor(Predictor):
    """A `Predictor` whose logits come from the M-BoE network."""

    encoder: Encoder
    model: MBoE
    trained_items: Array  # the fine-tuned entities, sorted; entry i has row i + 1 of the model's offsets
    distance: Distance = field(default_factory=Distance.none)  # for temperature scaling of unusual texts
    centres_bags: bool = False  # whether to correct for each language's mean bag

    @cached_property
    def _mean_bags(self) -> MeanBags:
        """The mean vector of the entities that are detected in each language's Wikipedia."""
        assert self.embeddings
        return MeanBags(self.folder, self.embeddings, self.settings.detection, self.lang)

    def arrays(self) -> dict[str, Array]:
        """Return the network's weights other than the encoder's, and this class's own fields, by name."""
        state = self.model.state_dict()
        head = {name: value.cpu().numpy() for name, value in state.items() if not name.startswith(_ENCODER_PREFIXES)}
        return (
            head
            | self.distance._asdict()
            | {"trained_items": self.trained_items, "centres_bags": np.array(self.centres_bags)}
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        """Rebuild the network around `parts["encoder"]`, which is already loaded, from the result of `arrays`."""
        encoder = parts["encoder"]
        embeddings = parts["embeddings"]
        trained_items = arrays["trained_items"]
        entities = EntityEmbedding(embeddings.table.width, encoder.width, len(trained_items)) if embeddings else None
        model = MBoE(parts["recipe"], encoder.network, encoder.pooling, len(parts["labels"].names), entities)

        not_weights = ("trained_items", "centres_bags", *Distance._fields)
        head_state = {name: torch.tensor(array) for name, array in arrays.items() if name not in not_weights}
        encoder_state = {
            name: value for name, value in model.state_dict().items() if name.startswith(_ENCODER_PREFIXES)
        }
        model.load_state_dict(encoder_state | head_state)

        distance = Distance._make(arrays[name] for name in Distance._fields)
        return cls(
            **parts,
            model=model.to(parts["device"]),
            trained_items=trained_items,
            distance=distance,
            centres_bags=bool(arrays["centres_bags"]),
        )

    def bags(self, examples: Sequence[Example]) -> Bags:
        """Collate the examples' bags into padded tensors on the device. Only this batch's entity vectors are read."""
        all_items = np.concatenate([example.bag.items for example in examples])
        items, item_indexes = np.unique(all_items, return_inverse=True)
        sizes = np.array([len(example.bag.items) for example in examples])
        mask = np.arange(sizes.max()) < sizes[:, None]  # [examples, largest bag], False for padding
        entities = np.zeros(mask.shape, np.int64)
        commonness = np.zeros(mask.shape, np.float32)
        entities[mask] = item_indexes
        commonness[mask] = np.concatenate([example.bag.commonness for example in examples])

        vectors = self.embeddings.read(items) if self.embeddings else np.empty((0, 0), np.float16)
        # Find each item's row of the model's offsets, the learned changes to the fine-tuned entities' vectors.
        # For the item at index i of `trained_items`, `left` is i and `right` is i + 1, which is its row.
        # For any other item the two are equal, and its row is 0.
        left = np.searchsorted(self.trained_items, items, "left")
        right = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(right > left, right, 0)
        arrays = (vectors, trained_rows, entities, commonness, mask)
        return Bags._make(torch.from_numpy(array).to(self.device) for array in arrays)

    def encode(self, examples: Sequence[Example]) -> Array:
        """Return h for each example, [examples, width]."""
        # `model.read` encodes a batch of windows as the recipe says, and `vectors` averages each example's windows.
        return self.encoder.vectors([example.tokens for example in examples], self.device, read=self.model.read)

    def random_window(self, example: Example, random: np.random.Generator) -> Array:
        """Return the tokens of one of the example's windows (encoder inputs), drawn in proportion to its length."""
        # The tokens hold the windows one after another, each of `encoder.length`. Take the window of a random token.
        token = int(random.integers(max(len(example.tokens), 1)))
        start = token - token % self.encoder.length
        return example.tokens[start : start + self.encoder.length]

    def in_batches(self, examples: Sequence[Example], text_vectors: Array) -> Iterator[tuple[slice, Tensor, Bags]]:
        """Yield each batch's slice of the examples, its rows of `text_vectors`, and its bags."""
        # Use the size of one pass in training, where `accumulate` splits a batch to save memory.
        size = self.settings.batch_size // self.settings.accumulate
        for start in range(0, len(examples), size):
            part = slice(start, start + size)
            yield part, torch.from_numpy(text_vectors[part]).to(self.device), self.bags(examples[part])

    def _subtract_language_shifts(self, logits: Array, examples: Sequence[Example]) -> None:
        """Correct the logits, in place, for how each language's mean bag differs from the training language's.

        Shifting every entity's vector shifts z, and so the logits, by a constant. So the correction can be applied
        after the network has run.
        """
        entities = self.model.entities
        assert entities is not None
        # [labels, table width]: the linear map from a vector in the table to the logits. The network divides
        # such a vector by `spread`, projects it, and classifies it.
        to_logits = self.model.classifier.weight @ entities.projection.weight / entities.spread
        # Only detected bags are corrected. An empty or user-given bag is assigned to the training language, for which
        # `shift` is None.
        langs = np.array(
            [example.lang if len(example.bag.items) and not example.bag.is_given else self.lang for example in examples]
        )
        for lang in set(langs.tolist()):
            if (shift := self._mean_bags.shift(lang)) is not None:
                logits[langs == lang] -= to_logits.detach().cpu().numpy() @ shift

    def logits(self, examples: Sequence[Example], advance: Callable[[float], None]) -> tuple[Array, list[Array]]:
        """Return the temperature-scaled logits [examples, labels], and for each bag the attention on its entries."""
        text_vectors = self.text_vectors(examples, advance)  # h for each example, from `encode` or a cache
        logits = np.empty((len(examples), len(self.labels.names)))
        attention = list[Array]()
        self.model.eval()
        with torch.inference_mode(), within_memory(self.device, "Use --device cpu, or train with more --accumulate."):
            for part, h, bags in self.in_batches(examples, text_vectors):
                batch_logits, batch_attention = self.model(h, bags)
                logits[part] = batch_logits.cpu().double().numpy()
                rows = zip(batch_attention.cpu().numpy(), examples[part], strict=True)
                attention += [row[: len(example.bag.items)] for row, example in rows]  # without the padding
        if self.centres_bags:
            self._subtract_language_shifts(logits, examples)
        # Temperature scaling: lower the confidence for texts that are far from the training data.
        return self.distance.faded(logits, text_vectors), attention
