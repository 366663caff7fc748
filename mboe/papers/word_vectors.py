"""Train a language's word vectors by skip-gram on its Wikipedia, and align them with another language's by CCA.

This serves the baseline MultiCCA. Canonical correlation analysis (CCA) needs a bilingual word list, for which it uses
the titles of articles that share a Wikidata item. A word is known only by its hash. The source is the language that a
classifier is trained in, and a target is one that it is tested in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
from scipy import linalg, sparse

from mboe_core.arrays import Array
from mboe_core.errors import writing_to
from mboe_core.folder import DataFolder
from mboe_core.native.random_access import clipped_searchsorted
from mboe_core.runtime.machine import worker_count
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint, locked, remove
from mboe_core.tables.catalog import connect
from mboe_dictionaries.matcher.alphabet import build_alphabet
from mboe_dictionaries.matcher.hashed_words import split_words
from mboe_train.embeddings.static import unit_length
from mboe_train.embeddings.tables import builds
from mboe_train.embeddings.wikipedia2vec.training import train_vectors

WORD_VECTORS = Kind("word vectors", 1)
SETTINGS = {"width": 100, "epochs": 5}
MAX_TITLES = 200_000
RIDGE = 0.01  # regularises a covariance matrix, as a share of its mean variance


@dataclass(frozen=True)
class WordVectors:
    """One language's word vectors."""

    lang: str
    hashes: Array  # [words], sorted
    vectors: Array  # [words, width], of unit length

    @classmethod
    def of(cls, folder: DataFolder, lang: str) -> "WordVectors":
        """Load the language's vectors from the data folder's cache, training them first if its dump is new.

        The trained vectors are normalised, centred, and normalised again before they are cached.
        """
        # The name has a hash of the settings and of the dump that the language was built from.
        path = folder.cache / f"words-{lang}-{fingerprint(SETTINGS, builds(folder, [lang]))}"
        work = path.with_suffix(".work")
        with writing_to(folder.cache), locked(folder.cache):
            if not WORD_VECTORS.is_whole(path):
                work.mkdir(exist_ok=True)
                # This is Wikipedia2Vec's trainer, which keeps a checkpoint in `work`. Its vectors have a row for each
                # of `vocabulary.words`, the words' sorted hashes, and then one for each entity. SETTINGS asks for none.
                vocabulary, vectors, _pair_count = train_vectors(
                    folder, [lang], SETTINGS, work, worker_count(asked=None)
                )
                words = unit_length(vectors[: len(vocabulary.words)])
                with WORD_VECTORS.writing(path) as draft:
                    draft.add({"hashes": vocabulary.words, "vectors": unit_length(words - words.mean(0))})
                    draft.finish()
                remove(work)
        saved = WORD_VECTORS.open(path, fix="It is only a cache, so delete it.")
        return cls(lang, saved["hashes"], saved["vectors"])

    def rows(self, texts: Sequence[str] | pl.Series) -> tuple[Array, Array]:
        """Split the texts into words, and return each word's row in `vectors`, or -1 if it is unknown.

        Also return offsets, [texts + 1]: text i has the words from `offsets[i]` up to `offsets[i + 1]`.
        """
        # Split and hash the words just as in training, by the language's table of characters.
        words = split_words(build_alphabet(self.lang), pa.array(texts, pa.large_string()))
        # A binary search. An unknown word gets some other word's row, which the comparison below catches.
        places = clipped_searchsorted(self.hashes, words.hashes)
        return np.where(self.hashes[places] == words.hashes, places, -1), words.offsets

    def of_titles(self, titles: pl.Series) -> tuple[Array, Array]:
        """Return each title's normalised sum of word vectors, [titles, width], and whether all its words are known.

        A qualifier in brackets at the end, as in "Mercury (planet)", is ignored.
        """
        rows, offsets = self.rows(titles.str.replace(r" \(.*\)$", "").to_list())
        # A CSR matrix [titles, words] of 1 for each known word. An unknown word becomes a 0 in column 0.
        known = sparse.csr_array((rows >= 0, rows.clip(0), offsets), (len(titles), len(self.hashes)), np.float32)
        word_counts = np.diff(offsets)
        is_fully_known = (known.sum(1) == word_counts) & (word_counts > 0)
        return unit_length(known @ self.vectors), is_fully_known


def cca_map(target: Array, source: Array) -> Array:
    """Fit regularised CCA to paired vectors, each [pairs, width], and return a matrix that maps `target` to `source`.

    The matrix projects a row into the canonical space that the two share, and then out of it into the source's space.
    """

    def covariance(rows: Array) -> Array:
        """Return the uncentred covariance, [width, width], with RIDGE times its mean variance added to the diagonal."""
        plain = rows.T @ rows / len(rows)
        return np.asarray(plain + RIDGE * np.trace(plain) / len(plain) * np.eye(len(plain)))

    # Each Cholesky factor's inverse whitens its side. The SVD of the whitened cross-covariance gives the CCA's axes.
    target_factor = linalg.cholesky(covariance(target), lower=True)
    source_factor = linalg.cholesky(covariance(source), lower=True)
    cross_covariance = source.T @ target / len(target)
    whitened = linalg.solve(target_factor, linalg.solve(source_factor, cross_covariance).T)
    target_axes, _correlations, source_axes_transposed = np.linalg.svd(whitened)
    to_canonical = linalg.solve(target_factor.T, target_axes)
    # The last two factors invert the projection of the source, whose axes form an orthogonal matrix.
    return np.asarray(to_canonical @ source_axes_transposed @ source_factor.T)


def align(folder: DataFolder, words: WordVectors, into: WordVectors) -> tuple[WordVectors | None, int]:
    """Map `words` into the space of `into`. Return the new vectors, and the number of pairs of titles that were used.

    The pairs come from the MAX_TITLES shortest source titles that have a counterpart. With fewer than two usable pairs,
    the vectors are None.
    """
    # The table `interlanguage` has the title of each QID's page in each language.
    with connect(folder) as connection:
        rows = connection.execute(
            f"""
            select target.title, source.title
            from interlanguage as target join interlanguage as source using (qid)
            where target.lang = ? and source.lang = ?
            order by length(source.title), source.title, target.title limit {MAX_TITLES}
            """,
            [words.lang, into.lang],
        ).fetchall()
    titles = pl.DataFrame(rows, schema={"target": pl.String, "source": pl.String}, orient="row")
    target, is_known_in_target = words.of_titles(titles["target"])
    source, is_known_in_source = into.of_titles(titles["source"])
    pairs = np.flatnonzero(is_known_in_target & is_known_in_source)
    if len(pairs) < 2:
        return None, len(pairs)
    mapped = unit_length(words.vectors @ cca_map(target[pairs], source[pairs]))
    return replace(words, vectors=mapped.astype(np.float32)), len(pairs)
