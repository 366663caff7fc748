"""A document's vector from its token embeddings alone, weighed and centred by its own language's Wikipedia.

A token weighs the root of its count times its idf. The vector is the weighted sum of the tokens' differences from the
wiki's mean, over the length that this sum would have if they were orthogonal. That length needs one number for each
token, so the rest is linear and can be folded into scores.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import progress
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.embeddings.static import TOKENIZER, StaticEncoder, token_counts, weighted_sums, write_tokens
from mboe_train.model.recipes import Recipe
from mboe_train.model.splits import texts_to_read
from mboe_train.model.wiki_statistics import Arrays, WikiStatistics, sampled_paragraphs, save_statistics

FOLDER = "statistics"
ROWS_AT_ONCE = 1 << 14
TEXTS_AT_ONCE = 1024


class Statistics(NamedTuple):
    """Of one language, for a vocabulary of V tokens in d dimensions."""

    idf: Array  # [V]
    centre: Array  # [d], the wiki's mean token
    distance: Array  # [V], of each token from that


def _counted(folder: DataFolder, encoder: StaticEncoder, lang: str) -> Arrays:
    texts = sampled_paragraphs(folder, lang)["text"].to_list()
    matrix = encoder.matrix
    frequency = np.zeros(len(matrix))
    mass = np.zeros(len(matrix))
    with progress(f"counting the tokens of {lang}", len(texts), "paragraphs") as advance:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            counts = token_counts(encoder.tokenise(texts[start : start + TEXTS_AT_ONCE]), len(matrix))
            frequency += np.bincount(counts.indices, minlength=len(matrix))
            mass += counts.sqrt().sum(0)
            advance(counts.shape[0])
    idf = np.log((len(texts) + 2) / (frequency + 1))
    seen = np.flatnonzero(mass)
    centre = ((mass * idf)[seen] @ matrix[seen] / max(float(mass @ idf), 1e-9)).astype(np.float32)
    blocks = (matrix[start : start + ROWS_AT_ONCE] for start in range(0, len(matrix), ROWS_AT_ONCE))
    distance = np.concatenate([np.linalg.norm(block - centre, axis=1) for block in blocks])
    return Statistics(idf.astype(np.float16), centre, distance.astype(np.float16))._asdict()


class StaticTextEncoder:
    """A language with no wiki here has the statistics of `source`, the language of training."""

    def __init__(self, folder: DataFolder, encoder: StaticEncoder, source: str) -> None:
        self.encoder = encoder
        self._folder = folder
        self._source = source
        self._statistics = WikiStatistics(folder, encoder.path.with_name(FOLDER), partial(_counted, folder, encoder))

    def warnings(self, langs: Iterable[str]) -> list[str]:
        return [
            f"The words of '{lang}' are weighed as those of '{self._source}' are, for want of its wiki."
            for lang in sorted(langs)
            if not self._statistics.has(lang)
        ]

    def statistics(self, lang: str) -> Statistics:
        code = lang if self._statistics.has(lang) else self._source
        if not self._statistics.has(code):
            raise self._folder.not_built(code, "build")
        return Statistics(**self._statistics.of(code))

    def vectors(self, tokens: Sequence[Array], langs: Sequence[str]) -> Array:
        matrix = self.encoder.matrix
        vectors = np.empty((len(tokens), matrix.shape[1]), np.float32)
        for lang in set(langs):
            idf, centre, distance = self.statistics(lang)
            positions = [at for at, code in enumerate(langs) if code == lang]
            for chosen in (positions[at : at + TEXTS_AT_ONCE] for at in range(0, len(positions), TEXTS_AT_ONCE)):
                weights = token_counts([tokens[at] for at in chosen], len(matrix))
                weights.data = np.sqrt(weights.data) * idf[weights.indices]
                sums = weighted_sums(weights, matrix) - weights.sum(1)[:, None] * centre
                weights.data = (weights.data * distance[weights.indices]) ** 2
                vectors[chosen] = sums / np.maximum(np.sqrt(weights.sum(1)), 1e-9)[:, None]
        return vectors

    def strongest(self, document: Document, direction: Array, top: int) -> list[str]:
        """The tokens that add most to the document's vector in this direction."""
        tokens, counts = np.unique(self.encoder.tokenise(texts_to_read([document]))[0], return_counts=True)
        idf, centre, _ = self.statistics(document.lang)
        pull = np.sqrt(counts) * idf[tokens] * ((self.encoder.matrix[tokens] - centre) @ direction)
        best = [int(tokens[at]) for at in np.argsort(-pull)[:top] if pull[at] > 0]
        return [word for token in best if (word := self.encoder.tokenizer.decode([token]).strip())]

    def export(self, table: Path, langs: Sequence[str], weights: Array | None) -> None:
        """Write the tokens and these languages' statistics into a table's folder, multiplied by any `weights`."""
        matrix = self.encoder.matrix
        if weights is not None:
            starts = range(0, len(matrix), ROWS_AT_ONCE)
            matrix = np.concatenate([matrix[start : start + ROWS_AT_ONCE] @ weights for start in starts])
        write_tokens(table / self.encoder.path.name, (self.encoder.saved.path / TOKENIZER).read_bytes(), matrix)
        for lang in filter(self._statistics.has, dict.fromkeys([*langs, self._source])):
            statistics = self.statistics(lang)
            centre = statistics.centre if weights is None else statistics.centre @ weights
            save_statistics(table / FOLDER / lang, statistics._replace(centre=centre)._asdict())


def words_for(
    recipe: Recipe, folder: DataFolder, embeddings: Embeddings | None, source: str
) -> StaticTextEncoder | None:
    """They come from the token embeddings that the entities' vectors are made of."""
    encoder = embeddings.static if embeddings and recipe.text == "tokens" else None
    return StaticTextEncoder(folder, encoder, source) if encoder else None
