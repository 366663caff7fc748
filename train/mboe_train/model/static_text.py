"""Encode a document from static token embeddings alone, weighted and centred by its own language's Wikipedia.

Each token has the TF-IDF weight w = sqrt(count) * idf. With e a token's embedding and c the wiki's mean embedding:

    vector = sum(w * (e - c)) / sqrt(sum((w * |e - c|) ** 2))

The divisor is the length that the sum would have if its terms were orthogonal. Unlike the true length, it needs only
one stored number for each token, |e - c|. Everything else is linear, so an export can multiply the embeddings by the
classifier's weights in advance, and store a few scores for each token.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.runtime.progress import progress, unreported
from mboe_train.embeddings.static import TOKENIZER, StaticEncoder, token_counts, weighted_sums, write_tokens
from mboe_train.model.splits import texts_to_read
from mboe_train.model.text_encoders import Advance, TextEncoder
from mboe_train.wiki_statistics import Arrays, WikiStatistics, sampled_paragraphs, save_statistics

FOLDER = "statistics"  # beside the token embeddings; it has each language's `Statistics`
ROWS_AT_ONCE = 1 << 14
TEXTS_AT_ONCE = 1024


class Statistics(NamedTuple):
    """One language's token statistics, for V tokens of d dimensions. The fields are saved under these names."""

    idf: Array  # [V], the smoothed inverse document frequency, over paragraphs
    centre: Array  # [d], c: the TF-IDF-weighted mean of the wiki's token embeddings
    distance: Array  # [V], |e - c|: each embedding's Euclidean distance from the centre


def _compute_statistics(folder: DataFolder, encoder: StaticEncoder, lang: str) -> Arrays:
    """Compute a language's `Statistics`, as a dict, from a sample of its wiki's paragraphs."""
    texts = sampled_paragraphs(folder, lang)["text"].to_list()
    matrix = encoder.matrix  # the token embeddings, [V, d]
    document_frequency = np.zeros(len(matrix))
    term_frequency = np.zeros(len(matrix))  # sqrt(count), summed over the paragraphs
    with progress(f"counting the tokens of {lang}", len(texts), "paragraphs") as advance:
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            # A CSR matrix [paragraphs, V], whose `indices` list a token once for each paragraph that has it.
            counts = token_counts(encoder.tokenise(texts[start : start + TEXTS_AT_ONCE]), len(matrix))
            document_frequency += np.bincount(counts.indices, minlength=len(matrix))
            term_frequency += counts.sqrt().sum(0)
            advance(counts.shape[0])
    # Add-one smoothing keeps the IDF finite and positive, for a token in no paragraph or in all of them.
    idf = np.log((len(texts) + 2) / (document_frequency + 1))
    seen = np.flatnonzero(term_frequency)
    weighted_sum = (term_frequency * idf)[seen] @ matrix[seen]
    total_weight = max(float(term_frequency @ idf), 1e-9)
    centre = (weighted_sum / total_weight).astype(np.float32)
    blocks = (matrix[start : start + ROWS_AT_ONCE] for start in range(0, len(matrix), ROWS_AT_ONCE))
    distance = np.concatenate([np.linalg.norm(block - centre, axis=1) for block in blocks])
    return Statistics(idf.astype(np.float16), centre, distance.astype(np.float16))._asdict()


class StaticTextEncoder(TextEncoder):
    """Computes the module's formula, with each document's own language's statistics.

    A language whose wiki is not in the data folder uses the statistics of `source`, the language of training.
    """

    reads_text = True

    def __init__(self, folder: DataFolder, encoder: StaticEncoder, source: str) -> None:
        self.encoder = encoder
        self._folder = folder
        self._source = source
        # This computes each language's statistics on first use, and caches them beside the token embeddings.
        self._statistics = WikiStatistics(
            folder, home=encoder.path.with_name(FOLDER), compute=partial(_compute_statistics, folder, encoder)
        )

    def tokenise(self, texts: Sequence[str]) -> list[Array]:
        return self.encoder.tokenise(texts)

    def warnings(self, langs: Iterable[str]) -> list[str]:
        """Return a message for each of these languages that has no statistics of its own."""
        return [
            f"The words of '{lang}' are weighed as those of '{self._source}' are, for want of its wiki."
            for lang in sorted(langs)
            if not self._statistics.has(lang)
        ]

    def statistics(self, lang: str) -> Statistics:
        """Return the language's statistics, or else the training language's. Raise an error if neither has any."""
        code = lang if self._statistics.has(lang) else self._source
        if not self._statistics.has(code):
            raise self._folder.not_built(code, missing="build")
        return Statistics(**self._statistics.of(code))

    def vectors(self, tokens: Sequence[Array], langs: Sequence[str], advance: Advance = unreported) -> Array:
        matrix = self.encoder.matrix  # the token embeddings, [V, d]
        vectors = np.empty((len(tokens), matrix.shape[1]), np.float32)
        for lang in set(langs):
            idf, centre, distance = self.statistics(lang)
            indexes = [index for index, code in enumerate(langs) if code == lang]
            for start in range(0, len(indexes), TEXTS_AT_ONCE):
                batch = indexes[start : start + TEXTS_AT_ONCE]
                # A CSR matrix [batch, V]. Its values are replaced in place: first counts, then w, then (w * |e - c|)².
                weights = token_counts([tokens[index] for index in batch], len(matrix))
                weights.data = np.sqrt(weights.data) * idf[weights.indices]
                # sum(w * (e - c)) is sum(w * e) - sum(w) * c, and `weighted_sums` is `weights @ matrix`.
                centred_sums = weighted_sums(weights, matrix) - weights.sum(1)[:, None] * centre
                weights.data = (weights.data * distance[weights.indices]) ** 2
                lengths = np.maximum(np.sqrt(weights.sum(1)), 1e-9)
                vectors[batch] = centred_sums / lengths[:, None]
                advance(len(batch))
        return vectors

    def label_vectors(self, names: Sequence[str], templates: Sequence[str]) -> Array:
        """Return the vectors of the bare names, since a template's words would add the same to each."""
        return self.encoder.encode(names)

    def explanations(self, documents: Sequence[Document], directions: Array, top: int) -> list[pl.Series]:
        """Return the column `words`."""
        words = [self._strongest(*pair, top) for pair in zip(documents, directions, strict=True)]
        return [pl.Series("words", words, pl.List(pl.String))]

    def _strongest(self, document: Document, direction: Array, top: int) -> list[str]:
        """Return up to `top` tokens, as text, that add most to the document's vector along `direction` [d]."""
        (ids,) = self.encoder.tokenise(texts_to_read([document]))  # its text, cleaned of markup and addresses
        tokens, counts = np.unique(ids, return_counts=True)
        idf, centre, _ = self.statistics(document.lang)
        contributions = np.sqrt(counts) * idf[tokens] * ((self.encoder.matrix[tokens] - centre) @ direction)
        best = [int(tokens[index]) for index in np.argsort(-contributions)[:top] if contributions[index] > 0]
        words = [self.encoder.tokenizer.decode([token]).strip() for token in best]
        return [word for word in words if word]

    def export(self, table: Path, langs: Sequence[str], weights: Array | None) -> None:
        """Write the tokenizer, the embeddings and the statistics of `langs` to `table`, an export's vector folder.

        If `weights` [d, n] are given, the embeddings and centres are multiplied by them, and so have n dimensions.
        The distances stay as they are, since the formula's divisor is that of the original embeddings.
        The statistics of the training language are written too, since other languages fall back on them.
        """
        matrix = self.encoder.matrix
        if weights is not None:
            starts = range(0, len(matrix), ROWS_AT_ONCE)
            matrix = np.concatenate([matrix[start : start + ROWS_AT_ONCE] @ weights for start in starts])
        tokenizer_json = (self.encoder.saved.path / TOKENIZER).read_bytes()
        write_tokens(table / self.encoder.path.name, tokenizer_json, matrix)
        for lang in filter(self._statistics.has, dict.fromkeys([*langs, self._source])):
            statistics = self.statistics(lang)
            centre = statistics.centre if weights is None else statistics.centre @ weights
            save_statistics(table / FOLDER / lang, statistics._replace(centre=centre)._asdict())
