"""Each language's word vectors from our own skip-gram, and their alignment with another language's by CCA."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa
from scipy import linalg, sparse

from mboe_core.catalog import connect
from mboe_core.errors import writing_to
from mboe_core.folder import DataFolder
from mboe_core.machine import worker_count
from mboe_core.mapped import Array
from mboe_core.native.searching import nearest_places
from mboe_core.saving.files import fingerprint, locked, remove, replacing
from mboe_dictionaries.matcher.alphabet import build_alphabet
from mboe_dictionaries.matcher.words import split_words
from mboe_train.embeddings.tables import builds
from mboe_train.embeddings.wikipedia2vec.training import train_vectors
from mboe_train.model.linear import unit_length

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
        path = folder.cache / f"words-{lang}-{fingerprint(SETTINGS, builds(folder, [lang]))}.npz"
        work = path.with_suffix(".work")
        with writing_to(folder.cache), locked(folder.cache):
            if not path.exists():
                work.mkdir(exist_ok=True)
                vocabulary, vectors, _ = train_vectors(folder, [lang], SETTINGS, work, worker_count(None))
                words = unit_length(vectors[: len(vocabulary.words)])
                with replacing(path) as draft, draft.open("wb") as file:
                    np.savez(file, hashes=vocabulary.words, vectors=unit_length(words - words.mean(0)))
                remove(work)
        with np.load(path) as saved:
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


def cca_map(own: Array, theirs: Array) -> Array:
    """The matrix that takes `own` rows to the canonical space that they share with `theirs`, and on into theirs."""

    def covariance(rows: Array) -> Array:
        plain = rows.T @ rows / len(rows)
        return np.asarray(plain + RIDGE * np.trace(plain) / len(plain) * np.eye(len(plain)))

    own_root, their_root = (linalg.cholesky(covariance(rows), lower=True) for rows in (own, theirs))
    whitened = linalg.solve(own_root, linalg.solve(their_root, theirs.T @ own / len(own)).T)
    left, _, right = np.linalg.svd(whitened)
    return np.asarray(linalg.solve(own_root.T, left) @ right @ their_root.T)


def aligned(folder: DataFolder, words: WordVectors, source: WordVectors) -> tuple[WordVectors | None, int]:
    """The words in the source's space, and the size of the word list: the titles that share an item."""
    with connect(folder) as connection:
        rows = connection.execute(
            f"""
            select own.title as own, theirs.title as theirs
            from interlanguage as own join interlanguage as theirs using (qid) where own.lang = ? and theirs.lang = ?
            order by length(theirs.title), theirs.title, own.title limit {MAX_TITLES}
            """,
            [words.lang, source.lang],
        ).fetchall()
    titles = pl.DataFrame(rows, schema={"own": pl.String, "theirs": pl.String}, orient="row")
    own, is_own = words.of_titles(titles["own"])
    theirs, is_theirs = source.of_titles(titles["theirs"])
    pairs = np.flatnonzero(is_own & is_theirs)
    if len(pairs) < 2:
        return None, len(pairs)
    mapped = unit_length(words.vectors @ cca_map(own[pairs], theirs[pairs]))
    return replace(words, vectors=mapped.astype(np.float32)), len(pairs)
