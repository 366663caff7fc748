"""The public class `EntityVectorizer`: text in any language as a sparse bag of entities, for scikit-learn.

An entity is named by its *QID*, a Wikidata id such as Q17, which every language shares.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mboe.estimators import Langs, TakesText, warn_of_language
from mboe_annotate.engine import Engine, Linking
from mboe_annotate.methods import DETECT
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath
from mboe_core.readers.columns import as_documents
from mboe_core.saving.migrations import pickles
from mboe_dictionaries.own_names.reading import Files, OwnNames


class EntityVectorizer(TakesText, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer like `CountVectorizer`, whose features are entities, so every language has the same columns.

    A text's value for an entity is a sum over its mentions: of the commonness, p(entity | mention), with the method
    "detect", and of the link's confidence with any other.

    Args:
        kb: The data folder, as a path or a `KnowledgeBase`. The default is `MBOE_DATA`, or else `./data`.
        lang: The language of the texts, wherever a method is not given one.
        method: "detect" (every candidate of every mention), or an annotator that `mboe.fit` has fitted: "wifi"
            (wikification), "nea" (named-entity annotation) or "esa" (explicit semantic analysis).
        min_df: An entity gets a column only if this many training texts have it. A float is a share of the texts.
        names: A file of your own names, or a list of such files. They are read by `fit`, and kept in a pickle.

    Attributes:
        vocabulary_: After fitting, a dictionary from each QID to its column.

    Example:
        >>> pipeline = make_pipeline(mboe.EntityVectorizer("data", "en"), LogisticRegression()).fit(texts, labels)
        >>> pipeline.set_params(entityvectorizer__lang="ja").predict(japanese_texts)
    """

    def __init__(
        self,
        kb: StrPath | None = None,
        lang: str = "en",
        *,
        method: str = DETECT,
        min_df: float = 1,
        names: Files = None,
    ) -> None:
        self.kb = kb
        self.lang = lang
        self.method = method
        self.min_df = min_df
        self.names = names

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle, with defaults for any attributes that were added after its release."""
        super().__setstate__(pickles.vectorizer(state))

    def fit(self, texts: Iterable[str], y: Any = None, lang: Langs = None) -> Self:
        """Learn the vocabulary: the entities that at least `min_df` of the texts have.

        Args:
            texts: The training documents, as a list or a column of strings.
            y: Ignored. Pipelines pass it.
            lang: One language for all the texts, one for each text, or "auto". The default is the constructor's.

        Returns:
            This vectorizer, fitted.

        Example:
            >>> vectorizer = mboe.EntityVectorizer("data", "en", min_df=2).fit(texts)
        """
        self.fit_transform(texts, y, lang)
        return self

    def fit_transform(self, texts: Iterable[str], y: Any = None, lang: Langs = None) -> sparse.csr_matrix:
        """Learn the vocabulary and transform the texts, with one pass over them.

        Args:
            texts: The training documents, as a list or a column of strings.
            y: Ignored. Pipelines pass it.
            lang: One language for all the texts, one for each text, or "auto". The default is the constructor's.

        Returns:
            A CSR matrix [texts, entities].

        Example:
            >>> matrix = mboe.EntityVectorizer("data", "en").fit_transform(texts)
        """
        self._names = OwnNames.read(self.names)  # the contents of the files, so that a pickle does not need them
        text_count, bags = self._bags(texts, lang)
        min_texts = self.min_df * text_count if isinstance(self.min_df, float) else self.min_df
        document_frequencies = bags.group_by("qid").len()
        qids = document_frequencies.filter(pl.col("len") >= min_texts)["qid"].sort()
        if qids.is_empty():
            info_command = DataFolder.at(self.kb).command("info")
            raise MboeError(
                f"No entity with a QID is in {min_texts:g} or more of the texts. "
                f"Check `lang`, lower `min_df`, or see in {info_command} whether the language has QIDs."
            )
        self.vocabulary_ = {qid: column for column, qid in enumerate(qids)}
        return self._matrix(text_count, bags)

    def transform(self, texts: Iterable[str], lang: Langs = None) -> sparse.csr_matrix:
        """Return the texts as bags of entities. Entities that are not in the vocabulary are left out.

        Args:
            texts: The documents, as a list or a column of strings.
            lang: One language for all the texts, one for each text, or "auto". The default is the constructor's.

        Returns:
            A CSR matrix [texts, entities], whose columns follow `get_feature_names_out`.

        Example:
            >>> vectorizer.transform(["火星と木星"], "ja")
        """
        check_is_fitted(self)
        text_count, bags = self._bags(texts, lang)
        if text_count and bags.is_empty() and lang is None:
            # No text has an entity, so warn that they may not be in the constructor's language.
            warn_of_language(self.lang)
        return self._matrix(text_count, bags)

    def get_feature_names_out(self, input_features: Any = None) -> npt.NDArray[Any]:
        """Return the QID of each column.

        Args:
            input_features: Ignored. Pipelines pass it.

        Returns:
            An array of strings, such as "Q17", with the dtype `object`.

        Example:
            >>> qids = vectorizer.get_feature_names_out()
        """
        check_is_fitted(self)
        return np.array(list(self.vocabulary_), object)

    def _bags(self, texts: Iterable[str], lang: Langs) -> tuple[int, pl.DataFrame]:
        """Find the texts' entities. Return the number of texts, and a row for each text and entity.

        The columns are `doc` (the text's position), `qid`, and `confidence`, which is summed over the mentions.
        """
        # Give each text its language. The data folder is needed for "auto", which prefers the languages built there.
        documents = as_documents(texts, self.lang if lang is None else lang, DataFolder.at(self.kb))
        # An `Engine` runs one linking method. With "detect", a link's `confidence` is its commonness.
        engine = Engine(DataFolder.at(self.kb), Linking.of(self.method, names=self._names))
        links = engine.links(documents)
        return len(documents), links.drop_nulls("qid").group_by("doc", "qid").agg(pl.sum("confidence"))

    def _matrix(self, text_count: int, bags: pl.DataFrame) -> sparse.csr_matrix:
        """Convert the rows of `_bags` to a matrix [texts, vocabulary], without the entities that have no column."""
        column_of_qid = pl.col("qid").replace_strict(self.vocabulary_, default=None, return_dtype=pl.Int32)
        cells = bags.select("confidence", "doc", column=column_of_qid).drop_nulls()
        values = cells["confidence"].to_numpy()
        rows = cells["doc"].to_numpy()
        columns = cells["column"].to_numpy()
        return sparse.csr_matrix((values, (rows, columns)), (text_count, len(self.vocabulary_)))
