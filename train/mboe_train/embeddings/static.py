"""Vectors for texts from an encoder's token embeddings alone. No network runs, so a whole wiki's take minutes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mboe_core.errors import MboeError, needs_extra
from mboe_core.mapped import Array

if TYPE_CHECKING:
    from mboe_train.encoders import Encoder

FOLDER, TOKENIZER, MATRIX = "tokens", "tokenizer.json", "embeddings.npy"
TEXTS_AT_ONCE = 4096


def save_tokens(encoder: "Encoder", table: Path) -> int:
    """Keep all that is needed of an encoder in a table's folder, and return the width of its vectors."""
    (table / FOLDER).mkdir()
    matrix = encoder.network.get_input_embeddings().weight.detach().half().numpy()
    np.save(table / FOLDER / MATRIX, matrix)
    encoder.tokenizer.backend_tokenizer.save(str(table / FOLDER / TOKENIZER))
    return int(matrix.shape[1])


class StaticEncoder:
    def __init__(self, table: Path, max_tokens: int) -> None:
        with needs_extra("train"):
            from tokenizers import Tokenizer

        try:
            self._matrix = np.load(table / FOLDER / MATRIX, mmap_mode="r")
            self._tokenizer = Tokenizer.from_file(str(table / FOLDER / TOKENIZER))
        except Exception as error:  # tokenizers raises nothing narrower
            raise MboeError(f"{table / FOLDER} is damaged: {error}. Copy the embeddings again.") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_tokens)

    def encode(self, texts: Sequence[str]) -> Array:
        """The direction of the mean of each text's token embeddings."""
        vectors = np.empty((len(texts), self._matrix.shape[1]), np.float32)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            read = self._tokenizer.encode_batch_fast(texts[start : start + TEXTS_AT_ONCE], add_special_tokens=False)
            ids = [row.ids for row in read]
            tokens, columns = np.unique(
                np.array([token for row in ids for token in row], np.int64), return_inverse=True
            )
            edges = np.cumsum([0, *map(len, ids)])
            counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, edges), (len(ids), len(tokens)))
            vectors[start : start + len(ids)] = counts @ self._matrix[tokens].astype(np.float32)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9))
