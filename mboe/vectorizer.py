"""Text in any language as a sparse bag of entities, for scikit-learn."""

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
    """A column for each QID that at least `min_df` training texts have, so every language has the same columns.

    A value is the sum over the text's mentions: of the commonness with `detect`, and of the confidence with a fitted
    `wifi`, `nea` or `esa`. A call's `lang` is one language or one for each text, and replaces the constructor's.
    `names` is a file of your own names. They are read when it is fitted, and then travel in its pickle.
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
        super().__setstate__(pickles.vectorizer(state))

    def fit(self, texts: Iterable[str], y: Any = None, lang: Langs = None) -> Self:
        self.fit_transform(texts, y, lang)
        return self

    def fit_transform(self, texts: Iterable[str], y: Any = None, lang: Langs = None) -> sparse.csr_matrix:
        self._names = OwnNames.read(self.names)
        count, bags = self._bags(texts, lang)
        least = self.min_df * count if isinstance(self.min_df, float) else self.min_df
        qids = bags.group_by("qid").len().filter(pl.col("len") >= least)["qid"].sort()
        if qids.is_empty():
            info = DataFolder.at(self.kb).command("info")
            raise MboeError(
                f"No entity with a QID is in {least:g} or more of the texts. "
                f"Check `lang`, lower `min_df`, or see in {info} whether the language has QIDs."
            )
        self.vocabulary_ = {qid: column for column, qid in enumerate(qids)}
        return self._matrix(count, bags)

    def transform(self, texts: Iterable[str], lang: Langs = None) -> sparse.csr_matrix:
        check_is_fitted(self)
        count, bags = self._bags(texts, lang)
        if count and bags.is_empty() and lang is None:
            warn_of_language(self.lang)
        return self._matrix(count, bags)

    def get_feature_names_out(self, input_features: Any = None) -> npt.NDArray[Any]:
        check_is_fitted(self)
        return np.array(list(self.vocabulary_), object)

    def _bags(self, texts: Iterable[str], lang: Langs) -> tuple[int, pl.DataFrame]:
        documents = as_documents(texts, self.lang if lang is None else lang, DataFolder.at(self.kb))
        rows = Engine(DataFolder.at(self.kb), Linking.of(self.method, names=self._names)).links(documents)
        return len(documents), rows.drop_nulls("qid").group_by("doc", "qid").agg(pl.sum("confidence"))

    def _matrix(self, count: int, bags: pl.DataFrame) -> sparse.csr_matrix:
        columns = pl.col("qid").replace_strict(self.vocabulary_, default=None, return_dtype=pl.Int32)
        values, *places = (part.to_numpy() for part in bags.select("confidence", "doc", columns).drop_nulls())
        return sparse.csr_matrix((values, tuple(places)), (count, len(self.vocabulary_)))
