"""Each language's word vectors from our own skip-gram, and their alignment with another language's by CCA."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
from scipy import linalg, sparse

from mboe_core.arrays import Array
from mboe_core.errors import writing_to
from mboe_core.folder import DataFolder
from mboe_core.native.random_access import nearest_places
from mboe_core.runtime.machine import worker_count
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.files import fingerprint, locked, remove
from mboe_core.tables.catalog import connect
from mboe_dictionaries.matcher.alphabet import build_alphabet
from mboe_dictionaries.matcher.hashed_words import split_words
from mboe_train.embeddings.tables import builds
from mboe_train.embeddings.wikipedia2vec.training import train_vectors
from mboe_train.model.linear import unit_length

WORD_VECTORS = Kind("word vectors", 1)
SETTINGS = {"width": 100, "epochs": 5}
MAX_TITLES = 200_000
RIDGE = 0.01  # as a share of the mean variance


@dataclass(frozen=True)
class WordVectors:
    lang: str
    hashes: Array  # sorted
    vectors: Array

    @classmethod
    def of(cls, folder: DataFolder, lang: str) -> "WordVectors":
        """They are trained once for each build, and kept in the cache."""
        path = folder.cache / f"words-{lang}-{fingerprint(SETTINGS, builds(folder, [lang]))}"
        work = path.with_suffix(".work")
        with writing_to(folder.cache), locked(folder.cache):
            if not WORD_VECTORS.is_whole(path):
                work.mkdir(exist_ok=True)
                vocabulary, vectors, _ = train_vectors(folder, [lang], SETTINGS, work, worker_count(None))
                words = unit_length(vectors[: len(vocabulary.words)])
                with WORD_VECTORS.writing(path) as draft:
                    draft.add({"hashes": vocabulary.words, "vectors": unit_length(words - words.mean(0))})
                    draft.finish()
                remove(work)
        saved = WORD_VECTORS.open(path, "It is only a cache, so delete it.")
        return cls(lang, saved["hashes"], saved["vectors"])

    def rows(self, texts: Sequence[str] | pl.Series) -> tuple[Array, Array]:
        """The row of each word, or -1, and where each text's words start."""
        words = split_words(build_alphabet(self.lang), pa.array(texts, pa.large_string()))
        places = nearest_places(self.hashes, words.hashes)
        return np.where(self.hashes[places] == words.hashes, places, -1), words.offsets

    def of_titles(self, titles: pl.Series) -> tuple[Array, Array]:
        """The direction of each title's words, and whether all of them are known."""
        rows, offsets = self.rows(titles.str.replace(r" \(.*\)$", "").to_list())
        known = sparse.csr_array((rows >= 0, rows.clip(0), offsets), (len(titles), len(self.hashes)), np.float32)
        lengths = np.diff(offsets)
        return unit_length(known @ self.vectors), (known.sum(1) == lengths) & (lengths > 0)


def cca_map(target: Array, source: Array) -> Array:
    """The matrix that takes `target` rows to the canonical space that they share with `source`, and on into that."""

    def covariance(rows: Array) -> Array:
        plain = rows.T @ rows / len(rows)
        return np.asarray(plain + RIDGE * np.trace(plain) / len(plain) * np.eye(len(plain)))

    target_root, source_root = (linalg.cholesky(covariance(rows), lower=True) for rows in (target, source))
    whitened = linalg.solve(target_root, linalg.solve(source_root, source.T @ target / len(target)).T)
    left, _, right = np.linalg.svd(whitened)
    return np.asarray(linalg.solve(target_root.T, left) @ right @ source_root.T)


def aligned(folder: DataFolder, words: WordVectors, into: WordVectors) -> tuple[WordVectors | None, int]:
    """The words in the source's space, and the size of the word list: the titles that share an item."""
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
    target, in_target = words.of_titles(titles["target"])
    source, in_source = into.of_titles(titles["source"])
    pairs = np.flatnonzero(in_target & in_source)
    if len(pairs) < 2:
        return None, len(pairs)
    mapped = unit_length(words.vectors @ cca_map(target[pairs], source[pairs]))
    return replace(words, vectors=mapped.astype(np.float32)), len(pairs)
