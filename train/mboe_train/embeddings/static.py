"""Encode texts from an encoder's static token embeddings alone: the input matrix of a Hugging Face model.

No network runs, so the descriptions of a whole wiki's entities take minutes. `save_tokens` copies the tokenizer and the
matrix, [vocabulary, width], out of an encoder into a folder, and `StaticEncoder` reads that folder.
"""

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
from mboe_core.saving.open_files import kept_open
from mboe_train.hub import encoder_file, loading
from mboe_train.tokenising import token_ids

TOKENS = Kind("token embeddings", 1)
TOKENIZER = "tokenizer.json"
TEXTS_AT_ONCE = 4096
# How the names of the token embeddings' matrix end, in various architectures.
_MATRIX_NAMES = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight")


def _read_without_torch(name: str) -> tuple[bytes, Array] | None:
    """Return the tokenizer's JSON and the token embeddings, read directly from the encoder's files.

    `name` is the encoder's Hub id or folder. Return None unless the encoder has tokenizer.json, and a model.safetensors
    with exactly one matrix of token embeddings, in float16 or float32.
    """
    from safetensors import safe_open

    with loading(name):  # turns any failure into an error that names the encoder
        tokenizer = encoder_file(name, TOKENIZER)
        if not tokenizer:
            return None
        weights = encoder_file(name, "model.safetensors")
        if not weights:
            return None
        with safe_open(weights, "numpy") as file:
            keys = [key for key in file.keys() if key.endswith(_MATRIX_NAMES)]  # noqa: SIM118 (not a dict)
            if len(keys) != 1 or file.get_slice(keys[0]).get_dtype() not in ("F16", "F32"):
                return None
            return tokenizer.read_bytes(), file.get_tensor(keys[0])


def _read_with_torch(name: str) -> tuple[bytes, Array]:
    """Return the tokenizer's JSON and the token embeddings, by loading the whole encoder."""
    with needs_extra("train"):  # if torch is missing, the error says to install the optional extra "train"
        from mboe_train.encoders import Encoder

    encoder = Encoder.load(name)
    matrix = encoder.network.get_input_embeddings().weight.detach().numpy()
    return encoder.tokenizer.backend_tokenizer.to_str().encode(), matrix


def write_tokens(path: Path, tokenizer: bytes, matrix: Array) -> None:
    """Write the folder that `StaticEncoder` reads: a tokenizer's JSON, and `matrix` in half precision."""
    draft = TOKENS.draft(path)
    draft.add({"embeddings": matrix.astype(np.float16)})
    (path / TOKENIZER).write_bytes(tokenizer)
    draft.finish()


def save_tokens(encoder_name: str, path: Path) -> int:
    """Save an encoder's tokenizer and token embeddings in the folder `path`, and return the embeddings' width."""
    tokenizer, matrix = _read_without_torch(encoder_name) or _read_with_torch(encoder_name)
    write_tokens(path, tokenizer, matrix)
    return int(matrix.shape[1])


def unit_length(vectors: Array) -> Array:
    """Scale each vector to an L2 norm of 1. A zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))


def token_counts(tokens: Sequence[Array], vocabulary_size: int) -> Any:
    """Count each text's token ids, as a CSR matrix [texts, vocabulary_size]."""
    ids = np.concatenate([np.empty(0, np.int32), *tokens])  # the empty array allows for there being no texts
    offsets = np.cumsum([0, *map(len, tokens)])
    counts = sparse.csr_array((np.ones(len(ids), np.float32), ids, offsets), (len(tokens), vocabulary_size))
    counts.sum_duplicates()
    return counts


def weighted_sums(weights: Any, matrix: Array) -> Array:
    """Return `weights @ matrix`, for CSR weights [texts, vocabulary] and embeddings [vocabulary, width].

    Only the rows of `matrix` that the texts use are converted from half precision.
    """
    is_used = np.bincount(weights.indices, minlength=len(matrix)) > 0
    used_tokens = np.flatnonzero(is_used)
    columns = (is_used.cumsum() - 1)[weights.indices]  # each entry's position among the used tokens
    used_weights = sparse.csr_array((weights.data, columns, weights.indptr), (weights.shape[0], len(used_tokens)))
    return np.asarray(used_weights @ matrix[used_tokens].astype(np.float32))


def _load_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(file))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@dataclass
class StaticEncoder:
    """The tokenizer and token embeddings that `save_tokens` wrote. Each is loaded when it is first needed."""

    path: Path
    max_tokens: int  # how many tokens of a text `encode` reads

    @cached_property
    def saved(self) -> Artifact:
        """The opened folder: its path and its memory-mapped arrays."""
        return TOKENS.open(self.path, fix="Copy the embeddings again.")

    @property
    def matrix(self) -> Array:
        """The token embeddings, [vocabulary, width], in half precision."""
        return self.saved["embeddings"]

    @cached_property
    def tokenizer(self) -> Any:
        """The `tokenizers.Tokenizer`, set to neither pad nor truncate."""
        file = self.saved.path / TOKENIZER
        return kept_open(lambda: _load_tokenizer(file), file)  # loading takes most of a second

    def tokenise(self, texts: Sequence[str]) -> list[Array]:
        """Return all of each text's token ids, without special tokens."""
        return token_ids(self.tokenizer, texts)

    def encode(self, texts: Sequence[str]) -> Array:
        """Return the L2-normalised mean embedding of each text's first `max_tokens` tokens, [texts, width]."""
        vectors = np.empty((len(texts), self.matrix.shape[1]), np.float32)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            tokens = [ids[: self.max_tokens] for ids in self.tokenise(texts[start : start + TEXTS_AT_ONCE])]
            counts = token_counts(tokens, len(self.matrix))
            vectors[start : start + len(tokens)] = weighted_sums(counts, self.matrix)
        # The rows are sums, which give the same unit vectors as means.
        return unit_length(vectors)
