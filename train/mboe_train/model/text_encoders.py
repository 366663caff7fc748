"""The text side of a classifier: one interface, from a document's text to its tokens and its vector.

- `TextEncoder` is the interface, and is itself the text side of a model that reads only entities.
- `TransformerText` runs a transformer, over as many *windows* (inputs of the transformer) as a document needs.
- `StaticTextEncoder`, in `static_text.py`, sums token embeddings and needs no torch.

A parameter `advance` is a progress callback, which takes a number of documents.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.readers.documents import Document
from mboe_core.readers.streams import in_batches_of_size
from mboe_core.runtime.progress import inform, unreported
from mboe_train.embeddings.static import unit_length

if TYPE_CHECKING:
    from mboe_train.encoders import EncodeBatch, Encoder

# A batch for the transformer ends when it reaches either of these sizes.
DOCUMENTS_AT_ONCE = 256
TOKENS_AT_ONCE = 1 << 15
# The cache of text vectors stops growing at this size.
MAX_CACHED_VECTORS = 200_000

Advance = Callable[[float], None]


class TextEncoder:
    """A text side that reads nothing: a text has no tokens, and its vector has no dimensions."""

    reads_text = False

    def tokenise(self, texts: Sequence[str]) -> list[Array]:
        """Return each cleaned text's token ids."""
        return [np.empty(0, np.int32)] * len(texts)

    def part_read(self, text: str) -> float:
        """Estimate the share of a cleaned text, from 0 to 1, that is read."""
        return float(self.reads_text)

    def warnings(self, langs: Iterable[str]) -> list[str]:
        """Return a message for each of these languages that will be read less well than the model intends."""
        return []

    def vectors(self, tokens: Sequence[Array], langs: Sequence[str], advance: Advance = unreported) -> Array:
        """Return each document's vector, [documents, d], given its token ids and its language."""
        advance(len(tokens))
        return np.empty((len(tokens), 0), np.float32)

    def label_vectors(self, names: Sequence[str], templates: Sequence[str]) -> Array:
        """Return a vector for each label's name, [labels, d]. `templates` are phrases that a name may be put in."""
        return np.empty((len(names), 0), np.float32)

    def scrambled_vectors(self, tokens: Sequence[Array]) -> Array | None:
        """Return the vectors of random texts as long as these, or None if such texts need no calibration.

        Only a transformer does. In a sum of token embeddings, those that mean nothing cancel out.
        """
        return None

    def explanations(self, documents: Sequence[Document], directions: Array, top: int) -> list[pl.Series]:
        """Return columns with the `top` parts of each text that move its vector most along its row of `directions`."""
        return []

    @contextmanager
    def for_training(self) -> Iterator[None]:
        """Allow vectors to be computed more quickly and less exactly inside the block."""
        yield

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Cache the vectors that are computed inside the block, if they are slow to compute, until `forget`."""
        yield

    def forget(self) -> None:
        """Empty the cache of vectors."""


class TransformerText(TextEncoder):
    """A text side whose vector is the mean of a transformer's vectors for a document's windows."""

    reads_text = True

    def __init__(self, encoder: "Encoder", device: Any, windows: int | None, has_unit_length: bool) -> None:
        """`windows` limits how many are read of a document. `has_unit_length` scales each vector to a length of 1."""
        self.encoder = encoder
        self.read: EncodeBatch | None = None  # a network sets this to its own way of encoding a batch of windows
        self._device = device
        self._windows = windows
        self._has_unit_length = has_unit_length
        self._has_reported_truncation = False
        self._is_exact = True
        self._is_remembering = False
        self._remembered: dict[bytes, Array] = {}  # by a hash of the tokens

    def tokenise(self, texts: Sequence[str]) -> list[Array]:
        """Return each text's windows, one after another. The first time that a text is truncated, tell the user."""
        tokens, truncated_count = self.encoder.in_windows(texts, self._windows)
        if truncated_count and self._windows and not self._has_reported_truncation:
            inform(
                f"The encoder reads only the first {self._windows * self.encoder.length:,} tokens of some "
                f"documents: {truncated_count:,} of the {len(texts):,} just read. Entities are still found in the "
                "whole text. A model that is trained without --windows reads all."
            )
            self._has_reported_truncation = True
        return tokens

    def part_read(self, text: str) -> float:
        return self.encoder.part_read(text, self._windows)

    def encode(self, tokens: Sequence[Array]) -> Array:
        """Run the transformer on one batch of documents, without the cache."""
        vectors = self.encoder.vectors(tokens, self._device, self.read, self._is_exact)
        return unit_length(vectors) if self._has_unit_length else vectors

    def vectors(self, tokens: Sequence[Array], langs: Sequence[str], advance: Advance = unreported) -> Array:
        vectors = np.empty((len(tokens), self.encoder.width), np.float32)
        cache_keys = {}  # by index; nothing is hashed if the cache is neither read nor written
        to_encode = []  # the indexes of the documents that are not in the cache
        for index, ids in enumerate(tokens):
            if self._is_remembering or self._remembered:
                cache_keys[index] = hashlib.blake2b(ids.tobytes(), digest_size=16).digest()
            if cache_keys.get(index) in self._remembered:
                vectors[index] = self._remembered[cache_keys[index]]
            else:
                to_encode.append(index)
        advance(len(tokens) - len(to_encode))

        def length(index: int) -> int:
            return len(tokens[index])

        # Documents of similar length share a batch, which saves padding.
        for batch in in_batches_of_size(sorted(to_encode, key=length), length, DOCUMENTS_AT_ONCE, TOKENS_AT_ONCE):
            vectors[batch] = self.encode([tokens[index] for index in batch])
            advance(len(batch))
            if self._is_remembering and len(self._remembered) < MAX_CACHED_VECTORS:
                self._remembered |= {cache_keys[index]: vectors[index].copy() for index in batch}
        return vectors

    def label_vectors(self, names: Sequence[str], templates: Sequence[str]) -> Array:
        """Return the sum, over the templates, of the vector of each name in that template."""
        prompts = [template.format(name) for template in templates for name in names]
        tokens, _truncated_count = self.encoder.in_windows(prompts, max_windows=1)
        return np.asarray(self.encode(tokens).reshape(len(templates), len(names), -1).sum(0))

    def scrambled_vectors(self, tokens: Sequence[Array]) -> Array:
        """Return the vector of each document's first window, with random tokens in place of its text."""
        random = np.random.default_rng(0)
        return self.encode([self.encoder.scrambled(ids, random) for ids in tokens])

    @contextmanager
    def for_training(self) -> Iterator[None]:
        """Use bfloat16 inside the block, on a CPU that has it. A vector then depends slightly on its batch."""
        self._is_exact = False
        try:
            yield
        finally:
            self._is_exact = True

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Training uses this for texts that it will need again, once the transformer no longer changes."""
        self._is_remembering = True
        try:
            yield
        finally:
            self._is_remembering = False

    def forget(self) -> None:
        self._remembered.clear()
