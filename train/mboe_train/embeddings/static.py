"""Vectors for texts from an encoder's token embeddings alone. No network runs, so a whole wiki's take minutes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mboe_core.arrays import Array
from mboe_core.errors import needs_extra
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_train.hub import encoder_file, loading
from mboe_train.tokenising import token_ids

TOKENS = Kind("token embeddings", 1)
TOKENIZER = "tokenizer.json"
TEXTS_AT_ONCE = 4096
_MATRICES = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight")


def _read_without_torch(name: str) -> tuple[bytes, Array] | None:
    """The tokenizer and the token embeddings, of an encoder that is saved as most are."""
    from safetensors import safe_open

    with loading(name):
        tokenizer = encoder_file(name, TOKENIZER)
        if not (tokenizer and (weights := encoder_file(name, "model.safetensors"))):
            return None
        with safe_open(weights, "numpy") as file:
            keys = [key for key in file.keys() if key.endswith(_MATRICES)]  # noqa: SIM118 (it is no dictionary)
            if len(keys) != 1 or file.get_slice(keys[0]).get_dtype() not in ("F16", "F32"):
                return None
            return tokenizer.read_bytes(), file.get_tensor(keys[0])


def _read_with_torch(name: str) -> tuple[bytes, Array]:
    with needs_extra("train"):
        from mboe_train.encoders import Encoder

    encoder = Encoder.load(name)
    matrix = encoder.network.get_input_embeddings().weight.detach().numpy()
    return encoder.tokenizer.backend_tokenizer.to_str().encode(), matrix


def write_tokens(path: Path, tokenizer: bytes, matrix: Array) -> None:
    draft = TOKENS.draft(path)
    draft.add({"embeddings": matrix.astype(np.float16)})
    (path / TOKENIZER).write_bytes(tokenizer)
    draft.finish()


def save_tokens(encoder_name: str, path: Path) -> int:
    """Keep all that is needed of an encoder, and return the width of its vectors."""
    tokenizer, matrix = _read_without_torch(encoder_name) or _read_with_torch(encoder_name)
    write_tokens(path, tokenizer, matrix)
    return int(matrix.shape[1])


def token_counts(tokens: Sequence[Array], vocabulary: int) -> Any:
    """A sparse row for each text."""
    ids = np.concatenate([np.empty(0, np.int32), *tokens])
    edges = np.cumsum([0, *map(len, tokens)])
    counts = sparse.csr_array((np.ones(len(ids), np.float32), ids, edges), (len(tokens), vocabulary))
    counts.sum_duplicates()
    return counts


def weighted_sums(weights: Any, matrix: Array) -> Array:
    """`weights @ matrix`, which converts only the rows that it needs from half precision."""
    used, columns = np.unique(weights.indices, return_inverse=True)
    narrow = sparse.csr_array((weights.data, columns, weights.indptr), (weights.shape[0], len(used)))
    return np.asarray(narrow @ matrix[used].astype(np.float32))


@dataclass
class StaticEncoder:
    """What `save_tokens` kept. Nothing is loaded until a vector is needed."""

    path: Path
    max_tokens: int

    @cached_property
    def saved(self) -> Artifact:
        return TOKENS.open(self.path, "Copy the embeddings again.")

    @property
    def matrix(self) -> Array:
        return self.saved["embeddings"]

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.saved.path / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def tokenise(self, texts: Sequence[str]) -> list[Array]:
        return token_ids(self.tokenizer, texts)

    def encode(self, texts: Sequence[str]) -> Array:
        """The direction of the mean of the embeddings of each text's first tokens."""
        vectors = np.empty((len(texts), self.matrix.shape[1]), np.float32)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            tokens = [row[: self.max_tokens] for row in self.tokenise(texts[start : start + TEXTS_AT_ONCE])]
            vectors[start : start + len(tokens)] = weighted_sums(token_counts(tokens, len(self.matrix)), self.matrix)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
