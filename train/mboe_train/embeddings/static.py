"""Vectors for texts from an encoder's token embeddings alone. No network runs, so a whole wiki's take minutes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mboe_core.errors import needs_extra
from mboe_core.mapped import Array
from mboe_core.saving.artifacts import Kind

TOKENS, TOKENIZER = Kind("token embeddings", 1), "tokenizer.json"
TEXTS_AT_ONCE = 4096


def save_tokens(encoder_name: str, path: Path) -> int:
    """Keep all that is needed of an encoder, and return the width of its vectors."""
    with needs_extra("train"):
        from mboe_train.encoders import Encoder

    encoder, draft = Encoder.load(encoder_name), TOKENS.draft(path)
    matrix = encoder.network.get_input_embeddings().weight.detach().half().numpy()
    draft.add({"embeddings": matrix})
    encoder.tokenizer.backend_tokenizer.save(str(path / TOKENIZER))
    draft.finish()
    return int(matrix.shape[1])


@dataclass
class StaticEncoder:
    """What `save_tokens` kept. Nothing is loaded until a vector is needed."""

    path: Path
    max_tokens: int

    @cached_property
    def _loaded(self) -> tuple[Any, Array]:
        with needs_extra("train"):
            from tokenizers import Tokenizer

        saved = TOKENS.open(self.path, "Copy the embeddings again.")
        tokenizer = Tokenizer.from_file(str(saved.path / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer, saved["embeddings"]

    def encode(self, texts: Sequence[str]) -> Array:
        """The direction of the mean of each text's token embeddings."""
        tokenizer, matrix = self._loaded
        vectors = np.empty((len(texts), matrix.shape[1]), np.float32)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            read = tokenizer.encode_batch_fast(texts[start : start + TEXTS_AT_ONCE], add_special_tokens=False)
            ids = [row.ids for row in read]
            tokens, columns = np.unique(
                np.array([token for row in ids for token in row], np.int64), return_inverse=True
            )
            edges = np.cumsum([0, *map(len, ids)])
            counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, edges), (len(ids), len(tokens)))
            vectors[start : start + len(ids)] = counts @ matrix[tokens].astype(np.float32)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
