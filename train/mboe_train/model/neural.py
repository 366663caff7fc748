"""The predictor for recipes that train a torch network. It batches examples for `MBoE`, and splits its logits.

The calibrator needs the text's and the bag's parts of the logits apart. The text's part is the logits with z = 0.

As in the paper, h is a document's text vector, and z is the attention-weighted mean of its bag's entity vectors. An
entity is identified by its item, the number of its Wikidata QID.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mboe_core.arrays import Array
from mboe_train.devices import within_memory
from mboe_train.encoders import Encoder
from mboe_train.model.bag_of_entities import BagOfEntities, PaddedBags, pad_bags
from mboe_train.model.calibration import Scores
from mboe_train.model.examples import Example
from mboe_train.model.mean_bags import MeanBags
from mboe_train.model.network import Bags, MBoE
from mboe_train.model.predictor import Predictor
from mboe_train.model.text_encoders import TransformerText

# Entries of the model's state dict that have these prefixes are saved with the encoder, and not in `arrays`.
_ENCODER_PREFIXES = ("encoder.", "pooling.")


@dataclass(kw_only=True)
class NeuralPredictor(Predictor):
    """A `Predictor` whose logits come from the M-BoE network."""

    model: MBoE
    trained_items: Array  # the fine-tuned entities, sorted; entry i has row i + 1 of the model's offsets
    bag_centring: float = 0  # the share of each language's difference in its mean bag that is taken out

    def __post_init__(self) -> None:
        """Have the text side encode windows as the network does, which depends on the recipe."""
        self.text.read = self.model.read

    @property
    def text(self) -> TransformerText:
        assert isinstance(self.reader.text, TransformerText)
        return self.reader.text

    @property
    def encoder(self) -> Encoder:
        return self.text.encoder

    @cached_property
    def _mean_bags(self) -> MeanBags:
        """The mean vector of the entities that are detected in each language's Wikipedia."""
        assert self.embeddings
        return MeanBags(self.folder, self.embeddings, self.settings.detection, self.lang)

    def arrays(self) -> dict[str, Array]:
        """Return the network's weights other than the encoder's, and this class's own fields, by name."""
        state = self.model.state_dict()
        head = {name: value.cpu().numpy() for name, value in state.items() if not name.startswith(_ENCODER_PREFIXES)}
        return head | {"trained_items": self.trained_items, "bag_centring": np.array(self.bag_centring)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], **parts: Any) -> Self:
        """Rebuild the network around the reader's encoder, which is already loaded, from the result of `arrays`."""
        encoder = parts["reader"].text.encoder
        embeddings = parts["embeddings"]
        recipe = parts["recipe"]
        trained_items = arrays["trained_items"]
        entities = BagOfEntities(encoder.width, embeddings.table.width, recipe.features) if embeddings else None
        label_count = len(parts["labels"].names)
        model = MBoE(recipe, encoder.network, encoder.pooling, label_count, entities, len(trained_items))

        state = model.state_dict()
        state |= {name: torch.tensor(arrays[name]) for name in state if not name.startswith(_ENCODER_PREFIXES)}
        model.load_state_dict(state)
        bag_centring = float(arrays["bag_centring"])
        return cls(**parts, model=model.to(parts["device"]), trained_items=trained_items, bag_centring=bag_centring)

    def bags(self, examples: Sequence[Example]) -> Bags:
        """Collate the examples' bags into padded tensors on the device. Only this batch's entity vectors are read."""
        items, padded = pad_bags([example.bag for example in examples])
        vectors = self.embeddings.read(items) if self.embeddings else np.empty((0, 0), np.float16)
        # Find each item's row of the model's offsets, the learned changes to the fine-tuned entities' vectors.
        # For the item at index i of `trained_items`, `left` is i and `right` is i + 1, which is its row.
        # For any other item the two are equal, and its row is 0.
        left = np.searchsorted(self.trained_items, items, "left")
        right = np.searchsorted(self.trained_items, items, "right")
        trained_rows = np.where(right > left, right, 0)
        return Bags(
            padded=PaddedBags._make(tensor.to(self.device) for tensor in padded),
            vectors=torch.from_numpy(vectors).to(self.device),
            trained_rows=torch.from_numpy(trained_rows).to(self.device),
        )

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

    def _subtract_language_shifts(self, bag_scores: Array, examples: Sequence[Example]) -> None:
        """Correct the bags' scores, in place, for how each language's mean bag differs from the training language's.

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
                bag_scores[langs == lang] -= self.bag_centring * to_logits.detach().cpu().numpy() @ shift

    @torch.inference_mode()
    def _text_scores(self, text_vectors: Array) -> Array:
        """Return the logits [documents, labels] of documents with these h and no entities."""
        h = torch.from_numpy(text_vectors).to(self.device)
        return np.asarray(self.model.eval().classify(h, torch.zeros_like(h)).cpu().double().numpy())

    def scores(self, examples: Sequence[Example], text_vectors: Array) -> tuple[Scores, list[Array]]:
        logits = np.empty((len(examples), len(self.labels.names)))
        attention = list[Array]()
        self.model.eval()
        with torch.inference_mode(), within_memory(self.device, "Use --device cpu, or train with more --accumulate."):
            for part, h, bags in self.in_batches(examples, text_vectors):
                batch_logits, batch_attention = self.model(h, bags)
                logits[part] = batch_logits.cpu().double().numpy()
                rows = zip(batch_attention.cpu().numpy(), examples[part], strict=True)
                attention += [row[: len(example.bag.items)] for row, example in rows]  # without the padding
        # Without entities, the difference of two runs would be rounding errors, which stacking might magnify.
        has_entities = np.array([len(example.bag.items) > 0 for example in examples], bool)
        text_scores = np.where(has_entities[:, None], self._text_scores(text_vectors), logits)
        bag_scores = logits - text_scores
        if self.bag_centring:
            self._subtract_language_shifts(bag_scores, examples)
        return Scores(text_scores, bag_scores, text_vectors), attention
